"""Differences of means to their last digits. Near a tie, subtracting two means would lose them."""

from typing import Any

import numpy as np

from designs import Floats, Ints
from designs.compensated import accurate_product
from designs.unrounded import fractions, is_rounded

_CANCELLED = 1 / 16  # of its terms' size: a smaller result is worked out again


def contrasts(points: Floats, theta: Floats, members: Ints, *shifts: Any) -> Floats:
    """For each row of ``members``, its first point's mean less any second's, plus the shifts.

    Examples
    --------
    >>> points = np.array([[1.0, 1.0], [1.0, 0.0]])
    >>> contrasts(points, np.array([1, 1e-20]), np.array([[0, 1]]))
    array([1.e-20])
    """
    signs = np.array([1, -1])[: members.shape[1]]
    if is_rounded(points, theta, *shifts):
        means = fractions(points) @ fractions(theta)
        return (means[members] @ signs + sum(map(fractions, shifts))).astype(float)
    values = (points @ theta)[members] @ signs + sum(shifts)
    sizes = (np.abs(points) @ np.abs(theta))[members].sum(axis=1) + sum(map(np.abs, shifts))
    doubtful = np.flatnonzero(np.abs(values) < _CANCELLED * sizes)
    if len(doubtful):
        mantissas, powers = np.frexp(theta[used := np.flatnonzero(theta)])
        terms = [np.ldexp(points[np.ix_(column, used)], powers) for column in members[doubtful].T]
        terms += [np.broadcast_to(shift, len(values))[doubtful, None] for shift in shifts]
        coefficients = np.r_[np.outer(signs, mantissas).ravel(), np.ones(len(shifts))]
        values[doubtful] = accurate_product(np.hstack(terms), coefficients[:, None])[:, 0]
    return values


def gaps_behind(points: Floats, theta: Floats, leader: int) -> Floats:
    """How far each point's mean falls short of this one's."""
    gaps, rivals = np.zeros(len(points)), np.delete(np.arange(len(points)), leader)
    gaps[rivals] = contrasts(points, theta, against(leader, rivals))
    return gaps


def against(leader: int, rivals: Ints) -> Ints:
    """The members of one target's lead over each of these."""
    return np.column_stack([np.full(len(rivals), leader), rivals])
