"""The settings of a study: the pilot's own, the candidates and the targets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from designs import Ints, check_size
from linbai.formulas.dependence import ROUNDED_SHARES, mixture, refuse_derived
from linbai.support.text import jsonable
from linbai.tables.cells import Table, quoted
from linbai.tables.extra_rows import refuse_extra_rows
from linbai.tables.labels import first_code, labels, match_levels, wells
from linbai.tables.numeric import looks_numeric, numbers, without_rounding_twins
from linbai.tables.reader import Source, read_table

if TYPE_CHECKING:
    from linbai.formulas.formula import Formula

_SURELY_FINE = 1e15  # numbers below it need none of the checks of each cell
LEVELS_HINT = (
    "If each column lists a factor's levels, give candidates='factorial' (--candidates factorial)."
)


class Settings(NamedTuple):
    """A table's ``distinct`` settings, and which of them are its rows, its arms and its model's."""

    table: Table
    distinct: pd.DataFrame
    labels: np.ndarray
    of_rows: Ints
    of_arms: Ints
    of_listed: Ints  # the arms, before any were forbidden
    of_model: Ints  # the arms, and then any others that were run
    listing: tuple[Table, Ints] | None  # a table of candidates, and the setting of each of its rows

    def tables_with(self, column: str) -> list[tuple[Table, Ints]]:
        """Those that have it, the candidates first, each with the settings of its rows."""
        tables = [*filter(None, [self.listing]), (self.table, self.of_rows)]
        if not (having := [own for own in tables if own[0].find(column) is not None]):
            tables[0][0].column(column)  # which names the column that is missing
        return having


def read_settings(table: Table, model: Formula, like: pd.DataFrame | None = None) -> pd.DataFrame:
    """The formula's columns, each as floats or a Categorical; in a second table, as in ``like``."""
    columns = {}
    for name in model.variables:
        confirmed = name in model.categorical
        if like is None:
            as_labels = confirmed or _holds_labels(table, name)
        else:
            as_labels = like[name].dtype == "category"
        column = labels(table, name, confirmed=confirmed) if as_labels else _amounts(table, name)
        if as_labels and like is not None:
            column = match_levels(table, column, like[name])
        columns[name] = column.array
    return pd.DataFrame(columns)


def other_settings(
    source: Source,
    own: pd.DataFrame,
    model: Formula,
    doubts: list[str],
    encoding: str | None,
    *,
    columns: Sequence[str] = (),
    lists_levels: bool = False,
    has_outcomes: bool = False,
) -> tuple[pd.DataFrame, Table | None]:
    """The settings in a second table, and that table; or for "factorial", all combinations of the
    pilot's levels. The table may have other ``columns`` of use.
    """
    parts, total = ([], 0.0) if lists_levels else mixture(own)  # whose rows are no settings
    table = None
    if is_factorial := means_factorial(source):
        if not (lists_levels or all(column.is_unique for _, column in own.items())) or has_outcomes:
            refuse_derived(own)
        levels = [column.drop_duplicates().sort_values() for _, column in own.items()]
        check_size("The full factorial", math.prod(map(len, levels)), len(levels))
        other = pd.MultiIndex.from_product(levels).to_frame(index=False)
    else:
        table = read_table(source, model.variables, columns, encoding=encoding)
        refuse_extra_rows(table, model.variables, model.outcomes)
        other = read_settings(table, model, like=own)
        doubts += table.doubts
    apart = np.abs(other[parts].sum(axis=1) - total).to_numpy() > ROUNDED_SHARES * total
    if not (parts and apart.any()):
        return other, table
    cause = f"In every pilot row, {' + '.join(parts)} sums to {total:g}, as in a mixture."
    if is_factorial and total in (1, 100):
        doubts.append(
            f"{cause} So the {apart.sum():,} combinations with another sum are left out of the "
            "factorial. If they can be run, list them in a table."
        )
        return other[~apart], None
    doubts.append(
        f"{cause} {apart.sum():,} of the candidates or targets have another sum, so the pilot says "
        "nothing reliable of them. Leave them out, unless they can be run."
    )
    return other, table


def means_factorial(source: object) -> bool:
    """Whether it is that word, and not a table."""
    return isinstance(source, str) and source == "factorial"


def distinct_settings(parts: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The distinct rows of all the parts, and where each part's rows are among them."""
    columns = {}
    for name, column in parts[0].items():
        if column.dtype == "category":
            levels = dict.fromkeys(level for part in parts for level in part[name].cat.categories)
            own = pd.concat([part[name].astype(object) for part in parts], ignore_index=True)
            columns[name] = pd.Categorical(own, categories=list(levels))
        else:
            own = pd.concat([part[name] for part in parts], ignore_index=True)
            columns[name] = without_rounding_twins(own.astype(float))
    together = pd.DataFrame(columns)
    ids = group_ids(together)
    distinct = together.iloc[np.unique(ids, return_index=True)[1]].reset_index(drop=True)
    return distinct, np.split(ids, np.cumsum([len(part) for part in parts])[:-1])


def group_ids(frame: pd.DataFrame) -> Ints:
    """For each row, the number of its combination of values."""
    return frame.groupby(list(frame), observed=True, sort=False).ngroup().to_numpy()


def setting_labels(settings: pd.DataFrame, *, named: bool = True) -> np.ndarray:
    """Each row as "a=1, b=x" or, if not ``named``, as "1, x"."""

    def show(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.12g}"

    starts = [f"{name}=" if named else "" for name in settings]
    columns = []
    for start, (_, column) in zip(starts, settings.items(), strict=True):
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        columns.append(np.array([start + show(one) for one in levels.tolist()], object)[codes])
    return np.array(list(map(", ".join, zip(*columns, strict=True))), dtype=object)


def plain_values(column: pd.Series) -> list[float | str]:
    """Its cells as JSON holds them: a level that is no number, such as a date, becomes text."""
    return [
        cell if isinstance(cell, int | float | str) else str(cell)
        for cell in jsonable(list(column))
    ]


def numeric_columns(settings: pd.DataFrame) -> list[str]:
    """The names of the settings that are numbers."""
    return [str(name) for name, column in settings.items() if column.dtype != "category"]


def _holds_labels(table: Table, name: str) -> bool:
    cells = table.column(name)
    given = cells[cells != ""]
    if isinstance(cells.dtype, pd.CategoricalDtype) or given.empty:
        return True
    if pd.api.types.is_any_real_numeric_dtype(given):
        return False
    if given.map({cell: looks_numeric(cell) for cell in given.unique()}).astype(bool).mean() < 0.5:
        return True
    if code := first_code(given):
        table.doubts.append(
            f"Column {name!r} has codes such as {code!r}, so it is read as labels and not as "
            f"numbers. Write C({quoted(name)}) to confirm that."
        )
    elif well := next((own for own in wells(given) if "E" in own and own[:2] != "1E"), None):
        table.doubts.append(
            f"Column {name!r} is read as numbers, so {well} is {float(well):g}. If it holds "
            f"labels, write C({quoted(name)})."
        )
    return code is not None


def _amounts(table: Table, name: str) -> pd.Series:
    hint = f" Correct it or, if the column holds labels, write C({quoted(name)})."
    cells = table.column(name)
    is_plain = pd.api.types.is_any_real_numeric_dtype(cells) and cells.abs().max() < _SURELY_FINE
    values = cells.astype(float) if is_plain else numbers(table, cells.astype(object), hint)
    if values.isna().any():
        is_short = values.isna().is_monotonic_increasing and values.dropna().is_unique
        cause = "a numeric setting is blank. Fill it in or delete the row."
        row = values.index[values.isna().argmax()]
        raise table.error(row, name, f"{cause} {LEVELS_HINT}" if is_short else cause)
    return without_rounding_twins(values + 0.0)  # -0.0 is the same setting as 0.0
