"""Run cells of trials in chunks: here, on local processes, or on a Dask cluster."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import joblib

from designs import numerics
from linbai.simulation.checkpoint import Checkpoint, ChunkId
from linbai.simulation.trial import Outcome, Trial
from linbai.support.progress import tracked

_LARGEST_CHUNK = 50


def run_cells(
    cells: Sequence[Trial],
    trials: int,
    *,
    n_jobs: int = 1,
    scheduler: str | None = None,
    checkpoint: Checkpoint | None = None,
    progress: bool = False,
) -> list[list[Outcome]]:
    """Each cell's outcomes in trial order. They depend on the cell alone, not on where it ran."""
    if type(n_jobs) is not int or n_jobs == 0:
        raise ValueError(
            f"n_jobs must be a number of processes, or -1 for every core, not {n_jobs!r}."
        )
    size = min(_LARGEST_CHUNK, math.ceil(trials / 10))
    firsts = range(0, trials, size)
    with ExitStack() as stack:
        done = checkpoint.done if checkpoint else {}
        # Every cell starts early, so that one that refuses its problem does so at once.
        tasks = [
            joblib.delayed(_run_chunk)(cell, (index, first), min(first + size, trials))
            for first in firsts
            for index, cell in enumerate(cells)
            if (index, first) not in done
        ]
        if scheduler and tasks:
            stack.enter_context(_cluster(scheduler))
            n_jobs = -1
        # joblib replaces a worker that has grown, as ours do while their memos fill. No work is
        # lost, and a worker that dies raises an error instead.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
        results = joblib.Parallel(
            n_jobs, batch_size=1, return_as="generator_unordered", max_nbytes=None
        )(tasks)
        for chunk, outcomes in tracked(results, "Simulating", len(tasks), progress):
            done[chunk] = outcomes
            if checkpoint:
                checkpoint.save(chunk, outcomes)
    return [
        [outcome for first in firsts for outcome in done[index, first]]
        for index in range(len(cells))
    ]


@numerics()
def _run_chunk(cell: Trial, chunk: ChunkId, stop: int) -> tuple[ChunkId, list[Outcome]]:
    return chunk, [cell.run(number) for number in range(chunk[1], stop)]


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "A scheduler needs Dask. Install linbai with its extra: linbai[dask]."
        ) from None
    try:
        client = Client(address, timeout=10)
    except OSError:
        raise ValueError(f"No Dask scheduler answered at {address}.") from None
    with client, joblib.parallel_config(backend="dask", wait_for_workers_timeout=60):
        yield
