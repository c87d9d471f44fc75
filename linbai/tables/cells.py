"""Read a column's cells as numbers or as labels, and refuse what could be either."""

import math
import re
import unicodedata
import warnings
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from linbai.tables.reader import Table

BLANK_LEVEL = "(blank)"


class StudyWarning(UserWarning):
    """Something about the data or the model that a reader of the results should know."""


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} '’\u00a0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NAMES = {".": "point", ",": "comma"}
_CODE = re.compile(r"0\d+")  # such as 007
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.I)


def numbers(table: Table, cells: pd.Series, hint: str = "") -> pd.Series:
    """Finite floats, with NaN for a blank. The decimal mark is the one that the cells prove."""
    texts = {cell for cell in cells if isinstance(cell, str) and cell}
    percent = bool(texts) and all(text.endswith("%") for text in texts)
    bare = {text: text.removesuffix("%").strip() if percent else text for text in texts}
    marks = {text: _marks(bare[text]) for text in texts}
    proven = [marks[cell] for cell in cells if len(marks.get(cell, "")) == 1]
    mark = max(".,", key=proven.count) if proven else None
    if mark is None and any(_is_ambiguous(text) for text in bare.values()):
        elsewhere = {
            _marks(cell)
            for cell in table.cells.head(2000).to_numpy().ravel()
            if isinstance(cell, str)
        }
        mark = "," if "," in elsewhere and "." not in elsewhere else None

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
        if _is_ambiguous(text) and other in text:
            return (
                f"{cell!r} is ambiguous: it could be {text.replace(other, '')} or have a decimal "
                f"{_NAMES[other]}"
                + (f", and other cells use a decimal {_NAMES[own]}" if mark else "")
                + ". Write numbers with one decimal mark and no thousands separator."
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


def outcome_column(table: Table, name: str) -> pd.Series:
    """A pilot's outcomes. NA, which R writes for a blank, is one; true and false are 1 and 0."""
    words = {
        "NA": "",
        **dict.fromkeys(["TRUE", "True", "true"], 1),
        **dict.fromkeys(["FALSE", "False", "false"], 0),
    }
    cells = table.column(name).astype(object)
    cleaned = pd.Series([words.get(cell, cell) for cell in cells], cells.index, object, name)
    return numbers(table, cleaned, " Correct it, or leave the cell blank for a run not made.")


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
        if codes and looks_numeric.all():
            warnings.warn(
                f"Column {name!r} has leading zeros, as in {codes[0]!r}, so it is read as labels "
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
        whole = (values.dropna() % 1 == 0).all() and values.abs().max() < 2**53
        return _with_blank_level(
            table,
            (values.astype("Int64") if whole else values).astype(object).astype("category"),
            blank,
        )
    labels = cells.map(_label)
    _refuse_case_twins(table, labels)
    return _with_blank_level(table, labels.mask(blank).astype("category"), blank)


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
                f"{label!r} differs from {earlier!r} (row {earlier_row}) only in letter case. "
                "Spell them alike or, if they are different levels, rename one.",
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
