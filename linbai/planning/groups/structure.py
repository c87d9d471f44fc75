"""What a pilot's groups say of how new runs can be laid out."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from designs import Ints
from linbai.models import Runs
from linbai.models.clusters import is_nested
from linbai.models.mixed.model import MixedModel, grouped_runs
from linbai.models.mixed.reml import obstacles
from linbai.models.mixed.terms import RandomTerm
from linbai.planning.field import Level
from linbai.studies.grouping import Grouping
from linbai.studies.study import Study, grouping_of, model_of_table, runs_of


@dataclass(frozen=True, eq=False)
class Structure:
    """A pilot's runs, their groups, and the model whose variances a plan rests on."""

    grouping: Grouping
    runs: Runs
    model: MixedModel

    @classmethod
    def of(cls, study: Study, counted: Collection[str], shared: Iterable[RandomTerm] = ()) -> Self:
        """A column whose groups are ``counted`` may interact with the settings, if the pilot can
        tell by how much, and the user's own terms do not already say how. It also has any of the
        ``shared`` terms, which other outcomes call for, whose variance the pilot can tell.
        """
        grouping, runs, model = grouping_of(study), runs_of(study), model_of_table(study)
        assert grouping is not None

        def with_term(known: Grouping, runs: Runs, term: RandomTerm) -> tuple[Grouping, Runs]:
            if {*term.columns} <= {*known.columns, *known.unused}:
                tried = (wider := known.with_term(term, 1.0)).added_to(runs)
                is_new = len(tried.random) == len(wider.terms)
                if is_new and not obstacles(grouped_runs(model, tried, list(tried.random))):
                    return wider, tried
            return known, runs

        for term in shared:
            grouping, runs = with_term(grouping, runs, term)
        for level in levels_of(grouping):
            columns = (*level.within, level.name)
            is_said = any(
                own.factors and set(own.columns) == set(columns) for own in grouping.given
            )
            if level.name in counted and not (level.factors or is_said):
                names = [*columns, *grouping.varied]
                grouping, runs = with_term(grouping, runs, grouping.term(":".join(names), names))
        if grouping is not grouping_of(study) or not isinstance(model, MixedModel):
            model = MixedModel.fitted(model, runs, list(runs.random))
            model = model.without_lack_of_fit(runs) if model.problem.misfit.is_wide else model
        return cls(grouping, runs, model)

    @cached_property
    def levels(self) -> list[Level]:
        """Every grouping column."""
        return levels_of(self.grouping)

    def closure(self, columns: Sequence[str]) -> set[str]:
        """These columns, and those that they are nested in."""
        return {*columns, *chain(*(own.within for own in self.levels if own.name in columns))}

    def size(self, columns: Collection[str]) -> int:
        """The rows in a typical group of these columns."""
        return int(np.median(np.bincount(self.grouping.labels(columns))))

    def replicates(self, columns: Collection[str]) -> int:
        """The rows that a typical setting has in such a group."""
        return self.size([*columns, *self.grouping.factors])

    @cached_property
    def trials(self) -> float:
        """With a family, those that a typical setting has in an innermost group."""
        cells = self.grouping.labels([*(own.name for own in self.levels), *self.grouping.factors])
        return float(np.median(np.bincount(cells, self.runs.counts)))

    @cached_property
    def has_totals_alone(self) -> bool:
        """Whether each of those is one total, whose dispersion then holds the group's effect."""
        family, columns = self.model.problem.family, [own.name for own in self.levels]
        return (
            bool(family)
            and self.replicates(columns) == 1
            and (family == "poisson" or self.trials > 1)
        )

    def incomplete(self, entries: int) -> Level | None:
        """The innermost column, if its groups are too small for so many entries and only shift."""
        outer = {name for own in self.levels for name in own.within}
        outer |= {name for own in self.grouping.terms if own.factors for name in own.columns}
        inner = [own for own in self.levels if own.name not in outer]
        if any(own.factors for own in self.levels) or self.whole_plots(self.levels):
            return None  # small blocks would cut across the units
        sizes = [self.size([*own.within, own.name]) for own in inner]
        # A complete block with a few plots lost is still one.
        is_small = bool(inner) and 1 < min(sizes) < 0.8 * entries
        return inner[int(np.argmin(sizes))] if is_small else None

    def whole_plots(self, levels: Sequence[Level]) -> list[tuple[str, ...]]:
        """The factors of the user's terms that split an innermost group into larger plots."""
        cell, count = {own.name for own in levels}, len(self.grouping.varied)
        splits = (own for own in self.grouping.given if self.closure(own.columns) == cell)
        return sorted({own.factors for own in splits if 0 < len(own.factors) < count}, key=len)


def levels_of(grouping: Grouping) -> list[Level]:
    """Those that others are nested in come first, and then those that interact with settings."""
    uses = [*grouping.blocks, *(own.columns for own in grouping.terms)]
    names = list(dict.fromkeys(chain(*uses)))

    def is_always_with(inner: str, outer: str) -> bool:
        return all(outer in own for own in uses if inner in own) or is_nested(
            grouping.columns[inner], grouping.columns[outer]
        )

    def is_within(inner: str, outer: str) -> bool:
        is_later = names.index(inner) > names.index(outer)
        return (
            inner != outer
            and is_always_with(inner, outer)
            and (is_later or not is_always_with(outer, inner))
        )

    within = {name: {other for other in names if is_within(name, other)} for name in names}
    for _ in names:
        within = {
            n: own.union(*(within[other] for other in own)) - {n} for n, own in within.items()
        }
    linked = {name for own in grouping.terms if own.factors for name in own.columns}
    names.sort(
        key=lambda name: (len(within[name]), name not in linked, -_count(grouping.columns[name]))
    )
    parents = {name: tuple(other for other in names if other in within[name]) for name in names}
    return [
        Level(name, parents[name], grouping.held_by(grouping.labels([*parents[name], name])))
        for name in names
    ]


def _count(levels: Ints) -> int:
    return len(pd.unique(levels))
