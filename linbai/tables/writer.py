"""Write a table that a spreadsheet opens with every label as text."""

import io
from os import PathLike
from pathlib import Path

import pandas as pd

from linbai.support import storage, text


def checked_table_path(path: str | PathLike[str]) -> Path:
    """A path that `write_table` can write."""
    path = Path(path)
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise ValueError(f"{path} must end in .csv or .xlsx.")
    if not path.parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")
    return path


def write_table(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write .xlsx if the name says so, and CSV otherwise."""
    if Path(path).suffix.lower() != ".xlsx":
        content = text.csv(_whole_columns_as_integers(frame))
        # Without a byte-order mark, Excel misreads anything beyond ASCII.
        storage.write_text(path, content, encoding="utf-8" if content.isascii() else "utf-8-sig")
        return

    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook()
    rows = [frame.columns, *frame.astype(object).itertuples(index=False)]
    for number, row in enumerate(rows, start=1):
        for column, value in enumerate(row, start=1):
            cell = book.active.cell(number, column)
            if isinstance(value, str):
                cell.value = ILLEGAL_CHARACTERS_RE.sub(" ", value)
                cell.data_type, cell.quotePrefix = "s", True
            elif not pd.isna(value):
                cell.value = value
    with storage.whole_or_nothing(path) as draft:
        book.save(packed := io.BytesIO())
        draft.write_bytes(packed.getvalue())


def _whole_columns_as_integers(frame: pd.DataFrame) -> pd.DataFrame:
    """Show 230 as it was typed. Mixed columns keep 980.0, which tells 1.125 from 1,125."""
    floats = frame.select_dtypes(float)
    whole = ((floats == floats.round()) & (floats.abs() < 2**53)).all()
    return frame.astype(dict.fromkeys(floats.columns[whole], "int64"))
