"""A pilot's runs, and the fit to them."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from designs import Floats, Information, orthonormal_columns, rank_of
from linbai.inference.fit import Fit, fit_rows
from linbai.studies.nuisance import Nuisance

MAX_PILOT_ENTRIES = 50_000_000  # runs × columns, as for any matrix


def check_pilot_size(runs: int, columns: int) -> None:
    """Refuse a pilot past the size limit, before its matrix is built."""
    if runs * columns > MAX_PILOT_ENTRIES:
        raise ValueError(
            f"The pilot has {runs:,} runs and {columns:,} columns to fit, past the size limit of "
            f"{MAX_PILOT_ENTRIES:,} entries. Use a smaller model or fewer blocks, or a sample of "
            f"at most {MAX_PILOT_ENTRIES // columns:,} rows."
        )


@dataclass(frozen=True, eq=False)
class Pilot:
    """The runs that have an outcome, in the user's sign.

    ``weights`` are relative precisions, 1 for a run like those to come. ``blocks`` has every column
    that is fitted and set aside, centred: the blocks' indicators, and then the covariates.
    """

    settings: pd.DataFrame
    features: Floats
    outcomes: Floats
    weights: Floats
    blocks: Floats
    nuisance: Nuisance | None = None
    interacting: frozenset[frozenset[str]] = frozenset()  # pairs of settings that share a term

    @classmethod
    def of(
        cls,
        settings: pd.DataFrame,
        features: Floats,
        outcomes: Floats,
        weights: Floats,
        nuisance: Nuisance,
        interacting: frozenset[frozenset[str]],
    ) -> "Pilot":
        """Covariates are scaled to the size of an indicator, so that their units cannot matter."""
        covariates = nuisance.covariates / nuisance.covariates.abs().max()
        columns = np.hstack([nuisance.indicators().to_numpy(float), covariates.to_numpy(float)])
        return cls(settings, features, outcomes, weights, columns, nuisance, interacting)

    @property
    def covariates(self) -> list[str]:
        """Their names."""
        return list(self.nuisance.covariates) if self.nuisance else []

    @property
    def has_blocks(self) -> bool:
        """Whether any of the columns set aside is a block's."""
        return self.blocks.shape[1] > len(self.covariates)

    @property
    def has_level(self) -> bool:
        """Whether the model can shift every mean alike, as with an intercept."""
        with_ones = np.column_stack([self.features, np.ones(len(self.features))])
        return rank_of(with_ones) == rank_of(self.features)

    def with_equal_blocks(self) -> "Pilot":
        """The same fit, but its means give each block the same weight, however many runs it has."""
        if not (self.nuisance and self.has_blocks and self.has_level):
            return self
        columns = self.nuisance.indicators(evenly=True).to_numpy(float)
        return replace(self, blocks=np.hstack([columns, self.blocks[:, columns.shape[1] :]]))

    def fit(self) -> Fit:
        """θ, with the blocks set aside. Its standard errors are for a noise sd of 1."""
        return fit_rows(*self.information_rows())

    def residual_sd(self) -> float:
        """By statsmodels, on columns whose units cannot hurt its accuracy."""
        from statsmodels.regression.linear_model import WLS

        columns = orthonormal_columns(np.hstack([self.features, self.blocks]))
        return math.sqrt(
            WLS(self.outcomes, columns, self.weights, hasconst=False).fit(method="qr").scale
        )

    def named_columns(self, names: list[str]) -> pd.DataFrame:
        """The features under these names, and then the blocks and covariates."""
        assert self.nuisance is not None
        features = pd.DataFrame(self.features, columns=names)
        return pd.concat([features, self.nuisance.indicators(), self.nuisance.covariates], axis=1)

    def named_fit(self, names: list[str], outcome: str) -> Any:
        """The same fit as statsmodels' results in the user's own columns, for reading."""
        from statsmodels.regression import linear_model

        columns, response = self.named_columns(names), pd.Series(self.outcomes, name=outcome)
        if (self.weights == 1).all():
            model = linear_model.OLS(response, columns)
        else:
            model = linear_model.WLS(response, columns, self.weights)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*rank.deficient")  # settings are checked, not θ
            results = model.fit()
        information = Information.of(model.wexog, np.ones(len(response)))
        if model.rank == information.rank:
            return results
        # statsmodels does not scale the columns, and so has lost one such as the cube of a year.
        root = information.covariance_root()
        model.pinv_wexog = root @ information.standardise(model.wexog).T
        model.rank, model.normalized_cov_params = information.rank, root @ root.T
        model.df_model, model.df_resid = model.rank - model.k_constant, model.nobs - model.rank
        theta = information.coefficients(model.wexog, model.wendog)
        return type(results)(type(results._results)(model, theta, model.normalized_cov_params))

    def information_rows(self, *, new_block: bool = False) -> tuple[Floats, Floats]:
        """Features and outcomes with the nuisance projected out and the weights multiplied in.

        For ``new_block``, the pilot's overall level goes too, since later runs will have their own
        block and their own values of any covariates.
        """
        root = np.sqrt(self.weights)[:, None]
        both = np.column_stack([self.features, self.outcomes]) * root
        if self.blocks.size:
            new_block = new_block and self.has_level
            nuisance = np.hstack([self.blocks, np.ones((len(root), int(new_block)))]) * root
            size = np.abs(both).max(axis=0)
            both -= nuisance @ np.linalg.lstsq(nuisance, both)[0]
            both[:, np.abs(both).max(axis=0) < 1e-11 * size] = 0
        return both[:, :-1], both[:, -1]

    def without_blocks(self) -> Floats:
        """The outcomes less the fitted effects of blocks and covariates."""
        theta, root = self.fit().theta, np.sqrt(self.weights)
        effects = np.linalg.lstsq(
            self.blocks * root[:, None], (self.outcomes - self.features @ theta) * root
        )[0]
        return self.outcomes - self.blocks @ effects

    def dispersion(self, trials: Floats) -> float:
        """Pearson's χ² per degree of freedom in a logistic fit: 1 for binomial variation alone."""
        from statsmodels.genmod import families
        from statsmodels.genmod.generalized_linear_model import GLM

        columns = np.hstack([self.features, self.blocks])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a setting with no successes is separated, and fine
            fit = GLM(
                self.outcomes,
                orthonormal_columns(columns),
                families.Binomial(),
                var_weights=trials,
            ).fit()
        return float(fit.pearson_chi2 / fit.df_resid)
