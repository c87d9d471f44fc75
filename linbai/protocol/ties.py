"""How ties are broken: at random, and only here.

`Fit` returns estimates that differ by rounding error alone as exactly equal, so that they reach
these functions as the ties that they are.
"""

import numpy as np
from numpy.typing import ArrayLike

from designs import Floats, Ints

TIE = 1e-12  # scores closer than this share of their size are tied
TIE_AFTER_UPDATES = 1e-9  # for scores that have gathered rounding error over many steps


def ranking(scores: ArrayLike, rng: np.random.Generator) -> Ints:
    """Positions from the highest score down, with NaN last."""
    values = np.asarray(scores, dtype=float)
    shuffle = rng.random(len(values))
    size = np.abs(values[np.isfinite(values)]).max(initial=0)
    return np.lexsort((shuffle, -values - TIE * size * shuffle))


def first_highest(scores: Floats, tolerance: float, order: Ints | None = None) -> int:
    """The first of the highest scores, in an order that a loop has shuffled once to save time."""
    top = scores.item(scores.argmax())
    tied = scores >= top - tolerance * abs(top)
    return int(tied.argmax() if order is None else order[tied[order].argmax()])


def nudges(count: int, rng: np.random.Generator) -> Floats:
    """What to add, once, to running scores in units of the noise, so that they never tie."""
    return TIE_AFTER_UPDATES * rng.random(count)
