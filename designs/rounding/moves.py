"""What one run added and one removed do to a criterion, for the searches over whole runs."""

import math

import numpy as np

from designs.checks import Floats
from designs.criteria import Criterion
from designs.linalg import squared_norms

RIDGE = 1e-7  # of the information sought: it keeps M invertible, and singular designs dear
IMPROVEMENT = 1e-9  # relative; anything less may be rounding error
_WATCHED = 300  # directions
_SOFT_POWERS = (4.0, 16.0, 128.0)  # a hard maximum stalls, since one move seldom helps every tie
_CALL_OVERHEAD = 4e5  # operations that take as long as the Python around one move


def watched_errors(criterion: Criterion, root: Floats) -> Floats:
    """The directions that matter where M⁻¹ = root·rootᵀ, in coordinates where M = I."""
    return criterion.rows(criterion.watched(root, _WATCHED)) @ root


class Effort:
    """An allowance of arithmetic. It is a count and not a clock, so that results repeat."""

    def __init__(self, operations: float) -> None:
        self.left = operations

    def spend(self, operations: float) -> None:
        """For one move."""
        self.left -= operations + _CALL_OVERHEAD


def powers_of(criterion: Criterion) -> tuple[float, ...]:
    """The soft maxima to descend on, in turn."""
    return (1.0,) if criterion.is_smooth else _SOFT_POWERS


def best_change(
    criterion: Criterion, errors: Floats, added: Floats, removed: Floats, power: float
) -> tuple[int, float]:
    """Which pair of rows does most good as M + aaᵀ − rrᵀ, and the soft value's ratio after it."""
    # A last pair of zeros gives the value as it stands.
    added, removed = (np.vstack([rows, np.zeros(rows.shape[1])]) for rows in (added, removed))
    gained = added / np.sqrt(1 + squared_norms(added))[:, None]
    overlap = np.einsum("ij,ij->i", gained, removed)
    left = 1 - squared_norms(removed) + overlap**2
    lost = (removed - gained * overlap[:, None]) / np.sqrt(np.maximum(left, 1e-30))[:, None]
    values = criterion.after(errors, gained, lost, power)
    ratios = np.where(left[:-1] > 1e-12, values[:-1] / values[-1], math.inf)
    best = int(np.argmax(ratios <= ratios.min() + 1e-12))  # rounding must not settle a tie
    return best, float(ratios[best])


def cost_of_a_look(criterion: Criterion, errors: Floats, pairs: int) -> float:
    """About how many operations `watched_errors` and `best_change` on this many pairs take."""
    directions, rank = errors.shape
    if criterion.is_smooth:
        return 8.0 * rank**3
    scan = len(criterion.program.directions) * (rank + 30)
    return scan + pairs * directions * (60 + 4 * rank + 25 * rank * (not criterion.takes_targets))
