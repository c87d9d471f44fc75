"""Test a stated noise against the scatter of the runs."""

from typing import NamedTuple

import numpy as np
from scipy import special

from linbai.models.linearising import linearised
from linbai.models.runs import Runs
from linbai.models.scatter import Scatter, scatter_of
from theory import Problem, run_scales, with_noise
from theory.noise import Estimated
from theory.noise.base import PerArm

LEVEL = 1e-3  # of each test, which is made again at every look
_TOO_NOISY, _TOO_QUIET = 1.25, 0.5  # ratios of sds, nearer 1 than which nothing is said


class Contradiction(NamedTuple):
    """The noise seen over the noise assumed, everywhere or at one arm."""

    scatter: Scatter
    arm: int | None = None


def contradiction(problem: Problem, runs: Runs) -> Contradiction | None:
    """From the residuals about the linear fit, and else from each arm's repeats."""
    noise, n_arms = problem.noise, problem.n_arms
    if not (noise.is_stated and runs.counts.any()):
        return None

    def chance(ratio: PerArm, df: PerArm) -> np.ndarray:
        return special.fdtrc(df, noise.dfs.min(initial=1e9), np.square(ratio))

    overall = scatter_of(linearised(problem, runs), runs)
    if overall.ratio > _TOO_NOISY and chance(overall.ratio, overall.df) < LEVEL:
        return Contradiction(overall)
    if noise.is_upper_bound:
        return None
    if overall.df and overall.ratio < _TOO_QUIET and chance(overall.ratio, overall.df) > 1 - LEVEL:
        return Contradiction(overall)
    squares, dfs = (np.bincount(runs.indices, own, n_arms) for own in runs.within_entries())
    squares *= (run_scales(problem) / problem.noise_unit) ** 2
    ratios = np.sqrt(squares / np.maximum(dfs, 1))
    chances = np.where(ratios > _TOO_NOISY, chance(ratios, np.maximum(dfs, 1)), 1)
    if chances[arm := int(chances.argmin())] * n_arms < LEVEL:
        return Contradiction(Scatter(float(squares[arm]), float(dfs[arm])), arm)
    return None


def doubted(problem: Problem) -> Problem:
    """With only the ratios between its sds trusted, if residuals can bound their size."""
    noise = problem.noise
    if noise.sd is None or noise.is_upper_bound or not noise.is_normal:
        return problem
    return with_noise(problem, Estimated(noise.sd, 0.0), problem.noise_unit)
