"""What TrackConfidence does where its own runs cast doubt on the formula or the noise."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from designs import Floats, largest
from linbai.algorithms.ours.sharpening import (
    MANY_MARGINS,
    needs_a_failing_arm,
    sharpening,
    variances_after,
)
from linbai.inference.risks import Risks
from linbai.inference.wide_intervals import OwnMeanSequences
from linbai.models import Examination, Layout, Runs, TooWideError
from linbai.protocol import Batch
from theory import Answer, Question
from theory.problem import open_arms

_GROWTH, _FAST_GROWTH = 0.15, 0.3  # of the runs so far, in one round
_FAR_OFF = 3.0  # a total risk from which the search will not end soon
_PATIENCE = 4  # times the first round's runs, before which a search never gives up
_STUCK = 0.85  # of a margin's variance; if no runs could take it lower, it is as low as it will be
_MOST_ARMS = 2000  # for which that is found out


@dataclass(frozen=True, eq=False)
class Doubts:
    """The margins of an answer that a wider model leaves open. There may be none."""

    answer: Answer
    left: Risks | None = None
    least_runs: int = 1

    def runs_wanted(self, made: Runs, last_round: int) -> int:
        """For the next round. More runs are unlikely to cure a setting that keeps failing."""
        assert self.left is not None
        growth = _FAST_GROWTH if self.left.total > _FAR_OFF else _GROWTH
        runs = max(math.ceil(growth * (made.made + made.earlier)), self.least_runs)
        return max(min(runs, last_round), 2) if needs_a_failing_arm(self.left, made) else runs

    def batch(self, pulls: int, layout: Layout, costs: Floats | None) -> Batch:
        """Where they are best made."""
        assert self.left is not None
        return sharpening(self.left, pulls, layout, costs=costs)


@dataclass(frozen=True, eq=False)
class Vigilance:
    """``opening`` is the size of the first round, and ``learns`` is as for `batch_fits`."""

    question: Question
    delta: float
    opening: int
    learns: bool

    def without_the_formula(self, found: Examination) -> Doubts:
        """The safest answer under the wider model."""
        risks = Risks.least(found.wide, self.question)
        if not found.problem.misfit.is_free:
            return self._doubts(risks, found)
        left = OwnMeanSequences(found, self.delta).unproved(risks, self.question)
        unrun = int(found.wide.unknown.sum())
        return Doubts(risks.answer, risks.part(left) if left.size else None, max(unrun, 2))

    def about(self, answer: Answer, found: Examination) -> Doubts:
        """A second opinion on an answer that the formula's own test has shown."""
        problem = found.problem
        if problem.misfit.widens and found.can_depart and found.doubts_formula:
            with suppress(TooWideError):  # which refuses only a formula that is refuted
                return self._doubts(Risks.of(found.wide, self.question, answer), found)
        if not (self.learns or problem.family == "poisson" or found.noise.faults):
            return Doubts(answer)
        return self._doubts(Risks.of(found.narrow, self.question, answer), found, jointly=False)

    def _doubts(self, risks: Risks, found: Examination, *, jointly: bool = True) -> Doubts:
        runs, weighed = found.runs, risks
        if not (jointly or found.noise.faults):  # the formula's test has allowed for their number
            weighed = risks.part(np.argsort(-risks.chances)[:3])
        has_dispersion = found.noise.residuals.total.df >= 1 or not found.problem.noise.is_known
        is_unchecked = found.problem.family == "poisson" and not has_dispersion
        growth = (runs.made + runs.earlier) / self.opening
        is_over = weighed.are_small(self.delta, growth) and not is_unchecked
        is_over = is_over or (growth > _PATIENCE and self._is_out_of_reach(risks, runs, growth))
        return Doubts(risks.answer, None if is_over else risks, min(2 * found.problem.rank, 30))

    def _is_out_of_reach(self, risks: Risks, runs: Runs, growth: float) -> bool:
        """Whether the departures of targets that cannot be run are too large by themselves."""
        estimates, count = risks.estimates, risks.estimates.problem.n_arms
        if not estimates.sizes or count > _MOST_ARMS or not estimates.factors.unrunnable().any():
            return False
        risks = risks.part(largest(risks.chances, MANY_MARGINS))
        endless = Batch(open_arms(estimates.problem), min(100 * (runs.made + runs.earlier), 10**12))
        is_stuck = variances_after(risks, endless, Layout()) > _STUCK * risks.errors**2
        return not risks.part(np.flatnonzero(is_stuck)).are_small(self.delta, growth)
