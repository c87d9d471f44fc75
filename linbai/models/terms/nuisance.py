"""Free effects, which are fitted and then set aside."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from designs import Floats, Ints
from linbai.models.runs import Runs
from linbai.models.terms.base import Term, indicators


@dataclass(frozen=True)
class Shifts(Term):
    """Each block of a batch has a level of its own. Runs that come in blocks always have this."""

    def loadings(self, runs: Runs, features: Floats) -> Ints:
        return np.full(len(features), -1) if runs.blocks is None else runs.blocks

    def describe(self) -> str:
        return "each block shifts all its outcomes alike"


@dataclass(frozen=True)
class Blocks(Term):
    """A table's blocks of one kind. Their effects average 0 over the runs or, ``evenly``, over the
    blocks, so that fitted means are at the average block.

    Where they lie ``within`` the levels of a factor, that has each block's level, and they average
    0 at each of those.
    """

    name: str
    evenly: bool = False
    within: tuple[int, ...] = ()

    def loadings(self, runs: Runs, features: Floats) -> Floats:
        blocks, first = np.unique(labels := _column(runs.groups, self.name, "block"), True)
        levels = np.array(self.within)[labels] if self.within else 0 * labels
        columns, own = indicators(labels), levels[first]
        sizes = np.ones(len(blocks)) if self.evenly else columns.sum(axis=0)
        columns -= (levels[:, None] == own) * (sizes / np.bincount(own, sizes)[own])
        return np.delete(columns, np.unique(own, return_index=True)[1], axis=1)

    def describe(self) -> str:
        return f"each {self.name} shifts all its outcomes alike"


@dataclass(frozen=True)
class Covariate(Term):
    """A slope on a number that was measured and not chosen."""

    name: str

    def loadings(self, runs: Runs, features: Floats) -> Floats:
        values = _column(runs.covariates, self.name, "covariates")
        return values[:, None] / (np.abs(values).max(initial=0) or 1)

    def describe(self) -> str:
        return f"a slope on {self.name}"


@dataclass(frozen=True)
class Level(Term):
    """One shift of a whole batch, such as a pilot that was run under other conditions."""

    def loadings(self, runs: Runs, features: Floats) -> Floats:
        return np.ones((len(features), 1))

    def describe(self) -> str:
        return "each batch shifts all its outcomes alike"


def _column(columns: Mapping[str, np.ndarray], name: str, argument: str) -> np.ndarray:
    if name not in columns:
        raise ValueError(f"No column {name!r} came with these runs. For a table, give {argument}=.")
    return columns[name]
