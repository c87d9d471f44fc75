"""Fit a pilot's outcomes, and test the model against them."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np
import pandas as pd

from designs import Floats, orthonormal_columns
from linbai.inference.fit import Fit, fit_rows

_MOST_TESTS = 60
_LARGEST_TEST = 4e9  # rows × columns², about a second


@dataclass(frozen=True, eq=False)
class Pilot:
    """The runs that have an outcome, in the user's sign.

    ``weights`` are relative precisions, 1 for a run like those to come. ``blocks`` has a centred
    indicator column per level of the nuisance factors.
    """

    settings: pd.DataFrame
    features: Floats
    outcomes: Floats
    weights: Floats
    blocks: Floats

    def fit(self) -> Fit:
        """θ, with the blocks set aside. Its standard errors are for a noise sd of 1."""
        return fit_rows(*self.information_rows())

    def regression(self, extra: Floats | None = None) -> Any:
        """statsmodels' analysis of variance, on columns whose units cannot hurt its accuracy."""
        from statsmodels.regression.linear_model import WLS

        columns = np.hstack([self.features, self.blocks, *([] if extra is None else [extra])])
        return WLS(self.outcomes, orthonormal_columns(columns), self.weights, hasconst=False).fit(
            method="qr"
        )

    def named_fit(self, names: list[str], block_names: list[str], outcome: str) -> Any:
        """The same fit in the user's own columns, for reading."""
        from statsmodels.regression.linear_model import OLS, WLS

        columns = pd.DataFrame(
            np.hstack([self.features, self.blocks]), columns=[*names, *block_names]
        )
        response = pd.Series(self.outcomes, name=outcome)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*rank.deficient")  # settings are checked, not θ
            return (
                OLS(response, columns)
                if (self.weights == 1).all()
                else WLS(response, columns, self.weights)
            ).fit()

    def information_rows(self, *, new_block: bool = False) -> tuple[Floats, Floats]:
        """Features and outcomes with the blocks projected out and the weights multiplied in.

        For ``new_block``, the pilot's overall level goes too, since later runs will have their own.
        """
        root = np.sqrt(self.weights)[:, None]
        both = np.column_stack([self.features, self.outcomes]) * root
        if self.blocks.size:
            nuisance = np.hstack([self.blocks, np.ones((len(root), int(new_block)))]) * root
            size = np.abs(both).max(axis=0)
            both -= nuisance @ np.linalg.lstsq(nuisance, both)[0]
            both[:, np.abs(both).max(axis=0) < 1e-11 * size] = 0
        return both[:, :-1], both[:, -1]

    def without_blocks(self) -> Floats:
        """The outcomes less their fitted block effects."""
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

    def lack_of_fit(self) -> pd.DataFrame:
        """F tests of what the formula leaves out, with p-values adjusted for their number."""
        fitted, rows = self.regression(), []
        for name, extra in self._omissions():
            if len(extra) * (extra.shape[1] + self.features.shape[1]) ** 2 > _LARGEST_TEST:
                continue
            larger = self.regression(extra)
            if 0 < larger.df_resid < fitted.df_resid and larger.ssr > 1e-20 * fitted.uncentered_tss:
                statistic, p_value, df = larger.compare_f_test(fitted)
                rows.append((name, float(statistic), int(df), int(larger.df_resid), float(p_value)))
        tests = pd.DataFrame(rows, columns=["omitted", "F", "df", "df_resid", "p_value"])
        tests["p_adjusted"] = np.minimum(tests.p_value * len(tests), 1.0)
        return tests.sort_values(["p_value", "F"], ascending=[True, False], ignore_index=True)

    def _omissions(self) -> Iterator[tuple[str, Floats]]:
        cells = self.settings.groupby(list(self.settings), observed=True).ngroup().to_numpy()
        if cells.max() + 1 < len(cells) and len(cells) * cells.max() ** 2 < _LARGEST_TEST:
            yield "any departure (against replicates)", np.eye(cells.max() + 1)[cells]
        coded = {name: _coding(column) for name, column in self.settings.items()}
        for name, column in self.settings.items():
            if column.dtype != "category":
                yield f"curvature in {name}", coded[name] ** 2
        for first, second in islice(combinations(coded, 2), _MOST_TESTS):
            left, right = coded[first], coded[second]
            if len(left) * (left.shape[1] * right.shape[1]) ** 2 < _LARGEST_TEST:
                yield (
                    f"{first}:{second}",
                    (left[:, :, None] * right[:, None, :]).reshape(len(left), -1),
                )


def _coding(column: pd.Series) -> Floats:
    """Indicators for a factor; the centred values for a number."""
    if column.dtype == "category":
        return pd.get_dummies(column).to_numpy(float)
    return (column - column.mean()).to_numpy(float)[:, None]
