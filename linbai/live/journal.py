"""The journal: an experiment's records on disk.

The format is described in docs/journal.md. Reading it runs no algorithm and no formula.
"""

import json
import zlib
from datetime import UTC, datetime
from pathlib import Path

from linbai.live.state import State, initial_state
from linbai.support import storage
from linbai.support.storage import Record

FORMAT, VERSION = "linbai journal", 1


class Journal:
    """One file. The caller holds its lock around `load` and `append`."""

    state: State
    torn: bool

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content, self._check = b"", ""

    def create(self, header: Record, first_step: Record) -> None:
        """Write a new journal."""
        first = _sealed({"format": FORMAT, "version": VERSION, **header}, "")
        storage.create(self.path, [first, _sealed(first_step, first["check"])])

    def load(self) -> State:
        """The current state, whoever wrote last."""
        content = self.path.read_bytes()
        if content and content == self._content:
            return self.state
        self._content = b""
        records, self.torn = storage.read(self.path, FORMAT, VERSION)
        self._check = ""
        for line, record in records.items():
            if record.get("check") != _checksum(record, self._check):
                cause = "its checksum is wrong, so it was changed or follows a lost line"
                raise storage.damaged(self.path, line, cause)
            self._check = record["check"]
            try:
                if line == 1:
                    self.state = initial_state(record)
                else:
                    self.state.apply(record)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise storage.damaged(
                    self.path, line, f"it cannot be understood ({error})"
                ) from None
        self._content = content
        return self.state

    def append(self, record: Record) -> None:
        """Add a record, and return once it is on disk."""
        sealed, self._content = _sealed(record, self._check), b""
        storage.append(self.path, [sealed])
        self.state.apply(sealed)
        self._content, self._check, self.torn = self.path.read_bytes(), sealed["check"], False

    def note(self, record: Record) -> None:
        """Take in a record that cannot be saved. The next `load` forgets it."""
        self.state.apply(record)
        self._content = b""


def _sealed(record: Record, previous: str) -> Record:
    stamped = {**record, "time": datetime.now(UTC).isoformat(timespec="seconds")}
    return {**stamped, "check": _checksum(stamped, previous)}


def _checksum(record: Record, previous: str) -> str:
    """Chained, so that a lost or repeated line shows too."""
    body = json.dumps(
        {key: value for key, value in record.items() if key != "check"}, sort_keys=True
    )
    return f"{zlib.crc32((previous + body).encode()):08x}"
