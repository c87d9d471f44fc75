"""What residuals say of the noise. The proofs are in docs/noise.md."""

import math
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from designs import Floats
from linbai.inference.fit import Fit, fit_batch, standardise
from linbai.inference.rows import weighted_rows
from linbai.inference.separate_noise import group_dfs
from linbai.protocol import Observation
from linbai.protocol.messages import part_of, side_by_side
from theory.problem import Problem, altered, has_unknown_noise, noise_groups, single_df

NOISE_SHARE = 0.2  # of δ, for a bound on the noise, which depends on it only weakly

_BETS = 2.0 ** np.arange(-9, 15)  # the best is about √(log(1/δ)/ν), and far more at a tiny ν
_CANCELLATION = 4 * sys.float_info.epsilon  # of a sum of squares, in taking the mean out of it


class Scatter(NamedTuple):
    """A residual sum of squares, in units of the problem's noise, and its degrees of freedom."""

    squares: float = 0.0
    df: float = 0.0

    @classmethod
    def total(cls, parts: Iterable["Scatter"]) -> "Scatter":
        """Of independent parts."""
        return cls(*map(sum, zip(cls(), *parts, strict=True)))

    @property
    def ratio(self) -> float:
        """The noise sd that it shows, over the problem's own; 0 if it shows none."""
        return math.sqrt(self.squares / self.df) if self.df else 0.0


def scatter_of(
    problem: Problem, observation: Observation, fit: Fit | None = None, *, totals: bool = False
) -> Scatter:
    """The scatter about the observation's own ``fit``. With ``totals``, only that between entries.

    A reused pilot has the scatter that gave the problem its estimate of the noise.
    """
    if observation._earlier and not len(observation.indices):
        return Scatter(df, df) if (df := single_df(problem)) else Scatter()
    fit = fit or fit_batch(problem, observation)
    rows, weights, sums = weighted_rows(problem, observation)
    residuals = sums / weights / problem.noise_unit - standardise(fit, rows)[1]
    seen = observation.counts > 0
    blocks = np.zeros(0) if observation.blocks is None else observation.blocks[seen]
    df = len(rows) - fit.rank - len(np.unique(blocks[blocks >= 0]))
    between = Scatter(float(weights @ residuals**2) if df else 0.0, df)
    if totals or (within := _within_entries(part_of(observation, seen))) is None:
        return between
    sds = problem.outcome_model.at(observation.indices[seen]).sd(within)
    repeats = float(np.sum(observation.counts[seen] - 1))
    return Scatter.total([between, Scatter(float(np.sum(within / sds / sds)), repeats)])


def with_estimated_noise(problem: Problem, batches: list[Observation]) -> Problem:
    """A problem whose noise is unknown, with a rough sd from the data so far."""
    if not has_unknown_noise(problem) or not batches:
        return problem
    everything = side_by_side(batches)
    means = everything.means[everything.counts > 0]
    # Before there is a residual, the differences themselves are the most that could be noise.
    sd = scatter_of(problem, everything).ratio or (float(means.std()) if len(means) else 0.0)
    least = _CANCELLATION * np.abs(means).max(initial=0)  # any less is rounding error
    return altered(problem, noise_sd=max(sd, least) or 1.0)


def noise_bound(pilot_df: float, scatter: Scatter, delta: float) -> float:
    """The most that the true noise sd can be over the problem's own, at all times together.

    Half of δ goes to any pilot's own bound, and the rest to one that holds as the residuals grow.
    """
    from_pilot = math.inf
    if pilot_df:
        delta /= 2
        from_pilot = pilot_df / stats.chi2.ppf(delta, pilot_df)
    room = (pilot_df + scatter.df) / 2 * np.log1p(2 * _BETS) - math.log(len(_BETS) / delta)
    growing = _BETS[room > 0] * (pilot_df + scatter.squares) / room[room > 0]
    return math.sqrt(growing[growing > 0].min(initial=from_pilot))


class GroupBounds:
    """`noise_bound` for each group of arms whose sd was estimated apart, all holding together."""

    def __init__(self, problem: Problem, delta: float) -> None:
        groups = noise_groups(problem)
        assert groups is not None
        self._problem, self._groups = problem, groups
        self._pilot_dfs = group_dfs(problem)
        self._delta = delta / len(self._pilot_dfs)
        self._scatters = [Scatter()] * len(self._pilot_dfs)
        self._bounds = np.array([noise_bound(df, Scatter(), self._delta) for df in self._pilot_dfs])

    def add(self, observation: Observation) -> None:
        """Take in each group's residuals about its own fit to this batch."""
        groups = self._groups[observation.indices]
        for group in np.unique(groups):
            own = replace(part_of(observation, groups == group), _earlier=None)
            total = Scatter.total([self._scatters[group], scatter_of(self._problem, own)])
            bound = noise_bound(self._pilot_dfs[group], total, self._delta)
            self._scatters[group], self._bounds[group] = total, min(bound, self._bounds[group])

    @property
    def ratios(self) -> Floats:
        """For each arm, the most that its sd can be over its estimate."""
        return self._bounds[self._groups]


def _within_entries(observation: Observation) -> Floats | None:
    if observation._scatter is not None or (squares := observation.sums_of_squares) is None:
        return observation._scatter
    about_mean = np.maximum(squares - observation.sums**2 / observation.counts, 0)
    return np.where(observation.counts > 1, about_mean + _CANCELLATION * squares, 0)
