"""How a plan that counts groups lays out its runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from designs import Ints
from linbai.models.mixed.terms import RandomTerm, combined
from linbai.planning.books import column_of, order_stream


class Level(NamedTuple):
    """A grouping column, each of whose groups has a complete set of runs.

    It is nested in the columns ``within``. If its groups each keep some ``factors`` constant, as
    whole plots do, then one group for each of their combinations makes such a set.
    """

    name: str
    within: tuple[str, ...]
    factors: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Field:
    """How a grouped plan's runs are laid out, and the terms by which they are analysed.

    Attributes
    ----------
    levels : sequence of Level
        The outermost is first.
    counts : sequence of int
        For one look: the sets at each level, and then the replicates in each innermost group.
    arms : sequence of int
        Those of one replicate.
    small : str
        The column of any incomplete blocks. Each replicate has ``n_small`` of them.
    orders : sequence of sequence of int
        As `designs.resolvable` gives them, by position in ``arms``.
    blocks : sequence of sequence of str
        The columns of each kind of fixed block.
    whole_plots : sequence of sequence of str
        The factors whose runs are kept together within a replicate, the largest plots first.
    factors : sequence of str
        The names of all the factors, in the problem's order.
    """

    levels: Sequence[Level]
    counts: Sequence[int]
    arms: Sequence[int]
    small: str
    n_small: int
    orders: Sequence[Sequence[int]]
    terms: Sequence[RandomTerm]
    blocks: Sequence[Sequence[str]]
    whole_plots: Sequence[Sequence[str]]
    factors: Sequence[str]
    in_totals: bool

    def book(self, settings: Ints, seed: int, done: int = 0) -> pd.DataFrame:
        """Its rows, after so many outermost sets are ``done``. ``settings`` are arms' levels."""
        return _Plots(self, settings, order_stream(seed, done), done).book()

    def saved(self) -> dict[str, Any]:
        """What `restored` takes, once it has been through JSON."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        """From a journal."""
        levels = [Level(name, tuple(within), tuple(held)) for name, within, held in saved["levels"]]
        terms = [
            RandomTerm(name, tuple(columns), tuple(factors), slope and tuple(slope))
            for name, columns, factors, slope in saved["terms"]
        ]
        typed: dict[str, Any] = {"levels": levels, "terms": terms}
        return cls(**saved | typed)


class _Plots:
    """Every run of a field, with its groups, in an order that is random at each level."""

    def __init__(self, field: Field, settings: Ints, rng: np.random.Generator, done: int) -> None:
        self._field, self._rng, self._done, size = field, rng, done, len(field.arms)
        self._shape = (*field.counts[:-1], 1 if field.in_totals else field.counts[-1])
        *sets, place = np.indices((*self._shape, size)).reshape(len(self._shape) + 1, -1)
        sets[0] = sets[0] + done
        self._replicates = np.arange(len(place)) // size
        turns = self._replicates + done * math.prod(self._shape[1:])
        self._arms = np.array(field.arms)[np.array(field.orders)[turns % len(field.orders), place]]
        self._sets = {level.name: own for level, own in zip(field.levels, sets, strict=False)}
        factors = dict(zip(field.factors, settings[self._arms].T, strict=True))
        self._outer = [self._sets[level.name] for level in field.levels if not level.factors]
        self._units = {
            level.name: self._shuffled(
                *self._outer, self._groups(level), *(factors[name] for name in level.factors)
            )
            for level in field.levels
            if level.factors
        }
        self._small = self._shuffled(self._replicates, place * field.n_small // size)
        whole_plots = (
            self._shuffled(self._replicates, *(factors[name] for name in names))
            for names in field.whole_plots
        )
        keys = [*self._outer, *self._units.values(), sets[-1], self._small, *whole_plots]
        self._order = np.lexsort([rng.random(len(place)), *reversed(keys)])

    def book(self) -> pd.DataFrame:
        """A grouping's own column stands in for any usual one of that name."""
        field, columns = self._field, {}
        for level in field.levels:
            own = self._sets[level.name][self._order] + 1
            if level.factors or (level.within and level.name.casefold() == "block"):
                own = self._numbered(self._units.get(level.name, self._groups(level)))
            columns[column_of(level.name)] = own
        small = {column_of(field.small): self._numbered(self._small)} if field.small else {}
        taken = {name.casefold() for name in [*columns, *small]}
        for name, own in self._usual().items():
            columns |= small if name != "replicate" else {}
            columns |= {} if name in taken else {name: own}
        trials = {"trials": field.counts[-1]} if field.in_totals else {}
        return pd.DataFrame(columns | small | {"arm": self._arms[self._order]} | trials)

    def _usual(self) -> dict[str, Ints]:
        """Units need not lie in replicates or in blocks, and rows of totals are no plots."""
        in_totals, usual = self._field.in_totals, {}
        blocks = self._numbered(self._combined(self._outer) if self._units else self._small)
        if not (self._units or in_totals):
            usual["replicate"] = self._replicate_numbers()
        if self._outer or not self._units:
            usual["block"] = blocks
        if not in_totals:
            usual["order"] = pd.Series(blocks).groupby(blocks).cumcount().to_numpy() + 1
            usual["plot"] = self._numbered(np.arange(len(blocks)))
        return usual

    def _replicate_numbers(self) -> Ints:
        """Within each site, unless the outermost groups are themselves the replicates."""
        numbers = self._numbered(self._replicates)
        crossed = [self._sets[level.name] for level in self._field.levels if not level.within]
        if not crossed or (len(crossed) == len(self._sets) and self._shape[-1] == 1):
            return numbers
        sites = self._combined(crossed)[self._order]
        return numbers - pd.Series(numbers).groupby(sites).transform("min").to_numpy() + 1

    def _groups(self, level: Level) -> Ints:
        return self._combined([self._sets[name] for name in (*level.within, level.name)])

    def _combined(self, columns: Sequence[Ints]) -> Ints:
        return combined(columns, len(self._arms))

    def _shuffled(self, *columns: Ints) -> Ints:
        groups = self._combined(columns)
        return self._rng.permutation(groups.max() + 1)[groups]

    def _numbered(self, groups: Ints) -> Ints:
        """In the book's order, and after those of the sets that are done."""
        found = pd.factorize(groups[self._order])[0]
        return found + 1 + self._done * ((found.max() + 1) // self._shape[0])
