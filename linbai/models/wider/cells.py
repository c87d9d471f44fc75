"""What runs say of each setting's own mean, whatever the formula."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import lapack

from designs import Floats, Ints, check_size
from linbai.models.regression import Regression
from linbai.models.terms.base import indicators

_REAL_PIVOT = 1e-11  # of the largest; less is what rounding leaves of a direction that is gone


@dataclass(frozen=True, eq=False)
class Cells:
    """``scores`` = ``root`` × (the means at ``arms``) + independent errors of one run's size.

    Means are in units of the noise. Without shared effects the root is diagonal, and is a vector.
    """

    arms: Ints
    root: Floats
    scores: Floats

    @classmethod
    def of(cls, entries: Regression, arms: Ints) -> Self:
        """From a regression, given each entry's arm. Its features play no part."""
        distinct, which = np.unique(arms, return_inverse=True)
        if not (entries.effects and len(arms)):
            root = np.sqrt(np.bincount(which, entries.weights, len(distinct)))
            totals = np.bincount(which, entries.weights * entries.responses, len(distinct))
            return cls(distinct, root, totals / root / entries.sd)
        check_size("The runs by their settings", len(arms), len(distinct))
        whole = replace(entries, rows=indicators(which), summary=None).at_average_block()
        weighted = whole.rows.T * whole.weights
        return cls._from_gram(
            distinct, weighted @ whole.rows, weighted @ whole.responses / whole.sd
        )

    @classmethod
    def _from_gram(cls, arms: Ints, gram: Floats, totals: Floats) -> Self:
        scale = np.sqrt(gram.diagonal().clip(_REAL_PIVOT * gram.max() + 1e-300))
        upper, order, rank, _ = lapack.dpstrf(gram / scale / scale[:, None], tol=_REAL_PIVOT)
        upper, order = np.triu(upper[:rank]), order - 1
        scores = np.linalg.solve(upper[:, :rank].T, (totals / scale)[order[:rank]])
        return cls(arms, upper[:, np.argsort(order)] * scale, scores)

    @property
    def is_diagonal(self) -> bool:
        """Whether each score belongs to one setting."""
        return self.root.ndim == 1

    @property
    def weights(self) -> Floats:
        """What each setting's runs are worth, were the other means known."""
        return self.root**2 if self.is_diagonal else np.einsum("ij,ij->j", self.root, self.root)

    def times(self, matrix: Floats) -> Floats:
        """The root times a matrix with a row for each arm."""
        return self.root[:, None] * matrix if self.is_diagonal else self.root @ matrix

    def around(self, matrix: Floats) -> Floats:
        """The covariance of the scores that comes from this covariance of the means."""
        return self.times(self.times(matrix).T)

    def back(self, matrix: Floats) -> Floats:
        """The root's transpose times a matrix with a row for each score."""
        return self.root[:, None] * matrix if self.is_diagonal else self.root.T @ matrix

    def __add__(self, other: "Cells") -> "Cells":
        if not (len(self.arms) and len(other.arms)):
            return self if len(self.arms) else other
        arms = np.union1d(self.arms, other.arms)
        is_diagonal = self.is_diagonal and other.is_diagonal
        totals, gram = np.zeros(len(arms)), np.zeros((len(arms),) * (1 if is_diagonal else 2))
        for part in (self, other):
            at = np.searchsorted(arms, part.arms)
            totals[at] += part.back(part.scores[:, None])[:, 0]
            if is_diagonal:
                gram[at] += part.weights
            else:
                gram[np.ix_(at, at)] += part.back(part.times(np.eye(len(at))))
        if is_diagonal:
            return Cells(arms, np.sqrt(gram), totals / np.sqrt(gram))
        return self._from_gram(arms, gram, totals)
