"""The eps that an allocation guarantees for a question, whatever θ is.

With information V, least squares errs by σξ, where ξ ~ N(0, V⁻¹). Its answer is right to within σq
unless ξ raises one of the question's false margins by more than q. So q is the 1 − δ quantile of
the largest such rise, at the worst θ. For an estimated σ, ξ is divided by √(χ²_ν/ν).
"""

import math

import numpy as np
from scipy import special
from scipy.optimize import brentq

from designs import Floats, Variances, squared_norms
from linbai.planning.draws import EXCEEDANCES, MOST_DRAW_ENTRIES, Draws
from linbai.planning.errors import Errors
from linbai.planning.problem import PlanningProblem
from theory.questions.dividing import Dividing

_MOST_ENTRIES = 2.5e8  # draws × targets
_TOLERANCE = 1e-7
_MOST_WORK = 3e10  # draws × targets × rank


class Shortfall:
    """q as a function of the allocation, on fixed draws.

    Without a ``risk`` it is an estimate, for making choices. With one it is a bound, from draws
    that made no choice, and is too low with at most that probability.

    ``made`` holds rows whose Gram matrix is the information from runs already made.
    """

    def __init__(self, planning: PlanningProblem, made: Floats, rng: np.random.Generator) -> None:
        problem, question, delta = planning.problem, planning.question, planning.delta
        # Every margin that an answer could have is among these directions.
        self.pairs = question.compares_all_pairs
        self.rows = problem.targets if self.pairs else question.estimands(problem.targets)
        self.variances = Variances(problem.weighted_arms, self.rows, pairs=self.pairs, made=made)
        self.delta, self._question = delta, question
        ways_to_err, noise = question.ways_to_err(problem.n_targets), problem.noise
        # Bonferroni's bound needs no draws. It is exact for two targets, and serves for a tiny δ.
        self._bound = noise.critical(delta / ways_to_err, planning.estimates_at_once)
        self._df = noise.single_df
        self._adds_tails = noise.has_joint_law and isinstance(question, Dividing)

        rank = max(self.variances.rank, 1)
        entries = min(_MOST_ENTRIES, _MOST_WORK / rank)
        count = int(min(EXCEEDANCES / delta, entries / problem.n_targets, MOST_DRAW_ENTRIES / rank))
        count *= noise.has_joint_law and ways_to_err > 1
        self.draws = Draws(rng, (1, rank, count), delta, self._df)

    def __call__(self, counts: Floats, risk: float | None = None) -> float:
        """q in units of the noise sd; inf if some margin cannot be estimated."""
        return self.of_errors(self.errors(counts), risk)

    def errors(self, counts: Floats) -> Errors | None:
        """Those of these runs and the ones already made."""
        return Errors.of(self.variances.points(counts), pairs=self.pairs)

    def of_errors(self, errors: Errors | None, risk: float | None = None) -> float:
        """q for these errors."""
        if errors is None:
            return math.inf
        (draws,), allowed = self.draws.at(risk)
        quantile, points = math.inf, errors.points
        if errors.scale and allowed >= 0:
            quantile = self._question.error_quantile(points, draws[: points.shape[1]], allowed)
        if errors.scale and self._adds_tails:
            quantile = min(quantile, self._by_each_margin(points))
        if quantile <= self._bound or not errors.scale:
            return min(quantile, self._bound) * errors.scale
        widest = errors.scale if risk is None else errors.widest
        return min(quantile * errors.scale, self._bound * widest)

    def _by_each_margin(self, points: Floats) -> float:
        """The union bound with each row's own standard error, since only one of its two margins
        can be false. That lets a dear setting take most of δ.
        """
        lengths = np.sqrt(squared_norms(points))
        lengths = lengths[lengths > 0]

        def excess(value: float) -> float:
            ends = -value / lengths
            tails = special.stdtr(self._df, ends) if self._df else special.ndtr(ends)
            return float(tails.sum() / self.delta - 1)

        if excess(0) <= 0 or excess(self._bound) > -_TOLERANCE:
            return self._bound
        return brentq(excess, 0, self._bound, xtol=_TOLERANCE) + 2 * _TOLERANCE
