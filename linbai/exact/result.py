"""What `exact_design` returns."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

import pandas as pd

from designs import CRITERIA
from linbai.exact.layout import VARIANCE_RATIO
from linbai.support import text

_SHOWN_ROWS = 64


@dataclass(frozen=True, eq=False, repr=False)
class ExactDesign(text.Readable):
    """Whole runs in a random order, and how good they are.

    Attributes
    ----------
    table : DataFrame
        A row for each run, and a column for each factor. With blocks or whole plots, the column
        "block" numbers them from 1.
    criterion : str
    value : float
        The criterion at the information in one run, as in `optimal_design`. With noise of unit
        variance, the whole table achieves ``value / runs``.
    efficiency : float
        A bound on the best value, over this one. If ``is_certified``, the bound is ``lower_bound``,
        so the design is at least this efficient. Otherwise it was checked only at the settings
        that a search visited.
    is_certified : bool
    lower_bound : float
        No design has a smaller value, even with fractions of runs. It is 0 if nothing was proved.
    model_matrix : DataFrame
        The formula's columns at the table's rows.
    hard_to_change, left_out : tuple of str
        The factors that are held through each whole plot, and those that the formula does not have.
    """

    table: pd.DataFrame
    criterion: str
    value: float
    efficiency: float
    is_certified: bool
    lower_bound: float
    model_matrix: pd.DataFrame
    hard_to_change: tuple[str, ...]
    left_out: tuple[str, ...]
    _n_blocks: int = field(kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Values for JSON, under the attributes' names."""
        names = (own.name for own in fields(self) if own.name not in ("model_matrix", "_n_blocks"))
        return dict(text.jsonable({name: getattr(self, name) for name in names}))

    def summary(self, most: int = _SHOWN_ROWS) -> str:
        """What the design achieves, and the first rows of its table."""
        parts = filter(None, [self._value(), self._efficiency(), self._plots(), self._others()])
        rows = self.table.head(most)
        amounts = rows.select_dtypes(float)
        shown = rows.assign(**{name: own.map("{:.12g}".format) for name, own in amounts.items()})
        more = f"\n... and {len(self.table) - most:,} more runs" if len(self.table) > most else ""
        return "\n\n".join(
            [*map(text.paragraph, parts), text.table(shown, figures=list(amounts)) + more]
        )

    def __str__(self) -> str:
        return self.summary()

    def _value(self) -> str:
        kind = "whole plots" if self.hard_to_change else "blocks"
        blocks = f" in {self._n_blocks:,} {kind}" if self._n_blocks > 1 else ""
        return (
            f"These {len(self.table):,} runs{blocks}, in a random order, were chosen to minimise "
            f"{self.criterion}: {CRITERIA[self.criterion].meaning}. Its value is {self.value:.8g}, "
            "to be multiplied by (noise sd)^2 / runs."
        )

    def _efficiency(self) -> str:
        shown = math.floor(1000 * self.efficiency + 0.01) / 10  # rounded down, but for 1e-5
        is_blocked = self._n_blocks > 1 and not self.hard_to_change
        limit = "fractions of runs" + " and takes the blocks to cost nothing" * is_blocked
        if self.is_certified:
            return (
                f"The efficiency is {'at least ' * (shown < 100)}{shown:g}%, since no design has a "
                f"value below {self.lower_bound:.8g}. That bound is certified. It allows {limit}."
            )
        proved = math.floor(1000 * self.lower_bound / self.value) / 10
        return (
            f"The efficiency is about {shown:g}%, which is not certified. It is relative to the "
            f"best design among the settings that a search visited. It allows {limit}."
        ) + (f" Only {proved:g}% is certified." if proved else "")

    def _plots(self) -> str:
        if not self.hard_to_change:
            return ""
        analysis = "the analysis will treat the plots as random"
        if set(self.hard_to_change) <= set(
            self.left_out
        ):  # so nothing shows it that they are plots
            analysis = "give it to the analysis as random (--random block)"
        return (
            f"Set {text.in_words(list(self.hard_to_change))} afresh for each block, which is a "
            f"whole plot. The value takes the ratio of a plot's variance to the noise's as "
            f"{VARIANCE_RATIO:g}. Keep the column 'block', and {analysis}."
        )

    def _others(self) -> str:
        names = text.in_words(list(self.left_out))
        return names and f"The formula leaves out {names}, whose values are only spread evenly."
