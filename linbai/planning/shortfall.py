"""The eps that an allocation guarantees for a question, whatever θ is.

With information V, least squares errs by σξ, where ξ ~ N(0, V⁻¹). Its answer is right to within σq
unless ξ raises one of the question's false margins by more than q. So q is the 1 − δ quantile of
the largest such rise, at the worst θ. For an estimated σ, ξ is divided by √(χ²_ν/ν).
"""

import math

import numpy as np
from scipy import stats

from designs import Floats, Variances
from theory.problem import Problem
from theory.questions.base import Question

MONTE_CARLO_RISK = 1e-3  # that the draws understate the quantile at the true θ
_EXCEEDANCES = 20_000  # wanted beyond the quantile; the safety margin then costs about 1%
_MOST_ENTRIES = 2.5e8  # draws × targets
_MOST_DRAW_ENTRIES = 2e7  # draws × rank


class Shortfall:
    """q as a function of the allocation, on one fixed set of draws.

    ``made`` holds rows whose Gram matrix is the information from runs already made.
    """

    def __init__(
        self,
        problem: Problem,
        question: Question,
        made: Floats,
        delta: float,
        rng: np.random.Generator,
    ) -> None:
        # Every margin that an answer could have is among these directions.
        self.pairs = question.compares_all_pairs
        self.rows = problem.targets if self.pairs else question.estimands(problem.targets)
        self.variances = Variances(problem.arms, self.rows, pairs=self.pairs, made=made)
        self.delta, self._question, self._df = delta, question, problem.noise_df
        self._ways_to_err = question.ways_to_err(problem.n_targets)
        rank = max(self.variances.rank, 1)
        count = int(
            min(_EXCEEDANCES / delta, _MOST_ENTRIES / problem.n_targets, _MOST_DRAW_ENTRIES / rank)
        )
        self._draws = rng.standard_normal((rank, count), dtype=np.float32)
        if self._df:
            self._draws /= np.sqrt(rng.chisquare(self._df, count) / self._df).astype(np.float32)
        # This many draws may exceed q while the true chance is still below δ, at that risk.
        self._allowed = int(stats.binom.ppf(MONTE_CARLO_RISK, count, delta)) - 1

    def __call__(self, counts: Floats) -> float:
        """q in units of the noise sd; inf if some margin cannot be estimated."""
        errors = self.variances.errors(counts)
        if errors is None:
            return math.inf
        points, widest = errors
        # Bonferroni's bound needs no draws. It is exact for two targets, and serves for a tiny δ.
        tail = self.delta / self._ways_to_err
        bound = float(stats.t.isf(tail, self._df) if self._df else stats.norm.isf(tail))
        if widest and self._ways_to_err > 1 and self._allowed >= 0:
            draws = self._draws[: points.shape[1]]
            bound = min(bound, self._question.error_quantile(points, draws, self._allowed))
        return bound * widest
