"""The next step of an experiment with limits. Its method sets only the batches' sizes and the end.

The proof is in docs/mathematics/limits.md.
"""

import math

import numpy as np

from linbai.algorithms.ours.pooled_search import PooledSearch
from linbai.algorithms.ours.purse import Purse
from linbai.algorithms.ours.sharpening import needs_a_failing_arm
from linbai.live.analysis import verdicts_within
from linbai.live.decisions import encode
from linbai.live.remaining import remaining_of
from linbai.live.requiring.margins import (
    claims_of,
    outcomes_of,
    seeming_answer,
)
from linbai.live.requiring.racing import raced
from linbai.live.requiring.steering import as_risks, steered
from linbai.live.state import State, Step
from linbai.models import WideEstimates
from linbai.protocol import Algorithm, Batch
from theory import Answer

_GROWTH = 0.25  # of the runs so far, in one batch
_ROUNDS = 15  # for a budget, where the method names no number of batches
_STREAM = 4


def step_within_limits(state: State, algorithm: Algorithm) -> Step:
    """Once there are runs to go by."""
    remaining = remaining_of(state)
    if state.budget:
        batch, answer = _on_a_budget(state, algorithm)
    elif state.header.item_order:
        batch, answer = raced(state)
    else:
        batch, answer = _until_settled(state, algorithm)
    return Step(encode(remaining.in_whole(batch)), [], remaining.whole_answer(answer), False)


def _on_a_budget(state: State, algorithm: Algorithm) -> tuple[Batch | None, Answer]:
    outcomes, remaining = outcomes_of(state, doubting=True), remaining_of(state)
    answer, count = seeming_answer(outcomes_of(state)), len(remaining.arms)
    left, size = (state.budget or 0) - state.spent(), getattr(algorithm, "batch_size", None)
    purse = Purse(np.ones(count), state.budget or 0, state.spent(), left)
    if state.header.spend and remaining.costs is not None:
        purse = Purse(remaining.costs, state.header.spend, state.paid(), left)
    if left < (size or 1) or not purse.affordable.size:
        return None, answer
    rng = _stream(state)

    def batch_of(pulls: int) -> Batch:
        return steered(outcomes, answer, pulls, rng)

    parts = max(getattr(algorithm, "batches", _ROUNDS) - len(state.issued), 1)
    least = 1 + getattr(algorithm, "batch_effects", False)
    batch = purse.within(batch_of(size) if size else purse.sized(batch_of, parts, least))
    if batch and isinstance(algorithm, PooledSearch) and algorithm.items:
        return _on_items(algorithm, batch, state, rng), answer
    return batch, answer


def _on_items(
    search: PooledSearch, batch: Batch, state: State, rng: np.random.Generator
) -> Batch | None:
    """Runs for settings that have had every item go to those that have had most of the rest."""
    runs, count = remaining_of(state).runs(), len(remaining_of(state).arms)
    room = (search.items or 0) - np.bincount(runs.indices, minlength=count)
    counts = np.minimum(np.bincount(batch.indices, batch.counts, count).astype(np.int64), room)
    if not counts.any() and room.any() and not state.header.spend:
        arm = np.where(room > 0, room, np.inf).argmin()
        counts[arm] = min(room[arm], batch.total)
    return search._with_items(Batch.from_counts(counts), runs, rng) if counts.any() else None


def _until_settled(state: State, algorithm: Algorithm) -> tuple[Batch | None, Answer]:
    outcomes, remaining = outcomes_of(state, doubting=True), remaining_of(state)
    confidence = state.header.confidence or 0.95
    shortlist = verdicts_within(state, state.header.posed_question, confidence).shortlist
    answer = seeming_answer(outcomes)
    if not shortlist.among:
        answer = tuple(np.searchsorted(remaining.targets, shortlist.include).tolist())
    claims, runs = claims_of(outcomes, answer), remaining.runs()
    risks = [
        as_risks(outcome, own)
        for outcome, own in zip(outcomes, claims, strict=True)
        if isinstance(outcome.estimates, WideEstimates) and len(own.values)
    ]
    # A formula that is in doubt, but not refuted, must not be all that the answer rests on.
    if not shortlist.among and sum(own.total for own in risks) <= 1 - confidence:
        return None, answer
    pulls = max(math.ceil(_GROWTH * (runs.made + runs.earlier)), 2 * remaining.problem.rank)
    if state.issued and any(needs_a_failing_arm(own, runs) for own in risks):
        pulls = min(pulls, state.spent() - state.spent(len(state.issued) - 1))
    pulls = getattr(algorithm, "batch_size", None) or max(pulls, 2)
    return steered(outcomes, answer, pulls, _stream(state)), answer


def _stream(state: State) -> np.random.Generator:
    return np.random.default_rng([state.header.seed, len(state.issued), _STREAM])
