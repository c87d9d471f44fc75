"""A fit's effects and residuals, as tables in the outcome's sign."""

from typing import Any

import numpy as np
import pandas as pd

from linbai.formulas.terms import Terms
from linbai.models import PILOT, FactorEstimates, LinearModel, Model, Runs


def effects_of(terms: Terms, model: LinearModel, runs: Runs, sign: int) -> pd.DataFrame:
    """See `Analysis.effects`."""
    estimate = model.means_of(runs)
    rows = [
        (factor, *row)
        for factor, marginal in terms.marginals.items()
        for row in zip(marginal.levels, *estimate(terms.marginal_rows(factor)), strict=True)
    ]
    return _effects_table(rows, sign)


def posterior_effects(
    estimates: FactorEstimates, settings: pd.DataFrame, sign: int
) -> pd.DataFrame:
    """The same without a formula. ``settings`` has a row for each arm and a column per factor."""
    rows = [
        (factor, *row)
        for factor, (arms, means, sds) in zip(settings, estimates.marginals(), strict=True)
        for row in zip(settings[factor].iloc[arms], means, sds, strict=True)
    ]
    return _effects_table(rows, sign)


def _effects_table(rows: list[tuple[Any, ...]], sign: int) -> pd.DataFrame:
    kinds = {"factor": str, "level": object, "mean": float, "standard_error": float}
    table = pd.DataFrame(rows, columns=list(kinds), dtype=object).astype(kinds)
    return table.assign(mean=sign * table["mean"])


def residuals_of(model: Model, runs: Runs, sign: int, rng: np.random.Generator) -> pd.DataFrame:
    """See `Analysis.residuals`. A reused pilot counts in the fit, but has no rows."""
    runs = runs.with_results()
    fitted, residuals = model.residuals(runs, rng)
    table = pd.DataFrame({"fitted": sign * fitted, "residual": sign * residuals})
    return table[runs.batch_numbers != PILOT].reset_index(drop=True)
