"""The shares of the spending that make the guaranteed budget smallest.

The search is stochastic and carries no certificate. The guarantee does not rest on it: it is
computed afterwards, on other draws, for whatever whole numbers result.
"""

import math
from collections.abc import Callable

import numpy as np

from designs import Floats, Ints, largest, squared_norms
from linbai.planning.shortfall import Shortfall

STEPS = 120

_ENTRIES_PER_STEP = 2e6  # draws × targets
_WORK_PER_STEP = 6e7  # the same × rank
_LEAST_DRAWS, _MOST_DRAWS = 200, 8000
_HIGH_RANK = 150  # above it, the draws that a step can afford say too little of each direction
_POOL = 2000  # arms, and targets, that a step looks at
_RENEWALS = (0, 15, 35, 59)  # the steps at which the pools are chosen afresh, before the averaging
_POOL_DRAWS = 500  # whose winners and losers are the targets that matter
_SMOOTH_STEPS = 25
_SMOOTH_WORK = 1.5e10  # steps × (arms + targets) × rank²
_SETTLED = 1e-3  # the gain still possible, as a share of the smooth criterion


class AllocationSearch:
    """Multiplicative steps, on arms that are scaled to cost the same.

    ``budget`` matters only beside runs already made.
    """

    def __init__(
        self, shortfall: Shortfall, costs: Floats, budget: float, rng: np.random.Generator
    ) -> None:
        arms, targets = shortfall.variances.coordinates
        self._arms, self._runs = arms / np.sqrt(costs)[:, None], budget / costs
        self._shortfall, self._rng = shortfall, rng
        self._targets = targets - targets.mean(axis=0) * shortfall.pairs

    def minimise(self, start: Floats, advance: Callable[[], None]) -> Floats:
        """Shares that lower q. ``advance`` is called after each step, of at most `STEPS`."""
        is_high = self._shortfall.variances.rank > _HIGH_RANK
        return self._smoothly(start, advance) if is_high else self._by_simulation(start, advance)

    def _smoothly(self, weights: Floats, advance: Callable[[], None]) -> Floats:
        """Lower Σ vᵖ over the targets' variances v. At p = log(targets), that moves as the chance
        that one of their errors is the largest.
        """
        power, rank = max(math.log(len(self._targets)), 1), self._arms.shape[1]
        work = (len(self._arms) + len(self._targets)) * rank**2
        for _ in range(int(np.clip(_SMOOTH_WORK / work, 3, _SMOOTH_STEPS))):
            root = self._root(weights)
            points = self._targets @ root
            variances = squared_norms(points)
            points *= (variances / variances.max())[:, None] ** ((power - 1) / 2)
            scores = _quadratic(self._arms @ root, points.T @ points)
            scores /= weights @ scores
            if scores.max() < 1 + _SETTLED:
                break
            # Independent arms settle at once at 1/(p + 1). Others bear longer steps.
            sharing = min(len(weights) / rank, 2) if len(weights) > rank else 1
            weights = _normalised(weights * scores ** (sharing / (power + 1)))
            advance()
        return weights

    def _by_simulation(self, start: Floats, advance: Callable[[], None]) -> Floats:
        """A min-max over the possible best targets.

        Where the margins are a list, each is a rival on either side of a best fixed at zero.
        """
        weights, average = start.copy(), np.zeros(len(start))
        pool, chosen = np.arange(len(start)), np.arange(len(self._targets))
        everywhere = np.ones(len(chosen) if self._shortfall.pairs else 1)
        drift = np.zeros((self._arms.shape[1],) * 2)
        for step in range(STEPS):
            root = self._root(weights)
            if step in _RENEWALS:
                chosen = self._targets_that_matter(root)
                if len(weights) > _POOL:
                    weights = self._pooled(weights, drift if step else root @ root.T)
                    pool, root, drift = np.flatnonzero(weights), self._root(weights), 0 * drift
                arms, targets = self._arms[pool], self._targets[chosen]
                if not self._shortfall.pairs:
                    targets, chosen = np.vstack([0 * targets[:1], targets, -targets]), pool[:1] * 0
            pace = 0.7 * min(1.0, 30 / (step + 1))
            attention = _normalised(everywhere[chosen], floor=1e-6)  # on the hardest as z*
            slope, hardness = self._slope(targets @ root, attention)
            scores = _quadratic(arms, slope := root @ slope @ root.T)
            size = weights[pool] @ np.abs(scores)
            weights[pool] = _normalised(weights[pool] * np.clip(scores / size, 0.3, 3) ** pace)
            everywhere[:] = np.median(attention)
            everywhere[chosen], drift = attention * hardness**pace, drift + slope / size
            average += weights * (step >= STEPS // 2)
            advance()
        return average / average.sum()

    def _root(self, weights: Floats) -> Floats:
        return self._shortfall.variances.rough_root(weights * self._runs)

    def _slope(self, points: Floats, attention: Floats) -> tuple[Floats, Floats]:
        """That of the tail's mean in the covariance, E[(z_winner − z*) ηᵀ] over the tail, and how
        much more often than it should each z* is in that tail.
        """
        rng, n_best = self._rng, len(attention)
        affordable = min(_ENTRIES_PER_STEP / len(points), _WORK_PER_STEP / points.size)
        count = int(np.clip(affordable, _LEAST_DRAWS, _MOST_DRAWS))
        tail = 2 * min(max(self._shortfall.delta, 0.015), 0.25)  # around the quantile and beyond
        points = (points / np.sqrt(squared_norms(points).max())).astype(np.float32)
        draws = rng.standard_normal((count, points.shape[1]), dtype=np.float32)
        values = draws @ points.T
        winners = values.argmax(axis=1)
        highest = values[np.arange(count), winners, None]
        sample = highest - values[:, rng.choice(n_best, 30, p=attention)]
        beyond = (values[:, :n_best] < highest - np.quantile(sample, 1 - tail)).astype(np.float32)

        share = attention.astype(np.float32)
        leads = points[winners] * (beyond @ share)[:, None]
        leads -= beyond @ (points[:n_best] * share[:, None])
        often = (np.ones(count, dtype=np.float32) @ beyond + 1) / count
        return leads.T @ draws, np.clip(often / tail, 0.5, 2)

    def _targets_that_matter(self, root: Floats) -> Ints:
        """Those with the largest errors in some draws, the outlying ones, and a few at random."""
        if (count := len(self._targets)) <= _POOL:
            return np.arange(count)
        points = (self._targets @ root).astype(np.float32)
        found = [largest(squared_norms(points), _POOL // 4), self._rng.choice(count, _POOL // 4)]
        draws = self._rng.standard_normal((_POOL_DRAWS, points.shape[1]), dtype=np.float32)
        for block in np.array_split(draws, 10):
            values = block @ points.T
            found += [values.argmax(axis=1), values.argmin(axis=1)]
        return np.unique(np.concatenate(found))

    def _pooled(self, weights: Floats, slope: Floats) -> Floats:
        """Weights on a pool: a sample that keeps the information, and the arms that gain most.

        An arm is sampled as it is hard to replace, so that a rare level keeps its runs.
        """
        leverage = weights * squared_norms(self._arms @ self._root(weights))
        chances = np.minimum(0.75 * _POOL * leverage / leverage.sum(), 1)
        pooled = np.zeros(len(weights))
        kept = self._rng.random(len(weights)) < chances
        pooled[kept] = weights[kept] / chances[kept]
        pooled[largest(_quadratic(self._arms, slope), _POOL // 4)] += 0.1 * pooled.sum() / _POOL
        return pooled / pooled.sum()


def _quadratic(rows: Floats, matrix: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows @ matrix, rows)


def _normalised(shares: Floats, floor: float = 1e-9) -> Floats:
    """None falls to zero, from which no multiplicative step returns."""
    shares = shares / shares.sum() + floor / len(shares)
    return shares / shares.sum()
