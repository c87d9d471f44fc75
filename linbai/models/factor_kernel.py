"""How alike two settings are expected to be: a product over their factors."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from designs import Floats, Ints
from theory.factors import AVERAGED, Factors, positions_in

# A number's two distances, beside a label's 0 or 1. The square gives curves with about one bend
# over the range, and a little of the plain distance lets them be rough.
_SMOOTH, _ROUGH = 4.0, 0.3
_AT_ONCE = 300_000  # entries
_MOST_AVERAGED = 1000  # levels; a longer scale of numbers is thinned evenly


class FactorKernel:
    """The correlation exp(−Σ weight × distance), for many sets of ``weights`` at once.

    A label has one distance, and a number two. Multiplied out, the product has a term for every
    interaction, whose variance falls with its order. Rows are levels, as in `Factors`.
    """

    def __init__(self, factors: Factors) -> None:
        self._positions = [_positions(values) for values in factors.values]
        self._over = [own[:: len(own) // (_MOST_AVERAGED + 1) + 1] for own in factors.over]
        self._targets, self._members = factors.targets, factors.members
        self.n_factors = len(self._positions)
        self.owners = np.repeat(  # the factor of each distance
            range(self.n_factors), [1 if own is None else 2 for own in self._positions]
        )
        self.typical = np.concatenate(  # each distance's average between two arms
            [self._typical(factor, levels) for factor, levels in enumerate(factors.arms.T)]
        )

    def distances(self, rows: Ints, columns: Ints) -> Floats:
        """Over (distance, row, column), between settings that are not averages."""
        return np.concatenate(
            [self._apart(at, rows[:, at], columns[:, at]) for at in range(self.n_factors)]
        )

    def correlation(self, weights: Floats, rows: Ints, columns: Ints) -> Floats:
        """Over (set of weights, row, column). Where the columns are averages, so are the rows.

        An average of a product over all combinations is the product of each factor's average.
        """
        if self._are_listed(rows):
            return self._over_members(partial(self.correlation, weights), rows, columns)
        averaged = rows[0] == AVERAGED
        exponents = np.tensordot(weights * ~averaged[self.owners], self.distances(rows, columns), 1)
        product = np.exp(np.negative(exponents, out=exponents), out=exponents)
        for at in np.flatnonzero(averaged).tolist():
            is_average = columns[0, at] == AVERAGED
            levels, which = np.unique(
                self._over[at] if is_average else columns[:, at], return_inverse=True
            )
            apart = self._apart(at, self._over[at], levels)
            draws = weights[:, self.owners == at]
            means = np.array([np.exp(-np.tensordot(own, apart, 1)).mean(0) for own in draws])
            means = means.mean(axis=1, keepdims=True) if is_average else means[:, which]
            product *= means[:, None]
        return product

    def by_tables(self, weights: Floats, rows: Ints, columns: Ints) -> Floats:
        """`correlation` for one set of weights and no averages, in far less time and memory."""
        product = np.ones((len(rows), len(columns)))
        step = max(1, _AT_ONCE // max(len(columns), 1))
        for first, at in itertools.product(range(0, len(rows), step), range(self.n_factors)):
            levels, which = np.unique(rows[first : first + step, at], return_inverse=True)
            apart = self._apart(at, levels, columns[:, at])
            table = np.exp(-np.tensordot(weights[self.owners == at], apart, 1))
            product[first : first + step] *= table[which]
        return product

    def overlap(self, rows: Ints, columns: Ints) -> Floats:
        """The covariance of effects that are independent from setting to setting."""
        if self._are_listed(rows):
            return self._over_members(self.overlap, rows, columns)
        shared = np.ones((len(rows), len(columns)))
        for at, over in enumerate(self._over):
            if rows[0, at] == AVERAGED:
                shared *= np.isin(columns[:, at], [AVERAGED, *over]) / len(over)
            else:
                shared *= rows[:, at, None] == columns[:, at]
        return shared

    def variances(self, prior: Callable[[Ints, Ints], Floats], rows: Ints) -> Floats:
        """The diagonal of a ``prior`` made from this kernel; one entry, if they are all alike."""
        distinct = rows if self._are_listed(rows) else rows[:1]
        return np.concatenate([prior(row[None], row[None])[..., 0] for row in distinct], axis=-1)

    def _are_listed(self, rows: Ints) -> bool:
        return self._members is not None and AVERAGED in rows[0]

    def _over_members(
        self, between: Callable[[Ints, Ints], Floats], rows: Ints, columns: Ints
    ) -> Floats:
        """Any covariance ``between`` settings, averaged over each side's members."""
        assert self._members
        own, others = self._members.among(positions_in(rows, self._targets)), None
        if self._are_listed(columns):
            others = self._members.among(positions_in(columns, self._targets))
            columns = others.levels
        step, parts = max(1, _AT_ONCE // len(columns)), []
        for first in range(0, len(own.levels), step):
            part = between(own.levels[first : first + step], columns).T
            parts.append(others.mean(part) if others else part)
        joined = np.concatenate(parts, axis=1)  # over (column, member), and any set of weights
        return own.mean(joined.swapaxes(0, 1)).swapaxes(0, 1).T

    def _apart(self, factor: int, rows: Ints, columns: Ints) -> Floats:
        if (positions := self._positions[factor]) is None:
            return (rows[:, None] != columns)[None].astype(float)
        gaps = np.abs(positions[rows, None] - positions[columns])
        return np.stack([_SMOOTH * gaps**2, _ROUGH * gaps])

    def _typical(self, factor: int, levels: Ints) -> Floats:
        shares = np.bincount(levels) / len(levels)
        if (positions := self._positions[factor]) is None:
            return np.array([1 - shares @ shares])
        below = np.cumsum(shares)[:-1]
        gap = 2 * (below * (1 - below)) @ np.diff(positions[: len(shares)])
        return np.array([_SMOOTH * 2 * positions[levels].var(), _ROUGH * gap])


def _positions(values: Floats | None) -> Floats | None:
    """From 0 to 1, halfway between a level's value and its rank, since levels such as 1, 10 and
    100 were chosen to differ about equally. Two levels have no order to use.
    """
    if values is None or len(values) <= 2:
        return None
    return ((values - values[0]) / (values[-1] - values[0]) + np.linspace(0, 1, len(values))) / 2
