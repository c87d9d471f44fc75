"""Small dense linear algebra, called on LAPACK directly where overhead would dominate."""

import numpy as np
from scipy.linalg import lapack

from designs.checks import Floats, Ints

_NEGLIGIBLE = 1e-12  # singular value, relative to the largest


def squared_norms(rows: Floats) -> Floats:
    """The squared Euclidean norm of each row."""
    return np.einsum("ij,ij->i", rows, rows)


def quadratic_forms(rows: Floats, matrix: Floats) -> Floats:
    """xᵀ·matrix·x for each row x."""
    return np.einsum("ij,ij->i", rows @ matrix, rows)


def squared_gram(rows: Floats) -> Floats:
    """(x·y)² for each pair of rows."""
    gram = rows @ rows.T
    gram *= gram
    return gram


def square_root(matrix: Floats) -> Floats:
    """F with F·Fᵀ the nearest positive semidefinite matrix."""
    spectrum, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    return axes * np.sqrt(np.maximum(spectrum, 0))


def damped_cholesky(matrix: Floats) -> Floats:
    """The lower triangle of the factor. If rounding made it indefinite, its diagonal is raised."""
    for damping in (1e-14, 1e-12, 1e-10, 1e-8, 1e-5, 1.0):
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False)
        if not failed:
            return factor
        diagonal = np.abs(matrix.diagonal())
        np.fill_diagonal(matrix, diagonal + damping * (diagonal + 1e-6 * diagonal.max()))
    raise np.linalg.LinAlgError("the Newton system is not positive definite")


def factorised(rows: Floats) -> tuple[Floats, Floats]:
    """U with orthonormal columns and B of full row rank, with ``rows = U @ B``."""
    left, singular, right = np.linalg.svd(rows, full_matrices=False)
    kept = singular > _NEGLIGIBLE * singular[0]
    return left[:, kept], singular[kept, None] * right[kept]


def weighted_forms(rows: Floats, vectors: Floats, multipliers: Floats) -> Floats:
    """Σ_j μ_j (x·u_j)² for each row x, with vectors u and multipliers μ."""
    weighted = vectors * np.sqrt(multipliers)[:, None]
    if len(weighted) > weighted.shape[1]:
        weighted = np.asarray(np.linalg.qr(weighted, mode="r"))
    return squared_norms(rows @ weighted.T)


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
