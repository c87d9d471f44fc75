"""Bets on the size of a lead, and the wealth of a mixture of them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from designs import Floats

# A bet is a margin's scale, its standard error for one pull under equal replication, halved so
# many times. A lead of that size takes about 4^halvings times ten pulls to prove.
HALVINGS = np.arange(-2, 25, 0.5)
# Nearly all of the weight is even over the leads that take up to a billion pulls.
EVEN_PRIOR = np.where(HALVINGS <= 12, 1.0, 0.1)
# Most is on those that take from tens of pulls to a hundred thousand, as real experiments do. Its
# tails are Cauchy's, so any other lead pays only the logarithm of its distance from them.
PRACTICAL_PRIOR = 1 / (1 + ((HALVINGS - 4) / 3) ** 2)

_NEWTON_STEPS = 3


def log_mixture(exponents: Floats, prior: Floats) -> Floats:
    """The log of each row's average wealth, from each bet's own."""
    return logsumexp(exponents + np.log(prior / prior.sum()), axis=1)


@dataclass(frozen=True, eq=False)
class Accounts:
    """A row for each claim under test: the log wealth of each bet, and the bets to come."""

    exponents: Floats
    bets: Floats
    prior: Floats
    threshold: float

    def precision_lacking(self, leads: Floats, most: Floats) -> Floats:
        """The precision, up to ``most``, that should take each to the threshold at these leads."""
        rates, lacking = self.bets * (leads[:, None] - self.bets / 2), most
        # The log wealth is convex in the precision, so Newton's method descends from above.
        for _ in range(_NEWTON_STEPS):
            ends = self.exponents + rates * lacking[:, None]
            wealth = log_mixture(ends, self.prior)
            slopes = (np.exp(ends - wealth[:, None]) * rates) @ (self.prior / self.prior.sum())
            excess = np.maximum(wealth - self.threshold, 0)
            steps = np.divide(excess, slopes, out=np.zeros_like(excess), where=slopes > 0)
            lacking = np.maximum(lacking - steps, 0)
        return lacking
