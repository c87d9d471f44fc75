"""Fixed-budget methods that keep a set share of the targets after each phase.

They differ in whom they pull and in how many they keep.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from designs import Design, Floats, Ints, rank_of
from linbai.algorithms.answering import FAIR_RANKING, merits
from linbai.algorithms.base import ROUND_TOL, FixedBudget
from linbai.inference.fit import covers, fit_batch
from linbai.inference.pool import Pool
from linbai.protocol import Batch, Context, Steps
from theory.problem import Problem
from theory.schedules import ceil_log, od_linbai_phases


@dataclass(frozen=True)
class _FittedHalving(FixedBudget):
    """The methods that rank by the model."""

    revision: ClassVar[int] = FAIR_RANKING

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
        survivors, pool = np.arange(problem.n_targets), Pool(problem.n_arms)
        for number, size in enumerate(kept, start=1):
            rows = problem.targets[survivors]
            dimension = rank_of(rows) if own_span else problem.rank
            context.note(round=number, dimension=dimension, survivors=survivors)
            observation = yield context.decide(partial(allocate, survivors))
            pool.add(observation)
            # This phase alone is fitted, unless failed runs left some survivor unknown.
            fit = fit_batch(problem, observation, recurring=True)
            if observation.failed and not covers(fit, rows - rows[0]).all():
                fit = fit_batch(problem, pool.observation())
            estimates = merits(fit, rows, self._rules(context), failed=observation.failed)
            survivors = np.sort(survivors[context.top(estimates, size)])
        context.recommend(int(survivors[0]))


@dataclass(frozen=True)
class ODLinBAI(_FittedHalving):
    """OD-LinBAI (Yang and Tan 2022), by the rules of two third-party implementations.

    With d the rank, there are R = ⌈log2 d⌉ phases of m = (T − min(K, d(d+1)/2) − Σ_{r<R} ⌈d/2ʳ⌉)/R
    pulls. Phase r works in the survivors' span, pulls each ⌈π_i·m⌉ times for their G-optimal
    design π, fits that phase's data, and keeps the best ⌈d/2ʳ⌉.

    The design is reduced to at most d(d+1)/2 + 1 arms, which keeps the budget. For d = 1 there is
    one phase. Every target must be an arm, and no other arm is pulled.

    Parameters
    ----------
    budget : int
        The most pulls.

    References
    ----------
    V. Tan, "Minimax Optimal Fixed-Budget Best Arm Identification in Linear Bandits", a lecture on
    joint work with J. Yang.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = ODLinBAI(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms = self._measured_targets(problem)
        kept, set_aside = od_linbai_phases(max(_target_rank(problem), 1), problem.n_targets)
        self._require_budget(set_aside + 1, f"it sets {set_aside} pulls aside for rounding")
        per_phase = (self.budget - set_aside) / len(kept)

        def allocate(survivors: Ints) -> Batch:
            weights = _sparse_weights(context.g_design(problem.targets[survivors]))
            return Batch(target_arms[survivors], np.ceil(weights * per_phase * (1 - 1e-12)))

        yield from self._phases(problem, context, kept, allocate, own_span=True)


@dataclass(frozen=True)
class GSE(_FittedHalving):
    """Generalised successive elimination (Azizi, Kveton and Ghavamzadeh 2022), by their code.

    Each of ⌈log2 K⌉ equal stages pulls the survivors' G-optimal design in their span, fits that
    stage's data, and keeps the better half. Every target must be an arm.

    Parameters
    ----------
    budget : int
        The most pulls.

    References
    ----------
    M. Azizi, B. Kveton and M. Ghavamzadeh, "Fixed-Budget Best-Arm Identification in Structured
    Bandits", IJCAI 2022.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = GSE(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms, kept = self._measured_targets(problem), _halves(problem.n_targets)
        rank = max(_target_rank(problem), 1)
        self._require_budget(len(kept) * rank, f"each of {len(kept)} stages fits {rank} parameters")

        def allocate(survivors: Ints) -> Batch:
            design = context.g_design(problem.targets[survivors], tol=ROUND_TOL)
            batch = context.round(design, self.budget // len(kept))
            return Batch(target_arms[survivors[batch.indices]], batch.counts)

        yield from self._phases(problem, context, kept, allocate, own_span=True)


@dataclass(frozen=True)
class LinearExploration(_FittedHalving):
    """LinearExploration (Alieva, Cutkosky and Das 2021), as recalled and not checked against it.

    Each of ⌈log2 K⌉ equal rounds pulls the survivors' XY design over all arms, fits that round's
    data, and keeps the better half.

    Parameters
    ----------
    budget : int
        The most pulls.

    References
    ----------
    A. Alieva, A. Cutkosky and A. Das, "Robust Pure Exploration in Linear Bandits with Limited
    Budget", ICML 2021.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = LinearExploration(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        kept, rank = _halves(problem.n_targets), max(problem.rank, 1)
        self._require_budget(len(kept) * rank, f"each of {len(kept)} rounds fits {rank} parameters")

        def allocate(survivors: Ints) -> Batch:
            design = context.xy_design(problem.arms, problem.targets[survivors], tol=ROUND_TOL)
            return context.round(design, self.budget // len(kept))

        yield from self._phases(problem, context, kept, allocate, own_span=False)


@dataclass(frozen=True)
class SequentialHalving(FixedBudget):
    """Sequential Halving (Karnin, Koren and Somekh 2013), which ignores the features.

    Each of ⌈log2 K⌉ equal rounds pulls the survivors equally, and keeps the half with the better
    averages in that round. Every target must be an arm.

    Parameters
    ----------
    budget : int
        The most pulls.

    References
    ----------
    Z. Karnin, T. Koren and O. Somekh, "Almost Optimal Exploration in Multi-Armed Bandits", ICML
    2013.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = SequentialHalving(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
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


@lru_cache(maxsize=16)  # every trial starts from the same design
def _sparse_weights(design: Design) -> Floats:
    return design.sparse_weights(1e-5)


def _halves(n_targets: int) -> list[int]:
    return [math.ceil(n_targets / 2**phase) for phase in range(1, ceil_log(n_targets) + 1)]


def _target_rank(problem: Problem) -> int:
    return rank_of(problem.targets) if problem.has_separate_targets else problem.rank
