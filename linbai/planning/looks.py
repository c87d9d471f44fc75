"""The boundary of a plan that may stop early, and the eps that it still guarantees.

The same runs are repeated at each look, so every error follows a Brownian motion. An answer can be
wrong only if a false margin's error passes the boundary early, or passes eps at the end. The proof
is in docs/budgets.md.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import special, stats
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

from designs import Floats, squared_norms
from linbai.planning.draws import EXCEEDANCES, MOST_DRAW_ENTRIES, Draws
from linbai.planning.problem import PlanningProblem
from theory import Best, Top
from theory.noise.estimation import chance_below
from theory.questions.base import exceeded_by
from theory.questions.dividing import Dividing

# The share of δ that the early looks may spend. More would lower the average and raise the cap.
EARLY_SHARE = 0.5

_SAFETY = 1.001  # on a probability, for the error of the quadrature
_NOISE_NODES = 48
_SPACING = 0.35  # of a path's grid, in standard deviations of one step
_DEPTH = 5.0  # standard deviations below 0, from which no path returns to matter
_MOST_WORK = 2e9  # draws × looks × margins tried
_LEAST_TAIL_DRAWS = 300  # with fewer, the simulation's safety margin costs more than it gains


class Boundaries:
    """For one planning problem, on fixed draws of errors that have this ``rank``."""

    def __init__(self, planning: PlanningProblem, rank: int) -> None:
        problem, question, delta = planning.problem, planning.question, planning.delta
        noise, looks, at_once = problem.noise, planning.layout.looks, planning.estimates_at_once
        self._delta, ways_to_err = delta, question.ways_to_err(problem.n_targets)
        tail = delta / ways_to_err
        if noise.is_normal:
            self._by_union = _for_one_margin(looks, tail, tuple(noise.dfs), at_once)
        else:  # the errors follow no Brownian motion, so each look gets its own share
            early, last = EARLY_SHARE * tail / (looks - 1), (1 - EARLY_SHARE) * tail
            self._by_union = noise.critical(early, at_once), noise.critical(last, at_once)

        is_top_one = isinstance(question, Top) and question.m == 1
        self._is_best = isinstance(question, Best) or is_top_one
        margins = problem.n_targets * (problem.n_targets if self._is_best else 2)
        affordable = min(_MOST_WORK / margins, MOST_DRAW_ENTRIES / rank) / looks
        count = int(min(EXCEEDANCES / delta, affordable))
        is_worthwhile = ways_to_err > 1 and count * delta >= _LEAST_TAIL_DRAWS
        can_simulate = noise.has_joint_law and (self._is_best or isinstance(question, Dividing))
        shape = looks, rank, count * (can_simulate and is_worthwhile)
        self.draws = Draws([planning.seed, 3], shape, delta, noise.single_df)

    def __call__(self, points: Floats, risk: float | None) -> tuple[float, float]:
        """The boundary, and the eps guaranteed over the widest standard error at the last look.

        ``points`` are those of `Errors`, and ``risk`` is as for `Shortfall`.
        """
        paths, allowed = self.draws.at(risk)
        if allowed < 0:
            return self._by_union
        # The boundary is a choice, so that it cannot flatter the draws that check it.
        trial, paths = (both[:, : points.shape[1]] for both in (self.draws.choosing, paths))
        sets = list(self._false_margins(points.astype(np.float32)))
        early = np.concatenate(trial[:-1], axis=1)
        rare = int(EARLY_SHARE * self._delta * trial.shape[2])
        boundary = max(
            exceeded_by(rare, _largest(_unit(rows), early).reshape(len(trial) - 1, -1).max(axis=0))
            for rows in sets
        )

        # Only a path that is this far from 0 in some direction can be so along a margin.
        looks, draws = np.nonzero(np.einsum("lrn,lrn->ln", paths[:-1], paths[:-1]) > boundary**2)
        far, quantile = paths[looks, :, draws].T, 0.0
        for rows in sets:
            rises = _largest(rows, paths[-1])
            rises[draws[_largest(_unit(rows), far) >= boundary]] = np.inf
            quantile = max(quantile, exceeded_by(allowed, rises))
        return min(self._by_union, (max(boundary, 0.0), quantile), key=lambda pair: pair[1])

    def _false_margins(self, points: Floats) -> Iterator[Floats]:
        """Sets of rows. At any θ, the errors that favour a false margin are within one of them."""
        if self._is_best:
            yield from (points - best for best in points)
        else:
            yield np.vstack([points, -points])


def _unit(rows: Floats) -> Floats:
    lengths = np.sqrt(squared_norms(rows))
    lengths[lengths <= 1e-6 * lengths.max()] = np.inf
    return rows / lengths[:, None]


def _largest(rows: Floats, draws: Floats) -> Floats:
    step = max(1, 200_000 // len(rows))  # which stays in the processor's cache
    blocks = (
        (rows @ draws[:, at : at + step]).max(axis=0) for at in range(0, draws.shape[1], step)
    )
    return np.concatenate([np.zeros(0, dtype=np.float32), *blocks])


@lru_cache(maxsize=16)
def _for_one_margin(
    looks: int, tail: float, dfs: tuple[float, ...], at_once: int
) -> tuple[float, float]:
    """The boundary c and the last look's k at which one error passes either with this chance."""
    ratios, chances = _noise_ratios(np.array(dfs), at_once, tail)
    highest = float(stats.norm.isf(tail * 1e-6 / looks))  # a higher boundary counts as this one
    levels = np.linspace(0, highest, 40)
    logs = np.log([_first_crossings(looks, level)[0] for level in levels])
    from_table = CubicSpline(levels, logs)

    def early(log_value: float) -> float:
        crossed = np.exp(from_table(np.minimum(np.exp(log_value) * ratios, highest)))
        return float(chances @ crossed) / (EARLY_SHARE * tail) - 1

    boundary = math.exp(brentq(early, -10, 350))
    walks = [_first_crossings(looks, min(boundary * ratio, highest)) for ratio in ratios]

    def either(log_value: float) -> float:
        ends = math.exp(log_value) * ratios * math.sqrt(looks)
        errors = [
            crossed + masses @ special.ndtr(places - end)
            for (crossed, places, masses), end in zip(walks, ends, strict=True)
        ]
        return _SAFETY * float(chances @ errors) / tail - 1

    return boundary, math.exp(brentq(either, -10, 350)) if either(-10) > 0 else 0.0


def _first_crossings(looks: int, level: float) -> tuple[float, Floats, Floats]:
    """The chance that a standard random walk has passed level·√step before its last step, and
    otherwise where it then is, as places and their masses (Armitage, McPherson and Rowe).
    """
    crossed, places, masses = 0.0, np.zeros(1), np.ones(1)
    for step in range(1, looks):
        top, bottom = level * math.sqrt(step), -_DEPTH * math.sqrt(step)
        crossed += float(masses @ special.ndtr(places - top))
        nodes, weights = _legendre(8 * math.ceil((top - bottom) / _SPACING / 8))
        reached = (top + bottom + (top - bottom) * nodes) / 2
        density = np.exp(-((reached[:, None] - places) ** 2) / 2) @ masses / math.sqrt(2 * math.pi)
        places, masses = reached, density * weights * (top - bottom) / 2
    return crossed, places, masses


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
