"""The sweeps whose checkpoints and results each release saves."""

import shutil

import numpy as np
from lineup import BUILT_IN
from released_interface import printed
from released_subjects import GENERIC, OWN, PILOT, rates, study

import linbai as lb
from linbai import algorithms as alg

COMMAND = (
    *("simulate", "--example", "standard-basis", "--eps", "0.15", "--trials", "10", "--json"),
    *("-a", "Static(40)", "-a", "TrackBudget(40)", "--checkpoint"),
)


def sweeps():
    """The arguments of each sweep."""
    common = {"trials": 4, "rng": 5, "solver": "newton"}
    return {
        "everyone": {"instances": GENERIC, "algorithms": BUILT_IN | OWN, "horizon": 5000, **common},
        "tied": {
            "instances": lb.Instance(np.eye(5), [1] * 5),
            "algorithms": {"it": alg.TrackBudget(101, batches=1)},
            "rewards": "bernoulli",
            **common,
            "trials": 20,
        },
        "polynomial": {
            "instances": study("y ~ variety + poly(dose, 2)", PILOT[1:]),
            "algorithms": {"it": alg.Static(12, design="uniform")},
            **common,
        },
        "study": {
            "instances": study(),
            "algorithms": {"it": alg.Static(8, design=[2, 0, 2, 2, 0, 2])},
            **common,
        },
        "family": {
            "instances": rates("binomial"),
            "algorithms": {"static": alg.Static(300), "track": alg.TrackBudget(300, batches=2)},
            **common,
        },
    }


def record(folder, scratch):
    """Save each sweep's results, its finished checkpoint, and the first half of that."""
    for name, arguments in sweeps().items():
        path = scratch / f"{name}.jsonl"
        lb.sweep(**arguments, checkpoint=path).to_netcdf(folder / f"{name}.nc")
        shutil.copy(path, folder / f"{name}-finished.jsonl")
        _save_half(path, folder)
    printed(*COMMAND, scratch / "eps.jsonl")
    _save_half(scratch / "eps.jsonl", folder)


def _save_half(path, folder):
    lines = path.read_text().splitlines(keepends=True)
    (folder / path.name).write_text("".join(lines[: 1 + len(lines) // 2]))
