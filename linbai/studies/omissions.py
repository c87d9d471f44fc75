"""F tests of terms that a model leaves out, from cell means, so that rows cost next to nothing."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from designs import Floats, Ints, orthonormal_columns, rank_of
from linbai.formulas.settings import group_ids
from linbai.models import Regression, Runs
from linbai.models.covariance import group_means, without_span
from linbai.models.mixed.model import MixedModel, grouped_runs
from linbai.models.mixed.projection import Projection

_NEW = 1e-9  # the share of a term's variance that the model must leave, for it to add a parameter
_LARGEST_TERM = 2500  # columns; its test takes a few seconds
_WORK = 6e10  # operations for all the tests together, about ten seconds
_WORK_PER_TEST = 1e7  # what the smallest costs in overhead

CONFOUNDED, TOO_LARGE = (
    "the design cannot tell them from the model",
    "they are too large or too many",
)
NO_RUNS_LEFT = "no noise would be left to test against"


class Coding(NamedTuple):
    """Columns with one entry per cell: the indicators of a factor, or one number."""

    columns: Ints
    values: Floats

    @classmethod
    def of(cls, column: pd.Series, *, as_labels: bool = False) -> "Coding":
        """Indicators for labels; for a number, its centred values."""
        if as_labels or column.dtype == "category":
            return cls(pd.factorize(column)[0], np.ones(len(column)))
        centred = (column - column.mean()).to_numpy(float)
        return cls(np.zeros(len(column), dtype=np.int64), centred / (np.abs(centred).max() or 1))

    def times(self, other: "Coding") -> "Coding":
        """Their interaction, without the combinations that never occur."""
        pairs = self.columns * (other.columns.max() + 1) + other.columns
        return Coding(np.unique(pairs, return_inverse=True)[1], self.values * other.values)


class Gain(NamedTuple):
    """An F statistic, with its degrees of freedom."""

    F: float
    df: float
    df_resid: float


class Cells:
    """A pilot reduced to a row per setting and block, which loses nothing that F tests need."""

    def __init__(self, entries: Regression, runs: Runs, settings: pd.DataFrame) -> None:
        blocks = pd.DataFrame(dict(runs.groups), range(len(settings))).astype("category")
        self.setting_of_run = group_ids(settings)
        cell = group_ids(blocks.assign(**{"": self.setting_of_run}))
        first = np.unique(cell, return_index=True)[1]
        self.settings, self.blocks = settings.iloc[first], blocks.iloc[first]
        self._weights, self._work = entries.weights, _WORK
        self._others = np.column_stack([entries.nuisance, entries.responses])

        # Only covariates and outcomes vary within a cell. A few rows stand for that variation.
        n_varying = len(runs.covariates)
        fixed, varying = np.split(self._others, [-n_varying - 1], axis=1)
        means, within = _split_by_group(varying, cell, entries.weights)
        self._root = np.sqrt(np.bincount(cell, entries.weights))
        between = np.hstack([entries.rows[first], fixed[first], means])
        triangle = np.linalg.qr(within, mode="r")
        rest = np.hstack([np.zeros((len(triangle), between.shape[1] - n_varying - 1)), triangle])
        rows = np.vstack([between * self._root[:, None], rest])

        basis = np.linalg.qr(orthonormal_columns(rows[:, :-1]))[0]
        residual = rows[:, -1] - basis @ (rows[:, -1] @ basis)
        self._basis, self._residual = basis[: len(first)], residual[: len(first)]
        self._squares, self._floor = residual @ residual, 1e-20 * rows[:, -1] @ rows[:, -1]
        self.df = len(cell) - basis.shape[1]

    def test(self, term: Coding) -> Gain | str:
        """The test of adding a term, or the reason that there is none."""
        count, (n_cells, rank) = int(term.columns.max()) + 1, self._basis.shape
        work = _WORK_PER_TEST + n_cells * (300 + 10 * rank) + count**2 * (count + rank)
        if count > _LARGEST_TERM or work > self._work:
            return TOO_LARGE
        self._work -= work
        values = term.values * self._root
        values /= np.sqrt(np.bincount(term.columns, values**2)).clip(1e-150)[term.columns]
        # A row per column of the term. They are orthonormal, since no cell is in two of them.
        added = sparse.csr_array((values, (term.columns, np.arange(n_cells))), (count, n_cells))
        shared = added @ self._basis
        lengths = np.bincount(term.columns, values**2)
        sizes, axes = np.linalg.eigh(np.diag(lengths) - shared @ shared.T)
        new = sizes > _NEW
        explained = ((added @ self._residual) @ axes[:, new]) ** 2 @ (1 / sizes[new])
        return self._gain(self._squares - explained, int(new.sum()))

    @property
    def exhausted(self) -> bool:
        """Whether the work allowed has been spent."""
        return self._work < _WORK_PER_TEST + self._basis.size * 10 + len(self._basis) * 300

    def test_against_replicates(self) -> Gain | str:
        """The test of a free mean for every setting, whose indicators are never built."""
        within = _split_by_group(self._others, self.setting_of_run, self._weights)[1]
        outcomes, rank = without_span(within[:, -1:], within[:, :-1], 0)
        df_resid = len(outcomes) - (int(self.setting_of_run.max()) + 1) - rank
        return self._gain(float(np.vdot(outcomes, outcomes)), self.df - df_resid)

    def _gain(self, squares_left: float, df: int) -> Gain | str:
        if df <= 0:
            return CONFOUNDED
        if df >= self.df or squares_left <= self._floor + 1e-12 * self._squares:
            return NO_RUNS_LEFT
        ratio = max(self._squares - squares_left, 0) / df / (squares_left / (self.df - df))
        return Gain(float(ratio), df, self.df - df)


class GroupedCells:
    """`Cells` for runs with random terms. Each test is against the noise of its own stratum."""

    exhausted = False

    def __init__(self, model: MixedModel, runs: Runs, settings: pd.DataFrame) -> None:
        entries = grouped_runs(model, runs, model.components.names)
        self._fit, self.df = Projection(entries, model.components.ratios[:-1]), entries.df
        self.settings, self._settings = settings, np.unique(runs.indices, return_inverse=True)[1]
        self.blocks = pd.DataFrame(dict(runs.groups), range(len(settings))).astype("category")
        self._is_saturated = (
            rank_of(model.problem.arms[np.unique(runs.indices)]) > self._settings.max()
        )

    def test(self, term: Coding) -> Gain | str:
        """The test of adding a term, or the reason that there is none."""
        found = self._fit.test(*term)
        return Gain(*found) if found else CONFOUNDED

    def test_against_replicates(self) -> Gain | str:
        """The test of an effect for every setting."""
        if self._is_saturated:
            return CONFOUNDED
        found = self._fit.test(self._settings)
        return Gain(*found) if found else NO_RUNS_LEFT


def _split_by_group(columns: Floats, groups: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Each group's weighted means, and each row's departure from them times √weight."""
    means = group_means(columns, groups, weights)
    return means, (columns - means[groups]) * np.sqrt(weights)[:, None]
