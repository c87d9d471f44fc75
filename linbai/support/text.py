"""Numbers and tables as text."""

import html
import math
import sys
import textwrap
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd
from tabulate import tabulate

from theory.text import number as number

WIDTH = 100


def amount(value: float, separator: str = ",") -> str:
    """A sum of money or the like, with no digit lost but those of rounding error."""
    return f"{value:{separator}.0f}" if value >= 1e12 else f"{value:{separator}.12g}"


def percent(share: float) -> str:
    """A confidence level, with no digit lost: 95% or 99.95%."""
    return f"{100 * share:.10g}%"


def listed(names: list[str], separator: str = ", ", most: int = 12) -> str:
    """The first few, or "none"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more or "none"


def in_words(names: list[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def paragraph(text: str, indent: str = "") -> str:
    """Wrapped text; ``indent`` may be a bullet."""
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
    )


def table(
    frame: pd.DataFrame,
    style: str = "simple",
    *,
    wrap: int | None = None,
    figures: Collection[str] = (),
) -> str:
    """A table in one of tabulate's styles; "html" escapes every cell and heading.

    Numbers are set to the right, and so are the columns named in ``figures``.
    """
    cells = [[_cell(value) for value in row] for row in frame.itertuples(index=False)]
    if wrap:
        cells = [[textwrap.fill(cell, wrap) for cell in row] for row in cells]
    numeric = [
        pd.api.types.is_numeric_dtype(kind) or name in figures
        for name, kind in frame.dtypes.items()
    ]
    text = tabulate(
        cells,
        headers=[str(name) for name in frame.columns],
        tablefmt=style,
        disable_numparse=True,
        colalign=["right" if flag else "left" for flag in numeric] if cells else None,
    )
    return str(text)


def as_text_cell(value: Any) -> Any:
    """Keep a spreadsheet from running a label as a formula, by the apostrophe that marks text."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
    return f"'{value}" if risky else value


def csv(frame: pd.DataFrame) -> str:
    """CSV that a spreadsheet can open safely."""
    safe = frame.astype(object).map(as_text_cell).rename(columns=as_text_cell)
    return safe.to_csv(index=False, lineterminator="\n")


def jsonable(value: Any, convert: Callable[[Any], Any] | None = None) -> Any:
    """Plain lists, dicts and numbers. JSON has no inf or NaN, so they become "inf" and null.

    ``convert`` sees each value first, at every depth, and returns it or what to write in its place.
    """
    value = convert(value) if convert else value
    # A Dataset can exist only once xarray is loaded, and most commands never load it.
    if "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].Dataset):
        value = {name: array.values for name, array in value.variables.items()}
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, np.ndarray | np.generic):
        return jsonable(value.tolist(), convert)
    if isinstance(value, dict):
        return {str(key): jsonable(item, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if set(map(type, value)) == {int}:  # a plan's blocks may list a million runs
            return list(value)
        return [jsonable(item, convert) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


class Readable:
    """A result whose `str` is its report, at the prompt and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _cell(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float):
        return number(value)
    return "-" if value is None or value is pd.NA else " ".join(str(value).split())
