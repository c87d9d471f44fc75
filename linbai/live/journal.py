"""The journal: an experiment's records on disk.

The format is described in docs/journal.md. Reading it runs no algorithm and no formula.
"""

import json
import zlib
from datetime import UTC, datetime
from pathlib import Path

from linbai.live.header import Header
from linbai.live.state import State
from linbai.live.upgrade import upgrade
from linbai.support import storage
from linbai.support.storage import Record

FORMAT, VERSION = "linbai journal", 2


class Journal:
    """One file. The caller holds its lock around `load` and `append`."""

    state: State
    torn: bool

    def __init__(self, path: Path) -> None:
        self.path = path
        self._mark: storage.Mark | None = None  # of the file, when it last matched the state
        self._check = ""

    def create(self, header: Record, first_step: Record) -> None:
        """Write a new journal, from a header as it is saved."""
        first = _sealed({"format": FORMAT, "version": VERSION, **header}, "")
        storage.create(self.path, [first, _sealed(first_step, first["check"])])

    def load(self) -> State:
        """The current state, whoever wrote last. Only what is new since the last call is read."""
        mark, self._mark = self._mark, None
        if mark is None or not self._took_in(storage.read_on(self.path, mark)):
            records, self.torn = storage.read(self.path, FORMAT, VERSION)
            self._check = ""
            for line, record in records.items():
                if cause := self._take(record, is_header=line == 1):
                    raise storage.damaged(self.path, line, cause)
        self._mark = storage.mark_of(self.path)
        return self.state

    def append(self, record: Record) -> None:
        """Add a record, and return once it is on disk."""
        sealed, self._mark = _sealed(record, self._check), None
        storage.append(self.path, [sealed])
        self.state.apply(sealed)
        self._mark, self._check, self.torn = storage.mark_of(self.path), sealed["check"], False

    def _took_in(self, appended: list[Record] | None) -> bool:
        """False at any doubt. Reading the whole file then finds the line at fault."""
        return appended is not None and not any(map(self._take, appended))

    def _take(self, record: Record, *, is_header: bool = False) -> str | None:
        """Add a record to the state, or say why it is damaged."""
        if record.get("check") != _checksum(record, self._check):
            return "its checksum is wrong, so it was changed or follows a lost line"
        self._check = record["check"]
        try:
            if is_header:
                self.state = State(Header.restored(upgrade(record)))
            else:
                self.state.apply(record)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            return f"it cannot be understood ({error})"
        return None


def _sealed(record: Record, previous: str) -> Record:
    stamped = {**record, "time": datetime.now(UTC).isoformat(timespec="seconds")}
    return {**stamped, "check": _checksum(stamped, previous)}


def _checksum(record: Record, previous: str) -> str:
    """Chained, so that a lost or repeated line shows too."""
    body = json.dumps(
        {key: value for key, value in record.items() if key != "check"}, sort_keys=True
    )
    return f"{zlib.crc32((previous + body).encode()):08x}"
