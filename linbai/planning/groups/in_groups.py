"""Plan whole replicates in new groups."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from designs import MAX_RUNS, Ints, NotEstimableError, rank_of
from linbai.models import Layout, Runs
from linbai.models.mixed.terms import combined
from linbai.planning.books import Field, Level
from linbai.planning.errors import Errors
from linbai.planning.groups.precision import Counts, Precision
from linbai.planning.groups.request import Request
from linbai.planning.groups.search import Fixed, Search
from linbai.planning.groups.structure import Structure
from linbai.planning.guarantee import Guarantee
from linbai.planning.problem import PlanningProblem
from linbai.planning.reductions import Reduction, Solver
from linbai.planning.solution import MAX_BLOCKED_RUNS, Grouped, Solution
from linbai.support.text import amount, in_words, number
from theory.problem import factors_of

MAX_GROUPINGS = 5
EARLY_SHARE = 0.2  # of δ, for the looks before the last

_SPARSE = 3  # settings for each parameter, past which a replicate is an optimal design


@dataclass(frozen=True, eq=False)
class InGroups(Reduction):
    """``unit`` is the variance, in the problem's noise, of a run that scatters as the pilot's do.

    With ``reuses``, the pilot's groups count beside the new ones.
    """

    structure: Structure
    request: Request
    unit: float
    reuses: bool

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        if len(self.structure.levels) > MAX_GROUPINGS:
            raise ValueError(
                f"There are {len(self.structure.levels)} grouping columns, past the size limit of "
                f"{MAX_GROUPINGS} for a plan."
            )
        if not self.structure.levels:
            raise ValueError(
                "The random terms name only factors of the formula, so a plan has no groups to "
                "count. Take the column that makes the groups out of the formula, and give it as "
                "block= (--block)."
            )
        return _Choice(self, planning, self._replicate(planning, plainer)).solution()

    def _replicate(self, planning: PlanningProblem, plainer: Solver) -> Ints:
        """The arms of one: each setting that matters once or, if they are many, a design."""
        problem, factors = planning.problem, factors_of(planning.problem)
        arms = np.arange(problem.n_arms)
        arms = arms if factors.unrunnable().any() else factors.arms_behind_targets()
        rank, size = rank_of(problem.arms[arms]), len(arms)
        cell = self.structure.size([own.name for own in self.structure.levels if not own.factors])
        if size > max(_SPARSE * rank, cell):
            size = max(2 * rank, cell)
        if planning.budget and planning.costs is None:
            size = min(size, int(planning.budget) // planning.layout.looks)
        if not self.structure.model.problem.family:
            size = max(size, planning.layout.size or 0)
        if not size % len(arms):
            return np.tile(arms, size // len(arms))
        plain = replace(
            planning, eps=None, budget=size, costs=None, layout=Layout(), progress=False
        )
        return np.repeat(np.arange(problem.n_arms), plainer(plain).best.counts)


class _Choice:
    """The counts, for one problem and one replicate."""

    def __init__(self, asked: InGroups, planning: PlanningProblem, arms: Ints) -> None:
        self._asked, self._planning, self._arms = asked, planning, arms
        self._structure, self._looks = asked.structure, planning.layout.looks
        self._in_totals = bool(self._structure.model.problem.family)
        self._settings = factors_of(planning.problem).arms
        small = None if self._in_totals else self._structure.incomplete(len(arms))
        self._levels = [own for own in self._structure.levels if own != small]
        self._small, self._n_small = self._small_blocks(small)
        is_wide = self._structure.model.problem.misfit.is_wide
        delta = planning.delta * (1 - EARLY_SHARE * (self._looks > 1))
        self._precision = Precision(
            replace(planning, delta=delta),
            self._structure,
            self._levels,
            arms,
            small=self._small,
            n_small=self._n_small,
            unit=asked.unit,
            reused=asked.reuses and not is_wide,
        )
        # Two groups are the fewest that show how groups differ.
        least = [1 + (bool(planning.eps) and not own.within) for own in self._levels] + [1]
        least[0] = math.ceil(least[0] / self._looks) * self._looks
        self._search = Search(
            self._precision,
            delta,
            planning.eps,
            planning.budget,
            self._cost,
            self._is_allowed,
            tuple(least),
            self._looks,
        )

    def solution(self) -> Solution:
        planning, search, precision = self._planning, self._search, self._precision
        if self._asked.reuses:
            planning = replace(planning, made=Runs.pilot(math.ceil(self._pilot_runs)))
            if planning.eps and precision.risk(None, planning.eps) <= search.delta:
                return replace(Solution.without_runs(planning), reuses_pilot=True)
        if (counts := search.best(self._fixed | self._kept)) is None:
            raise self._refusal()
        allocation = np.bincount(self._arms, minlength=planning.problem.n_arms) * math.prod(counts)
        (variance, df), unit = precision.variance(counts), planning.problem.noise_unit
        boundary = None
        if self._looks > 1:
            ways = planning.question.ways_to_err(planning.problem.n_targets) * (self._looks - 1)
            boundary = float(-special.ndtri(EARLY_SHARE * planning.delta / ways))
        best = Guarantee(
            allocation,
            precision.eps(counts, search.delta) / unit,
            allocation / allocation.sum(),
            errors=Errors(np.zeros((1, 1)), variance**0.5 / unit, pairs=False),
            boundary=boundary,
            field=self._field(counts),
        )
        grouped = Grouped(
            self._groups(counts),
            math.prod(counts[1:]) if self._levels else counts[0],
            self._group_cost(counts),
            self._trade(counts),
            precision.components,
            variance,
            df,
            self._structure.runs,
        )
        return Solution(planning, best, best, reuses_pilot=self._asked.reuses, grouped=grouped)

    @property
    def _pilot_runs(self) -> float:
        runs = self._structure.runs
        return float(runs.counts.sum()) if self._in_totals else len(runs.counts)

    def _small_blocks(self, small: Level | None) -> tuple[str, int]:
        """The column of any incomplete blocks, and how many make a replicate."""
        size, entries = self._planning.layout.size, len(self._arms)
        if small is None:
            if self._in_totals or not size or size >= entries:
                return "", 1
            taken = {own.name.casefold() for own in self._levels}
            return "subblock" if "block" in taken else "block", math.ceil(entries / size)
        wanted = self._asked.request.counts.get(small.name)
        if wanted and not size and small.within and self._structure.replicates(small.within) == 1:
            if 2 * wanted > entries:
                raise ValueError(
                    f"groups[{small.name!r}] = {wanted} leaves blocks of under two runs, since a "
                    f"replicate has {entries}. Give {entries // 2} or fewer."
                )
            return small.name, wanted
        size = size or self._structure.size([*small.within, small.name])
        return small.name, math.ceil(entries / size)

    def _sets(self, level: Level) -> int:
        """The groups that one complete set of this level takes."""
        names = list(self._structure.grouping.factors)
        held = (self._settings[self._arms, names.index(name)] for name in level.factors)
        return int(combined(held, len(self._arms)).max()) + 1

    @cached_property
    def _sizes(self) -> dict[str, tuple[int, int]]:
        """For each grouping column: its position among the counts, and its groups for each."""
        sizes = {own.name: (at, self._sets(own)) for at, own in enumerate(self._levels)}
        return sizes | ({self._small: (len(self._levels), self._n_small)} if self._small else {})

    @cached_property
    def _fixed(self) -> dict[int, int]:
        """The counts that were given, or that the pilot leaves no choice of."""
        fixed, last = {}, len(self._levels)
        # Without repeats, a group's interaction with the settings hides in the residual.
        if self._levels and (self._pilots_replicates == 1 or self._fills_a_block):
            fixed[last] = 1
        for name, wanted in self._asked.request.counts.items():
            at, each = self._sizes[name]
            step = each * (self._looks if at == 0 else 1)
            if wanted % step:
                why = "the looks must be alike" if not wanted % each else "replicates must be whole"
                raise ValueError(
                    f"groups[{name!r}] must be a multiple of {step}, since {why}. Give "
                    f"{math.ceil(wanted / step) * step}, not {wanted}."
                )
            fixed[at] = wanted // each
        return fixed

    @property
    def _fills_a_block(self) -> bool:
        size = self._planning.layout.size
        return not self._in_totals and size == len(self._arms) and self._is_in_blocks

    @property
    def _is_in_blocks(self) -> bool:
        """Whether the innermost groups are the pilot's fixed blocks."""
        return bool(self._levels) and any(
            self._levels[-1].name in own for own in self._structure.grouping.blocks
        )

    @cached_property
    def _pilots_replicates(self) -> int:
        return self._structure.replicates([own.name for own in self._levels])

    @property
    def _kept(self) -> dict[int, int]:
        """Unless the groups are counted, blocks and a family's rows keep the pilot's size."""
        last, size = len(self._levels), self._planning.layout.size
        if last in self._fixed or self._asked.request.columns or not self._levels:
            return {}
        if not (self._in_totals or self._is_in_blocks):
            return {}
        kept = (
            max(size // len(self._arms), 1) if size and self._in_totals else self._pilots_replicates
        )
        smallest = (*self._search.least[:-1], kept)
        if self._planning.budget and self._cost(smallest) > self._planning.budget:
            return {}
        is_ample = self._planning.eps and self._search.best({**self._fixed, last: kept}) == smallest
        return {0: smallest[0]} if is_ample else {last: kept}

    def _groups(self, counts: Counts) -> dict[str, int]:
        return {name: counts[at] * each for name, (at, each) in self._sizes.items()}

    def _group_cost(self, counts: Counts) -> float:
        total = 0.0
        for name, price in self._asked.request.costs.items():
            (at, each), outer = self._sizes[name], self._structure.closure([name])
            above = (counts[place] for place, own in enumerate(self._levels) if own.name in outer)
            total += price * each * math.prod(counts if at == len(self._levels) else above)
        return total

    @cached_property
    def _replicate_cost(self) -> float:
        costs = self._planning.costs
        return float(len(self._arms) if costs is None else costs[self._arms].sum())

    def _cost(self, counts: Counts) -> float:
        return math.prod(counts) * self._replicate_cost + self._group_cost(counts)

    def _is_allowed(self, counts: Counts) -> bool:
        rows = math.prod(counts[:-1] if self._in_totals else counts) * len(self._arms)
        return rows <= MAX_BLOCKED_RUNS and rows * counts[-1] <= MAX_RUNS

    def _field(self, counts: Counts) -> Field:
        grouping, names = self._structure.grouping, {own.name for own in self._structure.levels}
        is_added = self._small and self._small not in names
        return Field(
            self._levels,
            [counts[0] // self._looks, *counts[1:]],
            self._arms.tolist(),
            self._small,
            self._n_small,
            self._precision.orders(math.prod(counts)).tolist(),
            grouping.terms,
            [*grouping.blocks, *([(self._small,)] if is_added else [])],
            self._structure.whole_plots(self._levels),
            list(grouping.factors),
            self._in_totals,
        )

    def _trade(self, chosen: Counts) -> pd.DataFrame:
        def row(counts: Counts) -> dict[str, float]:
            outer = {own.name: self._groups(counts)[own.name] for own in self._levels[:1]}
            found: dict[str, float] = {**outer, "replicates": math.prod(counts[len(outer) :])}
            found["runs"] = math.prod(counts) * len(self._arms)
            if self._planning.costs is not None:
                found["cost"] = self._cost(counts)
            if self._planning.budget:
                found["eps"] = self._precision.eps(counts, self._search.delta)
            return found

        return pd.DataFrame(map(row, self._search.trade(self._fixed, chosen)))

    def _refusal(self) -> ValueError:
        """Why no counts will do, and some that would."""
        planning, given = self._planning, self._asked.request.counts
        fixed: Fixed = self._fixed
        if planning.eps is None:
            least = self._cost(tuple(fixed.get(*own) for own in enumerate(self._search.least)))
            return NotEstimableError(
                f"budget={amount(planning.budget or 0, '')} is too small to compare all the "
                "targets in these groups, each of which needs whole replicates. The least that "
                f"they cost is {amount(least, '')}, and small blocks need two replicates."
            )
        where = in_words([f"{name}={count}" for name, count in given.items()])
        opening = f"No number of replicates reaches eps={number(planning.eps)} with {where}, since "
        opening += "more runs in the same groups do not average out the groups' own effects."
        for name in given:
            if counts := self._search.fewest(fixed, self._sizes[name][0]):
                runs = math.prod(counts) * len(self._arms)
                return ValueError(
                    f"{opening} It needs at least {self._groups(counts)[name]} levels of {name}, "
                    f"and then {runs:,} runs. With more it needs fewer runs: leave groups "
                    "(--groups) out to see the trade."
                )
        if given and self._search.best({}):
            return ValueError(f"{opening} Give more of each, or leave groups (--groups) out.")
        return ValueError(
            f"That eps needs more than {MAX_BLOCKED_RUNS:,} rows, past the size limit for a plan "
            "in groups. Choose a larger one."
        )
