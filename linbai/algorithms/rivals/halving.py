"""Rivals on a fixed budget that keep a set share of the targets after each phase."""

import math
from dataclasses import dataclass

import numpy as np

from designs import Ints
from linbai.algorithms.base import ROUND_TOL, FixedBudget
from linbai.algorithms.halving import FittedHalving, target_rank
from linbai.protocol import Batch, Context, Steps
from theory import Problem
from theory.schedules import ceil_log


@dataclass(frozen=True)
class GSE(FittedHalving):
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
        rank = max(target_rank(problem), 1)
        self._require_budget(len(kept) * rank, f"each of {len(kept)} stages fits {rank} parameters")

        def allocate(survivors: Ints) -> Batch:
            design = context.g_design(problem.targets[survivors], tol=ROUND_TOL)
            batch = context.round(design, self.budget // len(kept))
            return Batch(target_arms[survivors[batch.indices]], batch.counts)

        yield from self._phases(problem, context, kept, allocate, own_span=True)


@dataclass(frozen=True)
class LinearExploration(FittedHalving):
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


def _halves(n_targets: int) -> list[int]:
    return [math.ceil(n_targets / 2**phase) for phase in range(1, ceil_log(n_targets) + 1)]
