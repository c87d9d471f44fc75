"""TrackConfidence: our method for a fixed confidence. The proof is in docs/algorithms.md."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from designs.checks import Floats, as_positive
from designs.linalg import squared_norms
from linbai.algorithms.base import FixedConfidence
from linbai.algorithms.estimation import Fit, Pool
from linbai.algorithms.features import standard_features
from linbai.algorithms.posterior import least_squares
from linbai.protocol import Batch, Context, Observation, Steps
from theory.problem import Problem

_DESIGN_TOL = 0.05
_LEAST_GROWTH, _MOST_GROWTH = 0.15, 3.0  # a batch, relative to the pulls so far

# Bets on the size of a gap, in halvings from the pair's scale. Nearly all of the weight is spread
# evenly over the gaps that take from one to a billion pulls to resolve.
_HALVINGS = np.arange(-2, 25, 0.5)
_PRIOR = np.where(_HALVINGS <= 12, 1.0, 0.1)


@dataclass(frozen=True)
class TrackConfidence(FixedConfidence):
    """Stop as soon as a target is shown to be within ``eps`` of the best, with error at most δ.

    Each batch gives, from its own data, an estimate of the leader's lead over each rival. Their
    precision-weighted sum is a martingale, and the run stops when a mixture of likelihood ratios
    has reached (|Z| − 1)/δ against every rival. This is valid however batches are chosen, if the
    model is linear and the noise is sub-Gaussian with the known constant ``noise_sd``.

    The first batch follows the XY design. Each later one is the certified design that gives every
    rival the precision that it still seems to lack, and at most quadruples the pulls so far.
    With ``eps`` = 0 and a tie for best, only a horizon stops it.

    Parameters
    ----------
    delta : float
    eps : float
        The shortfall that counts as correct, in the reward's units.
    """

    _: KW_ONLY
    eps: float = 0.0

    resumes_from_data: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(eps=as_positive("eps", self.eps, or_zero=True))

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        features, eps = standard_features(problem), self.eps / problem.noise_sd
        threshold = math.log((problem.n_targets - 1) / self.delta)
        pool = Pool(problem.n_arms, context.history)
        fits = [Fit(problem.arms, observation, problem.noise_sd) for observation in context.history]
        while True:
            if pool.counts.any():
                estimates = (
                    features.targets @ least_squares(features, pool, problem.noise_sd).moments()[0]
                )
                leader = context.argmax(estimates)
                context.recommend(leader)
                evidence = _Evidence(problem, fits, leader, eps)
                open_rivals = np.flatnonzero(evidence.strength < threshold)
                if not open_rivals.size:
                    return
                leads = estimates[leader] - estimates
                context.note(dimension=problem.rank, survivors=np.r_[leader, open_rivals])
                batch = _next_batch(problem, context, evidence, open_rivals, leads + eps, threshold)
            else:
                context.note(dimension=problem.rank, survivors=np.arange(problem.n_targets))
                design = context.xy_design(problem.arms, problem.targets, tol=_DESIGN_TOL)
                batch = context.round(design, 4 * max(problem.rank, 1))
            observation: Observation = yield batch
            pool.add(observation)
            fits.append(Fit(problem.arms, observation, problem.noise_sd))


class _Evidence:
    """The case for one leader against each rival.

    ``strength`` is the log of the highest value that the mixture martingale has reached.
    """

    def __init__(self, problem: Problem, fits: list[Fit], leader: int, eps: float) -> None:
        self.differences = problem.targets[leader] - problem.targets
        distinct = self.differences.any(axis=1)
        standard = standard_features(problem).targets
        # One pull's standard error under equal replication: fixed before any data, as it must be.
        self.scale = scale = np.sqrt(squared_norms(standard[leader] - standard))
        self._bets = np.maximum(scale[:, None] * 2.0**-_HALVINGS, eps)
        self.precision, total = np.zeros(len(scale)), np.zeros(len(scale))
        self.strength = np.where(distinct, -np.inf, np.inf)
        for fit in fits:
            variance = squared_norms(fit.standardise(self.differences))
            usable = fit.covers(self.differences) & (variance > 0)
            weight = np.divide(1, variance, out=np.zeros(len(scale)), where=usable)
            self.precision += weight
            total += weight * (fit.predict(self.differences) + eps)
            self.strength = np.maximum(self.strength, self._log_mixture(total, self.precision))

    def _log_mixture(self, total: Floats, precision: Floats) -> Floats:
        exponents = self._bets * (total[:, None] - self._bets * precision[:, None] / 2)
        top = exponents.max(axis=1)
        return top + np.log(np.exp(exponents - top[:, None]) @ (_PRIOR / _PRIOR.sum()))

    def precision_needed(self, leads: Floats, threshold: float) -> Floats:
        """The precision at which the mixture would reach ``threshold``, were these the leads."""
        precision = 2 * threshold / leads**2
        for _ in range(2):
            precision += (
                2 * (threshold - self._log_mixture(leads * precision, precision)) / leads**2
            )
        return precision


def _next_batch(
    problem: Problem,
    context: Context,
    evidence: _Evidence,
    rivals: np.ndarray,
    leads: Floats,
    threshold: float,
) -> Batch:
    """Precisions add across batches, so the value of this design is the number of pulls lacking."""
    # A pair that no batch could compare counts as having had one pull.
    precision = np.maximum(evidence.precision, 1 / np.maximum(evidence.scale, 1e-100) ** 2)
    # Hoping for a lead one standard error larger avoids overshooting on an unlucky estimate.
    needed = evidence.precision_needed(leads + 1 / np.sqrt(precision), threshold)
    lacking = np.clip(needed - precision, _LEAST_GROWTH * precision, _MOST_GROWTH * precision)
    directions = evidence.differences[rivals] * np.sqrt(lacking[rivals, None])
    design = context.minimax_design(problem.arms, directions, tol=_DESIGN_TOL)
    pulls = min(max(design.value, _LEAST_GROWTH * context.spent), _MOST_GROWTH * context.spent)
    return context.round(design, max(math.ceil(pulls), 2 * problem.rank))
