"""Raw cells under their headers, before any is interpreted."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

Rows = Iterator[list[Any]]

MAX_FILE_BYTES = 100_000_000


@dataclass(frozen=True)
class Flagged:
    """A workbook's cell that is not quite what it seems."""

    value: Any
    merged: bool  # a copy of the merged cell above it; if not, a formula that was never computed

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True, eq=False)
class Table:
    """Stripped text, numbers, or "" for a blank.

    The index holds each row's name for messages: its number as a spreadsheet shows it.
    """

    name: str
    cells: pd.DataFrame
    separator: str | None = None  # "" for a workbook, and None for a DataFrame
    used: tuple[str, ...] = ()
    skipped: int = 0  # notes and repeated headers
    flags: dict[tuple[int, bool], Any] = field(default_factory=dict)  # (column, merged): first row
    doubts: list[str] = field(default_factory=list)  # what reading it gave cause to warn of
    remarks: tuple[str, ...] = ()  # how it was read, where that is not the usual way

    def find(self, column: str) -> int | None:
        """The position of a column, whatever its letter case or spacing, or as R would name it."""
        exact, by_key, by_spelling = self._positions
        for found in (exact.get(column), by_key.get(key(column)), by_spelling.get(key(column))):
            if found and len(found) > 1:
                raise ValueError(
                    f"{self.name} has {len(found)} columns named {column!r} (columns "
                    f"{' and '.join(str(at + 1) for at in found)}). Rename all but one or, if the "
                    "table is wide and they are replicates, give each a row of its own."
                )
            if found:
                return found[0]
        return None

    @cached_property
    def _positions(self) -> tuple[dict[str, list[int]], ...]:
        """Where each header is: as it stands, by its key, and by each of its spellings."""
        found: tuple[dict[str, list[int]], ...] = ({}, {}, {})
        for at, header in enumerate(map(str, self.cells.columns)):
            forms = [header], [key(header)], spellings(header)
            for places, names in zip(found, forms, strict=True):
                for name in names:
                    places.setdefault(name, []).append(at)
        return found

    def column(self, column: str, *, one_per_row: bool = False) -> pd.Series:
        """A column's cells. With ``one_per_row``, as for outcomes, a merged cell is refused."""
        position = self.find(column)
        if position is None:
            raise unknown_columns(self.name, [column], self.cells.columns)
        if (row := self.flags.get((position, False))) is not None:
            raise self.error(
                row,
                column,
                f"{self.cells.iloc[:, position][row]!r} is a formula that was never computed. Open "
                "the workbook in a spreadsheet program, and save it again.",
            )
        if one_per_row and (row := self.flags.get((position, True))) is not None:
            raise self.error(
                row,
                column,
                "this cell is merged with the one above, so one result would count as several "
                "runs. Unmerge it, and keep a row for each result.",
            )
        return self.cells.iloc[:, position].rename(column)

    def error(self, row: Any, column: Any, cause: str) -> ValueError:
        """The error for one cell."""
        return ValueError(f"{self.name}, row {row}, column {column!r}: {cause}")


def clean(cell: Any) -> Any:
    """Text without stray spaces, and "" for any kind of blank."""
    if isinstance(cell, str):
        text = unicodedata.normalize("NFC", cell).strip().strip("\ufeff")
        # The apostrophe that keeps a label from running as a formula is no part of it.
        return text[1:] if text[:1] == "'" and text[1:2] in tuple("=+-@") else text
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, Decimal):
        return float(cell)
    return cell if isinstance(cell, Hashable) else str(cell)


def key(header: Any) -> str:
    """A header, apart from its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(header)).split()).casefold()


def spellings(header: Any) -> set[str]:
    """The keys that name a header: its own, and R's, for which "Dose (mg)" is Dose..mg."""
    own = key(header)
    dotted = re.sub(r"[^\w.]", ".", own)
    return {own, dotted if own[0].isalpha() else f"x{dotted}"} if own else set()


def is_unnamed(header: Any) -> bool:
    """Whether a header is blank, or is what pandas puts in place of a blank."""
    return bool(re.fullmatch(r"|Unnamed: \d+", str(header)))


def quoted(name: str) -> str:
    """A column's name as a formula needs it."""
    return name if name.replace(".", "_").isidentifier() else f"`{name}`"


def unknown_columns(name: str, missing: Sequence[str], headers: Iterable[Any]) -> ValueError:
    """The error for columns that a table lacks."""
    present = [str(header) for header in headers if str(header)]
    if not present:
        return ValueError(f"{name} is empty: it needs a header row with {', '.join(missing)}.")
    message = (
        f"{name} has no column {' or '.join(map(repr, missing))}. "
        f"Its columns are: {', '.join(header[:60] for header in present[:60])}."
    )
    if "pi" in missing:
        message += " For the number, write np.pi."
    awkward = [header for header in present if quoted(header) != header]
    if awkward:
        example = next((h for h in awkward if any(key(m) in key(h) for m in missing)), awkward[0])
        message += f" In a formula, put a name with spaces or units in backticks: `{example[:60]}`."
    return ValueError(message)


def file_bytes(path: Path) -> bytes:
    """The content of a file that exists, and is within the size limit."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    check_bytes(path, path.stat().st_size)
    return path.read_bytes()


def check_bytes(path: Path, size: int) -> None:
    """Refuse a file past the size limit."""
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"{path} holds {size / 1e6:,.0f} MB, past the size limit of "
            f"{MAX_FILE_BYTES / 1e6:.0f} MB. Keep only the columns and rows that you need."
        )
