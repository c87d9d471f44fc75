"""The eps that an allocation guarantees for a question, whatever θ is.

With information V, least squares errs by σξ, where ξ ~ N(0, V⁻¹). Its answer is right to within σq
unless ξ raises one of the question's false margins by more than q. So q is the 1 − δ quantile of
the largest such rise, at the worst θ. For an estimated σ, ξ is divided by √(χ²_ν/ν).
"""

import math

import numpy as np
from scipy import stats

from designs import Floats, Variances
from linbai.inference.separate_noise import critical_value
from linbai.planning.stage import Stage
from theory.problem import noise_groups, single_df

MONTE_CARLO_RISK = 1e-3  # that the draws understate the quantile at the true θ
EXCEEDANCES = 20_000  # wanted beyond the quantile; the safety margin then costs about 1%
_MOST_ENTRIES = 2.5e8  # draws × targets
MOST_DRAW_ENTRIES = 2e7  # draws × rank


class Shortfall:
    """q as a function of the allocation, on one fixed set of draws.

    ``made`` holds rows whose Gram matrix is the information from runs already made.
    """

    def __init__(
        self, stage: Stage, made: Floats, rng: np.random.Generator, *, in_blocks: bool = False
    ) -> None:
        problem, question, delta, _ = stage
        # Every margin that an answer could have is among these directions.
        self.pairs = question.compares_all_pairs
        self.rows = problem.targets if self.pairs else question.estimands(problem.targets)
        self.variances = Variances(problem.weighted_arms, self.rows, pairs=self.pairs, made=made)
        self.delta, self._question = delta, question
        self.estimates = stage.noise_estimates(joined=in_blocks or len(made) > 0)
        ways_to_err, df = question.ways_to_err(problem.n_targets), single_df(problem)
        # Bonferroni's bound needs no draws. It is exact for two targets, and serves for a tiny δ.
        if noise_groups(problem) is None:
            tail = delta / ways_to_err
            self._bound = float(stats.t.isf(tail, df) if df else stats.norm.isf(tail))
        else:
            self._bound = critical_value(*self.estimates, delta / ways_to_err)

        rank = max(self.variances.rank, 1)
        count = int(
            min(EXCEEDANCES / delta, _MOST_ENTRIES / problem.n_targets, MOST_DRAW_ENTRIES / rank)
        )
        count *= stage.can_simulate and ways_to_err > 1
        self._draws = rng.standard_normal((rank, count), dtype=np.float32)
        if df:
            self._draws /= np.sqrt(rng.chisquare(df, count) / df).astype(np.float32)
        self._allowed = allowed_exceedances(count, delta)

    def __call__(self, counts: Floats) -> float:
        """q in units of the noise sd; inf if some margin cannot be estimated."""
        return self.of_errors(self.variances.errors(counts))

    def of_errors(self, errors: tuple[Floats, float] | None) -> float:
        """The same for what `Variances.errors` gives."""
        if errors is None:
            return math.inf
        (points, widest), bound = errors, self._bound
        if widest and self._allowed >= 0:
            draws = self._draws[: points.shape[1]]
            bound = min(bound, self._question.error_quantile(points, draws, self._allowed))
        return bound * widest


def allowed_exceedances(draws: int, delta: float) -> int:
    """So many may exceed q while the true chance is still below δ, at the Monte-Carlo risk."""
    return int(stats.binom.ppf(MONTE_CARLO_RISK, draws, delta)) - 1 if draws else -1
