"""Which runs to follow for each algorithm.

A few have the theorem's own settings and honest rewards. The rest are probes: their settings are
drawn afresh, with B beside one of OPT's thresholds, and their rewards are bent. So a wrong rule
shows on any instance, and not only on one where it would lead to a wrong answer.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from linbai import algorithms
from linbai.protocol import Algorithm
from linbai.verification.steps import fixed_budget, wrappers
from linbai.verification.steps.elimination import LARGEST, Hypotheses, Referee, Standing
from linbai.verification.steps.geometry import Geometry, r
from linbai.verification.steps.recording import FollowedFarEnoughError, Recording
from theory import Instance
from theory.claims.reference import TooCloseToCallError

Substitute = Callable[[Algorithm, Instance], Algorithm]

_HONEST, _PROBES = 3, 12  # runs of an algorithm that takes a few batches
_LONG_PROBES = 2  # of one that takes hundreds
_PROBED_LOOPS = {2: 9, 3: 6, 4: 5}  # by base: enough for B to pass the thresholds of a small model
# A run is left where it cannot be judged further. What came before still counts.
_AS_FAR_AS_IT_CAN_BE_JUDGED = suppress(FollowedFarEnoughError, TooCloseToCallError)


class Auditor:
    """Follows runs on one instance. ``runs`` holds those that it has begun."""

    def __init__(self, instance: Instance, seed: list[int], substitute: Substitute | None) -> None:
        self.instance, self.substitute = instance, substitute
        self.geometry, self.rng = Geometry(instance.problem), np.random.default_rng(seed)
        self.runs: list[Recording] = []

    def gems_c(self, delta: float, n: int, budget: float, proof: Hypotheses) -> None:
        """GEMS-c, or GEMS-m if the proof is for a misspecified model."""
        robust = proof.misspecified
        for probing in _runs(_HONEST, _PROBES):
            zeta = self._zeta(probing)
            with _AS_FAR_AS_IT_CAN_BE_JUDGED:
                if probing:
                    delta, n, budget = self._delta(), self._rounds(), self._selection_budget(zeta)
                kind = algorithms.GEMSm if robust else algorithms.GEMSc
                gems = kind(delta, rounds=n, selection_budget=budget, zeta=zeta)
                referee = self._referee(gems, probing, proof)
                _expect_output(referee.run, referee.gems_c(delta, n, budget, zeta, robust=robust))

    def gems_b(self, total: int, n: int, budget: float, proof: Hypotheses) -> None:
        """GEMS-b. A probe's rounds may be too short for the larger models."""
        for probing in _runs(_HONEST, _PROBES):
            zeta = self._zeta(probing)
            with _AS_FAR_AS_IT_CAN_BE_JUDGED:
                if probing:
                    n, budget = self._rounds(), self._selection_budget(zeta)
                    dims = self.instance.dims
                    edge = r(self._one_of(*dims), zeta) + self._one_of(-1, 0, 1000, 100_000)
                    total = n * math.ceil(max(edge, r(dims[0], zeta))) + n - 1
                gems = algorithms.GEMSb(total, rounds=n, selection_budget=budget, zeta=zeta)
                referee = self._referee(gems, probing, None if probing else proof)
                _expect_output(referee.run, referee.gems_b(total, n, budget, zeta))

    def rage(self, delta: float, proof: Hypotheses) -> None:
        """RAGE, to its end."""
        for probing in _runs(_HONEST, _PROBES):
            delta, zeta = self._delta() if probing else delta, self._zeta(probing)
            with _AS_FAR_AS_IT_CAN_BE_JUDGED:
                referee = self._referee(algorithms.RAGE(delta, zeta=zeta), probing, proof)
                _expect_output(referee.run, referee.rage(delta, zeta))

    def algorithm2(self, delta: float, loops: int, proof: Hypotheses) -> None:
        """With the default base for so many loops, and then with other settings."""
        for number, probing in enumerate(_runs(1, _LONG_PROBES)):
            base, zeta = self._one_of(2, 3, 4) if probing else 4, self._zeta(probing)
            delta, robust = self._delta() if probing else delta, number == _LONG_PROBES
            method = algorithms.AdaptiveGEMS(delta, base=base, misspecified=robust, zeta=zeta)
            with _AS_FAR_AS_IT_CAN_BE_JUDGED:
                referee = self._referee(method, probing, proof)
                last = _PROBED_LOOPS[base] if probing else loops
                wrappers.algorithm2(referee, delta, base, zeta, last, robust=robust)

    def algorithm7(self, delta: float, eps: float, loops: int, proof: Hypotheses) -> None:
        """Algorithm 7, with the default base for so many loops, and then with other settings."""
        for probing in _runs(1, _LONG_PROBES):
            base, zeta = self._one_of(2, 3, 4) if probing else 2, self._zeta(probing)
            delta = self._delta() if probing else delta
            method = algorithms.RobustGEMS(delta, eps=eps, base=base, zeta=zeta)
            with _AS_FAR_AS_IT_CAN_BE_JUDGED:
                referee = self._referee(method, probing, proof)
                last = _PROBED_LOOPS[base] if probing else loops
                wrappers.algorithm7(referee, delta, eps, base, zeta, last)

    def algorithm4(self, budget: int, proof: Hypotheses) -> None:
        """At small budgets, where its grid has gaps, and then at the theorem's."""
        for probing in reversed(_runs(int(budget < LARGEST), _LONG_PROBES)):
            total = int(self.rng.integers(2_000, 200_000)) if probing else budget
            zeta = self._zeta(probing)
            with _AS_FAR_AS_IT_CAN_BE_JUDGED:
                referee = self._referee(algorithms.SelectValidate(total, zeta=zeta), probing, proof)
                wrappers.algorithm4(referee, total, zeta)

    def phased(self, name: str) -> None:
        """A fixed-budget method without model selection, at budgets from tight to ample."""
        follow = {
            "ODLinBAI": fixed_budget.od_linbai,
            "GSE": fixed_budget.gse,
            "LinearExploration": fixed_budget.linear_exploration,
            "SequentialHalving": fixed_budget.sequential_halving,
            "Static": fixed_budget.static,
        }[name]
        count = self.instance.problem.n_targets + self.instance.problem.rank
        enough = 2 * count * count.bit_length()  # for any of them
        for probing in _runs(_HONEST, _PROBES // 2):
            budget = enough * self._one_of(1, 10, 1000) + int(self.rng.integers(enough))
            with _AS_FAR_AS_IT_CAN_BE_JUDGED:
                run = self._referee(getattr(algorithms, name)(budget), probing, None).run
                follow(run, self.geometry, budget)

    def _referee(self, algorithm: Algorithm, probing: bool, proof: Hypotheses | None) -> Referee:
        subject = self.substitute(algorithm, self.instance) if self.substitute else algorithm
        self.runs.append(run := Recording(self.instance, subject, self.rng, probing=probing))
        return Referee(run, self.geometry, proof)

    def _selection_budget(self, zeta: float) -> float:
        """Just above or below g_k(d) for all the targets, or r_d alone."""
        d, side = self._one_of(*self.instance.dims), self._one_of(0.99, 1.01)
        iota = self.geometry.iota(np.arange(self.instance.problem.n_targets), d).high
        return side * max(self._one_of(0, 4, 4, 16, 64, 256) * iota, r(d, zeta))

    def _one_of(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def _zeta(self, probing: bool) -> float:
        return self._one_of(1.0, 0.5, 0.125) if probing else 1.0

    def _delta(self) -> float:
        return self._one_of(0.3, 0.05, 1e-4)

    def _rounds(self) -> int:
        return self._one_of(1, 2, 3, 6)


def _runs(honest: int, probes: int) -> list[bool]:
    return [False] * honest + [True] * probes


def _expect_output(run: Recording, standing: Standing) -> None:
    run.expect_noted("output", standing.survivors, "its last survivors")
    run.expect_end(standing.leaders)
