"""LinGapE (Xu, Honda and Sugiyama 2018), by the rules of its authors' code."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from designs import as_scale, squared_norms
from linbai.algorithms.base import FixedConfidence, checked
from linbai.models import Runs, standardise
from linbai.models.fit import factors
from linbai.models.priors import ridge_fits
from linbai.protocol import Batch, Context, Promise, Steps, ties
from linbai.support.text import number
from theory import Problem

_USUAL_THETA_BOUND = 10  # noise units


@dataclass(frozen=True)
class LinGapE(FixedConfidence):
    """LinGapE: fully sequential, with a self-normalised confidence bound.

    After one pull of each arm, let i be the best estimate and j the target that maximises
    (z_j − z_i)·θ̂ + C‖z_j − z_i‖_{V⁻¹}. It stops when that is at most ε, and otherwise pulls the arm
    that most shrinks ‖z_i − z_j‖_{V⁻¹}. C = σ√(2·log(K²√det V/(λ^(d/2)·δ))) + √λ·S.

    Parameters
    ----------
    delta : float
    eps : float
    ridge : float
        λ.
    theta_bound : float, optional
        S, by default 10σ. **The guarantee holds only if ‖θ‖ ≤ S.**
    growth : float
        A departure, for speed: after t pulls, the chosen arm is pulled max(1, ⌊growth·t⌋) times.
        The stopping rule is valid however arms are chosen. 0 is the published rule.

    References
    ----------
    L. Xu, J. Honda and M. Sugiyama, "A Fully Adaptive Algorithm for Pure Exploration in Linear
    Bandits", AISTATS 2018.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = LinGapE(0.05)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    eps: float = checked(as_scale, 0.0, or_zero=True)
    ridge: float = checked(as_scale, 1.0)
    theta_bound: float | None = checked(as_scale, None)
    growth: float = checked(as_scale, 0.01, or_zero=True)

    revision: ClassVar[int] = 2
    resumes_from_data: ClassVar[bool] = True

    def promise(self, problem: Problem) -> Promise:
        bound = f"the norm of θ is at most {number(self._bound(problem) * problem.noise_unit)}"
        return self._promise(problem, self._question(), "the model holds", bound)

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        ridge = np.full((1, problem.dim), self.ridge)
        union = math.log(problem.n_targets**2 / self.delta) - problem.dim / 2 * math.log(self.ridge)
        bias = math.sqrt(self.ridge) * self._bound(problem)
        context.note(dimension=problem.dim)
        history = list(context.history)
        if not context.spent:
            history.append((yield Batch(np.arange(problem.n_arms), 1)))
        counts, sums = Runs.of(*history).totals(problem.n_arms)
        order, arm_order = context.rng.permutation(problem.n_targets), None
        # Among tied averages the ridge favours the arm pulled most. So where outcomes are seen to
        # tie, and only there, it matters which of two equally useful arms is pulled first.
        if history and np.sum((opening := history[0].means) == opening.max(initial=-np.inf)) > 1:
            arm_order = context.rng.permutation(problem.n_arms)
        while True:
            pulled = counts.nonzero()[0]
            rows = problem.arms.take(pulled, axis=0)
            (fit,) = ridge_fits(rows, counts[pulled], sums[pulled], problem.noise_unit, ridge)
            targets, means = standardise(fit, problem.targets)
            arms = standardise(fit, problem.arms)[0] if problem.has_separate_targets else targets
            leader = ties.first_highest(means, ties.TIE, order[::-1])
            context.recommend(leader)

            log_volume = -np.log(np.abs(factors(fit)[0].diagonal())).sum()  # of a triangular root
            radius = math.sqrt(2 * (union + log_volume)) + bias
            points, leads = standardise(fit, problem.targets[leader] - problem.targets)
            doubts = radius * np.sqrt(squared_norms(points)) - leads
            if doubts.max() <= self.eps / problem.noise_unit:
                return
            direction = points[order[doubts[order].argmax()]]
            pulls = max(1, int(self.growth * context.spent))
            gains = (arms @ direction) ** 2 / (1 + pulls * squared_norms(arms))
            arm = ties.first_highest(gains, ties.TIE_AFTER_UPDATES, arm_order)
            seen = yield Batch.single(arm, pulls)
            counts[seen.indices] += seen.counts
            sums[seen.indices] += seen.sums

    def _bound(self, problem: Problem) -> float:
        """S, in units of the noise."""
        return self.theta_bound / problem.noise_unit if self.theta_bound else _USUAL_THETA_BOUND
