"""Rows of raw cells, from delimited text or from a workbook."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from bs4.dammit import UnicodeDammit

Rows = Iterator[list[Any]]

MAX_FILE_BYTES = 100_000_000
_SEPARATORS = ",;\t| "


def splittings(path: Path) -> dict[str, Rows]:
    """A text file's rows under each separator."""
    _check_bytes(path, path.stat().st_size)
    # A byte-order mark, else the first that fits. Statistical detectors garble short files.
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if decoded is None or "\0" in decoded:
        raise ValueError(
            f"{path} is not text that linbai can read. Save it as CSV (UTF-8) or .xlsx."
        )

    def rows(separator: str) -> Rows:
        reader = csv.reader(
            io.StringIO(decoded, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            for row in reader:
                yield [clean(cell) for cell in row]
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {reader.line_num}: {error}. Is a quote left open?"
            ) from None

    return {separator: rows(separator) for separator in _SEPARATORS}


def misalignment(row: list[Any], width: int, usual: int, separator: str) -> str | None:
    """Why a row of delimited text may not line up with its header, if there is a reason."""
    if any(cell.partition("\n")[2].count(separator) >= max(width - 1, 1) for cell in row):
        return "a quote is opened and not closed, so it swallows the rows after it."
    split_number = (
        separator == ","
        and len(row) > usual == width
        and row[width - 1]
        and re.search(r"(^|,)-?\d+,\d+,", ",".join(row))
    )
    if any(row[width:]) or split_number:
        return (
            f"it has {len(row)} cells, but the header has {width}. A cell that holds the separator "
            "(such as a decimal comma) must be in quotes."
        )
    if separator == " " and 1 < len(row) < min(width, usual):
        return (
            "it has too few cells, and with spaces as the separator it is unclear which is blank."
        )
    return None


def sheets(path: Path) -> dict[str, Rows]:
    """Each sheet's rows."""
    import openpyxl

    faults = (KeyError, OSError, ValueError, SyntaxError, zipfile.BadZipFile)
    unreadable = ValueError(
        f"{path} is not a whole .xlsx workbook. Save it again, as .xlsx or CSV."
    )
    with zipfile.ZipFile(path) as archive:
        _check_bytes(path, sum(member.file_size for member in archive.infolist()))
    try:
        computed, typed = (
            openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=values)
            for values in (True, False)
        )
    except faults:
        raise unreadable from None

    def rows(*versions: Any) -> Rows:
        for sheet in versions:
            sheet.reset_dimensions()  # some programs write a wrong size, which would drop rows
        try:
            for pair in zip(*(sheet.iter_rows() for sheet in versions), strict=True):
                yield [clean(_as_shown(*cells)) for cells in zip(*pair, strict=True)]
        except faults:
            raise unreadable from None

    return {sheet.title: rows(sheet, typed[sheet.title]) for sheet in computed.worksheets}


def clean(cell: Any) -> Any:
    """Text without stray spaces, and "" for any kind of blank."""
    if isinstance(cell, str):
        text = unicodedata.normalize("NFC", cell).strip().strip("\ufeff")
        # The apostrophe that keeps a label from running as a formula is no part of it.
        return text[1:] if text[:1] == "'" and text[1:2] in tuple("=+-@") else text
    return "" if pd.isna(cell) is True else cell


def _as_shown(computed: Any, typed: Any) -> Any:
    """What the same cell would be in CSV. A formula that was never computed stays as its text."""
    if computed.value is None:
        return typed.value if computed.data_type == "n" else None
    if computed.data_type == "n" and computed.number_format.endswith("%"):
        return f"{100 * computed.value:.15g}%"
    if isinstance(computed.value, int) and re.fullmatch("00+", computed.number_format):
        return f"{computed.value:0{len(computed.number_format)}d}"
    return computed.value


def _check_bytes(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} holds {size / 1e6:,.0f} MB, past the size limit of "
            f"{MAX_FILE_BYTES / 1e6:.0f} MB. Keep only the columns and rows that you need."
        )
