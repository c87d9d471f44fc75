"""A fit's effects and residuals, as tables in the outcome's sign."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from designs import Floats
from linbai.formulas.averages import Averages
from linbai.formulas.settings import plain_values
from linbai.formulas.terms import Terms
from linbai.models import PILOT, FactorEstimates, LinearModel, Model, Runs
from theory.members import Members


def table_effects(averages: Averages, model: LinearModel, runs: Runs, sign: int) -> pd.DataFrame:
    """See `Analysis.effects`."""
    margins = (
        (factor, plain_values(own.levels[factor]), own.members or _alone(own.rows))
        for factor, own in averages.marginals()
    )
    return _effects(margins, model, runs, sign)


def saved_effects(
    terms: Terms, settings: pd.DataFrame, model: LinearModel, runs: Runs, sign: int
) -> pd.DataFrame:
    """The same from a journal. Rates are averaged over the arms, whose ``settings`` these are."""

    def margin(factor: str) -> tuple[str, list[Any], Members]:
        levels = terms.marginals[factor].levels
        if not model.problem.family:
            return factor, levels, _alone(terms.marginal_rows(factor))
        arms = {level: np.flatnonzero(settings[factor] == level) for level in levels}
        arms = {level: own for level, own in arms.items() if len(own)}
        owners = np.repeat(range(len(arms)), list(map(len, arms.values())))
        rows = model.problem.arms[np.concatenate(list(arms.values()))]
        return factor, list(arms), Members.equal(owners, owners[:, None], rows)

    return _effects(map(margin, terms.marginals), model, runs, sign)


def _alone(rows: Floats) -> Members:
    numbers = np.arange(len(rows))
    return Members.equal(numbers, numbers[:, None], rows)


def _effects(
    margins: Iterable[tuple[str, list[Any], Members]], model: LinearModel, runs: Runs, sign: int
) -> pd.DataFrame:
    estimate = model.means_of(runs)
    rows = [
        (factor, *row)
        for factor, levels, members in margins
        for row in zip(levels, *estimate(members), strict=True)
    ]
    table = _effects_table(rows, sign)
    return table.assign(mean=table["mean"].clip(*model.problem.noise.possible_means))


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
