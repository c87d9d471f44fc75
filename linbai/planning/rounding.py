"""From a plan's shares to whole runs: so many of them, or as many as some money buys."""

import math

import numpy as np

from designs import Floats, Ints, pivots
from linbai.planning.shortfall import Shortfall

_FEW_RUNS = 4  # per parameter; with fewer, matching is too coarse and exchanges may do better
_MANY_RUNS = 200  # per parameter; with more, it hardly matters which way the dear ones are rounded
_MOST_MATCHING = 3e7  # runs × arms × rank, for choosing each run from among all the arms
_MOST_EXCHANGING = 3e7  # arms × rank²
_GROUP = 512  # arms among which a run is chosen otherwise
_NEGLIGIBLE = 1e-3  # of the largest remainder
_CENTS = 1 + 1e-12  # so that three runs at 0.1 cost no more than 0.3


def whole_runs(shortfall: Shortfall, weights: Floats, n: int) -> Ints:
    """``n`` runs that follow the weights."""
    variances, size = shortfall.variances, len(weights)
    if min(n, size) * size * variances.rank <= _MOST_MATCHING:
        counts = variances.matched_runs(weights, n)
    else:
        counts = _matched(shortfall, weights, np.ones(size), n, 0.5)
    if n >= _FEW_RUNS * variances.rank or (
        size * variances.rank**2 > _MOST_EXCHANGING and shortfall.errors(counts * 1.0) is not None
    ):
        return counts
    exchanged = variances.exchanged_runs(weights, n)
    return counts if exchanged is None else _best(shortfall, [counts, exchanged])


def runs_within(shortfall: Shortfall, weights: Floats, costs: Floats, money: float) -> Ints:
    """Runs that follow the weights, and cost no more than ``money``."""
    found, rank = [_matched(shortfall, weights, costs, money, 0.5)], shortfall.variances.rank
    if len(weights) * rank**2 <= _MOST_EXCHANGING and found[0].sum() < _MANY_RUNS * rank:
        found += [_matched(shortfall, weights, costs, money, due) for due in (1e-3, 1.0)]
        if (n := int(found[0].sum())) < _FEW_RUNS * rank:
            found += [
                whole_runs(shortfall, weights, fewer) for fewer in range(max(n - 1, 1), n + 1)
            ]
    if found[0].sum() < _FEW_RUNS * rank:
        found.append(_on_a_basis(shortfall, weights, costs, money))
    return _best(shortfall, [runs for runs in found if runs @ costs <= money * _CENTS] or found[:1])


def trimmed(counts: Ints, weights: Floats, multiple: int) -> Ints:
    """The runs less those most in excess of their weights, until ``multiple`` divides them."""
    counts = counts.copy()
    for _ in range(int(counts.sum()) % multiple):
        counts[np.where(counts > 0, (counts - 1) / (weights + 1e-300), -1).argmax()] -= 1
    return counts


def cheapest_basis(arms: Floats, costs: Floats) -> Ints:
    """One run on each of as many independent arms as the rank, with cheap ones favoured."""
    counts = np.zeros(len(arms), dtype=np.int64)
    counts[pivots(arms / costs[:, None])] = 1
    return counts


def _best(shortfall: Shortfall, candidates: list[Ints]) -> Ints:
    distinct = list({counts.tobytes(): counts for counts in candidates}.values())
    return min(distinct, key=lambda runs: len(distinct) > 1 and shortfall(runs.astype(float)))


def _on_a_basis(shortfall: Shortfall, weights: Floats, costs: Floats, money: float) -> Ints:
    """A dear arm that the model needs gets its run, however small its share."""
    basis = cheapest_basis(shortfall.variances.coordinates[0], costs)
    rest = np.maximum(weights * money / (weights @ costs) - basis, 0)
    if (left := money - float(basis @ costs)) <= 0 or not rest.any():
        return basis
    return basis + _matched(shortfall, rest, costs, left, 0.5)


def _matched(
    shortfall: Shortfall, weights: Floats, costs: Floats, money: float, due: float
) -> Ints:
    """Each arm gets the whole part of its share. The rest go where the information lags most.

    Arms are settled a group at a time, and each group makes up for what those before it left. The
    dear ones come first, so that cheap ones can use the change. A run is added once the part
    ``due`` of its cost is owed to its group.
    """
    counts = np.zeros(len(weights), dtype=np.int64)
    shares = weights * (money / (weights @ costs))
    arms, root = shortfall.variances.coordinates[0], shortfall.variances.rough_root(shares + 1e-9)
    behind = np.zeros((root.shape[1],) * 2)  # the information owed, where that due is the identity
    tiers = np.where(shares > 0, np.floor(np.log2(costs)), -np.inf)
    order = np.random.default_rng(0).permutation(len(weights))
    levels = np.unique(tiers[shares > 0])
    for level in levels[::-1]:
        left = max(money * (_CENTS if costs.max() > 1 else 1) - float(counts @ costs), 0)
        shares *= left / (np.where(tiers <= level, costs, 0) @ shares or 1)
        members = order[tiers[order] == level]
        counts[members] = np.floor(shares[members] * (1 - 1e-15))
        remainders = shares[members] - counts[members]
        left -= counts[members] @ costs[members]
        if not (total := remainders @ costs[members]):
            continue
        kept = np.flatnonzero(remainders > _NEGLIGIBLE * remainders.max())
        remainders *= total / (remainders[kept] @ costs[members[kept]])
        owed, groups = 0.0, np.array_split(kept, math.ceil(len(kept) / _GROUP))
        for group in groups:
            own, points = members[group], arms[members[group]] @ root
            is_last = level == levels[0] and group is groups[-1]
            owed = left if is_last else owed + remainders[group] @ costs[own]
            extra = _extra_runs(
                points, behind, remainders[group], costs[own], (owed, left), 0 if is_last else due
            )
            behind += (points.T * (remainders[group] - extra)) @ points
            counts[own] += extra
            owed, left = owed - extra @ costs[own], left - extra @ costs[own]
    return counts


def _extra_runs(
    points: Floats,
    behind: Floats,
    remainders: Floats,
    costs: Floats,
    money: tuple[float, float],
    due: float,
) -> Ints:
    """One group's runs beyond the whole parts. ``money`` is what it is owed, and all left."""
    (owed, left), extra = money, np.zeros(len(points), dtype=np.int64)
    overlaps = (points @ points.T) ** 2
    lag = np.einsum("ij,ij->i", points @ behind, points) - overlaps.diagonal() / 2
    pace, dearest = overlaps @ remainders / (remainders @ costs), costs.max()
    overlaps.flat[:: len(points) + 1] += 1e3 * overlaps.max() + 1  # a repeat is the last resort
    lag += pace * min(dearest, remainders @ costs)
    while True:
        if min(owed, left) < dearest:
            lag[(costs > left) | (due * costs > owed)] = -np.inf
        if lag[arm := lag.argmax()] == -np.inf:
            return extra
        extra[arm], owed, left = extra[arm] + 1, owed - costs[arm], left - costs[arm]
        lag += pace * costs[arm] - overlaps[arm]
