"""Plan whole replicates in new groups."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from designs import Ints, NotEstimableError, rank_of
from linbai.models import Layout, Runs
from linbai.planning.errors import Errors
from linbai.planning.groups.counting import Counting
from linbai.planning.groups.power import Power
from linbai.planning.groups.precision import Counts, Precision
from linbai.planning.groups.request import Request
from linbai.planning.groups.search import Fixed, Search
from linbai.planning.groups.structure import Structure, levels_of
from linbai.planning.guarantee import Guarantee, too_small_for_limits
from linbai.planning.problem import PlanningProblem
from linbai.planning.solution import MAX_BLOCKED_RUNS, Grouped, Solution, solve
from linbai.studies.study import Study, assessment_of, grouping_of
from linbai.support.text import amount, in_words, number
from theory.problem import factors_of

MAX_GROUPINGS = 5

_SPARSE = 3  # settings for each parameter, past which a replicate is an optimal design


@dataclass(frozen=True, eq=False)
class InGroups:
    """For the ``studies`` of the main outcome and of any limits, which share one field.

    With ``reuses``, the pilot's groups count beside the new ones. If it ``is_wary``, every
    grouping column may interact with the settings, and not only those that the request names.
    """

    studies: Sequence[Study]
    request: Request
    reuses: bool
    is_wary: bool

    @cached_property
    def structures(self) -> list[Structure]:
        """A term that one outcome calls for is allowed for in them all."""
        groupings = [own for own in map(grouping_of, self.studies) if own]
        terms = [term for own in groupings for term in own.terms] if len(groupings) > 1 else []
        counted = self.request.columns
        if self.is_wary:
            counted |= {level.name for own in groupings for level in levels_of(own)}
        return [Structure.of(own, counted, terms) for own in self.studies]

    def solve(self, outcomes: Sequence[PlanningProblem]) -> list[Solution]:
        """From each study's linear problem."""
        levels = self.structures[0].levels
        if len(levels) > MAX_GROUPINGS:
            raise ValueError(
                f"There are {len(levels)} grouping columns, past the size limit of "
                f"{MAX_GROUPINGS} for a plan."
            )
        if not levels:
            raise ValueError(
                "The random terms name only factors of the formula, so a plan has no groups to "
                "count. Take the column that makes the groups out of the formula, and give it as "
                "block= (--block)."
            )
        for study, own in zip(self.studies, self.structures, strict=True):
            if not {level.name for level in own.levels} <= {level.name for level in levels}:
                raise ValueError(
                    f"The pilot's {study.outcome} falls into other groups than its "
                    f"{self.studies[0].outcome}, so one field cannot serve both. Name the groups "
                    "(--random), and give misfit='none' (--misfit none)."
                )
        # Runs that can fit the largest model can fit them all.
        fullest = max(range(len(outcomes)), key=lambda at: outcomes[at].problem.rank)
        arms = self._replicate(replace(outcomes[fullest], budget=outcomes[0].budget))
        return _Choice(self, outcomes, arms, fullest).solutions()

    def _replicate(self, planning: PlanningProblem) -> Ints:
        """The arms of one: each setting that matters once or, if they are many, a design."""
        problem, factors = planning.problem, factors_of(planning.problem)
        arms, structure = np.arange(problem.n_arms), self.structures[0]
        arms = arms if factors.unrunnable().any() else factors.arms_behind_targets()
        rank, size = rank_of(problem.arms[arms]), len(arms)
        cell = structure.size([own.name for own in structure.levels if not own.factors])
        if size > max(_SPARSE * rank, cell):
            size = max(2 * rank, cell)
        if planning.budget and planning.costs is None:
            size = min(size, int(planning.budget) // planning.layout.looks)
        if not structure.model.problem.family:
            size = max(size, planning.layout.size or 0)
        if not size % len(arms):
            return np.tile(arms, size // len(arms))
        plain = replace(
            planning, eps=None, budget=size, costs=None, layout=Layout(), progress=False
        )
        return np.repeat(np.arange(problem.n_arms), solve(plain).best.counts)


class _Choice:
    """The counts, for one replicate. The outcome at ``arranging`` splits it into blocks."""

    def __init__(
        self, asked: InGroups, outcomes: Sequence[PlanningProblem], arms: Ints, arranging: int
    ) -> None:
        self._asked, self._outcomes, self._arms = asked, outcomes, arms
        self._planning, self._structure = outcomes[0], asked.structures[0]
        self._counting = Counting(self._structure, asked.request, self._planning, arms)
        first = self._precision_of(arranging, None)
        self._precisions = [
            first if at == arranging else self._precision_of(at, first.orders)
            for at in range(len(outcomes))
        ]
        # Two groups are the fewest that show how groups differ.
        shows = any(own.eps or own.question.is_a_test for own in outcomes)
        least = [1 + (shows and not own.within) for own in self._counting.levels] + [1]
        looks = self._planning.layout.looks
        least[0] = math.ceil(least[0] / looks) * looks
        self._search = Search(
            self._precisions[0],
            self._precisions[1:],
            self._planning.eps,
            self._planning.budget,
            self._counting.cost,
            self._counting.is_allowed,
            tuple(least),
            looks,
        )

    def _precision_of(self, at: int, arrange: Callable[[int], Ints] | None) -> Precision:
        planning, structure = self._outcomes[at], self._asked.structures[at]
        return (Power if planning.question.is_a_test else Precision)(
            planning,
            structure,
            self._counting.levels,
            self._arms,
            small=self._counting.small,
            n_small=self._counting.n_small,
            unit=assessment_of(self._asked.studies[at]).usual_variance,
            reused=self._asked.reuses and not structure.model.problem.misfit.is_wide,
            arrange=arrange,
        )

    def solutions(self) -> list[Solution]:
        outcomes, search, fixed = self._outcomes, self._search, self._counting.fixed
        if self._asked.reuses:
            made = Runs.pilot(math.ceil(self._pilot_runs))
            outcomes = [replace(own, made=made) for own in outcomes]
            if search.eps and all(own.suffices(None) for own in self._precisions):
                return [replace(Solution.without_runs(own), reuses_pilot=True) for own in outcomes]
        counts = search.best(fixed | self._kept) or (search.best(fixed) if search.limits else None)
        if counts is None:
            raise self._refusal()
        trade = self._trade(counts)
        each = zip(outcomes, self._asked.structures, self._precisions, strict=True)
        return [self._solution(*own, counts, trade) for own in each]

    def _solution(
        self,
        planning: PlanningProblem,
        structure: Structure,
        precision: Precision,
        counts: Counts,
        trade: pd.DataFrame,
    ) -> Solution:
        allocation = np.bincount(self._arms, minlength=planning.problem.n_arms) * math.prod(counts)
        (variance, df), unit = precision.variance(counts), planning.problem.noise_unit
        best = Guarantee(
            allocation,
            precision.eps(counts) / unit,
            allocation / allocation.sum(),
            errors=Errors(np.zeros((1, 1)), variance**0.5 / unit, pairs=False),
            stopping=precision.stopping,
            field=self._counting.field(counts, precision.orders(math.prod(counts)), structure),
        )
        grouped = Grouped(
            self._counting.groups(counts),
            self._counting.replicates(counts),
            self._counting.group_cost(counts),
            trade,
            precision.components,
            variance,
            df,
            structure.runs,
        )
        return Solution(planning, best, best, reuses_pilot=self._asked.reuses, grouped=grouped)

    @property
    def _pilot_runs(self) -> float:
        runs = self._structure.runs
        return float(runs.counts.sum()) if self._counting.in_totals else len(runs.counts)

    @property
    def _kept(self) -> dict[int, int]:
        """Unless the groups are counted, blocks and a family's rows keep the pilot's size."""
        last, size = len(self._counting.levels), self._planning.layout.size
        if last in self._counting.fixed or self._asked.request.columns or not self._counting.levels:
            return {}
        if not (self._counting.in_totals or self._counting.is_in_blocks):
            return {}
        kept = (
            max(size // len(self._arms), 1)
            if size and self._counting.in_totals
            else self._counting.pilots_replicates
        )
        smallest = (*self._search.least[:-1], kept)
        if self._planning.budget and self._counting.cost(smallest) > self._planning.budget:
            return {}
        is_ample = (
            self._planning.eps
            and self._search.best({**self._counting.fixed, last: kept}) == smallest
        )
        return {0: smallest[0]} if is_ample else {last: kept}

    def _trade(self, chosen: Counts) -> pd.DataFrame:
        def row(counts: Counts) -> dict[str, float]:
            groups = self._counting.groups(counts)
            found: dict[str, float] = {name: groups[name] for name in self._counting.crossed}
            found["replicates"] = self._counting.replicates(counts)
            found["runs"] = math.prod(counts) * len(self._arms)
            if self._planning.costs is not None:
                found["cost"] = self._counting.cost(counts)
            if self._planning.budget:
                found["eps"] = self._search.precision.eps(counts)
            return found

        return pd.DataFrame(map(row, self._search.trade(self._counting.fixed, chosen)))

    def _refusal(self) -> ValueError:
        """Why no counts will do, and some that would."""
        planning, given = self._planning, self._asked.request.counts
        fixed: Fixed = self._counting.fixed
        if planning.eps is None:
            if replace(self._search, limits=()).best(fixed):
                return too_small_for_limits(planning.budget or 0, " in these groups")
            least = self._counting.cost(
                tuple(fixed.get(*own) for own in enumerate(self._search.least))
            )
            return NotEstimableError(
                f"budget={amount(planning.budget or 0, '')} is too small to compare all the "
                "targets in these groups, each of which needs whole replicates. The least that "
                f"they cost is {amount(least, '')}, and small blocks need two replicates."
            )
        where = in_words([f"{name}={count}" for name, count in given.items()])
        goal = f"{'lift' if planning.question.is_a_test else 'eps'}={number(planning.eps)}"
        goal += " and the limits' tolerances" * bool(self._search.limits)
        opening = f"No number of replicates reaches {goal} with {where}, since "
        opening += "more runs in the same groups do not average out the groups' own effects."
        for name in given:
            if counts := self._search.fewest(fixed, self._counting.sizes[name][0]):
                runs = math.prod(counts) * len(self._arms)
                return ValueError(
                    f"{opening} It needs at least {self._counting.groups(counts)[name]} levels of "
                    f"{name}, and then {runs:,} runs. With more it needs fewer runs: leave groups "
                    "(--groups) out to see the trade."
                )
        if given and self._search.best({}):
            return ValueError(f"{opening} Give more of each, or leave groups (--groups) out.")
        return ValueError(
            f"That eps needs more than {MAX_BLOCKED_RUNS:,} rows, past the size limit for a plan "
            "in groups. Choose a larger one."
        )
