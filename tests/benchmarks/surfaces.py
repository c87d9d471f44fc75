"""Random response surfaces over factors, each a different way of not being additive."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit


def effects(levels, rng, decay):
    """Normal effects of up to three factors. Each order has ``decay`` times the last's variance."""
    sizes, total = levels.max(axis=0) + 1, 0
    importance = np.exp(0.5 * rng.normal(size=len(sizes)))
    for order in (1, 2, 3):
        part = sum(
            importance[own].prod() * rng.normal(size=sizes[own])[tuple(levels[:, own].T)]
            for own in map(list, combinations(range(len(sizes)), order))
        )
        total += decay ** ((order - 1) / 2) * part / part.std()
    return (total - total.mean()) / total.std()


def additive(levels, rng):
    return 50 + 15 * effects(levels, rng, 0)


def interacting(levels, rng):
    return 50 + 15 * effects(levels, rng, 0.7)


def saturating(levels, rng):
    """Many settings are near the ceiling."""
    return 95 * expit(1.8 * effects(levels, rng, 0.4) + 0.3) + 3 * rng.normal(size=len(levels))


def mostly_zero(levels, rng):
    """More than a third of the settings give nothing."""
    logits = 2 * effects(levels, rng, 0.4) - 2.5 + 0.4 * rng.normal(size=len(levels))
    return np.maximum(105 * expit(logits) - 5, 0)


def bottleneck(levels, rng):
    """The weakest link decides, and each link is a pair of factors."""
    sizes = levels.max(axis=0) + 1
    links = [
        (rng.normal(size=(sizes[a], 1)) + 0.7 * rng.normal(size=(sizes[a], sizes[a - 1])))[
            levels[:, a], levels[:, a - 1]
        ]
        for a in range(len(sizes))
    ]
    return 100 * expit(1.5 * np.min(links, axis=0) + 1) + 2 * rng.normal(size=len(levels))


def peaks(levels, rng):
    """Three tilted bumps over numeric factors."""
    points = levels / levels.max(axis=0)
    count = points.shape[1]
    bumps = [
        height * np.exp(-(((points - rng.random(count)) @ tilt) ** 2).sum(axis=1))
        for height in (100, 80, 60)
        for tilt in [2 * np.eye(count) + 0.7 * rng.normal(size=(count, count))]
    ]
    return np.max(bumps, axis=0)


SURFACES = additive, interacting, saturating, mostly_zero, bottleneck, peaks


def random_table(surface, seed):
    """Every combination of 4 to 6 factors, 1,500 to 6,000 in all, with its ``yield``."""
    rng, sizes = np.random.default_rng([seed, SURFACES.index(surface)]), [0]
    while not 1500 <= np.prod(sizes) <= 6000:
        sizes = rng.choice([3, 3, 4, 4, 6, 8, 12, 20], rng.integers(4, 7))
    levels = np.indices(sizes).reshape(len(sizes), -1).T
    table = pd.DataFrame(levels).add_prefix("x")
    if surface is not peaks:
        table = "level " + table.astype(str)
    return table.assign(**{"yield": surface(levels, rng)})
