"""Designs for runs whose costs differ."""

import math
from collections.abc import Callable

import numpy as np

from designs import MAX_RUNS, Design, Floats, adopt_design, as_positive
from linbai.protocol.driver import ROUNDING
from theory import Problem
from theory.problem import open_arms


def most_runs(spend: float, costs: Floats | None) -> int:
    """As many as this pays for at the cheapest arm, but at least one."""
    if costs is None:
        raise ValueError("spend (--spend) is a sum of money, so it needs cost (--cost).")
    runs = as_positive("spend", spend) * (1 + ROUNDING) / costs.min()
    return max(math.floor(min(runs, MAX_RUNS)), 1)


def relative_costs(problem: Problem, costs: Floats | None) -> Floats | None:
    """Each over their average, and inf at an arm that is closed. None if they are all alike."""
    found, arms = np.full(problem.n_arms, np.inf), open_arms(problem)
    found[arms] = 1 if costs is None else costs[arms] / costs[arms].mean()
    return None if (found == found[0]).all() else found


def cheapest(
    solve: Callable[[Floats, Floats], Design],
    arms: Floats,
    rows: Floats,
    costs: Floats | None,
    *,
    pairs: bool = False,
) -> Design:
    """The design with the most precision for its cost. Its weights and value are still in runs.

    A unit of money buys the information of x/√cost, so the design on those shares out the money.
    """
    if costs is None:
        return solve(arms, rows)
    arms = np.where(costs[:, None] < np.inf, arms, 0)  # so that rounding adds no run there either
    money = solve(arms / np.sqrt(costs)[:, None], rows)
    runs = money.weights / costs
    return adopt_design(
        arms, rows, runs / runs.sum(), pairs=pairs, lower_bound=0.0, solver=money.solver
    )
