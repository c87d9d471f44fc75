"""The designs of the papers: the least largest variance of some directions."""

import numpy as np
from numpy.typing import ArrayLike

from designs.certify import certify, check_solver, empty_certificate
from designs.checks import Floats, as_matrix, as_runs
from designs.design import Design
from designs.directions import Directions, Listed, Pairs
from designs.engines.catalogue import Request, proposals
from designs.engines.minimax_sets import NewtonSet
from designs.errors import CertificationError, NotEstimableError
from designs.guard import numerics
from designs.program import precondition
from designs.statement import Statement
from designs.task import Task, minimax_task
from designs.watching import watchable

THRESHOLD_TOLERANCE = 1e-5  # wider than the solver's, so that an exact tie is decided one way


def minimax_design(
    arms: ArrayLike, directions: ArrayLike, *, solver: str = "auto", tol: float = 1e-6
) -> Design:
    """The design that minimises the largest variance among some directions.

        minimise over λ in the simplex   max_j  y_jᵀ A(λ)⁻¹ y_j,   A(λ) = Σ_i λ_i x_i x_iᵀ

    Parameters
    ----------
    arms : array_like, shape (n_arms, d)
        The x_i: what can be measured. They may be dependent, repeated or zero.
    directions : array_like, shape (m, d)
        The y_j: the linear functions of θ to estimate. Each must lie in the span of the arms.
    solver : {"auto", "cvxpy", "newton"}
        "auto" takes CVXPY for programs within its reach and the Newton engine beyond.
    tol : float
        The result has ``value <= lower_bound * (1 + tol)``.

    Raises
    ------
    NotEstimableError
        If a direction lies outside the span of the arms.
    CertificationError
        If ``tol`` could not be proved.

    Examples
    --------
    >>> design = minimax_design([[1, 0], [0, 1]], [[3, -1]])
    >>> round(design.value, 4), design.round(100).tolist()
    (16.0, [75, 25])
    """
    matrix, listed = with_directions(arms, directions)
    return solve_minimax(minimax_statement(matrix, listed), matrix, listed, solver, tol)


def g_design(arms: ArrayLike, *, solver: str = "auto", tol: float = 1e-6) -> Design:
    """The G-optimal design: `minimax_design` with the arms as directions. Its value is the rank.

    Parameters
    ----------
    arms : array_like, shape (n_arms, d)
    solver, tol
        As in `minimax_design`.

    References
    ----------
    J. Kiefer and J. Wolfowitz, "The Equivalence of Two Extremum Problems", Canadian Journal of
    Mathematics, 1960.

    Examples
    --------
    >>> g_design([[1, -1], [1, 0], [1, 1]]).round(10).tolist()
    [5, 0, 5]
    """
    matrix = as_matrix("arms", arms)
    return solve_minimax(Statement("G", {"arms": matrix}), matrix, Listed(matrix), solver, tol)


def xy_design(
    arms: ArrayLike, targets: ArrayLike | None = None, *, solver: str = "auto", tol: float = 1e-6
) -> Design:
    """The XY design: `minimax_design` for all differences of two targets (by default, the arms).

    The pairs are never listed, so memory grows with the targets and not with their square.

    Parameters
    ----------
    arms : array_like, shape (n_arms, d)
    targets : array_like, shape (m, d), optional
    solver, tol
        As in `minimax_design`.

    References
    ----------
    M. Soare, A. Lazaric and R. Munos, "Best-Arm Identification in Linear Bandits", NeurIPS 2014.

    Examples
    --------
    >>> round(xy_design(np.eye(4)).value, 4)
    8.0
    """
    matrix, pairs = _with_pairs(arms, targets)
    return solve_minimax(minimax_statement(matrix, pairs), matrix, pairs, solver, tol)


@numerics()
def xy_at_most(arms: ArrayLike, targets: ArrayLike, limit: float, *, solver: str = "auto") -> bool:
    """Whether the XY value is at most ``limit``, to `THRESHOLD_TOLERANCE`.

    The solve stops as soon as its bracket lies on one side of the limit.
    """
    task = _task_for(*_with_pairs(arms, targets))
    if not (unit := task.criterion.program.length**2):
        return limit >= 0
    bar = limit * ((1 + THRESHOLD_TOLERANCE) / unit)
    for _, _, bracket in proposals(Request(task, 1e-6), check_solver(solver)):
        if bracket.upper <= bar or bracket.lower > bar or bracket.gap <= 1e-6:
            return bool(bracket.lower <= bar)
    raise CertificationError(f"Could not decide whether the XY value is at most {limit:g}.")


@numerics()
def rough_xy_bracket(arms: ArrayLike, targets: ArrayLike) -> tuple[float, float]:
    """Bounds on the XY value from the warm-up alone. They settle most comparisons with a limit."""
    program = precondition(*_with_pairs(arms, targets))
    if program.length == 0:
        return 0.0, 0.0
    _, bracket = next(NewtonSet(program, 1e-6).from_warm_up())
    return bracket.lower * program.length**2, bracket.upper * program.length**2


@watchable
@numerics()
def evaluate_design(arms: ArrayLike, directions: ArrayLike, weights: ArrayLike) -> float:
    """The largest variance max_j y_jᵀ A(weights)⁻¹ y_j, or inf if a direction is not estimable.

    Weights are used as given: shares that sum to 1 give the design's value, and counts of runs
    give the variance that those runs achieve at unit noise.

    Parameters
    ----------
    arms : array_like, shape (n_arms, d)
    directions : array_like, shape (m, d)
    weights : array_like, shape (n_arms,)

    Examples
    --------
    >>> round(evaluate_design(np.eye(2), [[1, -1]], [10, 10]), 12)
    0.2
    >>> evaluate_design(np.eye(2), [[1, -1]], [20, 0])
    inf
    """
    matrix, listed = with_directions(arms, directions)
    shares = as_runs("weights", weights, len(matrix))
    try:
        return precondition(matrix, listed).value(shares)
    except NotEstimableError:
        return np.inf


@numerics()
def adopt_design(
    arms: Floats, rows: Floats, weights: Floats, *, pairs: bool, lower_bound: float, solver: str
) -> Design:
    """A `Design` around weights found elsewhere, so that they can be rounded.

    ``rows`` are the directions or, with ``pairs``, the targets. Its certificate is empty.
    """
    posed = _with_pairs(arms, rows) if pairs else with_directions(arms, rows)
    task = _task_for(*posed)
    program, proof = task.criterion.program, empty_certificate(task)
    value = program.value(weights)
    return Design(weights, value, lower_bound, program.rank, solver, proof, _task=task)


def with_directions(arms: ArrayLike, directions: ArrayLike) -> tuple[Floats, Directions]:
    """The arms and a list of directions, both checked."""
    matrix = as_matrix("arms", arms)
    return matrix, Listed(as_matrix("directions", directions, columns=matrix.shape[1]))


def _with_pairs(arms: ArrayLike, targets: ArrayLike | None) -> tuple[Floats, Directions]:
    matrix = as_matrix("arms", arms)
    points = matrix if targets is None else as_matrix("targets", targets, columns=matrix.shape[1])
    return matrix, Pairs.of(points)


def minimax_statement(arms: Floats, directions: Directions) -> Statement:
    """That of `minimax_design` or, for pairs, of `xy_design`."""
    if isinstance(directions, Listed):
        return Statement("minimax", {"arms": arms, "directions": directions.rows})
    own = None if directions.targets is arms else directions.targets
    return Statement("XY", {"arms": arms, "targets": own})


def _task_for(arms: Floats, directions: Directions) -> Task:
    return minimax_task(minimax_statement(arms, directions), arms, directions)


@watchable
@numerics()
def solve_minimax(
    statement: Statement,
    arms: Floats,
    directions: Directions,
    solver: str,
    tol: float,
    *,
    scales: Floats | None = None,
    near: Design | None = None,
) -> Design:
    """The certified design for checked directions and arms, each arm times any of ``scales``.

    ``near`` is the design of a model with the same rows and further columns. It often serves as it
    is, or as a start. It is only a hint: nothing rests on it.
    """
    task = minimax_task(statement, arms, directions, scales)
    hint = (near.weights, near.certificate) if near is not None and near.value > 0 else None
    return certify(Design, task, solver, tol, hint)
