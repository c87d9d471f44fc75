"""Race algorithms on instances."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from designs import as_count, as_probability, check_solver
from linbai.protocol import Algorithm
from linbai.protocol.conduct import at_budget, at_delta
from linbai.simulation.checkpoint import open_checkpoint, saved_seed, takes_formulas_as_exact
from linbai.simulation.dataset import MAX_SELECTED, as_dataset
from linbai.simulation.parallel import run_cells
from linbai.simulation.rewards import Rewards
from linbai.simulation.trial import Trial, Truth
from linbai.studies.study import Study, fitted_truth, sign_of, taken_as_exact
from linbai.support import codec
from linbai.support.checks import StudyWarning
from linbai.support.names import coordinate
from linbai.support.seeds import Rng, as_seed
from linbai.support.version import VERSION
from theory import Best, Question

MAX_TRIALS = 10_000_000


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
    question: Question | None = None,
    **options: Any,
) -> xr.Dataset:
    """Run each algorithm ``trials`` times, and return a Dataset over (algorithm, trial).

    Parameters
    ----------
    instance : Instance, Study or callable
        A callable takes a Generator and returns a fresh instance for each trial. A study's truth
        is its fitted means, with any departures from the formula that its runs show, and the
        algorithms follow its ``misfit``.
    algorithms : mapping
        From a label to an algorithm.
    horizon : int, optional
        A trial ends before any batch that would pass this many samples.
    rng : int or Generator, optional
        A seed gives the same results whatever ``n_jobs``, the back end or the other algorithms.
    n_jobs : int
        Local processes; -1 for every core.
    solver : {"auto", "cvxpy", "newton"}
    rewards : {"gaussian", "bernoulli", "poisson", "table"}, Resampler or callable
        By default, an instance with a family draws from that family.
        "table" resamples a study's own rows, and takes their averages as the truth. A callable
        ``sampler(arm, count, rng)`` returns ``count`` rewards; regret comes from ``instance``.
    question : one of `linbai.questions`, optional
        Every algorithm is scored by it. One that takes a question but was given none answers it,
        unless it is `Best`, and one that answers another is refused. Without it each is scored by
        its own, with a warning if those differ.
    **options
        ``scheduler``, ``checkpoint``, ``progress`` and ``timed``, as in `sweep`.

    Returns
    -------
    xarray.Dataset
        ``recommended``, ``correct``, ``regret``, ``samples``, ``batches``, ``stopped`` and
        ``settled_at`` (the papers' unverifiable sample complexity). `summarize` turns it into a
        table. With a question, also ``selected`` over (algorithm, trial, target).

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
        "question": question,
    }
    return sweep(instance, algorithms, budgets=None, trials=trials, **options)


def sweep(
    instances: Truth | Study | Mapping[str, Truth | Study],
    algorithms: Mapping[str, Any],
    *,
    trials: int,
    budgets: Iterable[int] | None = None,
    deltas: Iterable[float] | None = None,
    horizon: int | None = None,
    rng: Rng = None,
    n_jobs: int = 1,
    solver: str = "auto",
    rewards: Rewards = "gaussian",
    question: Question | None = None,
    scheduler: str | None = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = False,
    timed: bool = False,
) -> xr.Dataset:
    """`simulate` over several instances, budgets or error probabilities.

    Parameters
    ----------
    instances : one, or a mapping from labels
        A mapping adds the dimension ``instance``.
    algorithms : mapping
        With ``budgets``, a value may be a class or function that takes the budget. An algorithm
        that has a budget gets each in turn, and one that has none gets it as its horizon.
    budgets : sequence of int, optional
        Adds the dimension ``budget``.
    deltas : sequence of float, optional
        Adds the dimension ``delta``. Each algorithm gets each in turn. With these, a class or
        function takes δ, and not the budget.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    checkpoint : path, optional
        A file of finished chunks. The same call resumes from it; other settings are refused. A
        cell left unfinished by another ``revision`` of its algorithm is run afresh, with a warning.
    progress : bool
        Show a bar on standard error.
    timed : bool
        Add ``seconds``, the one variable that a seed does not fix.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 9, 0])
    >>> results = sweep(easy, {"static": lb.algorithms.Static}, budgets=[30, 60], trials=5, rng=0)
    >>> results.sizes["budget"], bool(results.correct.all())
    (2, True)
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

    truths = [instances] if not isinstance(instances, Mapping) else list(instances.values())
    sizes, risks = _each("budget", budgets, as_count), _each("delta", deltas, as_probability)
    swept = {
        "instance": instances if isinstance(instances, Mapping) else None,
        "algorithm": algorithms,
        "budget": None if budgets is None else list(map(float, sizes)),
        "delta": None if deltas is None else risks,
    }
    coordinates = {name: coordinate(name, own) for name, own in swept.items() if own is not None}
    labels, variants = list(map(str, algorithms)), len(sizes) * len(risks)

    cells = []
    for (truth, source, sign), algorithm, size, risk in product(
        [(*_truth_and_rewards(truth, rewards, path), sign_of(truth)) for truth in truths],
        algorithms.values(),
        sizes,
        risks,
    ):
        algorithm = algorithm if risk is None else at_delta(algorithm, risk)
        sized, limit = (algorithm, horizon) if size is None else at_budget(algorithm, size, horizon)
        cells.append(
            Trial(truth, sized, seed, limit, source, check_solver(solver), question, sign=sign)
        )
    _warn_of_unequal_scoring(labels, cells, variants)
    selects = question is not None or not all(isinstance(cell.scored_by, Best) for cell in cells)
    n_targets = _most_targets(cells, len(truths), trials) if selects else None
    with open_checkpoint(path, cells, trials) if path else nullcontext() as file:
        outcomes = run_cells(
            cells, trials, n_jobs=n_jobs, scheduler=scheduler, checkpoint=file, progress=progress
        )

    dataset = as_dataset(outcomes, coordinates, n_targets)
    # A checkpoint's finished cells may be from an earlier revision than the algorithms given.
    ran = (
        [cell.algorithm for cell in file.saved]
        if file
        else [codec.encode(cell.algorithm) for cell in cells]
    )
    settings = {
        "seed": seed,
        "horizon": horizon,
        "solver": solver,
        "rewards": rewards if isinstance(rewards, str) else "sampler",
        "question": codec.plain(question),
        "algorithms": {label: ran[index * variants] for index, label in enumerate(labels)},
        "revisions": [algorithm["revision"] for algorithm in ran],
    }
    dataset.attrs = {"settings": json.dumps(settings), "linbai_version": VERSION}
    return dataset if timed else dataset.drop_vars("seconds")


def _each(name: str, values: Any, checked: Callable[[str, Any], Any]) -> list[Any]:
    """The values to sweep over; without any, the one value None."""
    if values is None:
        return [None]
    if not isinstance(values, Iterable):
        raise ValueError(f"{name}s must be a list, such as [{values!r}].")
    return [checked(f"each {name}", value) for value in values]


def _truth_and_rewards(truth: Any, rewards: Rewards, path: Path | None) -> tuple[Truth, Rewards]:
    if not isinstance(truth, Study):
        return truth, rewards
    if path and takes_formulas_as_exact(path):
        truth = taken_as_exact(truth)
    return truth.replay() if rewards == "table" else (fitted_truth(truth), rewards)


def _warn_of_unequal_scoring(labels: list[str], cells: list[Trial], variants: int) -> None:
    scored = dict.fromkeys(
        (labels[index // variants % len(labels)], cell.scored_by)
        for index, cell in enumerate(cells)
    )
    if len({question for _, question in scored}) > 1:
        listed = "; ".join(f"{label} by {question!r}" for label, question in scored)
        warnings.warn(
            f"These algorithms are scored by different questions ({listed}), so their success "
            "rates cannot be compared. To score them alike, give question= (--eps).",
            StudyWarning,
            stacklevel=3,
        )


def _most_targets(cells: list[Trial], n_instances: int, trials: int) -> int:
    count = max(cell.instance(0).problem.n_targets for cell in cells[:: len(cells) // n_instances])
    if (entries := len(cells) * trials * count) > MAX_SELECTED:
        raise ValueError(
            f"With a question, the results say which targets each trial selected. That is "
            f"{entries:,} entries here, past the size limit of {MAX_SELECTED:,}. Use fewer trials."
        )
    return count
