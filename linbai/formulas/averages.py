"""Feature rows for the levels of some factors, averaged equally over the levels of the others."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from designs import Floats, Information, Ints, check_size
from linbai.formulas.possible import MAX_COMBINATIONS, Possible
from linbai.formulas.settings import group_ids, plain_values, setting_labels
from linbai.formulas.terms import MarginalRows, Term, Terms
from linbai.support.text import in_words, listed
from linbai.tables.cells import Table, quoted
from theory.members import Members

if TYPE_CHECKING:
    from linbai.formulas.formula import Features, Formula

_OCCURRING = "the combinations that occur of {}"


class Averaged(NamedTuple):
    """Some factors' ``levels`` and their average ``rows``.

    Where the average is not simply over every combination, ``settings`` lists what it is over, and
    ``members`` has their features. ``scope`` says it in words, given the other factors' names.
    """

    levels: pd.DataFrame
    rows: Floats
    scope: str = "the levels of {}"
    settings: pd.DataFrame | None = None
    members: Members | None = None
    left_out: tuple[str, ...] = ()  # the labels of levels whose average is unknown

    def among(self, kept: np.ndarray) -> Averaged:
        """Without the other levels."""
        levels, left_out = self.levels[kept], tuple(setting_labels(self.levels[~kept]))
        found = self._replace(
            levels=levels.reset_index(drop=True), rows=self.rows[kept], left_out=left_out
        )
        if self.members is None or self.settings is None:
            return found
        settings = self.settings[kept[self.members.owners]]
        return found._replace(settings=settings, members=self.members.among(np.flatnonzero(kept)))


@dataclass(frozen=True, eq=False)
class Averages:
    """An average is over the combinations of the levels in ``settings.iloc[choices]`` that can
    exist. They are listed only if some cannot, or if it is an average ``of_rates``.
    """

    model: Formula
    settings: pd.DataFrame
    runs: pd.DataFrame  # from which transforms learn
    features: Features  # of the settings
    arms: Ints
    choices: Ints
    forbidden: pd.DataFrame
    of_rates: bool

    def by(self, factors: list[str]) -> Averaged:
        """For each combination of these factors that occurs, and that the model can place."""
        levels = self._possible.settings[factors].drop_duplicates()
        if len(factors) == len(self.model.variables):
            return Averaged(levels.reset_index(drop=True), self.features.matrix[levels.index])
        found = None
        for found in self._attempts(factors, levels):
            if self._are_known(found).all():
                return found
        if found is None:
            raise ValueError(
                f"The average by {in_words(factors)} is over more combinations of levels than the "
                f"size limit of {MAX_COMBINATIONS:,}. If a number was measured and not chosen, "
                "make it a covariate (--covariates)."
            )
        if (known := self._are_known(found)).sum() > 1:
            return found.among(known)
        first, other = setting_labels(found.levels.iloc[np.argsort(~known, kind="stable")[[0, -1]]])
        inner = next(name for name in self.model.variables if name not in factors)
        raise ValueError(
            f"{other} and {first} cannot be compared on average over the other factors, since "
            "the model needs combinations with them that are not among the settings. Leave out any "
            "interaction, or add those factors to by (--by). If each has levels of its own, nest "
            f"them, as in {quoted(factors[0])}/{quoted(inner)}. If one of those is no real level, "
            "delete its row from the table."
        )

    def marginals(self) -> Iterator[tuple[str, Averaged]]:
        """For each factor whose levels can be compared on average, with those in order."""
        for factor in self.model.variables:
            try:
                found = self.by([factor])
            except ValueError:
                continue
            order = found.levels[factor].sort_values().index.to_numpy()
            members = found.members and found.members.among(order)
            yield factor, Averaged(found.levels.iloc[order], found.rows[order], members=members)

    def terms(self) -> Terms:
        """The formula's terms, with the rows of each factor's marginal means."""
        features, marginals = self.features, {}
        for factor, (levels, rows, *_) in replace(self, of_rates=False).marginals():
            uses = np.array([factor in used for used in features.uses])
            own = rows if np.ptp(rows[:, ~uses], axis=0).any() else rows[:, uses]
            marginals[factor] = MarginalRows(
                plain_values(levels[factor]), rows[0].tolist(), own.tolist()
            )
        terms = [
            Term(features.terms[end], sorted(features.uses[start]), features.names[start:end])
            for start, end in pairwise([0, *features.terms])
        ]
        return Terms(self.model.variables, terms, marginals)

    def _attempts(self, factors: list[str], levels: pd.DataFrame) -> Iterator[Averaged]:
        """From the widest average to that over the others' combinations that occur."""
        possible, ties = self._possible, self._possible.ties(factors)
        others = possible.settings.drop(columns=factors).drop_duplicates()
        is_plain = not (ties or len(self.forbidden) or self.of_rates)
        if is_plain:
            possible.refuse_doubtful(factors, None)
            rows = self._over_every_combination(levels)
            whole = Averaged(levels.reset_index(drop=True), rows)
            if self._span.covers(rows).all():
                yield whole
            # Their own terms add the same to every row.
            apart = [not used & set(factors) for used in self.features.uses]
            rows[:, apart] = self.features.matrix[others.index][:, apart].mean(axis=0)
            yield whole._replace(scope=_OCCURRING)
        scope = "the levels of {} that can go with it" if ties or len(self.forbidden) else None
        for tied, words in [(ties, scope), ([others, *ties], _OCCURRING)][is_plain:]:
            if (settings := possible.members(factors, tied)) is not None:
                possible.refuse_doubtful(factors, settings)
                found = self._over(levels, settings)
                yield found._replace(scope=words or found.scope)

    def _are_known(self, found: Averaged) -> np.ndarray:
        """The levels that can be compared. A rate needs each of its settings."""
        if self.of_rates and (members := found.members):
            return members.mean(1.0 - self._span.covers(members.rows)) == 0
        return self._span.covers(found.rows - found.rows[self._span.covers(found.rows).argmax()])

    def _over_every_combination(self, levels: pd.DataFrame) -> Floats:
        """A term depends on few factors, so the full factorial is never built."""
        rows = np.zeros((len(levels), len(self.features.names)))
        for used, values in self._tables.items():
            own = [name for name in used if name in levels]
            others = tuple(at for at, name in enumerate(used) if name not in levels)
            at = tuple(self._levels[name][1][levels.index] for name in own)
            rows[:, self._columns(used)] = values.mean(axis=others)[at]
        return rows

    def _over(self, levels: pd.DataFrame, settings: pd.DataFrame) -> Averaged:
        owners = group_ids(pd.concat([levels, settings[list(levels)]]))[len(levels) :]
        order = np.argsort(owners, kind="stable")
        settings = settings.iloc[order]
        rows = self._at(settings)
        members = Members.equal(owners[order], np.zeros((len(rows), 0), np.int64), rows)
        found = Averaged(levels.reset_index(drop=True), members.mean(rows))
        return found._replace(settings=settings, members=members)

    def _at(self, grid: pd.DataFrame) -> Floats:
        """The settings themselves come first, so that every level is there to get its column."""
        check_size("The grid of levels to average over", len(grid), len(self.features.names))
        both = pd.concat([self.settings, grid], ignore_index=True)
        features = self.model.features(both, self.runs)
        if features.names != self.features.names or not np.isfinite(features.matrix).all():
            raise ValueError(
                f"The formula {self.model.text!r} cannot be averaged over its factors, since it "
                "has no value at some combinations of their levels."
            )
        return features.matrix[len(self.settings) :]

    @cached_property
    def _possible(self) -> Possible:
        return Possible(self.model, self.settings.iloc[self.choices], self.runs, self.forbidden)

    @cached_property
    def _span(self) -> Information:
        return Information.of(self.features.matrix[self.arms], np.ones(len(self.arms)))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _levels(self) -> dict[str, tuple[Ints, Ints]]:
        """For each factor, a setting that has each level, and the level of every setting."""
        found = {}
        for name in self.model.variables:
            codes = np.zeros(len(self.settings), dtype=np.int64)
            codes[self.choices] = pd.factorize(self.settings[name].iloc[self.choices])[0]
            found[name] = self.choices[np.unique(codes[self.choices], return_index=True)[1]], codes
        return found

    @cached_property
    def _tables(self) -> dict[tuple[str, ...], Floats]:
        """For each set of factors that some terms use, those terms at all their combinations."""
        names = self.model.variables
        groups = list(dict.fromkeys(tuple(sorted(used)) for used in self.features.uses))
        shapes = [[len(self._levels[name][0]) for name in used] for used in groups]
        sizes = list(map(math.prod, shapes))
        check_size("The grid of levels to average over", sum(sizes), len(self.features.names))
        starts = np.cumsum([0, *sizes])
        picks = {name: np.full(sum(sizes), self.choices[0]) for name in names}
        for used, shape, start, size in zip(groups, shapes, starts, sizes, strict=False):
            for name, codes in zip(used, np.indices(shape).reshape(len(used), size), strict=True):
                picks[name][start : start + size] = self._levels[name][0][codes]
        rows = self._at(
            pd.DataFrame({name: self.settings[name].array.take(picks[name]) for name in names})
        )
        return {
            used: rows[start : start + size, self._columns(used)].reshape(*shape, -1)
            for used, shape, start, size in zip(groups, shapes, starts, sizes, strict=False)
        }

    def _columns(self, used: tuple[str, ...]) -> list[bool]:
        return [own == set(used) for own in self.features.uses]


def factors_named(table: Table, model: Formula, by: list[str], option: str = "by") -> list[str]:
    """The formula's own names for these columns. One name may list several, as in "a, b"."""
    spelt = {table.find(name): name for name in model.variables}
    names = [
        part.strip().strip("`")
        for name in by
        for part in ([name] if table.find(name) is not None else name.replace("+", ",").split(","))
    ]
    for name in names:
        if table.find(name) not in spelt:
            raise ValueError(
                f"{option} (--{option.replace('_', '-')}) must name factors of the formula, which "
                f"are {', '.join(model.variables)}, not {name!r}."
            )
    return list(dict.fromkeys(spelt[table.find(name)] for name in names))


def averaging_line(factors: list[str], model: Formula, scope: str) -> str:
    """What is chosen among, for the study's summary."""
    others = [name for name in model.variables if name not in factors]
    rest = f", averaged equally over {scope.format(listed(others))}" if others else ""
    return f"The choice is by {' and '.join(factors)}{rest}."
