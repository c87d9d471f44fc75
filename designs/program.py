"""The one program behind every design, preconditioned.

minimise over λ in the simplex   max_j  y_jᵀ A(λ)⁻¹ y_j,   A(λ) = Σ_i λ_i x_i x_iᵀ
"""

import math
from dataclasses import dataclass

import numpy as np

from designs.checks import Floats
from designs.directions import Directions, Pairs
from designs.errors import NotEstimableError
from designs.linalg import inverse_root, squared_norms
from designs.whitening import Whitening, leaves_span, span_of, whiten

_LEAST_ALLOWANCE = 1e-13


@dataclass(frozen=True, eq=False)
class Program:
    """Whitened arms, and whitened directions divided by ``length`` to a largest norm of 1."""

    arms: Floats
    directions: Directions
    length: float  # 0 when every direction is zero
    whitening: Whitening

    @property
    def rank(self) -> int:
        """The dimension of the arms' span."""
        return self.whitening.rank

    @property
    def allowance(self) -> float:
        """The share by which each end of a bracket is widened, for what rounding may have cost."""
        return _LEAST_ALLOWANCE + 2 * self.whitening.error

    def value(self, weights: Floats) -> float:
        """The largest variance under these weights or counts, in the user's units."""
        if self.length == 0:
            return 0.0
        root = self.root(weights)
        if root is None:
            return math.inf
        return float(self.directions.worst(root, 1)[1][0]) * self.length**2

    def root(self, weights: Floats) -> Floats | None:
        """F with F Fᵀ = A(weights)⁺, or None if some direction is not estimable."""
        support = np.flatnonzero(weights)
        span = span_of(self.arms[support])
        if span.shape[1] == self.rank:
            return inverse_root(self.arms[support], weights[support])
        if not self.fits_in(span):
            return None
        return span @ inverse_root(self.arms[support] @ span, weights[support])

    def fits_in(self, span: Floats) -> bool:
        """Whether every direction lies in the span of these orthonormal columns."""
        return not leaves_span(self.directions.rows, span).any()


def precondition(arms: Floats, directions: Directions, scales: Floats | None = None) -> Program:
    """Whiten the arms, carry the directions along, and refuse any that the arms cannot measure.

    Any ``scales`` multiply the arms. That is done last, where its rounding is not magnified.
    """
    whitening = whiten(scaled(arms, scales))
    outside = np.flatnonzero(whitening.outside(directions.rows))
    if outside.size:
        row = outside[0]
        is_pair = isinstance(directions, Pairs)
        name = f"targets[{row}] - targets[0]" if is_pair else f"directions[{row}]"
        raise NotEstimableError(
            f"{name} = {np.array2string(directions.rows[row], threshold=12)} lies outside the span "
            f"of the arms (rank {whitening.rank}), so no design can estimate it. "
            "Add an arm that measures it, or leave it out."
        )
    white_arms = whitening.apply(arms)
    white = white_arms if directions.rows is arms else directions.whitened(whitening)
    length = float(max(white.max(initial=0), -white.min(initial=0)))
    if length:
        white = white / length
        longest = math.sqrt(squared_norms(white).max())
        length *= longest
        if not 1e-140 < length < 1e140:
            raise ValueError(
                f"The directions are about {length:.0e} times the size of the arms, so their "
                "variances do not fit in floating point. Rescale them."
            )
        white /= longest
    return Program(scaled(white_arms, scales), directions.like(white), length, whitening)


def scaled(arms: Floats, scales: Floats | None) -> Floats:
    """Each arm times its scale, if there are any."""
    return arms if scales is None else arms * scales[:, None]
