"""Repeated rows, as the leading columns of a factorial have. Each is needed only once."""

from dataclasses import replace

import numpy as np

from designs.checks import Floats, Ints
from designs.directions import Directions, Pairs
from designs.engines.bracket import Bracket


def distinct_rows(rows: Floats) -> tuple[Ints, Ints]:
    """The first row of each kind, in order, and each row's place among those.

    Rows of one kind are exactly equal. Equal rows are nearly always of one kind.

    Examples
    --------
    >>> [part.tolist() for part in distinct_rows(np.array([[2.0, 0], [1, 1], [2, 0]]))]
    [[0, 1], [0, 1, 0]]
    """
    keys = np.einsum("ij,j->i", rows, np.random.default_rng(0).random(rows.shape[1]))
    _, first, kind = np.unique(keys, return_index=True, return_inverse=True)
    own, twin = np.arange(len(rows)), first[kind]
    if len(first) < len(rows):
        twin = np.where((rows == rows[twin]).all(axis=1), twin, own)
    return np.unique(twin, return_inverse=True)


def with_repeats(bracket: Bracket, kinds: Ints, directions: Directions, kept: Ints) -> Bracket:
    """A bracket on distinct rows, for all of them. Equal arms share their weight equally."""
    ids = bracket.direction_ids
    if isinstance(directions, Pairs):
        ids = kept[ids // len(kept)] * len(directions.rows) + kept[ids % len(kept)]
    else:
        ids = kept[ids]
    weights = (bracket.weights / np.bincount(kinds))[kinds]
    return replace(bracket, weights=weights, direction_ids=ids)
