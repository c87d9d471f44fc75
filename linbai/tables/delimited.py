"""Rows of raw cells from delimited text."""

import codecs
import csv
import io
import logging
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from linbai.tables.cells import Rows, clean

_REMEMBERED = 10_000  # cells; labels repeat, and then share one string
_SEPARATORS = ",;\t| "
# After any byte-order mark, the first that fits. Statistical detectors garble short files.
_USUAL_ENCODINGS = ["utf-8", "cp1252"]

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # a loss is reported as an error


def splittings(path: Path, content: bytes, encoding: str | None) -> tuple[dict[str, Rows], str]:
    """A text file's rows under each separator, and a sentence on any encoding but UTF-8."""
    from bs4.dammit import UnicodeDammit  # only commands that read a file wait for it

    allowed = [encoding] if encoding else _USUAL_ENCODINGS
    found = UnicodeDammit(content, user_encodings=allowed)
    decoded = found.unicode_markup or ""
    if "\0" in decoded or (decoded and len(found.tried_encodings) > len(allowed)):
        raise ValueError(
            f"{path} is not text that can be read as {' or '.join(allowed)} without loss. Name its "
            "encoding (such as --encoding cp932 for Japanese, or cp1251 for Cyrillic), or save it "
            "as CSV (UTF-8) or .xlsx."
        )
    cleaned = lru_cache(_REMEMBERED)(clean)

    def rows(separator: str) -> Rows:
        reader = csv.reader(
            io.StringIO(decoded, newline=None), delimiter=separator, skipinitialspace=True
        )
        try:
            for row in reader:
                yield list(map(cleaned, row))
        except csv.Error as error:
            raise ValueError(
                f"{path}, line {reader.line_num}: {error}. Is a quote left open?"
            ) from None

    used, remark = codecs.lookup(found.original_encoding or "utf-8").name, ""
    if not used.startswith("utf-8"):
        remark = f"{path} is read as {used}."
    if used == "cp1252" and not encoding:
        remark += " If its labels look garbled, give another, as in --encoding cp1251."
    return {separator: rows(separator) for separator in _SEPARATORS}, remark


def has_row_names(header: list[Any], rows: list[list[Any]], separator: str) -> bool:
    """Whether each row starts with a number of its own that the header omits, as R writes them."""
    body = [row for row in rows if any(row)]
    return (
        all(len(row) == len(header) + 1 and row[0].isdigit() for row in body)
        and len({row[0] for row in body}) == len(body)
        and any(row[-1] for row in body)
        # Otherwise the extra cell could be the tail of a decimal comma.
        and (separator != "," or any(re.fullmatch(r"-?\d*\.\d+", c) for row in body for c in row))
    )


def misalignment(row: list[Any], width: int, usual: int, separator: str) -> str | None:
    """Why a row of delimited text may not line up with its header, if there is a reason."""
    if len(row) == width and "\n" not in "".join(row):
        return None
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
            "(such as a decimal comma) must be in quotes, and a column of row names needs a header."
        )
    if separator == " " and 1 < len(row) < min(width, usual):
        return (
            "it has too few cells, and with spaces as the separator it is unclear which is blank."
        )
    return None
