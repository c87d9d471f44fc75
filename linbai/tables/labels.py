"""Cells as the levels of a factor."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from linbai.tables.cells import Table, quoted
from linbai.tables.numeric import is_number, looks_numeric, numbers, without_rounding_twins

BLANK_LEVEL = "(blank)"

_CODE = re.compile(r"0\d+|\d{16,}")  # such as 007, or an id too long for a float
_WELL = re.compile(r"\d+[eE]\d+")  # such as 2E1, where a number would have a sign or a point
_VERSION = re.compile(r"\d+\.[1-9]\d*0")  # such as 1.10, beside 1.9
# What spreadsheets show for a formula that failed, in any language.
_ERROR = re.compile(r"#[^\W\d][\w/ ¡¿]*[!?]|#[¡¿].+[!?]|#N/?[ADV]|#N/B|Err:\d{3}|#{3,}")


def first_code(cells: pd.Series) -> str | None:
    """A cell that looks like a number, but would not survive being read as one."""
    return next((c for c in cells.unique() if isinstance(c, str) and _CODE.fullmatch(c)), None)


def wells(cells: pd.Series) -> list[str]:
    """The cells that are numbers with an exponent, or else places on a plate."""
    return [cell for cell in cells.unique() if isinstance(cell, str) and _WELL.fullmatch(cell)]


def labels(table: Table, name: str, *, confirmed: bool = False) -> pd.Series:
    """A column as a Categorical.

    Labels that differ only in letter case are refused, unless the user has ``confirmed`` that the
    column holds labels as they stand.
    """
    cells = table.column(name)
    blank = (cells == "").to_numpy()
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _with_blank_level(table, cells.cat.remove_categories(""), blank)
    if blank.all():
        raise ValueError(f"{table.name}: column {name!r} is empty.")
    given = cells[~blank]
    _refuse_errors(table, given)
    is_numeric = all(map(looks_numeric, given.unique())) and first_code(given) is None
    if is_numeric:
        values = numbers(table, cells)
        _refuse_numeric_twins(table, given, values[~blank])
    if is_numeric and not _are_names(given):
        values = without_rounding_twins(values)
        whole = (values.dropna() % 1 == 0).all() and values.abs().max() < 2**53
        levels = (values.astype("Int64") if whole else values).astype(object)
    else:
        levels = cells.map(as_label)
        _check_case_twins(table, levels, confirmed)
    return _with_blank_level(table, levels.mask(blank).astype("category"), blank)


def match_levels(table: Table, column: pd.Series, pilot: pd.Series) -> pd.Series:
    """A second table's labels as the pilot has them: 5 may be a number here and text there."""
    theirs, own = pilot.cat.categories.tolist(), column.cat.categories.tolist()
    if all(map(is_number, [*theirs, *own])):
        merged = without_rounding_twins(pd.Series([*theirs, *own], dtype=float)).tolist()
        alike = dict(zip(merged, theirs, strict=False))
        own = [alike.get(*pair) for pair in zip(merged[len(theirs) :], own, strict=True)]
        return column.cat.rename_categories(own)
    known = {gist(as_label(level)): level for level in pilot.cat.categories}
    renamed = {}
    for level in column.cat.categories:
        twin = level if level in pilot.cat.categories else known.get(gist(as_label(level)), level)
        if as_label(twin) != as_label(level):
            row = table.cells.index[(column == level).argmax()]
            raise table.error(
                row,
                column.name,
                f"{level!r} differs from the pilot's {twin!r} only in letter case or punctuation. "
                "Spell them alike.",
            )
        renamed[level] = twin
    return column.cat.rename_categories(renamed)


def gist(label: str) -> str:
    """A label apart from its letter case, character width and any final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".") or label


def as_label(cell: Any) -> str:
    """A cell as text: 5.0 as 5, and 0.1 + 0.2 as 0.3."""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.14g}"
    return " ".join(str(cell).split())


def _are_names(cells: pd.Series) -> bool:
    """Whether labels that are all numbers would be hard to know again, if shown as numbers."""
    texts = [cell for cell in cells.unique() if isinstance(cell, str)]
    has_tenths = any(re.fullmatch(r"\d+\.[1-9]", text) for text in texts)
    return bool(wells(cells) or (has_tenths and any(map(_VERSION.fullmatch, texts))))


def _refuse_errors(table: Table, cells: pd.Series) -> None:
    for row, cell in cells.drop_duplicates().items():
        if isinstance(cell, str) and _ERROR.fullmatch(cell):
            cause = f"{cell} is a spreadsheet's error, and no label. Correct it or delete the row."
            raise table.error(row, cells.name, cause)


def _with_blank_level(table: Table, levels: pd.Series, blank: np.ndarray) -> pd.Series:
    if blank.any():
        # What merged cells become in CSV: each label heads a run of blanks.
        heads_runs = not blank[0] and (blank[1:] | blank[:-1]).all() and blank[-1]
        merged = " If a blank means the label above it, as with merged cells, fill them in."
        table.doubts.append(
            f"{table.name}: column {levels.name!r} is blank in {blank.sum():,} of {len(blank):,} "
            f"rows (first in row {levels.index[blank.argmax()]}). They count as a level of their "
            f"own, {BLANK_LEVEL}.{merged if heads_runs else ''}"
        )
        if BLANK_LEVEL not in levels.cat.categories:
            levels = levels.cat.add_categories(BLANK_LEVEL)
        levels = levels.fillna(BLANK_LEVEL)
    return levels.cat.remove_unused_categories()


def _check_case_twins(table: Table, levels: pd.Series, confirmed: bool) -> None:
    first: dict[str, tuple[Any, str]] = {}
    for row, label in levels.drop_duplicates().items():
        earlier_row, earlier = first.setdefault(gist(label), (row, label))
        if earlier == label:
            continue
        cause = (
            f"{label!r} differs from {earlier!r} (row {earlier_row}) only in letter case or "
            "punctuation."
        )
        if not confirmed:
            raise table.error(
                row,
                levels.name,
                f"{cause} Spell them alike or, if they are different levels, rename one or write "
                f"C({quoted(str(levels.name))}) in the formula.",
            )
        remedy = "They are kept as different levels. If they are one, spell them alike."
        table.doubts.append(str(table.error(row, levels.name, f"{cause} {remedy}")))
        return


def _refuse_numeric_twins(table: Table, cells: pd.Series, values: pd.Series) -> None:
    """50 and 50.0 are one level, but 1.1 and 1.10 may be two."""
    first: dict[float, Any] = {}
    for row, cell, value in zip(cells.index, cells, values, strict=True):
        earlier = first.setdefault(value, cell)
        if earlier != cell and isinstance(cell, str) and (value % 1 or "e" in cell.lower()):
            raise table.error(
                row,
                cells.name,
                f"{cell!r} and {earlier!r} are the same number. Write them alike or, if they are "
                "different levels, add a letter to one.",
            )
