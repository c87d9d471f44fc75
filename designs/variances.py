"""The variances of some directions, as a function of the runs on each arm."""

import numpy as np
from scipy.linalg import lapack

from designs.checks import Floats, Ints
from designs.directions import Listed, Pairs
from designs.linalg import quick_inverse_root
from designs.rounding.apportionment import match_information
from designs.rounding.whole_runs import quick_runs
from designs.statement import Statement
from designs.task import minimax_task

_SOUND_CHOLESKY = 1e-4  # a reciprocal condition number at which variances keep eight digits


class Variances:
    """For criteria that are evaluated outside `designs`, such as a quantile of the worst error.

    The directions are ``rows`` or, with ``pairs``, all their differences. ``made`` holds rows whose
    Gram matrix is the information from runs already made. Noise has unit variance.
    """

    def __init__(self, arms: Floats, rows: Floats, *, pairs: bool, made: Floats) -> None:
        self._n_arms, self._made = len(arms), np.ones(len(made))
        directions = Pairs(rows - rows[0]) if pairs else Listed(rows)
        self._task = minimax_task(Statement("minimax", {}), np.vstack([arms, made]), directions)
        self._program = self._task.criterion.program

    @property
    def rank(self) -> int:
        """The dimension of the span of the arms and the runs made."""
        return self._program.rank

    def largest(self, counts: Floats) -> float:
        """The largest variance of a direction; inf if one cannot be estimated."""
        return self._program.value(np.r_[counts, self._made])

    def points(self, counts: Floats) -> Floats | None:
        """Points p, or None if a direction cannot be estimated.

        Least squares errs by pᵢ·η in row i, with η standard normal; for pairs, up to a shift that
        all the rows share.
        """
        program, runs = self._program, np.r_[counts, self._made]
        if program.length == 0:
            return program.directions.rows
        scaled = program.arms[runs > 0] * np.sqrt(runs[runs > 0])[:, None]
        upper, failed = lapack.dpotrf(scaled.T @ scaled)
        is_sound = not failed and lapack.dtrcon(upper)[0] > _SOUND_CHOLESKY
        root = lapack.dtrtri(upper)[0] if is_sound else program.root(runs)
        return None if root is None else program.directions.rows @ (root * program.length)

    @property
    def coordinates(self) -> tuple[Floats, Floats]:
        """The arms, and a multiple of the rows, in the well-scaled basis of `rough_root`."""
        return self._program.arms[: self._n_arms], self._program.directions.rows

    def rough_root(self, counts: Floats) -> Floats:
        """F with F·Fᵀ the inverse information of counts that span; quick, for a search."""
        runs = np.r_[counts, self._made]
        return quick_inverse_root(self._program.arms[runs > 0], runs[runs > 0])

    def matched_runs(self, weights: Floats, n: int) -> Ints:
        """``n`` whole runs whose information is close to that of the weights."""
        return match_information(
            self.coordinates[0], weights, n, self.rough_root(n * weights + 1e-9)
        )

    def exchanged_runs(self, weights: Floats, n: int) -> Ints | None:
        """As `Design.round`; None beside runs already made, or with fewer runs than the rank."""
        if len(self._made) or n < self.rank:
            return None
        return quick_runs(self._task, weights, self.largest(weights), n)
