"""Simultaneous intervals that hold at every look, however the batches were chosen.

The proof is in docs/mathematics/confidence-sequences.md.
Everything is in units of the problem's noise sd until the end.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from designs import Floats, Information, Ints, squared_norms
from linbai.models import Fit, Regression, Runs, fit_runs, linearised, standardise
from linbai.models.fit import fit_regression
from linbai.models.leads import Contrasts, estimates, in_blocks
from linbai.models.regression import pooled
from linbai.models.scatter import scatter_by_estimate
from linbai.protocol import Observation
from theory import Leads, Problem, split_offset, standard_features, with_noise
from theory.noise.base import NOISE_SHARE, RANGE_SHARE
from theory.questions.distances import Simultaneous

_POOLED_SHARE = 0.1  # of δ, on which the pooled bound depends only weakly

Bounds = tuple[Floats, Floats]


class AnytimeIntervals(Simultaneous):
    """The intersection of two sequences of intervals.

    One adds up what each batch says by itself, and is the sharper. The other is an ellipsoid around
    the pooled fit, which also serves where batches are too small to compare anything alone.

    Parameters
    ----------
    batches : sequence of Observation
        The last may be partly in.
    """

    def __init__(self, problem: Problem, batches: Sequence[Observation], delta: float) -> None:
        parts, noise, ratio = list(map(Runs.of, batches)), problem.noise, 1.0
        runs = Runs.of(*parts)
        if noise.follows_means:
            cautious = with_noise(problem, noise.cautious(delta / problem.n_targets / 10))
            problem = linearised(cautious, runs, RANGE_SHARE * delta)
            delta *= 1 - RANGE_SHARE
        elif not noise.is_known:
            none = np.zeros((2, len(noise.dfs)))
            squares, df = sum((scatter_by_estimate(problem, part) for part in parts), none)
            ratio = float(np.max(noise.bound(squares, df, NOISE_SHARE * delta)))
            delta *= 1 - NOISE_SHARE
        self._problem, self.noise_bound = problem, problem.noise_unit * ratio
        self._delta = (1 - _POOLED_SHARE) * delta
        whole = Regression.of(problem, pooled(problem, runs)).independent()
        self.fit = fit_regression(problem, whole)
        self._stretch = _ellipsoid(problem, self.fit, whole, _POOLED_SHARE * delta)
        self._shown = self.fit if runs.blocks is None else _at_average_block(problem, runs)
        self._fits = [
            _at_average_block(problem, part)
            for part in parts
            if part.earlier or (len(part.indices) > 1 and part.counts.any())
        ]

    def listed(self, rows: Floats) -> Bounds:
        """For rows that were named before the first run."""
        unknown = split_offset(self._problem, rows)[0]
        scales = np.sqrt(squared_norms(standard_features(self._problem).convert(unknown)))
        reach = np.sqrt(squared_norms(standardise(self.fit, rows)[0] @ self._stretch))
        by_batch = (estimates(fit, rows) for fit in self._fits)
        count = int(rows.any(axis=1).sum())
        overall = estimates(self._shown, rows)[0], estimates(self.fit, rows)[1]
        return self._bounds(overall, reach, by_batch, scales, count)

    def all_leads(self) -> Iterator[Leads]:
        """Each pair counts once, since the intervals are two-sided."""
        return self._leads(math.comb(self._problem.n_targets, 2), hopeful_only=False)

    def leads_of_the_best(self) -> Iterator[Leads]:
        """Only the true best's comparisons count."""
        return self._leads(self._problem.n_targets - 1, hopeful_only=True)

    def _leads(self, count: int, *, hopeful_only: bool) -> Iterator[Leads]:
        problem = self._problem
        everything, *batches = (Contrasts(fit, problem.targets) for fit in [self.fit, *self._fits])
        standard, stretched = standard_features(problem).targets, everything.points @ self._stretch

        def bounds(block: Ints) -> Bounds:
            reach, scales = (
                scipy.spatial.distance.cdist(points[block], points)
                for points in (stretched, standard)
            )
            by_batch = (batch.leads(block) for batch in batches)
            return self._bounds(everything.leads(block), reach, by_batch, scales, count)

        wanted = np.arange(problem.n_targets)
        if hopeful_only:
            wanted = wanted[bounds(np.array([everything.means.argmax()]))[0][0] <= 0]
        for block in in_blocks(wanted, problem.n_targets):
            yield block, *bounds(block)

    def _bounds(
        self, overall: Bounds, reach: Floats, by_batch: Iterator[Bounds], scales: Floats, count: int
    ) -> Bounds:
        """``scales`` are the standard errors for one run under equal replication."""
        (centre, error), sd = overall, self._problem.noise_unit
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


def _at_average_block(problem: Problem, runs: Runs) -> Fit:
    """The fit, in which a plan's blocks leave a level to set beside a limit."""
    if runs.blocks is None:
        return fit_runs(problem, runs)
    return fit_regression(problem, Regression.of(problem, runs).at_average_block())


def _ellipsoid(problem: Problem, fit: Fit, whole: Regression, delta: float) -> Floats:
    """T such that every estimable row errs by at most the length of its point times T.

    This is the self-normalised bound on the noise alone, so it needs no bound on θ. Its mixing
    precision is that of one run under equal replication.
    """
    even = np.full(problem.n_arms, 1 / problem.n_arms)
    mixing = Information.of(split_offset(problem, problem.arms)[0], even)
    gained = mixing.standardise(whole.rows) * np.sqrt(whole.weights)[:, None]
    log_volume = np.linalg.slogdet(np.eye(mixing.rank) + gained.T @ gained)[1]
    arms = standardise(fit, problem.arms)[0]
    metric = np.eye(fit.rank) + arms.T @ arms / problem.n_arms
    values, vectors = np.linalg.eigh(metric)
    return vectors * np.sqrt(np.maximum(values, 1) * (2 * math.log(1 / delta) + log_volume))
