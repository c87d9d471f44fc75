"""The one certifying loop: a design is the first proposal whose bounds agree to the tolerance."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from designs.certificate import Certificate
from designs.checks import as_positive, read_only
from designs.engines.bracket import Bracket
from designs.engines.catalogue import CLOSED_FORM, Request, proposals
from designs.engines.factorial import Hint
from designs.engines.minimax_sets import WARM_UP
from designs.errors import CertificationError
from designs.task import Task

_SOLVERS = ("auto", "cvxpy", "newton")
_LEAST_TOL = 1e-11

T = TypeVar("T")


def certify(
    kind: Callable[..., T], task: Task, solver: str, tol: float, hint: Hint | None = None
) -> T:
    """The first design that any engine proves to ``tol``, as a `Design` of this ``kind``."""
    check_solver(solver)
    if not _LEAST_TOL <= as_positive("tol", tol) < 1:
        raise ValueError(
            f"tol is a relative accuracy and must be from {_LEAST_TOL:g} to below 1, not {tol}."
        )
    region, rank = task.region, task.criterion.program.rank
    if task.criterion.program.length == 0:
        weights = read_only(region.interior.shares / region.costs)
        name = f"{CLOSED_FORM} (no direction to estimate)"
        return kind(weights, 0.0, 0.0, rank, name, empty_certificate(task), _task=task)

    posed, narrowest = task.in_shares(), np.inf
    for name, method, bracket in proposals(Request(posed, tol, hint), solver):
        # A design labelled "cvxpy" comes from CVXPY, even where the warm-up would have sufficed.
        if posed.is_proved(bracket.gap, tol) and (name, method) != ("cvxpy", WARM_UP):
            weights = read_only(np.minimum(bracket.weights / region.costs, region.weight_caps))
            label = method if method == CLOSED_FORM else f"{name} ({method})" if method else name
            value, lower_bound = _widened(posed, bracket)
            proof = _certificate(posed, bracket, lower_bound)
            return kind(weights, value, lower_bound, rank, label, proof, _task=task)
        narrowest = min(narrowest, bracket.gap)
    advice = " or solver='newton'" if solver == "cvxpy" else ""
    raise CertificationError(
        f"The design could be certified only to {narrowest:.1e}, not to tol={tol:g}. "
        f"Try a larger tol{advice}."
    )


def check_solver(solver: str) -> str:
    """Return ``solver`` if it names one."""
    if solver not in _SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(map(repr, _SOLVERS))}, not {solver!r}.")
    return solver


def empty_certificate(task: Task) -> Certificate:
    """One that proves only that the value is not negative."""
    rows, prices = task.rows[:0], np.zeros(len(task.region.limits))
    return Certificate(rows, np.zeros(0), rows, prices=prices)


def _widened(task: Task, bracket: Bracket) -> tuple[float, float]:
    """The value and the lower bound in the user's units, with room for rounding."""
    program, doubt = task.criterion.program, 0.0
    if bracket.prices is not None:
        doubt = task.region.doubt(bracket.weights, bracket.prices) / bracket.scale
    upper = bracket.upper * (1 + doubt)
    lower, unit = min(bracket.lower / (1 + doubt), upper), program.length**2
    room = program.allowance
    return float(upper * unit) * (1 + room), float(lower * unit) * (1 - room)


def _certificate(task: Task, bracket: Bracket, lower_bound: float) -> Certificate:
    criterion, region, ids = task.criterion, task.region, bracket.direction_ids
    directions, multipliers, white = criterion.in_users_terms(
        ids, bracket.multipliers, bracket.vectors, bracket.mix
    )
    vectors = criterion.program.whitening.restore(white)
    if bracket.prices is None:  # the level is then the largest score
        prices = np.zeros(0)
        level = (multipliers @ np.einsum("ij,ij->i", directions, vectors)) ** 2 / lower_bound
    else:
        prices = bracket.prices.of_rows / region.row_scale
        level = bracket.prices.level - prices @ region.limits
    return Certificate(
        *map(read_only, (np.asarray(directions), multipliers, vectors)),
        targets=read_only(criterion.named(ids)),
        prices=read_only(prices),
        level=float(level),
        _names=task.statement.labels,
    )
