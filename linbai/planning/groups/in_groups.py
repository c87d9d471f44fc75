"""Plan whole replicates in new groups."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from designs import Ints, NotEstimableError, rank_of
from linbai.models import Layout, Runs
from linbai.planning.errors import Errors
from linbai.planning.groups.counting import Counting
from linbai.planning.groups.precision import Counts, Precision
from linbai.planning.groups.request import Request
from linbai.planning.groups.search import Fixed, Search
from linbai.planning.groups.structure import Structure
from linbai.planning.guarantee import Guarantee
from linbai.planning.looks import Stopping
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
        self._counting = Counting(asked.structure, asked.request, planning, arms)
        is_wide = self._structure.model.problem.misfit.is_wide
        delta = planning.delta * (1 - EARLY_SHARE * (self._looks > 1))
        self._precision = Precision(
            replace(planning, delta=delta),
            self._structure,
            self._counting.levels,
            arms,
            small=self._counting.small,
            n_small=self._counting.n_small,
            unit=asked.unit,
            reused=asked.reuses and not is_wide,
        )
        # Two groups are the fewest that show how groups differ.
        least = [1 + (bool(planning.eps) and not own.within) for own in self._counting.levels] + [1]
        least[0] = math.ceil(least[0] / self._looks) * self._looks
        self._search = Search(
            self._precision,
            delta,
            planning.eps,
            planning.budget,
            self._counting.cost,
            self._counting.is_allowed,
            tuple(least),
            self._looks,
        )

    def solution(self) -> Solution:
        planning, search, precision = self._planning, self._search, self._precision
        if self._asked.reuses:
            planning = replace(planning, made=Runs.pilot(math.ceil(self._pilot_runs)))
            if planning.eps and precision.risk(None, planning.eps) <= search.delta:
                return replace(Solution.without_runs(planning), reuses_pilot=True)
        if (counts := search.best(self._counting.fixed | self._kept)) is None:
            raise self._refusal()
        allocation = np.bincount(self._arms, minlength=planning.problem.n_arms) * math.prod(counts)
        (variance, df), unit = precision.variance(counts), planning.problem.noise_unit
        stopping = None
        if self._looks > 1:
            ways = planning.question.ways_to_err(planning.problem.n_targets) * (self._looks - 1)
            boundary = float(-special.ndtri(EARLY_SHARE * planning.delta / ways))
            stopping = Stopping.flat(boundary, self._looks)
        best = Guarantee(
            allocation,
            precision.eps(counts, search.delta) / unit,
            allocation / allocation.sum(),
            errors=Errors(np.zeros((1, 1)), variance**0.5 / unit, pairs=False),
            stopping=stopping,
            field=self._counting.field(counts, precision.orders(math.prod(counts))),
        )
        grouped = Grouped(
            self._counting.groups(counts),
            self._counting.replicates(counts),
            self._counting.group_cost(counts),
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
                found["eps"] = self._precision.eps(counts, self._search.delta)
            return found

        return pd.DataFrame(map(row, self._search.trade(self._counting.fixed, chosen)))

    def _refusal(self) -> ValueError:
        """Why no counts will do, and some that would."""
        planning, given = self._planning, self._asked.request.counts
        fixed: Fixed = self._counting.fixed
        if planning.eps is None:
            least = self._counting.cost(
                tuple(fixed.get(*own) for own in enumerate(self._search.least))
            )
            return NotEstimableError(
                f"budget={amount(planning.budget or 0, '')} is too small to compare all the "
                "targets in these groups, each of which needs whole replicates. The least that "
                f"they cost is {amount(least, '')}, and small blocks need two replicates."
            )
        where = in_words([f"{name}={count}" for name, count in given.items()])
        opening = f"No number of replicates reaches eps={number(planning.eps)} with {where}, since "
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
