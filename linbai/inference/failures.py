"""Settings that keep failing."""

from collections.abc import Iterable

import numpy as np

from designs import Ints
from linbai.protocol import Observation

REPEATED = (
    3  # failures with no result since; one run in five failing by chance seldom gives so many
)


def failure_streaks(n_arms: int, batches: Iterable[Observation]) -> Ints:
    """For each arm, its failed runs since the last batch in which it gave a result."""
    streaks = np.zeros(n_arms, dtype=np.int64)
    for batch in batches:
        if batch._lost is not None:
            np.add.at(streaks, batch.indices, batch._lost)
        streaks[batch.indices[batch.counts > 0]] = 0
    return streaks
