"""Guarantees for runs that come in blocks, or in equal parts with a look after each."""

import math
from dataclasses import replace

from designs import Floats, Ints, NotEstimableError
from linbai.planning.guarantee import BudgetSearch, Guarantee
from linbai.planning.looks import Boundaries
from linbai.planning.problem import PlanningProblem
from linbai.planning.rounding import trimmed
from linbai.protocol import Batch
from linbai.support.text import amount

MAX_LOOKS = 100
MAX_BLOCKED_RUNS = 1_000_000


class ArrangedSearch(BudgetSearch):
    """It finds the weights as if there were no looks and one block, and then arranges them."""

    def __init__(self, planning: PlanningProblem) -> None:
        super().__init__(planning)
        self._layout, self._is_arranging = planning.layout, False
        self._boundaries: Boundaries | None = None
        self._blocks: dict[bytes, Ints] = {}

    def arranged(self, plain: Guarantee, uniform: Guarantee, goal: float | None) -> Guarantee:
        """For what `best_and_uniform` gave, an estimate at the same ``goal`` or budget."""
        looks, size = self._layout.looks, self._layout.size
        if looks > max(plain.budget, 1):
            needs = "the budget has" if goal is None else "a plan with one look needs"
            raise ValueError(
                f"There are more looks ({looks:,}) than runs: {needs} {plain.budget:,}. Give fewer."
            )
        if looks > MAX_LOOKS:
            raise ValueError(f"looks={looks:,} is past the size limit of {MAX_LOOKS}.")
        if size and max(plain.budget, size * looks) > MAX_BLOCKED_RUNS:
            raise ValueError(
                f"This plan has over {MAX_BLOCKED_RUNS:,} runs, past the size limit for blocks. "
                "Choose a larger eps, or smaller blocks."
            )
        if looks > 1:
            self._boundaries = Boundaries(replace(self._planning, problem=self._problem))
            self._draws = self._boundaries.draws
        self._step, self._is_arranging = self._step * looks * (size or 1), True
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
            parts = [f"{looks} looks"] * (looks > 1) + [f"blocks of {size}"] * bool(size)
            raise NotEstimableError(
                f"budget={amount(plain.allowance * (self._cheapest or 1), '')} is too small to "
                "compare all the targets with "
                f"{' and '.join(parts)}: the model has {self._problem.rank} parameters, "
                "which the runs up to each look must estimate."
            )
        return best

    def _at(self, weights: Floats, allowance: float, risk: float | None = None) -> Guarantee:
        looks, size = self._layout.looks, self._layout.size
        if not (self._is_arranging and allowance):
            return super()._at(weights, allowance, risk)
        part, blocks = trimmed(self._runs(weights, allowance / looks), weights, size or 1), None
        if size and part.any():
            if (key := part.tobytes()) not in self._blocks:
                self._blocks[key] = self._layout.blocks(self._problem, Batch.from_counts(part))
            blocks = self._blocks[key]
        errors = self._errors(part, looks, blocks)
        if errors is None or self._boundaries is None:
            boundary, shortfall = None, self.shortfall.of_errors(errors, risk)
        else:
            boundary, quantile = self._boundaries(errors.points, risk)
            shortfall = quantile * (errors.scale if risk is None else errors.widest)
        return Guarantee(looks * part, shortfall, weights, allowance, errors, blocks, boundary)
