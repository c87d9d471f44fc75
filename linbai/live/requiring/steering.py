"""Where the runs of an experiment with limits go: to the claims that are most in doubt."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from designs import Floats, Ints, apportion
from linbai.algorithms.ours.probing import is_probed, probes
from linbai.algorithms.ours.sharpening import sharpening
from linbai.inference.risks import NONE, Risks
from linbai.live.remaining import Remaining
from linbai.live.requiring.exact import ExactMeans
from linbai.live.requiring.margins import Claims, Outcome, claims_of
from linbai.models import REPEATED, Layout, WideEstimates
from linbai.protocol import Batch
from linbai.studies.limits import places
from theory import Answer
from theory.problem import factors_of, open_arms
from theory.questions.dividing import Dividing

_PROBING = 0.15  # of the runs, which test the formula
_REPEAT_EVERY = 3  # small batches, of which one shows the noise
_MOST_URGENT = 4.0  # a claim whose estimate is 0 has this urgency
_KEENNESS = 4  # the power of its worth at which a setting gets runs
_SUREST = 6.0  # standard errors, past which a claim's chance no longer falls


def steered(
    outcomes: Sequence[Outcome], answer: Answer, pulls: int, rng: np.random.Generator
) -> Batch:
    """So many runs, by the remaining arms. With batch effects, they are one block."""
    main = outcomes[0]
    layout = Layout(shifts=main.remaining.state.rule.built_in_setting("batch_effects", False))
    if _must_repeat(outcomes, pulls):
        counts = apportion(1.0 * _counts(outcomes, answer, pulls // 2, layout, rng), pulls)
    else:
        counts = _counts(outcomes, answer, pulls, layout, rng)
    if not layout.shifts:
        return Batch.from_counts(counts)
    return Batch(np.arange(len(counts)), counts, blocks=0)


def _must_repeat(outcomes: Sequence[Outcome], pulls: int) -> bool:
    """A confidence learns the noise within each batch, where a few different settings show none."""
    remaining = outcomes[0].remaining
    is_due = not remaining.state.budget and len(remaining.state.issued) % _REPEAT_EVERY == 1
    is_unknown = not all(own.remaining.problem.noise.is_stated for own in outcomes)
    return is_due and is_unknown and 1 < pulls <= remaining.problem.rank + 1


def _counts(
    outcomes: Sequence[Outcome],
    answer: Answer,
    pulls: int,
    layout: Layout,
    rng: np.random.Generator,
) -> Ints:
    main = outcomes[0]
    remaining, question = main.remaining, main.question
    problem, runs = remaining.problem, remaining.runs()
    made, claims = runs.totals(problem.n_arms)[0], claims_of(outcomes, answer)
    if not remaining.model.is_guaranteed:
        is_best = answer and not isinstance(question, Dividing) and places(question) == 1
        worth = _by_gain(outcomes, answer[0]) if is_best else _by_chance(claims, problem.n_targets)
        weights = _for_arms(remaining, worth)
        weights *= np.isin(np.arange(problem.n_arms), open_arms(problem))
        weights[(runs.failure_streaks(problem.n_arms) >= REPEATED) & (made == 0)] *= 1e-9
        return _drawn(weights / weights.sum(), pulls, rng)
    if (unknown := np.intersect1d(_unknown_arms(outcomes, claims), open_arms(problem))).size:
        order = unknown[np.lexsort((rng.random(len(unknown)), made[unknown]))]
        if layout.shifts:  # a batch must hold a setting that links it with the others
            order = np.r_[np.argmax(made * np.isin(range(len(made)), open_arms(problem))), order]
        return np.bincount(np.resize(order, pulls), minlength=problem.n_arms)

    probing = round(_PROBING * pulls) * any(is_probed(own.remaining.problem) for own in outcomes)
    urgencies = np.array([_urgency(own) for own in claims])
    shares = apportion(urgencies, pulls - probing) if urgencies.any() else 0 * urgencies
    if layout.shifts and 1 in shares:  # one run would compare nothing
        shares = np.bincount([urgencies.argmax()], [shares.sum()], len(shares))
    counts = np.zeros(problem.n_arms, dtype=np.int64)
    for outcome, own, share in zip(outcomes, claims, shares, strict=True):
        if share:
            counts += _sharpened(outcome, own, int(share), made, layout)
    return counts + probes(problem, made + counts, pulls - int(counts.sum()))


def _sharpened(outcome: Outcome, claims: Claims, pulls: int, made: Floats, layout: Layout) -> Ints:
    """So many of the main outcome's runs, of which ``made`` are in. One may give only a part of a
    run of this outcome, as a visitor gives of an order.
    """
    risks, costs = as_risks(outcome, claims), outcome.remaining.costs
    own = outcome.remaining.runs().totals(len(made))[0]
    recording = outcome.remaining.state.header.recording
    if not (recording.is_apart or recording.measure == "average"):
        batch = sharpening(risks, pulls, layout, costs=costs)
        return np.bincount(batch.indices, batch.counts, len(made)).astype(np.int64)
    usual = (own.sum() or 1) / (made.sum() or 1)
    each = (made + 1 / usual) / (own + 1)  # the main outcome's runs, for one of its own
    costs = each * (1 if costs is None else costs)
    batch = sharpening(risks, max(round(pulls * usual), 2), layout, costs=costs / costs.mean())
    return apportion(each * np.bincount(batch.indices, batch.counts, len(made)), pulls)


def as_risks(outcome: Outcome, claims: Claims) -> Risks:
    """For an outcome with a formula, whose estimates were made while ``doubting``."""
    assert isinstance(outcome.estimates, WideEstimates)
    return Risks(outcome.estimates, (), *claims)


def _urgency(claims: Claims) -> float:
    """About in proportion to the runs that they still need, as a share of those made."""
    each = 1 / (np.maximum(claims.scores, 0) ** 2 + 1 / _MOST_URGENT)
    return math.sqrt(each @ each)


def _unknown_arms(outcomes: Sequence[Outcome], claims: Sequence[Claims]) -> Ints:
    """Those to run while some outcome has no noise to go by, or some target lacks an estimate that
    is needed. A page with no orders has no rate of refunds, but is ruled out without one.
    """
    problem = outcomes[0].remaining.problem
    if not all(
        isinstance(own.estimates, WideEstimates | ExactMeans) and own.estimates.df
        for own in outcomes
    ):
        made = outcomes[0].remaining.runs().totals(problem.n_arms)[0]
        return np.flatnonzero(made) if made.any() else np.arange(problem.n_arms)
    is_unknown, everyone = np.isnan(outcomes[0].means), np.arange(problem.n_targets)
    for outcome, own in zip(outcomes, claims, strict=True):
        is_unknown |= np.isnan(outcome.means) & np.isin(everyone, [own.ahead, own.behind])
    targets = np.flatnonzero(is_unknown)
    if problem.target_arms is None:
        return np.arange(problem.n_arms if targets.size else 0)
    return problem.target_arms[targets]


def _by_gain(outcomes: Sequence[Outcome], leader: int) -> Floats:
    """Each target's expected gain over the leader, times its chance of meeting the limits. The
    leader is worth its share in those doubts, or else what its own failing would lose.
    """
    main, *limits = outcomes
    inside = np.ones(len(main.means), dtype=bool)
    meets = np.prod([special.ndtr(own.claims(inside).scores) for own in limits], axis=0)
    leads = main.leads(leader)
    scores, errors = leads.scores.clip(-1e6, _SUREST), np.nan_to_num(leads.errors, posinf=0)
    density = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)
    worth = meets * errors * (density - scores * special.ndtr(-scores))
    sd = np.nan_to_num(main.estimates.targets()[1][leader], posinf=0)
    shares = np.minimum(sd / np.maximum(errors, 1e-300), 1)
    runner_up = np.min(leads.values, initial=np.inf, where=(meets > 0.5) & (leads.values > 0))
    loss = runner_up if runner_up < np.inf else errors.max()
    worth[leader] = max((worth * shares).max(), (1 - meets[leader]) * loss)
    return worth


def _by_chance(claims: Sequence[Claims], count: int) -> Floats:
    """The chance that each target's claims are false."""
    worth = np.zeros(count + 1)  # the last is for `NONE`
    for own in claims:
        for end in (own.ahead, own.behind):
            np.maximum.at(worth, end, special.ndtr(-own.scores.clip(max=_SUREST)))
    return worth[:NONE]


def _for_arms(remaining: Remaining, worth: Floats) -> Floats:
    """From each target's worth to each arm's weight."""
    problem, costs = remaining.problem, remaining.costs
    if problem.target_arms is not None:
        worth = 1.0 * np.bincount(problem.target_arms, worth, problem.n_arms)
    else:
        worth = worth @ factors_of(problem).averaging()
    worth = worth / (1 if costs is None else np.sqrt(costs))
    return (worth / (worth.max() or 1)) ** _KEENNESS + 1e-12


def _drawn(shares: Floats, pulls: int, rng: np.random.Generator) -> Ints:
    """Each count is within one of its share, so that a small batch has no needless repeats."""
    order = rng.permutation(len(shares))
    ends = np.floor(np.r_[0, np.cumsum(shares[order])].clip(max=1) * pulls + rng.random())
    ends[-1] = ends[0] + pulls
    return np.bincount(order, np.diff(ends)).astype(np.int64)
