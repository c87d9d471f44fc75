"""The draws behind a plan: one set that makes its choices, and one that only checks the result.

The proof that their Monte-Carlo risk is kept is in docs/mathematics/plans.md.
"""

import math

import numpy as np
import scipy

from designs import Floats

MONTE_CARLO_RISK = 1e-3  # that the draws understate a plan's quantile at the true θ
EXCEEDANCES = 30_000  # wanted beyond the quantile; the safety margin then costs about 1%
MOST_DRAW_ENTRIES = 2e7  # looks × rank × draws

_CHECKS_PER_CHOICE = 5  # draws that check, for each one that chooses
_USUAL_RISK = MONTE_CARLO_RISK / 10  # about the share of the budget that is checked first
_BUDGET_ERROR = 0.5  # over √exceedances: about the relative sd of a budget found by simulation


class Draws:
    """Over (look, direction, draw): each look's error, in its own estimated standard errors."""

    def __init__(
        self, seed: list[int], shape: tuple[int, int, int], delta: float, df: float | None
    ) -> None:
        rng, (looks, rank, count) = np.random.default_rng(seed), shape
        self._checking = _paths(rng, shape, df)
        self.choosing = _paths(rng, (looks, rank, count // _CHECKS_PER_CHOICE), df)
        self._delta = delta

    @property
    def budget_error(self) -> float:
        """How far the budget that is chosen may be from the one that passes, as a share of it."""
        exceedances = self.choosing.shape[2] * self._delta
        return _BUDGET_ERROR / math.sqrt(exceedances) if self.at(None)[1] >= 0 else 0.0

    def at(self, risk: float | None) -> tuple[Floats, int]:
        """The draws, and how many may exceed q; −1 if there are too few to tell.

        At a ``risk``, they show but for that risk that the true chance is below δ. With None, they
        are those that choose, held to the same standard.
        """
        count = self._checking.shape[2]
        level = _USUAL_RISK if risk is None else risk
        allowed = int(scipy.stats.binom.ppf(level, count, self._delta)) - 1 if count else -1
        if risk is None:
            return self.choosing, (allowed + 1) // _CHECKS_PER_CHOICE - 1
        return self._checking, allowed


def risk_at(rung: int, centre: float, spread: float) -> float:
    """One budget's share of the risk, on a ladder of them. All the shares sum to the whole.

    They follow Cauchy's law, whose heavy tails leave some for a budget far from the one expected.
    """
    high, low = (math.atan((rung - centre + half) / spread) for half in (0.5, -0.5))
    return MONTE_CARLO_RISK * (high - low) / math.pi


def _paths(rng: np.random.Generator, shape: tuple[int, int, int], df: float | None) -> Floats:
    paths = rng.standard_normal(shape, dtype=np.float32)
    if shape[0] > 1:
        paths = paths.cumsum(axis=0)
        paths /= np.sqrt(np.arange(1, shape[0] + 1, dtype=np.float32))[:, None, None]
    if df:
        paths /= np.sqrt(rng.chisquare(df, shape[2]) / df).astype(np.float32)
    return paths
