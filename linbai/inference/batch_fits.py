"""A sequential test's batches, each fitted by itself, and the rule that may weigh them."""

from dataclasses import replace

import numpy as np

from linbai.inference.stopping import LearntNoiseRule, MixtureRule
from linbai.models import Fit, Runs, Scatter, fit_runs, linearised
from linbai.models.scatter import scatter_by_estimate, scatter_of
from linbai.protocol import Observation
from theory import Problem, Question, with_noise
from theory.noise import Bounded
from theory.noise.base import NOISE_SHARE, RANGE_SHARE

_ROUNDING = 1e-13  # of the outcomes' size; a scatter below it is none


class BatchFits:
    """For noise that is taken as known. ``problem`` is the linear one to rank and design by."""

    def __init__(self, problem: Problem, question: Question, delta: float) -> None:
        self.problem, self.runs = problem, Runs.of()
        self.fits: list[Fit] = []
        self._given, self._question, self._delta = problem, question, delta

    def add(self, batch: Observation) -> None:
        """Take in runs that were all chosen before any of their outcomes was seen."""
        self.runs = Runs.of(self.runs, batch)
        self._enter(Runs.of(batch))

    def rule(self) -> MixtureRule:
        """What weighs the fits."""
        return MixtureRule(self.problem, self._question, self._delta)

    def _enter(self, batch: Runs) -> None:
        self.fits.append(fit_runs(self.problem, batch))


class _UnknownScale(BatchFits):
    """Each batch is measured against its own scatter."""

    def __init__(self, problem: Problem, question: Question, delta: float) -> None:
        super().__init__(problem, question, delta)
        self._scatters: list[Scatter] = []

    def _enter(self, batch: Runs) -> None:
        super()._enter(batch)
        if batch.summary is not None:  # its scatter gave the problem any estimate of the noise
            squares = df = self.problem.noise.single_df or 0.0
        else:
            squares, df = scatter_of(self.problem, batch, fit=self.fits[-1])
        batch, is_given = batch.with_results(), self.problem.noise.is_stated
        rounding = 1e-6 if is_given else _ROUNDING * np.abs(batch.means).max(initial=0)
        # Repeats that are all alike are too coarse to show the noise. Any given sd stands in, or
        # else the differences between settings, which are the most that could be noise.
        if df and squares <= rounding**2 * df:
            sd = 1.0 if is_given else _widest_range(batch)
            squares = df * sd**2
            if sd <= rounding:  # nothing differs at all, so nothing says how small eps is
                self.fits[-1], df = fit_runs(self.problem, Runs.of()), 0
        self._scatters.append(Scatter(squares, df))

    def rule(self) -> MixtureRule:
        return LearntNoiseRule(self.problem, self._question, self._delta, self._scatters)


def _widest_range(batch: Runs) -> float:
    """Of the means within one block, so that a shift between blocks plays no part."""
    blocks = 0 * batch.indices if batch.blocks is None else batch.apart_by_batch(batch.blocks)
    return float(max((np.ptp(batch.means[blocks == at]) for at in np.unique(blocks)), default=0))


class _WithinBounds(BatchFits):
    """Each batch is fitted at the upper bounds on the sds that hold once it is in."""

    def __init__(self, problem: Problem, question: Question, delta: float) -> None:
        super().__init__(problem, question, (1 - NOISE_SHARE) * delta)
        self._risk, self._scatter = NOISE_SHARE * delta, np.zeros((2, len(problem.noise.dfs)))
        self._ratios = np.full(problem.n_arms, np.inf)

    def _enter(self, batch: Runs) -> None:
        given = self._given
        self._scatter += scatter_by_estimate(given, batch)
        squares, df = self._scatter
        self._ratios = np.minimum(self._ratios, given.noise.bound(squares, df, self._risk))
        self.problem = with_noise(given, Bounded(self._ratios * given.noise.sd), given.noise_unit)
        if batch.summary is not None:  # whose rows were weighed by the estimates
            batch = replace(batch, summary=batch.summary / self._ratios.max())
        super()._enter(batch)


class _Refitted(BatchFits):
    """Every batch is fitted again, at the tangent and the variances that all the data suggest."""

    def __init__(self, problem: Problem, question: Question, delta: float) -> None:
        # About as far out as the test stops.
        tail = delta / max(question.ways_to_err(problem.n_targets), 1) / 10
        cautious = with_noise(problem, problem.noise.cautious(tail))
        super().__init__(cautious, question, (1 - RANGE_SHARE) * delta)
        self.problem, self._risk = linearised(cautious, self.runs), RANGE_SHARE * delta
        self._batches: list[Runs] = []

    def _enter(self, batch: Runs) -> None:
        self._batches.append(batch)
        self.problem = linearised(self._given, self.runs, self._risk)
        self.fits = [fit_runs(self.problem, batch) for batch in self._batches]


def batch_fits(problem: Problem, question: Question, delta: float, *, learns: bool) -> BatchFits:
    """For this problem's noise, whose size is taken as known unless the test ``learns`` it."""
    if problem.noise.follows_means:
        return _Refitted(problem, question, delta)
    if not learns:
        return BatchFits(problem, question, delta)
    kind = _UnknownScale if problem.noise.has_joint_law else _WithinBounds
    return kind(problem, question, delta)
