"""A row whose outcome dwarfs the scatter of all the others, as an overload code or a slip does."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from designs import Floats, rank_of
from linbai.formulas.formula import Formula
from linbai.models import LinearModel, Runs, Scatter
from linbai.models.fit import fit_regression, residuals
from linbai.models.glm import fit_rates
from linbai.tables.cells import Table

_LEVEL = 0.001  # shared among the rows
_GROSS = 8.0  # times the others' sd
_MOST_ROWS = 5

_Scatters = tuple[Floats, Callable[[np.ndarray], Scatter]]  # each row's share, and that of any rows


def outlier_doubts(model: LinearModel, runs: Runs, table: Table, formula: Formula) -> Iterator[str]:
    """``table`` has a row for each run. Several are tried together, as one can hide another."""
    noise, apart = model.problem.noise, np.abs(runs.means - np.median(runs.means))
    if (noise.is_upper_bound and not noise.family) or model.problem.covariance:
        return
    sizes, scatter_of = (_of_rates if noise.family else _of_measurements)(model, runs)
    before = scatter_of(np.ones(len(apart), dtype=bool))
    # A row leaves as large a residual at its one replicate, so the one further out is blamed.
    worst = np.lexsort((-apart, -(sizes / (sizes.max() or 1)).round(6)))
    suspects = [worst[:1], *(np.argsort(-apart)[:count] for count in range(2, _MOST_ROWS + 1))]
    for rows in suspects:
        if len(rows) > len(apart) / 4 or sizes[rows] @ sizes[rows] < before.squares / 10:
            continue
        after = scatter_of(~np.isin(range(len(apart)), rows))
        if not (before.squares and after.squares and 2 <= after.df == before.df - len(rows)):
            continue
        share = after.squares / before.squares
        p_value = special.betainc(after.df / 2, len(rows) / 2, min(share, 1))
        size = np.sqrt(max(1 / share - 1, 0) * after.df / len(rows))
        if p_value * special.comb(len(apart), len(rows)) < _LEVEL and size > _GROSS:
            cells = table.column(formula.outcomes[0]).iloc[np.sort(rows)]
            named = ", ".join(f"row {row} ({cell})" for row, cell in cells.items())
            yield (
                f"{table.name}: {formula.outcome} is far out of line in {named}, by about "
                f"{float(f'{size:.2g}'):,.0f} times the scatter of the other rows. It is used as "
                "it stands. If it is a slip, or a code for a failed run, correct it or leave it "
                "blank."
            )
            return


def _of_measurements(model: LinearModel, runs: Runs) -> _Scatters:
    entries = model.regression(runs)
    whole = entries.independent()
    left = residuals(fit_regression(model.problem, whole), whole)
    sizes = np.abs(left) * np.sqrt(whole.weights) / whole.sd
    return sizes, lambda kept: Scatter.between(model.problem, entries.part(kept))


def _of_rates(model: LinearModel, runs: Runs) -> _Scatters:
    """By the deviance, which is taken to be no less than the family's own."""
    glm = model.regression(runs, 0).glm
    assert glm is not None

    def scatter_of(kept: np.ndarray) -> Scatter:
        rows = glm.rows[kept]
        own = (
            glm if kept.all() else fit_rates(glm.family, rows, glm.events[kept], glm.runs[kept], 0)
        )
        df = len(rows) - rank_of(rows)
        return Scatter(max(own.deviances.sum(), df), df)

    return np.sqrt(glm.deviances), scatter_of
