"""Which combinations of levels can exist, as far as a formula and its settings show."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from linbai.formulas.dependence import derived, mixture
from linbai.formulas.settings import group_ids, numeric_columns, setting_labels
from linbai.support.shell import shell_word
from linbai.tables.labels import BLANK_LEVEL, as_label

if TYPE_CHECKING:
    from linbai.formulas.formula import Formula

MAX_COMBINATIONS = 200_000

_NOTHING = {"0", "none", "no", "nil", "control", "untreated", "na", "n/a", "-", BLANK_LEVEL}


@dataclass(frozen=True, eq=False)
class Possible:
    """``settings`` are known to exist. A combination that they lack may exist too, unless it is
    ``forbidden``, or some of its factors are tied. ``runs`` has the setting of each run.
    """

    model: Formula
    settings: pd.DataFrame
    runs: pd.DataFrame
    forbidden: pd.DataFrame

    def ties(self, by: list[str]) -> list[pd.DataFrame]:
        """For each set of tied factors that bears on an average, its combinations."""
        sets = [names for names, inner in self._nested if not (inner in by or {*names} <= {*by})]
        sets += [names for names in self._bound if not {*names} <= {*by}]
        tables = [self.settings[names].drop_duplicates() for names in sets]
        tables += self._own_ranges(by)
        tables += [table for table in self._ranges_of_labels if not {*table} <= {*by}]
        return [table for table in tables if not _is_crossed(table)]

    def members(self, by: list[str], ties: list[pd.DataFrame]) -> pd.DataFrame | None:
        """Every combination that these ties leave, level by level; None if there are too many."""
        whole = self.settings[by].drop_duplicates()
        left = [*ties, *(self.settings[[name]].drop_duplicates() for name in self.settings)]
        while left:
            part = left.pop(int(np.argmax([own.columns.isin(whole.columns).any() for own in left])))
            shared = [name for name in part if name in whole]
            each = len(part) / (len(part[shared].drop_duplicates()) if shared else 1)
            if len(whole) * each > MAX_COMBINATIONS:
                return None
            whole = whole.merge(part, how="inner" if shared else "cross")
        whole = whole[list(self.settings)]
        both = pd.concat([self.forbidden, whole], ignore_index=True)
        return whole[~both.duplicated().to_numpy()[len(self.forbidden) :]].reset_index(drop=True)

    def refuse_doubtful(self, by: list[str], members: pd.DataFrame | None) -> None:
        """A level that was only ever at 0 is either a control, or short of runs. That matters
        if it is being chosen, or if it or the amount interacts with what is.
        """
        meets = {name for pair in self.model.interacting if pair & {*by} for name in pair}
        for name in (own for own in numeric_columns(self.settings) if own not in by):
            values = self.settings[name]
            if values.min() or values.nunique() < 3:
                continue
            for group in [by, *([label] for label in self._labels if meets & {label, name})]:
                most = values.groupby(group_ids(self.settings[group])).transform("max")
                at_zero = self.settings.loc[most == 0, group].drop_duplicates()
                if members is not None:
                    at_zero = at_zero.merge(members.loc[members[name] > 0, group])
                if len(at_zero):
                    raise _doubtful(setting_labels(at_zero.head(1))[0], name)

    @property
    def _labels(self) -> list[str]:
        return list(self.settings.columns.drop(numeric_columns(self.settings)))

    @cached_property
    def _ranges_of_labels(self) -> list[pd.DataFrame]:
        return [table for label in self._labels for table in self._own_ranges([label])]

    @cached_property
    def _nested(self) -> list[tuple[list[str], str | None]]:
        """Each label that lies within another factor, and its name if only the data say so."""
        terms, found = list(map(set, self.model.term_columns)), []
        labels = self._labels
        for outer, inner in permutations(self.settings, 2):
            if inner not in labels:
                continue
            is_written = all(outer in term for term in terms if inner in term) and any(
                outer in term and inner not in term for term in terms
            )
            pairs = self.settings[[outer, inner]].drop_duplicates()
            if is_written or pairs[inner].is_unique:
                found.append(([outer, inner], None if is_written else inner))
        return found

    @cached_property
    def _bound(self) -> list[list[str]]:
        sets = [[own.column, *own.sources] for own in derived(self.settings)]
        return [*sets, parts] if (parts := mixture(self.settings)[0]) else sets

    def _own_ranges(self, by: list[str]) -> Iterator[pd.DataFrame]:
        """Levels whose doses do not meet keep their own, and so does an untreated control.

        A number that mostly differs from run to run was measured, and so belongs to no level.
        """
        levels = group_ids(self.settings[by])
        for name in self.settings.columns.drop(by):
            column = self.settings[name]
            nothing = [own for own in column.unique() if as_label(own).casefold() in _NOTHING]
            spans = column.isin(nothing).astype(float)
            if column.dtype != "category" and self.runs[name].duplicated(keep=False).mean() > 0.5:
                spans = column
            ranges = spans.groupby(levels).agg(["min", "max"]).sort_values("min")
            parts = (ranges["min"] > ranges["max"].cummax().shift()).cumsum()[levels].to_numpy()
            if parts.any():
                yield pd.concat(
                    part[by].drop_duplicates().merge(part[[name]].drop_duplicates(), how="cross")
                    for _, part in self.settings.groupby(parts)
                )


def every_combination(settings: pd.DataFrame) -> pd.DataFrame:
    """Of their levels; none if there are too many."""
    levels = [column.drop_duplicates() for _, column in settings.items()]
    if np.prod(list(map(len, levels)), dtype=float) > MAX_COMBINATIONS:
        return settings.iloc[:0]
    return pd.MultiIndex.from_product(levels).to_frame(index=False).astype(settings.dtypes)


def _doubtful(level: str, name: str) -> ValueError:
    return ValueError(
        f"{level} occurs only with {name}=0, so it is unclear whether to average it over the other "
        f"levels of {name}. If it cannot have them, give forbid= (--forbid "
        f"{shell_word(f'{level}, {name}>0')}). If it can, give candidates='factorial' "
        "(--candidates factorial)."
    )


def _is_crossed(table: pd.DataFrame) -> bool:
    return len(table) == table.nunique().astype(float).prod()
