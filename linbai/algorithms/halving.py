"""The phases of the fixed-budget methods that keep a set share of the targets after each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from designs import Ints, rank_of
from linbai.algorithms.answering import merits
from linbai.algorithms.base import FixedBudget
from linbai.models import Runs, covers, fit_runs
from linbai.protocol import Batch, Context, Steps
from theory import Problem


@dataclass(frozen=True)
class FittedHalving(FixedBudget):
    """The methods that rank by the model."""

    revision: ClassVar[int] = 2

    def _phases(
        self,
        problem: Problem,
        context: Context,
        kept: Sequence[int],
        allocate: Callable[[Ints], Batch],
        *,
        own_span: bool,
    ) -> Steps[None]:
        """In each phase: pull ``allocate(survivors)``, fit, and keep the best so many."""
        survivors, phases = np.arange(problem.n_targets), []
        for number, size in enumerate(kept, start=1):
            rows = problem.targets[survivors]
            dimension = rank_of(rows) if own_span else problem.rank
            context.note(round=number, dimension=dimension, survivors=survivors)
            observation = yield context.decide(partial(allocate, survivors))
            phases.append(observation)
            # This phase alone is fitted, unless failed runs left some survivor unknown.
            fit = fit_runs(problem, observation, recurring=True)
            if observation.failed and not covers(fit, rows - rows[0]).all():
                fit = fit_runs(problem, Runs.of(*phases))
            estimates = merits(fit, rows, has_gaps=observation.failed > 0)
            survivors = np.sort(survivors[context.top(estimates, size)])
        context.recommend(int(survivors[0]))


def target_rank(problem: Problem) -> int:
    """The dimension of the targets' span."""
    return rank_of(problem.targets) if problem.has_separate_targets else problem.rank
