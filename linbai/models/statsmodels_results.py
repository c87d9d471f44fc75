"""A table's fit as statsmodels' own results, for the user to read. Nothing else rests on them."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from designs import Information
from linbai.models.glm import glm_results
from linbai.models.linear import LinearModel
from linbai.models.runs import Runs


def statsmodels_results(
    model: LinearModel, runs: Runs, columns: pd.DataFrame, outcome: str, sign: int
) -> Any:
    """``columns`` has the features and the free effects, under the user's names."""
    from statsmodels.regression import linear_model

    if family := model.problem.noise.family:
        events = pd.Series(sign * runs.sums + 0.0, name=outcome)
        return glm_results(family, columns, events, runs.counts * 1.0)
    entries = model.regression(runs).without_free_effects()
    whole = replace(entries, rows=columns.to_numpy(float)).independent()
    columns = pd.DataFrame(whole.rows, columns=columns.columns)
    response = pd.Series(sign * whole.responses, name=outcome)
    if (whole.weights == 1).all():
        theirs = linear_model.OLS(response, columns)
    else:
        theirs = linear_model.WLS(response, columns, whole.weights)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*rank.deficient")  # settings are checked, not θ
        results = theirs.fit()
    information = Information.of(theirs.wexog, np.ones(len(response)))
    if theirs.rank == information.rank:
        return results
    # statsmodels does not scale the columns, and so has lost one such as the cube of a year.
    root = information.covariance_root()
    theirs.pinv_wexog = root @ information.standardise(theirs.wexog).T
    theirs.rank, theirs.normalized_cov_params = information.rank, root @ root.T
    theirs.df_model, theirs.df_resid = theirs.rank - theirs.k_constant, theirs.nobs - theirs.rank
    theta = information.coefficients(theirs.wexog, theirs.wendog)
    return type(results)(type(results._results)(theirs, theta, theirs.normalized_cov_params))
