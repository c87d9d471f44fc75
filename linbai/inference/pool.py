"""Batches added together."""

from collections.abc import Iterable

import numpy as np

from linbai.protocol import Observation
from linbai.protocol.messages import EarlierRuns, side_by_side


class Pool:
    """All the data so far. ``counts`` and ``sums`` are by arm, and take no account of blocks."""

    def __init__(self, n_arms: int, history: Iterable[Observation] = ()) -> None:
        self.counts, self.sums = np.zeros(n_arms, dtype=np.int64), np.zeros(n_arms)
        self.failed = 0
        self.earlier: EarlierRuns | None = None
        self.batches: list[Observation] = []  # without a reused pilot
        self._pilot: list[Observation] = []
        self._has_blocks = self._was_altered = False
        for observation in history:
            self.add(observation)

    def add(self, observation: Observation) -> None:
        """Take in a batch's results."""
        if observation.counts.dtype.kind == "f":  # exposure need not be whole
            self.counts = self.counts.astype(float)
        np.add.at(self.counts, observation.indices, observation.counts)
        np.add.at(self.sums, observation.indices, observation.sums)
        self.failed += observation.failed
        self.earlier = observation._earlier or self.earlier
        (self._pilot if observation._earlier else self.batches).append(observation)
        self._has_blocks |= observation.blocks is not None
        self._was_altered |= observation._lost is not None

    @property
    def earlier_runs(self) -> int:
        """The size of a reused pilot."""
        return self.earlier.runs if self.earlier else 0

    @property
    def may_have_gaps(self) -> bool:
        """Whether the data are anything but designs that were run in full."""
        return bool(self.failed or self.earlier or self._has_blocks or self._was_altered)

    def observation(self) -> Observation:
        """The data as if it were one batch."""
        if self._has_blocks:
            return side_by_side([*self._pilot, *self.batches])
        pulled = np.flatnonzero(self.counts)
        return Observation(
            pulled,
            self.counts[pulled],
            self.sums[pulled],
            failed=self.failed,
            _earlier=self.earlier,
        )
