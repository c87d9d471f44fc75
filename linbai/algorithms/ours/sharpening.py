"""Place runs where they most lower an answer's risks under a wider model than the formula."""

import numpy as np
from scipy.linalg import block_diag

from designs import MAX_RUNS, Floats, Ints, apportion, largest
from linbai.algorithms.ours.greedy import place_runs
from linbai.inference.risks import NONE, Risks
from linbai.models import REPEATED, Layout, Runs
from linbai.protocol import Batch
from theory.problem import open_arms
from theory.search import smallest_integer

MANY_MARGINS = 300  # past which they are not weighed jointly

_OTHER_ARMS = 100  # weighed beside the targets' own
_STEPS = 150
_PROPOSALS = 4
_SOFT_MAXIMUM = 6  # about the power of its variance at which a small risk grows
_FREE_LEVEL = 100  # a batch effect's variance, over the largest that anything else has
_ANCHOR_SHARE = 0.3  # of a margin's variance, for a target that many margins share


def sharpening(
    risks: Risks,
    pulls: int,
    layout: Layout,
    wanted: Floats | None = None,
    *,
    costs: Floats | None = None,
) -> Batch:
    """Runs that bring the margins' errors towards being in proportion to those ``wanted``, which
    by default follow their values. Nothing is random, so that a resumed round is the same.
    """
    if wanted is None:  # hoping for a standard error more, since a lead may be unlucky
        wanted = np.hypot(np.maximum(risks.values, 0), risks.errors / 2)
    urgency = risks.errors / np.maximum(wanted, 1e-300)
    is_urgent = urgency**2 > urgency.max() ** 2 / 4
    is_wide_open = min(pulls, is_urgent.sum()) > MANY_MARGINS and not layout.shifts
    if is_wide_open and risks.estimates.target_arms is not None:
        return _one_by_one(risks, wanted, pulls)
    kept = largest(urgency, MANY_MARGINS)
    return _jointly(risks.part(kept), wanted[kept], pulls, layout, costs)


def runs_to_reach(risks: Risks, wanted: Floats, layout: Layout, guess: int) -> int | None:
    """About the fewest runs that bring each error down to that ``wanted``; None if none would."""
    if len(wanted) > MANY_MARGINS and risks.estimates.target_arms is not None:
        return int(np.ceil(_own_runs(risks, wanted)).sum())
    kept = largest(risks.errors / wanted, MANY_MARGINS)
    risks, wanted = risks.part(kept), wanted[kept]

    excesses: dict[int, float] = {}

    def is_enough(pulls: int) -> bool:
        variances = variances_after(risks, _jointly(risks, wanted, pulls, layout), layout)
        excesses[pulls] = float(np.max(variances / wanted**2))
        return excesses[pulls] <= 1

    def propose(pulls: int) -> int | None:  # the precision grows about in proportion to the runs
        before, after = float(np.max((risks.errors / wanted) ** 2)), excesses[pulls]
        if len(excesses) > _PROPOSALS or not 0 < after < before:
            return None
        return round(1.02 * pulls * (1 - 1 / before) / (1 / after - 1 / before))

    return smallest_integer(
        is_enough,
        guess=guess,
        most=min(guess * 10**6, MAX_RUNS),
        growth=3,
        resolution=lambda pulls: 1 + pulls // 12,
        propose=propose,
    )


def needs_a_failing_arm(risks: Risks, made: Runs) -> bool:
    """Whether the riskiest margin is about a setting that keeps failing."""
    if (own := risks.estimates.target_arms) is None or not made.failed:
        return False
    arms = own[risks.part(np.array([risks.chances.argmax()])).rows()[0]]
    return bool((made.failure_streaks(risks.estimates.problem.n_arms)[arms] >= REPEATED).any())


def variances_after(risks: Risks, batch: Batch, layout: Layout) -> Floats:
    """Those of the margins, once these runs are in too."""
    targets, rows = risks.rows()
    joint, at = risks.estimates.with_arms(targets, batch.indices), len(targets)
    links, seen = rows @ joint[:at, at:], joint[at:, at:] + np.diag(1 / batch.counts)
    seen += layout.shifts * _FREE_LEVEL * seen.diagonal().max()
    return risks.errors**2 - np.einsum("ij,ji->i", links, np.linalg.solve(seen, links.T))


def _jointly(
    risks: Risks, wanted: Floats, pulls: int, layout: Layout, costs: Floats | None = None
) -> Batch:
    estimates, (targets, rows) = risks.estimates, risks.rows()
    own, rng = estimates.target_arms, np.random.default_rng(pulls)
    arms = rng.permutation(open_arms(estimates.problem))
    if own is not None:
        arms = np.union1d(own[targets], arms[:_OTHER_ARMS])
    arms = arms[: MANY_MARGINS + 2 * _OTHER_ARMS]
    joint = estimates.with_arms(targets, arms)
    features = np.eye(len(arms), len(joint), len(targets))
    directions = np.pad(rows / wanted[:, None], [(0, 0), (0, len(arms) + layout.shifts)])
    if layout.shifts:  # the batch's own level is one more unknown
        features = np.pad(features, [(0, 0), (0, 1)], constant_values=1)
        joint = block_diag(joint, _FREE_LEVEL * max(joint.diagonal()[len(targets) :].max(), 1))
    steps = min(_STEPS, 24 + len(joint))
    costs = None if costs is None else costs[arms]
    batch = place_runs(
        features, joint, directions, pulls, rng, power=_SOFT_MAXIMUM, steps=steps, costs=costs
    )
    return Batch(arms[batch.indices], batch.counts)


def _one_by_one(risks: Risks, wanted: Floats, pulls: int) -> Batch:
    """Each target gets runs of its own, as if they told nothing of any other."""
    low, high = -30.0, 30.0
    for _ in range(40):  # bisection in the logarithm of a common factor
        middle = (low + high) / 2
        is_ample = _own_runs(risks, wanted * np.exp(middle)).round().sum() >= pulls
        low, high = (middle, high) if is_ample else (low, middle)
    runs = _own_runs(risks, wanted * np.exp(low)).round()
    return Batch.from_counts(runs if runs.sum() == pulls else _cut(runs, pulls))


def _cut(runs: Floats, pulls: int) -> Ints:
    if np.count_nonzero(runs) > pulls:
        return np.isin(np.arange(len(runs)), largest(runs, pulls)).astype(np.int64)
    return apportion(runs, pulls)


def _own_runs(risks: Risks, wanted: Floats) -> Floats:
    """For each arm, the runs with which its own variance would take no more than its share."""
    estimates, ends = risks.estimates, np.r_[risks.ahead, risks.behind]
    variances, own = estimates.marginals.variances, estimates.target_arms
    uses = np.bincount(ends + 1)[ends + 1]
    others = np.roll(uses, len(wanted))
    shares = np.select(
        [uses > 2 * others, 2 * uses < others], [_ANCHOR_SHARE, 1 - _ANCHOR_SHARE], 0.5
    )
    shares[np.roll(ends, len(wanted)) == NONE] = 1
    allowed = np.r_[variances, 0]  # the last is for `NONE`
    np.minimum.at(allowed, ends, shares * np.tile(wanted, 2) ** 2)
    lacking = (1 / allowed[:-1] - 1 / variances) * estimates.variances_of_a_run()
    assert own is not None
    return np.bincount(own, lacking, estimates.problem.n_arms) * 1.0
