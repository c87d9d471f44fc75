"""Finished chunks of a sweep, saved so that it can resume. The format is in docs/simulation.md."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from linbai.simulation.fingerprint import OtherFeatures, fingerprint, has_fingerprint
from linbai.simulation.trial import Outcome, Trial
from linbai.support import codec, storage
from linbai.support.checks import StudyWarning
from linbai.support.storage import Record

FORMAT, VERSION = "linbai checkpoint", 1

ChunkId = tuple[int, int]  # the cell, and the first trial


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """An open file: the cells at the revisions that began it, and the chunks that it holds."""

    path: Path
    cells: list[Trial]
    done: dict[ChunkId, list[Outcome]]

    def save(self, chunk: ChunkId, outcomes: list[Outcome]) -> None:
        """Append one finished chunk."""
        record = {
            "cell": chunk[0],
            "first": chunk[1],
            "question": codec.plain(self.cells[chunk[0]].scored_by),
            "outcomes": [_as_row(outcome) for outcome in outcomes],
        }
        storage.append(self.path, [record])
        self.done[chunk] = outcomes


def saved_seed(path: Path) -> int | None:
    """The seed of an existing checkpoint, for a sweep that was given none."""
    return storage.read(path, FORMAT, VERSION)[0][1].get("seed") if path.exists() else None


@contextmanager
def open_checkpoint(
    path: Path, cells: Sequence[Trial], trials: int, other_features: Sequence[OtherFeatures]
) -> Iterator[Checkpoint]:
    """Start a checkpoint, or take up one that has these settings, and hold its lock."""
    with storage.locked(path, wait=1):
        settings = {
            "seed": cells[0].seed,
            "trials": trials,
            "solver": cells[0].solver,
            "horizons": [cell.horizon for cell in cells],
            "questions": [codec.plain(cell.scored_by) for cell in cells],
            "instances and rewards": [fingerprint(cell) for cell in cells],
        }
        if is_new := not path.exists():
            algorithms = [codec.encode(cell.algorithm) for cell in cells]
            header = {
                "format": FORMAT,
                "version": VERSION,
                "algorithms": algorithms,
                **settings,
            }
            storage.create(path, [header])
        records = storage.read(path, FORMAT, VERSION)[0]
        header = records.pop(1)
        known = header.get(name := "instances and rewards")
        if (
            known != settings[name]
            and isinstance(known, list)
            and len(known) == len(cells)
            and all(map(has_fingerprint, cells, known, other_features))
        ):
            settings[name] = known
        resumed = _resumed_cells(path, header, settings, cells)
        checkpoint = Checkpoint(path, resumed, _finished_chunks(path, records, resumed))
        try:
            yield checkpoint
        except ValueError:
            # Every cell starts before any goes on, so this is a refusal of the input itself.
            if is_new and all(first == 0 for _, first in checkpoint.done):
                path.unlink()
            raise


def _resumed_cells(
    path: Path, header: Record, settings: Record, cells: Sequence[Trial]
) -> list[Trial]:
    saved = {"questions": settings["questions"], **header}  # without them, each chunk is checked
    different = [name for name, value in settings.items() if saved.get(name) != value]
    algorithms, resumed = header.get("algorithms"), []
    try:
        if not isinstance(algorithms, list) or len(algorithms) != len(cells):
            raise codec.MismatchError("their number")
        for algorithm, cell in zip(algorithms, cells, strict=True):
            codec.check_same(algorithm, cell.algorithm)
            if not codec.same_rule(algorithm, cell.algorithm):
                raise codec.MismatchError("their revision")
            resumed.append(cell)
    except codec.MismatchError as cause:
        different.insert(0, f"algorithms [{cause}]")
    except (KeyError, TypeError):
        raise storage.damaged(path, 1, "its algorithms cannot be read") from None
    if different:
        raise ValueError(
            f"{path} is a checkpoint from different settings (they differ in: "
            f"{', '.join(different)}). Use the same settings, or another file."
        )
    return resumed


def _finished_chunks(
    path: Path, records: dict[int, Record], cells: list[Trial]
) -> dict[ChunkId, list[Outcome]]:
    """A chunk that names no question was scored by its algorithm's own."""
    own = [codec.plain(cell.conduct.question) for cell in cells]
    wanted = [codec.plain(cell.scored_by) for cell in cells]
    done, scored_otherwise = {}, set()
    for line, record in records.items():
        try:
            cell, _ = chunk = record["cell"], record["first"]
            outcomes = [_as_outcome(row) for row in record["outcomes"]]
            if record.get("question", own[cell]) == wanted[cell]:
                done[chunk] = outcomes
            else:
                scored_otherwise.add(chunk)
        except (KeyError, IndexError, TypeError):
            raise storage.damaged(path, line, "it is not a chunk of trials") from None
    if repeated := scored_otherwise - set(done):
        warnings.warn(
            f"{len(repeated):,} chunks in {path} were scored by another question. They are run "
            "again from the same seed, which gives the same picks.",
            StudyWarning,
            stacklevel=5,
        )
    return done


def _as_row(outcome: Outcome) -> list[Any]:
    """The answer is left out where it is just the target recommended."""
    row = [None if math.isnan(value) else value for value in outcome[:-1]]
    return row if len(outcome.answer) == 1 else [*row, outcome.answer]


def _as_outcome(row: list[Any]) -> Outcome:
    width = len(Outcome._fields) - 1
    values: list[Any] = [math.nan if value is None else value for value in row[:width]]
    values.append(tuple(row[width] if len(row) > width else row[:1]))
    return Outcome(*values)
