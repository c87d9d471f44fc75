"""P1-RAGE (Xiong, Camilleri, Fazel, Jain and Jamieson 2024), by the rules of its authors' code."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from designs import Floats, quick_inverse_root
from linbai.algorithms.base import ROUND_TOL, FixedBudget
from linbai.models import Runs, fit_runs
from linbai.models.running import scaled_arms
from linbai.protocol import Batch, Context, Observation, Steps
from theory import Problem, standard_features

_MOST_SETS = 15  # the authors' choice


@dataclass(frozen=True, repr=False)
class P1RAGE(FixedBudget):
    """Draw arms at random from a mixture of RAGE's designs, and estimate θ by inverse propensity.

    The weights w start G-optimal, and θ̂ is the running mean of A(w)⁻¹·x·r. After the first pull,
    and then every ⌊T/⌈log2 ι(Z)⌉⌋, w becomes half the G-optimal design and half the mean of some XY
    designs: those of all the targets, and of the sets {estimated gap ≤ σ/2ⁱ}, for i = 1 to 14,
    that hold two or more. It recommends the best at θ̂.

    That estimate is meant to withstand a θ that drifts. Its variance grows with the arms' means,
    so the method is weak where those are many σ from 0.

    Departures: gaps are in units of σ, where the source takes σ = 1; arms are weighted by their own
    noise sds; designs are certified to 1%; copies of a target count as one; and a failed run counts
    as its least-squares prediction.

    Parameters
    ----------
    budget : int
        The most pulls.

    References
    ----------
    Z. Xiong, R. Camilleri, M. Fazel, L. Jain and K. Jamieson, "A/B Testing and Best-arm
    Identification for Linear Bandits with Robustness to Non-stationarity", AISTATS 2024.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = P1RAGE(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _needs_noise_sd: ClassVar[bool] = True

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        (arms, sds), targets = scaled_arms(problem), standard_features(problem).targets
        _, first, copy_of = np.unique(
            problem.targets, axis=0, return_index=True, return_inverse=True
        )
        targets, copy_of = targets[first], copy_of.ravel()
        if len(targets) == 1:
            context.recommend(context.argmax(np.zeros(problem.n_targets)))
            return
        iota = context.xy_design(arms, targets, tol=ROUND_TOL).value
        epochs = max(math.ceil(math.log2(iota)), 1)
        self._require_budget(
            max(epochs, problem.rank), "a pull for each of its epochs, and for each dimension"
        )
        even = context.g_design(arms, tol=ROUND_TOL).weights
        weights, pulls, made = even, 1, 0
        epochs_seen, total = list[Observation](), np.zeros(arms.shape[1])
        context.note(dimension=problem.rank)
        while True:
            batch = context.decide(partial(_draw, context, weights, pulls))
            epochs_seen.append(seen := (yield batch))
            rewards = (seen.sums + _filled_in(problem, epochs_seen, batch)) / sds[seen.indices]
            root = quick_inverse_root(arms, weights)
            total += root @ (rewards @ arms[seen.indices] @ root)
            means = targets @ total / (made := made + pulls)
            context.recommend(context.argmax(means[copy_of]))
            if made == self.budget:
                return
            mixture = context.decide(partial(_mixture, context, arms, targets, means))
            weights, pulls = (even + mixture) / 2, min(self.budget // epochs, self.budget - made)


def _draw(context: Context, weights: Floats, pulls: int) -> Batch:
    return Batch.from_counts(context.rng.multinomial(pulls, weights / weights.sum()))


def _mixture(context: Context, arms: Floats, targets: Floats, means: Floats) -> Floats:
    """The mean of the XY designs of ever smaller sets of leaders."""
    gaps = means.max() - means
    sets = [targets, *(targets[gaps <= 2.0**-i] for i in range(1, _MOST_SETS))]
    designs = [context.xy_design(arms, kept, tol=ROUND_TOL) for kept in sets if len(kept) > 1]
    return np.mean([design.weights for design in designs], axis=0)


def _filled_in(problem: Problem, epochs: list[Observation], batch: Batch) -> Floats | float:
    """What each arm's failed runs would have summed to. Left at 0, they would bias θ̂."""
    if not (seen := epochs[-1]).failed or not (runs := Runs.of(*epochs)).counts.any():
        return 0.0
    predicted = fit_runs(problem, runs).estimate(problem.arms[seen.indices]).mean
    average = runs.sums.sum() / runs.counts.sum()
    return (batch.counts - seen.counts) * np.where(np.isnan(predicted), average, predicted)
