"""A task as one CVXPY problem, with every arm and direction, for users to extend."""

import warnings

import cvxpy as cp
import numpy as np

from designs.checks import MAX_ENTRIES, Floats
from designs.directions import Pairs
from designs.task import Task

_SOLVABLE = (1e-2, 1e7)  # values at which CVXPY's solvers were right to 1e-4
_EVEN_SHARE = 1e-3  # of the reference design, so that other designs are well scaled too


def whole_program(task: Task, optimal: Floats) -> cp.Problem:
    """Its weights and value are in the user's terms.

    The features are in a basis where the information is the identity near the ``optimal`` weights.
    No value depends on the basis, and a solver would fail in many a user's own.
    """
    criterion, region = task.criterion, task.region
    program, directions = criterion.program, criterion.program.directions
    if (entries := (task.n_arms + len(directions)) * program.rank**2) > MAX_ENTRIES:
        raise ValueError(
            f"The whole program has {entries:,} coefficients, past the size limit of "
            f"{MAX_ENTRIES:,}. For linear constraints, use optimal_design, which lists none."
        )
    weights = cp.Variable(task.n_arms, name="weights", nonneg=True)
    limits = [region.costs @ weights == 1]
    if len(capped := np.flatnonzero(np.isfinite(region.weight_caps))):
        limits.append(weights[capped] <= region.weight_caps[capped])
    if len(region.limits):
        limits.append(region.matrix @ weights <= region.limits)
    if program.length == 0:
        return cp.Problem(cp.Minimize(0), limits)

    axes = task.root(optimal * region.costs + _EVEN_SHARE * region.interior.shares)
    arms, base = program.arms[: task.n_arms] @ axes, task.base @ axes
    products = (arms.T[:, None] * arms.T).reshape(-1, task.n_arms)
    information = cp.reshape(products @ weights, axes.shape, order="F") + base.T @ base
    count = len(directions.rows)
    ids = (
        np.flatnonzero(np.tri(count, k=-1).T) if isinstance(directions, Pairs) else np.arange(count)
    )
    rows = criterion.rows(ids) @ axes
    unit = criterion.measure(rows)
    objective, *own = criterion.expression(information, rows / np.sqrt(unit))
    value = unit * program.length**2 * criterion.value_of(objective)
    if not _SOLVABLE[0] < (size := unit * program.length**2) < _SOLVABLE[1]:
        warnings.warn(
            f"This program's value is about {size:.0e}, and solvers go wrong on one so far from 1. "
            "Solve it with the objective cvxpy.Minimize(problem.objective.expr / design.value).",
            stacklevel=3,
        )
    return cp.Problem(cp.Minimize(value), limits + [each for each in own if each is not None])
