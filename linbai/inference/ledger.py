"""A sequential test's batches, kept in the way that each kind of noise needs."""

from dataclasses import replace

import numpy as np

from linbai.inference.fit import Fit, fit_batch
from linbai.inference.noise import NOISE_SHARE, GroupBounds, Scatter, scatter_of
from linbai.inference.pool import Pool
from linbai.inference.rates import RANGE_SHARE, local_problem, with_cautious_dispersion
from linbai.inference.stopping import LearntNoiseRule, MixtureRule
from linbai.protocol import Observation
from linbai.protocol.messages import part_of
from theory.problem import Problem, altered, noise_groups
from theory.questions.base import Question

_ROUNDING = 1e-13  # of the outcomes' size; a scatter below it is none


class Ledger:
    """For noise that is known. ``problem`` is the linear one by which to rank and to design."""

    def __init__(self, problem: Problem, question: Question, delta: float) -> None:
        self.problem, self.pool = problem, Pool(problem.n_arms)
        self.fits: list[Fit] = []  # each to one batch alone
        self._given, self._question, self._delta = problem, question, delta

    def add(self, batch: Observation) -> None:
        """Take in runs that were all chosen before any of their outcomes was seen."""
        self.pool.add(batch)
        self._enter(batch)

    def rule(self) -> MixtureRule:
        """What weighs the fits."""
        return MixtureRule(self.problem, self._question, self._delta)

    def _enter(self, batch: Observation) -> None:
        self.fits.append(fit_batch(self.problem, batch))


class _UnknownScale(Ledger):
    def __init__(self, problem: Problem, question: Question, delta: float) -> None:
        super().__init__(problem, question, delta)
        self._scatters: list[Scatter] = []

    def _enter(self, batch: Observation) -> None:
        super()._enter(batch)
        squares, df = scatter_of(self.problem, batch, self.fits[-1])
        means, is_given = batch.means[batch.counts > 0], self.problem.noise_sd is not None
        rounding = 1e-6 if is_given else _ROUNDING * np.abs(means).max(initial=0)
        # Repeats that are all alike are too coarse to show the noise. Any given sd stands in, or
        # else the differences between settings, which are the most that could be noise.
        if df and squares <= rounding**2 * df:
            sd = 1.0 if is_given else _widest_range(batch)
            squares = df * sd**2
            if sd <= rounding:  # nothing differs at all, so nothing says how small eps is
                self.fits[-1], df = fit_batch(self.problem, part_of(batch, batch.counts < 0)), 0
        self._scatters.append(Scatter(squares, df))

    def rule(self) -> MixtureRule:
        return LearntNoiseRule(self.problem, self._question, self._delta, self._scatters)


def _widest_range(batch: Observation) -> float:
    """Of the means within one block, so that a shift between blocks plays no part."""
    seen = batch.counts > 0
    blocks = np.zeros(len(seen)) if batch.blocks is None else batch.blocks
    ranges = (np.ptp(batch.means[seen & (blocks == block)]) for block in np.unique(blocks[seen]))
    return float(max(ranges, default=0))


class _EstimatedByGroup(Ledger):
    """Each batch is fitted at the upper bounds on the groups' sds that hold once it is in."""

    def __init__(self, problem: Problem, question: Question, delta: float) -> None:
        super().__init__(problem, question, (1 - NOISE_SHARE) * delta)
        self._bounds = GroupBounds(problem, NOISE_SHARE * delta)

    def _enter(self, batch: Observation) -> None:
        self._bounds.add(batch)
        given, ratios = self._given, self._bounds.ratios
        self.problem = altered(
            given, noise_sd=np.asarray(given.noise_sd) * ratios, _unit=given.noise_unit
        )
        if earlier := batch._earlier:  # whose rows were weighed by the estimates
            rows, rewards = earlier.rows / ratios.max(), earlier.rewards / ratios.max()
            batch = replace(batch, _earlier=earlier._replace(rows=rows, rewards=rewards))
        super()._enter(batch)


class _Rates(Ledger):
    """Every batch is fitted again, at the tangent and the variances that all the data suggest."""

    def __init__(self, problem: Problem, question: Question, delta: float) -> None:
        tail = (
            delta / max(question.ways_to_err(problem.n_targets), 1) / 10
        )  # as far out as it stops
        super().__init__(with_cautious_dispersion(problem, tail), question, delta)
        self.problem = local_problem(self._given, self.pool)
        self._batches: list[Observation] = []

    def _enter(self, batch: Observation) -> None:
        self._batches.append(batch)
        self.problem = local_problem(self._given, self.pool, self._delta)
        self.fits = [fit_batch(self.problem, batch) for batch in self._batches]

    def rule(self) -> MixtureRule:
        return MixtureRule(self.problem, self._question, (1 - RANGE_SHARE) * self._delta)


def open_ledger(problem: Problem, question: Question, delta: float, *, learns: bool) -> Ledger:
    """The ledger for this problem's noise, which is taken as known unless it ``learns``."""
    if problem.family:
        return _Rates(problem, question, delta)
    if not learns:
        return Ledger(problem, question, delta)
    kind = _UnknownScale if noise_groups(problem) is None else _EstimatedByGroup
    return kind(problem, question, delta)
