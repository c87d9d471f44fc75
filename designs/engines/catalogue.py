"""The engines, in the order in which they are tried. Each accepts a task or declines it.

An engine only proposes. To add one, write a function that yields brackets and list it in `ENGINES`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from designs.criteria import D
from designs.directions import Listed
from designs.engines import factorial, g_optimal, region_newton
from designs.engines.bracket import Bracket
from designs.engines.factorial import Hint
from designs.engines.factorial_program import FactorialProgram, has_levels
from designs.engines.minimax_sets import ConicSet, NewtonSet
from designs.engines.region_sets import RegionSet, by_its_own_slope, swept
from designs.engines.working_set import Proposal
from designs.program import precondition
from designs.task import Task
from designs.watching import is_hurried

CLOSED_FORM = "closed form"  # no solver runs, so none is named

_CVXPY_REACH = (15, 1000)  # the largest rank and number of arms that "auto" sends to CVXPY
_FEWEST_FOR_SHORTCUTS = 250  # arms; with fewer, working sets take a few hundredths of a second
_MOST_TIES = 8000  # directions in a proof by symmetry


class Request(NamedTuple):
    """A task, and the relative gap to which it is wanted."""

    task: Task
    tol: float
    hint: Hint | None = None


class Engine(NamedTuple):
    """A way to solve the tasks that it ``accepts``, under the option ``solver``."""

    solver: str
    accepts: Callable[[Task], bool]
    propose: Callable[[Request], Iterator[Proposal]]


def proposals(request: Request, solver: str) -> Iterator[tuple[str, str, Bracket]]:
    """The solver, the method and the bracket, from each engine that accepts in turn."""
    for name in _solvers(solver, request.task):
        for engine in ENGINES:
            if engine.solver in (name, CLOSED_FORM) and engine.accepts(request.task):
                yield from ((name, *proposal) for proposal in engine.propose(request))


def _solvers(solver: str, task: Task) -> list[str]:
    """Only "auto" may hand over from one to the other."""
    if solver != "auto":
        return [solver]
    if task.criterion.program.rank > _CVXPY_REACH[0] or task.n_arms > _CVXPY_REACH[1]:
        return ["newton"]
    return ["newton", "cvxpy"] if is_hurried() else ["cvxpy", "newton"]


def _is_square(task: Task) -> bool:
    return task.n_arms == task.criterion.program.rank and task.is_g_optimal


def _equal_weights(request: Request) -> Iterator[Proposal]:
    program = request.task.criterion.program
    weights = np.full(program.rank, 1 / program.rank)
    yield CLOSED_FORM, g_optimal.kiefer_wolfowitz_bracket(program, weights)[0]


def _is_pinned(task: Task) -> bool:
    return not (task.is_minimax or task.region.interior.movable.any())


def _centre(request: Request) -> Iterator[Proposal]:
    """The region's only point or else its centre, which symmetry often makes optimal."""
    task = request.task
    bracket = by_its_own_slope(task, task.region.interior.shares, _MOST_TIES)
    yield CLOSED_FORM, swept(task, bracket, request.tol)


def _g_optimal(request: Request) -> Iterator[Proposal]:
    return g_optimal.brackets(request.task.criterion.program, request.tol)


def _is_d_optimal(task: Task) -> bool:
    return isinstance(task.criterion, D) and task.is_plain


def _d_optimal(request: Request) -> Iterator[Proposal]:
    """Kiefer and Wolfowitz: this is the G-optimal design, whose gap is the square of ours."""
    task, tol = request.task, min(1.99 * request.tol, 0.9)
    for _, bracket in g_optimal.brackets(precondition(task.points, Listed(task.points)), tol):
        if bracket.gap <= tol:
            yield "", swept(task, by_its_own_slope(task, bracket.weights, 0), request.tol)


def _is_factorial(task: Task) -> bool:
    return task.n_arms >= _FEWEST_FOR_SHORTCUTS and task.is_minimax and has_levels(task.rows)


def _factorial(request: Request) -> Iterator[Proposal]:
    task = request.task
    table = FactorialProgram(task.criterion.program, task.rows, task.criterion.targets)
    return factorial.brackets(table, request.tol, request.hint)


def _minimax_by_newton(request: Request) -> Iterator[Proposal]:
    return NewtonSet(request.task.criterion.program, request.tol).from_warm_up()


def _minimax_by_cvxpy(request: Request) -> Iterator[Proposal]:
    return ConicSet(request.task.criterion.program, request.tol).from_warm_up()


def _is_general(task: Task) -> bool:
    return not task.is_minimax and bool(task.region.interior.movable.any())


def _region_by_newton(request: Request) -> Iterator[Proposal]:
    at_once = max(400, 90 + 12 * request.task.criterion.program.rank)
    return RegionSet(request.task, request.tol, region_newton.solve, "", at_once).from_the_centre()


def _region_by_cvxpy(request: Request) -> Iterator[Proposal]:
    from designs.engines.region_conic import solve  # CVXPY takes a second to import

    return RegionSet(request.task, request.tol, solve, "clarabel", 150).from_the_centre()


ENGINES = (
    Engine(CLOSED_FORM, _is_square, _equal_weights),
    Engine(CLOSED_FORM, _is_pinned, _centre),
    Engine("cvxpy", lambda task: task.is_minimax, _minimax_by_cvxpy),
    Engine("cvxpy", _is_general, _region_by_cvxpy),
    Engine("newton", lambda task: task.is_g_optimal, _g_optimal),
    Engine("newton", _is_d_optimal, _d_optimal),
    Engine("newton", _is_factorial, _factorial),
    Engine("newton", lambda task: task.is_minimax, _minimax_by_newton),
    Engine("newton", _is_general, _centre),
    Engine("newton", _is_general, _region_by_newton),
)
