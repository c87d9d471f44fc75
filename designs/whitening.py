"""Coordinates in which the arms have full rank and orthonormal columns."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from designs.checks import Floats
from designs.compensated import accurate_product, difference, lost_in_difference
from designs.errors import RankWarning
from designs.linalg import squared_norms
from designs.unrounded import is_rounded, residue

RANK_CUT = 1e-13  # singular values below this share of the largest are rounding error
_DOUBTFUL = (1e-14, 1e-11)
_SPAN_TOLERANCE = 1e-9
_WELL_CONDITIONED = 1e3
_SAFE_OCTAVES = 500  # within these, scaling the basis neither overflows nor loses digits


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

    @property
    def is_well_conditioned(self) -> bool:
        """Whether rounding in a row stays negligible when the row is mapped."""
        return self.condition <= _WELL_CONDITIONED

    @cached_property
    def _scaled_basis(self) -> Floats | None:
        """The whole map as one matrix, which saves a copy of the rows; None if that is unsafe."""
        is_safe = np.abs(np.log2(self.column_scale)).max() < _SAFE_OCTAVES
        return self.basis / self.column_scale[:, None] if is_safe else None

    def apply(self, rows: Floats) -> Floats:
        """Arms, targets or directions in whitened coordinates."""
        if self.is_well_conditioned:
            return self._plainly(rows)
        # The product cancels about log10(condition) digits.
        white = accurate_product(np.atleast_2d(rows / self.column_scale), self.basis)
        white = white.reshape(*rows.shape[:-1], self.rank)
        return white + self._plainly(residue(rows)) if is_rounded(rows) else white

    def apply_to_difference(self, first: Floats, second: Floats) -> Floats:
        """`apply` for ``first - second``, whose own rounding would be magnified too."""
        white = self.apply(np.asarray(difference(first, second)))
        return white + self._plainly(lost_in_difference(first, second))

    @property
    def error(self) -> float:
        """A bound, with room to spare, on the relative error of a row that it has mapped."""
        magnified = self.condition if self.is_well_conditioned else self.rank
        return 2 * float(np.finfo(float).eps) * magnified

    def _plainly(self, rows: Floats) -> Floats:
        if self._scaled_basis is None:
            return rows / self.column_scale @ self.basis
        return rows @ self._scaled_basis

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
