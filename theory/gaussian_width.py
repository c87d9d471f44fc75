"""The Gaussian width, by Monte Carlo. docs/mathematics/certificates.md derives its interval."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from designs import Bracketed, Floats, Interval, read_only
from designs.linalg import inverse_root
from designs.program import Program
from designs.watching import watchable
from theory.complexities import rho_star
from theory.instance import Instance

MAX_WIDTH_ENTRIES = 100_000  # the arms, or the targets, times the features

_SEARCH_DRAWS, _SEARCH_STEPS = 4096, 60
_REPLICATES, _DRAWS = 32, 4096
_FLOOR = 1e-4  # of the runs, shared equally: slopes at arms with next to none are too noisy
_BLOCK_ENTRIES = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class GaussianWidth(Bracketed):
    """An estimate of the least squared Gaussian width, with an interval for it.

    Attributes
    ----------
    value : float
        The estimate, at ``weights``.
    low, high : float
        They hold the least over all designs, at about this ``confidence``.
    confidence : float
    weights : ndarray, shape (n_arms,)
        The best design found.
    """

    value: float
    low: float
    high: float
    confidence: float
    weights: Floats

    @property
    def interval(self) -> Interval:
        """From ``low`` to ``high``."""
        return Interval(self.low, self.high)

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return (
            f"GaussianWidth(an estimate of {self.value:.5g}, from {self.low:.5g} to "
            f"{self.high:.5g} at {100 * self.confidence:.10g}% confidence)"
        )


@watchable
def estimate_width(instance: Instance, eps: float, confidence: float, seed: int) -> GaussianWidth:
    """See `linbai.gaussian_width`."""
    if (entries := max(instance.arms.size, instance.targets.size)) > MAX_WIDTH_ENTRIES:
        raise ValueError(
            f"The arms or the targets have {entries:,} entries, past the Gaussian width's size "
            f"limit of {MAX_WIDTH_ENTRIES:,}. It lies from ρ*/(2π) to 2ρ*·log K, for K targets."
        )
    rho, rng = rho_star(instance, eps=eps), np.random.default_rng(seed)
    if not rho.value:
        return GaussianWidth(0.0, 0.0, 0.0, confidence, rho.weights)
    program = rho._program
    weights = _search(program, rho.weights, rng)
    replicates = [
        _width_and_slopes(program, weights, _normals(program, _DRAWS, rng))
        for _ in range(_REPLICATES)
    ]
    widths, slopes = (np.array(part) for part in zip(*replicates, strict=True))

    risk = (1 - confidence) / 3
    width, margin = widths.mean(), _margins(widths, risk)
    steepest = (slopes.mean(axis=0) + _margins(slopes, risk / len(weights))).max()
    unit = program.length**2
    low = max(unit * (width - margin) ** 3 / steepest, rho.lower_bound / (2 * math.pi))
    value, high = max(unit * width**2, low), max(unit * (width + margin) ** 2, low)
    return GaussianWidth(float(value), float(low), float(high), confidence, read_only(weights))


def _search(program: Program, start: Floats, rng: np.random.Generator) -> Floats:
    """Multiplicative steps from near the design of ρ*. Fresh draws judge the result."""
    even = 1 / len(start)
    weights, average = 0.9 * start + 0.1 * even, np.zeros(len(start))
    for step in range(2 * _SEARCH_STEPS):
        width, slopes = _width_and_slopes(program, weights, _normals(program, _SEARCH_DRAWS, rng))
        weights = weights * np.clip(slopes / width, 0.25, 4) ** (2 / 3)
        weights = (1 - _FLOOR) * weights / weights.sum() + _FLOOR * even
        if step >= _SEARCH_STEPS:  # an average has less of the draws' noise
            average += weights
    return average / average.sum()


def _width_and_slopes(program: Program, weights: Floats, draws: Floats) -> tuple[float, Floats]:
    """f = E max(0, y·ξ), and −2 times its derivative by each weight. Their mean by weight is f."""
    root = inverse_root(program.arms, weights)
    points = np.vstack([program.directions.rows @ root, np.zeros(program.rank)])
    # Noise that no direction feels would only blur the slopes.
    _, sizes, axes = np.linalg.svd(points, full_matrices=False)
    felt = axes[sizes > 1e-12 * sizes[0]]
    errors, step = draws[:, : len(felt)] @ felt, max(1, _BLOCK_ENTRIES // len(points))
    blocks = (errors[at : at + step] @ points.T for at in range(0, len(errors), step))
    winners = points[np.concatenate([block.argmax(axis=1) for block in blocks])]
    moments, arms = winners.T @ errors / len(errors), program.arms @ root
    return float(np.trace(moments)), np.einsum("ij,ij->i", arms @ moments, arms)


def _normals(program: Program, count: int, rng: np.random.Generator) -> Floats:
    """Scrambled Sobol' points and their negatives, which are much more even than random ones."""
    cube = scipy.stats.qmc.Sobol(program.rank, rng=rng).random(count // 2)
    half = scipy.stats.norm.ppf(cube + 2.0**-31)  # the middle of each cell, and so never 0
    return np.vstack([half, -half])


def _margins(replicates: Floats, risk: float) -> Floats:
    return scipy.stats.t.isf(risk, len(replicates) - 1) * scipy.stats.sem(replicates)
