"""Optimal designs for every criterion, with costs, caps, constraints and runs already made."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designs.certificate import Certificate
from designs.checks import Floats, Ints, as_count, as_runs, read_only
from designs.design import NO_DIRECTION, Design
from designs.directions import Listed
from designs.engines.region_rounds import Solution, by_its_own_slope, solutions
from designs.errors import CertificationError
from designs.guard import numerics
from designs.options import task_of
from designs.rounding.constrained import round_in_region
from designs.rounding.interchange import blocked_value, split_into_blocks
from designs.rounding.whole_runs import reduce_support
from designs.solve import check_accuracy, first_proved, g_design, solve_minimax, widened
from designs.task import Task
from designs.watching import watchable

_DUST = (1e-4, 1e-6, 1e-8)  # of the largest share: each is cleared if the certificate survives


@dataclass(frozen=True, eq=False)
class PricedCertificate(Certificate):
    """A `Certificate` whose maximum over arms has become one over the allowed weights.

    With scores sᵢ = Σ_j μ_j (x_i·u_j)², and each cap taken as at most 1/cost, no allowed w has s·w
    above

        level + prices·b + Σ_i caps_i·max(0, s_i − level·costs_i − (Aᵀ prices)_i).

    That, plus the score of the runs made, is the bound's denominator. For D the numerator is
    |det(directions @ vectors.T)|^(2/p).

    Attributes
    ----------
    prices : ndarray, shape (n_constraints,)
        They are non-negative.
    level : float
    """

    prices: Floats
    level: float


@dataclass(frozen=True, eq=False, repr=False)
class OptimalDesign(Design):
    """The `Design` that `optimal_design` returns. Its ``value`` is its criterion's.

    With costs, ``weights`` are runs per unit spent, and each ``n`` below is an amount to spend.
    """

    _task: Task = field(kw_only=True)
    _asked: tuple[str, float] = field(kw_only=True)  # the solver and the tolerance

    @property
    def criterion(self) -> str:
        """The name of what it minimises."""
        return self._task.name

    def for_budget(self, n: float) -> "OptimalDesign":
        """The design for ``n`` new runs, which differs from this one only beside runs made.

        It minimises the criterion at M(weights + made/n), so all the runs achieve ``value / n``.
        """
        task = self._task.on_budget(n)
        if not task.made.any() or task.budget == self._task.budget:
            return self
        return certified(task, *self._asked)

    def round(self, n: float) -> Ints:
        """Whole numbers of new runs per arm, improved by exchanges.

        They sum to ``n`` or, with costs, cost at most ``n``. They are at most ``n * caps``, and
        have ``A @ runs <= n * b``. No such runs have a value below
        ``for_budget(n).lower_bound / n``, if they spend it all.

        Raises
        ------
        NotEstimableError
            If ``n`` is too small for the model.
        ValueError
            If no whole runs meet the caps and constraints.
        """
        design, budget = self.for_budget(n), self._task.checked_budget(n)
        with numerics():
            return round_in_region(design._task, design.weights, design.value, budget)

    def blocks(self, n: float, block_size: int) -> Ints:
        """`round`'s runs over (block, arm). With costs, the last block may be short."""
        size = as_count("block_size", block_size)
        if not self._task.region.is_priced:
            self._check_blocks(as_count("n", n), size)
        runs, task = self.round(n), self._task
        with numerics():
            return split_into_blocks(task.criterion, runs, size, task.made)

    def sparse_weights(self, negligible: float = 0.0) -> Floats:
        """Weights with the same information and cost on few arms; with limits, the same arms."""
        task, costs = self._task, self._task.region.costs
        with numerics():
            shares = np.where(self.weights < negligible, 0, self.weights * costs)
            kept = task.region.settled(shares / (shares.sum() or 1))
            if kept is None or task.value(kept / costs) == math.inf:
                kept = self.weights * costs
            if task.region.is_simplex and task.points[kept > 0].any():
                kept = reduce_support(task.points, kept)
        return kept / costs

    def _as_task(self) -> Task:
        return self._task

    def _efficiency(self, runs: Floats | Ints, budget: float) -> float:
        """Of runs over (block, arm), against the bound for this budget."""
        task, total = self._task, runs.sum(axis=0).astype(float)
        if len(runs) == 1:
            value = task.value(total)
        else:
            value = blocked_value(task.criterion_for(total), runs, task.made)
        return self.lower_bound / (budget * value) if value else 1.0

    def __repr__(self) -> str:
        budget = f", for_budget={self._task.budget:g}" if self._task.made.any() else ""
        described = super().__repr__().removeprefix("Design(")
        return f"Design(criterion={self.criterion!r}{budget}, {described}"


@numerics()
def optimal_design(
    arms: ArrayLike,
    criterion: str,
    *,
    targets: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    caps: ArrayLike | None = None,
    constraints: tuple[ArrayLike, ArrayLike] | None = None,
    made: ArrayLike | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
) -> OptimalDesign:
    """The weights w that minimise a criterion of M = Σ (w_i + made_i) x_i x_iᵀ, with a proof.

    Parameters
    ----------
    arms : array_like, shape (n_arms, d)
        The x_i. If they are not of full rank, D, A and E work on their span, with a `RankWarning`.
    criterion : {"D", "A", "I", "E", "G", "XY"}
        det(M)^(−1/p); tr M⁻¹; the mean variance over the targets; the largest eigenvalue of M⁻¹;
        the largest variance of a target; or that of a difference of two.
    targets : array_like, shape (m, d), optional
        For I, G and XY; by default the arms.
    costs : array_like, optional
        The positive cost of one run on each arm. Weights and caps are then runs per unit spent, so
        that ``costs @ w == 1``. Without costs the weights sum to 1.
    caps : float or array_like, optional
        The most weight on each arm: 0 rules it out, and inf leaves it free.
    constraints : (A, b), optional
        ``A @ w <= b``. Write an equality as two rows.
    made : array_like, optional
        Runs already made: a count per arm, or a matrix with the features of each run. The best
        weights then depend on how many runs follow. Those returned are for one run, or one unit
        spent; ``.for_budget(n)`` gives them for n, and ``.round(n)`` uses those.
    solver : {"auto", "cvxpy", "newton"}
        "auto" takes CVXPY for programs within its reach and the Newton engine beyond.
    tol : float
        The result has ``value <= lower_bound * (1 + tol)``.

    Returns
    -------
    Design
        docs/criteria.md shows how to recheck its certificate.

    Raises
    ------
    ValueError
        If the caps or constraints are infeasible, or a cost is not positive.
    NotEstimableError
        If the arms that may be run cannot estimate the model or the targets.
    CertificationError
        If ``tol`` could not be proved.

    Examples
    --------
    >>> quadratic = np.vander([-1, 0, 1], 3)
    >>> design = optimal_design(quadratic, "A")
    >>> round(design.value, 4), design.round(8).tolist()
    (8.0, [2, 4, 2])
    >>> optimal_design(np.eye(2), "XY", costs=[1, 4]).round(12).tolist()
    [4, 2]
    """
    task = task_of(
        arms, criterion, targets=targets, costs=costs, caps=caps, constraints=constraints, made=made
    )
    return certified(task, solver, tol)


@numerics()
def efficiency(
    arms: ArrayLike,
    weights: ArrayLike,
    criterion: str,
    *,
    targets: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    caps: ArrayLike | None = None,
    constraints: tuple[ArrayLike, ArrayLike] | None = None,
    made: ArrayLike | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
) -> float:
    """The optimum's value over this design's, at the same number of runs or the same cost.

    The optimum is taken at its certified lower bound, so the true efficiency is at least this. It
    is 0 for a design that cannot estimate the model. One that breaks the caps or constraints gets
    a warning, since it may score above 1.

    Parameters
    ----------
    weights : array_like, shape (n_arms,)
        Shares or counts of runs. Beside ``made``, they are the numbers of new runs.
    arms, criterion, targets, costs, caps, constraints, made, solver, tol
        As in `optimal_design`.

    Examples
    --------
    >>> round(efficiency(np.vander([-1, 0, 1], 3), [4, 4, 4], "A"), 4)
    0.8889
    """
    task = task_of(
        arms, criterion, targets=targets, costs=costs, caps=caps, constraints=constraints, made=made
    )
    return rated(task, as_runs("weights", weights, task.n_arms)[None], solver, tol)[1]


@numerics()
def rated(task: Task, blocks: Floats, solver: str, tol: float) -> tuple[OptimalDesign, float]:
    """The optimal design at the cost of these runs over (block, arm), and their efficiency."""
    region, runs = task.region, blocks.sum(axis=0)
    if not (spent := float(region.costs @ runs)):
        raise ValueError("The design to rate is empty: give some arm a positive weight.")
    design = certified(replace(task, budget=spent), solver, tol)
    if broken := region.broken_by(runs):
        warnings.warn(
            f"The design breaks {broken}. It is rated against the best one that does not, so its "
            "efficiency may pass 1.",
            stacklevel=5,
        )
    return design, design._efficiency(blocks, spent)


@watchable
@numerics()
def certified(task: Task, solver: str, tol: float) -> OptimalDesign:
    """The first design that any engine proves to ``tol``."""
    check_accuracy(solver, tol)
    program = task.criterion.program
    limits = {**task.statement.limits, "budget": task.budget if task.made.any() else None}
    own: dict[str, Any] = {"_program": program, "_task": task, "_asked": (solver, tol)}
    own["_statement"] = replace(task.statement, limits=limits)
    if program.length == 0:
        none, rows = np.zeros(0), task.rows[:0]
        proof = PricedCertificate(rows, none, rows, np.zeros(len(task.region.limits)), 0.0)
        weights = read_only(task.region.interior.shares / task.region.costs)
        return OptimalDesign(weights, 0.0, 0.0, program.rank, NO_DIRECTION, proof, **own)
    if task.is_plain and task.name in ("G", "XY"):
        return OptimalDesign(*_by_minimax(task, solver, tol), **own)
    propose = partial(_solutions, task, tol)
    solution, name = first_proved(propose, solver, tol, program, task.n_arms)
    swept = _swept(task, solution, tol - 3 * program.allowance)
    return OptimalDesign(*_restored(task, swept, name), **own)


def _solutions(task: Task, tol: float, engine: str) -> Iterator[tuple[str, Solution]]:
    if task.name == "D" and engine == "newton" and task.is_plain:
        # Kiefer and Wolfowitz: this is the G-optimal design, whose gap is the square of ours.
        with suppress(CertificationError):
            shares = g_design(task.points, solver=engine, tol=min(1.99 * tol, 0.9)).weights
            yield "", by_its_own_slope(task, shares, 0)
    yield from solutions(task, engine, tol)


def _by_minimax(task: Task, solver: str, tol: float) -> tuple[Any, ...]:
    """On the simplex, costs only rescale the arms, and the engines for G and XY apply as is."""
    costs, arms = task.region.costs, task.rows
    scales = None if (costs == 1).all() else 1 / np.sqrt(costs)
    # Where the directions are the arms themselves, the G-optimal engine can serve.
    are_arms = task.statement.quantity == "G" and np.array_equal(arms, task.targets)
    directions = Listed(arms) if are_arms else task.criterion.targets
    found = solve_minimax(task.statement, arms, directions, solver, tol, scales=scales)
    y, mu, u = found.certificate.directions, found.certificate.weights, found.certificate.vectors
    level = float(mu @ np.einsum("ij,ij->i", y, u)) ** 2 / found.lower_bound
    proof = PricedCertificate(**vars(found.certificate), prices=np.zeros(0), level=level)
    weights = read_only(found.weights / costs)
    return weights, found.value, found.lower_bound, found.rank, found.solver, proof


def _swept(task: Task, solution: Solution, tol: float) -> Solution:
    """Without the tiny shares that an interior-point method leaves, unless they are needed."""
    shares, unit = solution.shares, task.criterion.program.length**2
    for dust in _DUST:
        is_dust = (shares > 0) & (shares < dust * shares.max())
        if not is_dust.any():
            break
        if (kept := task.region.settled(np.where(is_dust, 0, shares))) is not None:
            runs = task.with_made(task.budget * kept / task.region.costs) / task.budget
            swept = Solution(kept, task.criterion.value(runs) / unit, solution.proof)
            # A singular M would defeat a user's own check.
            if swept.gap <= tol and _spans(task, runs):
                return swept
    return solution


def _spans(task: Task, runs: Floats) -> bool:
    root = task.criterion.program.root(runs)
    return root is not None and root.shape[1] == task.criterion.program.rank


def _restored(task: Task, solution: Solution, solver: str) -> tuple[Any, ...]:
    """In the user's units, with the bracket widened by what rounding may have cost."""
    region, program, proof = task.region, task.criterion.program, solution.proof
    directions, multipliers, vectors = task.criterion.in_users_terms(proof.ids, proof.witness)
    prices = proof.prices.of_rows / region.row_scale
    certificate = PricedCertificate(
        read_only(np.asarray(directions)),
        read_only(multipliers),
        read_only(program.whitening.restore(vectors)),
        read_only(prices),
        float(proof.prices.level - prices @ region.limits),
        targets=read_only(task.criterion.named(proof.ids)),
        _names=task.statement.labels,
    )
    doubt = region.doubt(solution.shares, proof.prices) / proof.scale
    ends = widened(program, solution.upper * (1 + doubt), proof.lower / (1 + doubt))
    weights = read_only(np.minimum(solution.shares / region.costs, region.weight_caps))
    return weights, *ends, program.rank, solver, certificate
