"""What follows from estimating an sd by a χ² sum of squares.

The proofs are in docs/mathematics/noise-by-group.md and confidence-sequences.md.
"""

import math

import numpy as np
import scipy
from scipy import special

from designs import Floats

_BETS = 2.0 ** np.arange(-9, 15)  # the best is about √(log(1/δ)/ν), and far more at a tiny ν
_STEPS = 4000  # of a sum over the normal error, which errs on the safe side


def sd_bound(pilot_df: float, squares: float, df: float, delta: float) -> float:
    """The most that the true sd can be over the stated one, at all times together.

    Half of δ goes to any pilot's own bound, and the rest to one that holds as the residuals grow.
    """
    from_pilot = math.inf
    if pilot_df:
        delta /= 2
        from_pilot = pilot_df / (2 * special.gammaincinv(pilot_df / 2, delta))
    room = (pilot_df + df) / 2 * np.log1p(2 * _BETS) - math.log(len(_BETS) / delta)
    growing = _BETS[room > 0] * (pilot_df + squares) / room[room > 0]
    return math.sqrt(growing[growing > 0].min(initial=from_pilot))


def critical_value(dfs: Floats, at_once: int, tail: float) -> float:
    """c such that Z > c·u has at most this chance, where Z is standard normal and u is the least
    ratio of estimated to true sd among any ``at_once`` of the groups.
    """
    edges = np.linspace(0, -special.ndtri(tail * 1e-6), _STEPS)
    chances = -np.diff(special.ndtr(-edges))

    def excess(log_value: float) -> float:
        below = chance_below(edges[1:] / np.exp(log_value), dfs, at_once)
        return float(chances @ below) / tail + 1e-6 - 1

    return (
        0.0
        if excess(-10) <= 0
        else float(np.exp(scipy.optimize.brentq(excess, -10, 350, xtol=1e-9) + 2e-9))
    )


def chance_below(ratios: Floats, dfs: Floats, at_once: int) -> Floats:
    """The most that the chance of u < each ratio can be, whichever groups are among those."""
    distinct, counts = np.unique(dfs, return_counts=True)
    with np.errstate(divide="ignore"):
        logs = np.log1p(-special.chdtr(distinct[:, None], distinct[:, None] * ratios**2))
    if at_once >= len(dfs):
        return -np.expm1(counts @ logs)
    each = np.repeat(logs, np.minimum(counts, at_once), axis=0)
    return -np.expm1(np.sort(each, axis=0)[:at_once].sum(axis=0))
