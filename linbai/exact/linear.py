"""Linear algebra on columns that may be in very different units."""

import numpy as np
from scipy.linalg import solve_triangular

from designs import Floats, Ints

_DEPENDENT = 1e-10  # of a column's length: what the earlier ones must leave of it
_ROUNDING = 1e-9


def independent(columns: Floats) -> Ints:
    """Those that are no combination of earlier ones."""
    scaled = columns / _sizes(columns)
    lengths = np.linalg.norm(scaled, axis=0)
    left = np.abs(np.diagonal(np.linalg.qr(scaled, mode="r")))
    if len(left) == len(lengths) and (left > _DEPENDENT * lengths).all():
        return np.arange(len(left))
    basis, kept = np.zeros((min(scaled.shape), len(scaled))), list[int]()
    for at, column in enumerate(scaled.T):
        earlier = basis[: len(kept)]
        for _ in range(2):  # the second pass removes the rounding error of the first
            column = column - (earlier @ column) @ earlier
        if (length := np.linalg.norm(column)) > _DEPENDENT * lengths[at]:
            basis[len(kept)] = column / length
            kept.append(at)
    return np.array(kept, int)


def whitening(columns: Floats) -> tuple[Floats, float]:
    """The triangle that gives independent columns a mean square of 1 and no overlap, and the
    factor by which that magnifies rounding error.
    """
    sizes = _sizes(columns)
    triangle = np.linalg.qr(columns / sizes, mode="r") / np.sqrt(len(columns))
    inverse = solve_triangular(triangle, np.diag(np.sign(triangle.diagonal())))
    return inverse / sizes[:, None], float(np.abs(inverse).sum(axis=0).max())


def combination(columns: Floats, wanted: Floats) -> Floats | None:
    """The one matrix that takes ``columns`` to ``wanted``, if there is one.

    Rounding error in place of a zero would be magnified by a change of units, so it is cleared.
    """
    if not (np.isfinite(columns).all() and np.isfinite(wanted).all()):
        return None
    ours, theirs = _sizes(columns), _sizes(wanted)
    found, _, rank, _ = np.linalg.lstsq(columns / ours, wanted / theirs, rcond=1e-14)
    if rank < len(ours) or np.abs(columns / ours @ found - wanted / theirs).max() > _ROUNDING:
        return None
    return np.where(np.abs(found) < _ROUNDING, 0, found) / ours[:, None] * theirs


def _sizes(columns: Floats) -> Floats:
    sizes = np.abs(columns).max(axis=0)
    return np.where(sizes > 0, sizes, 1.0)
