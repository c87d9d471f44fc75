"""From what the new runs must answer to those runs."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from designs import Floats, as_vector
from linbai.planning.arranged import ArrangedSearch, Arrangement
from linbai.planning.guarantee import Guarantee, Search
from linbai.planning.rates import at_plausible_rates
from linbai.planning.stage import Stage
from linbai.tables.evidence import earlier_counts
from linbai.tables.study import Study, counts_of, unpack
from theory.problem import Problem, altered


class Goal(NamedTuple):
    """The eps to reach or else the budget to spend, and how to search."""

    eps: float | None
    budget: int | None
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
    """The guarantee, and those with one look and one block, at its weights and at equal ones."""

    stage: Stage  # as it was solved, so always linear
    best: Guarantee
    plain: Guarantee
    uniform: Guarantee
    variance: float = 0.0  # the largest of a margin under the plain guarantee
    assumption: str = ""

    @classmethod
    def without_runs(cls, stage: Stage) -> Self:
        """For a question that is already settled."""
        none = Guarantee(np.zeros(stage.problem.n_arms, dtype=np.int64), 0.0, np.zeros(0))
        return cls(stage, none, none, none)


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
    given = stage, made.information(stage.problem), made.total, goal.seed
    search = Search(*given) if arrangement == Arrangement() else ArrangedSearch(*given, arrangement)
    shortfall = None if goal.eps is None else goal.eps / stage.problem.noise_unit
    plain, uniform = search.best_and_uniform(shortfall, goal.budget, goal.progress)
    best = (
        search.arranged(plain, uniform, shortfall) if isinstance(search, ArrangedSearch) else plain
    )
    variance = search.shortfall.variances.largest(plain.counts.astype(float))
    return Solution(stage, best, plain, uniform, variance)
