"""The allocation that makes the guaranteed budget smallest, and its rounding.

The search is stochastic and carries no certificate. The guarantee does not rest on it: it is
computed afterwards, on fresh draws, for whatever whole numbers result.
"""

import numpy as np

from designs import Floats, Ints, squared_norms
from linbai.planning.shortfall import Shortfall

_STEPS = 120
_ENTRIES_PER_STEP = 3e6
_FEW_RUNS = 4  # per parameter; with fewer, matching is too coarse and exchanges may do better


def minimise_shortfall(
    shortfall: Shortfall, start: Floats, budget: float, rng: np.random.Generator
) -> Floats:
    """Weights that lower q, by multiplicative steps on a min-max over the possible best targets.

    Where the margins are a list, each is a rival on either side of a best that is fixed at zero.
    ``budget`` matters only beside runs already made.
    """
    arms, targets = shortfall.variances.coordinates
    if shortfall.pairs:
        targets, n_best = targets - targets.mean(axis=0), len(targets)
    else:
        targets, n_best = np.vstack([0 * targets[:1], targets, -targets]), 1
    n_arms, n_targets = len(arms), len(targets)
    count = int(np.clip(_ENTRIES_PER_STEP / n_targets, 200, 8000))
    tail = 2 * min(max(shortfall.delta, 0.015), 0.25)  # the draws around the quantile and beyond
    weights, average = start.copy(), np.zeros(n_arms)
    attention = np.full(n_best, 1 / n_best)  # on the targets that are hardest as z*
    for step in range(_STEPS):
        root = shortfall.variances.rough_root(weights * budget)
        points = targets @ root
        points = (points / np.sqrt(squared_norms(points).max())).astype(np.float32)
        draws = rng.standard_normal((count, points.shape[1]), dtype=np.float32)
        values = draws @ points.T
        winners = values.argmax(axis=1)
        values = values[np.arange(count), winners, None] - values[:, :n_best]
        sample = values[:, rng.choice(n_best, 30, p=attention)]
        beyond = (values > np.quantile(sample, 1 - tail)).astype(np.float32)

        # The slope of the tail's mean in the covariance is E[(z_winner − z*) ηᵀ] over that tail.
        share = attention.astype(np.float32)
        slope = (
            points[winners] * (beyond @ share)[:, None]
            - beyond @ (points[:n_best] * share[:, None])
        ).T @ draws
        scores = np.einsum("ij,ij->i", arms @ (root @ slope @ root.T), arms)
        pace = min(1.0, 30 / (step + 1))
        weights *= np.clip(scores / (weights @ np.abs(scores)), 0.3, 3) ** (0.7 * pace)
        weights = weights / weights.sum() + 1e-9 / n_arms
        attention *= np.clip((beyond.mean(axis=0) + 1 / count) / tail, 0.5, 2) ** (0.7 * pace)
        attention = attention / attention.sum() + 1e-6 / n_best
        attention /= attention.sum()
        if step >= _STEPS // 2:
            average += weights
    return average / average.sum()


def whole_runs(shortfall: Shortfall, weights: Floats, n: int) -> Ints:
    """``n`` runs that follow the weights."""
    variances = shortfall.variances
    counts = variances.matched_runs(weights, n)
    exchanged = variances.exchanged_runs(weights, n) if n < _FEW_RUNS * variances.rank else None
    if exchanged is None:
        return counts
    return min(counts, exchanged, key=lambda runs: shortfall(runs.astype(float)))
