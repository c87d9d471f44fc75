"""The result of a solve."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from designs.certificate import Certificate
from designs.checks import Floats, Ints, as_count
from designs.guard import numerics
from designs.interval import Bracketed, Interval
from designs.program import Program
from designs.proof_checker import Proof
from designs.rounding.apportionment import reduce_support
from designs.rounding.blocks import split_into_blocks
from designs.rounding.whole_runs import quick_runs
from designs.task import Task

if TYPE_CHECKING:
    import cvxpy


@dataclass(frozen=True, eq=False, repr=False)
class Design(Bracketed):
    """How to share runs among arms, with a proof that ``lower_bound <= optimum <= value``.

    In arithmetic it stands for that bracket: ``2 * design - 1`` is an `Interval`.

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
    _task: Task = field(kw_only=True)

    @property
    def gap(self) -> float:
        """The proven relative accuracy, ``value / lower_bound - 1``."""
        if self.lower_bound == 0:
            return np.inf if self.value else 0.0
        return self.value / self.lower_bound - 1

    def round(self, n: float) -> Ints:
        """Whole numbers of runs per arm that sum to ``n`` and keep every direction estimable.

        For n ≥ (rank² + rank + 2)/ζ and ζ ≤ 1, the largest variance is at most
        (1 + ζ)·value/n (Eq. 3 of Zhu et al.). Any n from the rank up works.

        Raises
        ------
        NotEstimableError
            If ``n`` is too small. The message names an ``n`` that works.
        """
        with numerics():
            return quick_runs(self._task, self.weights, self.value, as_count("n", n, least=0))

    def blocks(self, n: float, block_size: int) -> Ints:
        """`round`'s runs as counts over (block, arm), so that the blocks' own effects cost little.

        With costs, the last block may be short.

        Raises
        ------
        NotEstimableError
            If the blocks leave some direction without an estimate.
        """
        size, task = as_count("block_size", block_size), self._task
        if not task.region.is_priced and (total := as_count("n", n)) % size:
            raise ValueError(
                f"block_size={size:,} does not divide n={total:,}. The next n that it divides is "
                f"{total + -total % size:,}."
            )
        runs = self.round(n)
        with numerics():
            return split_into_blocks(task.criterion, runs, size, task.made)

    def sparse_weights(self, negligible: float = 0.0) -> Floats:
        """Weights with the same information and cost on at most rank·(rank + 1)/2 + 1 arms.

        Weights below ``negligible`` are dropped first, unless a direction needs them. With caps or
        constraints, only those are dropped.
        """
        task, costs = self._task, self._task.region.costs
        if self._program.length == 0 and task.is_plain:
            return np.eye(1, len(costs))[0] / costs
        with numerics():
            shares = np.where(self.weights < negligible, 0, self.weights * costs)
            kept = task.region.settled(shares / (shares.sum() or 1))
            if kept is None or not task.estimates(kept):
                kept = self.weights * costs
            if task.region.is_simplex and task.points[kept > 0].any():
                kept = reduce_support(task.points, kept)
        return kept / costs

    def prove(self) -> Proof:
        """Rational bounds on the optimum, with a proof that `check_proof` can check.

        They are about the numbers that you gave: floats exactly as they are, and ints and Fractions
        without rounding. Where the optimal design is a simple rational one, the two ends meet.

        Raises
        ------
        ValueError
            Past the size limit; with a family; or if, taken exactly, the floats leave no design.

        Examples
        --------
        >>> import linbai as lb
        >>> proof = lb.xy_design(np.eye(5)).prove()
        >>> proof.lower, proof.upper
        (Fraction(10, 1), Fraction(10, 1))
        """
        from designs.proofs.prover import prove_design

        return prove_design(self)

    def to_cvxpy(self) -> "cvxpy.Problem":
        """The whole convex program, unsolved, for you to add constraints to.

        Its ``var_dict["weights"]`` has an entry for each of your arms, and its optimal value is
        this design's.

        Examples
        --------
        >>> import cvxpy as cp
        >>> import linbai as lb
        >>> program = lb.xy_design(np.eye(2)).to_cvxpy()
        >>> mine = [program.var_dict["weights"][0] <= 0.2]
        >>> round(float(cp.Problem(program.objective, program.constraints + mine).solve()), 2)
        6.25
        """
        from designs.whole_program import whole_program

        with numerics():
            return whole_program(self._task, self.weights)

    @property
    def _program(self) -> Program:
        return self._task.criterion.program

    @property
    def interval(self) -> Interval:
        """The bracket on the optimum."""
        return Interval(self.lower_bound, self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        return (
            f"Design(value={self.value:.8g}, lower_bound={self.lower_bound:.8g}, rank={self.rank}, "
            f"arms={len(self.weights)}, solver={self.solver!r})"
        )
