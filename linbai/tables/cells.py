"""Read a column's cells as numbers or as labels, and refuse what could be either."""

import math
import re
import unicodedata
import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from linbai.support.checks import StudyWarning
from linbai.tables.reader import Table

BLANK_LEVEL = "(blank)"


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} '’\u00a0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NAMES = {".": "point", ",": "comma"}
_CODE = re.compile(r"0\d+|\d{16,}")  # such as 007, or an id too long for a float
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.I)


def numbers(table: Table, cells: pd.Series, hint: str = "") -> pd.Series:
    """Finite floats, with NaN for a blank. The decimal mark is the one that the cells prove."""
    texts = {cell for cell in cells if isinstance(cell, str) and cell}
    percent = all(text.endswith("%") for text in texts if _looks_numeric(text))
    percent &= all(isinstance(cell, str) for cell in cells)
    bare = {text: text.removesuffix("%").strip() if percent else text for text in texts}
    marks = {text: _marks(bare[text]) for text in texts}
    mark = _decimal_mark(table, [bare[cell] for cell in cells if cell in bare])

    def read(cell: Any) -> float | str:
        if not isinstance(cell, str):
            if not isinstance(cell, Real | np.bool_):
                return f"{cell} is not a number.{hint}"
            return float(cell) if math.isfinite(cell) else f"{cell} is not a finite number."
        if not cell:
            return math.nan
        text, own = bare[cell], mark or "."
        other = "," if own == "." else "."
        if not marks[cell]:
            return f"{cell!r} is not a {'finite ' * bool(_NOT_FINITE.fullmatch(cell))}number.{hint}"
        if _is_ambiguous(text) and (mark is None or other in text):
            return (
                f"{cell!r} is ambiguous: its mark could be decimal or could group thousands"
                + (f", and other cells use a decimal {_NAMES[own]}" if mark else "")
                + f". Write {re.sub('[.,]', '', text)} for the one, or "
                f"{re.sub('[.,]', own, text)}0 for the other."
            )
        if own not in marks[cell]:
            return f"{cell!r} has a decimal {_NAMES[other]}, but others use a {_NAMES[own]}."
        value = float(re.sub(rf"[^-\deE{own}]", "", text.replace("−", "-")).replace(",", "."))
        return value if math.isfinite(value) else f"{cell!r} is not a finite number."

    values = {cell: read(cell) for cell in cells.unique()}
    for row, cell in cells.items():
        if isinstance(cause := values[cell], str):
            raise table.error(row, cells.name, cause)
    return cells.astype(object).map(values).astype(float)


def _decimal_mark(table: Table, texts: list[str]) -> str | None:
    """By the column's own cells, else the other columns used, else the file's separator."""
    kinds = {text: _marks(text) for text in set(texts)}
    if proven := [kinds[text] for text in texts if len(kinds[text]) == 1]:
        return max(".,", key=proven.count)
    if not any(map(_is_ambiguous, kinds)):
        return "."
    if any(re.fullmatch(r"\d{3}", text) for text in kinds):  # 1.250 beside 980
        return None
    cells = {cell for name in table.used for cell in table.column(name).unique()}
    elsewhere = {_marks(cell) for cell in cells if isinstance(cell, str)} & set(".,")
    if len(elsewhere) == 1:
        return elsewhere.pop()
    if any("," in text for text in kinds):
        return "," if table.separator == ";" and not elsewhere else None
    return None if elsewhere else "."


def outcome_column(table: Table, name: str) -> pd.Series:
    """A pilot's outcomes. NA, which R writes for a blank, is one."""
    cells = table.column(name).astype(object)
    cleaned = cells.mask(cells == "NA", "")
    return numbers(
        table,
        yes_no_as_numbers(cleaned),
        " Correct it, or leave the cell blank for a run not made.",
    )


def yes_no_as_numbers(cells: pd.Series) -> pd.Series:
    """True and false as 1 and 0."""
    words = {"true": 1, "false": 0}
    return pd.Series(
        [words.get(str(cell).lower(), cell) for cell in cells], cells.index, object, cells.name
    )


def feature(table: Table, name: str, *, categorical: bool | None) -> pd.Series:
    """Settings as floats or as a Categorical. With ``categorical`` None, the cells decide."""
    cells = table.column(name)
    blank = (cells == "").to_numpy()
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _with_blank_level(table, cells.cat.remove_categories(""), blank)
    if blank.all():
        raise ValueError(f"{table.name}: column {name!r} is empty.")

    given = cells[~blank]
    looks_numeric = given.map({cell: _looks_numeric(cell) for cell in given.unique()}).astype(bool)
    codes = [cell for cell in given.unique() if isinstance(cell, str) and _CODE.fullmatch(cell)]
    if categorical is None:
        categorical = bool(codes) or looks_numeric.mean() < 0.5
        if codes and looks_numeric.mean() >= 0.5:
            warnings.warn(
                f"Column {name!r} has codes such as {codes[0]!r}, so it is read as labels "
                f"and not as numbers. Write C({_quoted(name)}) to confirm that.",
                StudyWarning,
                stacklevel=2,
            )
    if not categorical:
        values = numbers(
            table, cells, f" Correct it or, if the column holds labels, write C({_quoted(name)})."
        )
        if blank.any():
            raise table.error(
                cells.index[blank.argmax()],
                name,
                "a numeric setting is blank. Fill it in or delete the row.",
            )
        return values + 0.0  # -0.0 is the same setting as 0.0

    if looks_numeric.all() and not codes:
        values = numbers(table, cells)
        _refuse_numeric_twins(table, given, values[~blank])
        whole = (values.dropna() % 1 == 0).all() and values.abs().max() < 2**53
        return _with_blank_level(
            table,
            (values.astype("Int64") if whole else values).astype(object).astype("category"),
            blank,
        )
    labels = cells.map(_label)
    _refuse_case_twins(table, labels)
    return _with_blank_level(table, labels.mask(blank).astype("category"), blank)


def match_levels(table: Table, column: pd.Series, pilot: pd.Series) -> pd.Series:
    """A second table's labels as the pilot has them: 5 may be a number here and text there."""
    known = {_gist(_label(level)): level for level in pilot.cat.categories}
    renamed = {}
    for level in column.cat.categories:
        twin = level if level in pilot.cat.categories else known.get(_gist(_label(level)), level)
        if _label(twin) != _label(level):
            row = table.cells.index[(column == level).argmax()]
            raise table.error(
                row,
                column.name,
                f"{level!r} differs from the pilot's {twin!r} only in letter case or punctuation. "
                "Spell them alike.",
            )
        renamed[level] = twin
    return column.cat.rename_categories(renamed)


def _with_blank_level(table: Table, levels: pd.Series, blank: np.ndarray) -> pd.Series:
    if blank.any():
        warnings.warn(
            f"{table.name}: column {levels.name!r} is blank in {blank.sum():,} of {len(blank):,} "
            f"rows (first in row {levels.index[blank.argmax()]}). They count as a level of their "
            f"own, {BLANK_LEVEL}.",
            StudyWarning,
            stacklevel=3,
        )
        if BLANK_LEVEL not in levels.cat.categories:
            levels = levels.cat.add_categories(BLANK_LEVEL)
        levels = levels.fillna(BLANK_LEVEL)
    return levels.cat.remove_unused_categories()


def _refuse_case_twins(table: Table, labels: pd.Series) -> None:
    first: dict[str, tuple[Any, str]] = {}
    for row, label in labels.drop_duplicates().items():
        earlier_row, earlier = first.setdefault(_gist(label), (row, label))
        if earlier != label:
            raise table.error(
                row,
                labels.name,
                f"{label!r} differs from {earlier!r} (row {earlier_row}) only in letter case or "
                "punctuation. Spell them alike or, if they are different levels, rename one.",
            )


def _refuse_numeric_twins(table: Table, cells: pd.Series, values: pd.Series) -> None:
    """50 and 50.0 are one level, but 1.1 and 1.10 may be two."""
    first: dict[float, Any] = {}
    for row, (cell, value) in (
        pd.DataFrame({"cell": cells.to_numpy(), "value": values.to_numpy()}, cells.index)
        .drop_duplicates()
        .iterrows()
    ):
        earlier = first.setdefault(value, cell)
        if earlier != cell and isinstance(cell, str) and (value % 1 or "e" in cell.lower()):
            raise table.error(
                row,
                cells.name,
                f"{cell!r} and {earlier!r} are the same number. Write them alike or, if they are "
                "different levels, add a letter to one.",
            )


def _gist(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".") or label


def _label(cell: Any) -> str:
    return " ".join(
        str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).split()
    )


def _looks_numeric(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_marks(cell.removesuffix("%").strip()))
    return isinstance(cell, Real) and not isinstance(cell, bool)


def _marks(text: str) -> str:
    """The decimal marks under which the text is a number."""
    return "".join(mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text))


def _is_ambiguous(text: str) -> bool:
    return len(_marks(text)) == 2 and ("." in text or "," in text)


def _quoted(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"
