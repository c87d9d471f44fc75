"""The outcome of one reproduced experiment."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from linbai.reporting.figures import Panel, save_figure
from linbai.simulation.summary import summarize
from linbai.support import text


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(text.Readable):
    """What `reproduce` returns.

    Attributes
    ----------
    name, title, notes : str
    table : DataFrame
        Our figures for reading, beside the printed ones where there are any.
    results : xarray.Dataset
        Every trial, as `sweep` returns it.
    """

    name: str
    title: str
    table: pd.DataFrame
    notes: str
    results: xr.Dataset
    _panels: list[Panel] = field(kw_only=True)

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the plots as NAME.png and the summary as NAME.csv, and return their paths."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        picture, sheet = Path(folder, f"{self.name}.png"), Path(folder, f"{self.name}.csv")
        save_figure(
            self._panels, picture, size=(5.6, 3.8), columns=3 if len(self._panels) == 3 else 2
        )
        summarize(self.results).to_csv(sheet)
        return [picture, sheet]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        parts = {"name": self.name, "title": self.title, "table": self.table, "notes": self.notes}
        return text.jsonable(parts | {"results": summarize(self.results).table})

    def __str__(self) -> str:
        return "\n\n".join(
            [text.paragraph(self.title), text.table(self.table), text.paragraph(self.notes)]
        )
