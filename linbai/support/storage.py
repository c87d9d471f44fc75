"""Files that survive a crash or a full disk: whole ones, and append-only JSON Lines.

A line counts once it is whole. Callers hold `locked` around reading and appending.
"""

import json
import os
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import lock_descriptor

Record = dict[str, Any]

_ENDING = 256  # bytes, which take in the last line's checksum
_DRAFT, _ABANDONED = ".linbai-draft-", 3600  # how its name starts, and its age in seconds
_LOCKED: dict[tuple[int, Any], None] = {}  # each thread's open files that have a lock


class Mark(NamedTuple):
    """Enough of a file to tell that it has only grown since, without reading it again."""

    inode: int
    size: int
    times: tuple[int, int]
    ending: bytes


class DamagedFileError(ValueError):
    """A saved file is damaged, is of another kind, or comes from a newer release."""


@contextmanager
def locked(path: Path, *, wait: float = 120) -> Iterator[None]:
    """Keep other processes and threads away from a file, for as long as this lasts.

    The lock is on the file itself, so anyone who may open that can take it. On Windows a lock
    would stop its own holder's reading, so there it is on a file beside it.
    """
    if os.name == "nt":
        if not can_write(path := Path(f"{path.resolve()}.lock")):
            yield  # a read-only folder can still be read
            return
        path.touch()
    deadline = time.monotonic() + wait
    with path.open("r+b" if can_write(path) else "rb", buffering=0) as file:
        # NFS refuses the lock to one who can only read, and who can do no harm without it.
        with _naming(path) if file.writable() else suppress(OSError):
            while not lock_descriptor(file.fileno(), blocking=False):
                if time.monotonic() > deadline:
                    raise ValueError(
                        f"{path} is in use by another process. Try again when it is done."
                    )
                time.sleep(0.02)
        _LOCKED[threading.get_ident(), file] = None
        try:
            yield
        finally:
            del _LOCKED[threading.get_ident(), file]


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[Any]:
    """The file at its start. On an SMB mount, one that is locked can be used only through the
    descriptor that has the lock.
    """
    for thread, file in list(_LOCKED):
        is_ours = thread == threading.get_ident() and (mode == "rb" or file.writable())
        if is_ours and os.path.samestat(os.fstat(file.fileno()), path.stat()):
            file.seek(0)
            yield file
            return
    with path.open(mode, buffering=0) as file:
        yield file


def can_write(path: Path) -> bool:
    """Whether this user may change the file or, if there is none, make it."""
    effective = os.access in os.supports_effective_ids
    return os.access(path if path.exists() else path.parent, os.W_OK, effective_ids=effective)


def refuse_existing(path: Path) -> None:
    """Raise if anything has this name."""
    if os.path.lexists(path):
        raise ValueError(f"{path} already exists, and is never overwritten. Choose another name.")


@contextmanager
def whole_or_nothing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write, which takes the place of ``path`` only once it is complete."""
    target = Path(path).resolve()
    with _naming(Path(path)):
        if target.exists() and not (target.is_file() and can_write(target.parent)):
            yield target  # such as a device, which no draft can replace
            return
        _remove_abandoned_drafts(target.parent)
        # Made like any file in that folder, so that it has the same permissions.
        draft = target.with_name(f"{_DRAFT}{secrets.token_hex(8)}{Path(path).suffix}")
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    """Those of commands that were killed."""
    for draft in folder.glob(f"{_DRAFT}*"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _ABANDONED:
                draft.unlink()


def write_text(path: str | os.PathLike[str], content: str, encoding: str = "utf-8") -> None:
    """Write a text file whole or not at all."""
    with whole_or_nothing(path) as draft:
        draft.write_text(content, encoding=encoding)


def create(path: Path, records: Sequence[Record]) -> None:
    """Write a new file whole or not at all. Never overwrites."""
    if not path.parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")
    refuse_existing(path)
    with whole_or_nothing(path) as draft:
        draft.touch()
        append(draft, records)
        path.touch(exist_ok=False)  # of two processes that have come this far, one is refused
    if os.name == "posix":  # the new name is durable only once its folder is
        folder_handle = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder_handle)
        finally:
            os.close(folder_handle)


def append(path: Path, records: Sequence[Record]) -> None:
    """Add records, in place of any torn last line, and return once they are on disk."""
    lines = "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)
    with _naming(path), _opened(path, "r+b") as file:
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.seek(0)
                finished, _, last = file.read().rpartition(b"\n")
                if _parse(last) is not None:
                    lines = "\n" + lines
                else:
                    file.seek(len(finished) + 1)
                    file.truncate()
        end, unwritten = file.tell(), lines.encode()
        try:
            while unwritten:
                unwritten = unwritten[file.write(unwritten) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(end)
            raise


def read(path: Path, kind: str, newest: int) -> tuple[dict[int, Record], bool]:
    """The records of a file whose first has ``format`` = ``kind``, and whether its end is torn.

    They are keyed by line number. Blank lines, which an editor may add, are passed over.
    """
    with _opened(path, "rb") as file:
        *lines, last = file.read().split(b"\n")
    if _parse(last) is not None:  # an editor may also drop the final newline
        lines, last = [*lines, last], b""
    header = (_parse(lines[0]) if lines else None) or {}
    if header.get("format") != kind or type(header.get("version")) is not int:
        raise DamagedFileError(f"{path} is not a {kind}, or its line 1 is damaged.")
    if header["version"] > newest:
        raise DamagedFileError(
            f"{path} has format version {header['version']}, newer than this release's {newest}. "
            "Upgrade linbai to open it."
        )
    records = {number: _parse(line) for number, line in enumerate(lines, start=1) if line.strip()}
    for number, record in records.items():
        if record is None:
            raise damaged(path, number, "it is not a complete record")
    return records, bool(last.strip())


def read_on(path: Path, mark: Mark) -> list[Record] | None:
    """The records appended since the mark.

    It is None if the file has changed in any other way, or does not end in a whole record.
    """
    with _opened(path, "rb") as file:
        now = os.fstat(file.fileno())
        file.seek(mark.size - len(mark.ending))
        if now.st_ino != mark.inode or file.read(len(mark.ending)) != mark.ending:
            return None
        if now.st_size == mark.size:
            return [] if (now.st_mtime_ns, now.st_ctime_ns) == mark.times else None
        *lines, last = file.read().split(b"\n")
    records = [_parse(line) for line in lines if line.strip()]
    return None if last or None in records else records


def mark_of(path: Path) -> Mark | None:
    """The file as it is now; None unless it ends with a line."""
    with _opened(path, "rb") as file:
        now = os.fstat(file.fileno())
        file.seek(max(now.st_size - _ENDING, 0))
        ending = file.read()
    mark = Mark(now.st_ino, now.st_size, (now.st_mtime_ns, now.st_ctime_ns), ending)
    return mark if ending.endswith(b"\n") else None


def damaged(path: Path, line: int, cause: str) -> DamagedFileError:
    """The error for a bad line."""
    return DamagedFileError(
        f"{path} is damaged at line {line}: {cause}. Nothing was changed. Restore it from a copy, "
        "or copy the lines before that one to a new file and go on from there."
    )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A full disk names no file, and a draft names the wrong one."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def _parse(line: bytes) -> Any:
    """The line's record, or None if it is not a whole one."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
