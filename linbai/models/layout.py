"""How new runs fall into batches, blocks and looks, and what they will then measure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from designs import Floats, Information, Ints, NotEstimableError, arrange_in_blocks, as_count
from linbai.models.regression import Regression
from linbai.models.runs import Runs
from linbai.models.wider.own_means import SMALL
from linbai.protocol import Batch
from theory import Problem, Question, is_saturated, run_scales, split_offset

_AMPLE = 10  # runs of a group for each arm, from which dealing them out loses next to nothing


@dataclass(frozen=True)
class Layout:
    """Runs come in groups of ``size``, and the same groups are made before each of the ``looks``.

    A method's groups are its batches, and a plan's its blocks. With ``shifts``, each has a free
    effect, and ``option`` is the argument that asked for that. A size that ``is_default`` is a
    pilot's, and gives way to the budget.
    """

    size: int | None = None
    shifts: bool = False
    looks: int = 1
    option: str = field(default="blocks", compare=False)
    is_default: bool = False

    @classmethod
    def in_batches(cls, batch_size: int | None, batch_effects: bool) -> Self:
        """From a method's settings."""
        if not isinstance(batch_effects, bool | np.bool_):
            raise ValueError(f"batch_effects must be True or False, not {batch_effects!r}.")
        size = None if batch_size is None else _checked_size("batch", batch_size, batch_effects)
        return cls(size, bool(batch_effects), option="batch_effects (--batch-effects)")

    @classmethod
    def in_blocks(cls, block_size: int | None, looks: int) -> Self:
        """From a plan's arguments."""
        looks = as_count("looks", looks)
        size = None if block_size is None else _checked_size("block", block_size, True)
        return cls(size, bool(size), looks, "block_size (--block-size)")

    def check(self, problem: Problem, question: Question) -> None:
        """Refuse a question or a model that cannot go with a free effect for each group."""
        if not self.shifts:
            return
        if not question.relative:
            raise ValueError(
                f"{question!r} cannot be answered with {self.option}: a free effect for each group "
                "of runs leaves only differences known, and no mean to set beside a level. Compare "
                "with a control (--control) instead."
            )
        if problem.misfit.is_free and problem.rank < problem.n_arms:
            raise ValueError(
                f"With misfit='any' and {self.option}, {problem.n_arms:,} settings are past the "
                f"size limit of {SMALL}. Use misfit='auto'."
            )
        if problem.family and not is_saturated(problem):
            raise ValueError(
                f"With a family, {self.option} needs a free rate for every setting, as in "
                "'y ~ a * b', and targets that are settings."
            )
        if problem.target_arms is not None:
            return
        differences = Information.of(problem.arms - problem.arms[0], np.ones(problem.n_arms))
        if not (known := differences.covers(question.estimands(problem.targets))).all():
            raise NotEstimableError(
                f"With {self.option}, only differences between arms are measured, and those cannot "
                f"place {problem.labels[known.argmin()]}. Add an arm that measures it."
            )

    def suited(self, runs: int, *, is_given: bool) -> Self:
        """For so many runs: the budget given, or else that found without blocks."""
        each = runs // self.looks
        if not (self.is_default and self.size):
            return self
        if each < self.size + is_given:
            return replace(self, size=None, shifts=False)
        # Somewhat smaller blocks may leave less of a budget unspent.
        sizes = range(self.size, self.size // 2, -1) if is_given else [self.size]
        return replace(self, size=min(sizes, key=lambda own: each % own))

    def groups_for(self, runs: float) -> int:
        """The fewest whole groups that are worth so many runs. Each free effect costs one."""
        assert self.size
        return math.ceil(runs / (self.size - self.shifts))

    def design_space(self, problem: Problem, rows: Floats) -> tuple[Floats, Floats]:
        """The arms and these rows as a design must see them: weighed by the noise, without any
        offset, and with a free level if there are shifts.
        """
        arms, rows = (split_offset(problem, own)[0] for own in (problem.weighted_arms, rows))
        if not self.shifts:
            return arms, rows
        return np.column_stack([arms, run_scales(problem)]), np.pad(rows, [(0, 0), (0, 1)])

    def blocks(self, problem: Problem, runs: Batch) -> Ints:
        """The runs' arms over (group, place), so as to lose little to the shifts."""
        assert self.size
        rows = split_offset(problem, problem.arms[runs.indices])[0]
        return runs.indices[arrange_in_blocks(rows, runs.counts, self.size)]

    def split(self, problem: Problem, runs: Batch) -> Iterator[Batch]:
        """Each group as a batch. Any size must divide the runs."""
        size, block = self.size or runs.total, 0 if self.shifts else None
        count = runs.total // size
        if self.shifts and count > 1 and size < _AMPLE * len(runs.indices):
            yield from (Batch(arms, 1, blocks=block) for arms in self.blocks(problem, runs))
        elif count == 1 and not self.shifts:
            yield runs
        else:
            ends = np.r_[0, runs.counts.cumsum()]
            for batch in range(count):  # run t goes to batch t mod count
                yield Batch(runs.indices, np.diff((ends - batch - 1) // count), blocks=block)

    def information(self, problem: Problem, runs: Runs) -> Floats:
        """Rows whose Gram matrix is what the fit will know of θ after these runs at every look."""
        return Regression.of(problem, runs).information_rows()[:, :-1] * math.sqrt(self.looks)


def _checked_size(group: str, size: int, shifts: bool) -> int:
    if (size := as_count(f"{group}_size", size)) == 1 and shifts:
        raise ValueError(
            f"A {group} of one run is too small to compare anything, if each {group} has an effect "
            f"of its own. Give a {group}_size of 2 or more."
        )
    return size
