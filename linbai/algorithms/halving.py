"""Fixed-budget methods that keep a set share of the targets after each phase.

They differ in whom they pull and in how many they keep.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from designs import Design
from designs.checks import Floats, Ints
from designs.whitening import whiten
from linbai.algorithms.base import ROUND_TOL, FixedBudget
from linbai.algorithms.estimation import Fit, Pool
from linbai.protocol import Batch, Context, Observation, Steps
from theory.problem import Problem
from theory.schedules import ceil_log, od_linbai_phases


@dataclass(frozen=True)
class ODLinBAI(FixedBudget):
    """OD-LinBAI (Yang and Tan 2022), by the rules of two third-party implementations.

    With d the rank, there are R = ⌈log2 d⌉ phases of m = (T − min(K, d(d+1)/2) − Σ_{r<R} ⌈d/2ʳ⌉)/R
    pulls. Phase r works in the survivors' span, pulls each ⌈π_i·m⌉ times for their G-optimal
    design π, fits that phase's data, and keeps the best ⌈d/2ʳ⌉.

    The design is reduced to at most d(d+1)/2 + 1 arms, which keeps the budget. For d = 1 there is
    one phase. Every target must be an arm, and no other arm is pulled.
    """

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms = self._measured_targets(problem)
        kept, set_aside = od_linbai_phases(max(_target_rank(problem), 1), problem.n_targets)
        self._require_budget(set_aside + 1, f"it sets {set_aside} pulls aside for rounding")
        per_phase = (self.budget - set_aside) / len(kept)

        def allocate(survivors: Ints) -> Batch:
            weights = _sparse_weights(context.g_design(problem.targets[survivors]))
            return Batch(target_arms[survivors], np.ceil(weights * per_phase * (1 - 1e-12)))

        yield from _phases(problem, context, kept, allocate, own_span=True)


@dataclass(frozen=True)
class GSE(FixedBudget):
    """Generalised successive elimination (Azizi, Kveton and Ghavamzadeh 2022), by their code.

    Each of ⌈log2 K⌉ equal stages pulls the survivors' G-optimal design in their span, fits that
    stage's data, and keeps the better half. Every target must be an arm.
    """

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms, kept = self._measured_targets(problem), _halves(problem.n_targets)
        rank = max(_target_rank(problem), 1)
        self._require_budget(len(kept) * rank, f"each of {len(kept)} stages fits {rank} parameters")

        def allocate(survivors: Ints) -> Batch:
            design = context.g_design(problem.targets[survivors], tol=ROUND_TOL)
            batch = context.round(design, self.budget // len(kept))
            return Batch(target_arms[survivors[batch.indices]], batch.counts)

        yield from _phases(problem, context, kept, allocate, own_span=True)


@dataclass(frozen=True)
class LinearExploration(FixedBudget):
    """LinearExploration (Alieva, Cutkosky and Das 2021), as recalled and not checked against it.

    Each of ⌈log2 K⌉ equal rounds pulls the survivors' XY design over all arms, fits that round's
    data, and keeps the better half.
    """

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        kept, rank = _halves(problem.n_targets), max(problem.rank, 1)
        self._require_budget(len(kept) * rank, f"each of {len(kept)} rounds fits {rank} parameters")

        def allocate(survivors: Ints) -> Batch:
            design = context.xy_design(problem.arms, problem.targets[survivors], tol=ROUND_TOL)
            return context.round(design, self.budget // len(kept))

        yield from _phases(problem, context, kept, allocate, own_span=False)


@dataclass(frozen=True)
class SequentialHalving(FixedBudget):
    """Sequential Halving (Karnin, Koren and Somekh 2013), which ignores the features.

    Each of ⌈log2 K⌉ equal rounds pulls the survivors equally, and keeps the half with the better
    averages in that round. Every target must be an arm.
    """

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms, kept = self._measured_targets(problem), _halves(problem.n_targets)
        least = len(kept) * problem.n_targets
        self._require_budget(least, f"the first of {len(kept)} equal rounds pulls every target")
        survivors = np.arange(problem.n_targets)
        for number, size in enumerate(kept, start=1):
            context.note(round=number, survivors=survivors)
            pulls = self.budget // len(kept) // len(survivors)
            observation = yield Batch(target_arms[survivors], pulls)
            means = observation.means[np.searchsorted(observation.indices, target_arms[survivors])]
            survivors = np.sort(survivors[context.top(means, size)])
        context.recommend(int(survivors[0]))


def _phases(
    problem: Problem,
    context: Context,
    kept: Sequence[int],
    allocate: Callable[[Ints], Batch],
    *,
    own_span: bool,
) -> Steps[None]:
    """In each phase: pull ``allocate(survivors)``, fit, and keep the best so many."""
    survivors, pool = np.arange(problem.n_targets), Pool(problem.n_arms)
    for number, size in enumerate(kept, start=1):
        rows = problem.targets[survivors]
        dimension = whiten(rows).rank if own_span else problem.rank
        context.note(round=number, dimension=dimension, survivors=survivors)
        observation = yield context.decide(partial(allocate, survivors))
        pool.add(observation)
        estimates = _estimates(problem, rows - rows[0], observation, pool)
        survivors = np.sort(survivors[context.top(estimates, size)])
    context.recommend(int(survivors[0]))


def _estimates(problem: Problem, rows: Floats, observation: Observation, pool: Pool) -> Floats:
    """From this phase alone, unless failed runs left it unable to compare the survivors."""
    fit = Fit(problem.arms, observation, problem.noise_sd)
    if observation.failed and not fit.covers(rows).all():
        fit = Fit(problem.arms, pool.observation(), problem.noise_sd)
    return fit.predict(rows)


@lru_cache(maxsize=16)  # every trial starts from the same design
def _sparse_weights(design: Design) -> Floats:
    return design.sparse_weights(1e-5)


def _halves(n_targets: int) -> list[int]:
    return [math.ceil(n_targets / 2**phase) for phase in range(1, ceil_log(n_targets) + 1)]


def _target_rank(problem: Problem) -> int:
    return whiten(problem.targets).rank if problem.has_separate_targets else problem.rank
