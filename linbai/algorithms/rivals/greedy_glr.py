"""GreedyGLR: m-LinGapE's sampling (Réda, Kaufmann and Delahaye-Duriez 2021), stopped by the GLR."""

import math
from dataclasses import dataclass

import numpy as np

from designs import Floats, squared_norms
from linbai.algorithms.rivals.glr import GLRMethod, Sampler
from linbai.inference.glr import Claims, proved_levels
from linbai.models.running import RunningFit
from linbai.protocol import Batch, Context, ties
from theory import Answer


@dataclass(frozen=True, repr=False)
class GreedyGLR(GLRMethod):
    """Pull the arm that says most about the claim that is most in doubt.

    That claim has the least g − √(2b)·‖y‖_{V⁻¹}, with b = log(1/δ) + 2·log(t + 1), and the arm
    maximises (xᵀV⁻¹y)²/(1 + n‖x‖²_{V⁻¹}). The n pulls of a decision all go to it. The rule is that
    of Tirinzoni and Degenne's code. With the proved threshold, b is that threshold, as in m-LinGapE
    itself: a lower one would leave claims short of it for ever. **By default, its confidence has no
    proof.**

    The stopping rule, the settings ``eps``, ``question``, ``threshold``, ``growth`` and
    ``opening``, and the departures from the source are in `linbai.algorithms.rivals.glr.GLRMethod`.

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
    C. Réda, E. Kaufmann and A. Delahaye-Duriez, "Top-m Identification for Linear Bandits", AISTATS
    2021.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = GreedyGLR(0.05, threshold="proved")
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    def _sampler(self, fit: RunningFit, context: Context) -> Sampler:
        order = context.rng.permutation(len(fit.arms))

        def sample(answer: Answer, claims: Claims, pulls: int) -> Batch:
            levels: Floats | float
            if self.threshold == "proved":
                levels = proved_levels(fit.root, claims.rows, self.delta)
            else:
                levels = 2 * math.log1p(fit.pulls) - math.log(self.delta)
            doubts = np.sqrt(2 * levels * claims.variances) - claims.leads
            direction = claims.rows[ties.first_highest(doubts, ties.TIE_AFTER_UPDATES)] @ fit.root
            arms = fit.arms @ fit.root
            gains = (arms @ direction) ** 2 / (1 + pulls * squared_norms(arms))
            return Batch.single(ties.first_highest(gains, ties.TIE_AFTER_UPDATES, order), pulls)

        return sample
