"""From the arguments of `optimal_design` to a task, with a message for each mistake."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designs.checks import MAX_RUNS, Floats, as_matrix, as_runs, as_vector
from designs.criteria import criterion_named
from designs.region import Region
from designs.statement import Statement
from designs.task import Task, posed_task
from designs.unrounded import stacked

MAX_CONSTRAINTS = 1_000
_MAX_COST = 1e50
_MAX_COST_RATIO = 1e12


def task_of(
    arms: ArrayLike,
    criterion: str,
    *,
    targets: ArrayLike | None = None,
    costs: ArrayLike | None = None,
    caps: ArrayLike | None = None,
    constraints: tuple[ArrayLike, ArrayLike] | None = None,
    made: ArrayLike | None = None,
    labels: Sequence[str] | None = None,
    target_labels: Sequence[str] = (),
    constraint_names: Sequence[str] | None = None,
) -> Task:
    """The checked task. The last three arguments name the arms, targets and constraints."""
    kind, matrix = criterion_named(criterion), as_matrix("arms", arms)
    n_arms, dim = matrix.shape
    if targets is not None and not kind.takes_targets:
        raise ValueError(
            f"{kind.__name__} is about the coefficients, so it takes no targets. Leave them out, "
            "or use I, G or XY."
        )
    points = matrix if targets is None else as_matrix("targets", targets, columns=dim)
    left, limits = _constraints(constraints, n_arms)
    names = constraint_names or [f"row {row} of constraints" for row in range(len(limits))]
    region = Region(
        _costs(costs, n_arms), _caps(caps, n_arms), left, limits, names, costs is not None
    )
    stated = {
        "costs": None if costs is None else region.costs,
        "caps": None if caps is None else np.array(_per_arm(caps, n_arms), dtype=object),
        "constraints": left if len(limits) else None,
        "ceilings": limits if len(limits) else None,
    }
    if _depth(made) == 2:
        elsewhere = stated["made_rows"] = as_matrix("made", made, columns=dim)  # type: ignore[arg-type]
        rows = stacked([matrix, elsewhere])
        runs = np.r_[np.zeros(n_arms), np.ones(len(elsewhere))]
    else:
        rows, runs = matrix, np.zeros(n_arms) if made is None else as_runs("made", made, n_arms)
        if runs.max() > MAX_RUNS:
            raise ValueError(f"made[{runs.argmax()}] is past the size limit of {MAX_RUNS:,} runs.")
        stated["made"] = None if made is None else runs
    instance = {"arms": matrix, "targets": None if points is matrix else points}
    statement = Statement(kind.__name__, instance, stated, target_labels)
    return posed_task(kind, rows, points, runs, region, statement, labels)


def _costs(costs: ArrayLike | None, n_arms: int) -> Floats:
    if costs is None:
        return np.ones(n_arms)
    each = as_vector("costs", _per_arm(costs, n_arms), n_arms, "arm")
    if each.min() <= 0:
        raise ValueError(
            f"costs[{each.argmin()}] is {each.min():g}, but every cost must be positive: a free "
            "arm could be run without end. Give it a small cost, or a cap of 0 to rule it out."
        )
    if each.max() > min(_MAX_COST, _MAX_COST_RATIO * each.min()) or each.min() < 1 / _MAX_COST:
        raise ValueError(
            f"costs run from {each.min():g} to {each.max():g}, past the size limits: from "
            f"{1 / _MAX_COST:g} to {_MAX_COST:g}, and within a factor of {_MAX_COST_RATIO:g}. To "
            "rule an arm out, give it a cap of 0."
        )
    return each


def _caps(caps: ArrayLike | None, n_arms: int) -> Floats:
    if caps is None:
        return np.full(n_arms, np.inf)
    given = np.asarray(_per_arm(caps, n_arms), dtype=object)
    is_free = given == np.inf
    return np.where(is_free, np.inf, as_runs("caps", np.where(is_free, 0, given), n_arms))


def _constraints(constraints: Any, n_arms: int) -> tuple[Floats, Floats]:
    if constraints is None:
        return np.zeros((0, n_arms)), np.zeros(0)
    if not isinstance(constraints, tuple | list) or len(constraints) != 2:
        raise ValueError(
            "constraints must be a pair (A, b), meaning A @ weights <= b. Write an equality as two "
            "rows of opposite signs."
        )
    left, limits = constraints
    left = [left] if _depth(left) == 1 else left
    if _depth(left) != 2 or np.shape(left)[1] != n_arms:
        shape = f", but its shape is {np.shape(left)}" if _depth(left) == 2 else ""
        raise ValueError(
            f"In constraints=(A, b), A needs a row per constraint and a column for each of the "
            f"{n_arms:,} arms{shape}."
        )
    if len(left) > MAX_CONSTRAINTS:
        raise ValueError(
            f"There are {len(left):,} constraints, past the size limit of {MAX_CONSTRAINTS:,}. "
            "Give limits on single arms as caps."
        )
    rows = [
        as_vector(f"constraints' A[{at}]", row, n_arms, "arm")
        for at, row in enumerate(left.to_numpy() if hasattr(left, "to_numpy") else left)
    ]
    limits = as_vector("constraints' b", _per_arm(limits, len(rows)), len(rows), "row of A")
    return stacked([np.zeros((0, n_arms)), *(row[None] for row in rows)]), limits


def _per_arm(values: Any, count: int) -> Any:
    """One number stands for the same number throughout."""
    return [values] * count if _depth(values) == 0 else values


def _depth(values: Any) -> int:
    """The number of axes; rows of unequal lengths count as one axis of bad entries."""
    return values.ndim if isinstance(values, np.ndarray) else np.asarray(values, dtype=object).ndim
