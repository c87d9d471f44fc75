"""An iterated local search over whole runs, and what one move does to a criterion."""

import math
from abc import ABC, abstractmethod

import numpy as np

from designs.checks import Floats
from designs.criteria import Criterion
from designs.linalg import squared_norms

Found = tuple[float, np.ndarray]  # a value, and the state of the search that has it

RIDGE = 1e-7  # of the information sought: it keeps M invertible, and singular designs dear
IMPROVEMENT = 1e-9  # relative; anything less may be rounding error
SHORTLIST = 40  # moves, best by a quick measure, whose value is worked out
_WATCHED = 300  # directions
_SOFT_POWERS = (4.0, 16.0, 128.0)  # a hard maximum stalls, since one move seldom helps every tie
_CALL_OVERHEAD = 4e5  # operations that take as long as the Python around one move


class LocalSearch(ABC):
    """Descents from random kicks, within an allowance of arithmetic.

    The allowance is a count and not a clock, so that results repeat.
    """

    def __init__(self, criterion: Criterion, effort: float) -> None:
        self._criterion, self._effort, self._rng = criterion, effort, np.random.default_rng(0)
        self._powers = (1.0,) if criterion.is_smooth else _SOFT_POWERS  # descended on in turn

    @abstractmethod
    def _descended(self, state: np.ndarray) -> Found:
        """The best value and state on the way down."""

    @abstractmethod
    def _kicked(self, state: np.ndarray) -> np.ndarray | None:
        """A state a few random moves away, or None if those led nowhere."""

    def _improved(
        self, best: Found, bound: float, enough: float, patience: int, wander: float
    ) -> np.ndarray:
        """The best state met, until its loss against ``bound`` is small ``enough``.

        A kick is kept if it adds no more than about ``wander`` times that loss. The search gives
        up after ``patience`` kicks without a gain.
        """
        current, idle = best, 0
        while self._effort > 0 and idle < patience and best[0] > (1 + enough) * bound:
            idle += 1
            if (kicked := self._kicked(current[1])) is None:
                continue
            found = self._descended(kicked)
            tolerated = wander * (1 - bound / best[0]) * self._rng.exponential()
            if found[0] < current[0] * (1 + tolerated):
                current = found
            if found[0] < best[0] * (1 - IMPROVEMENT):
                best, idle = found, 0
        return best[1]

    def _spend(self, operations: float) -> None:
        """Charge one move to the allowance."""
        self._effort -= operations + _CALL_OVERHEAD

    def _watched_errors(self, root: Floats) -> Floats:
        """The directions that matter where M⁻¹ = root·rootᵀ, in coordinates where M = I."""
        return self._criterion.rows(self._criterion.watched(root, _WATCHED)) @ root

    def _best_change(
        self, errors: Floats, added: Floats, removed: Floats, power: float
    ) -> tuple[int, float]:
        """Which pair of rows does most good as M + aaᵀ − rrᵀ, and the soft value's ratio then."""
        # A last pair of zeros gives the value as it stands.
        added, removed = (np.vstack([rows, np.zeros(rows.shape[1])]) for rows in (added, removed))
        gained = added / np.sqrt(1 + squared_norms(added))[:, None]
        overlap = np.einsum("ij,ij->i", gained, removed)
        left = 1 - squared_norms(removed) + overlap**2
        lost = (removed - gained * overlap[:, None]) / np.sqrt(np.maximum(left, 1e-30))[:, None]
        values = self._criterion.after(errors, gained, lost, power)
        ratios = np.where(left[:-1] > 1e-12, values[:-1] / values[-1], math.inf)
        best = int(np.argmax(ratios <= ratios.min() + 1e-12))  # rounding must not settle a tie
        return best, float(ratios[best])

    def _cost_of_a_look(self, errors: Floats) -> float:
        """About how many operations those two methods take on a shortlist."""
        directions, rank = errors.shape
        if self._criterion.is_smooth:
            return 8.0 * rank**3
        scan = len(self._criterion.program.directions) * (rank + 30)
        each = 60 + (4 if self._criterion.takes_targets else 29) * rank
        return scan + SHORTLIST * directions * each
