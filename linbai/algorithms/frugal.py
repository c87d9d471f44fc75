"""Designs for runs whose costs differ."""

from collections.abc import Callable

import numpy as np

from designs import Design, Floats, adopt_design


def unequal(costs: Floats | None) -> Floats | None:
    """The costs over their average; None unless they differ."""
    return None if costs is None or not np.ptp(costs) else costs / costs.mean()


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
    if (costs := unequal(costs)) is None:
        return solve(arms, rows)
    money = solve(arms / np.sqrt(costs)[:, None], rows)
    runs = money.weights / costs
    return adopt_design(
        arms, rows, runs / runs.sum(), pairs=pairs, lower_bound=0.0, solver=money.solver
    )
