"""Intervals, and what they rule out."""

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from designs import Floats, squared_norms
from linbai.models import Fit, standardise
from linbai.models.leads import in_blocks


def beaten(fit: Fit, rows: Floats, width: float) -> NDArray[np.bool_]:
    """Which rows some other row leads by more than ``width`` standard errors."""
    points, means = standardise(fit, rows)
    leader = means.argmax()
    out = means[leader] - means > width * np.sqrt(squared_norms(points - points[leader]))
    for block in in_blocks(np.flatnonzero(~out), len(rows)):
        lead = (
            means - means[block, None] - width * scipy.spatial.distance.cdist(points[block], points)
        )
        out[block] = lead.max(axis=1) > 1e-12 * np.abs(means).max()
    return out


def binomial_interval(
    successes: ArrayLike, trials: ArrayLike, confidence: float = 0.95
) -> tuple[Floats, Floats]:
    """The exact (Clopper-Pearson) interval."""
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(successes, trials, 1 - confidence, method="beta")
    return np.asarray(low), np.asarray(high)
