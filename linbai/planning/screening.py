"""Drop what the pilot rules out, and plan for the rest.

The proof is in docs/mathematics/plans.md.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq

from designs import rank_of
from linbai.algorithms.ours.static import narrowed
from linbai.planning.problem import PlanningProblem
from linbai.planning.reductions import Reduction, Solver
from linbai.planning.solution import Screening, Solution
from linbai.studies.intervals import SCREENING_SHARE, table_distances
from linbai.studies.study import Study
from theory import Shortlist, with_noise
from theory.noise import Bounded, Known

NOT_WITH_MADE = (
    "screen (--screen) cannot go with made (--reuse-pilot): runs that chose the contenders would "
    "bias the choice among them. Give one of the two."
)

_GROUPS_SHARE = 0.5  # of the second stage's δ, for upper bounds on sds that were estimated by group
_STEPS = 3000  # of the sum over the noise estimate's distribution, which errs on the safe side
_ANCHORS = 9  # values of u₀ tried


@dataclass(frozen=True, eq=False)
class Screen(Reduction):
    """The shortlist does not depend on eps, so that a budget can be solved for it."""

    study: Study | None

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        screening = self._screening(planning)
        if not screening.shortlist.among:
            return replace(Solution.without_runs(planning), screening=screening)
        rest = second_stage(planning, screening.shortlist)
        raised = rest.problem.noise_unit / planning.problem.noise_unit
        return replace(plainer(rest), screening=screening, raised=raised)

    def _screening(self, planning: PlanningProblem) -> Screening:
        if self.study is None or self.study.fit is None:
            raise ValueError("screen (--screen) needs a pilot: a table with outcomes.")
        if planning.made.earlier:
            raise ValueError(NOT_WITH_MADE)
        noise = planning.problem.noise
        if not (noise.is_known or noise.family) and (noise.follows_means or not noise.is_normal):
            raise ValueError(
                "screen (--screen) can allow for an estimated sd only if the noise is Gaussian. "
                "Plan without it."
            )
        question, delta = planning.question, SCREENING_SHARE * planning.delta
        distances = table_distances(self.study, question, delta, planning.seed)
        open_at_eps, answer = question.shortlist(distances)
        return Screening(question.with_eps(0).shortlist(distances), None if open_at_eps else answer)


def second_stage(whole: PlanningProblem, shortlist: Shortlist) -> PlanningProblem:
    """A plan for a known noise sd. An estimate is raised first, since it shaped the shortlist."""
    problem, noise, delta = whole.problem, whole.problem.noise, whole.delta * (1 - SCREENING_SHARE)
    if noise.sd is not None and noise.groups is not None:
        # One factor for all, since the fit will weigh the runs by the estimates themselves.
        least = stats.chi2.ppf(_GROUPS_SHARE * delta / len(noise.dfs), noise.dfs) / noise.dfs
        problem = with_noise(problem, Bounded(noise.sd / math.sqrt(least.min())))
        delta *= 1 - _GROUPS_SHARE
    elif noise.sd is not None and (df := noise.single_df):
        rank = rank_of(whole.question.estimands(problem.targets)) * whole.layout.looks
        anchor, delta = noise_allowance(df, rank, delta)
        kind = Known if noise.has_joint_law else Bounded
        problem = with_noise(problem, kind(noise.sd / anchor))
    problem, question = narrowed(problem, whole.question, shortlist)
    return replace(whole, problem=problem, question=question, delta=delta, is_screened=True)


@lru_cache(maxsize=16)
def noise_allowance(df: float, rank: int, delta: float) -> tuple[float, float]:
    """u₀ and α, such that a plan with error α at the noise sd σ̂/u₀ errs with probability at most
    ``delta``, however its targets depend on σ̂. Their errors span at most ``rank`` dimensions.
    """
    edges = np.r_[0, np.geomspace(delta / 1000, 1, _STEPS)]
    ratios, chances = np.sqrt(stats.chi2.ppf(edges[:-1], df) / df), np.diff(edges)  # of σ̂/σ

    def excess(log_alpha: float, anchor: float) -> float:
        alpha, scale = math.exp(log_alpha), ratios / anchor
        # The worst convex set to shrink is a ball, and the worst to enlarge a half-space.
        shrunk = special.chdtrc(rank, scale**2 * special.chdtri(rank, alpha))
        enlarged = special.ndtr(scale * special.ndtri(alpha))
        return float(chances @ np.where(scale < 1, shrunk, enlarged)) / delta - 1

    found, least, most = [], math.log(1e-300), math.log(0.4)
    for anchor in np.sqrt(stats.chi2.ppf(np.geomspace(delta / 4, 0.5, _ANCHORS), df) / df):
        if excess(most, anchor) <= 0:
            found.append((float(anchor), math.exp(most)))
        elif excess(least, anchor) < 0:
            log_alpha = brentq(excess, least, most, args=(anchor,), xtol=1e-6) - 2e-6
            found.append((float(anchor), math.exp(log_alpha)))
    # Any of them is valid. The choice is the cheapest for a typical shortlist, of three.
    return min(found, key=lambda pair: stats.norm.isf(pair[1] / 2) / pair[0])
