"""Factors and their levels: tables that only list them, and a study's settings in their terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from designs import Ints
from linbai.formulas.averages import Averaged
from linbai.formulas.settings import LEVELS_HINT
from linbai.tables.cells import Table
from linbai.tables.labels import BLANK_LEVEL
from theory.factors import AVERAGED, Factors

if TYPE_CHECKING:
    from linbai.formulas.formula import Formula


def table_of_levels(levels: Mapping[Any, Any]) -> pd.DataFrame:
    """A column for each factor, which is blank below its last level."""
    columns = {}
    for name, given in levels.items():
        is_list = pd.api.types.is_list_like(given) and not isinstance(given, Mapping)
        column = pd.Series(list(given) if is_list else [], dtype=object)
        if column.empty or column.isna().any() or column.map(str).duplicated().any():
            raise ValueError(
                f"A dict gives each factor's levels, once each and none missing, but {name!r} has "
                f"{given!r:.100}. For a list of settings or runs, give a DataFrame."
            )
        columns[name] = column
    return pd.DataFrame(columns)


def with_short_columns_filled(table: Table, model: Formula) -> Table | None:
    """A table whose columns list levels, with each column's first in the blanks under its last.

    It is None for any other table, in which a blank is a level of its own.
    """
    if any(table.find(name) is not None for name in model.outcomes):
        return None
    cells, is_ragged = table.cells.copy(), False
    for name in model.variables:
        column = table.column(name).astype(object)
        given = column[column != ""]
        if given.empty or given.duplicated().any() or (column.iloc[: len(given)] == "").any():
            return None
        if len(given) < len(column):
            cells.isetitem(table.find(name), column.mask(column == "", given.iloc[0]))
            is_ragged = True
    return replace(table, cells=cells) if is_ragged else None


def level_list_doubts(settings: pd.DataFrame, budget: int) -> list[str]:
    """For a list of levels that was taken for a few settings."""
    columns = (column[column != BLANK_LEVEL] for _, column in settings.items())
    if settings.shape[1] < 2 or len(settings) >= budget or not all(c.is_unique for c in columns):
        return []
    return [f"Only the table's {len(settings):,} rows will be run, as they stand. {LEVELS_HINT}"]


def factors_of_settings(
    settings: pd.DataFrame, arms: Ints, choices: Ints, averaged: Averaged | None
) -> Factors:
    """``arms`` and ``choices`` are rows of ``settings``, as in `Averages`."""
    levels = {
        name: pd.factorize(column, sort=column.dtype != "category")[1]
        for name, column in settings.items()
    }

    def coded(rows: pd.DataFrame) -> Ints:
        columns = [
            own.get_indexer(rows[name]) if name in rows else np.full(len(rows), AVERAGED)
            for name, own in levels.items()
        ]
        return np.column_stack(columns).astype(np.int64)

    table, members = coded(settings), None
    rows, targets = table[arms], table[choices] if averaged is None else coded(averaged.levels)
    over = [
        np.unique(own) if level == AVERAGED else own[:0].copy()
        for level, own in zip(targets[0], table[choices].T, strict=True)
    ]
    if averaged and averaged.members:
        members = replace(averaged.members, levels=coded(averaged.settings))
    values = [None if own.dtype == "category" else own.to_numpy(float) for own in levels.values()]
    targets = rows if np.array_equal(rows, targets) else targets
    return Factors(rows, targets, tuple(values), tuple(over), members)
