"""Batches added together."""

from collections.abc import Iterable

import numpy as np

from linbai.protocol import Observation
from linbai.protocol.messages import EarlierRuns


class Pool:
    """All the data so far."""

    def __init__(self, n_arms: int, history: Iterable[Observation] = ()) -> None:
        self.counts, self.sums = np.zeros(n_arms, dtype=np.int64), np.zeros(n_arms)
        self.failed = 0
        self.earlier: EarlierRuns | None = None
        for observation in history:
            self.add(observation)

    def add(self, observation: Observation) -> None:
        """Take in a batch's results."""
        np.add.at(self.counts, observation.indices, observation.counts)
        np.add.at(self.sums, observation.indices, observation.sums)
        self.failed += observation.failed
        self.earlier = observation._earlier or self.earlier

    @property
    def earlier_runs(self) -> int:
        """The size of a reused pilot."""
        return self.earlier.runs if self.earlier else 0

    @property
    def may_have_gaps(self) -> bool:
        """Whether the data are anything but designs that were run in full."""
        return bool(self.failed or self.earlier)

    def observation(self) -> Observation:
        """The data as if it were one batch."""
        pulled = np.flatnonzero(self.counts)
        return Observation(
            pulled,
            self.counts[pulled],
            self.sums[pulled],
            failed=self.failed,
            _earlier=self.earlier,
        )
