"""A GLM's rates. Over blocks and over settings, it is the rates that are averaged, never links."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from designs import Floats
from linbai.models.fit import Fit, covers, fit_regression, standardise
from linbai.models.regression import Regression
from linbai.models.terms import Blocks, Term
from theory import Problem
from theory.outcomes.rates import Family

_NO_EVENTS = 1e-6  # expected in all the runs together: what an infinite link leaves of none


class BlockShifts(NamedTuple):
    """How far each block moves the link, and its weight in an average."""

    shifts: Floats = np.zeros(1)
    weights: Floats = np.ones(1)

    def rates(self, family: Family, links: Floats) -> tuple[Floats, Floats]:
        """The average rate at each link, and over (link, block) its slope along a block's link."""
        each = family.rates(links[:, None] + self.shifts)
        return each @ self.weights, family.variance(each) * self.weights


@dataclass(frozen=True, eq=False)
class FittedRates:
    """The blocks' effects are the last columns of ``entries``, since an average rate needs them.

    ``blocks`` has those columns for each combination of blocks that was run.
    """

    problem: Problem
    entries: Regression
    blocks: Floats
    weights: Floats

    @classmethod
    def of(cls, problem: Problem, entries: Regression, terms: Sequence[Term]) -> Self:
        """``terms`` are those behind the entries' effects."""
        if not (kinds := [term for term in terms if isinstance(term, Blocks)]):
            return cls(problem, entries, np.zeros((1, 0)), np.ones(1))
        pairs = list(zip(terms, entries.effects, strict=True))
        columns = np.hstack([own.matrix() for term, own in pairs if term in kinds])
        rest = tuple(own for term, own in pairs if term not in kinds)
        blocks, counts = np.unique(columns, axis=0, return_counts=True)
        weights = np.ones(len(blocks)) if kinds[0].evenly else counts
        entries = replace(entries, rows=np.hstack([entries.rows, columns]), effects=rest)
        return cls(problem, entries, blocks, weights / weights.sum())

    @cached_property
    def fit(self) -> Fit:
        """Of θ, and then the blocks' effects."""
        return fit_regression(self.problem, self.entries)

    @cached_property
    def shifts(self) -> BlockShifts:
        """As fitted."""
        rows = np.pad(self.blocks, [(0, 0), (self.problem.dim, 0)])
        return BlockShifts(standardise(self.fit, rows)[1] * self.entries.sd, self.weights)

    def links(self, rows: Floats) -> Floats:
        """Before any block's shift."""
        return standardise(self.fit, self.padded(rows))[1] * self.entries.sd

    def at(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's rate, and its slopes along the fit's columns.

        A row that the fit does not cover keeps slopes that say so, and gets a typical rate.
        """
        family = self.problem.noise.family
        assert family is not None
        links = self.links(rows)
        if not (known := covers(self.fit, self.padded(rows))).all():
            links[~known] = np.median(self.links(self.entries.rows[:, : self.problem.dim]))
        rates, slopes = self.shifts.rates(family, links)
        return rates, np.hstack([rows * slopes.sum(axis=1, keepdims=True), slopes @ self.blocks])

    def exactly_at(self, rows: Floats) -> Floats:
        """The rates alone. One that only an infinite link would reach is exactly 0 or 1."""
        glm = self.entries.glm
        assert glm is not None
        rates, (low, high) = self.at(rows)[0], glm.family.possible_means
        least = max(_NO_EVENTS / glm.runs.sum(), 2 * float(glm.family.rates(np.array(-np.inf))))
        return np.where(rates < least, low, np.where(high - rates < least, high, rates))

    def padded(self, rows: Floats) -> Floats:
        """Features, with a 0 for each block's effect."""
        return np.pad(rows, [(0, 0), (0, self.blocks.shape[1])])
