"""Fits that are kept up to date, for the methods that look after every pull."""

import numpy as np

from designs import Floats, Information, quick_inverse_root, squared_norms
from linbai.protocol import Observation
from theory import Problem, run_scales, standard_features

_MANY_PULLS = 1e9  # past this, forming V would round away the directions that are seldom measured


def scaled_arms(problem: Problem) -> tuple[Floats, Floats]:
    """The arms in standard features, scaled so that each reward over its sd has unit noise; and
    those sds.
    """
    scales = run_scales(problem)
    return standard_features(problem).arms * scales[:, None], problem.noise_unit / scales


class RunningFit:
    """Least squares on all the results so far, with less overhead for each look than a `Fit`.

    Once nothing is `unmeasured`, `solve` gives ``theta``, and a ``root`` F with F·Fᵀ = V⁻¹.
    """

    def __init__(self, problem: Problem) -> None:
        self.arms, self._sds = scaled_arms(problem)
        self.counts, self._sums = np.zeros((2, problem.n_arms))
        self.pulls = 0  # that gave a result
        self.theta: Floats = np.zeros(self.arms.shape[1])
        self.root: Floats = np.eye(self.arms.shape[1])
        self._problem = problem

    def add(self, observation: Observation) -> None:
        """Take in a batch's results."""
        arms = observation.indices
        np.add.at(self.counts, arms, observation.counts)
        np.add.at(self._sums, arms, observation.sums / self._sds[arms])
        self.pulls += int(observation.counts.sum())

    def unmeasured(self) -> np.ndarray:
        """The arms whose means the results cannot estimate."""
        arms, seen = self._problem.arms, self.counts > 0
        if seen.all() or not seen.any():
            return np.flatnonzero(~seen)
        return np.flatnonzero(~Information.of(arms[seen], self.counts[seen]).covers(arms))

    def solve(self) -> None:
        """Bring the estimate up to date."""
        if self.pulls < _MANY_PULLS:
            self.root = quick_inverse_root(self.arms, self.counts)
        else:
            rows = self.arms * np.sqrt(self.counts)[:, None]
            self.root = np.linalg.inv(np.linalg.qr(rows[np.argsort(-self.counts)], mode="r"))
        # As a correction to the last estimate, so that large means cost no digits.
        residuals = self._sums - self.counts * (self.arms @ self.theta)
        self.theta = self.theta + self.root @ (residuals @ self.arms @ self.root)


class RunningRidge:
    """The fit under the prior θ/σ ~ N(0, I), kept up to date one arm at a time.

    It tracks the ``means`` and ``variances`` of some rows at a cost that is linear in their size,
    for methods that decide after every pull.
    """

    def __init__(self, rows: Floats) -> None:
        self.means, self.variances = np.zeros(len(rows)), squared_norms(rows)
        self._rows, self._theta = rows, np.zeros(rows.shape[1])
        self._covariance = np.eye(rows.shape[1])

    def add(self, arm: Floats, count: int, total: float) -> None:
        """Take in ``count`` pulls of one arm, whose rewards sum to ``total`` noise units."""
        along = self._covariance @ arm
        gain = 1 / (1 + count * (arm @ along))
        surprise = gain * (total - count * (arm @ self._theta))
        shift = self._rows @ along
        self._theta += surprise * along
        self.means += surprise * shift
        self.variances -= count * gain * shift * shift
        self._covariance -= (count * gain * along)[:, None] * along
