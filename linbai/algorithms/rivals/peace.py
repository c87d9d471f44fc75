"""Peace on a fixed budget (Katz-Samuels, Jain, Karnin and Jamieson 2020), by its authors' code."""

import math
from bisect import bisect_left
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from designs import Design, Floats, Ints, adopt_design, quick_inverse_root, squared_norms
from linbai.algorithms.answering import merits
from linbai.algorithms.base import ROUND_TOL, FixedBudget, checked, one_of
from linbai.models import Runs, fit_runs
from linbai.protocol import Batch, Context, Steps
from linbai.protocol.memo import memoised
from theory import Problem, standard_features

_DRAWS = 128
_STEPS = 16


@dataclass(frozen=True)
class Peace(FixedBudget):
    """Peace: halve the Gaussian width of the survivors in each round.

    With η standard normal, γ(S) = min_λ (E max_{z∈S} zᵀA(λ)^(−1/2) η)². There are
    R = ⌈max(log2 γ(Z), 2)⌉ rounds of ⌊T/R⌋ pulls on the γ-optimal design, with all data pooled.
    After each, the longest prefix by estimate whose γ is at most max(⌈γ/2⌉, 1) survives. The last
    two always survive, and share the rounds that remain.

    γ is a Monte-Carlo objective, here on 256 fixed draws, and this is the one design in linbai
    without a certificate. The prefix is found by binary search.

    Parameters
    ----------
    budget : int
    criterion : {"gamma", "iota"}
        "iota" is the common variant with the certified XY value in place of γ.

    References
    ----------
    J. Katz-Samuels, L. Jain, Z. Karnin and K. Jamieson, "An Empirical Process Approach to the Union
    Bound", NeurIPS 2020.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = Peace(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    criterion: str = checked(one_of, "gamma", choices=("gamma", "iota"))

    revision: ClassVar[int] = 3

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        survivors, runs = np.arange(problem.n_targets), Runs.of()
        width = context.decide(lambda: self._width(problem, context, survivors))
        rounds, rank = math.ceil(math.log2(max(width, 4))), max(problem.rank, 1)
        self._require_budget(rounds * rank, f"each of {rounds} rounds fits {rank} parameters")
        for number in range(1, rounds + 1):
            context.note(round=number, dimension=problem.rank, survivors=survivors)
            pulls = self.budget // rounds
            batch = context.decide(partial(self._batch, problem, context, survivors, pulls))
            fit = fit_runs(problem, runs := Runs.of(runs, (yield batch)))
            estimates = merits(fit, problem.targets[survivors], has_gaps=runs.failed > 0)
            ranked = survivors[context.top(estimates, len(survivors))]
            context.recommend(int(ranked[0]))
            if number < rounds and len(survivors) > 2:
                survivors = context.decide(partial(self._prefix, problem, context, ranked))

    def _prefix(self, problem: Problem, context: Context, ranked: Ints) -> Ints:
        limit = max(math.ceil(self._width(problem, context, np.sort(ranked)) / 2), 1)

        def too_wide(size: int) -> bool:
            prefix = np.sort(ranked[:size])
            if self.criterion == "iota":
                return not context.xy_at_most(problem.arms, problem.targets[prefix], limit)
            return self._width(problem, context, prefix) > limit

        return np.sort(ranked[: 2 + bisect_left(range(3, len(ranked) + 1), True, key=too_wide)])

    def _width(self, problem: Problem, context: Context, survivors: Ints) -> float:
        if self.criterion == "iota":  # the lower end, so that an exact power of two stays one
            return context.xy_design(
                problem.arms, problem.targets[survivors], tol=ROUND_TOL
            ).lower_bound
        arms, targets, *_ = standard_features(problem)
        return memoised(gaussian_width, arms, targets[survivors])[0]

    def _batch(self, problem: Problem, context: Context, survivors: Ints, pulls: int) -> Batch:
        if self.criterion == "iota":
            design = context.xy_design(problem.arms, problem.targets[survivors], tol=ROUND_TOL)
        else:
            arms, targets, *_ = standard_features(problem)
            weights = memoised(gaussian_width, arms, targets[survivors])[1]
            design = memoised(_roundable, problem.arms, problem.targets[survivors], weights)
        return context.round(design, pulls)


def gaussian_width(arms: Floats, targets: Floats) -> tuple[float, Floats]:
    """γ of the targets and its design, by multiplicative steps on a smoothed maximum.

    The arms must have full column rank.
    """
    weights = np.full(len(arms), 1 / len(arms))
    targets = targets - targets.mean(axis=0)
    if not np.ptp(targets, axis=0).any():
        return 0.0, weights
    draws = np.random.default_rng(0).normal(size=(_DRAWS, arms.shape[1]))
    draws = np.vstack([draws, -draws]) / np.sqrt((draws**2).mean(axis=0))
    for step in range(_STEPS + 1):
        root = quick_inverse_root(arms, weights)
        points = targets @ root
        values = draws @ points.T
        if step == _STEPS:
            break
        # The gradient in A⁻¹ is the covariance of the target that attains the smoothed maximum.
        chances = softmax(values * (4 / np.sqrt(squared_norms(points).mean())), axis=1)
        centres = chances @ points
        spread = (points.T * chances.sum(axis=0)) @ points - centres.T @ centres
        scores = np.einsum("ij,ij->i", arms @ (root @ spread @ root.T), arms)
        weights = weights * np.maximum(scores / (weights @ scores), 0.01) ** 0.75
        weights = weights / weights.sum() + 1e-9 / len(arms)
    return float(values.max(axis=1).mean() ** 2), weights / weights.sum()


def _roundable(arms: Floats, targets: Floats, weights: Floats) -> Design:
    return adopt_design(arms, targets, weights, pairs=True, lower_bound=0.0, solver="uncertified")
