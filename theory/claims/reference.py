"""Least squares in plain NumPy, for checks that must not lean on the code that they check.

It shares nothing with `designs` or with the algorithms' fit. Where rounding error could make it
disagree with them, it declines to answer.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from designs import Certificate, Floats

# Relative sizes between these two may be real or may be rounding error.
_ZERO, _NOT_ZERO = 1e-13, 1e-7
_IN_SPAN, _OUT_OF_SPAN = 1e-8, 1e-5
_WORST_CONDITION = 1e9
_ROUNDING = 1e-11  # several hundred times what a well-conditioned fit loses


class TooCloseToCallError(ArithmeticError):
    """Floating point cannot settle what should have happened."""


@dataclass(frozen=True, eq=False)
class Estimator:
    """Least squares for some rows under one allocation, at unit noise.

    A row of ``points`` has that row's standard error as its length, and likewise for differences.
    """

    points: Floats
    _scores_of: Floats  # from each arm's average to θ, in the coordinates of the points
    _condition: float

    def estimates(self, averages: Floats) -> Floats:
        """Each row's estimate, from an average for every arm."""
        return self.points @ (self._scores_of @ averages)

    def blur(self, averages: Floats) -> float:
        """How far another right implementation's estimates may lie from these."""
        reach = np.linalg.norm(self.points, axis=1).max()
        size = np.linalg.norm(np.abs(self._scores_of) @ np.abs(averages))
        return float(_ROUNDING * self._condition * reach * size)

    def worst_row(self) -> float:
        """The largest variance of a row."""
        return float((self.points**2).sum(axis=1).max())

    def worst_pair(self) -> float:
        """The largest variance of a difference of two rows."""
        return float(scipy.spatial.distance.pdist(self.points, "sqeuclidean").max(initial=0))


@dataclass(frozen=True, eq=False)
class ReferenceModel:
    """Arms and the rows to be estimated, in an orthonormal basis of the arms' span."""

    arms: Floats
    rows: Floats
    condition: float

    @classmethod
    def of(cls, arms: Floats, rows: Floats) -> Self:
        """From the user's features."""
        scale = np.abs(arms).max(axis=0) + ~arms.any(axis=0)
        axes, sizes = _span(arms / scale)
        if _distance_from(axes, rows / scale) > _IN_SPAN:
            raise TooCloseToCallError("Rounding error has put a direction outside the arms' span.")
        condition = sizes[0] / sizes[-1] if len(sizes) else 1.0
        return cls(arms / scale @ axes / sizes, rows / scale @ axes / sizes, float(condition))

    @property
    def rank(self) -> int:
        """The dimension of the arms' span."""
        return self.arms.shape[1]

    def estimator(self, weights: Floats) -> Estimator | None:
        """For these counts or shares of the arms; None if some row cannot be estimated."""
        used = np.flatnonzero((weights > 0) & self.arms.any(axis=1))
        used = used[np.argsort(-weights[used])]  # QR is accurate with the heavy rows first
        axes = _span(self.arms[used] / np.linalg.norm(self.arms[used], axis=1, keepdims=True))[0]
        if (stray := _distance_from(axes, self.rows)) > _OUT_OF_SPAN:
            return None
        if stray > _IN_SPAN:
            raise TooCloseToCallError("A direction is on the edge of being estimable.")
        roots = np.sqrt(weights[used])
        q, r = np.linalg.qr(roots[:, None] * self.arms[used] @ axes)
        scores_of = np.zeros((len(r), len(weights)))
        scores_of[:, used] = q.T * roots
        condition = self.condition * (np.linalg.cond(r) if len(r) else 1)
        if condition > _WORST_CONDITION:
            raise TooCloseToCallError("The allocation is too ill-conditioned to recompute.")
        return Estimator(np.linalg.solve(r.T, (self.rows @ axes).T).T, scores_of, float(condition))

    def proved_by(self, proof: Certificate) -> float:
        """The lower bound that a certificate in these coordinates gives."""
        gain = proof.weights @ (proof.directions * proof.vectors).sum(axis=1)
        return float(gain**2 / ((self.arms @ proof.vectors.T) ** 2 @ proof.weights).max())


def _span(rows: Floats) -> tuple[Floats, Floats]:
    """Orthonormal columns that span the rows, and the singular values that go with them."""
    if not rows.any():
        return np.zeros((rows.shape[1], 0)), np.zeros(0)
    _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
    kept = sizes > _ZERO * sizes[0]
    if sizes[kept][-1] < _NOT_ZERO * sizes[0]:
        raise TooCloseToCallError("The features are too nearly dependent to have a clear rank.")
    return axes[kept].T, sizes[kept]


def _distance_from(axes: Floats, rows: Floats) -> float:
    """How far the rows lie from a span, relative to the longest."""
    stray = np.linalg.norm(rows - rows @ axes @ axes.T, axis=1).max()
    return float(stray / (np.linalg.norm(rows, axis=1).max() or 1))
