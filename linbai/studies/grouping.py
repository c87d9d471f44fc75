"""How a table's runs fall into groups: its blocks, its random terms, and its other columns."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from designs import Floats, Ints
from linbai.formulas.random_terms import Spelt
from linbai.formulas.settings import numeric_columns
from linbai.models import LinearModel, Runs
from linbai.models.clusters import is_nested
from linbai.models.mixed.model import KNOWN_KINDS, MixedModel, grouped_runs
from linbai.models.mixed.reml import NotConvergedError, obstacles
from linbai.models.mixed.terms import RandomTerm, combined
from linbai.studies.nuisance import block_terms
from linbai.tables.cells import Table, is_unnamed
from linbai.tables.labels import labels

MAX_TERMS = 12

_CLEAR = 0.01  # a p-value
_OBSTACLES = {
    "one level": "has only one level in the table, so its variance cannot be estimated. Leave it "
    "out. The answer is then about that one level.",
    "every row": "has a level for every row, so it is the residual itself. Leave it out.",
    "fixed": "is already in the formula or the blocks, which leave it nothing to explain. Give it "
    "as fixed or as random, but not both.",
    "confounded": "makes the same comparisons as the residual or an earlier term, so their "
    "variances cannot be told apart. Leave it out.",
}


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each mapping gives, by a column's name, the number of every run's level.

    Attributes
    ----------
    columns, factors, unused : mapping
        The columns that blocks and random terms name, the formula's, and the table's others.
    amounts : mapping
        The values themselves, of the factors that are numbers.
    blocks : list
        The columns of each kind of fixed block. If ``are_ordered``, the outermost is first.
    terms : tuple of RandomTerm
        Those that were given, and then any that were ``found``, whose p-values that has.
    """

    columns: Mapping[str, Ints]
    factors: Mapping[str, Ints]
    unused: Mapping[str, Ints]
    amounts: Mapping[str, Floats]
    blocks: Sequence[tuple[str, ...]]
    are_ordered: bool
    terms: tuple[RandomTerm, ...] = ()
    found: tuple[float, ...] = ()

    @classmethod
    def read(cls, table: Table, settings: pd.DataFrame, written: list[str]) -> Self:
        """``table`` and ``settings`` have a row for each run that was made, and the blocks are as
        they were ``written``. Only a slash says which column is the outer one.
        """
        blocks = block_terms(table, written)
        columns = {name: _levels(table, name) for name in chain(*blocks)}
        factors = {str(name): pd.factorize(own)[0] for name, own in settings.items()}
        return cls(
            columns,
            factors,
            dict(_unused(table)),
            {name: settings[name].to_numpy(float) for name in numeric_columns(settings)},
            list(map(tuple, blocks)),
            not re.search("[:*%]", " ".join(written)),
        )

    @property
    def count(self) -> int:
        """Of the runs."""
        return len(next(iter(self.factors.values())))

    @property
    def varied(self) -> tuple[str, ...]:
        """The factors that have more than one level."""
        return tuple(name for name, own in self.factors.items() if own.any())

    @property
    def given(self) -> tuple[RandomTerm, ...]:
        """The terms that the user named."""
        return self.terms[: len(self.terms) - len(self.found)]

    @property
    def is_clear(self) -> bool:
        """Whether it has a term that was given, or that the runs leave no doubt of."""
        return bool(self.given) or self.refutes_given

    @property
    def refutes_given(self) -> bool:
        """Whether the runs leave no doubt of some term that was not given."""
        return min(self.found, default=1) < _CLEAR

    def labels(self, names: Iterable[str]) -> Ints:
        """The number of each run's combination of these columns."""
        every = {**self.unused, **self.columns, **self.factors}
        return combined((every[name] for name in names), self.count)

    def held_by(self, groups: Ints) -> tuple[str, ...]:
        """The factors that are constant within each of these groups."""
        return tuple(
            name for name, own in self.factors.items() if own.any() and is_nested(groups, own)
        )

    def term(self, name: str, names: Sequence[str]) -> RandomTerm:
        """That of these columns' combinations."""
        columns = tuple(own for own in names if own not in self.factors)
        return RandomTerm(name, columns, self.held_by(self.labels(names)))

    def with_term(self, term: RandomTerm, p_value: float | None = None) -> Self:
        """With one more, which has a p-value if it was found."""
        taken = {name: self.unused[name] for name in term.columns if name not in self.columns}
        found = self.found if p_value is None else (*self.found, p_value)
        return replace(
            self, columns={**self.columns, **taken}, terms=(*self.terms, term), found=found
        )

    def added_to(self, runs: Runs) -> Runs:
        """The runs, with the groups of its terms."""
        random = {own.name: self.labels(own.grouped_by) for own in self.terms}
        slopes = {
            own.name: own.loadings(self.amounts[own.factors[0]]) for own in self.terms if own.slope
        }
        return replace(runs, random=random, slopes=slopes)

    def with_given(self, table: Table, spelt: Sequence[Spelt]) -> Self:
        """With the terms that the user named. A column keeps the spelling of its other uses."""
        grouping, seen = self, set()
        known = {table.find(name): name for name in [*self.columns, *self.factors]}
        for own in spelt:
            names = [known.setdefault(table.find(name), name) for name in own.columns]
            new = {
                n: _levels(table, n) for n in names if n not in {*grouping.columns, *self.factors}
            }
            grouping = replace(grouping, columns={**grouping.columns, **new})
            if frozenset(names) not in seen:
                seen.add(frozenset(names))
                grouping = grouping.with_term(grouping.term(own.name, names))
        if len(grouping.terms) > MAX_TERMS:
            raise ValueError(
                f"There are {len(grouping.terms)} random terms, past the size limit of {MAX_TERMS}."
            )
        return grouping


def with_given_terms(
    model: LinearModel, runs: Runs, grouping: Grouping, spelt: Sequence[Spelt]
) -> tuple[LinearModel, Runs, Grouping]:
    """The model fitted with the user's random terms, once each is found to have a variance."""
    if not spelt:
        return model, runs, grouping
    noise = model.problem.noise
    if model.problem.covariance or noise.groups is not None or not isinstance(noise, KNOWN_KINDS):
        raise ValueError(
            "Random terms cannot go with noise_by, noise or covariance. Leave that out: noise that "
            "differs between settings is allowed for without it."
        )
    names, strata = (
        [own.name for own in grouping.terms],
        {own.name for own in spelt if own.is_stratum},
    )
    entries = grouped_runs(model, grouping.added_to(runs), names)
    if not entries.scale:
        raise ValueError("The model fits the table exactly, so the random terms have no variance.")
    for name, obstacle in obstacles(entries).items():
        if name not in strata or obstacle == "one level" or len(names) == 1:
            raise ValueError(f"The random term {name} {_OBSTACLES[obstacle]}")
        names.remove(name)
    grouping = replace(grouping, terms=tuple(own for own in grouping.terms if own.name in names))
    fitted = MixedModel.fitted(model, runs := grouping.added_to(runs), names)
    if fitted.components.is_degenerate:
        raise NotConvergedError(
            f"The REML fit of {', '.join(names)} does not converge: with those effects it fits "
            "every run exactly, so the residual variance goes to 0. If rows are copies of each "
            "other, keep one of each and leave out their term."
        )
    return fitted, runs, grouping


def _levels(table: Table, name: str) -> Ints:
    return pd.factorize(labels(table, name))[0]


def _unused(table: Table) -> Iterator[tuple[str, Ints]]:
    """Those in which most runs share their value with another. A blank shares nothing."""
    used, headers = set(map(table.find, table.used)), list(map(str, table.cells.columns))
    for at, header in enumerate(headers):
        if at in used or is_unnamed(header) or headers.count(header) > 1:
            continue
        levels, values = pd.factorize(table.cells.iloc[:, at])
        is_blank = np.asarray(values.astype(object) == "")[levels]
        levels = pd.factorize(np.where(is_blank, -1 - np.arange(len(levels)), levels))[0]
        if levels.any() and np.mean(np.bincount(levels)[levels] > 1) >= 0.5:
            yield header, levels
