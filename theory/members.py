"""The settings behind targets that are averages."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from designs import Floats, Ints


@dataclass(frozen=True, eq=False)
class Members:
    """A row for each setting that some target averages over, in the order of their ``owners``.

    They are listed where a target's own features do not say enough: where some combinations of
    levels cannot exist, and for rates, whose average is not the rate at the average features.
    """

    owners: Ints
    levels: Ints
    rows: Floats
    weights: Floats

    @classmethod
    def equal(cls, owners: Ints, levels: Ints, rows: Floats) -> Self:
        """With the same weight for all the members of one target."""
        return cls(owners, levels, rows, 1 / np.bincount(owners)[owners])

    def mean(self, values: Floats) -> Floats:
        """Each target's average of a number, or a row, for each member."""
        starts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        return np.add.reduceat((values.T * self.weights).T, starts)

    def among(self, targets: Ints | list[int]) -> Self:
        """Those of these targets, which are numbered afresh."""
        starts, ends = (np.searchsorted(self.owners, targets, side) for side in ("left", "right"))
        kept = np.concatenate(list(map(np.arange, starts, ends)))
        return replace(
            self,
            owners=np.repeat(np.arange(len(starts)), ends - starts),
            levels=self.levels[kept],
            rows=self.rows[kept],
            weights=self.weights[kept],
        )

    def saved(self) -> dict[str, Any]:
        """What `restored` takes, once its arrays are lists."""
        return {"owners": self.owners, "levels": self.levels, "rows": self.rows}

    @classmethod
    def restored(cls, owners: Any, levels: Any, rows: Any) -> Self:
        """From a file."""
        return cls.equal(
            np.array(owners, np.int64), np.array(levels, np.int64), np.array(rows, float)
        )
