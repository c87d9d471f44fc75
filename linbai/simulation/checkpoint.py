"""Finished chunks of a sweep, saved so that it can resume. The format is in docs/simulation.md."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linbai.simulation.fingerprint import Fingerprint, fingerprint, has_regret, is_fitted, is_same
from linbai.simulation.trial import Outcome, Trial
from linbai.support import codec, storage
from linbai.support.checks import StudyWarning
from linbai.support.storage import Record

FORMAT, VERSION = "linbai checkpoint", 2

ChunkId = tuple[int, int]  # the cell, and the first trial

_INSTANCES = "instances and rewards"
_ROW = Outcome._fields.index("answer")  # the fields that every trial's row has


@dataclass
class SavedCell:
    """What a file holds of one cell, since that was last begun. Chunks go by their first trial."""

    algorithm: codec.Saved
    instance: Fingerprint
    chunks: dict[int, list[Outcome]] = field(default_factory=dict)
    scored_otherwise: set[int] = field(default_factory=set)
    is_on_file: bool = True  # if not, its first chunk must say that the cell begins afresh


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """An open file: the sweep's cells, and what it holds of each."""

    path: Path
    cells: Sequence[Trial]
    saved: list[SavedCell]

    @property
    def done(self) -> dict[ChunkId, list[Outcome]]:
        """The chunks that need not be run."""
        return {
            (index, first): outcomes
            for index, saved in enumerate(self.saved)
            for first, outcomes in saved.chunks.items()
        }

    def save(self, chunk: ChunkId, outcomes: list[Outcome]) -> None:
        """Append one finished chunk."""
        index, first = chunk
        saved = self.saved[index]
        record = {
            "cell": index,
            "first": first,
            "question": codec.plain(self.cells[index].scored_by),
            "outcomes": [_as_row(outcome) for outcome in outcomes],
            "batches": [outcome.batches for outcome in outcomes],
        }
        if not saved.is_on_file:
            record["afresh"] = {"algorithm": saved.algorithm, "instance": saved.instance}
        storage.append(self.path, [record])
        saved.chunks[first], saved.is_on_file = outcomes, True


def saved_seed(path: Path) -> int | None:
    """The seed of an existing checkpoint, for a sweep that was given none."""
    return storage.read(path, FORMAT, VERSION)[0][1].get("seed") if path.exists() else None


def takes_formulas_as_exact(path: Path) -> bool:
    """Whether a checkpoint was begun before studies had ``misfit``, and so must go on without."""
    return path.exists() and "misfit" not in storage.read(path, FORMAT, VERSION)[0][1]


@contextmanager
def open_checkpoint(path: Path, cells: Sequence[Trial], trials: int) -> Iterator[Checkpoint]:
    """Start a checkpoint, or take up one that has these settings, and hold its lock."""
    settings: Record = {
        "seed": cells[0].seed,
        "trials": trials,
        "solver": cells[0].solver,
        "horizons": [cell.horizon for cell in cells],
        "questions": [codec.plain(cell.scored_by) for cell in cells],
    }
    fresh = [
        SavedCell(codec.encode(cell.algorithm), fingerprint(cell), is_on_file=False)
        for cell in cells
    ]
    if is_new := not path.exists():
        header = {"format": FORMAT, "version": VERSION, "misfit": True, **settings}
        header["algorithms"] = [cell.algorithm for cell in fresh]
        header[_INSTANCES] = [cell.instance for cell in fresh]
        storage.create(path, [header])
    with storage.locked(path, wait=1):
        records = storage.read(path, FORMAT, VERSION)[0]
        header = upgrade(records.pop(1), settings)
        try:
            _refuse(path, _different_settings(header, settings, cells))
            saved = _saved_cells(path, header, records, cells)
            doubts = _check_instances(path, header, saved, fresh, cells)
        except (KeyError, TypeError):
            raise storage.damaged(path, 1, "its settings cannot be read") from None
        doubts += _begin_afresh(path, saved, fresh, cells, trials)
        for doubt in doubts:
            warnings.warn(doubt, StudyWarning, stacklevel=4)
        checkpoint = Checkpoint(path, cells, saved)
        try:
            yield checkpoint
        except ValueError:
            # Every cell starts before any goes on, so this is a refusal of the input itself.
            if is_new and all(first == 0 for _, first in checkpoint.done):
                path.unlink()
            raise


def upgrade(header: Record, settings: Record) -> Record:
    """The header, with defaults for what an earlier release left out.

    The oldest name no questions, so any is allowed, and each chunk's own is checked. They also
    hash every digit of a fit, which no later fit need repeat.
    """
    return {"questions": settings["questions"], "hashes_fit": "questions" not in header, **header}


def _refuse(path: Path, different: list[str]) -> None:
    if different:
        raise ValueError(
            f"{path} is a checkpoint from different settings (they differ in: "
            f"{', '.join(different)}). Use the same settings, or another file."
        )


def _different_settings(header: Record, settings: Record, cells: Sequence[Trial]) -> list[str]:
    different = [name for name, value in settings.items() if header.get(name) != value]
    if not len(header["algorithms"]) == len(header[_INSTANCES]) == len(cells):
        return ["algorithms [their number]", *different]
    try:
        for algorithm, cell in zip(header["algorithms"], cells, strict=True):
            codec.check_same(algorithm, cell.algorithm)
    except codec.MismatchError as cause:
        return [f"algorithms [{cause}]", *different]
    return different


def _saved_cells(
    path: Path, header: Record, records: dict[int, Record], cells: Sequence[Trial]
) -> list[SavedCell]:
    """Sort the chunks into cells. One that names no question was scored by its algorithm's own."""
    saved = list(map(SavedCell, header["algorithms"], header[_INSTANCES]))
    own = [codec.plain(cell.conduct.question) for cell in cells]
    for line, record in records.items():
        try:
            index, first = record["cell"], record["first"]
            rows = record["outcomes"]
            batches = record.get("batches", [math.nan] * len(rows))
            outcomes = [_as_outcome(row, batches[at]) for at, row in enumerate(rows)]
            if "afresh" in record:
                saved[index] = SavedCell(**record["afresh"])
            if record.get("question", own[index]) == header["questions"][index]:
                saved[index].chunks[first] = outcomes
            else:
                saved[index].scored_otherwise.add(first)
        except (KeyError, IndexError, TypeError):
            raise storage.damaged(path, line, "it is not a chunk of trials") from None
    return saved


def _check_instances(
    path: Path,
    header: Record,
    saved: list[SavedCell],
    fresh: list[SavedCell],
    cells: Sequence[Trial],
) -> list[str]:
    """Refuse a file of other instances. Return a warning if it could be checked only in part."""
    doubts = []
    for then, now, cell in zip(saved, fresh, cells, strict=True):
        if is_same(then.instance, now.instance, cell):
            continue
        if not (
            header["hashes_fit"]
            and isinstance(then.instance, str)
            and is_fitted(cell)
            and all(
                has_regret(cell, number, outcome)
                for first, outcomes in then.chunks.items()
                for number, outcome in enumerate(outcomes, start=first)
            )
        ):
            _refuse(path, [_INSTANCES])
        doubts = [
            f"{path} is too old to confirm that it was made from this fitted instance. The "
            "regrets that it saved agree, but its noise and rewards could not be checked. If "
            "they have changed, use another file."
        ]
    return doubts


def _begin_afresh(
    path: Path, saved: list[SavedCell], fresh: list[SavedCell], cells: Sequence[Trial], trials: int
) -> list[str]:
    """Empty each cell that another rule left unfinished. Return warnings of the work to repeat."""
    restarted, doubts = [], []
    for index, (then, cell) in enumerate(zip(saved, cells, strict=True)):
        is_finished = sum(map(len, then.chunks.values())) == trials
        if not is_finished and not codec.same_rule(then.algorithm, cell.algorithm):
            saved[index] = fresh[index]
            if then.chunks or then.scored_otherwise:
                restarted.append(then.algorithm["name"])
    if restarted:
        doubts.append(
            f"{path} has trials from another revision of {', '.join(dict.fromkeys(restarted))}. "
            f"So that no cell mixes two rules, those left unfinished ({len(restarted):,}) are run "
            "afresh. The earlier trials stay in the file."
        )
    if repeated := sum(len(cell.scored_otherwise - set(cell.chunks)) for cell in saved):
        doubts.append(
            f"{repeated:,} chunks in {path} were scored by another question. They are run again "
            "from the same seed, which gives the same picks."
        )
    return doubts


def _as_row(outcome: Outcome) -> list[Any]:
    """The answer is left out where it is just the target recommended."""
    row = [None if value != value else value for value in outcome[:_ROW]]  # NaN is null
    return row if len(outcome.answer) == 1 else [*row, outcome.answer]


def _as_outcome(row: list[Any], batches: float) -> Outcome:
    values: list[Any] = [math.nan if value is None else value for value in row[:_ROW]]
    values += [tuple(row[_ROW] if len(row) > _ROW else row[:1]), batches]
    return Outcome(*values)
