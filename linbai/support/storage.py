"""Append-only JSON Lines files that survive a crash: journals and checkpoints.

A line counts once it is whole. Callers hold `locked` around reading and appending.
"""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

Record = dict[str, Any]


class DamagedFileError(ValueError):
    """A saved file is damaged, is of another kind, or comes from a newer release."""


@contextmanager
def locked(path: Path, *, wait: float = 120) -> Iterator[None]:
    """Keep other processes and threads away from ``path``."""
    if not path.parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")
    try:
        with FileLock(f"{path.resolve()}.lock", timeout=wait):
            yield
    except Timeout:
        raise ValueError(
            f"{path} is in use by another process. Try again when it is done."
        ) from None


def refuse_existing(path: Path) -> None:
    """Raise if anything has this name."""
    if os.path.lexists(path):
        raise ValueError(f"{path} already exists, and is never overwritten. Choose another name.")


def create(path: Path, records: Sequence[Record]) -> None:
    """Write a new file whole or not at all. Never overwrites."""
    refuse_existing(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        draft = Path(folder) / path.name
        draft.touch()
        append(draft, records)
        draft.rename(path)
    if os.name == "posix":  # the new name is durable only once its folder is
        folder_handle = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder_handle)
        finally:
            os.close(folder_handle)


def append(path: Path, records: Sequence[Record]) -> None:
    """Add records, in place of any torn last line, and return once they are on disk."""
    lines = "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)
    with path.open("r+b") as file:
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.seek(0)
                finished, _, last = file.read().rpartition(b"\n")
                if _is_whole(last):
                    lines = "\n" + lines
                else:
                    file.seek(len(finished) + 1)
                    file.truncate()
        file.write(lines.encode())
        file.flush()
        os.fsync(file.fileno())


def read(path: Path, kind: str, newest: int) -> tuple[list[Record], bool]:
    """The records of a file whose first has ``format`` = ``kind``, and whether its end is torn."""
    *lines, last = path.read_bytes().split(b"\n")
    if _is_whole(last):  # an editor may drop the final newline
        lines, last = [*lines, last], b""
    header = json.loads(lines[0]) if lines and _is_whole(lines[0]) else {}
    if header.get("format") != kind or type(header.get("version")) is not int:
        raise DamagedFileError(f"{path} is not a {kind}, or its line 1 is damaged.")
    if header["version"] > newest:
        raise DamagedFileError(
            f"{path} has format version {header['version']}, newer than this release's {newest}. "
            "Upgrade linbai to open it."
        )
    records = [_parse(line) for line in lines]
    if None in records:
        raise damaged(path, records.index(None) + 1, "it is not a complete record")
    return records, bool(last.strip())


def damaged(path: Path, line: int, cause: str) -> DamagedFileError:
    """The error for a bad line."""
    return DamagedFileError(
        f"{path} is damaged at line {line}: {cause}. Nothing was changed. Restore it from a copy, "
        "or copy the lines before that one to a new file and go on from there."
    )


def _parse(line: bytes) -> Any:
    try:
        record = json.loads(line)
    except ValueError:
        return None
    return record if isinstance(record, dict) else None


def _is_whole(line: bytes) -> bool:
    return _parse(line) is not None
