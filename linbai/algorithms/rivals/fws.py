"""Frank-Wolfe sampling (Wang, Tzeng and Proutiere 2021), by the rules of its authors' code."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from designs import Floats, Ints
from linbai.algorithms.rivals.glr import ClaimValues, GLRMethod, Sampler, lowest_first
from linbai.inference.glr import Claims
from linbai.models.running import RunningFit
from linbai.protocol import Batch, Context, ties
from theory import Answer

_NEARNESS_DECAY = 0.9  # the authors' choice; their analysis needs less than 1


@dataclass(frozen=True, repr=False)
class FWS(GLRMethod):
    """Take one Frank-Wolfe step towards the optimal design at each pull, and track the iterate.

    The iterate p starts uniform. If ⌊t/K⌋ is a square or the answer is tied, z is uniform.
    Otherwise, of the claims worth within t^(−0.9)/K of the least f(p), z maximises the least
    (z − p)·∇f(p), which is a linear program where there are several. Then p moves 1/t of the way
    to z, and argmax p/N is pulled. A decision on n pulls takes n such steps towards one z, but for
    those that are due to be uniform. **By default, its confidence has no proof.**

    A(p)⁻¹ is recomputed, since the source's rank-one update does not give it. The stopping rule,
    the settings ``eps``, ``question``, ``threshold``, ``growth`` and ``opening``, and the other
    departures are in `linbai.algorithms.rivals.glr.GLRMethod`.

    Parameters
    ----------
    delta : float
        The chance of error allowed.
    eps, question
        As in `TrackConfidence`.
    threshold : {"usual", "log-t", "proved"}
        The stopping threshold. Only "proved" has a proof.
    growth : float
        For speed: after t pulls, a decision covers up to this share of t. 0 is the published rule.
    opening : {"every-arm", "basis"}
        What is pulled once at the start.

    References
    ----------
    P.-A. Wang, R.-C. Tzeng and A. Proutiere, "Fast Pure Exploration via Frank-Wolfe", NeurIPS 2021.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = FWS(0.05)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    def _sampler(self, fit: RunningFit, context: Context) -> Sampler:
        count = len(fit.arms)
        iterate, order = np.full(count, 1 / count), context.rng.permutation(count)

        def sample(answer: Answer, claims: Claims, pulls: int) -> Batch:
            nonlocal iterate
            t = fit.pulls
            forced = _forced_before(t + pulls, count) - _forced_before(t, count)
            if claims.leads.min() <= ties.TIE_AFTER_UPDATES:
                forced = pulls
            totals = t * iterate + forced / count
            if forced < pulls:
                worth = ClaimValues(fit.arms, iterate, claims)
                reach = worth.values.min() + t**-_NEARNESS_DECAY / count
                (near,) = (worth.values <= reach).nonzero()
                slopes = worth.shifts(near) ** 2 / 2 - worth.values[near, None]  # as p·∇f = f
                totals += (pulls - forced) * _maximin(slopes, order)
            iterate = totals / (t + pulls)
            return lowest_first(fit.counts / totals, totals, pulls, order)

        return sample


def _forced_before(t: int, n_arms: int) -> int:
    """How many s < t have ⌊s/K⌋ a square."""
    root = math.isqrt(t // n_arms)
    return root * n_arms + min(t - root**2 * n_arms, n_arms)


def _maximin(payoffs: Floats, order: Ints) -> Floats:
    """The z in the simplex that maximises the least entry of ``payoffs @ z``."""
    (rows, count), sure = payoffs.shape, payoffs.min(axis=0)
    best = ties.first_highest(sure, ties.TIE_AFTER_UPDATES, order)
    mixture = np.zeros(count)
    if rows > 1 and sure[best] < payoffs.max(axis=1).min():  # or else one arm is a saddle point
        # With payoffs from 1 to 2, z is the least u ≥ 0 with payoffs·u ≥ 1, scaled to sum to 1.
        positive = 1 + (payoffs[:, order] - sure.min()) / np.ptp(payoffs)
        solution = scipy.optimize.milp(np.ones(count), constraints=(positive, 1, np.inf)).x
        if solution is not None:
            mixture[order] = np.maximum(solution, 0)
            return mixture / mixture.sum()
    mixture[best] = 1
    return mixture
