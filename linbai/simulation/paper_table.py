"""A summary's figures, laid out for a paper."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from linbai.support import latex, text
from linbai.support.names import Math


class Figure(NamedTuple):
    """A column that a table can show, with the column of its standard error."""

    heading: str
    error: str | None = None
    is_rate: bool = False


FIGURES = {
    "trials": Figure("trials"),
    "success": Figure("success", "success_se", is_rate=True),
    "error": Figure("error", "success_se", is_rate=True),
    "interval": Figure("interval"),
    "success_low": Figure("success at least", is_rate=True),
    "success_high": Figure("success at most", is_rate=True),
    "mean_regret": Figure("mean regret", "regret_se"),
    "mean_samples": Figure("mean samples", "samples_se"),
    "median_samples": Figure("median"),
    "p95_samples": Figure("95th percentile"),
    "max_samples": Figure("longest"),
    "mean_settled_at": Figure("settled at", "settled_at_se"),
    "mean_batches": Figure("mean batches", "batches_se"),
    "mean_seconds": Figure("seconds"),
    "stopped": Figure("stopped", is_rate=True),
}


def check_layout(keys: list[str], pivot: str | None, columns: Iterable[str]) -> None:
    """Refuse a layout that results with these dimensions cannot have."""
    if pivot is not None and pivot not in keys:
        raise ValueError(
            f"pivot must be one of these results' dimensions ({', '.join(keys)}), not {pivot!r}."
        )
    for name in columns:
        if name not in FIGURES:
            raise ValueError(
                f"There is no column {name!r} to show. They are: {', '.join(FIGURES)}."
            )


def usual_columns(table: pd.DataFrame) -> list[str]:
    """Those that say something of these results."""
    spread = (
        ["median_samples", "max_samples"]
        if (table.max_samples > table.median_samples).any()
        else []
    )
    stopped = ["stopped"] if (table.stopped < 1).any() else []
    return [
        "trials",
        "success",
        "interval",
        "mean_regret",
        "mean_samples",
        *spread,
        "mean_settled_at",
        *stopped,
    ]


def keys_of(table: pd.DataFrame) -> list[str]:
    """The columns that say what each row is of."""
    return list(table.columns[: table.columns.get_loc("trials")])


def figures(
    table: pd.DataFrame, columns: Iterable[str], confidence: float, *, standard_errors: bool = False
) -> pd.DataFrame:
    """These columns as text, under their headings."""
    # Enough decimals to show one trial.
    rate = f"{{:.{max(1, math.ceil(math.log10(table.trials.max())) - 2)}%}}".format
    table, shown = table.assign(error=1 - table.success), {}
    for name in columns:
        heading, error, is_rate = FIGURES[name]
        if name == "interval":
            heading = f"{text.percent(confidence)} {heading}"
            cells = list(table.success_low.map(rate) + " to " + table.success_high.map(rate))
        elif name in table:
            cells = list(table[name].map(rate if is_rate else text.number))
        else:
            raise ValueError(f"These results did not record what {name!r} needs.")
        if standard_errors and error:
            errors = table[error].map(rate if is_rate else partial(text.number, digits=2))
            cells = [
                Math(rf"{cell} $\pm$ {own}") if is_known else cell
                for cell, own, is_known in zip(cells, errors, table[error].notna(), strict=True)
            ]
        shown[heading] = pd.Series(cells, table.index, dtype=object)
    if not shown:
        raise ValueError(f"columns is empty. Choose among: {', '.join(FIGURES)}.")
    return pd.DataFrame(shown)


def as_latex(
    table: pd.DataFrame,
    shown: pd.DataFrame,
    pivot: str | None,
    as_math: Mapping[tuple[str, str], Math],
) -> str:
    """A row for each of the table's or, with ``pivot``, a column for each value of that key."""
    down = [key for key in keys_of(table) if key != pivot]

    def label(key: str, value: Any) -> str:
        return as_math.get((key, value), value) if isinstance(value, str) else text.amount(value)

    across = list(dict.fromkeys(table[pivot])) if pivot else []
    rows: dict[tuple[Any, ...], list[int]] = {}
    for at, values in enumerate(table[down].to_numpy(object).tolist()):
        rows.setdefault(tuple(values), []).append(at)
    body = [
        [
            *map(label, down, values),
            *(shown[heading].iloc[at] for heading in shown for at in places),
        ]
        for values, places in rows.items()
    ]
    if pivot is None:
        return latex.tabular([*down, *shown], body, len(down))
    headings = [*down, *[label(pivot, value) for value in across] * shown.shape[1]]
    groups = [(f"{heading}, by {pivot}", len(across)) for heading in shown]
    return latex.tabular(headings, body, len(down), groups)
