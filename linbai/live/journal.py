"""The journal: an experiment's records on disk, and the state that they add up to.

The format is described in docs/journal.md. Reading it runs no algorithm and no formula.
"""

import json
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from linbai.protocol import Observation
from linbai.protocol.messages import EarlierRuns
from linbai.support import storage
from linbai.support.storage import Record
from theory.problem import Problem

FORMAT, VERSION = "linbai journal", 1


@dataclass
class State:
    """What the records say.

    Runs are numbered from 1 in the order issued. A result of None is a failed run.
    """

    header: Record
    problem: Problem
    budget: int | None
    budget_raised: bool = False
    issued: list[Record] = field(default_factory=list)  # the step behind each batch
    upcoming: Record | None = None  # the step decided from the results so far, if any
    run_arms: list[int] = field(default_factory=list)
    batch_starts: list[int] = field(default_factory=list)  # positions in run_arms
    results: dict[int, float | None] = field(default_factory=dict)

    @property
    def sign(self) -> int:
        """An outcome times this is a reward."""
        return 1 if self.header["goal"] == "max" else -1

    @property
    def latest_runs(self) -> range:
        """The run ids of the last batch issued."""
        return range(self.batch_starts[-1] + 1 if self.issued else 1, len(self.run_arms) + 1)

    @property
    def open_runs(self) -> list[int]:
        """The runs that still lack a result."""
        return [run for run in self.latest_runs if run not in self.results]

    @property
    def is_done(self) -> bool:
        """Whether the algorithm has decided to stop."""
        return self.upcoming is not None and self.upcoming["batch"] is None

    def observations(self) -> list[Observation]:
        """Each batch's results so far. Sums go in run order, however the results arrived."""
        found = []
        for start, stop in pairwise([*self.batch_starts, len(self.run_arms)]):
            arms, position = np.unique(self.run_arms[start:stop], return_inverse=True)
            values = np.array(
                [self.results.get(run) for run in range(start + 1, stop + 1)], dtype=float
            )
            seen, rewards = ~np.isnan(values), self.sign * np.nan_to_num(values)
            counts = np.bincount(position[seen], minlength=len(arms))
            sums, squares = (
                np.bincount(position, rewards**power).astype(float) for power in (1, 2)
            )
            found.append(Observation(arms, counts, sums, squares, int((~seen).sum())))
        return found

    def history(self, *, for_analysis: bool = False) -> list[Observation]:
        """`observations`, after a pilot that is reused. One that only screened the targets has no
        part in the choice among them, but an analysis may use it.
        """
        pilot = self.header.get("pilot")
        if pilot is None or not (pilot["reused"] or for_analysis):
            return self.observations()
        rows, rewards = np.array(pilot["rows"]), self.sign * np.array(pilot["outcomes"])
        return [EarlierRuns(rows, rewards, pilot["runs"]).observation(), *self.observations()]

    def apply(self, record: Record) -> None:
        """Take in one record after the header."""
        match record["type"]:
            case "step":
                self.upcoming = record
            case "issue":
                if self.upcoming is None:
                    raise ValueError("a batch is issued before it is decided")
                self.issued.append(self.upcoming)
                self.batch_starts.append(len(self.run_arms))
                self.run_arms += record["arms"]
                self.upcoming = None
            case "results":
                self.results.update(zip(record["runs"], record["values"], strict=True))
                self.upcoming = None
            case "budget":
                self.budget, self.budget_raised, self.upcoming = record["budget"], True, None
            case unknown:
                raise ValueError(f"{unknown!r} is not a type of record")


def initial_state(header: Record) -> State:
    """The state of a journal that has only its header."""
    budget = header.get("budget", header["algorithm"]["settings"].get("budget"))
    return State(header, Problem(**header["problem"]), budget if isinstance(budget, int) else None)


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
