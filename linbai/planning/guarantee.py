"""The guaranteed budget for an eps, or the guaranteed eps for a budget."""

import math
from dataclasses import dataclass

import numpy as np

from designs import MAX_RUNS, Floats, Ints, NotEstimableError, minimax_design, xy_design
from linbai.planning.allocation import minimise_shortfall, whole_runs
from linbai.planning.shortfall import Shortfall
from linbai.planning.stage import Stage
from linbai.support.progress import stages
from theory.search import smallest_integer

_PROPOSALS = 6  # by the 1/√n rule; if they have not settled it, rounding dominates, so bisect


@dataclass(frozen=True, eq=False)
class Guarantee:
    """Whole runs per arm, the shortfall q that they guarantee in noise units, and their weights."""

    counts: Ints
    shortfall: float
    weights: Floats
    blocks: Ints | None = None  # the arms over (block, place), for the runs up to one look
    boundary: float | None = None  # in standard errors, at each look but the last
    widest: float = 0.0  # the largest standard error of a margin, where there is a boundary

    @property
    def budget(self) -> int:
        """The number of runs."""
        return int(self.counts.sum())


class Search:
    """Guarantees for one problem, question, confidence and set of runs already made."""

    step = 1  # runs come in multiples of this

    def __init__(
        self, stage: Stage, prior: Floats, made: int, seed: int, *, in_blocks: bool = False
    ) -> None:
        self._problem, self._made, self._seed = stage.problem, made, seed
        if len(prior) > stage.problem.dim:
            prior = np.asarray(np.linalg.qr(prior, mode="r"))
        self._prior, rng = prior, np.random.default_rng([seed, 0])
        self.shortfall = Shortfall(stage, prior, rng, in_blocks=in_blocks)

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
            solve = xy_design if self.shortfall.pairs else minimax_design
            candidates.append(solve(problem.weighted_arms, self.shortfall.rows, tol=1e-3).weights)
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
        """The fewest runs that reach the goal, starting from any guarantee ``tried`` before."""
        found = {tried.budget: tried} if tried else {}
        proposals, step = iter(range(_PROPOSALS)), self.step

        def reaches(steps: int) -> bool:
            if (n := steps * step) not in found:
                found[n] = self._at(weights, n)
            return found[n].shortfall <= goal

        def by_square_root_rule(steps: int) -> int | None:
            """q falls about as 1/√n."""
            if next(proposals, None) is None or found[(n := steps * step)].shortfall == math.inf:
                return None
            return -((self._made - _runs_for(found[n].shortfall / goal, n + self._made)) // step)

        if tried or self._made:
            guess = tried.budget if tried else 0
        else:
            guess = max(1, _runs_for(self.shortfall(weights) / goal, 1))
        steps = smallest_integer(
            reaches,
            guess=-(-guess // step),
            least=0 if self._made else 1,
            most=MAX_RUNS // step,
            resolution=lambda steps: max(1, _resolution(steps * step) // step),
            propose=by_square_root_rule,
        )
        if steps is None:
            raise ValueError(f"That eps needs more than {MAX_RUNS:.0e} runs. Choose a larger one.")
        return found[steps * step]


def _runs_for(excess: float, runs: int) -> int:
    """The runs that would divide by ``excess`` the shortfall of so many."""
    return math.ceil(runs * min(excess, 1e9) ** 2)


def _resolution(budget: int) -> int:
    """Exact for small budgets, and then to 0.2%, which is well inside the Monte-Carlo margin."""
    return 1 if budget < 1000 else 1 + budget // 500
