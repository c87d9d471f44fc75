"""From what the new runs must answer to those runs."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from designs import Floats, as_vector
from linbai.planning.allocation import STEPS
from linbai.planning.arranged import ArrangedSearch, Arrangement
from linbai.planning.guarantee import Guarantee, Search
from linbai.planning.rates import at_plausible_rates
from linbai.planning.stage import Stage
from linbai.studies.evidence import earlier_counts
from linbai.studies.study import Study, counts_of, unpack
from linbai.support.progress import stages
from theory.problem import Problem, altered

_CHECK = 20  # steps of the search that take about as long as checking its result


class Goal(NamedTuple):
    """The eps to reach or else the budget to spend, and how to search."""

    eps: float | None
    budget: float | None  # in runs, or with costs in their unit
    costs: Floats | None
    seed: int
    progress: bool


class RunsMade(NamedTuple):
    """Runs in hand: so many on each arm, or else rows whose Gram matrix is their information."""

    total: int
    per_arm: Floats | None = None
    rows: Floats | None = None

    def information(self, linear: Problem) -> Floats:
        """Such rows, in units of this problem's noise."""
        if self.per_arm is None:
            return linear.arms[:0] if self.rows is None else self.rows
        return (linear.weighted_arms * np.sqrt(self.per_arm)[:, None])[self.per_arm > 0]


class Solution(NamedTuple):
    """The guarantee, and what it is compared with."""

    stage: Stage  # as it was solved, so always linear
    best: Guarantee
    plain: Guarantee  # with one look and one block; for a given budget, only an estimate
    saving: float = 0.0  # an estimate of the share of equal replication's cost that it saves
    assumption: str = ""

    @classmethod
    def without_runs(cls, stage: Stage) -> Self:
        """For a question that is already settled."""
        none = Guarantee(np.zeros(stage.problem.n_arms, dtype=np.int64), 0.0, np.zeros(0))
        return cls(stage, none, none)


def runs_made_of(problem: Problem, study: Study | None, made: bool | ArrayLike) -> RunsMade:
    """From `plan`'s argument."""
    if made is False or made is None:
        return RunsMade(0)
    if made is True:
        if study is None:
            raise ValueError("made=True means a study's pilot. Here, give a count of runs per arm.")
        if counts_of(study):
            runs = earlier_counts(study)[0]
            return RunsMade(int(np.ceil(runs.sum())), per_arm=runs)
        rows = study.pilot_information(new_block=True)
        return RunsMade(len(rows), rows=rows)
    counts = as_vector("made", made, problem.n_arms, "arm")
    if (counts < 0).any() or (counts % 1).any():
        raise ValueError("made must hold whole numbers of runs, from 0 up.")
    return RunsMade(int(counts.sum()), per_arm=counts)


def solve(
    stage: Stage, subject: object, made: RunsMade, arrangement: Arrangement, goal: Goal
) -> Solution:
    """With a family, at the noisiest plausible rates."""
    if not stage.problem.family:
        return _solve_linear(stage, made, arrangement, goal)
    rates = at_plausible_rates(stage, *unpack(subject)[1:])
    found = _solve_linear(rates.stage, made, arrangement, goal)
    runs = found.best.counts + (0 if made.per_arm is None else made.per_arm)
    if (excess := rates.excess(runs, goal.seed)) > 1:
        linear = rates.stage.problem
        raised = altered(linear, noise_sd=np.asarray(linear.noise_sd) * excess**0.5)
        found = _solve_linear(rates.stage._replace(problem=raised), made, arrangement, goal)
    return found._replace(assumption=rates.assumption)


def _solve_linear(stage: Stage, made: RunsMade, arrangement: Arrangement, goal: Goal) -> Solution:
    given = stage, made.information(stage.problem), made.total, goal.seed, goal.costs
    shortfall = None if goal.eps is None else goal.eps / stage.problem.noise_unit
    with stages("Finding the guaranteed budget", STEPS + 2 * _CHECK, goal.progress) as advance:
        is_plain = arrangement == Arrangement()
        search = Search(*given) if is_plain else ArrangedSearch(*given, arrangement)
        chosen, uniform = search.best_and_uniform(shortfall, goal.budget, advance)
        # The checking draws must have no say in which guarantee is returned.
        arranges = not is_plain and bool(shortfall or chosen.budget)
        best = plain = search.checked(chosen, shortfall) if shortfall or not arranges else chosen
        for _ in range(_CHECK):
            advance()
        if isinstance(search, ArrangedSearch) and arranges:
            best = search.checked(search.arranged(chosen, uniform, shortfall), shortfall)
    if shortfall is None and uniform.shortfall:
        return Solution(stage, best, plain, 1 - (chosen.shortfall / uniform.shortfall) ** 2)
    saving = 1 - search.spent(chosen) / search.spent(uniform) if uniform.budget else 0.0
    return Solution(stage, best, plain, saving)
