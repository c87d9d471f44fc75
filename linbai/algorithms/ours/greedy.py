"""Place runs where they most lower the variances of some directions, counting the data in hand."""

import numpy as np
from scipy.linalg import blas

from designs import Floats, largest
from linbai.protocol import Batch, ties

_CANDIDATE_ARMS = 500


def place_runs(
    arms: Floats,
    covariance: Floats,
    directions: Floats,
    pulls: int,
    rng: np.random.Generator,
    *,
    power: int,
    steps: int | None = None,
    costs: Floats | None = None,
) -> Batch:
    """Greedily lower Σ_j Var(y_j)^power, and update the covariance after each of ``steps``.

    With ``costs``, each step takes the arm that lowers it most for what it costs. One whose cost
    is infinite is never taken.
    """
    costs = np.ones(len(arms)) if costs is None else costs
    usable = np.flatnonzero(costs < np.inf)
    arms, costs = arms[usable], costs[usable]
    solved = arms @ covariance
    cross, own = solved @ directions.T, np.einsum("ij,ij->i", solved, arms)
    variances = np.einsum("ij,ij->i", directions @ covariance, directions)
    ends = np.linspace(0, pulls, min(pulls, steps or max(24, 2 * arms.shape[1])) + 1)
    groups = np.diff(ends.round()).astype(np.int64)

    def gains(group: int) -> Floats:
        urgency = np.abs(variances / max(variances.max(), 1e-300)) ** (power - 1)
        return (cross * cross) @ urgency / (1 / group + np.abs(own)) / costs

    # A random order settles ties. Among many arms, the most useful are kept with a random sample.
    candidates = rng.permutation(len(arms))
    if len(arms) > _CANDIDATE_ARMS:
        candidates = np.r_[
            largest(gains(groups[0]), _CANDIDATE_ARMS // 2), candidates[: _CANDIDATE_ARMS // 2]
        ]
    arms, solved = arms[candidates], solved[candidates]
    cross, own, costs = cross[candidates], own[candidates], costs[candidates]
    chosen = []
    for group in groups:
        arm = ties.first_highest(gains(group), ties.TIE_AFTER_UPDATES)
        overlap = solved @ arms[arm]
        step = 1 / (1 / group + abs(own[arm]))
        variances -= step * cross[arm] ** 2
        own -= step * overlap**2
        cross, solved = (  # in place
            blas.dger(-step, part[arm].copy(), overlap, a=part.T, overwrite_a=True).T
            for part in (cross, solved)
        )
        chosen.append(candidates[arm])
    return Batch(usable[chosen], groups)
