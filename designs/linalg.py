"""Small dense linear algebra, called on LAPACK directly where overhead would dominate."""

import numpy as np
from scipy.linalg import lapack

from designs.checks import Floats, Ints


def squared_norms(rows: Floats) -> Floats:
    """The squared Euclidean norm of each row."""
    return np.einsum("ij,ij->i", rows, rows)


def inverse_root(arms: Floats, weights: Floats) -> Floats:
    """A matrix F with F Fᵀ = A(weights)⁻¹, so that a direction's variance is ‖yF‖².

    QR of √λ·X keeps the accuracy that forming A would square away. The support must span.
    """
    heavy_first = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    factored = lapack.dgeqrf(arms[heavy_first] * np.sqrt(weights[heavy_first])[:, None])[0]
    return _invert_triangle(np.triu(factored[: arms.shape[1]]))


def quick_inverse_root(arms: Floats, weights: Floats) -> Floats:
    """`inverse_root` by Cholesky: for iterations, whose results are checked afterwards."""
    scaled = arms * np.sqrt(weights)[:, None]
    upper, failed = lapack.dpotrf((scaled.T @ scaled).T, overwrite_a=True)
    return inverse_root(arms, weights) if failed else _invert_triangle(upper)


def quick_inverse(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix, by Cholesky. NaN if rounding made it singular."""
    upper, failed = lapack.dpotrf(matrix)
    root = np.full_like(matrix, np.nan) if failed else lapack.dtrtri(upper, overwrite_c=True)[0]
    return root @ root.T


def pivots(rows: Floats) -> Ints:
    """Indices of min(shape) rows, each the farthest from the span of those before it."""
    return lapack.dgeqp3(rows.T)[1][: min(rows.shape)].astype(np.int64) - 1


def spanning(arms: Floats, weights: Floats) -> Ints:
    """A basis of whitened arms, favouring heavy ones. With one in a working set, A is regular."""
    heavy = largest(weights, 2000)
    if len(heavy) < len(arms) and np.linalg.cond(arms[heavy]) > 1e3:
        heavy = np.arange(len(arms))
    return heavy[pivots(arms[heavy] * np.sqrt(weights[heavy])[:, None])]


def largest(values: Floats, count: int) -> Ints:
    """Indices of the ``count`` largest values, in no particular order."""
    if count >= len(values):
        return np.arange(len(values))
    return np.argpartition(values, -count)[-count:]


def _invert_triangle(upper: Floats) -> Floats:
    inverse, failed = lapack.dtrtri(upper)
    if failed:
        raise np.linalg.LinAlgError("the design's information matrix is singular")
    return inverse
