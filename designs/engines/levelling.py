"""D-optimal weights where the optimum gives every arm the same variance.

That is so on a sphere, and in a factorial that lacks a few cells. No weight then has to vanish,
and multiplicative steps with the right exponent converge in a few dozen passes.
"""

import numpy as np

from designs.checks import Floats
from designs.engines.moments import Moments
from designs.linalg import quick_inverse

NEARLY_LEVEL = 1.5  # the largest variance at equal weights, over the rank, that is worth a try
_PATIENCE = 10  # steps in which the excess must halve; if weights must vanish, it soon stops
_LARGEST_MOVE = 1.0  # of a log weight in one step


def level_variances(arms: Moments, tol: float) -> tuple[Floats, float]:
    """The best weights met, and how far their largest variance exceeds the rank, relatively.

    It stops at an excess of ``tol``, or when progress slows. The arms must have full rank.
    """
    n, rank = arms.rows.shape
    weights = best = np.full(n, 1 / n)
    least, to_beat, idle = np.inf, np.inf, 0
    exponent, move, previous = 1.0, np.zeros(n), np.zeros(n)
    while idle < _PATIENCE:
        excess = arms.forms(quick_inverse(arms.total(weights))) / rank - 1
        if excess.max() < least:
            best, least = weights, float(excess.max())
        if not tol < least < NEARLY_LEVEL - 1:
            break
        to_beat, idle = (least / 2, 0) if least < to_beat else (to_beat, idle + 1)
        change = previous - excess
        if (fall := (weights * move) @ change) > 0:
            exponent = fall / (weights @ change**2)  # Barzilai and Borwein's step
        move, previous = np.clip(exponent * excess, -_LARGEST_MOVE, _LARGEST_MOVE), excess
        weights = weights * np.exp(move)
        weights /= weights.sum()
    return best, least
