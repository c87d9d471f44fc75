"""What pooled data say about θ, in standard features and units of the noise."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import softmax

from designs.checks import Floats
from linbai.algorithms.estimation import Pool
from linbai.algorithms.features import StandardFeatures

_FLAT = 1e-9  # a prior precision that matters only where there are no data at all
_PRIOR_SDS = 2.5 ** np.arange(-7, 8)
_FULL_MODEL_PRIOR = 0.1  # a uniform prior alone would make the full model rarer as features grow


@dataclass(frozen=True, eq=False)
class Posterior:
    """A mixture of Gaussians, over a prior scale s and a model size d.

    Given both, θ = roots[s] @ u, where u is N(scores[s], I) up to entry d and zero after it. One
    Cholesky factorisation per scale therefore serves every nested model.
    """

    roots: Floats  # (scales, rank, rank), upper triangular
    scores: Floats  # (scales, rank)
    chances: Floats  # (scales, rank): of each scale and last entry

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and covariance of θ."""
        centres = np.cumsum(self.roots * self.scores[:, None], axis=2)  # each model's own mean
        mean = np.einsum("sid,sd->i", centres, self.chances)
        included = np.cumsum(self.chances[:, ::-1], axis=1)[:, ::-1]
        covariance = np.zeros((len(mean), len(mean)))
        for scale in np.flatnonzero(included[:, 0] > 1e-6):
            between, root = centres[scale] - mean[:, None], self.roots[scale]
            covariance += (between * self.chances[scale]) @ between.T
            covariance += (root * included[scale]) @ root.T
        return mean, covariance

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """``count`` draws of θ, one per row."""
        rank = self.scores.shape[1]
        scales, last = np.divmod(rng.choice(self.chances.size, count, p=self.chances.ravel()), rank)
        draws = (self.scores[scales] + rng.normal(size=(count, rank))) * (
            np.arange(rank) <= last[:, None]
        )
        for scale in np.unique(scales):
            draws[scales == scale] = draws[scales == scale] @ self.roots[scale].T
        return draws


def least_squares(features: StandardFeatures, pool: Pool, noise_sd: float) -> Posterior:
    """The full model under a flat prior."""
    rank = features.arms.shape[1]
    roots, scores = _factorise(features, pool, noise_sd, np.full((1, rank), _FLAT))
    return Posterior(roots, scores, np.eye(1, rank, rank - 1))


def model_average(features: StandardFeatures, pool: Pool, noise_sd: float) -> Posterior:
    """Nested models with coefficients N(0, τ²), and τ on a wide geometric grid.

    A tenth of the prior is set aside for the full model. All the models share the rest equally.
    """
    rank = features.arms.shape[1]
    precisions = np.repeat(_PRIOR_SDS[:, None] ** -2.0, rank, axis=1)
    if np.ptp(features.arms[:, 0]) < 1e-9:  # an intercept says nothing of the effects' size
        precisions[:, 0] = _FLAT
    roots, scores = _factorise(features, pool, noise_sd, precisions)
    gains = scores**2 / 2 + np.log(np.einsum("sii->si", roots)) + np.log(precisions) / 2
    chances = np.zeros_like(scores)
    prior = np.full(len(features.ends), (1 - _FULL_MODEL_PRIOR) / len(features.ends))
    prior[-1] += _FULL_MODEL_PRIOR
    evidence = np.cumsum(gains, axis=1)[:, features.ends - 1]
    chances[:, features.ends - 1] = softmax(evidence + np.log(prior))
    return Posterior(roots, scores, chances)


def _factorise(
    features: StandardFeatures, pool: Pool, noise_sd: float, precisions: Floats
) -> tuple[Floats, Floats]:
    pulled = np.flatnonzero(pool.counts)
    arms = features.arms[pulled]
    information = (arms.T * pool.counts[pulled]) @ arms
    information *= 1 + 1e-14 * np.eye(len(information))  # stays definite after 1e15 pulls
    upper = [lapack.dpotrf(information + np.diag(precision))[0] for precision in precisions]
    roots = np.array([lapack.dtrtri(factor)[0] for factor in upper])
    return roots, (pool.sums[pulled] / noise_sd @ arms) @ roots
