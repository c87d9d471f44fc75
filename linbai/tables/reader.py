"""Find a table in a file: its separator, its header and its rows. Cells are not yet interpreted."""

import statistics
import unicodedata
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from designs import MAX_ROWS
from linbai.tables import formats

Source: TypeAlias = pd.DataFrame | str | PathLike[str]

_HEADER_WITHIN = 100  # rows


@dataclass(frozen=True, eq=False)
class Table:
    """Raw cells under their headers: stripped text, numbers, or "" for a blank.

    The index holds each row's name for messages: its number as a spreadsheet shows it.
    """

    name: str
    cells: pd.DataFrame
    separator: str | None = None  # "" for a workbook, and None for a DataFrame
    used: tuple[str, ...] = ()

    def find(self, column: str) -> int | None:
        """The position of a column, whatever its letter case or spacing."""
        headers = [str(header) for header in self.cells.columns]
        exact = [at for at, header in enumerate(headers) if header == column]
        found = exact or [at for at, header in enumerate(headers) if _key(header) == _key(column)]
        if len(found) > 1:
            raise ValueError(
                f"{self.name} has {len(found)} columns named {column!r} (columns "
                f"{' and '.join(str(at + 1) for at in found)}). Rename all but one."
            )
        return found[0] if found else None

    def column(self, column: str) -> pd.Series:
        """A column's cells."""
        position = self.find(column)
        if position is None:
            raise _unknown_columns(self.name, [column], self.cells.columns)
        return self.cells.iloc[:, position].rename(column)

    def error(self, row: Any, column: Any, cause: str) -> ValueError:
        """The error for one cell."""
        return ValueError(f"{self.name}, row {row}, column {column!r}: {cause}")


def read_table(source: Source, columns: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read a DataFrame, a delimited file or an .xlsx workbook.

    The header is the first row that, under some separator, holds all of ``columns``.
    """
    if isinstance(source, pd.DataFrame):
        _check_rows("The table", len(source))
        cells = source.apply(_clean_column) if len(source) else source
        table = Table("The table", cells.rename(columns=lambda header: str(header).strip()))
    elif isinstance(source, str | PathLike):
        table = _read_file(Path(source), columns, optional)
    else:
        raise ValueError(
            f"table must be a DataFrame or a file's path, not a {type(source).__name__}."
        )

    missing = [column for column in columns if table.find(column) is None]
    if missing:
        raise _unknown_columns(table.name, missing, table.cells.columns)
    used = [table.column(name) for name in [*columns, *optional] if table.find(name) is not None]
    filled = pd.concat(used, axis=1).astype(object) != ""
    # In a file, a row with nothing in the columns used is a note; in a wide table it may be a run.
    others = (table.cells.astype(object) != "").sum(axis=1).to_numpy()
    cells = table.cells[filled.any(axis=1).to_numpy() | (others > 1)]
    if cells.empty:
        raise ValueError(f"{table.name} has no rows under its header.")
    return Table(table.name, cells, table.separator, tuple(str(column.name) for column in used))


def _read_file(path: Path, columns: Sequence[str], optional: Sequence[str]) -> Table:
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    workbook = zipfile.is_zipfile(path)
    readings = formats.sheets(path) if workbook else formats.splittings(path)

    wanted, desired = {_key(name) for name in columns}, {_key(name) for name in optional}
    matches, nearest = [], (0, 0, [""])
    for label, rows in readings.items():
        top = list(islice(rows, _HEADER_WITHIN))
        for at, row in enumerate(top):
            keys = {_key(cell) for cell in row} - {""}
            if wanted <= keys:
                matches.append((len(desired & keys), len(keys), label, top, at))
                break
            if label != " " or len(wanted & keys) > 1:
                nearest = max(
                    nearest, (len(wanted & keys), len(keys), row), key=lambda near: near[:2]
                )
    if not matches:
        present = nearest[2]
        missing = [name for name in columns if _key(name) not in {_key(cell) for cell in present}]
        raise _unknown_columns(str(path), missing, present)
    if workbook and len(matches) > 1:
        raise ValueError(
            f"{path} has these columns on several sheets "
            f"({', '.join(match[2] for match in matches)}). "
            "Save the sheet that you mean as a file of its own."
        )
    # Spaces separate only where nothing else does, and a title may happen to name every column.
    *_, label, top, at = max(
        matches, key=lambda match: (match[2] != " ", match[0], match[1], match[2] != ",")
    )
    return _under_header(
        str(path),
        top[at],
        at + 1,
        [*top[at + 1 :], *islice(readings[label], MAX_ROWS + 1)],
        "" if workbook else label,
    )


def _under_header(
    name: str, header: list[Any], header_row: int, rows: list[list[Any]], separator: str
) -> Table:
    _check_rows(name, len(rows))
    width, body = len(header), {}
    usual = statistics.mode([width, *(len(row) for row in rows if row)])
    for number, row in enumerate(rows, start=header_row + 1):
        if separator and (cause := formats.misalignment(row, width, usual, separator)):
            raise ValueError(f"{name}, row {number}: {cause}")
        if any(cell != "" for cell in row) and row[:width] != header:  # joined files repeat it
            body[number] = (row + [""] * width)[:width]
    return Table(
        name,
        pd.DataFrame(
            list(body.values()), index=list(body), columns=list(map(str, header)), dtype=object
        ),
        separator,
    )


def _clean_column(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column if "" in column.cat.categories else column.cat.add_categories("").fillna("")
    return column.astype(object).map(formats.clean).astype(object)


def _unknown_columns(name: str, missing: Sequence[str], headers: Iterable[Any]) -> ValueError:
    present = [str(header) for header in headers if str(header)]
    if not present:
        return ValueError(f"{name} is empty: it needs a header row with {', '.join(missing)}.")
    message = (
        f"{name} has no column {' or '.join(map(repr, missing))}. "
        f"Its columns are: {', '.join(header[:60] for header in present[:60])}."
    )
    awkward = [header for header in present if not header.replace(".", "_").isidentifier()]
    if awkward:
        example = next((h for h in awkward if any(_key(m) in _key(h) for m in missing)), awkward[0])
        message += f" In a formula, put a name with spaces or units in backticks: `{example[:60]}`."
    return ValueError(message)


def _check_rows(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{name} has more rows than the size limit of {MAX_ROWS:,}.")


def _key(header: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(header)).split()).casefold()
