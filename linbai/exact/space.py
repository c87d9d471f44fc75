"""The allowed settings and their features, in coordinates that suit a search."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from designs import Floats, Ints, NotEstimableError, pivots
from linbai.exact.axes import Axis, axes_of
from linbai.exact.columns import Columns
from linbai.exact.factors import settings_at
from linbai.exact.linear import independent, whitening
from linbai.exact.moves import Moves, coarse_places
from linbai.exact.region import Region, combinations, distinct_rows
from linbai.formulas.settings import setting_labels
from linbai.studies.forbidden import Mask
from linbai.support.text import listed

_SAMPLE = 2000  # settings
_LISTED = 2**18  # settings, if a sample shows that few are allowed
_DRAWS, _ROUNDS = 8000, 40
_RESOLUTIONS = (2, 3, 5, 11, 21, 101, 1001)  # a thin region is likeliest to hold round numbers
_LARGEST = 1e150


@dataclass(frozen=True, eq=False)
class Space:
    """Features are the ``kept`` columns times ``white``, which are orthonormal over the ``sample``.

    Attributes
    ----------
    kept : ndarray
        The columns that, at the allowed settings, are no combination of earlier ones.
    condition : float
        The factor by which rounding error in a column may grow in the features.
    """

    region: Region
    columns: Columns
    axes: list[Axis]
    moves: Moves
    sample: Ints
    kept: Ints
    white: Floats
    condition: float

    @classmethod
    def of(cls, region: Region, columns: Columns, *, has_interior: bool) -> Self:
        """It does not depend on the user's seed, so neither do the criterion and the bound."""
        axes = axes_of(columns)
        coarse = coarse_places(region, axes, has_interior=has_interior)
        moves = Moves(region, coarse, np.ones(len(axes), bool), np.random.default_rng(0))
        sample = _sample(moves)
        rows = _finite(columns, sample)
        kept, rank = independent(rows), 0
        # A rare cell may be missing.
        while rank < len(kept) < rows.shape[1] and region.size > _SAMPLE:
            rank, spanning = len(kept), sample[pivots(rows[:, kept] @ whitening(rows[:, kept])[0])]
            sample = np.r_[sample, _beside(moves, spanning, 10 * _SAMPLE)]
            kept = independent(rows := _finite(columns, sample))
        if not len(kept):
            raise NotEstimableError("Every column of the formula is 0 at the allowed settings.")
        if len(kept) < rows.shape[1] and columns.to_users is not None:
            unmoved = replace(columns, origins=0 * columns.origins, to_users=None)
            return cls.of(region, unmoved, has_interior=has_interior)
        triangle, condition = whitening(rows[:, kept])
        white = np.zeros((rows.shape[1], len(kept)))
        white[kept] = triangle
        if len(sample) > _SAMPLE:
            others = moves.rng.choice(len(sample), _SAMPLE, replace=False)
            sample = sample[np.union1d(pivots(rows @ white), others)]
        return cls(region, columns, axes, moves, sample, kept, white, condition)

    @property
    def rank(self) -> int:
        """The number of parameters that can be estimated."""
        return len(self.kept)

    @cached_property
    def is_modelled(self) -> Mask:
        """For each factor, whether the formula has it."""
        return np.isin(np.arange(len(self.axes)), [at for own in self.columns.uses for at in own])

    @property
    def matters(self) -> Mask:
        """For each factor, whether the formula or a rule has it."""
        return self.is_modelled | self.region.is_ruled

    @cached_property
    def sample_rows(self) -> Floats:
        """The features of the sample."""
        return self.rows(self.sample)

    def rows(self, places: Ints, is_allowed: Mask | None = None) -> Floats:
        """The features of settings along the last axis. Forbidden ones get zeros."""
        found = _finite(self.columns, places, is_allowed)
        return (found.reshape(-1, len(self.white)) @ self.white).reshape(
            *found.shape[:-1], self.rank
        )

    def effort(self, settings: int) -> float:
        """Roughly the nanoseconds that it takes to propose so many, and to find their features."""
        each = (
            4 * len(self.axes) + 6 * len(self.white) + 0.06 * self.white.size + self.region.effort
        )
        calls = (
            2e6 * self.columns.slow_parts
            + 1e6 * len(self.region.functions)
            + 2e4 * len(self.region.boxes)
        )
        return 6e4 + calls + settings * each

    def constant_within(self, is_held: Mask) -> Floats:
        """What takes features to independent columns that depend on these factors alone."""
        held = [at for at, own in enumerate(self.columns.uses) if is_held[list(own)].all()]
        # A sample that only just spans the features fits a constant, whether or not they span one.
        places = np.r_[self.sample, _beside(self.moves, self.sample, _SAMPLE)]
        rows, columns = (
            self.rows(places),
            np.c_[np.ones(len(places)), self.columns(places)[:, held]],
        )
        columns = columns[:, independent(columns)]
        columns = columns @ whitening(columns)[0]
        found = np.linalg.lstsq(rows, columns)[0]
        # The constant counts only if the formula spans it.
        _, misses, turn = np.linalg.svd(rows @ found - columns, full_matrices=False)
        return found @ turn[misses < 1e-12 * self.condition * math.sqrt(len(columns)) + 1e-9].T


def _finite(columns: Columns, places: Ints, is_allowed: Mask | None = None) -> Floats:
    found = columns(places)
    if is_allowed is not None:
        found[~is_allowed] = 0
    if not -_LARGEST < found.min(initial=0) <= found.max(initial=0) < _LARGEST:
        *row, column = np.argwhere(~(np.abs(found) < _LARGEST))[0]
        setting = settings_at(columns.factors, places[tuple(row)][None])
        raise ValueError(
            f"The term {columns.names[column]} is not finite for "
            f"{setting_labels(setting.iloc[:, list(columns.uses[column])])[0]}. Narrow the range, "
            "or forbid that setting."
        )
    return found


def _sample(moves: Moves) -> Ints:
    """Allowed settings from all over the region."""
    region = moves.region
    is_small = math.prod(map(len, moves.coarse)) <= _SAMPLE
    drawn = combinations(moves.coarse) if is_small else moves.drawn((_SAMPLE,))
    if not region.rules:
        return distinct_rows(drawn)[0]
    found = drawn[region.allows(drawn)]
    if region.size <= _SAMPLE or (region.size <= _LISTED and len(found) < len(drawn) / 10):
        found = region.listing()
    elif region.functions or not is_small:
        found = _searched(moves, found)
    if not len(found):
        is_sure = region.size <= _LISTED or (is_small and not region.functions)
        what = "rules out every setting" if is_sure else "left no setting that a search could find"
        raise ValueError(
            f"forbid (--forbid) {what}, by {listed(region.describe(), '; ', most=6)}. To rule out "
            "one combination, name all its factors in one rule."
        )
    return found


def _searched(moves: Moves, found: Ints) -> Ints:
    """Fresh draws, draws repaired a factor at a time, and the neighbours of any found."""
    rng, factors = moves.rng, moves.region.factors
    broken = moves.drawn((_SAMPLE,))
    for turn in range(_ROUNDS):
        if moves.region.functions:
            # Each draw leans to the low or the high ends by its own amount, to reach the corners.
            shares = rng.random((_DRAWS, len(factors))) ** np.exp(rng.normal(0, 1.5, (_DRAWS, 1)))
            shares = np.where(rng.random((_DRAWS, 1)) < 0.5, shares, 1 - shares)
            columns = []
            for factor, own in zip(factors, shares.T, strict=True):
                choices = factor.spread(_RESOLUTIONS[-1 - turn % len(_RESOLUTIONS)])
                columns.append(
                    choices[np.minimum(own * len(choices), len(choices) - 1).astype(int)]
                )
            drawn = np.column_stack(columns)
            found = np.r_[found, drawn[moves.region.allows(drawn)]]
        for _ in range(10 if moves.region.boxes else 1):
            broken, is_allowed = moves.repaired(broken, moves.free)
            found, broken = np.r_[found, broken[is_allowed]], broken[~is_allowed]
        if len(found := distinct_rows(found)[0]) >= _SAMPLE:
            break
        if len(found) and turn >= len(_RESOLUTIONS):
            found = np.r_[found, _beside(moves, rng.permutation(found)[:100], _SAMPLE // 4)]
    return distinct_rows(found)[0]


def _beside(moves: Moves, places: Ints, most: int) -> Ints:
    places = places[: moves.most_at_once]
    proposals, is_allowed = moves.allowed(places, moves.near(places))
    return moves.rng.permutation(proposals[is_allowed])[:most]
