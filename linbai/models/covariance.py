"""Take the effects that runs share out of a regression, so that its errors are independent."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from designs import Floats, Ints, check_size
from linbai.models.clusters import Clusters
from linbai.models.runs import Runs
from linbai.models.terms.base import Term, indicators
from linbai.protocol.memo import memoised

_REAL_DIRECTION = 1e-9  # of a column's length; less is what rounding leaves of one that is gone
_REAL_REMAINDER = 1e-11  # the same for a feature or an outcome, which may sit on a large constant


class Effects(NamedTuple):
    """A `Term` at some runs: its ratio, and loadings in which no two batches share an effect."""

    loadings: np.ndarray
    ratio: float

    @classmethod
    def of(cls, term: Term, runs: Runs, features: Floats) -> Self:
        """``features`` has a row for each entry."""
        loadings: np.ndarray = np.asarray(term.loadings(runs, features))
        if loadings.ndim == 1:
            return cls(runs.apart_by_batch(loadings), float(term.ratio))
        if runs.batches is not None and len(loadings):
            batches = indicators(runs.batches + 1)
            check_size("The shared effects", len(loadings), batches.shape[1] * loadings.shape[1])
            loadings = (batches[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
        return cls(loadings.astype(float), float(term.ratio))

    @property
    def is_free(self) -> bool:
        """Whether nothing is assumed of their size."""
        return self.ratio == math.inf

    def matrix(self) -> Floats:
        """A column for each effect."""
        if self.loadings.ndim == 2:
            return self.loadings
        check_size("The shared effects", len(self.loadings), len(np.unique(self.loadings)))
        return indicators(self.loadings)


def decorrelated(
    columns: Floats, weights: Floats, effects: Sequence[Effects]
) -> tuple[Floats, int]:
    """The columns after a map that makes their errors independent, with the same ``weights``.

    It also gives the degrees of freedom that free effects have taken. Groupings are mapped first,
    however many groups they have. That map carries the other effects with it, and they are then
    mapped together.
    """
    root, width, taken = np.sqrt(weights)[:, None], columns.shape[1], 0
    effects = [own for own in effects if own.ratio]
    first, sparse_map = _sparse_part(effects, weights)
    free: list[Floats] = []
    random: list[Floats] = []
    for own in (own for at, own in enumerate(effects) if at not in first):
        if own.is_free:
            matrix = own.matrix()
            free.append(matrix / np.linalg.norm(matrix * root, axis=0).clip(1e-300))
        else:
            random.append(
                own.ratio
                * (
                    indicators(own.loadings)
                    if sparse_map and own.loadings.ndim == 1
                    else own.matrix()
                )
            )
    n_random, both = sum(own.shape[1] for own in random), np.hstack([columns, *random, *free])
    if sparse_map:
        both = sparse_map.matrix @ (both * root) / root
    elif first:
        both, taken = _partly_centred(both, weights, effects[first[0]])
    if both.shape[1] == width:
        return both, taken

    both, axes = np.split(both * root, [width + n_random], axis=1)
    both, rank = without_span(both, axes, _REAL_REMAINDER)
    both, axes = np.split(both, [width], axis=1)
    squares, turn = np.linalg.eigh(axes.T @ axes)
    lengths = np.sqrt(1 + squares.clip(0))
    both -= axes @ (turn / (lengths * (1 + lengths)) @ (turn.T @ (axes.T @ both)))
    return both / root, taken + rank


class _SparseMap(NamedTuple):
    local: list[int]
    matrix: Any

    @property
    def nbytes(self) -> int:
        return 16 * self.matrix.size


def _sparse_part(effects: list[Effects], weights: Floats) -> tuple[list[int], _SparseMap | None]:
    """Which groupings to map first, and the map if there are several. One has a closed form."""
    groupings = [at for at, own in enumerate(effects) if own.loadings.ndim == 1]
    random = [at for at in groupings if not effects[at].is_free]
    if len(random) < 2 or any((effects[at].loadings < 0).any() for at in random):
        return groupings[:1], None
    labels = np.array([np.unique(effects[at].loadings, return_inverse=True)[1] for at in random])
    if groupings[0] not in random and len(np.unique(effects[groupings[0]].loadings)) > np.sum(
        labels.max(axis=1) + 1
    ):
        return groupings[:1], None
    found = memoised(_sparse_map, labels, np.array([effects[at].ratio for at in random]), weights)
    return [random[at] for at in found.local], found


def _sparse_map(labels: Ints, ratios: Floats, weights: Floats) -> _SparseMap:
    clusters = Clusters.of(list(labels), len(weights), 1)
    return _SparseMap(
        clusters.local, clusters.inverse_root(ratios**2, [np.sqrt(weights)] * len(labels))
    )


def without_span(columns: Floats, axes: Floats, least: float) -> tuple[Floats, int]:
    """The columns less their part along ``axes``, of about unit length, and the rank of those.

    A column that keeps less than the share ``least`` of its size becomes exactly 0.
    """
    axes, sizes, _ = np.linalg.svd(axes, full_matrices=False)
    axes = axes[:, sizes > _REAL_DIRECTION]
    left = columns - axes @ (axes.T @ columns)
    left[
        :, np.abs(left).max(axis=0, initial=0) < least * np.abs(columns).max(axis=0, initial=0)
    ] = 0
    return left, axes.shape[1]


def group_means(columns: Floats, groups: Ints, weights: Floats) -> Floats:
    """The weighted mean of each group, which are numbered from 0 with none empty."""
    members = sparse.csr_array((weights, (groups, np.arange(len(groups)))))
    return members @ columns / np.bincount(groups, weights)[:, None]


def _partly_centred(columns: Floats, weights: Floats, grouping: Effects) -> tuple[Floats, int]:
    """Each group's mean is shrunk to the size of its noise alone, or to 0 for a free effect."""
    if not (inside := grouping.loadings >= 0).any():
        return columns, 0
    _, first, groups = np.unique(grouping.loadings[inside], return_index=True, return_inverse=True)
    # From the group's first row, so that a column which is constant there comes out exactly 0.
    origins = columns[inside][first]
    shifted, centred = columns[inside] - origins[groups], columns.copy()
    means = group_means(shifted, groups, weights[inside])
    kept = 1 / np.hypot(1, grouping.ratio * np.sqrt(np.bincount(groups, weights[inside])))
    centred[inside] = shifted - means[groups] + (kept[:, None] * (origins + means))[groups]
    return centred, len(first) if grouping.is_free else 0
