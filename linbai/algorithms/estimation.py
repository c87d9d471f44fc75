"""Least squares on summed rewards, in units of the noise."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from designs.checks import Floats
from designs.linalg import inverse_root, squared_norms
from designs.whitening import whiten
from linbai.protocol import Observation

_BLOCK = 256


class Fit:
    """The least-squares fit to one observation. It may cover only part of the feature space."""

    def __init__(self, arms: Floats, observation: Observation, noise_sd: float) -> None:
        seen = observation.counts > 0
        rows = arms[observation.indices[seen]]
        self._whitening = whiten(rows if len(rows) else 0 * arms[:1])
        white = self._whitening.apply(rows)
        self._root: Floats = np.zeros((0, 0))
        if self._whitening.rank:
            self._root = inverse_root(white, observation.counts[seen].astype(float))
        self._estimate = observation.sums[seen] / noise_sd @ white @ self._root

    def covers(self, rows: Floats) -> NDArray[np.bool_]:
        """Which rows, usually differences of targets, the data can estimate."""
        return ~self._whitening.outside(rows)

    def standardise(self, rows: Floats) -> Floats:
        """The rows in coordinates where distance is the standard error."""
        return self._whitening.apply(rows) @ self._root

    def predict(self, rows: Floats) -> Floats:
        """Each row's estimated mean."""
        return self.standardise(rows) @ self._estimate

    def beaten(self, rows: Floats, width: float) -> NDArray[np.bool_]:
        """Which rows some other row leads by more than ``width`` standard errors."""
        points = self.standardise(rows)
        means = points @ self._estimate
        leader = means.argmax()
        out = means[leader] - means > width * np.sqrt(squared_norms(points - points[leader]))
        doubtful = np.flatnonzero(~out)  # few, and never all pairs at once
        for start in range(0, len(doubtful), _BLOCK):
            block = doubtful[start : start + _BLOCK]
            lead = means - means[block, None] - width * cdist(points[block], points)
            out[block] = lead.max(axis=1) > 1e-12 * np.abs(means).max()
        return out


class Pool:
    """All the data so far."""

    def __init__(self, n_arms: int, history: Iterable[Observation] = ()) -> None:
        self.counts, self.sums = np.zeros(n_arms, dtype=np.int64), np.zeros(n_arms)
        for observation in history:
            self.add(observation)

    def add(self, observation: Observation) -> None:
        """Take in a batch's results."""
        self.counts[observation.indices] += observation.counts
        self.sums[observation.indices] += observation.sums

    def observation(self) -> Observation:
        """The data as if it were one batch."""
        pulled = np.flatnonzero(self.counts)
        return Observation(pulled, self.counts[pulled], self.sums[pulled])
