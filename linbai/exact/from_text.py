"""Factors as a command line or a table of levels gives them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from designs import MAX_ENTRIES, MAX_ROWS
from linbai.exact.factors import Between
from linbai.formulas.dependence import refuse_derived
from linbai.formulas.formula import Formula
from linbai.formulas.levels import with_short_columns_filled
from linbai.formulas.settings import read_settings
from linbai.tables.cells import Table, is_unnamed, key
from linbai.tables.extra_rows import refuse_extra_rows
from linbai.tables.reader import Source, read_table

Factors = dict[str, list[Any] | Between]

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"\s*({_NUMBER})\s*\.\.\s*({_NUMBER})\s*")
_LIKE = re.compile(rf"\.\.|^{_NUMBER}\s*(-|:|to)\s*{_NUMBER}$")  # a range in another spelling


class BadRangeError(ValueError):
    """A fault in a range, or in a table that has one."""


def parse_factors(texts: Sequence[str]) -> Factors:
    """Each is a name and its range, or its levels with commas or bars between.

    Examples
    --------
    >>> parse_factors(["minutes=5..9", "solvent=water|1,4-dioxane", "dose=0,2.5"])
    {'minutes': Between(low=5.0, high=9.0), 'solvent': ['water', '1,4-dioxane'], 'dose': [0, 2.5]}
    """
    factors: Factors = {}
    for text in texts:
        name, _, given = (part.strip().strip("`") for part in text.partition("="))
        levels = [part.strip() for part in given.split("|" if "|" in given else ",")]
        between = _range(given)
        is_misspelt = any(map(_RANGE.search, levels)) or (len(levels) == 1 and _LIKE.search(given))
        if not (name and all(levels)) or (is_misspelt and not between):
            raise ValueError(
                "--factors takes a name and its levels or its range, as in 'oven=A,B' or "
                f"'minutes=5..9', not {text!r}."
            )
        if name in factors:
            raise ValueError(f"--factors gives {name!r} twice.")
        factors[name] = between or _as_numbers(levels)
    return factors


def factors_in_table(
    source: Source, formula: str, sheet: str | None, encoding: str | None, given: Factors
) -> tuple[Factors, bool]:
    """The formula's factors, and whether the table's rows are every combination of their levels.

    A column has a factor's levels, or one range such as 5..9. Those ``given`` take its place.
    """
    model, known = Formula(formula), set(map(key, given))
    needed = [name for name in model.variables if key(name) not in known]
    table = read_table(source, needed, model.outcomes, sheet=sheet, encoding=encoding)
    if model.has_dot:
        taken = {*known, *map(key, [*model.outcomes, *needed])}
        needed += [
            name
            for name in map(str, table.cells)
            if key(name) not in taken and not is_unnamed(name)
        ]
    amounts = [name for name in needed if name not in model.categorical]
    ranges = {name: between for name in amounts if (between := _range_in(table, name))}
    if not (listed := [name for name in needed if name not in ranges]):
        return {**ranges, **given}, True
    try:
        settings = _listed_settings(table, listed, model)
    except ValueError as error:
        if ranges:  # which no other reader of the table would understand
            raise BadRangeError(str(error)) from None
        raise
    found: Factors = {name: ranges.get(name) or _levels(settings[name]) for name in needed}
    count = math.prod(settings[name].nunique() for name in listed)
    return found | given, len(settings.drop_duplicates()) == count


def _listed_settings(table: Table, listed: list[str], model: Formula) -> pd.DataFrame:
    levels = Formula("~ .", listed)
    levels.categorical, levels.outcomes = model.categorical, model.outcomes
    table = with_short_columns_filled(table, levels) or table
    refuse_extra_rows(table, listed, model.outcomes)
    settings = read_settings(table, levels)
    if any(table.find(name) is not None for name in model.outcomes):
        refuse_derived(settings)
    return settings


def can_be_listed(factors: Mapping[str, Any], formula: str) -> bool:
    """Whether their factorial is within the size limits."""
    if any(isinstance(own, Between) for own in factors.values()):
        return False
    count = math.prod(map(len, factors.values()))
    if count > MAX_ROWS or count * 1000 <= MAX_ENTRIES:
        return count <= MAX_ROWS
    model, rows = Formula(formula, factors), np.arange(max(map(len, factors.values())))
    table = read_table(
        pd.DataFrame(
            {name: np.array(own, object)[rows % len(own)] for name, own in factors.items()}
        ),
        [],
    )
    settings = read_settings(table, model)
    return count * max(len(factors), len(model.features(settings, settings).names)) <= MAX_ENTRIES


def _range(text: object) -> Between | None:
    found = _RANGE.fullmatch(str(text))
    try:
        return Between(float(found[1]), float(found[2])) if found else None
    except ValueError as error:
        raise BadRangeError(f"{text}: {error}") from None


def _range_in(table: Table, name: str) -> Between | None:
    cells = table.column(name).astype(object)
    given = cells[cells != ""].drop_duplicates()
    spans = given[given.map(lambda cell: bool(_RANGE.fullmatch(str(cell))))]
    if len(spans) == 1 < len(given):  # several would be labels, as of age bands
        raise BadRangeError(
            f"{table.name}: column {name!r} has the range {spans.iloc[0]} and also "
            f"{given.drop(spans.index).iloc[0]!r}. Leave the range alone in its column or, if "
            f"these are labels, write C({name})."
        )
    return _range(spans.iloc[0]) if len(spans) == 1 else None


def _as_numbers(levels: list[str]) -> list[Any]:
    """If all are plain ones. Others, such as 10% and 007, go to the sheet as they were typed."""
    if not all(re.fullmatch(rf"(?![-+]?0\d){_NUMBER}", own) for own in levels):
        return levels
    return [int(own) if own.lstrip("-+").isdigit() else float(own) for own in levels]


def _levels(column: pd.Series) -> list[Any]:
    return column.drop_duplicates().tolist()
