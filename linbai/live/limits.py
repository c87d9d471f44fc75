"""Refuse, before anything is written, an experiment whose batches could not be issued."""

from collections.abc import Sequence

import numpy as np

from designs import numerics
from linbai.live.remaining import remaining_for
from linbai.live.state import State
from linbai.protocol import Algorithm, Batch, Context, Observation, conduct_of
from linbai.protocol.driver import Driver

MAX_BATCH = 1_000_000  # runs

_MOST_REHEARSED = 5000  # batches


def check_batch(state: State, counts: Sequence[int], remedy: str) -> None:
    """Refuse a batch past the size limit. In totals, that is on its rows and not their trials."""
    header, runs = state.header, sum(counts)
    if header.in_totals:
        runs = int(header.recording.rows_for(np.array(counts)).sum()) if header.cuts_rows else 0
    if runs > MAX_BATCH:
        raise ValueError(
            f"A batch would have {runs:,} runs, past the size limit of {MAX_BATCH:,} for a live "
            f"experiment. {remedy}"
        )


def first_batch_remedy(state: State, algorithm: Algorithm) -> str:
    """What made it so large."""
    if getattr(algorithm, "batch_size", None):
        return "Choose a smaller batch_size (--batch-size)."
    if state.header.promise:
        return "Plan for a larger eps or a smaller budget, or make the runs in parts (--looks)."
    if state.budget:
        return f"Choose a smaller budget than {state.budget:,}."
    return (
        f"{state.rule.name} sizes its first batch by the model and its own settings. Use "
        "TrackConfidence ('linbai start --confidence'), or a smaller formula."
    )


@numerics()
def check_budget(state: State, algorithm: Algorithm) -> None:
    """Rehearse a large budget on pure noise, since its batches follow a schedule."""
    conduct, spent = conduct_of(algorithm), state.spent()
    if conduct.budget is None or conduct.budget - spent <= MAX_BATCH or state.header.in_totals:
        return
    if getattr(algorithm, "batch_size", None):  # every batch is like the first
        return
    if conduct.spend or state.header.search:  # its batches follow no schedule of runs
        return
    rng, problem = np.random.default_rng(0), (remaining := remaining_for(state, algorithm)).problem
    context = Context(problem, rng, limit=conduct.budget, solver="newton", _sign=state.sign)
    if conduct.resumes_from_data:
        context.history, context.spent = [*remaining.pilot(), *remaining.batches()], spent
    driver, observation = Driver(algorithm, conduct, problem, context), None
    for _ in range(_MOST_REHEARSED):
        batch: Batch | None = driver.advance(observation)
        if batch is None:
            return
        check_batch(state, [batch.total], f"Choose a smaller budget than {conduct.budget:,}.")
        model = problem.outcome_model.at(batch.indices)
        sums = model.sample(np.zeros(len(batch.counts)), batch.counts, rng)
        squares = model.sample_squares(0 * sums, batch.counts, sums, rng)
        observation = Observation(batch.indices, batch.counts, sums, squares, blocks=batch.blocks)
        context.spent += batch.total
