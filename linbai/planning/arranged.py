"""Guarantees for runs that come in blocks, or in equal parts with a look after each."""

import math

from designs import Floats, Ints, NotEstimableError
from linbai.models.layout import Layout
from linbai.planning.guarantee import BudgetSearch, Guarantee
from linbai.planning.looks import Boundaries
from linbai.planning.problem import PlanningProblem
from linbai.planning.rounding import trimmed
from linbai.planning.shortfall import Shortfall
from linbai.protocol import Batch
from linbai.support.text import amount

MAX_LOOKS = 100
MAX_BLOCKED_RUNS = 1_000_000


class ArrangedSearch(BudgetSearch):
    """It takes the weights that were found for one look and one block, and arranges their runs."""

    def __init__(self, planning: PlanningProblem, shortfall: Shortfall) -> None:
        super().__init__(planning, shortfall)
        self._layout = layout = planning.layout
        self._step *= layout.looks * (layout.size or 1)
        self._blocks: dict[bytes, Ints] = {}
        self._boundaries = Boundaries(planning, self._rank) if layout.looks > 1 else None
        self._draws = (self._boundaries or shortfall).draws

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
            parts = [f"{looks} looks"] * (looks > 1) + [f"blocks of {size}"] * bool(size)
            raise NotEstimableError(
                f"budget={amount(plain.allowance * (self._cheapest or 1), '')} is too small to "
                "compare all the targets with "
                f"{' and '.join(parts)}: the model has {self._rank} parameters, "
                "which the runs up to each look must estimate."
            )
        return best

    def _at(self, weights: Floats, allowance: float, risk: float | None = None) -> Guarantee:
        looks, size = self._layout.looks, self._layout.size
        if not allowance:
            return super()._at(weights, allowance, risk)
        part, blocks = trimmed(self._runs(weights, allowance / looks), weights, size or 1), None
        if size and part.any():
            if (key := part.tobytes()) not in self._blocks:
                self._blocks[key] = self._layout.blocks(self._problem, Batch.from_counts(part))
            blocks = self._blocks[key]
        errors = self.shortfall.exact_errors(part, looks, blocks)
        if errors is None or self._boundaries is None:
            boundary, shortfall = None, self.shortfall.of_errors(errors, risk)
        else:
            boundary, quantile = self._boundaries(errors.points, risk)
            shortfall = quantile * (errors.scale if risk is None else errors.widest)
        return Guarantee(looks * part, shortfall, weights, allowance, errors, blocks, boundary)


def check_layout(layout: Layout, runs: int, *, is_given: bool) -> None:
    """Refuse a layout that does not suit so many runs: the budget given, or else that found."""
    if layout.looks > max(runs, 1):
        needs = "the budget has" if is_given else "a plan with one look needs"
        raise ValueError(
            f"There are more looks ({layout.looks:,}) than runs: {needs} {runs:,}. Give fewer."
        )
    if layout.looks > MAX_LOOKS:
        raise ValueError(f"looks={layout.looks:,} is past the size limit of {MAX_LOOKS}.")
    if layout.size and max(runs, layout.size * layout.looks) > MAX_BLOCKED_RUNS:
        raise ValueError(
            f"This plan has over {MAX_BLOCKED_RUNS:,} runs, past the size limit for blocks. "
            "Choose a larger eps, or smaller blocks."
        )
