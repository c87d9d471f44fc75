"""Numeric settings that cannot vary apart: a mixture's parts, or one worked out from others."""

from collections.abc import Callable, Iterator
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from designs import Floats
from linbai.tables.cells import quoted

ROUNDED_SHARES = 0.011  # three thirds typed as 0.33 still make a whole

_TYPED = 2e-3  # of a column's range: what rounding a computed column may leave
_MOST_PAIRED, _MOST_ROWS = 12, 200  # columns whose pairs are tried, and rows looked at
_OF_ONE: dict[str, Callable[..., Floats]] = {
    "{}": lambda x: x,
    "I({}^2)": np.square,
    "I({}^3)": lambda x: x**3,
    "I(({0} - mean({0}))^2)": lambda x: (x - (x.min() + x.max()) / 2) ** 2,
    "sqrt({})": np.sqrt,
    "log({})": np.log,
    "log1p({})": np.log1p,
    "exp({})": np.exp,
    "I(1/{})": np.reciprocal,
}
_OF_TWO: dict[str, Callable[..., Floats]] = {"I({}*{})": np.multiply, "I({}/{})": np.divide}


class Derived(NamedTuple):
    """A ``column`` that a ``term`` in its ``sources`` gives, but for its unit and its zero."""

    column: str
    sources: tuple[str, ...]
    term: str


def derived(settings: pd.DataFrame) -> Iterator[Derived]:
    """Those that the settings show beyond chance. Two levels fit any curve, so they show none."""
    rows = settings.select_dtypes("number").drop_duplicates()
    rows = rows.iloc[:: 1 + len(rows) // _MOST_ROWS]
    columns = {str(name): column.to_numpy(float) for name, column in rows.items()}
    counts = {name: len(np.unique(values)) for name, values in columns.items()}
    for source, name in (pair[::way] for pair in combinations(columns, 2) for way in (1, -1)):
        if counts[source] >= max(counts[name], 3):
            yield from _matches(columns, name, (source,), _OF_ONE)
    for name, *sources in permutations(columns, 3) if len(columns) <= _MOST_PAIRED else ():
        if counts[name] > 3 and min(counts[own] for own in sources) > 1:
            yield from _matches(columns, name, tuple(sources), _OF_TWO)


def refuse_derived(settings: pd.DataFrame) -> None:
    """For a pilot whose levels are to be crossed."""
    parts = set(mixture(settings)[0])
    for own in derived(settings):
        if not {own.column, *own.sources} <= parts:
            raise ValueError(
                f"In every row, {own.column} follows from {' and '.join(own.sources)}, so a "
                "factorial would pair them in ways that may not exist. In the formula, write "
                f"{own.term} in place of {quoted(own.column)}. If they can vary apart, list the "
                "settings in a table of their own."
            )


def _matches(
    columns: dict[str, Floats],
    name: str,
    sources: tuple[str, ...],
    forms: dict[str, Callable[..., Floats]],
) -> Iterator[Derived]:
    values, inputs = columns[name], [columns[own] for own in sources]
    points = len(np.unique(np.column_stack(inputs), axis=0))
    for term, function in forms.items():
        with np.errstate(all="ignore"):
            computed = function(*inputs)
        if not (np.abs(computed) < 1e100).all() or not (np.ptp(computed) and np.ptp(values)):
            continue
        fitted = np.vander(computed / np.abs(computed).max(), 2)[:, : 1 + (points > 3)]
        left = values - fitted @ np.linalg.lstsq(fitted, values)[0]
        if np.abs(left).max() <= _TYPED * np.ptp(values):
            yield Derived(name, sources, term.format(*map(quoted, sources)))
            return


def mixture(settings: pd.DataFrame) -> tuple[list[str], float]:
    """Amounts that have the same sum in every row, and that sum; no names if there are none."""
    rows = settings.select_dtypes("number").drop_duplicates()
    rows = rows.loc[:, (rows.min() >= 0) & (rows.nunique() > 1)]
    if rows.shape[1] >= 2:
        shares = np.linalg.lstsq((rows / rows.max()).to_numpy(), np.ones(len(rows)))[0]
        parts = list(rows.columns[shares > 4 * ROUNDED_SHARES])
        for chosen in (list(rows.columns), parts):
            sums = rows[chosen].sum(axis=1)
            # A sum is also steady when its parts hardly vary, as with temperatures in kelvin.
            widest = np.ptp(rows[chosen].to_numpy(), axis=0).max(initial=0)
            if len(chosen) >= 2 and np.ptp(sums) <= min(ROUNDED_SHARES * sums.max(), widest / 10):
                return chosen, float(f"{sums.max():.3g}")
    return [], 0.0
