"""Find a table in a file: its separator or sheet, its header and its rows."""

import codecs
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from designs import MAX_ROWS
from linbai.tables import delimited, workbook
from linbai.tables.cells import (
    Flagged,
    Table,
    clean,
    file_bytes,
    key,
    spellings,
    unknown_columns,
)
from linbai.tables.workbook import Sheet

Source: TypeAlias = pd.DataFrame | str | PathLike[str]

_CODE_FENCE = ["```"]  # the last row of a table that was copied from Markdown
_HEADER_WITHIN = 100  # rows
_MOST_CELLS = 100_000_000  # as many as the largest file could fill; one stray cell can imply more


def read_table(
    source: Source,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a DataFrame, a delimited file or an .xlsx workbook.

    The header is the first row that, under some separator, holds all of ``columns``.
    """
    if isinstance(source, pd.DataFrame):
        _refuse_sheet("this is a DataFrame", sheet)
        _check_size("The table", *source.shape)
        cells = source.apply(_clean_column) if source.size else source
        table = Table("The table", cells.rename(columns=lambda header: str(header).strip()))
    elif isinstance(source, str | PathLike):
        table = _read_file(Path(source), columns, optional, sheet, _checked_encoding(encoding))
    else:
        raise ValueError(
            f"table must be a DataFrame or a file's path, not a {type(source).__name__}."
        )

    missing = [column for column in columns if table.find(column) is None]
    if missing:
        raise unknown_columns(table.name, missing, table.cells.columns)
    used = {name: at for name in [*columns, *optional] if (at := table.find(name)) is not None}
    filled = (table.cells.astype(object) != "").to_numpy()
    # In a file, a row with nothing in the columns used is a note; in a wide table it may be a run.
    is_run = filled[:, list(used.values()) or slice(None)].any(axis=1) | (filled.sum(axis=1) > 1)
    if not is_run.any():
        raise ValueError(f"{table.name} has no rows under its header.")
    notes = int((filled.any(axis=1) & ~is_run).sum())
    return replace(
        table, cells=table.cells[is_run], used=tuple(used), skipped=table.skipped + notes
    )


def _read_file(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str],
    sheet: str | int | None,
    encoding: str | None,
) -> Table:
    content = file_bytes(path)
    is_workbook = content.startswith(b"PK\x03\x04") or zipfile.is_zipfile(path)
    sheets, remark = {}, ""
    if is_workbook:
        sheets = _chosen(path, workbook.sheets(path, content), sheet)
        readings = {title: own.rows for title, own in sheets.items()}
    else:
        _refuse_sheet(f"{path} is text", sheet)
        readings, remark = delimited.splittings(path, content, encoding)
    del content  # it may be 100 MB

    wanted, desired = {key(name) for name in columns}, {key(name) for name in optional}
    matches, nearest = {}, (0, 0, [""])
    for label, rows in readings.items():
        top = list(islice(rows, _HEADER_WITHIN))
        widths = [len({key(cell) for cell in row} - {""}) for row in top]
        for at, row in enumerate(top):
            keys = set().union(*map(spellings, row))
            # With no column to look for, the header is the first of the fullest rows.
            if wanted <= keys and (wanted or widths[at] == max(widths)):
                # Spaces separate only where nothing else does, and a title may name every column.
                is_sound = label != " " and (bool(wanted) or widths[at] > 1)
                merit = is_sound, len(desired & keys), widths[at], label != ","
                matches[label] = merit, top, at
                break
            if label != " " or len(wanted & keys) > 1:
                candidate = len(wanted & keys), widths[at], row
                nearest = max(nearest, candidate, key=lambda near: near[:2])
    if not matches and not is_workbook and path.suffix.lower() == ".xlsx":
        raise workbook.unreadable(path)
    if not matches:
        present = set().union(*map(spellings, nearest[2]))
        missing = [name for name in columns if key(name) not in present]
        raise unknown_columns(str(path), missing, nearest[2])
    if is_workbook and len(matches) > 1:
        raise ValueError(
            f"{path} has these columns on several sheets "
            f"({', '.join(matches)}). Choose one with sheet= (--sheet) or, "
            "for candidates and targets, save it as a file of its own."
        )
    label = max(matches, key=lambda label: matches[label][0])
    _, top, at = matches[label]
    body = [*top[at + 1 :], *islice(readings[label], MAX_ROWS + 1)]
    table = _under_header(str(path), top[at], at + 1, body, "" if is_workbook else label)
    if is_workbook:
        table.doubts.extend(
            workbook.hidden_doubts(str(path), label, sheets[label], table.cells.index)
        )
    return replace(table, remarks=(remark,) if remark else ())


def _under_header(
    name: str, header: list[Any], header_row: int, rows: list[list[Any]], separator: str
) -> Table:
    if not separator:  # a sheet's header ends at its last name, though its columns may go on
        widest = max((len(row) for row in rows[:_HEADER_WITHIN]), default=0)
        header = [str(cell) for cell in header] + [""] * min(widest - len(header), _HEADER_WITHIN)
    elif delimited.has_row_names(header, rows, separator):
        header = ["", *header]
    _check_size(name, len(rows), len(header))
    width, body, flags, repeats = len(header), {}, dict[tuple[int, bool], Any](), 0
    usual = Counter([width, *(len(row) for row in rows if row)]).most_common(1)[0][0]
    for number, row in enumerate(rows, start=header_row + 1):
        if separator and (cause := delimited.misalignment(row, width, usual, separator)):
            raise ValueError(f"{name}, row {number}: {cause}")
        if row.count("") == len(row) or row == _CODE_FENCE:
            continue
        row = (row + [""] * width)[:width]
        flagged = {} if separator else {at: c for at, c in enumerate(row) if isinstance(c, Flagged)}
        for at, cell in flagged.items():
            row[at] = cell.value
        if row == header or (
            flagged and all(cell in (name, "") for cell, name in zip(row, header, strict=True))
        ):
            repeats += 1  # joined files repeat the header, and a merged one runs on
            continue
        body[number] = row
        for at, cell in flagged.items():
            flags.setdefault((at, cell.merged), number)
    cells = pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype=object)
    return Table(name, cells, separator, skipped=repeats, flags=flags)


def _chosen(path: Path, sheets: dict[str, Sheet], sheet: str | int | None) -> dict[str, Sheet]:
    """The sheet of this name or, failing that, of this number from 1; all of them for None.

    Hidden sheets are numbered last, since people count the tabs that they see.
    """
    if sheet is None:
        return sheets
    ordered = sorted(sheets, key=lambda title: sheets[title].is_hidden)
    numbered = {str(number): title for number, title in enumerate(ordered, start=1)}
    titles = numbered | {key(title): title for title in sheets if isinstance(sheet, str)}
    if key(sheet) not in titles:
        raise ValueError(f"{path} has no sheet {sheet!r}. Its sheets are: {', '.join(sheets)}.")
    return {titles[key(sheet)]: sheets[titles[key(sheet)]]}


def _refuse_sheet(what: str, sheet: str | int | None) -> None:
    if sheet is not None:
        raise ValueError(f"sheet (--sheet) applies only to a workbook, and {what}. Leave it out.")


def _checked_encoding(encoding: str | None) -> str | None:
    try:
        return None if encoding is None else codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError):
        raise ValueError(
            f"There is no encoding {encoding!r}. Give a name such as utf-8, cp1252 or cp932."
        ) from None


def _clean_column(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column if "" in column.cat.categories else column.cat.add_categories("").fillna("")
    if column.dtype.kind in "if" and isinstance(column.dtype, np.dtype) and not column.hasnans:
        return column
    return column.astype(object).map(clean).astype(object)


def _check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{name} has more rows than the size limit of {MAX_ROWS:,}.")
    if rows * columns > _MOST_CELLS:
        raise ValueError(
            f"{name} has {rows:,} rows of {columns:,} columns, past the size limit of "
            f"{_MOST_CELLS:,} cells. Keep only the columns and rows that you need."
        )
