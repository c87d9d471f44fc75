"""TrackConfidence's rounds: which batches make one, and the runs that it sets aside to explore."""

import math
from dataclasses import dataclass

import numpy as np

from designs import Design, Ints
from linbai.algorithms.batching import Batching
from linbai.algorithms.ours.case import StoppingTest
from linbai.protocol import Observation
from linbai.protocol.messages import side_by_side

LEAST_RUNS = 2  # per parameter, in any round

# One run in so many follows the opening design, so that no setting can starve on an unlucky start.
_EXPLORE_EVERY = 25
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass
class Schedule:
    """Which batches make a round. With a batch size, no outcome affects that, so that a resumed
    experiment groups its history as it was grouped when the runs were chosen.
    """

    batching: Batching
    opening_runs: int
    rank: int
    done: int = 0

    def round_size(self, wanted: int) -> int:
        """The runs of the next round."""
        return self._length() * self.batching.size if self.batching.size else wanted

    def close_round(self, case: StoppingTest, batches: list[Observation]) -> None:
        """Enter a round's results."""
        case.add(side_by_side(batches))
        self.done += len(batches)

    def resume(self, case: StoppingTest, history: list[Observation]) -> list[Observation]:
        """Enter the whole rounds, and return the batches of one that is under way."""
        if history and history[0]._earlier:
            case.add(history.pop(0))
        while len(history) >= self.done + (length := self._length()):
            self.close_round(case, history[self.done : self.done + length])
        return history[self.done :]

    def _length(self) -> int:
        if not self.batching.size:
            return 1
        least = LEAST_RUNS * max(self.rank, 1) if self.done else self.opening_runs
        return self.batching.round_length(self.done, least)


def exploring_runs(design: Design, made: int, pulls: int) -> Ints:
    """The counts for those of the next ``pulls`` that explore. Over many rounds they follow the
    design, however few fall in each. Nothing is random, so that a resumed round is the same.
    """
    before, after = made // _EXPLORE_EVERY, (made + pulls) // _EXPLORE_EVERY
    shares, count = np.cumsum(design.weights), after - before
    ends = np.floor(shares / shares[-1] * count + before * _GOLDEN_RATIO % 1)
    return np.diff(np.minimum(ends, count).astype(np.int64), prepend=0)
