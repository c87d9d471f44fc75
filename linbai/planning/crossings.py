"""The chance that one margin's error, a Brownian motion seen at each look, passes a boundary."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy
from scipy import special

from designs import Floats
from theory.noise import Noise
from theory.noise.estimation import chance_below

_SAFETY = 1.001  # on a probability, for the error of the quadrature
_NOISE_NODES = 48
_SPACING = 0.35  # of a path's grid, in standard deviations of one step
_DEPTH = 5.0  # standard deviations below 0, from which no path returns to matter
_OVERRULED = 0.1  # the most chance that a test of the noise keeps a plan from stopping at a look


class Spending(NamedTuple):
    """The early looks take this ``share`` of the error, at a boundary that goes as look^−fall.

    If it ``binds``, a path that has stopped on the right answer is not counted again. If the
    looks are ``apart``, each gets a share of its own, and may have other false margins.
    """

    share: float
    fall: float = 0.0
    binds: bool = False
    apart: bool = False

    def shape(self, looks: int) -> Floats:
        """At each look but the last."""
        return (np.arange(1, looks) / looks) ** -self.fall


class _Walk(NamedTuple):
    """The chance of having crossed the top, and where the paths that go on then are."""

    crossed: float
    places: Floats
    masses: Floats

    def beyond(self, end: float) -> float:
        """The chance of having crossed, or of one more step's ending past this."""
        return self.crossed + float(self.masses @ special.ndtr(self.places - end))


def critical_values(
    noise: Noise, looks: int, tail: float, at_once: int, spending: Spending
) -> tuple[float, ...]:
    """For each look, in standard errors. One error passes any of them with this chance."""
    if looks == 1:
        return (noise.critical(tail, at_once),)
    if noise.is_normal and not spending.apart:
        return _for_one_margin(looks, tail, tuple(noise.dfs), at_once, spending)
    # No one Brownian motion covers them, so each look gets its own share.
    early, last = spending.share * tail / (looks - 1), (1 - spending.share) * tail
    return (*[noise.critical(early, at_once)] * (looks - 1), noise.critical(last, at_once))


@lru_cache(maxsize=16)
def _for_one_margin(
    looks: int, tail: float, dfs: tuple[float, ...], at_once: int, spending: Spending
) -> tuple[float, ...]:
    ratios, chances = _noise_ratios(np.array(dfs), at_once, tail)
    steps, shape = np.arange(1, looks), spending.shape(looks)
    highest = float(
        scipy.stats.norm.isf(tail * 1e-6 / looks)
    )  # a higher boundary counts as this one

    def tops(level: float) -> Floats:
        return min(level, highest) * shape * np.sqrt(steps)

    levels = np.linspace(0, highest, 40)
    from_table = scipy.interpolate.CubicSpline(
        levels, np.log([_walk(tops(level)).crossed for level in levels])
    )

    def early(log_value: float) -> float:
        crossed = np.exp(from_table(np.minimum(np.exp(log_value) * ratios, highest)))
        return float(chances @ crossed) / (spending.share * tail) - 1

    boundary = math.exp(scipy.optimize.brentq(early, -10, 350)) if early(-10) > 0 else 0.0
    walks = [_walk(tops(boundary * ratio)) for ratio in ratios]

    def error(walk: _Walk, ratio: float, last: float) -> float:
        end = last * ratio * math.sqrt(looks)
        if not spending.binds or boundary * ratio > highest:
            return walk.beyond(end)
        # The true margin is −eps, and the other answer stops as far the other side of a tie.
        ties = end * steps / looks
        top = np.maximum(tops(boundary * ratio), ties)
        bound = _walk(top, 2 * ties - top).beyond(end)
        return _OVERRULED * walk.beyond(end) + (1 - _OVERRULED) * bound

    def either(log_value: float) -> float:
        errors = [error(*own, math.exp(log_value)) for own in zip(walks, ratios, strict=True)]
        return _SAFETY * float(chances @ errors) / tail - 1

    last = (
        math.exp(scipy.optimize.brentq(either, -10, 350, xtol=1e-9) + 2e-9)
        if either(-10) > 0
        else 0.0
    )
    return (*(boundary * shape).tolist(), last)


def _walk(tops: Floats, bottoms: Floats | None = None) -> _Walk:
    """A standard random walk, by Armitage, McPherson and Rowe's recursion."""
    crossed, places, masses = 0.0, np.zeros(1), np.ones(1)
    for step, top in enumerate(tops, start=1):
        crossed += float(masses @ special.ndtr(places - top))
        bottom = max(-_DEPTH * math.sqrt(step), -math.inf if bottoms is None else bottoms[step - 1])
        if bottom >= top:
            return _Walk(crossed, places[:0], masses[:0])
        nodes, weights = _legendre(8 * math.ceil((top - bottom) / _SPACING / 8))
        reached = (top + bottom + (top - bottom) * nodes) / 2
        density = np.exp(-((reached[:, None] - places) ** 2) / 2) @ masses / math.sqrt(2 * math.pi)
        places, masses = reached, density * weights * (top - bottom) / 2
    return _Walk(crossed, places, masses)


def _noise_ratios(dfs: Floats, at_once: int, tail: float) -> tuple[Floats, Floats]:
    """A quadrature for the estimated noise sd over the true one, by its probability's logit."""
    if not len(dfs):
        return np.ones(1), np.ones(1)
    least, most = special.logit(1e-5 * tail), 8.0
    logits = np.linspace(least, most, _NOISE_NODES + int(most - least))
    low, high = np.full(len(logits), -350.0), np.full(len(logits), 3.0)
    for _ in range(60):  # bisection in the ratio's logarithm
        middle = (low + high) / 2
        is_low = chance_below(np.exp(middle), dfs, at_once) < special.expit(logits)
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    chances = special.expit(logits) * special.expit(-logits)
    return np.exp(low), chances / chances.sum()


_legendre = lru_cache(maxsize=None)(special.roots_legendre)
