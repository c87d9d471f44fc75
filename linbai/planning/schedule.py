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
from theory.instance import Instance
from theory.problem import Problem, is_saturated
from theory.questions.base import Question

_MOST_TRIALS, _LEAST_TRIALS = 2000, 100
_LOOKS_SIMULATED = 8000  # about two seconds, and a standard error of about 1%
_SMALL_PROBLEM = 2000  # arms × features, past which a look costs more


@dataclass(frozen=True, eq=False)
class Schedule:
    """By default, one look and no blocks."""

    looks: int = 1
    boundary: float | None = None  # in the problem's own standard errors
    lead: float = 0.0  # the boundary times the largest standard error at the last look, as a reward
    blocks: Ints | None = None  # the arms over (block, place), up to one look

    @classmethod
    def of(cls, found: Guarantee, looks: int, given: Problem, solved: Problem) -> Self:
        """``solved`` may have been given more noise than ``given``, which the runs will use."""
        if found.boundary is None:
            return cls(blocks=found.blocks)
        raised = 1.0 if given.family else np.max(np.divide(solved.noise_sd, given.noise_sd))  # type: ignore[arg-type]
        lead = found.boundary * found.widest * solved.noise_unit
        return cls(looks, found.boundary * float(raised), lead, found.blocks)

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

    def expected_runs(
        self, truth: Instance, algorithm: Algorithm, question: Question, seed: int, sign: int | None
    ) -> float:
        """By simulation."""
        trials = _LOOKS_SIMULATED / self.looks / max(1, truth.arms.size / _SMALL_PROBLEM)
        if truth.problem.family and not is_saturated(truth.problem):  # each look fits a GLM
            trials = _LEAST_TRIALS
        cell = Trial(truth, algorithm, seed, question=question, sign=sign)
        (outcomes,) = run_cells([cell], int(np.clip(trials, _LEAST_TRIALS, _MOST_TRIALS)))
        return float(np.mean([outcome.samples for outcome in outcomes]))
