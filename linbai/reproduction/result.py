"""The outcome of one reproduced experiment."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from linbai.reporting.figures import Panel, save_figure
from linbai.reproduction.tables import summary_with_engines
from linbai.support import storage, text

_FEW_TRIALS = 10  # fewer than any experiment's own number


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(text.Readable):
    """What `reproduce` returns.

    Attributes
    ----------
    name : str
        The experiment.
    title : str
        What was run.
    table : DataFrame
        Our figures for reading, beside the printed ones where there are any. The column ``engine``
        says where the designs of a row's first trial came from: "cvxpy", "newton", "closed form",
        "uncertified" or "none".
    notes : str
        How to read the table.
    results : xarray.Dataset
        Every trial, as `sweep` returns it, with the coordinate ``engine``.
    answer : str
        The result in a sentence.

    Examples
    --------
    >>> import linbai as lb
    >>> lb.reproduce("doubling", trials=2).answer
    'Doubling goes from 8 features, ... rho* is 2,730 times as large as at d* = 9.'
    """

    name: str
    title: str
    table: pd.DataFrame
    notes: str
    results: xr.Dataset
    answer: str = field(default="", kw_only=True)
    _panels: list[Panel] = field(kw_only=True)

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the plots as NAME.png and the summary as NAME.csv.

        Parameters
        ----------
        folder : path
            It is made if need be, and files of those names in it are replaced.

        Returns
        -------
        list of Path
            The two files.
        """
        Path(folder).mkdir(parents=True, exist_ok=True)
        picture, sheet = Path(folder, f"{self.name}.png"), Path(folder, f"{self.name}.csv")
        save_figure(
            self._panels, picture, size=(5.6, 3.8), columns=3 if len(self._panels) == 3 else 2
        )
        storage.write_text(sheet, text.csv(summary_with_engines(self.results)))
        return [picture, sheet]

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        parts = {"name": self.name, "title": self.title, "table": self.table, "notes": self.notes}
        return text.jsonable(
            parts | {"answer": self.answer, "results": summary_with_engines(self.results)}
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons not to rely on the figures."""
        if (trials := self.results.sizes["trial"]) >= _FEW_TRIALS:
            return ()
        return (f"With trials={trials}, the rates are too rough to compare. Run more (--trials).",)

    def brief(self) -> str:
        """The answer and the engines that ran, without the table."""
        engines = sorted({name for row in self.table.engine for name in row.split(", ")} - {"none"})
        return text.paragraph(f"{self.name}: {self.answer} Designs: {', '.join(engines)}.")

    def __str__(self) -> str:
        warned = (text.paragraph(warning, "Warning: ") for warning in self.warnings)
        opening = "\n".join([text.paragraph(self.answer), *warned])
        body = f"{text.paragraph(self.title)}\n{text.table(self.table)}"
        return "\n\n".join(filter(None, [opening, body, text.paragraph(self.notes)]))
