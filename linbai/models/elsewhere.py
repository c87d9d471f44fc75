"""A reused pilot's runs at settings that can no longer be run."""

from dataclasses import replace

import numpy as np

from linbai.models.runs import Elsewhere, Runs
from theory import Problem, run_scales
from theory.problem import factors_of, with_more_arms


def as_entries(problem: Problem, runs: Runs, earlier: int, n_arms: int) -> Runs:
    """A pilot of these entries, for an experiment that has only the first ``n_arms``."""
    own, rest = (runs.part(side) for side in (runs.indices < n_arms, runs.indices >= n_arms))
    pilot = Runs.pilot(earlier, own.indices, own.counts, own.sums)
    if not len(rest.indices):
        return pilot
    rows, levels = problem.arms[rest.indices], factors_of(problem).arms[rest.indices]
    return replace(pilot, elsewhere=Elsewhere(rows, levels, rest.counts * 1.0, rest.sums))


def with_elsewhere(problem: Problem, runs: Runs) -> tuple[Problem, Runs]:
    """For a fit: those settings as further arms, as noisy as the noisiest, and all the runs."""
    if (rest := runs.elsewhere) is None:
        return problem, runs
    levels, first, which = np.unique(rest.levels, True, True, axis=0)
    wider = with_more_arms(problem, rest.rows[first], levels, int(run_scales(problem).argmin()))
    entries = Runs.pilot(0, problem.n_arms + which.ravel(), rest.counts, rest.sums)
    return wider, Runs.of(entries, replace(runs, elsewhere=None))
