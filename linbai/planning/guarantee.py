"""The guaranteed budget for an eps, or the guaranteed eps for a budget."""

import math
from dataclasses import dataclass

import numpy as np

from designs import NotEstimableError, xy_design
from designs.checks import MAX_RUNS, Floats, Ints
from linbai.planning.allocation import minimise_shortfall, whole_runs
from linbai.planning.shortfall import Shortfall
from linbai.reporting.progress import stages
from theory.problem import Problem


@dataclass(frozen=True, eq=False)
class Guarantee:
    """Whole runs per arm, the shortfall q that they guarantee in noise units, and their weights."""

    counts: Ints
    shortfall: float
    weights: Floats

    @property
    def budget(self) -> int:
        """The number of runs."""
        return int(self.counts.sum())


class Search:
    """Guarantees for one problem, confidence and set of runs already made."""

    def __init__(self, problem: Problem, prior: Floats, made: int, delta: float, seed: int) -> None:
        self._problem, self._made, self._seed = problem, made, seed
        if len(prior) > problem.dim:
            prior = np.asarray(np.linalg.qr(prior, mode="r"))
        self.shortfall = Shortfall(problem, prior, delta, np.random.default_rng([seed, 0]))

    def best_and_uniform(
        self, goal: float | None, budget: int | None, progress: bool
    ) -> tuple[Guarantee, Guarantee]:
        """The best guarantee found, and that of equal replication.

        Give ``goal``, the shortfall wanted in noise units, or else ``budget``.
        """
        even = np.full(self._problem.n_arms, 1 / self._problem.n_arms)
        with stages("Finding the guaranteed budget", 3, progress) as finished:
            best = uniform = (
                self._at(even, budget or 0) if goal is None else self._reaching(even, goal)
            )
            finished()
            if uniform.budget:
                rival = self._at(self._optimised(uniform.budget), uniform.budget)
                finished()
                if goal is None:
                    best = min(uniform, rival, key=lambda found: found.shortfall)
                elif rival.shortfall < goal:
                    rival = self._reaching(rival.weights, goal, rival)
                    best = min(uniform, rival, key=lambda found: found.budget)
        if best.shortfall == math.inf:
            raise NotEstimableError(
                f"budget={budget} is too small to compare all the targets: the model has "
                f"{self._problem.rank} parameters, so budget={self._problem.rank} or more works."
            )
        return best, uniform

    def _optimised(self, budget: int) -> Floats:
        """The better of the certified XY design, where it is cheap, and a search from there."""
        problem, rng = self._problem, np.random.default_rng([self._seed, 1])
        candidates, start = [], np.full(problem.n_arms, 1 / problem.n_arms)
        if problem.rank <= 30 and problem.n_targets <= 5000:
            candidates.append(xy_design(problem.arms, problem.targets, tol=1e-3).weights)
            start = 0.2 * start + 0.8 * candidates[0]
        scale = budget if self._made else 1
        candidates.append(minimise_shortfall(self.shortfall, start, scale, rng))
        if len(candidates) == 1:
            return candidates[0]
        return min(candidates, key=lambda weights: self.shortfall(weights * scale))

    def _at(self, weights: Floats, n: int) -> Guarantee:
        counts = whole_runs(self.shortfall, weights, n)
        return Guarantee(counts, self.shortfall(counts.astype(float)), weights)

    def _reaching(self, weights: Floats, goal: float, tried: Guarantee | None = None) -> Guarantee:
        """The fewest runs that reach the goal, to within 0.2%. q falls about as 1/√n."""
        failing, passing = (-1 if self._made else 0), None
        n = tried.budget if tried else 0
        if not tried and not self._made:
            n = max(1, math.ceil(min(self.shortfall(weights) / goal, 1e9) ** 2))
        for attempt in range(200):
            if n > MAX_RUNS:
                raise ValueError(
                    f"That eps needs more than {MAX_RUNS:.0e} runs. Choose a larger one."
                )
            if tried is None or tried.budget != n:
                tried = self._at(weights, n)
            failing, passing = (failing, tried) if tried.shortfall <= goal else (n, passing)
            step = max(1, n // 500)
            if passing and passing.budget - failing <= step + (step > 1):
                break
            ratio = min(tried.shortfall / goal, 1e9) ** 2
            if attempt < 6 and tried.shortfall < math.inf:
                n = math.ceil((n + self._made) * ratio) - self._made
            else:
                n = (failing + passing.budget) // 2 if passing else max(2 * n, self._problem.rank)
            n = (
                max(n, failing + step)
                if passing is None
                else min(max(n, failing + step), passing.budget - step)
            )
        assert passing is not None
        return passing
