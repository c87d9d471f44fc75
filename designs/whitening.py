"""Coordinates in which the arms have full rank and orthonormal columns."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from designs.checks import Floats
from designs.errors import RankWarning
from designs.linalg import squared_norms

RANK_CUT = 1e-13  # singular values below this share of the largest are rounding error
_DOUBTFUL = (1e-14, 1e-11)
_SPAN_TOLERANCE = 1e-9
_WELL_CONDITIONED = 1e3
_SAFE_OCTAVES = 500  # within these, scaling the basis neither overflows nor loses digits
_SPARSE = 20  # entries for each one that is not zero


@dataclass(frozen=True, eq=False)
class Whitening:
    """The map from the user's features to a basis of the arms' span.

    Variances yᵀA(λ)⁻¹y are the same on both sides of it.
    """

    column_scale: Floats  # powers of two, so that scaling is exact
    basis: Floats  # (columns, rank), applied after scaling
    null_space: Floats  # (columns, columns − rank), orthonormal after scaling
    unused: NDArray[np.bool_]  # columns that are zero in every arm
    condition: float

    @property
    def rank(self) -> int:
        """The dimension of the arms' span."""
        return self.basis.shape[1]

    @cached_property
    def _scaled_basis(self) -> Floats | None:
        """The whole map as one matrix, which saves a copy of the rows; None if that is unsafe."""
        is_safe = np.abs(np.log2(self.column_scale)).max() < _SAFE_OCTAVES
        return self.basis / self.column_scale[:, None] if is_safe else None

    def apply(self, rows: Floats) -> Floats:
        """Arms, targets or directions in whitened coordinates."""
        plain = self.condition <= _WELL_CONDITIONED
        if plain and self._scaled_basis is not None:
            return rows @ self._scaled_basis
        scaled = rows / self.column_scale
        if plain:
            return scaled @ self.basis
        # The product cancels about log10(condition) digits; extended precision gives three back.
        extended = scaled.astype(np.longdouble)
        # It has no BLAS, so the zeros of a factor with many levels are worth skipping.
        if scaled.ndim == 2 and _SPARSE * np.count_nonzero(scaled) < scaled.size:
            return (sparse.csr_array(extended) @ self.basis.astype(np.longdouble)).astype(float)
        return (extended @ self.basis).astype(float)

    def restore(self, coefficients: Floats) -> Floats:
        """Coefficient vectors u in the user's coordinates, such that x·u is unchanged."""
        return coefficients @ self.basis.T / self.column_scale

    def outside(self, rows: Floats) -> NDArray[np.bool_]:
        """Which rows leave the span of the arms."""
        if self.null_space.size == 0:
            return np.zeros(len(rows), dtype=bool)
        scaled = rows / self.column_scale
        largest = np.abs(scaled).max(axis=1, keepdims=True)
        scaled = scaled / np.where(largest > 0, largest, 1)
        tolerance = _SPAN_TOLERANCE + 16 * np.finfo(float).eps * self.condition
        stray = squared_norms(scaled @ self.null_space) > tolerance**2 * squared_norms(scaled)
        return stray | rows[:, self.unused].any(axis=1)


def whiten(arms: Floats) -> Whitening:
    """Scale the columns, then whiten and cut to the rank.

    Without the scaling, a column in small units would be taken for rounding error.
    """
    largest = np.maximum(arms.max(axis=0), -arms.min(axis=0))
    column_scale = np.ldexp(1.0, np.frexp(largest)[1])
    scaled = arms / column_scale
    unused = largest == 0

    upper, failed = lapack.dpotrf(scaled.T @ scaled)
    if not failed:
        basis = lapack.dtrtri(upper)[0]
        condition = float(np.linalg.norm(upper) * np.linalg.norm(basis))  # an upper bound
        if condition <= _WELL_CONDITIONED:
            return Whitening(column_scale, basis, basis[:, :0], unused, condition)

    _, singular, right = np.linalg.svd(np.linalg.qr(scaled, mode="r"))
    relative = singular / (singular[0] or 1)
    rank = int((relative > RANK_CUT).sum())
    doubtful = relative[(relative > _DOUBTFUL[0]) & (relative < _DOUBTFUL[1])]
    if doubtful.size:
        warnings.warn(
            f"The arms' columns are nearly dependent (a relative singular value of "
            f"{doubtful[0]:.1e}), so their rank, taken as {rank}, is in doubt. Results hold for "
            "that rank. Centre the features, or drop a redundant one.",
            RankWarning,
            stacklevel=2,
        )
    condition = float(1 / relative[rank - 1]) if rank else 1.0
    basis = right[:rank].T / singular[:rank]
    return Whitening(column_scale, basis, right[rank:].T, unused, condition)


def span_of(white_rows: Floats) -> Floats:
    """An orthonormal basis, as columns, for the span of some rows of whitened arms."""
    lengths = np.sqrt(squared_norms(white_rows))
    unit = white_rows[lengths > 0] / lengths[lengths > 0, None]
    _, singular, right = np.linalg.svd(unit, full_matrices=False)
    return right[singular > _SPAN_TOLERANCE].T


def leaves_span(white_rows: Floats, span: Floats) -> NDArray[np.bool_]:
    """Which whitened rows have a component outside the columns of ``span``."""
    residual = white_rows - white_rows @ span @ span.T
    return squared_norms(residual) > _SPAN_TOLERANCE**2 * squared_norms(white_rows)
