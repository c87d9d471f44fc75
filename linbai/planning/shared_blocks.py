"""One set of blocks for several outcomes. The proof is in docs/mathematics/planned-limits.md."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from designs import Floats
from linbai.models import Layout
from linbai.planning.draws import MONTE_CARLO_RISK
from linbai.planning.guarantee import BudgetSearch, Guarantee, too_small_for_limits
from linbai.planning.problem import PlanningProblem
from linbai.planning.shortfall import Shortfall
from linbai.planning.solution import Solution, check_layout

_LIMITS_SHARES = (0, 0.2, 0.4, 0.6, 0.8, 1)  # of a budget, that may follow the limits' own weights


def solve_in_blocks(outcomes: Sequence[PlanningProblem]) -> list[Solution]:
    """For the main outcome and then each limit. Every guarantee is for the very blocks found."""
    main, shortfalls = outcomes[0], [Shortfall(own) for own in outcomes]
    plain = [
        BudgetSearch(own, shortfall, Layout()).best_and_uniform(own.goal, own.budget, lambda: None)
        for own, shortfall in zip(outcomes, shortfalls, strict=True)
    ]
    (first, even), *limits = plain
    needed = np.max([own.counts for own, _ in limits], axis=0)
    counts = first.counts if main.budget else np.maximum(first.counts, needed)
    if not counts.any():
        return [Solution.without_runs(own) for own in outcomes]
    layout = main.layout.suited(int(counts.sum()), is_given=bool(main.budget))
    check_layout(layout, int(counts.sum()), is_given=bool(main.budget))
    search = _SharedSearch(outcomes, shortfalls, layout)
    if main.budget:
        found = search.within_budget(search.arranged(first, even, None), needed)
    else:
        start = replace(first, weights=counts / counts.sum())
        found = search.checked(search.arranged(start, even, main.goal), main.goal)
    return [
        Solution(own, best, unblocked)
        for own, best, (unblocked, _) in zip(outcomes, (found, *found.limits), plain, strict=True)
    ]


class _SharedSearch(BudgetSearch):
    """The main outcome's search, in which runs reach its goal only if they reach the limits'."""

    def __init__(
        self, outcomes: Sequence[PlanningProblem], shortfalls: Sequence[Shortfall], layout: Layout
    ) -> None:
        (self._main, *limits), (shortfall, *others) = outcomes, shortfalls
        super().__init__(self._main, shortfall, layout)
        self._limits = [BudgetSearch(*own, layout) for own in zip(limits, others, strict=True)]
        self._goals = [own.goal or math.inf for own in limits]
        self._draws = max(
            (own._draws for own in (self, *self._limits)), key=lambda own: own.budget_error
        )

    def within_budget(self, start: Guarantee, needed: Floats) -> Guarantee:
        """Its spending, moved towards the runs ``needed`` for the limits until those are met."""
        wanted = needed / needed.sum() if needed.any() else start.weights
        for share in _LIMITS_SHARES:
            weights = (1 - share) * start.weights + share * wanted
            found = self._at(weights, start.allowance, MONTE_CARLO_RISK / len(_LIMITS_SHARES))
            if self._excess(found) <= 1 and found.shortfall < math.inf:
                return found
        raise too_small_for_limits(self._main.budget or 0, " in these blocks")

    def _at(self, weights: Floats, allowance: float, risk: float | None = None) -> Guarantee:
        runs = max(int(allowance / (weights @ self._costs)), self._layout.looks)
        check_layout(self._layout, runs, is_given=False)  # before so many are arranged
        found = super()._at(weights, allowance, risk)
        found = replace(found, limits=tuple(own.on(found, risk) for own in self._limits))
        if (goal := self._main.goal) is None:
            return found
        return replace(found, shortfall=max(found.shortfall, goal * self._excess(found)))

    def _excess(self, found: Guarantee) -> float:
        """The largest of the limits' shortfalls, each over its tolerance."""
        return max(own.shortfall / at for own, at in zip(found.limits, self._goals, strict=True))
