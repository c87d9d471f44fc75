"""The shortfall from the best that an allocation guarantees, for every θ.

With information V and ξ ~ N(0, V⁻¹), least squares picks a target within σq of the best z*
whenever max_z (z − z*)·ξ ≤ q. So q is the largest, over all z*, of that maximum's 1 − δ quantile.
For an estimated σ, the maximum is divided by √(χ²_ν/ν).
"""

import math

import numpy as np
from scipy import stats

from designs.checks import Floats
from designs.directions import Pairs
from designs.linalg import squared_norms
from designs.program import precondition
from theory.problem import Problem

MONTE_CARLO_RISK = 1e-3  # that the draws understate the quantile at the true best target
_EXCEEDANCES = 20_000  # wanted beyond the quantile; the safety margin then costs about 1%
_MOST_ENTRIES = 2.5e8  # draws × targets
_MOST_DRAW_ENTRIES = 2e7  # draws × rank
_BLOCK_ENTRIES = 1_000_000


class Shortfall:
    """q as a function of the allocation, on one fixed set of draws.

    ``prior`` holds rows whose Gram matrix is the information from runs already made.
    """

    def __init__(
        self, problem: Problem, prior: Floats, delta: float, rng: np.random.Generator
    ) -> None:
        self.n_prior, self.delta, self._df = len(prior), delta, problem.noise_df
        self.program = precondition(
            np.vstack([problem.arms, prior]), Pairs(problem.targets - problem.targets[0])
        )
        rank = max(self.program.rank, 1)
        count = int(
            min(_EXCEEDANCES / delta, _MOST_ENTRIES / problem.n_targets, _MOST_DRAW_ENTRIES / rank)
        )
        self._draws = rng.standard_normal((rank, count), dtype=np.float32)
        if self._df:
            self._draws /= np.sqrt(rng.chisquare(self._df, count) / self._df).astype(np.float32)
        # This many draws may exceed q while the true chance is still below δ, at that risk.
        self._allowed = int(stats.binom.ppf(MONTE_CARLO_RISK, count, delta)) - 1

    def __call__(self, counts: Floats) -> float:
        """q in units of the noise sd; inf if some pair of targets cannot be compared."""
        if self.program.length == 0:
            return 0.0
        root = self._root(counts)
        if root is None:
            return math.inf
        points = self.program.directions.rows @ root
        widest = math.sqrt(self.program.directions.worst(root, 1)[1][0])
        # Bonferroni's bound needs no draws. It is exact for two targets, and serves for a tiny δ.
        tail = self.delta / (len(points) - 1)
        bound = float(stats.t.isf(tail, self._df) if self._df else stats.norm.isf(tail))
        if len(points) > 2 and self._allowed >= 0:
            bound = min(bound, self._quantile((points - points.mean(axis=0)) / widest))
        return bound * widest * self.program.length

    def largest_variance(self, counts: Floats) -> float:
        """The largest variance of a difference of two targets, at unit noise."""
        return self.program.value(np.r_[counts, np.ones(self.n_prior)])

    def _root(self, counts: Floats) -> Floats | None:
        return self.program.root(np.r_[counts, np.ones(self.n_prior)])

    def _quantile(self, points: Floats) -> float:
        # Outlying targets come first: they set the bar, and most others are then only counted.
        single = points[np.argsort(-squared_norms(points))].astype(np.float32)
        draws = self._draws[: points.shape[1]]
        step = max(1, _BLOCK_ENTRIES // len(single))
        highest = np.concatenate(
            [
                (single @ draws[:, at : at + step]).max(axis=0)
                for at in range(0, draws.shape[1], step)
            ]
        )
        quantile = np.float32(0)
        for at in range(0, len(single), 16):
            shortfalls = single[at : at + 16] @ draws
            np.subtract(highest, shortfalls, out=shortfalls)
            for row in shortfalls:
                beyond = row > quantile
                if np.count_nonzero(beyond) > self._allowed:
                    quantile = np.partition(row[beyond], -self._allowed - 1)[-self._allowed - 1]
        return float(quantile) * (1 + 1e-6)  # for single precision
