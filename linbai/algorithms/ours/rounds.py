"""TrackConfidence's rounds: which batches make one, and the runs that it sets aside to explore."""

import math
from dataclasses import dataclass

import numpy as np

from designs import Design, Ints
from linbai.algorithms.ours.stopping_test import StoppingTest
from linbai.models import Layout, Runs
from linbai.protocol import Observation

LEAST_RUNS = 2  # per parameter, in any round

_ROUND_GROWTH = 0.15  # of the batches so far; it keeps the number of decisions logarithmic
# One run in so many follows the opening design, so that no setting can starve on an unlucky start.
_EXPLORE_EVERY = 25
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass
class Rounds:
    """A round is the runs that are decided at once. With a batch size it is some whole batches, and
    no outcome affects how many, so that a resumed experiment groups its history as it was chosen.
    """

    layout: Layout
    opening_runs: int
    rank: int
    done: int = 0  # batches
    last_runs: int = 0  # in the last round

    def round_size(self, wanted: int) -> int:
        """The runs of the next round."""
        return self._length() * self.layout.size if self.layout.size else wanted

    def close_round(self, test: StoppingTest, batches: list[Observation]) -> None:
        """Enter a round's results."""
        test.add(runs := Runs.of(*batches))
        self.done, self.last_runs = self.done + len(batches), runs.made

    def resume(self, test: StoppingTest, history: list[Observation]) -> list[Observation]:
        """Enter the whole rounds, and return the batches of one that is under way."""
        if history and Runs.of(history[0]).earlier:
            test.add(Runs.of(history.pop(0)))
        while len(history) >= self.done + (length := self._length()):
            self.close_round(test, history[self.done : self.done + length])
        return history[self.done :]

    def _length(self) -> int:
        if not self.layout.size:
            return 1
        least = LEAST_RUNS * max(self.rank, 1) if self.done else self.opening_runs
        return max(self.layout.groups_for(least), math.floor(_ROUND_GROWTH * self.done))


def exploring_runs(design: Design, made: int, pulls: int) -> Ints:
    """The counts for those of the next ``pulls`` that explore. Over many rounds they follow the
    design, however few fall in each. Nothing is random, so that a resumed round is the same.
    """
    before, after = made // _EXPLORE_EVERY, (made + pulls) // _EXPLORE_EVERY
    shares, count = np.cumsum(design.weights), after - before
    ends = np.floor(shares / shares[-1] * count + before * _GOLDEN_RATIO % 1)
    return np.diff(np.minimum(ends, count).astype(np.int64), prepend=0)
