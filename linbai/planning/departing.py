"""Plan for means that need not follow the formula.

The method is in docs/mathematics/wider-model.md.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from designs import MAX_RUNS, Floats, Ints, NotEstimableError
from linbai.models import Layout, Runs, WideEstimates
from linbai.models.wider.cells import Cells
from linbai.models.wider.entries import Entries
from linbai.models.wider.kriging import Kriged, OwnMeans, check_width
from linbai.models.wider.own_means import MAX_COLUMNS, SMALL, with_own_means
from linbai.planning.guarantee import Guarantee
from linbai.planning.looks import Stopping
from linbai.planning.problem import PlanningProblem
from linbai.planning.reductions import Reduction, Solver
from linbai.planning.solution import Solution
from linbai.support.text import amount, number
from theory import run_scales
from theory.problem import factors_of, restricted
from theory.search import smallest_integer

_SAMPLED = 300  # targets whose errors stand for the rest, under even runs


@dataclass(frozen=True, eq=False)
class Depart(Reduction):
    """Take the cheaper of two plans. One gives every setting a mean of its own. The other spreads
    the runs evenly, and lets the formula tell what the size of the departures leaves it to.
    That needs runs which are ``independent``.
    """

    independent: bool = True

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        factors = factors_of(planning.problem)
        is_plain = self.independent and planning.layout == Layout()
        arms = np.arange(planning.problem.n_arms)
        can_be_run, has_sizes = not factors.unrunnable().any(), planning.problem.misfit.pilot_sizes
        if can_be_run and not (planning.made.earlier or planning.shares_layout):
            arms = factors.arms_behind_targets()
        can_spread = is_plain and (has_sizes or factors.target_arms is not None)
        found = []
        if can_be_run and len(arms) <= (SMALL if can_spread else MAX_COLUMNS):
            with suppress(*([NotEstimableError] if can_spread and has_sizes else [])):
                found.append(_by_own_means(planning, arms, plainer))
        if can_spread and (has_sizes or not found):
            found.append(_Evenly(planning, arms).solution())
        if not found:
            raise ValueError(
                "Without an exact formula, a plan with looks, groups or a family needs targets "
                f"that can be run, at no more than {MAX_COLUMNS:,} settings. Screen them first "
                "(--screen), or add the targets to the candidates."
            )
        costs = np.ones(planning.problem.n_arms) if planning.costs is None else planning.costs
        if planning.eps is None:
            return min(found, key=lambda one: one.best.shortfall)
        return min(found, key=lambda one: float(one.best.counts @ costs))


def _by_own_means(planning: PlanningProblem, arms: Ints, plainer: Solver) -> Solution:
    whole, made = planning.problem, planning.made
    if made.summary is not None:
        cells = Entries(whole, made).cells()
        rows = cells.times(np.eye(whole.n_arms)[cells.arms])
        made = Runs.pilot(made.earlier, summary=np.pad(rows, [(0, 0), (0, 1)]))
    problem = whole
    if len(arms) < whole.n_arms:
        problem = restricted(whole, arms, np.arange(whole.n_targets))
    costs = None if planning.costs is None else planning.costs[arms]
    found = plainer(replace(planning, problem=with_own_means(problem), costs=costs, made=made))

    def in_whole(own: Guarantee) -> Guarantee:
        counts, weights = (
            np.bincount(arms, part, whole.n_arms) for part in (own.counts, own.weights)
        )
        blocks = None if own.blocks is None else arms[own.blocks]
        field = own.field and replace(own.field, arms=arms[own.field.arms].tolist())
        runs = counts.astype(np.int64)
        return replace(own, counts=runs, weights=weights * 1.0, blocks=blocks, field=field)

    return replace(found, solved=planning, best=in_whole(found.best), plain=in_whole(found.plain))


class _Evenly:
    """Runs at some ``arms`` in proportion to their variances, under a union bound."""

    def __init__(self, planning: PlanningProblem, arms: Ints) -> None:
        self._planning, problem = planning, planning.problem
        self._worth, self._weights = run_scales(problem) ** 2, np.zeros(problem.n_arms)
        self._weights[arms] = 1 / self._worth[arms] / np.sum(1 / self._worth[arms])
        self._made = Entries(problem, planning.made).cells() if planning.made.earlier else None
        self._order = np.random.default_rng([planning.seed, 7]).permutation(problem.n_arms)
        tail = planning.delta / planning.question.ways_to_err(problem.n_targets)
        critical = partial(
            problem.noise.critical, at_once=None if problem.misfit.pilot_sizes else 2
        )
        self._critical, self._stopping = critical(tail), None
        if planning.question.is_a_test:
            self._stopping = Stopping((self._critical,), (miss := critical(1 - planning.power),))
            self._critical += miss
        self._found: dict[int, float] = {}

    def solution(self) -> Solution:
        planning = self._planning
        runs = self._affordable() if planning.eps is None else self._enough(planning.eps)
        if (shortfall := self._shortfall(runs)) == math.inf:
            raise NotEstimableError(
                f"budget={amount(planning.budget or 0, '')} is too small to compare all the "
                "targets, since the formula is not taken as exact. Give a larger one, or use "
                "TrackBudget ('linbai start --budget')."
            )
        best = Guarantee(self._counts(runs), shortfall, self._weights, stopping=self._stopping)
        return Solution(planning, best, best)

    def _counts(self, runs: int) -> Ints:
        shares = self._weights * runs
        counts = np.floor(shares).astype(np.int64)
        behind = np.argsort((counts - shares)[self._order].round(9), kind="stable")
        counts[self._order[behind[: runs - counts.sum()]]] += 1
        return counts

    def _affordable(self) -> int:
        costs, budget = self._planning.costs, self._planning.budget or 0
        if costs is None:
            return int(budget)
        runs = int(budget / (self._weights @ costs))
        while (excess := self._counts(runs) @ costs - budget) > 0:
            runs -= math.ceil(excess / costs.max())
        return runs

    def _enough(self, eps: float) -> int:
        problem = self._planning.problem
        goal, each = eps / problem.noise_unit, float(np.sum((self._weights > 0) / self._worth))
        if factors_of(problem).unrunnable().any() and (least := self._shortfall(10**12)) >= goal:
            raise ValueError(
                "The data refute the formula, and some targets cannot be run, so no runs can "
                f"measure their departures from it. No plan reaches an eps below "
                f"{number(least * problem.noise_unit, 3)}. Choose a larger one, or add those "
                "targets to the candidates."
            )

        def propose(runs: int) -> int | None:  # the shortfall falls about as 1/√n
            ratio = min(self._shortfall(runs) / goal, 1e6) ** 2
            return round(runs * ratio * 1.005) if len(self._found) < 3 else None

        runs = smallest_integer(
            lambda runs: self._shortfall(runs) <= goal,
            guess=int(np.clip(2 * each * (self._critical / goal) ** 2, 1, MAX_RUNS)),
            least=0 if self._made else 1,
            resolution=lambda runs: 1 + runs // 25,
            propose=propose,
        )
        if runs is None:
            raise ValueError(f"That eps needs more than {MAX_RUNS:.0e} runs. Choose a larger one.")
        return runs

    def _shortfall(self, runs: int) -> float:
        if runs not in self._found:
            estimates = self._estimates(self._counts(runs))
            variances = estimates.marginals.variances
            widest = math.sqrt(variances.max())
            if self._planning.question.relative:
                widest = estimates.lead_errors(np.argsort(-variances)[:_SAMPLED]).max()
            shortfall = self._critical * widest / estimates.unit
            self._found[runs] = math.inf if estimates.unknown.any() else float(shortfall)
        return self._found[runs]

    def _estimates(self, counts: Ints) -> WideEstimates:
        problem, arms = self._planning.problem, np.flatnonzero(counts)
        root: Floats = np.sqrt(counts * self._worth)[arms]
        cells, unit = Cells(arms, root, 0 * root), problem.noise_unit
        cells = cells + self._made if self._made else cells
        if (sizes := problem.misfit.pilot_sizes) is None:
            return OwnMeans(
                problem, unit, 1 / self._worth, math.inf, None, cells, factors_of(problem)
            )
        check_width(len(cells.arms), problem)
        if problem.n_targets > _SAMPLED:
            problem = problem.among(
                np.random.default_rng(0).permutation(problem.n_targets)[:_SAMPLED]
            )
        sizes = sizes.in_unit(unit)
        return Kriged(problem, unit, 1 / self._worth, math.inf, sizes, cells, factors_of(problem))
