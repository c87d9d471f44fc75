"""Rows of raw cells from an .xlsx workbook, as its sheets show them."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from linbai.support.text import listed
from linbai.tables.cells import Flagged, Rows, check_bytes, clean

# openpyxl's streaming reader leaves out merged and hidden cells, and takes a missing flag as set.
_MERGED = re.compile(rb"""mergeCell\s[^>]*?ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_HIDDEN_ROW = re.compile(rb"""[<:]row(?=[^>]*\shidden=["'](?:1|true))[^>]*?\sr=["'](\d+)""")
_NEEDS_COMPUTING = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
# In a number format: quoted or escaped text, padding, and colours or conditions.
_LITERAL = re.compile(r'"[^"]*"|\\.')
_UNSEEN = re.compile(r"[_*].|\[[^]]*]")


class Sheet(NamedTuple):
    """Its rows, and what a spreadsheet program would not show of it."""

    rows: Rows
    is_hidden: bool
    hidden_rows: Callable[[], list[int]]


def sheets(path: Path, content: bytes) -> dict[str, Sheet]:
    """By their titles."""
    import openpyxl

    with _unreadable_on_failure(path):
        archive = zipfile.ZipFile(io.BytesIO(content))
    check_bytes(path, sum(member.file_size for member in archive.infolist()))
    with _unreadable_on_failure(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of styles and extensions, which are not read
        computed, typed = (
            openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=values)
            for values in (True, False)
        )
        settings = [name for name in archive.namelist() if name.endswith("workbook.xml")]
        placeholders = any(_NEEDS_COMPUTING.search(archive.read(name)) for name in settings)

    def rows(*versions: Any) -> Rows:
        with _unreadable_on_failure(path):
            for sheet in versions:
                sheet.reset_dimensions()  # some programs write a wrong size, which would drop rows
            pairs = (zip(*pair, strict=True) for pair in zip(*versions, strict=True))
            shown = (
                [_as_shown(value, typed, placeholders) for value, typed in row] for row in pairs
            )
            yield from _unmerged(shown, archive.read(versions[0]._worksheet_path))

    def hidden_rows(sheet: Any) -> list[int]:
        return list(map(int, _HIDDEN_ROW.findall(archive.read(sheet._worksheet_path))))

    return {
        own.title: Sheet(
            rows(own, typed[own.title]), own.sheet_state != "visible", partial(hidden_rows, own)
        )
        for own in computed.worksheets
    }


def hidden_doubts(name: str, title: str, sheet: Sheet, used: pd.Index) -> list[str]:
    """For a table from this sheet, which has the rows with the numbers ``used``."""
    doubts = []
    if sheet.is_hidden:
        doubts.append(
            f"{name}: the sheet {title!r} is hidden, and it is the one that was read. To choose "
            "another, give sheet= (--sheet)."
        )
    if rows := used.intersection(sheet.hidden_rows()).tolist():
        doubts.append(
            f"{name} has hidden rows, and they are used like the rest: "
            f"row{'s' * (len(rows) > 1)} {listed(list(map(str, rows)))}. To leave them out, delete "
            "them, or copy the rows that show to a new sheet."
        )
    return doubts


def unreadable(path: Path) -> ValueError:
    """The error for a damaged workbook."""
    return ValueError(f"{path} is not a whole .xlsx workbook. Save it again, as .xlsx or CSV.")


@contextmanager
def _unreadable_on_failure(path: Path) -> Iterator[None]:
    """Damage can surface as almost any error, from the archive, the XML or openpyxl."""
    try:
        yield
    except Exception as error:
        raise unreadable(path) from error


def _unmerged(rows: Rows, xml: bytes) -> Rows:
    """A cell merged downwards shows its value beside every row that it spans."""
    from openpyxl.utils import range_boundaries

    starting: dict[int, list[tuple[int, int]]] = {}
    for reference in _MERGED.findall(xml):
        column, first, _, last = range_boundaries(reference.decode())
        starting.setdefault(first, []).append((column - 1, last))
    spanning: dict[int, tuple[int, Any]] = {}
    for number, row in enumerate(rows, start=1):
        spanning = {column: span for column, span in spanning.items() if span[0] >= number}
        for column, (_, value) in spanning.items():
            row += [""] * (column + 1 - len(row))
            row[column] = Flagged(value, merged=True)
        for column, last in starting.get(number, ()):
            if column < len(row) and row[column] != "":
                spanning[column] = (last, row[column])
        yield row


def _as_shown(computed: Any, typed: Any, placeholders: bool) -> Any:
    """What the same cell would be in CSV.

    A program that writes formulas without computing them leaves no value, or leaves 0 and asks for
    the workbook to be computed when it is opened: those are ``placeholders``.
    """
    value, is_number = computed.value, computed.data_type == "n"
    if typed.data_type == "f" and is_number and (value is None or (placeholders and value == 0)):
        return Flagged(getattr(typed.value, "text", typed.value), merged=False)
    if value is None or not is_number:
        return clean(value)
    shown = _UNSEEN.sub("", computed.number_format)
    if "%" in shown:  # it multiplies by 100 unless it is quoted or escaped
        return f"{(100 if '%' in _LITERAL.sub('', shown) else 1) * value:.15g}%"
    if isinstance(value, int) and re.fullmatch("00+", shown):
        return f"{value:0{len(shown)}d}"
    return value
