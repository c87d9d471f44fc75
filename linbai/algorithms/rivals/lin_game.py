"""LinGame (Degenne, Ménard, Shang and Valko 2020), by the rules of its authors' code."""

import math
from collections import defaultdict
from dataclasses import KW_ONLY, dataclass

import numpy as np

from designs import Floats, squared_norms
from linbai.algorithms.base import checked, one_of
from linbai.algorithms.rivals.glr import ClaimValues, GLRMethod, Sampler, Tracker
from linbai.inference.glr import Claims
from linbai.models.running import RunningFit
from linbai.protocol import Batch, Context, ties
from theory import Answer

_FIRST_REGRET = 0.01  # the authors' choice; at 0, the first learning rate would be infinite
# The most that one decision may raise a log weight. A poor arm's claim brings it a gain hundreds of
# times the usual, and many of those at once would have it pulled long after the need had passed.
_MOST_MOVE = 0.25


@dataclass(frozen=True, repr=False)
class LinGame(GLRMethod):
    """A learner proposes weights, and nature replies with the nearest θ that refutes the answer.

    Each answer has an AdaHedge learner, which gives weights w. With λ the nearest refutation of
    the claim that is worth least at w, arm x gains min(log t, ½(abs(x·(θ̂ − λ)) + √(2·log t)·
    ‖x‖_{V⁻¹})²). The weights are added up in W, and argmin(N − W) is pulled. A decision on n pulls
    counts its weights and gains n times, and is cut short if that would move the weights far.
    **By default, its confidence has no proof.**

    The stopping rule, the settings ``eps``, ``question``, ``threshold``, ``growth`` and
    ``opening``, and the departures from the source are in `linbai.algorithms.rivals.glr.GLRMethod`.

    Parameters
    ----------
    optimism : bool
        False leaves out the term in ‖x‖, as Tirinzoni and Degenne's experiments do. That often
        saves pulls, but nothing then forces exploration. It does not affect the error's proof.

    References
    ----------
    R. Degenne, P. Ménard, X. Shang and M. Valko, "Gamification of Pure Exploration for Linear
    Bandits", ICML 2020.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = LinGame(0.05)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    optimism: bool = checked(one_of, True, choices=(True, False))

    def _sampler(self, fit: RunningFit, context: Context) -> Sampler:
        learners: dict[Answer, _AdaHedge] = defaultdict(lambda: _AdaHedge(len(fit.arms)))
        tracker = Tracker(fit, context.rng)

        def sample(answer: Answer, claims: Claims, pulls: int) -> Batch:
            learner, level = learners[answer], math.log(fit.pulls)
            worth = ClaimValues(fit.arms, learner.weights, claims)
            shifts = worth.shifts(ties.first_highest(-worth.values, ties.TIE_AFTER_UPDATES))
            bonuses = (
                np.sqrt(2 * level * squared_norms(fit.arms @ fit.root)) if self.optimism else 0
            )
            gains = np.minimum(level, (np.abs(shifts) + bonuses) ** 2 / 2)
            pulls = learner.steady_for(gains, pulls)
            tracker.add(learner.weights, pulls)
            learner.gain(pulls * gains)
            return tracker.batch(pulls)

        return sample


class _AdaHedge:
    """Exponential weights, whose rate falls as the gap to the mixed gain adds up."""

    def __init__(self, count: int) -> None:
        self.weights, self._totals = np.full(count, 1 / count), np.zeros(count)
        self._log_count, self._regret = math.log(max(count, 2)), _FIRST_REGRET
        self._potential = math.log(count)  # log Σ exp(rate·totals), whose largest is kept at 0

    def steady_for(self, gains: Floats, rounds: int) -> int:
        """How many of these rounds, and at least one, leave the weights much as they are."""
        move = rounds * self._log_count / self._regret * (gains.max() - self.weights @ gains)
        return rounds if move <= _MOST_MOVE else max(1, int(rounds * _MOST_MOVE / move))

    def gain(self, gains: Floats) -> None:
        rate, totals = self._log_count / self._regret, self._totals + gains
        top = totals.max()
        self._totals = totals - top
        # log Σ w·exp(rate·gains) as a change of potential, which survives weights that underflow.
        mixed = top + (math.log(np.exp(rate * self._totals).sum()) - self._potential) / rate
        self._regret += max(mixed - self.weights @ gains, 0)
        odds = np.exp(self._log_count / self._regret * self._totals)
        self.weights, self._potential = odds / (total := odds.sum()), math.log(total)
