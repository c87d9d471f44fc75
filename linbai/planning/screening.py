"""Drop what the pilot rules out, and plan for the rest. The proof is in docs/budgets.md."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special, stats
from scipy.optimize import brentq

from designs import rank_of
from linbai.algorithms.ours.static import narrowed
from linbai.inference.fixed_design import check_targets
from linbai.inference.separate_noise import group_dfs
from linbai.planning.stage import Stage
from linbai.studies.evidence import intervals_of
from linbai.studies.study import Study
from theory.problem import noise_groups, single_df
from theory.questions.base import Answer, Question
from theory.questions.distances import Shortlist

SCREENING_SHARE = 0.5  # of δ

_GROUPS_SHARE = 0.5  # of the second stage's δ, for upper bounds on sds that were estimated by group
_STEPS = 3000  # of the sum over the noise estimate's distribution, which errs on the safe side
_ANCHORS = 9  # values of u₀ tried


class Screening(NamedTuple):
    """What the pilot leaves, and any answer that it already confirms to within eps."""

    shortlist: Shortlist
    confirmed: Answer | None


def screened(study: Study, question: Question, delta: float, seed: int) -> Screening:
    """The shortlist does not depend on eps, so that a budget can be solved for it."""
    problem = study.problem
    check_targets(problem, question)
    distances = question.distances(*intervals_of(study, question, SCREENING_SHARE * delta, seed))
    open_at_eps, answer = question.shortlist(distances)
    return Screening(question.with_eps(0).shortlist(distances), None if open_at_eps else answer)


def second_stage(whole: Stage, shortlist: Shortlist, looks: int) -> Stage:
    """A plan for a known noise sd. An estimate is raised first, since it shaped the shortlist."""
    problem, question, delta, _ = whole
    delta, sds = delta * (1 - SCREENING_SHARE), np.asarray(problem.noise_sd)
    if noise_groups(problem) is not None:
        dfs = group_dfs(problem)
        # One factor for all, since the fit will weigh the runs by the estimates themselves.
        ratios = np.sqrt(dfs / stats.chi2.ppf(_GROUPS_SHARE * delta / len(dfs), dfs))
        problem = problem.with_noise_sd(sds * ratios.max())
        return Stage(*narrowed(problem, question, shortlist), (1 - _GROUPS_SHARE) * delta, True)
    if (df := single_df(problem)) and not problem.family:
        rank = rank_of(question.estimands(problem.targets)) * looks
        anchor, delta = noise_allowance(df, rank, delta)
        problem = problem.with_noise_sd(sds / anchor)
    return Stage(*narrowed(problem, question, shortlist), delta)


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
