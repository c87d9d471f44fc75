"""From a linear planning problem to its runs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from linbai.models import Layout, Runs
from linbai.models.mixed.reml import Components
from linbai.planning.allocation import STEPS
from linbai.planning.guarantee import BudgetSearch, Guarantee
from linbai.planning.problem import PlanningProblem
from linbai.planning.shortfall import Shortfall
from linbai.support.progress import stages
from theory import Answer, Shortlist

MAX_LOOKS = 100
MAX_BLOCKED_RUNS = 1_000_000

_CHECK = 20  # steps of the search that take about as long as checking its result


class Screening(NamedTuple):
    """What the pilot leaves, and any answer that it already confirms to within eps."""

    shortlist: Shortlist
    confirmed: Answer | None


class Grouped(NamedTuple):
    """What a plan that counts groups has chosen, and the pilot that it rests on."""

    groups: dict[str, int]
    replicates: int  # in each outermost group
    cost: float  # of the groups, beside that of the runs
    trade: pd.DataFrame
    components: Components
    variance: float  # of the least precise comparison
    df: float
    pilot: Runs


@dataclass(frozen=True, eq=False)
class Solution:
    """The guarantee, what it is compared with, and what the reductions have added."""

    solved: PlanningProblem  # after every reduction
    best: Guarantee
    plain: Guarantee  # with one look and one block; for a given budget, only an estimate
    saving: float = 0.0  # an estimate of the share of equal replication's cost that it saves
    raised: float = 1.0  # the sd planned for, over the one by which the runs will be judged
    assumption: str = ""
    screening: Screening | None = None
    reuses_pilot: bool = False
    grouped: Grouped | None = None

    @classmethod
    def without_runs(cls, planning: PlanningProblem) -> Self:
        """For a question that is already settled."""
        none = Guarantee(np.zeros(planning.problem.n_arms, dtype=np.int64), 0.0, np.zeros(0))
        return cls(planning, none, none)


def solve(planning: PlanningProblem) -> Solution:
    """Find the least budget and its allocation or, given a budget, the least eps."""
    goal = planning.goal
    with stages("Finding the guaranteed budget", STEPS + 2 * _CHECK, planning.progress) as advance:
        search = BudgetSearch(planning, shortfall := Shortfall(planning), Layout())
        chosen, uniform = search.best_and_uniform(goal, planning.budget, advance)
        layout = planning.layout.suited(chosen.budget, is_given=goal is None)
        # The checking draws must have no say in which guarantee is returned.
        arranges = bool(layout.size or layout.looks > 1) and bool(goal or chosen.budget)
        best = plain = search.checked(chosen, goal) if goal or not arranges else chosen
        for _ in range(_CHECK):
            advance()
        if arranges:
            check_layout(layout, chosen.budget, is_given=goal is None)
            in_parts = BudgetSearch(planning, shortfall, layout)
            best = in_parts.checked(in_parts.arranged(chosen, uniform, goal), goal)
    if goal is None and uniform.shortfall:
        saving = 1 - (chosen.shortfall / uniform.shortfall) ** 2
    else:
        saving = 1 - search.spent(chosen) / search.spent(uniform) if uniform.budget else 0.0
    return Solution(planning, best, plain, saving)


def check_layout(layout: Layout, runs: int, *, is_given: bool) -> None:
    """Refuse a layout that does not suit so many runs: the budget given, or else that found."""
    if layout.looks > max(runs, 1):
        needs = "the budget has" if is_given else "a plan with one look needs"
        raise ValueError(
            f"There are more looks ({layout.looks:,}) than runs: {needs} {runs:,}. Give fewer."
        )
    if layout.looks > MAX_LOOKS:
        raise ValueError(f"looks={layout.looks:,} is past the size limit of {MAX_LOOKS}.")
    if layout.size and max(runs, layout.size * layout.looks) > MAX_BLOCKED_RUNS:
        raise ValueError(
            f"This plan has over {MAX_BLOCKED_RUNS:,} runs, past the size limit for blocks. "
            "Choose a larger eps, or smaller blocks."
        )
