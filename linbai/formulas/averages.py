"""Feature rows for the levels of some factors, averaged equally over the levels of the others."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from designs import Floats, Information, Ints, check_size
from linbai.formulas.formula import Features, Formula
from linbai.formulas.settings import plain_values, setting_labels
from linbai.formulas.terms import MarginalRows, Term, Terms
from linbai.support.text import listed
from linbai.tables.cells import Table


@dataclass(frozen=True, eq=False)
class Averages:
    """The average is over every combination of the levels in ``settings.iloc[choices]``.

    A term depends on few factors, so it is averaged over their combinations alone, and the full
    factorial is never built.
    """

    model: Formula
    settings: pd.DataFrame
    runs: pd.DataFrame  # from which transforms learn
    features: Features  # of the settings
    arms: Ints
    choices: Ints

    def by(self, factors: list[str]) -> tuple[pd.DataFrame, Floats, bool]:
        """Each combination of these factors that occurs, and its average row.

        The flag is true if the model cannot estimate some combination of the other factors, and so
        their own terms, which add the same to every row, are averaged over those that occur.
        """
        chosen = self.settings.iloc[self.choices]
        levels = chosen[factors].drop_duplicates()
        rows = np.zeros((len(levels), len(self.features.names)))
        for used, values in self._tables.items():
            own = [name for name in used if name in factors]
            others = tuple(at for at, name in enumerate(used) if name not in factors)
            at = tuple(self._levels[name][1][levels.index] for name in own)
            rows[:, self._columns(used)] = values.mean(axis=others)[at]

        span = Information.of(self.features.matrix[self.arms], np.ones(len(self.arms)))
        if is_partial := not span.covers(rows).all():
            occurring = chosen.index[~chosen.drop(columns=factors).duplicated()]
            apart = [not used & set(factors) for used in self.features.uses]
            rows[:, apart] = self.features.matrix[occurring][:, apart].mean(axis=0)
        if (unknown := ~span.covers(rows - rows[0])).any():
            first, other = setting_labels(levels.iloc[[0, unknown.argmax()]])
            raise ValueError(
                f"{other} and {first} cannot be compared on average over the other factors, since "
                "the model needs combinations with them that are not among the settings. Leave "
                "out any interaction, or add those factors to by (--by). If one of those is no "
                "real level, delete its row from the table."
            )
        return levels.reset_index(drop=True), rows, is_partial

    def terms(self) -> Terms:
        """The formula's terms, with the rows of each factor's marginal means."""
        features, factors, marginals = self.features, self.model.variables, {}
        for factor in factors:
            try:
                levels, rows, _ = self.by([factor])
            except ValueError:
                continue
            ordered = levels[factor].sort_values()
            own = rows[ordered.index][:, [factor in used for used in features.uses]]
            marginals[factor] = MarginalRows(plain_values(ordered), rows[0].tolist(), own.tolist())
        terms = [
            Term(features.terms[end], sorted(features.uses[start]), features.names[start:end])
            for start, end in pairwise([0, *features.terms])
        ]
        return Terms(factors, terms, marginals)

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
        names, count = self.model.variables, len(self.settings)
        groups = list(dict.fromkeys(tuple(sorted(used)) for used in self.features.uses))
        shapes = [[len(self._levels[name][0]) for name in used] for used in groups]
        sizes = list(map(math.prod, shapes))
        check_size("The grid of levels to average over", sum(sizes), len(self.features.names))

        # The settings themselves come first, so that every level is there to get its column.
        starts = np.cumsum([count, *sizes])
        picks = {name: np.r_[0:count, np.full(sum(sizes), self.choices[0])] for name in names}
        for used, shape, start, size in zip(groups, shapes, starts, sizes, strict=False):
            for name, codes in zip(used, np.indices(shape).reshape(len(used), size), strict=True):
                picks[name][start : start + size] = self._levels[name][0][codes]
        grid = pd.DataFrame({name: self.settings[name].array.take(picks[name]) for name in names})
        features = self.model.features(grid, self.runs)
        if features.names != self.features.names or not np.isfinite(features.matrix).all():
            raise ValueError(
                f"The formula {self.model.text!r} cannot be averaged over its factors, since it "
                "has no value at some combinations of their levels."
            )
        return {
            used: features.matrix[start : start + size, self._columns(used)].reshape(*shape, -1)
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


def averaging_line(factors: list[str], model: Formula, is_partial: bool) -> str:
    """What is chosen among, for the study's summary."""
    others = [name for name in model.variables if name not in factors]
    over = "the combinations that occur of" if is_partial else "the levels of"
    rest = f", averaged equally over {over} {listed(others)}" if others else ""
    return f"The choice is by {' and '.join(factors)}{rest}."
