"""A plan's runs in the order in which they are to be made: its field book."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from designs import Ints
from linbai.studies.study import Study, reading_of, unpack
from theory import Instance, Problem

_ORDER_STREAM = 5
_RESERVED = ("arm", "look", "order", "trials")


def is_in_totals(subject: Problem | Instance | Study) -> bool:
    """Whether a row is many runs: a family's trials, or those behind a measured total."""
    problem, _, study = unpack(subject)
    if problem.family or study is None:
        return bool(problem.family)
    return bool(study.has_outcomes and reading_of(study).denominator and not study.trials_per_run)


def order_stream(seed: int, part: int) -> np.random.Generator:
    """For one part of a book, so that a live experiment can issue that part alone."""
    return np.random.default_rng([seed, _ORDER_STREAM, part])


def column_of(grouping: str) -> str:
    """Its name, unless a book has another use for that."""
    return f"{grouping} (group)" if grouping.casefold() in _RESERVED else grouping


def book_of_blocks(
    blocks: Sequence[Sequence[int]] | Ints,
    seed: int,
    look: int,
    *,
    in_totals: bool,
    alias: str = "",
) -> pd.DataFrame:
    """A row per run of one look, in random order: its ``block``, ``order`` there and ``arm``.

    Blocks that resolve also have a ``replicate`` and a ``plot``. ``alias`` is a pilot's name for
    its blocks. With ``in_totals``, a row is all the ``trials`` of one arm in a block.
    """
    rng, arms = order_stream(seed, look), np.array(blocks)
    entries, size = len(np.unique(arms)), arms.shape[1]
    resolves = not (in_totals or entries % size or arms.size % entries)
    resolves = resolves and bool(np.diff(np.sort(arms.reshape(-1, entries))).all())
    sets = rng.permutation(arms.reshape(-1, entries // size if resolves else 1, size))
    order = rng.random(sets.shape[:2]).argsort()[..., None]
    arms = rng.permuted(np.take_along_axis(sets, order, axis=1), axis=2).ravel()
    runs = np.arange(len(arms)) + look * len(arms)
    book = pd.DataFrame({"block": runs // size + 1, "order": runs % size + 1, "arm": arms})
    if in_totals:
        book = book.groupby(["block", "arm"], sort=False).size().reset_index(name="trials")
    if resolves:
        book.insert(0, "replicate", runs // entries + 1)
        book.insert(3, "plot", runs + 1)
    if alias and column_of(alias).casefold() not in book:
        book.insert(0, column_of(alias), book["block"])
    return book
