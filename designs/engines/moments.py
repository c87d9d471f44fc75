"""The two maps that an iteration needs of some rows x: w ↦ Σ wᵢ xᵢxᵢᵀ, and B ↦ xᵢᵀB xᵢ.

Dense rows cost d² each. A row of a factorial has one entry for each term, and costs the square of
their number.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from designs.checks import Floats

_SPARSE_COST = 30  # dense multiplications that take as long as one sparse one
_SAMPLE = 500  # rows that are enough to find each column's usual entry


@dataclass(frozen=True, eq=False)
class DenseMoments:
    """The maps by matrix products."""

    rows: Floats

    def rough(self) -> "DenseMoments":
        """The same in single precision, which takes half the time."""
        return DenseMoments(self.rows.astype(np.float32))

    def total(self, weights: Floats) -> Floats:
        """Σ wᵢ xᵢxᵢᵀ. The weights may have either sign."""
        return self.rows.T @ (self.rows * weights.astype(self.rows.dtype, copy=False)[:, None])

    def forms(self, matrix: Floats) -> Floats:
        """xᵢᵀB xᵢ for each row. B need not be symmetric."""
        return np.vecdot(self.rows @ matrix.astype(self.rows.dtype, copy=False), self.rows)


class SparseMoments:
    """The maps for rows x = c·(usual + s), with a scale c and a sparse s for each.

    The differences between one setting and the rest are then as sparse as the settings.
    """

    def __init__(self, rows: Floats, scales: Floats, usual: Floats, rest: Floats) -> None:
        self.rows, self._usual = rows, usual
        self._products = _products(sparse.csr_array(np.c_[rest, np.ones(len(rest))]), scales**2)
        self._transposed = self._products.T

    def rough(self) -> "SparseMoments":
        """Itself, since single precision would save little."""
        return self

    def total(self, weights: Floats) -> Floats:
        """Σ wᵢ xᵢxᵢᵀ. The weights may have either sign."""
        upper = (self._transposed @ weights).reshape(len(self._usual) + 1, -1)
        shift = upper[:-1, -1] + upper[-1, -1] * self._usual
        half = upper[:-1, :-1] + shift[:, None] * self._usual
        return half + half.T

    def forms(self, matrix: Floats) -> Floats:
        """xᵢᵀB xᵢ for each row. B need not be symmetric."""
        bordered = np.empty((len(matrix) + 1,) * 2)
        bordered[:-1, -1] = np.add(matrix, matrix.T, out=bordered[:-1, :-1]) @ self._usual
        bordered[-1, -1] = bordered[:-1, -1] @ self._usual
        return self._products @ bordered.ravel()


Moments = DenseMoments | SparseMoments


def sparse_moments(rows: Floats) -> SparseMoments | None:
    """The sparse maps, or None where the dense ones are as quick."""
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]]
    sample = sample / _scales(sample)[:, None]
    usual = np.sort(sample, axis=0)[len(sample) // 2]
    entries = np.count_nonzero(sample != usual, axis=1) + 1
    if _SPARSE_COST * np.mean(entries * (entries + 1) / 2) > rows.shape[1] ** 2:
        return None
    scales = _scales(rows)
    return SparseMoments(rows, scales, usual, rows / scales[:, None] - usual)


def _scales(rows: Floats) -> Floats:
    largest = np.abs(rows).max(axis=1)
    return np.where(largest > 0, largest, 1)


def _products(rows: sparse.csr_array, scales: Floats) -> sparse.csr_array:
    """Row i holds the upper triangle of scalesᵢ·xᵢxᵢᵀ, flattened, with its diagonal halved."""
    (n, width), counts = rows.shape, np.diff(rows.indptr)
    owner = np.repeat(np.arange(n), counts)
    partners = rows.indptr[1:][owner] - np.arange(rows.nnz)  # each entry, and those after it
    starts = np.r_[0, np.cumsum(partners)]
    first = np.repeat(np.arange(rows.nnz), partners)
    second = first + np.arange(len(first)) - starts[first]
    values = (rows.data * scales[owner])[first] * rows.data[second]
    values[starts[:-1]] /= 2
    places = rows.indices[first] * width + rows.indices[second]
    return sparse.csr_array(
        (values, places.astype(np.int32), starts[rows.indptr].astype(np.int32)), (n, width**2)
    )
