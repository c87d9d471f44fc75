"""Plan a limit in the main outcome's runs, where it has another unit, as refunds have orders.

The method is in docs/mathematics/planned-limits.md.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from designs import Floats
from linbai.models import Runs
from linbai.planning.problem import PlanningProblem
from linbai.planning.reductions import Reduction, Solver
from linbai.planning.solution import Solution
from linbai.studies.study import Study, reading_of, runs_of
from linbai.support.text import number
from linbai.tables.cells import key
from theory import with_noise


@dataclass(frozen=True, eq=False)
class Recount(Reduction):
    """At each arm, one of the plan's runs is ``worth`` so many of this outcome's.

    With ``with_pilot``, the runs already made are a pilot's, and so in this outcome's unit.
    """

    worth: Floats
    with_pilot: bool
    assumption: str

    @classmethod
    def of(cls, own: Study, main: Study, *, with_pilot: bool) -> Self | None:
        """By the pilot's totals. None if the two are counted alike."""
        units = {(key(reading_of(it).denominator or ""), it.trials_per_run) for it in (own, main)}
        if len(units) == 1:
            return None
        out_of, count = reading_of(own).denominator, own.problem.n_arms
        if not (own.has_outcomes and main.has_outcomes):
            if out_of:
                raise ValueError(
                    f"A plan needs a pilot to tell how many {out_of} its runs will bring. Give "
                    "rough totals, or use TrackConfidence ('linbai start --confidence')."
                )
            words = "It takes that noise to be one trial's, and to average out over a row."
            return cls(np.ones(count), with_pilot, words)
        if out_of:
            worth = _ratios(runs_of(own), runs_of(main), count)
        else:  # an average, whose rows will have one size at every setting
            worth = np.full(count, runs_of(own).counts.mean() / runs_of(main).counts.mean())
        if np.allclose(worth, 1, rtol=1e-9, atol=0):
            return None
        span = " to ".join(dict.fromkeys(number(end, 3) for end in (worth.min(), worth.max())))
        words = f"It takes each run to give {span} {out_of or 'rows'}, as in the pilot."
        return cls(worth, with_pilot, words)

    def solve(self, planning: PlanningProblem, plainer: Solver) -> Solution:
        noise, made = planning.problem.noise, planning.made
        assert noise.sd is not None
        roots = np.sqrt(self.worth) if np.ptp(self.worth) else float(self.worth[0]) ** 0.5
        problem = with_noise(planning.problem, replace(noise, sd=noise.sd / roots))  # type: ignore[type-var]
        if self.with_pilot:
            made = self._recounted(made, problem.noise_unit / planning.problem.noise_unit)
        # The looks will not hold equal shares of this outcome's runs.
        return plainer(replace(planning, problem=problem, made=made, may_drift=True))

    def _recounted(self, runs: Runs, unit_ratio: float) -> Runs:
        return replace(
            runs,
            counts=runs.counts / self.worth[runs.indices],  # type: ignore[arg-type]
            summary=None if runs.summary is None else runs.summary * unit_ratio,
            behind_summary=runs.behind_summary and self._recounted(runs.behind_summary, unit_ratio),
        )


def _ratios(own: Runs, main: Runs, count: int) -> Floats:
    """Each arm's ratio of totals. One that brought nothing is given half of the smallest row, and
    one that was not run has the least of the others.
    """
    size = max(count, own.indices.max() + 1, main.indices.max() + 1)
    brought, run = own.totals(size)[0], main.totals(size)[0]
    brought = np.maximum(brought, own.with_results().counts.min() / 2)
    ratios = brought[run > 0] / run[run > 0]
    found = np.full(size, ratios.min())
    found[run > 0] = ratios
    return found[:count]
