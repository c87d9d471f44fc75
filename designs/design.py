"""The result of a solve."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from designs.certificate import Certificate
from designs.checks import Floats, Ints, as_count
from designs.criteria import G
from designs.guard import numerics
from designs.interval import Interval
from designs.program import Program
from designs.rounding.interchange import split_into_blocks
from designs.rounding.whole_runs import reduce_support, round_design

CLOSED_FORM = "closed form"  # no engine runs, so none is named
NO_DIRECTION = f"{CLOSED_FORM} (no direction to estimate)"


def solver_name(engine: str, method: str) -> str:
    """`Design.solver`, for a result that this engine reached by this method."""
    return method if method == CLOSED_FORM else f"{engine} ({method})" if method else engine


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """How to share runs among arms, with a proof that ``lower_bound <= optimum <= value``.

    Attributes
    ----------
    weights : ndarray, shape (n_arms,)
        Each arm's share of the runs. They sum to 1, and tiny ones may be needed.
    value : float
        The largest variance of a direction, recomputed at ``weights``. With n runs and noise of
        unit variance, the worst direction is estimated with variance ``value / n``.
    lower_bound : float
        No design has a smaller value.
    rank : int
        The dimension of the arms' span. The certificate holds for this rank.
    solver : str
        The engine that ran, "cvxpy" or "newton", or "closed form" if none did; then any detail.
    certificate : Certificate
        The proof of ``lower_bound``, in the caller's coordinates.
    """

    weights: Floats
    value: float
    lower_bound: float
    rank: int
    solver: str
    certificate: Certificate
    _program: Program = field(kw_only=True)

    @property
    def gap(self) -> float:
        """The proven relative accuracy, ``value / lower_bound - 1``."""
        if self.lower_bound == 0:
            return np.inf if self.value else 0.0
        return self.value / self.lower_bound - 1

    def round(self, n: int) -> Ints:
        """Whole numbers of runs per arm that sum to ``n`` and keep every direction estimable.

        For n ≥ (rank² + rank + 2)/ζ and ζ ≤ 1, the largest variance is at most
        (1 + ζ)·value/n (Eq. 3 of Zhu et al.). Any n from the rank up works.

        Raises
        ------
        NotEstimableError
            If ``n`` is too small. The message names an ``n`` that works.
        """
        with numerics():
            return round_design(self._program, self.weights, self.value, as_count("n", n, least=0))

    def blocks(self, n: int, block_size: int) -> Ints:
        """`round`'s runs as counts over (block, arm), so that the blocks' own effects cost little.

        Raises
        ------
        NotEstimableError
            If the blocks leave some direction without an estimate.
        """
        size = as_count("block_size", block_size)
        self._check_blocks(as_count("n", n), size)
        runs, criterion = self.round(n), G(self._program, self._program.directions)
        with numerics():
            return split_into_blocks(criterion, runs, size, np.zeros(len(runs)))

    @staticmethod
    def _check_blocks(n: int, size: int) -> None:
        if n % size:
            raise ValueError(
                f"block_size={size:,} does not divide n={n:,}. The next n that it divides is "
                f"{n + -n % size:,}."
            )

    def sparse_weights(self, negligible: float = 0.0) -> Floats:
        """Weights with the same A(λ) on at most rank·(rank + 1)/2 + 1 arms.

        Weights below ``negligible`` are dropped first, unless a direction needs them.
        """
        kept = np.where(self.weights < negligible, 0, self.weights)
        if self._program.length == 0:
            return np.eye(1, len(kept))[0]
        with numerics():
            if self._program.root(kept) is None:
                kept = self.weights
            return reduce_support(self._program.arms, kept / kept.sum())

    @property
    def interval(self) -> Interval:
        """The bracket on the optimum. Sums and multiples of designs are such brackets too."""
        return Interval(self.lower_bound, self.value)

    def __add__(self, other: Any) -> Interval:
        return self.interval + other

    def __mul__(self, other: Any) -> Interval:
        return self.interval * other

    def __truediv__(self, other: Any) -> Interval:
        return self.interval / other

    __radd__, __rmul__ = __add__, __mul__

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return (
            f"Design(value={self.value:.8g}, lower_bound={self.lower_bound:.8g}, rank={self.rank}, "
            f"arms={len(self.weights)}, solver={self.solver!r})"
        )
