"""The size of what a formula leaves out, by restricted maximum likelihood (REML).

Variances here are in units of the noise's.
"""

import numpy as np
import scipy
from scipy.linalg import lapack

from designs import Floats, Ints, orthonormal_columns
from linbai.models.factor_kernel import FactorKernel
from linbai.models.wider.cells import Cells
from theory.factors import Factors
from theory.misfit import Sizes

_TOTAL_WEIGHT = 1.5  # over all the factors, at which two-way terms are the largest departures
_WEIGHT_WIDTH = 1.0  # the prior sd of each weight's logarithm
_PILOT_WIDTH = 0.8  # the same for each variance, about a pilot's
_SHARED_SCALE = 3.0  # the formula absorbs much of the shared part, so its prior scale is larger
_RANGE = 25.0  # of a logarithm, below its prior's scale
_STEPS = 30
_MOST_DISTANCES = 5e6  # pairs of settings × weights


def usual_weights(kernel: FactorKernel) -> Floats:
    """Those of the prior."""
    return np.full(len(kernel.owners), _TOTAL_WEIGHT / max(kernel.n_factors, 2))


def fitted_sizes(
    cells: Cells, features: Floats, factors: Factors, noise: float | None, pilot: Sizes | None
) -> tuple[Sizes, float]:
    """The departures, and the variance of a run. With ``noise`` None, that variance is fitted in
    place of the settings' own effects, from which no repeats can tell it.

    Each sd has a half-Cauchy prior, and the mode is found for its logarithm. So an estimate is
    never 0, and where the data say little it is about a standard error above REML's own.
    """
    kernel, levels = FactorKernel(factors), factors.arms[cells.arms]
    usual = np.array(pilot.weights) if pilot else usual_weights(kernel)
    if len(usual) * len(levels) ** 2 <= _MOST_DISTANCES:
        distances = kernel.distances(levels, levels).reshape(len(usual), -1) * usual[:, None]
    else:  # the weights then move together
        distances = -np.log(kernel.by_tables(usual, levels, levels).clip(1e-300)).reshape(1, -1)
    basis = np.linalg.qr(orthonormal_columns(cells.times(features[cells.arms])))[0]
    left = cells.scores - basis @ (cells.scores @ basis)
    identity, count = np.eye(len(left)), len(cells.arms)
    own = identity if noise is None else cells.around(np.eye(count))
    scale, rough = _scales(cells, left, len(left) - basis.shape[1], noise or 0.0)
    scales = np.log([_SHARED_SCALE * scale, scale * (cells.weights.mean() if noise is None else 1)])
    centre = np.zeros(len(distances))  # each weight's logarithm, over its usual value
    start = np.r_[np.minimum(scales + np.log([rough / scale, rough / scale / 4]), scales), centre]
    seen = np.log([pilot.shared, pilot.own]) if pilot and noise is not None else None

    def cost(logs: Floats) -> tuple[float, Floats]:
        variances, weights = np.exp(logs[:2]), np.exp(logs[2:])
        shared = variances[0] * np.exp(-weights @ distances).reshape(count, count)
        total = cells.around(shared) + variances[1] * own + (noise or 0) * identity
        total += 1e-11 * total.diagonal() * identity
        root = lapack.dpotrf(total, lower=True, overwrite_a=True)[0]
        log_volume = np.log(root.diagonal()).sum()
        inverse = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
        inverse += np.tril(inverse, -1).T
        spanned = inverse @ basis
        fixed = np.linalg.cholesky(basis.T @ spanned)
        spanned = np.linalg.solve(fixed, spanned.T)
        inverse -= spanned.T @ spanned
        solved = inverse @ left
        inverse -= np.outer(solved, solved)
        shared *= cells.back(cells.back(inverse).T)
        value = log_volume + np.log(fixed.diagonal()).sum() + left @ solved / 2
        slopes = np.r_[
            shared.sum(),
            variances[1] * np.vdot(inverse, own),
            -weights * (distances @ shared.ravel()),
        ]
        slopes /= 2
        apart = logs[2:] / _WEIGHT_WIDTH
        value, slopes[2:] = value + apart @ apart / 2, slopes[2:] + apart / _WEIGHT_WIDTH
        if seen is not None:
            apart = (logs[:2] - seen) / _PILOT_WIDTH
            slopes[:2] += apart / _PILOT_WIDTH
            return value + apart @ apart / 2, slopes
        ratios = np.exp(logs[:2] - scales)
        slopes[:2] += ratios / (1 + ratios) - 0.5
        return value + np.sum(np.log1p(ratios) - (logs[:2] - scales) / 2), slopes

    bounds = [(at - _RANGE, at + 5) for at in scales] + [(-5, 4)] * len(centre)
    options = {"maxfun": _STEPS, "gtol": 0.05, "ftol": 1e-5}
    logs = scipy.optimize.minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x
    (shared, second), weights = np.exp(logs[:2]).tolist(), (usual * np.exp(logs[2:])).tolist()
    if noise is None:
        return Sizes(shared, second / float(np.median(cells.weights)), tuple(weights)), second
    return Sizes(shared, second, tuple(weights)), noise


def typical_size(sizes: Sizes, features: Floats, factors: Factors, arms: Ints) -> float:
    """The root mean square, over some arms, of the departures that the formula cannot absorb."""
    levels, basis = factors.arms[arms], np.linalg.qr(orthonormal_columns(features[arms]))[0]
    shared = FactorKernel(factors).by_tables(np.array(sizes.weights), levels, levels)
    left = (len(arms) - np.vdot(basis, shared @ basis)) / max(len(arms) - basis.shape[1], 1)
    return float(np.sqrt(sizes.shared * max(left, 0) + sizes.own))


def _scales(cells: Cells, left: Floats, df: int, noise: float) -> tuple[float, float]:
    """The variance of the means seen, and a rough one of their departures."""
    level = cells.times(np.ones((len(cells.arms), 1)))[:, 0]
    centred = cells.scores - level * (level @ cells.scores) / max(float(level @ level), 1e-300)
    weights = cells.weights
    scale = float(centred @ centred / weights.sum() + noise / np.median(weights)) or 1.0
    rough = scale
    if df:
        rough = max(float(left @ left) / df, noise) / float(np.mean(weights))
    return scale, max(rough, 1e-9 * scale)
