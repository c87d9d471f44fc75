"""Drop what the pilot rules out, and plan for the rest.

The proof is in docs/mathematics/plans.md.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import scipy
from scipy import special

from designs import rank_of
from linbai.algorithms.ours.static import narrowed
from linbai.planning.problem import PlanningProblem
from linbai.planning.reductions import Reduction, Solver
from linbai.planning.solution import Screening, Solution
from linbai.studies.intervals import SCREENING_SHARE
from theory import Shortlist, with_noise
from theory.noise import Bounded, Known

FUTILE_SHARE = (
    0.2  # of the chance of missing a lift, for a pilot's dropping the variant that has it
)

_GROUPS_SHARE = 0.5  # of the second stage's δ, for upper bounds on sds that were estimated by group
_STEPS = 3000  # of the sum over the noise estimate's distribution, which errs on the safe side
_ANCHORS = 9  # values of u₀ tried


@dataclass(frozen=True, eq=False)
class Screen(Reduction):
    """Plan for the shortlist alone."""

    screening: Screening

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        if not (shortlist := self.screening.shortlist).among:
            return replace(Solution.without_runs(planning), screening=self.screening)
        rest = (_test_of if planning.question.is_a_test else second_stage)(planning, shortlist)
        raised = rest.problem.noise_unit / planning.problem.noise_unit
        return replace(plainer(rest), screening=self.screening, raised=raised)


def _test_of(whole: PlanningProblem, shortlist: Shortlist) -> PlanningProblem:
    """Each variant keeps its share of δ, so that the bars do not depend on the pilot."""
    problem, question = narrowed(whole.problem, whole.question, shortlist)
    kept = question.ways_to_err(problem.n_targets) / question.ways_to_err(whole.problem.n_targets)
    return replace(
        whole,
        problem=problem,
        question=question,
        delta=kept * whole.delta,
        power=whole.power + FUTILE_SHARE * (1 - whole.power),
        is_screened=True,
    )


def second_stage(whole: PlanningProblem, shortlist: Shortlist) -> PlanningProblem:
    """A plan for a known noise sd. An estimate is raised first, since it shaped the shortlist."""
    problem, noise, delta = whole.problem, whole.problem.noise, whole.delta * (1 - SCREENING_SHARE)
    if noise.sd is not None and noise.groups is not None:
        # One factor for all, since the fit will weigh the runs by the estimates themselves.
        least = scipy.stats.chi2.ppf(_GROUPS_SHARE * delta / len(noise.dfs), noise.dfs) / noise.dfs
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
    ratios, chances = np.sqrt(scipy.stats.chi2.ppf(edges[:-1], df) / df), np.diff(edges)  # of σ̂/σ

    def excess(log_alpha: float, anchor: float) -> float:
        alpha, scale = math.exp(log_alpha), ratios / anchor
        # The worst convex set to shrink is a ball, and the worst to enlarge a half-space.
        shrunk = special.chdtrc(rank, scale**2 * special.chdtri(rank, alpha))
        enlarged = special.ndtr(scale * special.ndtri(alpha))
        return float(chances @ np.where(scale < 1, shrunk, enlarged)) / delta - 1

    found, least, most = [], math.log(1e-300), math.log(0.4)
    for anchor in np.sqrt(scipy.stats.chi2.ppf(np.geomspace(delta / 4, 0.5, _ANCHORS), df) / df):
        if excess(most, anchor) <= 0:
            found.append((float(anchor), math.exp(most)))
        elif excess(least, anchor) < 0:
            log_alpha = scipy.optimize.brentq(excess, least, most, args=(anchor,), xtol=1e-6) - 2e-6
            found.append((float(anchor), math.exp(log_alpha)))
    # Any of them is valid. The choice is the cheapest for a typical shortlist, of three.
    return min(found, key=lambda pair: scipy.stats.norm.isf(pair[1] / 2) / pair[0])
