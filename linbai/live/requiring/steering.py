"""Where the runs of an experiment with limits go: to the claims that are most in doubt."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from designs import Floats, Ints, apportion
from linbai.algorithms.ours.probing import is_probed, probes
from linbai.algorithms.ours.sharpening import sharpening
from linbai.inference.risks import NONE, Risks
from linbai.live.requiring.margins import Claims, Outcome
from linbai.models import REPEATED, Layout, WideEstimates
from theory.problem import factors_of, open_arms

_PROBING = 0.15  # of the runs, which test the formula
_MOST_URGENT = 4.0  # a claim whose estimate is 0 has this urgency
_SUREST = 6.0  # standard errors, past which a claim's chance no longer falls


def steered(
    outcomes: Sequence[Outcome], claims: Sequence[Claims], pulls: int, rng: np.random.Generator
) -> Ints:
    """So many runs, for each of the remaining arms."""
    remaining = outcomes[0].remaining
    problem, runs = remaining.problem, remaining.runs()
    made = runs.totals(problem.n_arms)[0]
    if not remaining.model.is_guaranteed:
        weights = _by_chance(outcomes[0], claims)
        weights *= np.isin(np.arange(problem.n_arms), open_arms(problem))
        weights[(runs.failure_streaks(problem.n_arms) >= REPEATED) & (made == 0)] *= 1e-9
        return _drawn(weights / weights.sum(), pulls, rng)
    if (unknown := np.intersect1d(_unknown_arms(outcomes), open_arms(problem))).size:
        order = unknown[np.lexsort((rng.random(len(unknown)), made[unknown]))]
        return np.bincount(np.resize(order, pulls), minlength=problem.n_arms)

    probing = round(_PROBING * pulls) * any(is_probed(own.remaining.problem) for own in outcomes)
    urgencies = np.array([_urgency(own) for own in claims])
    shares = apportion(urgencies, pulls - probing) if urgencies.any() else 0 * urgencies
    counts = np.zeros(problem.n_arms, dtype=np.int64)
    for outcome, own, share in zip(outcomes, claims, shares, strict=True):
        if share:
            batch = sharpening(as_risks(outcome, own), int(share), Layout(), costs=remaining.costs)
            counts[batch.indices] += batch.counts
    return counts + probes(problem, made + counts, pulls - int(counts.sum()))


def as_risks(outcome: Outcome, claims: Claims) -> Risks:
    """For an outcome with a formula, whose estimates were made while ``doubting``."""
    assert isinstance(outcome.estimates, WideEstimates)
    return Risks(outcome.estimates, (), *claims)


def _urgency(claims: Claims) -> float:
    """About in proportion to the runs that they still need, as a share of those made."""
    each = 1 / (np.maximum(claims.scores, 0) ** 2 + 1 / _MOST_URGENT)
    return math.sqrt(each @ each)


def _unknown_arms(outcomes: Sequence[Outcome]) -> Ints:
    """Those to run while some outcome has no noise to go by, or some target no estimate."""
    problem = outcomes[0].remaining.problem
    if not all(isinstance(own.estimates, WideEstimates) and own.estimates.df for own in outcomes):
        made = outcomes[0].remaining.runs().totals(problem.n_arms)[0]
        return np.flatnonzero(made) if made.any() else np.arange(problem.n_arms)
    targets = np.flatnonzero(np.any([np.isnan(own.means) for own in outcomes], axis=0))
    if problem.target_arms is None:
        return np.arange(problem.n_arms if targets.size else 0)
    return problem.target_arms[targets]


def _by_chance(main: Outcome, claims: Sequence[Claims]) -> Floats:
    """Each arm's weight: the chance that its claims are false. One that many claims share, such as
    the leader, gets the root of their squares' sum.
    """
    squares = np.zeros(len(main.means) + 1)  # the last is for `NONE`
    for own in claims:
        chances = special.ndtr(-own.scores.clip(max=_SUREST))
        for end in (own.ahead, own.behind):
            np.add.at(squares, end, chances**2)
    weights: Floats = np.sqrt(squares[:NONE]) + 1e-12
    problem = main.remaining.problem
    if problem.target_arms is not None:
        weights = 1.0 * np.bincount(problem.target_arms, weights, problem.n_arms)
    else:
        weights = weights @ factors_of(problem).averaging() + 1e-12
    costs = main.remaining.costs
    return weights**2 / (1 if costs is None else costs)


def _drawn(shares: Floats, pulls: int, rng: np.random.Generator) -> Ints:
    """Each count is within one of its share, so that a small batch has no needless repeats."""
    order = rng.permutation(len(shares))
    ends = np.floor(np.r_[0, np.cumsum(shares[order])].clip(max=1) * pulls + rng.random())
    ends[-1] = ends[0] + pulls
    return np.bincount(order, np.diff(ends)).astype(np.int64)
