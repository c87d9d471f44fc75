"""Which runs to make next on a `Surface`. Each rule picks one arm for each of its ``shares``.

A share is a number of runs. ``allowed`` arms come in random order, which settles ties.
"""

import numpy as np
from scipy.special import ndtr

from designs import Floats, Ints
from linbai.models.surface import Surface
from linbai.protocol.ties import TIE_AFTER_UPDATES, first_highest

_SHORTLIST = 500  # new arms weighed in full; a batch's picks lie near the top of the first ranking
_SCREENING_DRAWS = 4  # enough to make that shortlist
_RIVALS = 30  # targets compared with the leader
_NEAR_RIVALS = 1000  # arms weighed for that
_PAIRS_WEIGHT = 0.01  # small enough that pairs of levels only settle ties between single ones
_TINY = 1e-18  # a variance that is none, but can divide


def balanced(
    levels: Ints, allowed: Ints, tried: Ints, count: int, costs: Floats | None = None
) -> Ints:
    """Arms whose levels, and then pairs of levels, have been tried least. None comes again before
    all have come. With ``costs``, levels are tried in inverse proportion to their roots.
    """
    rows, picks = levels[allowed], list[int]()
    load, uses = np.zeros(len(rows)), np.zeros(len(rows))
    dear = 1 if costs is None else np.sqrt(costs[allowed] / costs[allowed].min())
    for step in range(len(tried) + count):
        if step >= len(tried):
            burden = load * dear + (dear - 1)
            picks.append(allowed[np.where(uses > uses.min(), np.inf, burden).argmin()])
        arm = picks[-1] if picks else tried[step]
        shared = (rows == levels[arm]).sum(axis=1)
        load += shared + _PAIRS_WEIGHT / rows.shape[1] * shared**2
        uses += allowed == arm
    return np.array(picks)


def most_improving(
    surface: Surface, allowed: Ints, assumed: Ints, shares: Ints, boldness: float, costs: Floats
) -> Ints:
    """The arms expected to add most to the best mean among the arms that have been run.

    Without noise that is the expected improvement. With it, a repeat can gain more than a new arm.
    ``assumed`` arms count as tried, and ``boldness`` multiplies each run's sd. Each arm's gain is
    divided by its entry in ``costs``.
    """
    levels, made = surface.factors.arms, surface.seen.arms
    new = allowed[~np.isin(allowed, made)]
    if len(new) > _SHORTLIST:
        rough = surface.thinned(_SCREENING_DRAWS)
        means, variances = rough.moments(levels[new])
        best = rough.moments(levels[made])[0].max(axis=1, keepdims=True)
        gains = _expected_excess(means - best, boldness * np.sqrt(variances + _TINY)).mean(axis=0)
        gains /= costs[new]
        allowed = allowed[~np.isin(allowed, new[np.argsort(-gains, kind="stable")[_SHORTLIST:]])]
    ahead = _Lookahead(surface, allowed, assumed, len(shares))
    is_run, picks = np.isin(ahead.arms, made) & ahead.is_allowed, []
    for position in ahead.assumed:
        ahead.add(position, 1)
    for share in shares:
        means = ahead.means
        lowest = means.min(axis=1, keepdims=True)
        ordered = np.sort(np.hstack([lowest, lowest, means[:, is_run]]))
        second, best = ordered[:, [-2]], ordered[:, [-1]]
        # For an arm that has been run, only a change of leader is a gain.
        leads = np.where(is_run & (means == best), second - best, means - best)
        moves = ahead.variances / np.sqrt(ahead.variances + ahead.noise / share)
        gains = _expected_excess(leads, np.where(is_run, 1, boldness) * moves + _TINY)
        picks.append(pick := ahead.best(gains.mean(axis=0) / costs[ahead.arms]))
        ahead.add(pick, share)
        is_run[pick] = True
    return ahead.arms[picks]


def most_deciding(
    surface: Surface, allowed: Ints, assumed: Ints, shares: Ints, costs: Floats
) -> Ints:
    """For targets that cannot be run: the arms that best sharpen the leader's uncertain leads.

    Each lead's fall in variance is weighed by what it adds to that rival's expected excess.
    """
    levels, targets = surface.factors.arms, surface.factors.targets
    means, variances = surface.moments(targets)
    sds = np.sqrt(variances + _TINY)
    promise = _expected_excess(means - means.max(axis=1, keepdims=True), sds).mean(axis=0)
    promise[means.mean(axis=0).argmax()] = np.inf
    rivals = targets[np.argsort(-promise, kind="stable")[: _RIVALS + 1]]
    nearness = np.max([(levels[allowed] == rival).sum(axis=1) for rival in rivals], axis=0)
    allowed = allowed[np.argsort(-nearness, kind="stable")[:_NEAR_RIVALS]]

    ahead = _Lookahead(surface, allowed, assumed, len(shares))
    leads, doubts = (moment[:, 1:] for moment in surface.leads(rivals))
    links = surface.covariance(rivals, levels[ahead.arms])
    links = links[:, :1] - links[:, 1:]  # of each lead with each arm

    def add(position: int, share: int) -> None:
        falls = links[:, :, position] / ahead.sd(position, share)
        doubts[:] = np.maximum(doubts - falls**2, 0)
        links[:] -= falls[:, :, None] * ahead.add(position, share)[:, None]

    picks = []
    for position in ahead.assumed:
        add(position, 1)
    for share in shares:
        logs = -0.5 * (leads**2 / (doubts + _TINY) + np.log(doubts + _TINY))
        gains = np.einsum("dr,dra,dra->da", np.exp(logs - logs.max()), links, links)
        gains = (gains / (ahead.variances + ahead.noise / share)).mean(axis=0)
        picks.append(ahead.best(gains / costs[ahead.arms]))
        add(picks[-1], share)
    return ahead.arms[picks]


class _Lookahead:
    """Some arms' moments as runs are planned. Each is taken to come out as predicted."""

    def __init__(self, surface: Surface, allowed: Ints, assumed: Ints, picks: int) -> None:
        self.arms = np.r_[allowed, assumed[~np.isin(assumed, allowed)]]
        self.is_allowed = np.arange(len(self.arms)) < len(allowed)
        self.assumed = np.flatnonzero(np.isin(self.arms, assumed)).tolist()
        self._surface, self._rows = surface, surface.factors.arms[self.arms]
        self.means, self.variances = surface.moments(self._rows)
        self.noise, self._used = surface.noise(self.arms), len(surface.seen.arms)
        room = [(0, 0), (0, len(self.assumed) + picks), (0, 0)]
        self._explained = np.pad(surface.explained(self._rows).mT, room)

    def best(self, gains: Floats) -> int:
        return first_highest(np.where(self.is_allowed, gains, -np.inf), TIE_AFTER_UPDATES)

    def sd(self, position: int, share: int) -> Floats:
        """Of the average of so many runs there."""
        return np.sqrt(self.variances[:, [position]] + self.noise[:, [position]] / share)

    def add(self, position: int, share: int) -> Floats:
        """Plan the runs, and return the sd by which they will move each arm's mean."""
        known = self._explained[:, : self._used]
        prior = self._surface.prior(self._rows[[position]], self._rows)
        moves = (prior - known[:, None, :, position] @ known)[:, 0] / self.sd(position, share)
        self._explained[:, self._used], self._used = moves, self._used + 1
        self.variances = np.maximum(self.variances - moves**2, 0)
        return moves


def _expected_excess(means: Floats, sds: Floats) -> Floats:
    """E max(X, 0) for a normal X."""
    ratios = means / sds
    return means * ndtr(ratios) + sds * np.exp(-0.5 * ratios**2) / np.sqrt(2 * np.pi)
