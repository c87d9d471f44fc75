"""How far each target is from the best, by a model's posterior. This is no guarantee."""

import numpy as np
from scipy.special import ndtri

from linbai.models import FactorEstimates
from theory import Distances


def posterior_distances(estimates: FactorEstimates, delta: float) -> Distances:
    """The targets' intervals share δ equally, and hold under each draw of the hyperparameters."""
    means, sds = estimates.draws()
    count = means.shape[1]
    reach = -ndtri(delta / (2 * count)) * sds
    low = np.fmax((means - reach).min(axis=0), -np.inf)  # in place of NaN
    high = np.fmin((means + reach).max(axis=0), np.inf)
    second, first = np.sort(np.r_[-np.inf, high])[-2:]
    rivals = np.where(np.arange(count) == high.argmax(), second, first)
    most = np.maximum(rivals - low, 0) if count > 1 else np.zeros(1)
    return Distances(np.maximum(low.max() - high, 0), most, high >= low.max())
