"""Sets of directions: an explicit list, or all pairs of some points without listing them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from designs.checks import MAX_PAIRED_TARGETS, Floats, Ints, as_matrix
from designs.compensated import difference
from designs.linalg import largest, squared_norms
from designs.whitening import Whitening

_ALL_AT_ONCE = 300  # points; beyond it, pairs are scanned in blocks
_BLOCK_ENTRIES = 250_000  # small enough to stay in cache


@dataclass(frozen=True, eq=False)
class Listed:
    """Directions given one per row. A direction's id is its row."""

    rows: Floats

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, ids: Ints) -> Floats:
        """The directions with these ids."""
        return self.rows[ids]

    def named(self, ids: Ints) -> Ints:
        """For each of these directions, a row with the index of each target in it."""
        return ids[:, None]

    def whitened(self, whitening: Whitening) -> Floats:
        """The rows in whitened coordinates."""
        return whitening.apply(self.rows)

    def like(self, rows: Floats) -> "Directions":
        """Directions that are made from other rows in the same way."""
        return Listed(rows)

    def worst(self, root: Floats, count: int) -> tuple[Ints, Floats]:
        """Ids and variances ‖y·root‖² of the ``count`` directions with the largest variance."""
        variances = squared_norms(self.rows @ root)
        ids = largest(variances, count)
        return ids, variances[ids]


@dataclass(frozen=True, eq=False)
class Contrasts(Listed):
    """Multiples of some targets, or of their differences.

    The parts are kept, because whitening would magnify what is lost in putting them together.
    """

    targets: Floats
    members: Ints  # a row for each direction: a target and, for a difference, the one taken from it
    multiples: Floats

    @classmethod
    def of(cls, targets: Floats, members: Ints, multiples: Floats) -> Self:
        """From the parts."""
        rows = targets[members[:, 0]]
        if members.shape[1] == 2:
            rows = difference(rows, targets[members[:, 1]])
        with np.errstate(over="ignore"):
            rows = rows * multiples[:, None]
        return cls(as_matrix("directions", rows), targets, members, multiples)

    def named(self, ids: Ints) -> Ints:
        return self.members[ids]

    def whitened(self, whitening: Whitening) -> Floats:
        if whitening.is_well_conditioned:
            return whitening.apply(self.rows)
        parts = [self.targets[column] for column in self.members.T]
        apply = whitening.apply if len(parts) == 1 else whitening.apply_to_difference
        return apply(*parts) * self.multiples[:, None]


@dataclass(frozen=True, eq=False)
class Pairs:
    """All differences of two rows. The id of row i minus row j is i·len(rows) + j.

    One row must be zero (subtract it from all of them first): variances come from a Gram matrix,
    which would lose close pairs far from the origin to cancellation.
    """

    rows: Floats
    targets: Floats | None = None  # the rows before the first was taken from them
    indices: Ints | None = None  # of the rows, where they are only some of the targets

    @classmethod
    def of(cls, targets: Floats, indices: Ints | None = None) -> "Pairs":
        """The pairs of these targets, if there are neither too few nor too many."""
        targets = targets if indices is None else targets[indices]
        if not 2 <= len(targets) <= MAX_PAIRED_TARGETS:
            raise ValueError(
                f"XY compares all pairs, so it needs from two targets to the size limit of "
                f"{MAX_PAIRED_TARGETS:,}, not {len(targets):,}. With more, use G (g_design)."
            )
        return cls(np.asarray(difference(targets, targets[0])), targets, indices)

    def __len__(self) -> int:
        return len(self.rows) * (len(self.rows) - 1) // 2

    def take(self, ids: Ints) -> Floats:
        """The directions with these ids."""
        first, second = np.divmod(ids, len(self.rows))
        return self.rows[first] - self.rows[second]

    def named(self, ids: Ints) -> Ints:
        """For each of these directions, a row with the indices of its two targets."""
        members = np.column_stack(np.divmod(ids, len(self.rows)))
        return members if self.indices is None else self.indices[members]

    def whitened(self, whitening: Whitening) -> Floats:
        """The rows in whitened coordinates."""
        if self.targets is None or whitening.is_well_conditioned:
            return whitening.apply(self.rows)
        return whitening.apply_to_difference(self.targets, self.targets[0])

    def like(self, rows: Floats) -> "Directions":
        """Directions that are made from other rows in the same way."""
        return Pairs(rows)

    def worst(self, root: Floats, count: int) -> tuple[Ints, Floats]:
        """Ids and variances of up to ``count`` bad pairs, which include the very worst."""
        points = self.rows @ root
        size = len(points)
        norms, ones = squared_norms(points)[:, None], np.ones((size, 1))
        # ‖a − b‖² as a single inner product.
        left, right = np.hstack([points, norms, ones]), np.hstack([-2 * points, ones, norms])
        if size <= _ALL_AT_ONCE:
            ids = _upper_triangle(size)
            variances = (left @ right.T).ravel()[ids]
        else:
            ids, variances = _farthest_partners(left, right)
        top = largest(variances, count)
        return ids[top], variances[top]


Directions = Listed | Pairs


@lru_cache(maxsize=64)
def _upper_triangle(size: int) -> Ints:
    return np.flatnonzero(np.triu(np.ones((size, size), dtype=bool), 1))


def _farthest_partners(left: Floats, right: Floats) -> tuple[Ints, Floats]:
    """Each point's worst pair among the points from its own block on, which covers every pair."""
    size = len(left)
    partners, variances = np.empty(size, dtype=np.int64), np.empty(size)
    step = max(32, _BLOCK_ENTRIES // size)
    for start in range(0, size, step):
        block = left[start : start + step] @ right[start:].T
        best = block.argmax(axis=1)
        partners[start : start + step] = start + best
        variances[start : start + step] = block[np.arange(len(block)), best]
    own = np.arange(size)
    ids = np.minimum(own, partners) * size + np.maximum(own, partners)
    ids, first = np.unique(ids, return_index=True)
    return ids, variances[first]
