"""A fit's effects and residuals, as tables in the outcome's sign."""

import numpy as np
import pandas as pd

from linbai.formulas.terms import Terms
from linbai.models.base import Model
from linbai.models.linear import LinearModel
from linbai.models.runs import PILOT, Runs


def effects_of(terms: Terms, model: LinearModel, runs: Runs, sign: int) -> pd.DataFrame:
    """See `Analysis.effects`."""
    effects = terms.effects(model.means_of(runs))
    return effects.assign(mean=sign * effects["mean"])


def residuals_of(model: Model, runs: Runs, sign: int, rng: np.random.Generator) -> pd.DataFrame:
    """See `Analysis.residuals`. A reused pilot counts in the fit, but has no rows."""
    runs = runs.with_results()
    fitted, residuals = model.residuals(runs, rng)
    table = pd.DataFrame({"fitted": sign * fitted, "residual": sign * residuals})
    return table[runs.batch_numbers != PILOT].reset_index(drop=True)
