"""Guarantees for runs that come in blocks, or in equal parts with a look after each."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orthogonal_procrustes

from designs import (
    Floats,
    Ints,
    NotEstimableError,
    Variances,
    arrange_in_blocks,
    as_count,
    rank_of,
)
from linbai.algorithms.batching import check_free_shifts
from linbai.inference.rows import weighted_rows
from linbai.planning.errors import Errors
from linbai.planning.guarantee import Guarantee, Search
from linbai.planning.looks import Boundaries
from linbai.planning.rounding import trimmed
from linbai.planning.stage import Stage
from linbai.protocol import Batch, Observation
from linbai.support.text import amount
from theory.problem import Problem, altered
from theory.questions.base import Question

MAX_LOOKS = 100
MAX_BLOCKED_RUNS = 1_000_000


@dataclass(frozen=True)
class Arrangement:
    """`plan`'s ``looks`` and ``block_size``."""

    looks: int = 1
    block_size: int | None = None

    def __post_init__(self) -> None:
        size = self.block_size
        vars(self).update(
            looks=as_count("looks", self.looks),
            block_size=None if size is None else as_count("block_size", size),
        )
        if size == 1:
            raise ValueError(
                "A block of one run is too small to compare anything, since each block has an "
                "effect of its own. Give a block_size of 2 or more."
            )

    def check(self, problem: Problem, question: Question, runs_made: int) -> None:
        """Refuse what it cannot go with."""
        if self.looks > 1 and runs_made:
            raise ValueError(
                "looks (--looks) cannot go with made (--reuse-pilot), since its boundaries are for "
                "equal parts. Give one of the two, or use screen (--screen)."
            )
        if self.block_size:
            check_free_shifts(problem, question, "block_size (--block-size)")


class ArrangedSearch(Search):
    """It finds the weights as if there were no looks and one block, and then arranges them."""

    def __init__(
        self,
        stage: Stage,
        prior: Floats,
        made: int,
        seed: int,
        costs: Floats | None,
        arrangement: Arrangement,
    ) -> None:
        self._arrangement, self._is_arranging = arrangement, False
        problem = stage.problem
        arms = np.pad(problem.arms, [(0, 0), (0, 1)], constant_values=1)
        if arrangement.block_size and rank_of(arms) > problem.rank:  # blocks make the level free
            targets, prior = (np.pad(rows, [(0, 0), (0, 1)]) for rows in (problem.targets, prior))
            stage = stage._replace(
                problem=altered(problem, arms=arms, targets=targets, rank=rank_of(arms))
            )
        super().__init__(stage, prior, made, seed, costs, in_blocks=bool(arrangement.block_size))
        self._stage = stage
        self._boundaries: Boundaries | None = None
        self._blocks: dict[bytes, Ints] = {}

    def arranged(self, plain: Guarantee, uniform: Guarantee, goal: float | None) -> Guarantee:
        """For what `best_and_uniform` gave, an estimate at the same ``goal`` or budget."""
        looks, size = self._arrangement.looks, self._arrangement.block_size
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
            self._boundaries = Boundaries(self._stage, looks, self.shortfall.estimates, self._seed)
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
                f"{' and '.join(parts)}: the model has {self._stage.problem.rank} parameters, "
                "which the runs up to each look must estimate."
            )
        return best

    def _at(self, weights: Floats, allowance: float, risk: float | None = None) -> Guarantee:
        looks, size = self._arrangement.looks, self._arrangement.block_size
        if not (self._is_arranging and allowance):
            return super()._at(weights, allowance, risk)
        part, blocks = trimmed(self._runs(weights, allowance / looks), weights, size or 1), None
        if size and part.any():
            if (key := part.tobytes()) not in self._blocks:
                self._blocks[key] = arrange_in_blocks(self._problem.arms, part, size)
            blocks = self._blocks[key]
            errors = self._aligned(self._errors_within(blocks, looks), part)
        else:
            errors = self.shortfall.errors(looks * part.astype(float))
        if errors is None or self._boundaries is None:
            boundary, shortfall = None, self.shortfall.of_errors(errors, risk)
        else:
            boundary, quantile = self._boundaries(errors.points, risk)
            shortfall = quantile * (errors.scale if risk is None else errors.widest)
        return Guarantee(looks * part, shortfall, weights, allowance, errors, blocks, boundary)

    def _aligned(self, errors: Errors | None, counts: Ints) -> Errors | None:
        """Turned to match those of the same runs without blocks. The same draws then serve both,
        so that the cost of the blocks is not blurred by simulation error.
        """
        plain = self.shortfall.errors(counts.astype(float))
        if errors is None or plain is None or errors.points.shape[1] > plain.points.shape[1]:
            return errors
        points = np.pad(
            errors.points, [(0, 0), (0, plain.points.shape[1] - errors.points.shape[1])]
        )
        return replace(errors, points=points @ orthogonal_procrustes(points, plain.points)[0])

    def _errors_within(self, blocks: Ints, looks: int) -> Errors | None:
        """For the very fit that will be made."""
        runs = Batch(blocks.ravel(), looks, blocks=np.arange(blocks.size) // blocks.shape[1])
        seen = Observation(runs.indices, runs.counts, 0.0 * runs.counts, blocks=runs.blocks)
        rows, weights, _ = weighted_rows(self._problem, seen)
        made = np.vstack([rows * np.sqrt(weights)[:, None], self._prior])
        shortfall, arms = self.shortfall, self._problem.arms
        variances = Variances(arms, shortfall.rows, pairs=shortfall.pairs, made=made)
        return Errors.of(variances.points(np.zeros(len(arms))), pairs=shortfall.pairs)
