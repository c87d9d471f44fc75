"""The variances of some directions, as a function of the runs on each arm."""

import math

import numpy as np

from designs.checks import Floats, Ints
from designs.directions import Listed, Pairs
from designs.linalg import quick_inverse_root
from designs.program import precondition
from designs.rounding.whole_runs import match_information, round_design


class Variances:
    """For criteria that are evaluated outside `designs`, such as a quantile of the worst error.

    The directions are ``rows`` or, with ``pairs``, all their differences. ``made`` holds rows whose
    Gram matrix is the information from runs already made. Noise has unit variance.
    """

    def __init__(self, arms: Floats, rows: Floats, *, pairs: bool, made: Floats) -> None:
        self._n_arms, self._made = len(arms), np.ones(len(made))
        self._program = precondition(
            np.vstack([arms, made]), Pairs(rows - rows[0]) if pairs else Listed(rows)
        )

    @property
    def rank(self) -> int:
        """The dimension of the span of the arms and the runs made."""
        return self._program.rank

    def largest(self, counts: Floats) -> float:
        """The largest variance of a direction; inf if one cannot be estimated."""
        return self._program.value(np.r_[counts, self._made])

    def errors(self, counts: Floats) -> tuple[Floats, float] | None:
        """Points p and the largest standard error s, or None if a direction cannot be estimated.

        Least squares errs by s·pᵢ·η in row i, with η standard normal; for pairs, up to a shift
        that all the rows share.
        """
        program = self._program
        if program.length == 0:
            return program.directions.rows, 0.0
        root = program.root(np.r_[counts, self._made])
        if root is None:
            return None
        widest = math.sqrt(program.directions.worst(root, 1)[1][0])
        return program.directions.rows @ root / widest, widest * program.length

    @property
    def coordinates(self) -> tuple[Floats, Floats]:
        """The arms, and a multiple of the rows, in the well-scaled basis of `rough_root`."""
        return self._program.arms[: self._n_arms], self._program.directions.rows

    def rough_root(self, counts: Floats) -> Floats:
        """F with F·Fᵀ the inverse information of these positive counts; quick, for a search."""
        return quick_inverse_root(self._program.arms, np.r_[counts, self._made])

    def matched_runs(self, weights: Floats, n: int) -> Ints:
        """``n`` whole runs whose information is close to that of the weights."""
        return match_information(
            self.coordinates[0], weights, n, self.rough_root(n * weights + 1e-9)
        )

    def exchanged_runs(self, weights: Floats, n: int) -> Ints | None:
        """As `Design.round`; None beside runs already made, or with fewer runs than the rank."""
        if len(self._made) or n < self.rank:
            return None
        return round_design(self._program, weights, self.largest(weights), n)
