"""What a set of runs can estimate, and how precisely, whatever their outcomes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from designs.checks import Floats
from designs.linalg import inverse_root
from designs.whitening import Whitening, whiten


@dataclass(frozen=True, eq=False)
class Information:
    """V = Σ wᵢ xᵢxᵢᵀ, held as coordinates in which it is the identity. It may be singular."""

    root: Floats
    whitening: Whitening | None = None  # None where the root applies to the features as they are

    @classmethod
    def of(cls, rows: Floats, weights: Floats) -> Self:
        """From runs with positive weights. The result is accurate whatever the columns' units."""
        whitening = whiten(rows if len(rows) else np.zeros((1, rows.shape[1])))
        if not whitening.rank:
            return cls(np.zeros((0, 0)), whitening)
        return cls(inverse_root(whitening.apply(rows), weights), whitening)

    @property
    def dim(self) -> int:
        """The number of features."""
        return len(self.whitening.basis if self.whitening else self.root)

    @property
    def rank(self) -> int:
        """How many independent linear functions of θ can be estimated."""
        return self.root.shape[1]

    @property
    def condition(self) -> float:
        """About how much the columns' near dependence magnifies rounding error."""
        return self.whitening.condition if self.whitening else 1.0

    def covers(self, rows: Floats) -> NDArray[np.bool_]:
        """Which rows y have an estimate of y·θ."""
        return ~self.whitening.outside(rows) if self.whitening else np.ones(len(rows), dtype=bool)

    def blind_directions(self) -> Floats:
        """Columns that span the changes in θ which no run would notice."""
        if self.whitening is None:
            return np.zeros((self.dim, 0))
        return self.whitening.null_space / self.whitening.column_scale[:, None]

    def standardise(self, rows: Floats) -> Floats:
        """The rows in coordinates where length is the standard error."""
        return (self.whitening.apply(rows) if self.whitening else rows) @ self.root

    def scores(self, rows: Floats, totals: Floats) -> Floats:
        """Σ totalsᵢ xᵢ in those coordinates."""
        return totals @ (self.whitening.apply(rows) if self.whitening else rows) @ self.root

    def coefficients(self, rows: Floats, outcomes: Floats) -> Floats:
        """The θ that fits one outcome on each of the rows that made this information."""
        assert self.whitening is not None
        return self.whitening.restore(np.linalg.lstsq(self.whitening.apply(rows), outcomes)[0])

    def covariance_root(self) -> Floats:
        """F with ``standardise(rows) = rows @ F``, so that F·Fᵀ is a generalised inverse of V."""
        return self.whitening.restore(self.root.T).T if self.whitening else self.root


def rank_of(rows: Floats) -> int:
    """The dimension of the rows' span, whatever the columns' units."""
    return whiten(rows).rank


def orthonormal_columns(matrix: Floats) -> Floats:
    """As many orthonormal columns as the rank, with the same span."""
    return whiten(matrix).apply(matrix)
