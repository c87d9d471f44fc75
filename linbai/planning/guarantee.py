"""The guaranteed budget for an eps, or the guaranteed eps for a budget.

Every choice is made on estimates. `BudgetSearch.checked` then bounds the result on other draws.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from designs import MAX_RUNS, Floats, Ints, NotEstimableError, minimax_design, xy_design
from linbai.algorithms.ours.probing import filled, is_probed, probe_arms
from linbai.models import Layout
from linbai.planning.allocation import AllocationSearch
from linbai.planning.draws import MONTE_CARLO_RISK, risk_at
from linbai.planning.errors import Errors
from linbai.planning.field import Field
from linbai.planning.looks import Stopping, boundaries_for
from linbai.planning.problem import PlanningProblem
from linbai.planning.rounding import cheapest_basis, runs_within, trimmed, whole_runs
from linbai.planning.shortfall import Shortfall
from linbai.protocol import Batch
from linbai.support.text import amount
from theory import assumed_noise
from theory.search import smallest_integer

_PROPOSALS = 6  # by the 1/√n rule; if they have not settled it, rounding dominates, so bisect
_FINEST = 0.002  # of a budget, which is well inside the Monte-Carlo margin
_MOST_EXACT = 1000  # arms × features, up to which a budget that needs no draws is found to one run
_STEP_WITH_COSTS = 0.25  # of the cheapest run, since other costs need not be multiples of it
_RETUNINGS = 3
_PROBING = 0.1  # the most that is spent on testing the formula, for each unit spent on the design
_PROBED_FLOOR = 0.5  # of an even share; a setting with so much needs no more
_WORTH_RETUNING = 0.03  # a fall in the spending
_MOST_CERTIFIED = 5000  # arms, and targets, for which the certified design is cheap
_HIGHEST_CERTIFIED_RANK = 30


@dataclass(frozen=True, eq=False)
class Guarantee:
    """Whole runs per arm, the shortfall q that they guarantee in noise units, and their weights."""

    counts: Ints
    shortfall: float
    weights: Floats
    allowance: float = 0.0  # what could be spent on them, in cheapest runs
    errors: Errors | None = None
    blocks: Ints | None = None  # the arms over (block, place), for the runs up to one look
    stopping: Stopping | None = None
    field: Field | None = None  # for a plan that counts groups
    limits: tuple["Guarantee", ...] = ()  # those of the same blocks, for other outcomes

    @property
    def budget(self) -> int:
        """The number of runs."""
        return int(self.counts.sum())


class BudgetSearch:
    """Guarantees for one linear planning problem, with its runs in this ``layout``.

    Weights are found for one look and one block. Under any other layout they are `arranged`.
    """

    def __init__(self, planning: PlanningProblem, shortfall: Shortfall, layout: Layout) -> None:
        problem, costs = planning.problem, planning.costs
        self._problem, self._made, self._seed = problem, planning.made.earlier, planning.seed
        self.shortfall, self._rank = shortfall, shortfall.variances.rank
        self._cheapest = None if costs is None else float(costs.min())
        self._costs = np.ones(problem.n_arms) if costs is None else costs / costs.min()
        self._costs_differ = bool(self._costs.max() > 1)
        self._step: float = _STEP_WITH_COSTS if self._costs_differ else 1  # of an allowance
        self._step *= layout.looks * (layout.size or 1)
        self._layout = layout
        self._boundaries = boundaries_for(planning, self._rank, layout.looks)
        self._draws = (self._boundaries or shortfall).draws
        self._blocks: dict[bytes, Ints] = {}
        self._rounded: dict[tuple[bytes, float], Ints] = {}

    def spent(self, found: Guarantee) -> float:
        """Its cost, in cheapest runs."""
        return float(found.counts @ self._costs)

    def best_and_uniform(
        self, goal: float | None, budget: float | None, advance: Callable[[], None]
    ) -> tuple[Guarantee, Guarantee]:
        """Estimates for the best allocation found, and for equal replication.

        Give ``goal``, the shortfall wanted in noise units, or else ``budget``.
        """
        even = np.full(self._problem.n_arms, 1 / self._problem.n_arms)
        if goal is None:
            allowance = (budget or 0) / (self._cheapest or 1)
            best = uniform = self._at(even, allowance)
        else:
            best = uniform = self._reaching(even, goal)
        # A gain within the draws' own error is no reason to give up equal replication.
        needed = 1 - self._draws.budget_error / 2
        tuned_for = math.inf
        # Beside runs already made, the best shares change with the spending, as it falls.
        for _ in range(_RETUNINGS if self._made and self._costs_differ else 1):
            if not 0 < best.allowance < (1 - _WORTH_RETUNING) * tuned_for:
                break
            for weights in self._optimised(tuned_for := best.allowance, advance):
                best = self._better(best, weights, goal, needed if best is uniform else 1)
        if best.shortfall == math.inf:
            raise self._too_small(budget or 0)
        return best, uniform

    def arranged(self, plain: Guarantee, uniform: Guarantee, goal: float | None) -> Guarantee:
        """For what `best_and_uniform` gave, an estimate at the same ``goal`` or budget."""
        looks, size = self._layout.looks, self._layout.size
        # Equal replication can be balanced exactly, which may be worth more than better weights.
        candidates = [plain.weights] + [uniform.weights] * bool(size and plain is not uniform)
        if goal is not None:
            found = [self._reaching(weights, goal) for weights in candidates]
            return min(found, key=lambda one: (self.spent(one), one.shortfall))
        allowance = (
            plain.allowance if self._costs_differ else plain.budget // self._step * self._step
        )
        found = [self._at(weights, allowance) for weights in candidates]
        if (best := min(found, key=lambda one: one.shortfall)).shortfall == math.inf:
            parts = [f"{looks} looks" if looks > 1 else "", f"blocks of {size}" if size else ""]
            raise NotEstimableError(
                f"budget={amount(plain.allowance * (self._cheapest or 1), '')} is too small to "
                f"compare all the targets with {' and '.join(filter(None, parts))}: the model has "
                f"{self._rank} parameters, which the runs up to each look must estimate."
            )
        return best

    def checked(self, found: Guarantee, goal: float | None) -> Guarantee:
        """The guarantee itself: at the same runs or, for a ``goal``, at the same weights."""
        if goal is None:
            return self._at(found.weights, found.allowance, MONTE_CARLO_RISK)
        step = self._step * self._resolution(found.allowance / self._step)
        centre = found.allowance / step
        spread = max(
            self._draws.budget_error * (centre + self._in_hand(found.weights) / step), 0.25
        )
        return self._least(
            found.weights, goal, step, round(centre), {}, lambda at: risk_at(at, centre, spread)
        )

    def _better(
        self, best: Guarantee, weights: Floats, goal: float | None, bar: float
    ) -> Guarantee:
        """What these weights give, if it needs less than the share ``bar`` of the best's cost."""
        rival = self._at(weights, best.allowance)
        if goal is None:
            return rival if rival.shortfall**2 < bar * best.shortfall**2 else best
        if rival.shortfall >= goal and not self._costs_differ:
            return best
        rival = self._reaching(weights, goal, rival)
        return rival if self.spent(rival) < bar * self.spent(best) else best

    def _optimised(self, allowance: float, advance: Callable[[], None]) -> list[Floats]:
        """Shares of the runs: the certified XY design, where it is cheap, and a search from there.

        Without costs, only the better. With them, rounding may decide which that is.
        """
        problem, costs, rng = self._problem, self._costs, np.random.default_rng([self._seed, 1])
        found, start = [], np.sqrt(costs) / np.sqrt(costs).sum()
        if (
            self._rank <= _HIGHEST_CERTIFIED_RANK
            and max(problem.n_targets, problem.n_arms / 10) <= _MOST_CERTIFIED
        ):
            solve = xy_design if self.shortfall.pairs else minimax_design
            arms = self.shortfall.arms / np.sqrt(costs)[:, None]
            found.append(solve(arms, self.shortfall.rows, tol=1e-3).weights)
            start = 0.2 * start + 0.8 * found[0]
        scale = allowance if self._made else 1
        found.append(AllocationSearch(self.shortfall, costs, scale, rng).minimise(start, advance))
        if is_probed(problem):
            found = [_with_probes(shares, probe_arms(problem)) for shares in found]
        if len(found) > 1:
            found.sort(key=lambda shares: self.shortfall(shares * scale / costs))
        kept = found if self._costs_differ else found[:1]
        return [shares / costs / (shares / costs).sum() for shares in kept]

    def _runs(self, weights: Floats, allowance: float) -> Ints:
        if (key := (weights.tobytes(), allowance)) not in self._rounded:
            if self._costs_differ:
                self._rounded[key] = runs_within(self.shortfall, weights, self._costs, allowance)
            else:  # 0.3 buys three runs at 0.1
                n = int(allowance + min(1e-12 * allowance, 0.5))
                self._rounded[key] = whole_runs(self.shortfall, weights, n)
        return self._rounded[key]

    def _at(self, weights: Floats, allowance: float, risk: float | None = None) -> Guarantee:
        looks, size = self._layout.looks, self._layout.size
        part, blocks = trimmed(self._runs(weights, allowance / looks), weights, size or 1), None
        if size and part.any():
            if (key := part.tobytes()) not in self._blocks:
                self._blocks[key] = self._layout.blocks(self._problem, Batch.from_counts(part))
            blocks = self._blocks[key]
        return self.on(Guarantee(looks * part, math.inf, weights, allowance, blocks=blocks), risk)

    def on(self, runs: Guarantee, risk: float | None) -> Guarantee:
        """What these very runs and blocks guarantee, whichever outcome they were found for."""
        looks = self._layout.looks
        errors = self.shortfall.exact_errors(runs.counts // looks, looks, runs.blocks)
        if errors is None or self._boundaries is None or (looks > 1 and not runs.allowance):
            stopping, shortfall = None, self.shortfall.of_errors(errors, risk)
        else:
            stopping, quantile = self._boundaries(errors.points, risk)
            shortfall = quantile * (errors.scale if risk is None else errors.widest)
        return replace(runs, shortfall=shortfall, errors=errors, stopping=stopping)

    def _reaching(self, weights: Floats, goal: float, tried: Guarantee | None = None) -> Guarantee:
        """An estimate of the least that reaches the goal, from any allocation ``tried`` before."""
        step = self._step
        if tried:
            guess = round(tried.allowance / step)
        else:
            runs = 0 if self._made else max(1, _runs_for(self.shortfall(weights) / goal, 1))
            guess = math.ceil(runs * (weights @ self._costs) / step - 1e-6)
        found = {guess: tried} if tried else {}
        return self._least(weights, goal, step, guess, found, lambda _: None)

    def _least(
        self,
        weights: Floats,
        goal: float,
        step: float,
        guess: int,
        found: dict[int, Guarantee],
        risk: Callable[[int], float | None],
    ) -> Guarantee:
        """The least multiple of ``step`` that reaches the goal, given those ``found`` already."""
        proposals, in_hand = iter(range(_PROPOSALS)), self._in_hand(weights) / step
        is_ladder = risk(guess) is not None  # whose step is the resolution

        def resolution(steps: int) -> int:
            return 1 if is_ladder else self._resolution(steps, coarseness=3)

        def needed(steps: int) -> int:
            """q falls about as 1/√n."""
            return math.ceil(_runs_for(found[steps].shortfall / goal, steps + in_hand) - in_hand)

        def reaches(steps: int) -> bool:
            # Where single runs are too fine to matter, that rule shows that fewer will not do.
            is_smooth = step * resolution(steps) > self._step * self._costs.max()
            if is_smooth and any(
                steps < needed(at) <= at <= steps + resolution(at) for at in found
            ):
                return False
            if steps not in found:
                found[steps] = self._at(weights, steps * step, risk(steps))
            return found[steps].shortfall <= goal

        def propose(steps: int) -> int | None:
            if steps not in found:
                return steps
            if next(proposals, None) is None or found[steps].shortfall == math.inf:
                return None
            return needed(steps) + resolution(steps) // 2 * (needed(steps) > steps)

        steps = smallest_integer(
            reaches,
            guess=guess,
            least=0 if self._made else 1,
            most=int(MAX_RUNS * min(float(weights @ self._costs), 1e3) / step),
            resolution=resolution,
            propose=propose,
        )
        if steps is None:
            raise ValueError(
                f"That eps needs more than {MAX_RUNS:.0e} runs, given "
                f"{assumed_noise(self._problem)}. Choose a larger one."
            )
        return found[steps]

    def _in_hand(self, weights: Floats) -> float:
        """About what the runs already made would cost."""
        return self._made * float(weights @ self._costs) if self._costs_differ else self._made

    def _resolution(self, steps: float, coarseness: float = 1) -> int:
        """Exact for small budgets, and then to a part of what the draws can tell."""
        if not self._draws.budget_error and self._problem.arms.size <= _MOST_EXACT:
            return 1
        return max(1, int(steps * max(_FINEST, coarseness * self._draws.budget_error / 7)))

    def _too_small(self, budget: float) -> NotEstimableError:
        least: float = self._rank
        if self._cheapest:
            basis = cheapest_basis(self.shortfall.variances.coordinates[0], self._costs)
            least = float(basis @ self._costs) * self._cheapest
        return NotEstimableError(
            f"budget={amount(budget, '')} is too small to compare all the targets: the model has "
            f"{self._rank} parameters, so budget={amount(least, '')} or more works."
            + (" With costs, the budget is what you can spend." if self._cheapest else "")
        )


def too_small_for_limits(budget: float, detail: str) -> NotEstimableError:
    """``detail`` follows "the limits"."""
    return NotEstimableError(
        f"budget={amount(budget, '')} is too small for the limits{detail}. Raise it, or widen "
        "require_eps (--require-eps)."
    )


def _with_probes(shares: Floats, arms: Ints) -> Floats:
    """With more for those of some arms that have least, so that a departure can show."""
    most = np.maximum(_PROBED_FLOOR / len(arms) - shares[arms], 0)
    added = np.bincount(arms, np.minimum(filled(shares[arms], _PROBING), most), len(shares))
    return (shares + added) / (1 + added.sum())


def _runs_for(excess: float, runs: float) -> float:
    """The runs that would divide by ``excess`` the shortfall of so many."""
    return runs * min(excess, 1e9) ** 2
