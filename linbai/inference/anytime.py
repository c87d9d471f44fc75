"""Simultaneous intervals that hold at every look, however the batches were chosen.

The proof is in docs/analysis.md. Everything is in units of the problem's noise sd until the end.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

from designs import Floats, Information, Ints, squared_norms
from linbai.inference.fit import Fit, fit_batch, standardise, weighted_rows
from linbai.inference.leads import Contrasts, estimates, in_blocks
from linbai.inference.pool import Pool
from linbai.protocol import Observation
from theory.features import standard_features
from theory.problem import Problem
from theory.questions.distances import Leads

# Shares of δ. Each bound that gets a small one depends on it only weakly.
_POOLED_SHARE = 0.1
_NOISE_SHARE = 0.2
_NOISE_BETS = 2.0 ** np.arange(-9, 15)  # the best is about √(log(1/δ)/ν), and far more at a tiny ν

Bounds = tuple[Floats, Floats]


class AnytimeIntervals:
    """The intersection of two sequences of intervals.

    One adds up what each batch says by itself, and is the sharper. The other is an ellipsoid around
    the pooled fit, which also serves where batches are too small to compare anything alone.

    Parameters
    ----------
    batches : sequence of Observation
        The last may be partly in.
    residuals : (float, float), optional
        The sum of squares and degrees of freedom of the batches about their own fits. They sharpen
        the bound on a noise sd that is an estimate.
    """

    def __init__(
        self,
        problem: Problem,
        batches: Sequence[Observation],
        delta: float,
        residuals: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        self._problem, everything = problem, Pool(problem.n_arms, batches).observation()
        self.noise_bound = problem.noise_sd
        if problem.noise_df:
            self.noise_bound *= _noise_bound(problem.noise_df, *residuals, _NOISE_SHARE * delta)
            delta *= 1 - _NOISE_SHARE
        self._delta = (1 - _POOLED_SHARE) * delta
        self.fit = fit_batch(problem, everything)
        self._stretch = _ellipsoid(problem, self.fit, everything, _POOLED_SHARE * delta)
        self._fits = [
            fit_batch(problem, batch)
            for batch in batches
            if batch._earlier or (len(batch.indices) > 1 and batch.counts.any())
        ]

    def listed(self, rows: Floats) -> Bounds:
        """For rows that were named before the first run."""
        scales = np.sqrt(squared_norms(standard_features(self._problem).convert(rows)))
        reach = np.sqrt(squared_norms(standardise(self.fit, rows)[0] @ self._stretch))
        by_batch = (estimates(fit, rows) for fit in self._fits)
        count = int(rows.any(axis=1).sum())
        return self._bounds(estimates(self.fit, rows), reach, by_batch, scales, count)

    def all_leads(self) -> Iterator[Leads]:
        """Each pair counts once, since the intervals are two-sided."""
        return self._leads(math.comb(self._problem.n_targets, 2), hopeful_only=False)

    def leads_of_the_best(self) -> Iterator[Leads]:
        """Only the true best's comparisons count."""
        return self._leads(self._problem.n_targets - 1, hopeful_only=True)

    def _leads(self, count: int, *, hopeful_only: bool) -> Iterator[Leads]:
        problem = self._problem
        pooled, *batches = (Contrasts(fit, problem.targets) for fit in [self.fit, *self._fits])
        standard, stretched = standard_features(problem).targets, pooled.points @ self._stretch

        def bounds(block: Ints) -> Bounds:
            reach, scales = (cdist(points[block], points) for points in (stretched, standard))
            by_batch = (batch.leads(block) for batch in batches)
            return self._bounds(pooled.leads(block), reach, by_batch, scales, count)

        wanted = np.arange(problem.n_targets)
        if hopeful_only:
            wanted = wanted[bounds(np.array([pooled.means.argmax()]))[0][0] <= 0]
        for block in in_blocks(wanted, problem.n_targets):
            yield block, *bounds(block)

    def _bounds(
        self, pooled: Bounds, reach: Floats, by_batch: Iterator[Bounds], scales: Floats, count: int
    ) -> Bounds:
        """``scales`` are the standard errors for one run under equal replication."""
        (centre, error), sd = pooled, self._problem.noise_sd
        same = error == 0  # a target beside itself, which needs no data
        precision, total = np.zeros((2, *centre.shape))
        for means, errors in by_batch:
            weights = 1 / np.where(errors > 0, errors, np.inf) ** 2
            precision += weights
            total += weights * means
        with np.errstate(divide="ignore", invalid="ignore"):
            runs = precision * scales**2
            levels = 2 * math.log(max(count, 1) / self._delta) + np.log1p(runs)
            width = np.sqrt((1 + 1 / runs) * levels / precision) * self.noise_bound
            mean = np.where(precision > 0, total / precision, 0) * sd
        reach = np.where(error < np.inf, reach, np.inf) * self.noise_bound
        centre = centre * sd
        low, high = np.fmax(mean - width, centre - reach), np.fmin(mean + width, centre + reach)
        # Widened, if need be, to hold the estimate that is shown.
        return (
            np.where(same, centre, np.minimum(low, centre)),
            np.where(same, centre, np.maximum(high, centre)),
        )


def _ellipsoid(problem: Problem, fit: Fit, data: Observation, delta: float) -> Floats:
    """T such that every estimable row errs by at most the length of its point times T.

    This is the self-normalised bound on the noise alone, so it needs no bound on θ. Its mixing
    precision is that of one run under equal replication.
    """
    mixing = Information.of(problem.arms, np.full(problem.n_arms, 1 / problem.n_arms))
    rows, weights, _ = weighted_rows(problem, data)
    gained = mixing.standardise(rows) * np.sqrt(weights)[:, None]
    log_volume = np.linalg.slogdet(np.eye(mixing.rank) + gained.T @ gained)[1]
    arms = standardise(fit, problem.arms)[0]
    metric = np.eye(fit.rank) + arms.T @ arms / problem.n_arms
    values, vectors = np.linalg.eigh(metric)
    return vectors * np.sqrt(np.maximum(values, 1) * (2 * math.log(1 / delta) + log_volume))


def _noise_bound(pilot_df: float, squares: float, df: float, delta: float) -> float:
    """The most that the true noise sd can be, over its estimate.

    Half of δ goes to the pilot's own bound, and half to one that holds as the residuals grow.
    """
    from_pilot = pilot_df / stats.chi2.ppf(delta / 2, pilot_df)
    room = (pilot_df + df) / 2 * np.log1p(2 * _NOISE_BETS) - math.log(2 * len(_NOISE_BETS) / delta)
    growing = _NOISE_BETS[room > 0] * (pilot_df + squares) / room[room > 0]
    return math.sqrt(growing.min(initial=from_pilot))
