"""Count the runs already made towards a plan."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from designs import as_vector
from linbai.models import Runs
from linbai.planning.problem import PlanningProblem
from linbai.planning.reductions import Reduction, Solver
from linbai.planning.solution import Solution
from linbai.studies.study import Study, pilot_of


@dataclass(frozen=True, eq=False)
class Reuse(Reduction):
    """``made`` is a count for each arm, or True for the study's own pilot."""

    made: bool | ArrayLike
    study: Study | None

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        runs = self._runs(planning.problem.n_arms)
        if runs.earlier:
            _refuse_looks(planning)
        return replace(plainer(replace(planning, made=runs)), reuses_pilot=self.made is True)

    def _runs(self, n_arms: int) -> Runs:
        if self.made is True:
            if self.study is None:
                raise ValueError(
                    "made=True means a study's pilot. Here, give a count of runs per arm."
                )
            return pilot_of(self.study)
        counts = as_vector("made", self.made, n_arms, "arm")
        if (counts < 0).any() or (counts % 1).any():
            raise ValueError("made must hold whole numbers of runs, from 0 up.")
        return Runs.pilot(int(counts.sum()), range(n_arms), counts, np.zeros(n_arms))


@dataclass(frozen=True, eq=False)
class ReuseGroups(Reduction):
    """A plan that counts groups weighs its pilot itself. This only checks that it may."""

    made: bool | ArrayLike

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        if self.made is not True:
            raise ValueError(
                "A count of runs made does not say which groups they were in. To count the pilot's "
                "own, give made=True (--reuse-pilot)."
            )
        _refuse_looks(planning)
        return plainer(planning)


def _refuse_looks(planning: PlanningProblem) -> None:
    if planning.layout.looks > 1:
        raise ValueError(
            "looks (--looks) cannot go with made (--reuse-pilot), since its boundaries are for "
            "equal parts. Give one of the two, or use screen (--screen)."
        )
