"""A Gaussian process over factors, averaged over draws of its hyperparameters."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtr

from designs import Floats, Ints
from linbai.models.arm_means import ArmMeans
from linbai.models.factor_kernel import FactorKernel
from theory.factors import Factors

# Each hyperparameter is log-normal, and each width is the sd of a logarithm.
_SCALE_WIDTH = 0.8  # of the surface's variance, about that of the means seen
_TOTAL_WEIGHT = 1.5  # over all the factors, at which main effects hold about half the variance
_ORDER_WIDTH = 0.6  # of all the weights together, which sets how fast the orders fade
_FACTOR_WIDTH = 0.6  # of each one apart
_QUIRK, _QUIRK_WIDTH = 0.02, 1.2  # the share of variance that no other setting can predict
_LEVEL = 1.0  # the prior variance of the overall mean, once the outcomes are standardised
_SHIFT = 100.0  # that of a batch's effect, which leaves it as good as free
_JITTER = 1e-9  # two arms may have the same levels

_DRAWS = 16  # each the end of its own Markov chain
_STEPS, _STEPS_AFTER_A_FIT = 40, 15
_STEP_SIZES = 0.1, 0.8  # in prior sds; the posterior narrows as runs come in
_SHARED = 4  # hyperparameters that belong to no one factor
_AT_ONCE = 4_000_000  # numbers in an array of predictions


class _Hyperparameters(NamedTuple):
    """Each has a row per draw."""

    weights: Floats
    variance: Floats
    quirk: Floats
    noise: Floats  # the variance of one run, at the noisiest arm


class Surface:
    """The posterior of every setting's mean, in the standard units of `ArmMeans`.

    A mean is an overall level, a process with the `FactorKernel`, and a quirk of that setting
    alone. Results have a first axis over the draws.
    """

    def __init__(
        self, kernel: FactorKernel, factors: Factors, seen: ArmMeans, draws: Floats
    ) -> None:
        self.factors, self.seen = factors, seen
        self._kernel, self._draws, self._made = kernel, draws, factors.arms[seen.arms]
        self._hyper = _hyperparameters(kernel, seen, draws)
        gram = self.prior(self._made, self._made) + _errors(seen, self._hyper)
        identity = np.eye(len(self._made))
        self._inverse_roots = np.array(
            [solve_triangular(root, identity, lower=True) for root in np.linalg.cholesky(gram)]
        )
        self._white_means = self._inverse_roots @ seen.means

    @classmethod
    def fitted(cls, factors: Factors, seen: ArmMeans, rng: np.random.Generator) -> Self:
        """From the data alone, so that a resumed experiment needs no saved state."""
        kernel = FactorKernel(factors)
        start = rng.normal(size=(_DRAWS, _SHARED + len(kernel.owners)))
        return cls(kernel, factors, seen, _sample(kernel, factors, seen, start, _STEPS, rng))

    def on_scores(self, rng: np.random.Generator) -> "Surface":
        """The same model of the means' normal scores."""
        seen = self.seen
        if seen.batches is not None:  # ranks mean something only once the shifts are out
            pulls = np.einsum("dn,dnm->m", self._white_means, self._inverse_roots) / len(
                self._draws
            )
            seen = replace(seen, means=seen.means - _shifts(seen.batches) @ pulls)
        seen = seen.as_scores(float(np.sqrt(np.median(self._hyper.noise))))
        draws = _sample(self._kernel, self.factors, seen, self._draws, _STEPS_AFTER_A_FIT, rng)
        return Surface(self._kernel, self.factors, seen, draws)

    def over_all_levels(self) -> "Surface":
        """The same posterior, in which any factor may be averaged over its arms' levels."""
        over = tuple(map(np.unique, self.factors.arms.T))
        factors = replace(self.factors, over=over, members=None)
        return Surface(FactorKernel(factors), factors, self.seen, self._draws)

    def thinned(self, count: int) -> "Surface":
        """With only so many of the draws."""
        return Surface(self._kernel, self.factors, self.seen, self._draws[:count])

    def noise(self, arms: Ints) -> Floats:
        """The variance of one run at each."""
        return self._hyper.noise[:, None] * self.seen.relative_sds[arms] ** 2 + _JITTER

    def prior(self, rows: Ints, columns: Ints) -> Floats:
        """Covariances before any run. Where the columns are averages, so are the rows."""
        correlation = self._kernel.correlation(self._hyper.weights, rows, columns)
        return _covariance(self._hyper, correlation, self._kernel.overlap(rows, columns))

    def explained(self, rows: Ints) -> Floats:
        """E over (draw, row, run), such that the runs lower a covariance by E Eᵀ."""
        return self.prior(rows, self._made) @ self._inverse_roots.mT

    def moments(self, rows: Ints) -> tuple[Floats, Floats]:
        """The mean and the variance of each row."""
        step = max(1, _AT_ONCE // (len(self._made) * max(self._draws.shape)))
        means, known = [], []
        for start in range(0, len(rows), step):
            explained = self.explained(rows[start : start + step])
            means.append(np.einsum("drn,dn->dr", explained, self._white_means))
            known.append(np.einsum("drn,drn->dr", explained, explained))
        before = self._kernel.variances(self.prior, rows)
        return np.hstack(means), np.maximum(before - np.hstack(known), 0)

    def covariance(self, rows: Ints, columns: Ints) -> Floats:
        """`prior`, given the runs."""
        return self.prior(rows, columns) - self.explained(rows) @ self.explained(columns).mT

    def leads(self, rows: Ints) -> tuple[Floats, Floats]:
        """The mean and the variance of the first row's lead over each row."""
        means, joint = self.moments(rows)[0], self.covariance(rows, rows)
        variances = joint[:, :1, 0] + np.einsum("drr->dr", joint) - 2 * joint[:, 0]
        return means[:, :1] - means, np.maximum(variances, 0)


def _hyperparameters(kernel: FactorKernel, seen: ArmMeans, draws: Floats) -> _Hyperparameters:
    """Under the prior, ``draws`` are standard normal."""
    scale, order, quirk, noise = draws[:, :_SHARED].T
    logs = _ORDER_WIDTH * order[:, None] + _FACTOR_WIDTH * draws[:, _SHARED:]
    weights = _TOTAL_WEIGHT / kernel.n_factors * np.exp(logs)
    variance = np.exp(_SCALE_WIDTH * scale)
    # Settings differ only by the part of the process that they do not share.
    unshared = np.maximum(-np.expm1(-weights @ kernel.typical), 1e-3)
    return _Hyperparameters(
        weights,
        variance / unshared,
        variance * _QUIRK * np.exp(_QUIRK_WIDTH * quirk),
        seen.noise_sd(ndtr(noise)) ** 2,
    )


def _covariance(hyper: _Hyperparameters, correlation: Floats, overlap: Floats) -> Floats:
    """In place of ``correlation``."""
    correlation *= hyper.variance[:, None, None]
    correlation += _LEVEL
    rows, columns = np.nonzero(overlap)
    correlation[:, rows, columns] += hyper.quirk[:, None] * overlap[rows, columns]
    return correlation


def _errors(seen: ArmMeans, hyper: _Hyperparameters) -> Floats:
    """The covariance of the errors in the means seen."""
    variances = hyper.noise[:, None] * seen.relative_sds[seen.arms] ** 2 / seen.counts
    errors = (variances + _JITTER * hyper.variance[:, None])[:, None] * np.eye(len(seen.arms))
    return errors if seen.batches is None else errors + _shifts(seen.batches)


def _shifts(batches: Ints) -> Floats:
    """The covariance of the batches' effects. They sum to 0, so means are at the average batch."""
    return _SHIFT * ((batches[:, None] == batches) - 1 / (batches.max() + 1))


def _sample(
    kernel: FactorKernel,
    factors: Factors,
    seen: ArmMeans,
    draws: Floats,
    steps: int,
    rng: np.random.Generator,
) -> Floats:
    """Move each draw by preconditioned Crank-Nicolson steps, which leave the prior as it is."""
    made, count = factors.arms[seen.arms], len(seen.arms)
    distances, overlap = kernel.distances(made, made), kernel.overlap(made, made)
    # With the means as a last row, the Cholesky factor's last row is the means whitened.
    bordered = np.full((len(draws), count + 1, count + 1), 1e100)
    bordered[:, -1, :-1] = bordered[:, :-1, -1] = seen.means

    def log_likelihood(draws: Floats) -> Floats:
        hyper = _hyperparameters(kernel, seen, draws)
        correlation = np.exp(np.tensordot(-hyper.weights, distances, 1))
        bordered[:, :-1, :-1] = _covariance(hyper, correlation, overlap) + _errors(seen, hyper)
        roots = np.linalg.cholesky(bordered)
        pivots = np.einsum("dnn->dn", roots)[:, :-1]
        return -0.5 * (roots[:, -1, :-1] ** 2).sum(axis=1) - np.log(pivots).sum(axis=1)

    fits = log_likelihood(draws)
    least, most = np.log(_STEP_SIZES)
    for sizes in np.exp(rng.uniform(least, most, (steps, len(draws), 1))):
        proposed = np.sqrt(1 - sizes**2) * draws + sizes * rng.normal(size=draws.shape)
        new_fits = log_likelihood(proposed)
        accepted = rng.exponential(size=len(draws)) > fits - new_fits
        draws = np.where(accepted[:, None], proposed, draws)
        fits = np.where(accepted, new_fits, fits)
    return draws
