"""When a plan's runs are made: its looks and its blocks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from designs import Ints
from linbai.planning.guarantee import Guarantee
from linbai.protocol import Algorithm
from linbai.simulation.parallel import run_cells
from linbai.simulation.trial import Trial
from linbai.studies.study import with_columns
from theory.instance import Instance
from theory.problem import is_saturated
from theory.questions.base import Question

_MOST_TRIALS, _LEAST_TRIALS = 2000, 100
_LOOKS_SIMULATED = 8000  # about two seconds, and a standard error of about 1%
_SMALL_PROBLEM = 2000  # rows × features, past which a look costs more


@dataclass(frozen=True, eq=False)
class Schedule:
    """By default, one look and no blocks."""

    looks: int = 1
    boundary: float | None = None  # in the problem's own standard errors
    lead: float = 0.0  # the boundary times the largest standard error at the last look, as a reward
    blocks: Ints | None = None  # the arms over (block, place), up to one look

    @classmethod
    def of(cls, found: Guarantee, looks: int, noise_unit: float) -> Self:
        """That of a guarantee with so many looks."""
        if found.boundary is None or found.errors is None:
            return cls(blocks=found.blocks)
        lead = found.boundary * found.errors.widest * noise_unit
        return cls(looks, found.boundary, lead, found.blocks)

    def boundaries(self, budget: int, eps: float) -> pd.DataFrame:
        """See `Plan.boundaries`."""
        looks = np.arange(1, self.looks + 1)
        is_early = looks < self.looks
        leads = np.maximum(self.lead * np.sqrt(self.looks / looks) - eps, 0)
        return pd.DataFrame(
            {
                "look": looks,
                "runs": looks * (budget // self.looks),
                "standard_errors": np.where(is_early, self.boundary or 0.0, 0.0),
                "lead": np.where(is_early, leads, 0.0),
            }
        )

    def shuffled_blocks(self, seed: int) -> Ints | None:
        """Those of every look, in random order within it, and with their runs in random order."""
        if self.blocks is None:
            return None
        rng = np.random.default_rng([seed, 5])
        parts = [rng.permuted(rng.permutation(self.blocks), axis=1) for _ in range(self.looks)]
        return np.vstack(parts)

    def block_table(self, settings: pd.DataFrame, seed: int, *, in_totals: bool) -> pd.DataFrame:
        """See `Plan.block_table`. ``settings`` has a row per arm."""
        if (blocks := self.shuffled_blocks(seed)) is None:
            raise ValueError("This plan has no blocks. For them, give block_size (--block-size).")
        block, order = np.indices(blocks.shape).reshape(2, -1)
        runs = pd.DataFrame({"block": block + 1, "order": order + 1, "arm": blocks.ravel()})
        if in_totals:
            runs = runs.groupby(["block", "arm"]).size().reset_index(name="trials")
        if self.looks > 1:
            runs.insert(0, "look", (runs["block"] - 1) // len(blocks[:: self.looks]) + 1)
        table = with_columns(settings.iloc[runs["arm"]].reset_index(drop=True), **runs)
        return table[[*runs, *table.columns[: settings.shape[1]]]]

    def expected_runs(
        self, truth: Instance, algorithm: Algorithm, question: Question, seed: int, sign: int | None
    ) -> float:
        """By simulation."""
        rows = truth.problem.n_arms if self.blocks is None else self.blocks.size * self.looks
        trials = _LOOKS_SIMULATED / self.looks / max(1, rows * truth.dim / _SMALL_PROBLEM)
        if truth.problem.family and not is_saturated(truth.problem):  # each look fits a GLM
            trials = _LEAST_TRIALS
        cell = Trial(truth, algorithm, seed, question=question, sign=sign)
        (outcomes,) = run_cells([cell], int(np.clip(trials, _LEAST_TRIALS, _MOST_TRIALS)))
        return float(np.mean([outcome.samples for outcome in outcomes]))
