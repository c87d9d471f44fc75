"""A plan's runs as they are to be laid out and made: its field book."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from designs import Ints
from linbai.models.mixed.terms import RandomTerm, combined

_ORDER_STREAM = 5


def book_of_blocks(
    blocks: Sequence[Sequence[int]] | Ints,
    seed: int,
    look: int,
    *,
    in_totals: bool,
    alias: str = "",
) -> pd.DataFrame:
    """A row per run of one look, in random order: its ``block``, ``order`` there and ``arm``.

    Blocks that resolve also have a ``replicate`` and a ``plot``. ``alias`` is a pilot's name for
    its blocks. With ``in_totals``, a row is all the ``trials`` of one arm in a block.
    """
    rng, arms = np.random.default_rng([seed, _ORDER_STREAM, look]), np.array(blocks)
    entries, size = len(np.unique(arms)), arms.shape[1]
    resolves = not (in_totals or entries % size or arms.size % entries)
    resolves = resolves and bool(np.diff(np.sort(arms.reshape(-1, entries))).all())
    sets = rng.permutation(arms.reshape(-1, entries // size if resolves else 1, size))
    order = rng.random(sets.shape[:2]).argsort()[..., None]
    arms = rng.permuted(np.take_along_axis(sets, order, axis=1), axis=2).ravel()
    runs = np.arange(len(arms)) + look * len(arms)
    book = pd.DataFrame({"block": runs // size + 1, "order": runs % size + 1, "arm": arms})
    if in_totals:
        book = book.groupby(["block", "arm"], sort=False).size().reset_index(name="trials")
    if resolves:
        book.insert(0, "replicate", runs // entries + 1)
        book.insert(3, "plot", runs + 1)
    if alias and alias.casefold() not in book:
        book.insert(0, alias, book["block"])
    return book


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

    @property
    def runs(self) -> int:
        """Those of one look."""
        return math.prod(self.counts) * len(self.arms)

    def book(self, settings: Ints, seed: int, done: int = 0) -> pd.DataFrame:
        """Its rows, after so many outermost sets are ``done``. ``settings`` are arms' levels."""
        rng = np.random.default_rng([seed, _ORDER_STREAM, done])
        shape = (*self.counts[:-1], 1 if self.in_totals else self.counts[-1])
        n_cells, size = math.prod(shape), len(self.arms)
        *sets, place = np.indices((*shape, size)).reshape(len(shape) + 1, -1)
        cell, before = np.arange(len(place)) // size, done * (n_cells // shape[0])
        sets[0] = sets[0] + done
        arms = np.array(self.arms)[np.array(self.orders)[(cell + before) % len(self.orders), place]]
        of_factor = dict(zip(self.factors, settings[arms].T, strict=True))

        def shuffled(*columns: Ints) -> Ints:
            groups = combined(columns, len(arms))
            return rng.permutation(groups.max() + 1)[groups]

        own = dict(zip((level.name for level in self.levels), sets, strict=False))
        outer = [own[level.name] for level in self.levels if not level.factors]
        units = {
            level.name: shuffled(
                *outer,
                *(own[n] for n in (*level.within, level.name)),
                *(of_factor[n] for n in level.factors),
            )
            for level in self.levels
            if level.factors
        }
        small = shuffled(cell, place * self.n_small // size)
        plots = [shuffled(cell, *(of_factor[n] for n in names)) for names in self.whole_plots]
        keys = [*outer, *units.values(), sets[-1], small, *plots, rng.random(len(arms))]
        order = np.lexsort(keys[::-1])

        def numbered(groups: Ints) -> Ints:
            found = pd.factorize(groups[order])[0]
            return found + 1 + done * ((found.max() + 1) // shape[0])

        book = pd.DataFrame(
            {
                name: numbered(units[name]) if name in units else values[order] + 1
                for name, values in own.items()
            },
            index=range(len(arms)),
        )
        blocks = numbered(combined(outer, len(arms)) if units else small)
        usual = {} if units and not outer else {"block": blocks}
        if self.small:
            usual = {self.small: numbered(small)} | {
                n: usual[n] for n in usual if n != self.small.casefold()
            }
        if not (units or self.in_totals):
            # A replicate is numbered within its site, as it is in the field.
            crossed = [own[level.name] for level in self.levels if not level.within]
            sites = combined(crossed if len(crossed) < len(own) or shape[-1] > 1 else [], len(arms))
            first = pd.Series(numbered(cell)).groupby(sites[order]).transform("min").to_numpy()
            usual = {"replicate": numbered(cell) - (first - 1) * sites.any()} | usual
        if not self.in_totals:
            usual["order"] = pd.Series(blocks).groupby(blocks).cumcount().to_numpy() + 1
            usual["plot"] = np.arange(len(arms)) + 1 + before * size
        taken = {name.casefold() for name in book}
        book = book.assign(**{name: own for name, own in usual.items() if name not in taken})
        trials = {"trials": self.counts[-1]} if self.in_totals else {}
        return book.assign(arm=arms[order], **trials)

    def saved(self) -> dict[str, Any]:
        """What `restored` takes, once it has been through JSON."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> Self:
        """From a journal."""
        typed: dict[str, Any] = {
            key: [kind(name, tuple(first), tuple(second)) for name, first, second in saved[key]]
            for key, kind in (("levels", Level), ("terms", RandomTerm))
        }
        return cls(**saved | typed)
