"""Finished chunks of a sweep, saved so that it can resume."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from linbai import storage
from linbai.protocol import Batch
from linbai.simulation.rewards import reward_source
from linbai.simulation.trial import Outcome, Trial

FORMAT, VERSION = "linbai checkpoint", 1

ChunkId = tuple[int, int]  # the cell, and the first trial


def saved_seed(path: Path) -> int | None:
    """The seed of an existing checkpoint, for a sweep that was given none."""
    return storage.read(path, FORMAT, VERSION)[0][0].get("seed") if path.exists() else None


def open_checkpoint(
    path: Path, cells: Sequence[Trial], trials: int
) -> dict[ChunkId, list[Outcome]]:
    """Start a checkpoint, or return the chunks in one that has these settings."""
    settings = {
        "seed": cells[0].seed,
        "trials": trials,
        "solver": cells[0].solver,
        "horizons": [cell.horizon for cell in cells],
        "algorithms": [describe(cell.algorithm) for cell in cells],
        "instances and rewards": [_fingerprint(cell) for cell in cells],
    }
    if not path.exists():
        storage.create(path, [{"format": FORMAT, "version": VERSION, **settings}])
    (header, *records), _ = storage.read(path, FORMAT, VERSION)
    different = [name for name, value in settings.items() if not agrees(header.get(name), value)]
    if different:
        raise ValueError(
            f"{path} is a checkpoint from different settings (they differ in: "
            f"{', '.join(different)}). Use the same settings, or another file."
        )
    chunks = {}
    for line, record in enumerate(records, start=2):
        try:
            rows: list[Any] = [
                [math.nan if value is None else value for value in row]
                for row in record["outcomes"]
            ]
            chunks[record["cell"], record["first"]] = [Outcome(*row) for row in rows]
        except (KeyError, TypeError):
            raise storage.damaged(path, line, "it is not a chunk of trials") from None
    return chunks


def save_chunk(path: Path, chunk: ChunkId, outcomes: list[Outcome]) -> None:
    """Append one finished chunk."""
    rows = [[None if math.isnan(value) else value for value in outcome] for outcome in outcomes]
    storage.append(path, [{"cell": chunk[0], "first": chunk[1], "outcomes": rows}])


def describe(algorithm: Any) -> dict[str, Any]:
    """An algorithm's class and settings, as JSON values."""
    if is_dataclass(algorithm):
        settings = {field.name: getattr(algorithm, field.name) for field in fields(algorithm)}
    else:
        settings = getattr(algorithm, "__dict__", {})
    plain = json.loads(json.dumps(settings, default=_plain), parse_constant=str)
    return {
        "name": type(algorithm).__name__,
        "revision": getattr(algorithm, "revision", 1),
        "settings": plain,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return (
        describe(value)
        if hasattr(value, "run")
        else getattr(value, "__qualname__", type(value).__name__)
    )


def agrees(saved: Any, current: Any) -> bool:
    """Equal, apart from settings that a later release has added."""
    if isinstance(saved, dict) and isinstance(current, dict):
        return all(key in current and agrees(value, current[key]) for key, value in saved.items())
    if isinstance(saved, list) and isinstance(current, list):
        return len(saved) == len(current) and all(map(agrees, saved, current))
    return bool(saved == current)


def _fingerprint(cell: Trial) -> str:
    """Instance makers and samplers are functions, so they are known by what they return."""
    instance = cell.instance(0)
    batch = Batch(np.arange(instance.problem.n_arms), 8)
    sums = reward_source(instance, cell.rewards)(batch, np.random.default_rng(0)).sums
    digest = hashlib.sha256(repr((instance.noise_sd, instance.dims, instance.arms.shape)).encode())
    for array in (instance.arms, instance.targets, instance.gaps, sums):
        # To seven digits, so that another machine's rounding is no difference.
        mantissa, exponent = np.frexp(array)
        digest.update(np.ldexp(np.round(mantissa * 2**24), exponent).tobytes())
    return digest.hexdigest()[:16]
