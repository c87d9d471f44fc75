"""Cells as numbers, in the notation that they prove, or an error for those that could be two."""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from linbai.tables.cells import Table

_ROUNDING = 1e-13  # the relative error of a few sums
_LARGEST = 1e100  # its square, summed over a table, still fits in floating point
_TYPED = 12  # characters, beyond which a number was computed rather than typed


def _number_pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} '’\u00a0\u202f]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_NAMES = {".": "point", ",": "comma"}
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.I)


def numbers(table: Table, cells: pd.Series, hint: str = "", *, counts: bool = False) -> pd.Series:
    """Finite floats, with NaN for a blank. The decimal mark is the one that the cells prove.

    ``counts`` have no use for decimals, so only their own column can prove that 10.000 is ten.
    """
    texts = {cell for cell in cells if isinstance(cell, str) and cell}
    percent = all(text.endswith("%") for text in texts if looks_numeric(text))
    percent &= all(isinstance(cell, str) for cell in cells)
    bare = {text: text.removesuffix("%").strip() if percent else text for text in texts}
    marks = {text: _marks(bare[text]) for text in texts}
    mark = _decimal_mark(table, [bare[cell] for cell in cells if cell in bare], counts)

    def read(cell: Any) -> float | str:
        if not isinstance(cell, str):
            if not is_number(cell):
                return f"{cell} is not a number.{hint}"
            return float(cell) if abs(cell) < _LARGEST else _too_large(cell)
        if not cell:
            return math.nan
        text, own = bare[cell], mark or "."
        other = "," if own == "." else "."
        if not marks[cell]:
            wanted = "finite number" if _NOT_FINITE.fullmatch(cell) else "number"
            return f"{cell!r} is not a {wanted}.{hint}"
        if _is_ambiguous(text) and (mark is None or other in text):
            return (
                f"{cell!r} is ambiguous: its mark could be decimal or could group thousands"
                + (f", and other cells use a decimal {_NAMES[own]}" if mark else "")
                + f". Write {re.sub('[.,]', '', text)} for the one, or "
                f"{re.sub('[.,]', own, text)}0 for the other."
            )
        if own not in marks[cell]:
            return f"{cell!r} has a decimal {_NAMES[other]}, but others use a {_NAMES[own]}."
        value = float(_plain(text, own))
        return value if abs(value) < _LARGEST else _too_large(value)

    values = {cell: read(cell) for cell in cells.unique()}
    for row, cell in cells.items():
        if isinstance(cause := values[cell], str):
            raise table.error(row, cells.name, cause)
    return cells.astype(object).map(values).astype(float)


def _too_large(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"{value} is not a finite number."
    return f"this number is past the size limit of {_LARGEST:g}. Correct it, or use a larger unit."


def _decimal_mark(table: Table, texts: list[str], counts: bool) -> str | None:
    """By the column's own cells, else the other columns used, else the file's separator."""
    kinds = {text: _marks(text) for text in set(texts)}
    if proven := [kinds[text] for text in texts if len(kinds[text]) == 1]:
        return max(".,", key=proven.count)
    if not any(map(_is_ambiguous, kinds)):
        return "."
    if counts or any(re.fullmatch(r"\d{3}", text) for text in kinds):  # 1.250 beside 980
        return None
    cells = {cell for name in table.used for cell in table.column(name).unique()}
    elsewhere = {_marks(cell) for cell in cells if isinstance(cell, str)} & set(".,")
    if len(elsewhere) == 1:
        return elsewhere.pop()
    if any("," in text for text in kinds):
        return "," if table.separator == ";" and not elsewhere else None
    return None if elsewhere else "."


def without_rounding_twins(values: pd.Series) -> pd.Series:
    """0.1 + 0.2 and 0.3 as one value, the one that is shorter to write."""
    distinct = np.sort(values.dropna().unique())
    low, high = distinct[:-1], distinct[1:]
    # Beside 0 there is no relative size, so what is left of a cancelled sum is judged by the rest.
    size = np.where(low * high == 0, np.abs(distinct).max(initial=0) / 1000, np.abs(high))
    is_twin = (high / 2 - low / 2 <= _ROUNDING / 2 * size) & ((low % 1 > 0) | (high % 1 > 0))
    merged: dict[float, float] = {}
    for group in np.split(distinct, np.flatnonzero(~is_twin) + 1) if is_twin.any() else ():
        plainest = min(group.tolist(), key=lambda value: len(repr(value)))
        # A value typed as 1e-20 was meant, however small.
        merged |= {value: plainest for value in group.tolist() if len(repr(value)) > _TYPED}
    return values.map(lambda value: merged.get(value, value)) if merged else values


def readings(cell: Any) -> list[tuple[float, float]]:
    """Each number that a cell could show, with the size of its last digit."""
    text = cell if isinstance(cell, str) else str(cell).removesuffix(".0")
    text, found = text.removesuffix("%").strip(), []
    for mark in _marks(text):
        digits = _plain(text, mark)
        mantissa, _, exponent = digits.lower().partition("e")
        place = int(exponent[:9] or 0) - len(mantissa.partition(".")[2])
        found.append((float(digits), float(f"1e{place}")))
    return found


def _plain(text: str, mark: str) -> str:
    return re.sub(rf"[^-\deE{mark}]", "", text.replace("−", "-")).replace(",", ".")


def is_number(value: object) -> bool:
    """Whether a value that is not text is a real number, or true or false."""
    return isinstance(value, Real | np.bool_ | Decimal)


def looks_numeric(cell: Any) -> bool:
    """Whether a cell is a number under either decimal mark."""
    if isinstance(cell, str):
        return bool(_marks(cell.removesuffix("%").strip()))
    return isinstance(cell, Real) and not isinstance(cell, bool)


def _marks(text: str) -> str:
    """The decimal marks under which the text is a number."""
    return "".join(mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(text))


def _is_ambiguous(text: str) -> bool:
    return len(_marks(text)) == 2 and ("." in text or "," in text)
