"""The eps that an allocation guarantees for a question, whatever θ is.

With information V, least squares errs by σξ, where ξ ~ N(0, V⁻¹). Its answer is right to within σq
unless ξ raises one of the question's false margins by more than q. So q is the 1 − δ quantile of
the largest such rise, at the worst θ. For an estimated σ, ξ is divided by √(χ²_ν/ν).
"""

import math
from dataclasses import replace

import numpy as np
import scipy
from scipy import special
from scipy.linalg import orthogonal_procrustes

from designs import Floats, Ints, Variances, squared_norms
from linbai.models import Layout, Regression, Runs
from linbai.planning.draws import EXCEEDANCES, MOST_DRAW_ENTRIES, Draws
from linbai.planning.errors import Errors
from linbai.planning.problem import PlanningProblem
from linbai.protocol import Batch
from theory.questions.dividing import Dividing

_MOST_ENTRIES = 2.5e8  # draws × targets
_TOLERANCE = 1e-7
_MOST_WORK = 3e10  # draws × targets × rank


class Shortfall:
    """q as a function of the allocation, on fixed draws.

    Without a ``risk`` it is an estimate, for making choices. With one it is a bound, from draws
    that made no choice, and is too low with at most that probability.
    """

    def __init__(self, planning: PlanningProblem) -> None:
        problem, question, delta = planning.problem, planning.question, planning.delta
        self._planning, made = planning, Layout().information(problem, planning.made)
        self._made = np.asarray(np.linalg.qr(made, mode="r")) if len(made) > problem.dim else made
        # Every margin that an answer could have is among these directions.
        self.pairs = question.compares_all_pairs
        self._rows = problem.targets if self.pairs else question.estimands(problem.targets)
        # In blocks, a level is that of the average block, which the runs measure as in one block.
        layout = planning.layout if question.relative else Layout()
        self.arms, self.rows = layout.design_space(problem, self._rows)
        made = layout.design_space(problem, self._made)[1]
        self.variances = Variances(self.arms, self.rows, pairs=self.pairs, made=made)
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
        self.draws = Draws([planning.seed, 0], (1, rank, count), delta, self._df)

    def __call__(self, counts: Floats) -> float:
        """An estimate of q in units of the noise sd; inf if some margin cannot be estimated."""
        return self.of_errors(self.errors(counts))

    def errors(self, counts: Floats) -> Errors | None:
        """Those of these runs, as if they were independent, and the ones already made."""
        return Errors.of(self.variances.points(counts), pairs=self.pairs)

    def exact_errors(self, part: Ints, looks: int = 1, blocks: Ints | None = None) -> Errors | None:
        """Those of the very fit that will be made, after the runs of ``part`` at each look."""
        problem, independent = self._planning.problem, self.errors(looks * part.astype(float))
        if not part.any() or (blocks is None and not problem.covariance):
            return independent
        if blocks is None:
            runs = Batch(range(len(part)), part, blocks=0 if self._planning.layout.shifts else None)
        else:
            runs = Batch(blocks.ravel(), 1, blocks=np.arange(blocks.size) // blocks.shape[1])
        planned = Runs.planned(runs)
        if self._question.relative or blocks is None:
            made = np.r_[Layout(looks=looks).information(problem, planned), self._made]
        else:
            summary = np.pad(self._made, [(0, 0), (0, 1)]) / math.sqrt(looks)
            fit = Regression.of(problem, replace(planned, summary=summary)).at_average_block()
            made = fit.information_rows()[:, :-1] * math.sqrt(looks)
        points = Variances(problem.arms, self._rows, pairs=self.pairs, made=made).points(0.0 * part)
        return _aligned(Errors.of(points, pairs=self.pairs), independent)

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
        return scipy.optimize.brentq(excess, 0, self._bound, xtol=_TOLERANCE) + 2 * _TOLERANCE


def _aligned(errors: Errors | None, plain: Errors | None) -> Errors | None:
    """Turned to match those of the same runs with no shared effects. The same draws then serve
    both, so that the cost of those effects is not blurred by simulation error.
    """
    if errors is None or plain is None or errors.points.shape[1] > plain.points.shape[1]:
        return errors
    points = np.pad(errors.points, [(0, 0), (0, plain.points.shape[1] - errors.points.shape[1])])
    return replace(errors, points=points @ orthogonal_procrustes(points, plain.points)[0])
