"""The allocation that makes the guaranteed budget smallest, and its rounding.

The search is stochastic and carries no certificate. The guarantee does not rest on it: it is
computed afterwards, on fresh draws, for whatever whole numbers result.
"""

import numpy as np

from designs.checks import Floats, Ints
from designs.linalg import quick_inverse_root, squared_norms
from designs.rounding import match_information, round_design
from linbai.planning.shortfall import Shortfall

_STEPS = 120
_ENTRIES_PER_STEP = 3e6


def minimise_shortfall(
    shortfall: Shortfall, start: Floats, budget: float, rng: np.random.Generator
) -> Floats:
    """Weights that lower q, by multiplicative steps on a min-max over the possible best targets.

    ``budget`` matters only beside runs already made.
    """
    rows, n_arms = shortfall.program.arms, len(start)
    targets = shortfall.program.directions.rows
    targets = targets - targets.mean(axis=0)
    count = int(np.clip(_ENTRIES_PER_STEP / len(targets), 200, 8000))
    tail = 2 * min(max(shortfall.delta, 0.015), 0.25)  # the draws around the quantile and beyond
    weights, average = start.copy(), np.zeros(n_arms)
    attention = np.full(len(targets), 1 / len(targets))  # on the targets that are hardest as z*
    for step in range(_STEPS):
        root = quick_inverse_root(rows, np.r_[weights * budget, np.ones(shortfall.n_prior)])
        points = targets @ root
        points = (points / np.sqrt(squared_norms(points).max())).astype(np.float32)
        draws = rng.standard_normal((count, points.shape[1]), dtype=np.float32)
        values = draws @ points.T
        winners = values.argmax(axis=1)
        values = values[np.arange(count), winners, None] - values
        sample = values[:, rng.choice(len(targets), 30, p=attention)]
        beyond = (values > np.quantile(sample, 1 - tail)).astype(np.float32)

        # The slope of the tail's mean in the covariance is E[(z_winner − z*) ηᵀ] over that tail.
        share = attention.astype(np.float32)
        slope = (
            points[winners] * (beyond @ share)[:, None] - beyond @ (points * share[:, None])
        ).T @ draws
        scores = np.einsum("ij,ij->i", rows[:n_arms] @ (root @ slope @ root.T), rows[:n_arms])
        pace = min(1.0, 30 / (step + 1))
        weights *= np.clip(scores / (weights @ np.abs(scores)), 0.3, 3) ** (0.7 * pace)
        weights = weights / weights.sum() + 1e-9 / n_arms
        attention *= np.clip((beyond.mean(axis=0) + 1 / count) / tail, 0.5, 2) ** (0.7 * pace)
        attention = attention / attention.sum() + 1e-6 / len(targets)
        attention /= attention.sum()
        if step >= _STEPS // 2:
            average += weights
    return average / average.sum()


def whole_runs(shortfall: Shortfall, weights: Floats, n: int) -> Ints:
    """``n`` runs that follow the weights."""
    program = shortfall.program
    root = quick_inverse_root(program.arms, np.r_[n * weights + 1e-9, np.ones(shortfall.n_prior)])
    counts = match_information(program.arms[: len(weights)], weights, n, root)

    # With about as many runs as parameters, matching is too coarse and exchanges do better.
    if not shortfall.n_prior and program.rank <= n < 4 * program.rank:
        exchanged = round_design(program, weights, program.value(weights), n)
        if shortfall(exchanged.astype(float)) < shortfall(counts.astype(float)):
            return exchanged
    return counts
