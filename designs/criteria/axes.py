"""The coefficients that D, A and E speak of: the user's own or, failing full rank, their span's."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from designs.checks import Floats
from designs.directions import Listed
from designs.errors import NotEstimableError
from designs.linalg import pivots
from designs.program import Program
from designs.whitening import Whitening, whiten

_LOG_LARGEST = np.log(1e140)  # of a number that gets squared


class Axes(NamedTuple):
    """Orthonormal rows that span the arms, in the user's coordinates and in whitened ones."""

    rows: Floats
    white: Floats
    log_volume: float  # log |det white|, which a badly scaled matrix would not give accurately
    arms: Floats
    whitening: Whitening

    def program(self, directions: Floats, log_length: float) -> Program:
        """The program with these whitened directions, times exp(log_length)."""
        if not abs(log_length) < _LOG_LARGEST:
            raise ValueError(
                f"The coefficients' standard errors are about 1e{log_length / np.log(10):.0f}, so "
                "their variances do not fit in floating point. Rescale the arms."
            )
        return Program(self.arms, Listed(directions), float(np.exp(log_length)), self.whitening)

    def scaled_program(self, factor: float = 1.0) -> Program:
        """The program whose directions are ``factor`` times the axes."""
        size = np.abs(self.white).max()
        return self.program(self.white / size, np.log(size * factor))


def axes_of(arms: Floats) -> Axes:
    """For arms of full rank, the rows of the identity."""
    whitening = whiten(arms)
    if not whitening.rank:
        raise NotEstimableError("Every arm is zero, so no design estimates anything.")
    scale, spanning = whitening.column_scale, _spanning_rows(whitening)
    # Householder's method is accurate on rows of unlike sizes if the largest come first.
    order = np.argsort(-np.abs(spanning * scale).max(axis=0), kind="stable")
    sorted_axes, triangle, _ = qr((spanning * scale).T[order], mode="economic", pivoting=True)
    is_full = whitening.rank == len(scale)
    rows = np.eye(len(scale)) if is_full else sorted_axes[np.argsort(order)].T
    log_volume = np.linalg.slogdet(spanning @ whitening.basis)[1]
    log_volume -= np.log(np.abs(triangle.diagonal())).sum()
    return Axes(rows, whitening.apply(rows), log_volume, whitening.apply(arms), whitening)


def _spanning_rows(whitening: Whitening) -> Floats:
    """A basis of the scaled arms' span, with an exact zero where a column has no part in another.

    Rounding error in its place would be magnified by the ratio of the two columns' units.
    """
    null, rows = whitening.null_space, np.eye(len(whitening.column_scale))
    if not null.size:
        return rows
    noise = min(1e-6, 256 * np.finfo(float).eps * whitening.condition)
    dependent = pivots(null)
    relations = null @ np.linalg.inv(null[dependent])
    rows[:, dependent] = -np.where(np.abs(relations) < noise, 0, relations)
    return np.delete(rows, dependent, axis=0)
