"""Bets on the size of a lead, and the wealth of a mixture of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, logsumexp, softmax

from designs import Floats, squared_norms

# A bet is a margin's scale, its standard error for one pull under equal replication, halved so
# many times. A lead of that size takes about 4^halvings times ten pulls to prove.
HALVINGS = np.arange(-2, 25, 0.5)
# Most weight is on leads that take from tens of pulls to a hundred thousand, as real experiments
# do. The tails are Cauchy's, so any other lead pays only the logarithm of its distance from them.
_LOG_PRIOR = log_softmax(-np.log1p(((HALVINGS - 4) / 3) ** 2))

_NEWTON_STEPS = 3


def bet_sizes(rows: Floats) -> Floats:
    """The bets on each of these rows, which are in standard features."""
    return np.sqrt(squared_norms(rows))[:, None] * 2.0**-HALVINGS


def has_reached(exponents: Floats, threshold: float) -> NDArray[np.bool_]:
    """Which rows' log wealth is at least the threshold, given the log wealth of each bet."""
    shares = exponents + _LOG_PRIOR
    # A mixture is at least any one bet's share, and at most its best bet. That settles most rows.
    reached = shares.max(axis=1) >= threshold
    if (unsure := ~reached & (exponents.max(axis=1) >= threshold)).any():
        reached[unsure] = logsumexp(shares[unsure], axis=1) >= threshold
    return reached


class Accounts(NamedTuple):
    """A row for each claim under test: the log wealth of each bet, and the bets to come."""

    exponents: Floats
    bets: Floats
    threshold: float

    def precision_lacking(self, leads: Floats, most: Floats) -> Floats:
        """The precision, up to ``most``, that should take each to the threshold at these leads."""
        rates, lacking = self.bets * (leads[:, None] - self.bets / 2), most
        # The log wealth is convex in the precision, so Newton's method descends from above.
        for _ in range(_NEWTON_STEPS):
            ends = self.exponents + _LOG_PRIOR + rates * lacking[:, None]
            shares = softmax(ends, axis=1)
            wealth = ends.max(axis=1) - np.log(shares.max(axis=1))
            excess, slopes = np.maximum(wealth - self.threshold, 0), np.vecdot(shares, rates)
            steps = np.divide(excess, slopes, out=np.zeros_like(excess), where=slopes > 0)
            lacking = np.maximum(lacking - steps, 0)
        return lacking
