"""Batches of a fixed size, and batches that may each shift every outcome."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from designs import Floats, Information, NotEstimableError, arrange_in_blocks, as_count
from linbai.protocol import Batch, Observation
from theory.problem import Problem, is_saturated
from theory.questions.base import Question

_ROUND_GROWTH = 0.15  # of the batches so far; it keeps the number of decisions logarithmic
_AMPLE = 10  # runs of a batch for each arm, from which dealing them out loses next to nothing


@dataclass(frozen=True)
class Batching:
    """A method's ``batch_size`` and ``batch_effects``.

    A **round** is the runs that are decided at once. With a size, it is one or more whole batches.
    """

    size: int | None = None
    effects: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.effects, bool | np.bool_):
            raise ValueError(f"batch_effects must be True or False, not {self.effects!r}.")
        size = None if self.size is None else as_count("batch_size", self.size)
        vars(self).update(size=size, effects=bool(self.effects))
        if self.effects and size == 1:
            raise ValueError(
                "A batch of one run is too small to compare anything, if each batch has an effect "
                "of its own. Give a batch_size of 2 or more."
            )

    def check(self, problem: Problem, question: Question) -> None:
        """Refuse what free shifts would leave unknown."""
        if self.effects:
            check_free_shifts(problem, question, "batch_effects (--batch-effects)")

    def batches_for(self, runs: float) -> int:
        """The fewest whole batches that are worth so many runs. Each effect costs one."""
        assert self.size
        return math.ceil(runs / (self.size - self.effects))

    def round_length(self, done: int, least_runs: float) -> int:
        """The batches in a round that follows so many. It must not depend on any outcome."""
        return max(self.batches_for(least_runs), math.floor(_ROUND_GROWTH * done))

    def split(self, problem: Problem, runs: Batch) -> Iterator[Batch]:
        """A round's batches. With a size, it must divide the runs."""
        size, block = self.size or runs.total, 0 if self.effects else None
        count = runs.total // size
        if self.effects and count > 1 and size < _AMPLE * len(runs.indices):
            rows = problem.arms[runs.indices, : problem.dim - problem._pinned]
            for places in arrange_in_blocks(rows, runs.counts, size):
                yield Batch(runs.indices[places], 1, blocks=block)
        elif count == 1 and not self.effects:
            yield runs
        else:
            ends = np.r_[0, runs.counts.cumsum()]
            for batch in range(count):  # run t goes to batch t mod count
                yield Batch(runs.indices, np.diff((ends - batch - 1) // count), blocks=block)


def check_free_shifts(problem: Problem, question: Question, option: str) -> None:
    """Refuse a question or a model that cannot go with a free effect for each group of runs."""
    if not question.relative:
        raise ValueError(
            f"{question!r} cannot be answered with {option}: a free effect for each group of runs "
            "leaves only differences known, and no mean to set beside a level. Compare with a "
            "control (--control) instead."
        )
    if problem.family and not is_saturated(problem):
        raise ValueError(
            f"With a family, {option} needs a free rate for every setting, as in 'y ~ a * b', and "
            "targets that are settings."
        )
    if problem.target_arms is not None:
        return
    differences = problem.arms - problem.arms[0]
    known = Information.of(differences, np.ones(problem.n_arms)).covers(
        question.estimands(problem.targets)
    )
    if not known.all():
        raise NotEstimableError(
            f"With {option}, only differences between arms are measured, and those cannot place "
            f"{problem.labels[known.argmin()]}. Add an arm that measures it."
        )


def design_space(problem: Problem, rows: Floats, *, shifts: bool = False) -> tuple[Floats, Floats]:
    """The arms and these rows as a design must see them: weighed by the noise, without any known
    offset, and with a free level if there are ``shifts``.
    """
    arms = problem.weighted_arms
    if problem._pinned:
        arms, rows = arms[:, :-1], rows[:, :-1]
    if not shifts:
        return arms, rows
    return np.column_stack([arms, run_weights(problem)]), np.pad(rows, [(0, 0), (0, 1)])


def run_weights(problem: Problem) -> Floats:
    """The factor on each arm's row in `Problem.weighted_arms`."""
    return problem.noise_unit / problem.outcome_model.sd(np.zeros(problem.n_arms))


def runs_in(batches: Sequence[Observation]) -> int:
    """Those made, whether or not they gave a result."""
    return sum(math.ceil(batch.counts.sum()) + batch.failed for batch in batches)
