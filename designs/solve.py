"""Certified optimal designs."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from designs.certificate import Bracket, Certificate
from designs.checks import Floats, as_matrix, as_positive, as_runs, read_only
from designs.design import CLOSED_FORM, NO_DIRECTION, Design, solver_name
from designs.directions import Directions, Listed, Pairs
from designs.engines import factorial, g_optimal, working_set
from designs.engines.factorial_program import FactorialProgram
from designs.engines.region_rounds import Solution
from designs.errors import CertificationError, NotEstimableError
from designs.guard import numerics
from designs.program import Program, precondition, scaled
from designs.statement import Statement
from designs.watching import is_hurried, watchable

_SOLVERS = ("auto", "cvxpy", "newton")
_CVXPY_REACH = (15, 1000)  # the largest rank and number of arms that "auto" sends to CVXPY
THRESHOLD_TOLERANCE = 1e-5  # wider than the solver's, so that an exact tie is decided one way
_LEAST_TOL = 1e-11

Proposal = TypeVar("Proposal", Bracket, Solution)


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
    program = precondition(*_with_pairs(arms, targets))
    if program.length == 0:
        return limit >= 0
    bar = limit * ((1 + THRESHOLD_TOLERANCE) / program.length**2)
    for engine in _engines(check_solver(solver), program.rank, len(program.arms)):
        for _, bracket in working_set.brackets(program, engine, 1e-6):
            if bracket.upper <= bar or bracket.lower > bar or bracket.gap <= 1e-6:
                return bool(bracket.lower <= bar)
    raise CertificationError(f"Could not decide whether the XY value is at most {limit:g}.")


@numerics()
def rough_xy_bracket(arms: ArrayLike, targets: ArrayLike) -> tuple[float, float]:
    """Bounds on the XY value from the warm-up alone. They settle most comparisons with a limit."""
    program = precondition(*_with_pairs(arms, targets))
    if program.length == 0:
        return 0.0, 0.0
    _, bracket = next(working_set.brackets(program, "newton", 1e-6))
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
    program, proof = precondition(*posed), _no_proof(arms)
    own: dict[str, Any] = {"_program": program, "_statement": minimax_statement(*posed)}
    return Design(weights, program.value(weights), lower_bound, program.rank, solver, proof, **own)


def check_solver(solver: str) -> str:
    """Return ``solver`` if it names one."""
    if solver not in _SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(map(repr, _SOLVERS))}, not {solver!r}.")
    return solver


def check_accuracy(solver: str, tol: float) -> None:
    """Refuse an unknown solver, or a tolerance that cannot be proved."""
    check_solver(solver)
    if not _LEAST_TOL <= as_positive("tol", tol) < 1:
        raise ValueError(
            f"tol is a relative accuracy and must be from {_LEAST_TOL:g} to below 1, not {tol}."
        )


def first_proved(
    propose: Callable[[str], Iterator[tuple[str, Proposal]]],
    solver: str,
    tol: float,
    program: Program,
    n_arms: int,
) -> tuple[Proposal, str]:
    """The first of ``propose(engine)`` that is proved to ``tol``, and its `Design.solver`."""
    narrowest = np.inf
    for engine in _engines(solver, program.rank, n_arms):
        for method, proposal in propose(engine):
            if proposal.gap <= tol - 3 * program.allowance:
                return proposal, solver_name(engine, method)
            narrowest = min(narrowest, proposal.gap)
    advice = " or solver='newton'" if solver == "cvxpy" else ""
    raise CertificationError(
        f"The design could be certified only to {narrowest:.1e}, not to tol={tol:g}. "
        f"Try a larger tol{advice}."
    )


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


def _no_proof(arms: Floats) -> Certificate:
    return Certificate(arms[:0], np.zeros(0), arms[:0])


def _engines(solver: str, rank: int, n_arms: int) -> list[str]:
    """The engines to try in turn. Only "auto" may hand over from one to the other."""
    if solver != "auto":
        return [solver]
    if rank > _CVXPY_REACH[0] or n_arms > _CVXPY_REACH[1]:
        return ["newton"]
    return ["newton", "cvxpy"] if is_hurried() else ["cvxpy", "newton"]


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
    check_accuracy(solver, tol)
    program = precondition(arms, directions, scales)
    own: dict[str, Any] = {"_program": program, "_statement": statement}
    if program.length == 0:
        uniform = read_only(np.full(len(arms), 1 / len(arms)))
        return Design(uniform, 0.0, 0.0, program.rank, NO_DIRECTION, _no_proof(arms), **own)
    table = FactorialProgram(program, scaled(arms, scales), directions)
    propose = partial(_brackets, table, tol, near)
    bracket, name = first_proved(propose, solver, tol, program, len(arms))
    proof = Certificate(
        read_only(np.asarray(directions.take(bracket.direction_ids))),
        read_only(bracket.multipliers),
        read_only(program.whitening.restore(bracket.vectors)),
        targets=read_only(directions.named(bracket.direction_ids)),
        _names=statement.labels,
    )
    ends = widened(program, bracket.upper, bracket.lower)
    return Design(read_only(bracket.weights), *ends, program.rank, name, proof, **own)


def widened(program: Program, upper: float, lower: float) -> tuple[float, float]:
    """A design's value and lower bound in the user's units, with room for rounding."""
    value, least = (float(end * program.length**2) for end in (upper, min(lower, upper)))
    return value * (1 + program.allowance), least * (1 - program.allowance)


def _brackets(
    table: FactorialProgram, tol: float, near: Design | None, engine: str
) -> Iterator[tuple[str, Bracket]]:
    program, g_optimal_design = table.program, table.directions.rows is table.arms
    if g_optimal_design and len(program.arms) == program.rank:
        uniform = np.full(program.rank, 1 / program.rank)
        yield CLOSED_FORM, g_optimal.kiefer_wolfowitz_bracket(program, uniform)[0]
    elif g_optimal_design and engine == "newton":
        yield from g_optimal.brackets(program, tol)
    elif engine == "newton":
        yield from factorial.brackets(table, tol, near)
    else:
        # A design labelled "cvxpy" comes from CVXPY, even where the warm-up would have sufficed.
        yield from islice(working_set.brackets(program, engine, tol), 1, None)
