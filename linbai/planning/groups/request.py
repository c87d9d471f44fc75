"""A plan's arguments about groups."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import pandas as pd

from designs import as_count, as_scale
from linbai.planning.groups.structure import levels_of
from linbai.studies.study import Study, grouping_of
from linbai.support.text import amount, listed
from linbai.tables.cells import key


class Request(NamedTuple):
    """By grouping column: how many new groups there are, and what one costs."""

    counts: dict[str, int]
    costs: dict[str, float]

    @classmethod
    def checked(cls, study: Study | None, groups: object, group_costs: object) -> Self:
        """With the columns spelt as the study has them."""
        grouping = grouping_of(study)
        columns = {key(own.name): own.name for own in levels_of(grouping)} if grouping else {}
        counts, costs = (
            _by_column(argument, given, columns)
            for argument, given in (("groups", groups), ("group_costs", group_costs))
        )
        return cls(
            {name: as_count(f"groups[{name!r}]", own) for name, own in counts.items()},
            {
                name: as_scale(f"group_costs[{name!r}]", own, or_zero=True)
                for name, own in costs.items()
            },
        )

    @property
    def columns(self) -> set[str]:
        """Those that it names."""
        return {*self.counts, *self.costs}

    def as_options(self) -> list[tuple[str, object]]:
        """The same, as flags and their values."""
        return [
            (flag, f"{name}={amount(value, '')}")
            for flag, given in (("groups", self.counts), ("group_costs", self.costs))
            for name, value in given.items()
        ]


def _by_column(argument: str, given: object, columns: dict[str, str]) -> dict[str, float]:
    if given is None:
        return {}
    flag = f"--{argument.replace('_', '-')}"
    if not isinstance(given, Mapping | pd.Series):
        raise ValueError(
            f"{argument} must give a number for each grouping column, as in {{'site': 8}} "
            f"({flag} site=8), not {given!r}."
        )
    for name, _ in given.items():
        if key(name) not in columns:
            raise ValueError(
                f"{argument} ({flag}) names {name!r}, but the grouping columns are: "
                f"{listed(list(columns.values()))}. They come from a pilot's random terms "
                "(--random) and blocks (--block)."
            )
    return {columns[key(name)]: value for name, value in given.items()}
