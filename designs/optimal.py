"""Optimal designs for every criterion, with costs, caps, constraints and runs already made."""

import warnings
from dataclasses import dataclass, field, replace
from functools import partial

from numpy.typing import ArrayLike

from designs.certify import certify
from designs.checks import Floats, Ints, as_runs
from designs.design import Design
from designs.guard import numerics
from designs.options import task_of
from designs.rounding.blocks import blocked_value
from designs.rounding.whole_runs import best_runs
from designs.task import Task
from designs.watching import watchable


@dataclass(frozen=True, eq=False, repr=False)
class OptimalDesign(Design):
    """The `Design` that `optimal_design` returns. Its ``value`` is its criterion's.

    With costs, ``weights`` are runs per unit spent, and each ``n`` below is an amount to spend.
    """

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
            return best_runs(design._task, design.weights, design.value, budget)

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
        docs/mathematics/certificates.md shows how to recheck its certificate.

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
    >>> quadratic = [[1, -1, 1], [0, 0, 1], [1, 1, 1]]
    >>> design = optimal_design(quadratic, "A")
    >>> round(design.value, 4), design.round(8).tolist()
    (8.0, [2, 4, 2])
    >>> optimal_design([[1, 0], [0, 1]], "XY", costs=[1, 4]).round(12).tolist()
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
    >>> round(efficiency([[1, -1, 1], [0, 0, 1], [1, 1, 1]], [4, 4, 4], "A"), 4)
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
    return certify(partial(OptimalDesign, _asked=(solver, tol)), task, solver, tol)
