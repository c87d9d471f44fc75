"""Race algorithms on instances."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import linbai
from designs.checks import as_count
from designs.solve import check_solver
from linbai.protocol import Algorithm
from linbai.seeds import Rng, as_seed
from linbai.simulation.checkpoint import describe, saved_seed
from linbai.simulation.parallel import run_cells
from linbai.simulation.rewards import Rewards
from linbai.simulation.trial import Outcome, Trial, Truth
from linbai.tables.study import Study

MAX_TRIALS = 10_000_000

_VARIABLES = {
    "recommended": (np.int32, "the index of the target recommended"),
    "correct": (bool, "whether the regret is at most the algorithm's eps, or 0 without one"),
    "regret": (float, "how far the recommendation falls short of the best"),
    "samples": (float, "the pulls made"),
    "stopped": (bool, "whether the algorithm ended by itself, before the horizon"),
    "settled_at": (
        float,
        "the pulls from which the recommendation stayed correct; NaN if it did not",
    ),
    "seconds": (float, "the CPU time up to settled_at, or to the end of a failed trial"),
}


def simulate(
    instance: Truth | Study,
    algorithms: Mapping[str, Algorithm],
    *,
    trials: int,
    horizon: int | None = None,
    rng: Rng = None,
    n_jobs: int = 1,
    solver: str = "auto",
    rewards: Rewards = "gaussian",
    **options: Any,
) -> xr.Dataset:
    """Run each algorithm ``trials`` times, and return a Dataset over (algorithm, trial).

    Parameters
    ----------
    instance : Instance, Study or callable
        A callable takes a Generator and returns a fresh instance for each trial.
    algorithms : mapping
        From a label to an algorithm.
    horizon : int, optional
        A trial ends before any batch that would pass this many samples.
    rng : int or Generator, optional
        A seed gives the same results whatever ``n_jobs``, the back end or the other algorithms.
    n_jobs : int
        Local processes; -1 for every core.
    solver : {"auto", "cvxpy", "newton"}
    rewards : {"gaussian", "bernoulli", "table"}, Resampler or callable
        "table" resamples a study's own rows, and takes their averages as the truth. A callable
        ``sampler(arm, count, rng)`` returns ``count`` rewards; regret comes from ``instance``.
    **options
        ``scheduler``, ``checkpoint``, ``progress`` and ``timed``, as in `sweep`.

    Returns
    -------
    xarray.Dataset
        ``recommended``, ``correct``, ``regret``, ``samples``, ``stopped`` and ``settled_at`` (the
        papers' unverifiable sample complexity). `summarize` turns it into a table.

    Examples
    --------
    >>> from linbai import algorithms, instances
    >>> racers = {"RAGE": algorithms.RAGE(0.05)}
    >>> results = simulate(instances.soare(3, 0.5), racers, trials=20, rng=0)
    >>> bool(results.correct.all())
    True
    """
    if isinstance(instance, Mapping):
        raise ValueError("simulate takes one instance. For several, use sweep.")
    options |= {
        "horizon": horizon,
        "rng": rng,
        "n_jobs": n_jobs,
        "solver": solver,
        "rewards": rewards,
    }
    return sweep(instance, algorithms, budgets=None, trials=trials, **options)


def sweep(
    instances: Truth | Study | Mapping[str, Truth | Study],
    algorithms: Mapping[str, Any],
    *,
    trials: int,
    budgets: Iterable[int] | None = None,
    horizon: int | None = None,
    rng: Rng = None,
    n_jobs: int = 1,
    solver: str = "auto",
    rewards: Rewards = "gaussian",
    scheduler: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = False,
    timed: bool = False,
) -> xr.Dataset:
    """`simulate` over several instances, several budgets, or both.

    Parameters
    ----------
    instances : one, or a mapping from labels
        A mapping adds the dimension ``instance``.
    algorithms : mapping
        With ``budgets``, a value may be a class or function that takes the budget. An algorithm
        that has a budget gets each in turn, and one that has none gets it as its horizon.
    budgets : sequence of int, optional
        Adds the dimension ``budget``.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    checkpoint : path, optional
        A file of finished chunks. The same call resumes from it; other settings are refused.
    progress : bool
        Show a bar on standard error.
    timed : bool
        Add ``seconds``, the one variable that a seed does not fix.
    """
    if not isinstance(algorithms, Mapping) or not algorithms:
        raise ValueError(
            "algorithms must map labels to algorithms, such as "
            f"{{'RAGE': lb.algorithms.RAGE(0.05)}}, not {algorithms!r}."
        )
    trials = as_count("trials", trials, most=MAX_TRIALS)
    horizon = None if horizon is None else as_count("horizon", horizon)
    path = None if checkpoint is None else Path(checkpoint)
    seed = as_seed(saved_seed(path) if path and rng is None else rng)

    coordinates: dict[str, list[Any]] = {"algorithm": [str(label) for label in algorithms]}
    truths = [instances] if not isinstance(instances, Mapping) else list(instances.values())
    if isinstance(instances, Mapping):
        coordinates = {"instance": [str(label) for label in instances], **coordinates}
    sizes = [None] if budgets is None else [as_count("each budget", size) for size in budgets]
    if budgets is not None:
        coordinates["budget"] = [float(size or 0) for size in sizes]
    for name, values in coordinates.items():
        if not values or len(set(values)) < len(values):
            raise ValueError(f"There must be at least one {name}, and no two the same: {values}.")

    cells = []
    for (truth, source), algorithm, size in product(
        [_truth_and_rewards(truth, rewards) for truth in truths], algorithms.values(), sizes
    ):
        sized, limit = (algorithm, horizon) if size is None else at_budget(algorithm, size, horizon)
        cells.append(Trial(truth, sized, seed, limit, source, check_solver(solver)))
    outcomes = run_cells(
        cells, trials, n_jobs=n_jobs, scheduler=scheduler, checkpoint=path, progress=progress
    )

    dataset = _as_dataset(outcomes, coordinates, trials)
    settings = {
        "seed": seed,
        "horizon": horizon,
        "solver": solver,
        "rewards": rewards if isinstance(rewards, str) else "sampler",
        "algorithms": {
            label: describe(cells[index * len(sizes)].algorithm)
            for index, label in enumerate(coordinates["algorithm"])
        },
    }
    dataset.attrs = {"settings": json.dumps(settings), "linbai_version": linbai.__version__}
    return dataset if timed else dataset.drop_vars("seconds")


def _with_budget(algorithm: Any, budget: int) -> Any:
    """A class or function applied to the budget, or a copy of an algorithm with that budget."""
    if isinstance(algorithm, type) or not hasattr(algorithm, "run"):
        return algorithm(budget) if callable(algorithm) else algorithm
    if not hasattr(algorithm, "budget"):
        return algorithm
    if not dataclasses.is_dataclass(algorithm):
        raise ValueError(
            f"The budget of this {type(algorithm).__name__} cannot be varied. Make it a dataclass, "
            "or give a function that takes the budget and returns the algorithm."
        )
    return dataclasses.replace(algorithm, budget=budget)  # type: ignore[type-var]


def at_budget(algorithm: Any, budget: int, horizon: int | None) -> tuple[Any, int | None]:
    """The algorithm and horizon that stand for a budget: its own budget, or else the horizon."""
    sized = _with_budget(algorithm, budget)
    return sized, horizon if hasattr(sized, "budget") else min(budget, horizon or budget)


def _truth_and_rewards(truth: Any, rewards: Rewards) -> tuple[Truth, Rewards]:
    if not isinstance(truth, Study):
        return truth, rewards
    return truth.replay() if rewards == "table" else (truth.require_instance(), rewards)


def _as_dataset(
    outcomes: list[list[Outcome]], coordinates: dict[str, list[Any]], trials: int
) -> xr.Dataset:
    shape = [*map(len, coordinates.values()), trials]
    columns = np.array(outcomes, dtype=float).reshape(*shape, -1)
    dims = (*coordinates, "trial")
    return xr.Dataset(
        {
            name: (
                dims,
                columns[..., Outcome._fields.index(name)].astype(kind),
                {"long_name": meaning},
            )
            for name, (kind, meaning) in _VARIABLES.items()
        },
        coords={**coordinates, "trial": np.arange(trials, dtype=np.int32)},
    )
