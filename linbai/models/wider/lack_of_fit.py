"""Whether the means of the settings that were run depart from the formula."""

import numpy as np
from scipy import special

from designs import Floats, orthonormal_columns, squared_norms
from linbai.models.factor_kernel import FactorKernel
from linbai.models.scatter import Scatter
from linbai.models.wider.cells import Cells
from linbai.models.wider.departures import usual_weights
from theory.factors import Factors

_ROUNDING = 1e-13  # of the largest score, which is all that an exact fit leaves
_NEAR_NORMAL = 0.2  # the excess kurtosis up to which one setting's residual is tested by itself


def overall_tests(cells: Cells, features: Floats, noise: Scatter, kurtosis: Floats) -> list[float]:
    """The p-values of all the residuals together, and of the largest, against the ``noise``.

    ``kurtosis`` is the excess of each setting's average. There are none if nothing can be tested.
    """
    basis, left = _residuals(cells, features)
    df, free = len(left) - basis.shape[1], 1 - squared_norms(basis)
    if df < 1 or not noise.df:
        return []
    if not cells.is_diagonal:
        return [_f_test(float(left @ left), df, noise)]
    # Settings with few events count for less, since their squares are less sure than a χ².
    worth = 2 / (2 + kurtosis)
    found = [_f_test(float(worth @ left**2), float(worth @ free), noise)]
    if df > 1 and (is_tested := (free > 1e-6) & (kurtosis <= _NEAR_NORMAL)).any():
        largest = (left[is_tested] ** 2 / free[is_tested]).max()
        found.append(min(_f_test(largest, 1, noise) * int(is_tested.sum()), 1))
    return found


def pattern_test(cells: Cells, features: Floats, factors: Factors, noise: Scatter) -> list[float]:
    """The F test of the directions in which departures would be largest, against all the rest.

    Those follow from the design alone: interactions of few factors, smooth curves, and settings
    that were run often. It needs no repeats.
    """
    basis, left = _residuals(cells, features)
    if (df := len(left) - basis.shape[1]) < 2:
        return []
    kernel, levels = FactorKernel(factors), factors.arms[cells.arms]
    matrix = cells.around(kernel.by_tables(usual_weights(kernel), levels, levels))
    matrix -= basis @ (basis.T @ matrix)
    sizes, axes = np.linalg.eigh(matrix - (matrix @ basis) @ basis.T)
    if sizes[-1] <= 0:
        return []
    sizes = (sizes / sizes[-1]).clip(0)
    count = min(round(sizes.sum() ** 2 / (sizes @ sizes)), df // 2)
    explained = float(squared_norms((left @ axes[:, -count:])[None])[0])
    rest = Scatter(max(float(left @ left) - explained, 0), df - count)
    return [
        _f_test(explained, count, noise if noise.df == np.inf else Scatter.total([noise, rest]))
    ]


def combined(p_values: list[float]) -> float | None:
    """By Simes's rule, which suits tests that tend to agree; None without any."""
    ordered = sorted(p_values)
    return min((p * len(ordered) / rank for rank, p in enumerate(ordered, 1)), default=None)


def _residuals(cells: Cells, features: Floats) -> tuple[Floats, Floats]:
    basis = np.linalg.qr(orthonormal_columns(cells.times(features[cells.arms])))[0]
    left = cells.scores - basis @ (cells.scores @ basis)
    return basis, np.where(np.abs(left) <= _ROUNDING * np.abs(cells.scores).max(), 0, left)


def _f_test(squares: float, df: float, noise: Scatter) -> float:
    """A noise with infinite degrees of freedom has its variance for its squares."""
    if squares <= 0:
        return 1.0
    if noise.df == np.inf:
        return float(special.chdtrc(df, squares / noise.squares))
    return float(special.fdtrc(df, noise.df, squares / df / max(noise.ratio**2, 1e-300)))
