"""The fit under a Gaussian prior, which gives every direction a finite variance.

Everything here is in units of the noise. A prior cannot tell what the data alone leave unknown.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import softmax

from designs import Floats, Information, quick_inverse_root
from linbai.models.fit import Fit, factors, solve
from linbai.models.regression import Regression, pooled
from linbai.models.runs import Runs
from theory import Problem, standard_features

_FLAT = 1e-9  # a prior precision that matters only where there are no data at all
_PRIOR_SDS = 2.5 ** np.arange(-7, 8)
_LEVEL_SHARE = 0.2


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
        draws = self.scores[scales] + rng.normal(size=(count, rank))
        draws[np.arange(rank) > last[:, None]] = 0
        for scale in np.unique(scales):
            draws[scales == scale] = draws[scales == scale] @ self.roots[scale].T
        return draws


def flat_prior(problem: Problem, runs: Runs) -> tuple[Floats, Floats]:
    """θ's mean and covariance in standard features, under a prior too wide to matter."""
    rank = standard_features(problem).arms.shape[1]
    (root,), (scores,) = _factorise(problem, runs, np.full((1, rank), _FLAT))
    return root @ scores, root @ root.T


def falling_prior(models: int) -> Floats:
    """Most of it falls as the square of the features dropped. The rest is the same for each model.

    Features that are merely weak say little either way, and the first part then keeps them. Each
    idle feature multiplies a smaller model's odds, and the second part lets that tell soon.
    """
    falling = np.arange(models, 0.0, -1) ** -2
    return (1 - _LEVEL_SHARE) * falling / falling.sum() + _LEVEL_SHARE / models


def model_average(problem: Problem, runs: Runs) -> Posterior:
    """Nested models with coefficients N(0, τ²), and τ on a wide geometric grid."""
    features = standard_features(problem)
    rank = features.arms.shape[1]
    precisions = np.repeat(_PRIOR_SDS[:, None] ** -2.0, rank, axis=1)
    if np.ptp(features.arms[:, 0]) < 1e-9:  # an intercept says nothing of the effects' size
        precisions[:, 0] = _FLAT
    roots, scores = _factorise(problem, runs, precisions)
    gains = scores**2 / 2 + np.log(np.einsum("sii->si", roots)) + np.log(precisions) / 2
    chances = np.zeros_like(scores)
    evidence = np.cumsum(gains, axis=1)[:, features.ends - 1]
    chances[:, features.ends - 1] = softmax(evidence + np.log(falling_prior(len(features.ends))))
    return Posterior(roots, scores, chances)


def ridge_fits(
    rows: Floats, counts: np.ndarray, sums: Floats, noise_sd: float, precisions: Floats
) -> list[Fit]:
    """The fit under the prior θ/σ ~ N(0, diag(precision)⁻¹), for each row of ``precisions``."""
    gram, fits = (rows.T * counts) @ rows, []
    diagonal = np.einsum("ii->i", gram)  # a view
    from_data = diagonal * (1 + 1e-14)  # stays definite after 1e15 pulls
    for precision in precisions:
        np.add(from_data, precision, out=diagonal)
        upper, failed = lapack.dpotrf(gram)
        root = (
            quick_inverse_root(np.vstack([rows, np.eye(len(gram))]), np.r_[counts, precision])
            if failed
            else np.ascontiguousarray(lapack.dtrtri(upper)[0])
        )
        fits.append(solve(Information(root), rows, sums, noise_sd))
    return fits


def _factorise(problem: Problem, runs: Runs, precisions: Floats) -> tuple[Floats, Floats]:
    whole = Regression.of(problem, pooled(problem, runs)).independent()
    rows, weights = standard_features(problem).convert(whole.rows), whole.weights
    fits = ridge_fits(rows, weights, weights * whole.responses, whole.sd, precisions)
    parts = list(map(factors, fits))
    return np.array([root for root, _ in parts]), np.array([scores for _, scores in parts])
