"""What a plan's counts of groups and replicates mean, and what they cost."""

import math
from functools import cached_property

from designs import MAX_RUNS, Ints
from linbai.models.mixed.terms import RandomTerm, combined
from linbai.planning.field import Field, Level
from linbai.planning.groups.precision import Counts
from linbai.planning.groups.request import Request
from linbai.planning.groups.structure import Structure
from linbai.planning.problem import PlanningProblem
from linbai.planning.solution import MAX_BLOCKED_RUNS
from theory.problem import factors_of


class Counting:
    """For replicates of these ``arms``.

    There is a count for each of the ``levels``, and then one for the replicates. A replicate has
    ``n_small`` blocks of the column ``small``.
    """

    def __init__(
        self, structure: Structure, request: Request, planning: PlanningProblem, arms: Ints
    ) -> None:
        self._structure, self._request, self._planning = structure, request, planning
        self._arms, self._settings = arms, factors_of(planning.problem).arms
        self.in_totals, self._looks = bool(structure.model.problem.family), planning.layout.looks
        small = None if self.in_totals else structure.incomplete(len(arms))
        self.levels = [own for own in structure.levels if own != small]
        self.small, self.n_small = self._small_blocks(small)

    def _small_blocks(self, small: Level | None) -> tuple[str, int]:
        """The column of any incomplete blocks, and how many make a replicate."""
        size, entries = self._planning.layout.size, len(self._arms)
        if small is None:
            if self.in_totals or not size or size >= entries:
                return "", 1
            if any(own.factors for own in self.levels) or self._structure.whole_plots(self.levels):
                raise ValueError(
                    f"Blocks of {size} would cut across the pilot's units or whole plots. Leave "
                    f"block_size (--block-size) out, or give {entries} or more."
                )
            taken = {own.name.casefold() for own in self.levels}
            return "subblock" if "block" in taken else "block", math.ceil(entries / size)
        wanted = self._request.counts.get(small.name)
        if wanted and not size and small.within and self._structure.replicates(small.within) == 1:
            if 2 * wanted > entries:
                raise ValueError(
                    f"groups[{small.name!r}] = {wanted} leaves blocks of under two runs, since a "
                    f"replicate has {entries}. Give {entries // 2} or fewer."
                )
            return small.name, wanted
        size = size or self._structure.size([*small.within, small.name])
        return small.name, math.ceil(entries / size)

    def _sets(self, level: Level) -> int:
        """The groups that one complete set of this level takes."""
        names = list(self._structure.grouping.factors)
        held = (self._settings[self._arms, names.index(name)] for name in level.factors)
        return int(combined(held, len(self._arms)).max()) + 1

    @cached_property
    def sizes(self) -> dict[str, tuple[int, int]]:
        """For each grouping column: its position among the counts, and its groups for each."""
        sizes = {own.name: (at, self._sets(own)) for at, own in enumerate(self.levels)}
        return sizes | ({self.small: (len(self.levels), self.n_small)} if self.small else {})

    @cached_property
    def fixed(self) -> dict[int, int]:
        """The counts that were given, or that the pilot leaves no choice of."""
        fixed, last = {}, len(self.levels)
        # Without repeats, a group's interaction with the settings hides in the residual.
        has_no_repeats = self.pilots_replicates == 1 and not self._structure.has_totals_alone
        if self.levels and (has_no_repeats or self._fills_a_block):
            fixed[last] = 1
        for name, wanted in self._request.counts.items():
            at, each = self.sizes[name]
            step = each * (self._looks if at == 0 else 1)
            if wanted % step:
                why = "the looks must be alike" if not wanted % each else "replicates must be whole"
                raise ValueError(
                    f"groups[{name!r}] must be a multiple of {step}, since {why}. Give "
                    f"{math.ceil(wanted / step) * step}, not {wanted}."
                )
            fixed[at] = wanted // each
        return fixed

    @property
    def _fills_a_block(self) -> bool:
        size = self._planning.layout.size
        return not self.in_totals and size == len(self._arms) and self.is_in_blocks

    @property
    def is_in_blocks(self) -> bool:
        """Whether the innermost groups are the pilot's fixed blocks."""
        return bool(self.levels) and any(
            self.levels[-1].name in own for own in self._structure.grouping.blocks
        )

    @cached_property
    def pilots_replicates(self) -> int:
        """The runs or the trials of a setting in one innermost group."""
        if self.in_totals:
            return max(round(self._structure.trials), 1)
        return self._structure.replicates([own.name for own in self.levels])

    def groups(self, counts: Counts) -> dict[str, int]:
        """See `Plan.groups`."""
        return {name: counts[at] * each for name, (at, each) in self.sizes.items()}

    @property
    def crossed(self) -> list[str]:
        """The outermost columns, such as the site and the year. They are the first levels."""
        return [own.name for own in self.levels if not own.within]

    def replicates(self, counts: Counts) -> int:
        """Those in each combination of the outermost groups."""
        return math.prod(counts[len(self.crossed) :])

    def group_cost(self, counts: Counts) -> float:
        """That of the groups, without their runs."""
        total = 0.0
        for name, price in self._request.costs.items():
            (at, each), outer = self.sizes[name], self._structure.closure([name])
            above = (counts[place] for place, own in enumerate(self.levels) if own.name in outer)
            total += price * each * math.prod(counts if at == len(self.levels) else above)
        return total

    @cached_property
    def _replicate_cost(self) -> float:
        costs = self._planning.costs
        return float(len(self._arms) if costs is None else costs[self._arms].sum())

    def cost(self, counts: Counts) -> float:
        """That of the groups and their runs."""
        return math.prod(counts) * self._replicate_cost + self.group_cost(counts)

    def is_allowed(self, counts: Counts) -> bool:
        """Whether they are within the size limit."""
        rows = math.prod(counts[:-1] if self.in_totals else counts) * len(self._arms)
        return rows <= MAX_BLOCKED_RUNS and rows * counts[-1] <= MAX_RUNS

    def field(self, counts: Counts, orders: Ints, analysed: Structure) -> Field:
        """With replicates that are split into blocks by these ``orders``, and with the terms of
        the outcome that is ``analysed``.
        """
        grouping, names = analysed.grouping, {own.name for own in self._structure.levels}
        is_added = self.small and self.small not in names
        return Field(
            self.levels,
            [counts[0] // self._looks, *counts[1:]],
            self._arms.tolist(),
            self.small,
            self.n_small,
            orders.tolist(),
            [*grouping.terms, *([RandomTerm(self.small, (self.small,), ())] if is_added else [])],
            grouping.blocks,
            self._structure.whole_plots(self.levels),
            list(grouping.factors),
            self.in_totals,
        )
