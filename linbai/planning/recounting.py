"""Plan a limit in the main outcome's runs, where it has another unit, as refunds have orders."""

from dataclasses import dataclass, replace
from typing import Self

from linbai.models import Runs
from linbai.planning.problem import PlanningProblem
from linbai.planning.reductions import Reduction, Solver
from linbai.planning.solution import Solution
from linbai.studies.study import Study, reading_of, runs_of
from linbai.support.text import number
from linbai.tables.cells import key
from theory import with_noise


@dataclass(frozen=True)
class Recount(Reduction):
    """One of the plan's runs is ``worth`` so many of this outcome's.

    ``with_pilot``, the runs already made are a pilot's, and so in this outcome's unit.
    """

    worth: float
    with_pilot: bool

    @classmethod
    def of(cls, own: Study, main: Study, *, with_pilot: bool) -> Self | None:
        """By the pilot's rows. None if the two are counted alike."""
        units = {(key(reading_of(it).denominator or ""), it.trials_per_run) for it in (own, main)}
        if len(units) == 1 or not own.has_outcomes:
            return None
        worth = float(runs_of(own).counts.mean() / runs_of(main).counts.mean())
        return None if abs(worth - 1) < 1e-9 else cls(worth, with_pilot)

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        problem, noise, made = planning.problem, planning.problem.noise, planning.made
        assert noise.sd is not None
        noise = replace(noise, sd=noise.sd / self.worth**0.5)  # type: ignore[type-var]
        if self.with_pilot:
            made = self._recounted(made)
        return plainer(replace(planning, problem=with_noise(problem, noise), made=made))

    def describe(self) -> str:
        """What it assumes."""
        return f"It takes each run to give {number(self.worth, 3)} of its own, as in the pilot."

    def _recounted(self, runs: Runs) -> Runs:
        return replace(
            runs,
            counts=runs.counts / self.worth,  # type: ignore[arg-type]
            summary=None if runs.summary is None else runs.summary / self.worth**0.5,
            behind_summary=runs.behind_summary and self._recounted(runs.behind_summary),
        )
