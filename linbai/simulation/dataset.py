"""Trials' outcomes as a Dataset."""

from typing import Any

import numpy as np
import xarray as xr

from linbai.simulation.trial import Outcome

MAX_SELECTED = 2_000_000_000  # entries of ``selected``, at a byte each

_VARIABLES = {
    "recommended": (np.int32, "the index of the target recommended"),
    "correct": (bool, "whether the regret is at most the eps of the question scored by"),
    "regret": (
        float,
        "the least eps at which the answer is right, such as its shortfall from the best",
    ),
    "samples": (float, "the pulls made"),
    "batches": (float, "the batches in which they were made"),
    "stopped": (bool, "whether the algorithm ended by itself, before the horizon"),
    "settled_at": (
        float,
        "the pulls from which the recommendation stayed correct; NaN if it did not",
    ),
    "seconds": (float, "the CPU time up to settled_at, or to the end of a failed trial"),
}


def as_dataset(
    outcomes: list[list[Outcome]], coordinates: dict[str, Any], n_targets: int | None
) -> xr.Dataset:
    """From each cell's outcomes. With ``n_targets``, it has ``selected`` too."""
    trials = [outcome for cell in outcomes for outcome in cell]
    coordinates = {**coordinates, "trial": np.arange(len(outcomes[0]), dtype=np.int32)}
    dims, shape = tuple(coordinates), [len(values) for values in coordinates.values()]
    columns = dict(zip(Outcome._fields, zip(*trials, strict=True), strict=True))
    variables = {
        name: (dims, np.array(columns[name]).astype(kind).reshape(shape), {"long_name": meaning})
        for name, (kind, meaning) in _VARIABLES.items()
    }
    dataset = xr.Dataset(variables, coords=coordinates)
    if n_targets is None:
        return dataset
    # Instances may differ in size, so the dimension is as long as the largest needs.
    width = max(n_targets, 1 + max(max(outcome.answer, default=0) for outcome in trials))
    selected = np.zeros((len(trials), width), dtype=bool)
    for row, outcome in zip(selected, trials, strict=True):
        row[list(outcome.answer)] = True
    meaning = "whether the answer includes this target"
    dataset["selected"] = ((*dims, "target"), selected.reshape(*shape, -1), {"long_name": meaning})
    return dataset.assign_coords(target=np.arange(width, dtype=np.int32))
