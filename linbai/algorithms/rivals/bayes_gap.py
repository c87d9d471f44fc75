"""BayesGap (Hoffman, Shahriari and de Freitas 2014)."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from designs import Floats, as_scale
from linbai.algorithms.base import FixedBudget, checked
from linbai.models.running import RunningRidge
from linbai.protocol import Batch, Context, Steps, ties
from theory import Problem, standard_features


@dataclass(frozen=True)
class BayesGap(FixedBudget):
    """BayesGap (Hoffman, Shahriari and de Freitas 2014), checked against the article.

    U and L are the posterior mean ± β·sd, and B_k = max_{i≠k} U_i − L_k. With J = argmin B and
    j = argmax_{k≠J} U_k, it pulls the one with the larger sd, and it returns the J of the round
    with the least B_J. β² = ((T − K)/σ² + κ/η²)/(4H), with κ = Σ‖x_k‖⁻² and
    H = Σ max((Δ_k + ε)/2, ε)⁻². Every target must be an arm. Refusing a budget that does not
    exceed K is our choice: the article also runs below it, where β rests on the prior alone.

    Parameters
    ----------
    budget : int
    eps : float
        ε, the shortfall that counts as correct.
    hardness : float, optional
        σ²H. It depends on the unknown gaps, so by default it is estimated in each round, from
        bounds of three standard deviations.
    prior_sd : float, optional
        η, for the prior N(0, η²I) on θ. By default the prior is wide and free of the features'
        units: it gives a typical arm's mean a standard deviation of 100σ. It is centred on 0,
        so give a larger one if the means are hundreds of σ from 0.
    growth : float
        A departure, for speed: after t pulls, the chosen arm is pulled max(1, ⌊growth·t⌋) times.
        The default changes nothing in the first 1,000 pulls, and 0 is the published rule.

    References
    ----------
    M. Hoffman, B. Shahriari and N. de Freitas, "On Correlation and Budget Constraints in
    Model-based Bandit Optimization with Application to Automatic Machine Learning", AISTATS 2014.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = BayesGap(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    eps: float = checked(as_scale, 0.0, or_zero=True)
    hardness: float | None = checked(as_scale, None)
    prior_sd: float | None = checked(as_scale, None)
    growth: float = checked(as_scale, 0.002, or_zero=True)

    resumes_from_data: ClassVar[bool] = True
    _needs_noise_sd: ClassVar[bool] = True

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms, n_targets = self._measured_targets(problem), problem.n_targets
        self._require_budget(n_targets + 1, f"its β needs more pulls than the {n_targets} targets")
        if self.prior_sd is None:  # features in units where the prior is N(0, I)
            arms = standard_features(problem).arms * (100 / math.sqrt(max(problem.rank, 1)))
        else:
            arms = problem.arms * (self.prior_sd / problem.noise_unit)
        ridge, least_bound = RunningRidge(arms[target_arms]), math.inf
        means, variances = ridge.means, ridge.variances  # updated in place
        information = self.budget - n_targets + np.sum(1 / variances[variances > 0])
        means += ties.nudges(n_targets, context.rng)
        earlier = list(reversed(context.history))
        context.note(dimension=problem.rank)
        while True:
            sds = np.sqrt(np.abs(variances))
            beta = math.sqrt(information / (4 * self._hardness(means, sds, problem.noise_unit)))
            bounds, first, second = _regret_bounds(means, beta * sds)
            leader = int(bounds.argmin())
            if bounds[leader] < least_bound:
                least_bound = bounds[leader]
                context.recommend(leader)

            if earlier:
                observation = earlier.pop()
            elif context.spent < self.budget:
                rival = second if leader == first else first
                chosen = target_arms[
                    leader if sds[leader] >= sds[rival] * (1 - ties.TIE_AFTER_UPDATES) else rival
                ]
                pulls = min(max(1, int(self.growth * context.spent)), self.budget - context.spent)
                observation = yield Batch.single(chosen, pulls)
            else:
                return

            total = observation.sums[0] / problem.noise_unit
            ridge.add(arms[observation.indices[0]], int(observation.counts[0]), total)

    def _hardness(self, means: Floats, sds: Floats, noise_sd: float) -> float:
        if self.hardness is not None:
            return self.hardness
        eps = self.eps / noise_sd
        gaps = np.abs(_regret_bounds(means, 3 * sds)[0])
        inverse = 1 / np.maximum((gaps + eps) / 2, max(eps, 1e-12))
        return float(inverse @ inverse)


def _regret_bounds(means: Floats, widths: Floats) -> tuple[Floats, int, int]:
    """B_k = max_{i≠k} U_i − L_k, and the two targets with the highest U."""
    upper, lower = means + widths, means - widths
    first = int(upper.argmax())
    bounds = upper[first] - lower
    upper[first] = -np.inf
    second = int(upper.argmax())
    bounds[first] = upper[second] - lower[first]
    return bounds, first, second
