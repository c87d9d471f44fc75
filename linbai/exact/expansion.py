"""The largest value of a score |U z(x)|² over a region that is too large to list.

The score is written as a sum of products of functions of one factor. The proofs are in
docs/mathematics/exact-designs.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from designs import Floats, Ints
from linbai.exact.axes import Axis
from linbai.exact.region import combinations, connected, distinct_rows
from linbai.exact.space import Space

_MOST_ENTRIES = 20_000_000
_MOST_PRODUCTS = 1_500_000
_MOST_POINTS, _MOST_JOINED = 1_100_000, 24  # in one grid, and its factors
_NEGLIGIBLE = 1e-10


@dataclass(frozen=True, eq=False)
class _Squares:
    """Functions that span the products of an axis's basis, at the ``places`` that can hold a
    maximum. The basis comes first, and the rest vanish at the nodes.
    """

    places: Ints
    table: Floats  # over (place, function)
    products: Floats  # over (function, function, the coefficient of each in their product)

    @classmethod
    def of(cls, axis: Axis, cuts: Ints) -> Self:
        places, count = np.arange(len(axis.basis)), len(axis.nodes)
        # A score is convex in a single function, so it is largest where that is most or least.
        steps = np.diff(axis.basis[:, -1])
        if count <= 2 and (not len(cuts) or (steps >= 0).all() or (steps <= 0).all()):
            places = np.union1d(axis.nodes, cuts).astype(int)
        basis, at_nodes = axis.basis[places], axis.basis[axis.nodes]
        shared = np.einsum("ia,ib,ic->abc", at_nodes, at_nodes, at_nodes, optimize=True) / count
        if len(places) == count:
            return cls(places, basis, shared)
        left = (basis[:, :, None] * basis[:, None] - np.tensordot(basis, shared, (1, 2))).reshape(
            len(places), -1
        )
        extra, sizes, turn = np.linalg.svd(left / math.sqrt(len(places)), full_matrices=False)
        is_kept = sizes > 1e-13 * count
        beyond = (turn[is_kept].T * sizes[is_kept]).reshape(count, count, -1)
        table = np.c_[basis, extra[:, is_kept] * math.sqrt(len(places))]
        return cls(places, table, np.concatenate([shared, beyond], axis=2))

    @cached_property
    def sizes(self) -> Floats:
        return np.abs(self.table).max(axis=0)


@dataclass(frozen=True, eq=False)
class Expansion:
    """The features are z = g @ ``change``, where each entry of g is a product of one function from
    each axis. The score's coefficients on the ``terms`` are then linear in UᵀU.

    Attributes
    ----------
    terms : ndarray, over (term, factor)
        The function of each factor. The first term is the constant.
    spread : sparse array
        It takes the upper triangle of a quadratic form in g to the terms' coefficients.
    misses : ndarray, over (product, feature)
        Each row's length, after U, bounds one way in which z can differ from what the grids show.
    """

    space: Space
    squares: list[_Squares]
    change: Floats
    terms: Ints
    spread: Any
    misses: Floats

    @classmethod
    def of(cls, space: Space) -> Self | None:
        """None if some term has no known form, or the expansion would be too large."""
        axes, region = space.axes, space.region
        widths = [len(own.nodes) for own in axes]
        if not all(np.isfinite(own.errors).all() for own in axes):
            return None
        if (
            any(len(own.basis) * len(own.nodes) ** 2 > _MOST_ENTRIES for own in axes)
            or max(widths) ** 3 > _MOST_PRODUCTS
        ):
            return None
        if (found := _in_products(space)) is None:
            return None
        functions, change = found
        sizes = [np.abs(own.basis).max(axis=0) for own in axes]
        least = _over_factors(sizes, functions)
        most = _over_factors(
            [size + own.errors for size, own in zip(sizes, axes, strict=True)], functions
        )
        is_kept = np.abs(change).max(axis=1) > _NEGLIGIBLE
        misses = change * np.where(is_kept, most - least, most)[:, None]
        is_boxed = {at for box in region.boxes for at in box}
        squares = [
            _Squares.of(own, region.cuts(at) if at in is_boxed else np.zeros(0, int))
            for at, own in enumerate(axes)
        ]
        if (multiplied := _multiplied(functions[is_kept], squares)) is None:
            return None
        return cls(space, squares, change[is_kept], *multiplied, misses)

    def coefficients(self, root: Floats) -> Floats:
        """Of the score, on each term."""
        turned = self.change @ root.T
        return self.spread @ ((turned @ turned.T)[self._pairs] * self._copies)

    def information(self, moments: Floats) -> Floats:
        """The mean of zzᵀ under any weights that give the terms these means."""
        half = np.zeros((len(self.change),) * 2)
        half[self._pairs] = (moments @ self.spread) * self._copies / 2
        return self.change.T @ (half + half.T) @ self.change

    @cached_property
    def is_at_nodes(self) -> Any:
        """The terms, but for the constant, that do not vanish at every combination of nodes."""
        return (self.terms < [len(own.nodes) for own in self.space.axes]).all(
            axis=1
        ) & self.terms.any(axis=1)

    def peak(self, root: Floats) -> float:
        """No setting that the rules in text allow has a larger score."""
        coefficients = self.coefficients(root)
        on_grids = min(self._peak_by(groups, coefficients) for groups in self._partitions)
        between = np.linalg.norm(self.misses @ root.T, axis=1).sum()
        return float(math.sqrt(max(on_grids, 0)) + between) ** 2

    def _peak_by(self, groups: list[list[int]], coefficients: Floats) -> float:
        """Each group's terms are maximised together. One that joins groups is taken at its size."""
        is_left, total = self._orders > 0, coefficients[0]
        for group in groups:
            is_own = (np.count_nonzero(self.terms[:, group], axis=1) == self._orders) & is_left
            is_left = is_left & ~is_own
            total += self._peak_of(group, np.flatnonzero(is_own), coefficients)
        return float(total + np.abs(coefficients[is_left]) @ self._sizes[is_left])

    def _peak_of(self, group: list[int], terms: Ints, coefficients: Floats) -> float:
        if not len(terms):
            return 0.0
        if (grids := self._grids(group)) is None:
            return math.inf
        squares, functions = [self.squares[at] for at in group], self.terms[terms][:, group].T
        scores = np.zeros([own.table.shape[1] for own in squares])
        scores[tuple(functions)] = coefficients[terms]
        slack = 0.0
        for at, own, grid, used in zip(group, squares, grids, functions, strict=True):
            scores = np.tensordot(scores, own.table[grid], (0, 1))
            if len(grid) < len(own.places):
                values = self.space.region.factors[at].values[own.places]
                chords = [np.interp(values, values[grid], column[grid]) for column in own.table.T]
                shares = np.abs(own.table.T - chords).max(axis=1) / own.sizes
                slack += np.abs(coefficients[terms]) @ (self._sizes[terms] * shares[used])
        places = dict(
            zip(
                group,
                np.ix_(*(own.places[grid] for own, grid in zip(squares, grids, strict=True))),
                strict=True,
            )
        )
        for box in self.space.region.open_boxes:
            if box.keys() <= places.keys():
                is_inside = reduce(np.logical_and, (mask[places[at]] for at, mask in box.items()))
                scores = np.where(is_inside, -np.inf, scores)
        return float(scores.max() + slack)

    def _grids(self, group: list[int]) -> list[Ints] | None:
        """Positions among each factor's places: all of them, or fewer for the longest amounts."""
        region, squares = self.space.region, [self.squares[at] for at in group]
        if (
            len(group) > _MOST_JOINED
            or math.prod(own.table.shape[1] for own in squares) > _MOST_POINTS
        ):
            return None
        count = max(len(own.places) for own in squares)
        while count >= 4:
            grids = []
            for at, own in zip(group, squares, strict=True):
                grid = np.arange(len(own.places))
                if count < len(grid) == region.sizes[at] and region.factors[at].is_numeric:
                    grid = np.union1d(np.linspace(0, grid[-1], count).astype(int), region.cuts(at))
                grids.append(grid)
            if (excess := math.prod(map(len, grids)) / _MOST_POINTS) <= 1:
                return grids
            count = min(count - 1, math.ceil(count / excess ** (1 / len(group))))
        return (
            None
            if math.prod(len(own.places) for own in squares) > _MOST_POINTS
            else [np.arange(len(own.places)) for own in squares]
        )

    @cached_property
    def _partitions(self) -> list[list[list[int]]]:
        space, rules = self.space, self.space.region.boxes
        members = sorted(
            {*np.flatnonzero(space.is_modelled).tolist(), *(at for box in rules for at in box)}
        )
        linkings: list[Sequence[Any]] = [[], rules, [*rules, *space.columns.uses], [members]]
        found = [connected(members, links) for links in linkings]
        return [own for at, own in enumerate(found) if own not in found[:at]]

    @cached_property
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(len(self.change))

    @cached_property
    def _copies(self) -> Floats:
        return np.where(self._pairs[0] == self._pairs[1], 1.0, 2.0)

    @cached_property
    def _orders(self) -> Ints:
        return np.count_nonzero(self.terms, axis=1)

    @cached_property
    def _sizes(self) -> Floats:
        return _over_factors([own.sizes for own in self.squares], self.terms)


def _over_factors(sizes: list[Floats], functions: Ints) -> Floats:
    return reduce(np.multiply, (own[used] for own, used in zip(sizes, functions.T, strict=True)))


def _in_products(space: Space) -> tuple[Ints, Floats] | None:
    """The products of basis functions that the features need, and their coefficients.

    A column's values at the combinations of its factors' nodes determine it.
    """
    axes, uses = space.axes, space.columns.uses
    shapes = {own: [len(axes[at].nodes) for at in own] for own in uses}
    if sum(map(math.prod, shapes.values())) * (len(uses) + len(axes)) > _MOST_ENTRIES:
        return None
    functions = [np.zeros((math.prod(shape), len(axes)), np.int16) for shape in shapes.values()]
    for (own, shape), block in zip(shapes.items(), functions, strict=True):
        if own:
            block[:, list(own)] = combinations([np.arange(count) for count in shape])
    every = np.concatenate(functions)
    values = space.columns(
        np.column_stack([own.nodes[used] for own, used in zip(axes, every.T, strict=True)])
    )
    blocks = np.split(values, np.cumsum([len(own) for own in functions])[:-1])
    changes = []
    for (own, shape), at_nodes in zip(shapes.items(), blocks, strict=True):
        is_own = np.array([used == own for used in uses])
        found = at_nodes[:, is_own].T.reshape(-1, *shape)
        for at in own:
            found = np.tensordot(
                found, axes[at].basis[axes[at].nodes] / len(axes[at].nodes), (1, 0)
            )
        changes.append(found.reshape(len(found), -1).T @ space.white[is_own])
    distinct, ids = distinct_rows(every)
    change = np.zeros((len(distinct), space.rank))
    np.add.at(change, ids, np.concatenate(changes))
    return (distinct, change) if np.isfinite(change).all() else None


def _multiplied(functions: Ints, squares: list[_Squares]) -> tuple[Ints, Any] | None:
    """The terms in the product of each two functions, as `Expansion` holds them."""
    count = len(functions) * (len(functions) + 1) // 2
    if count > (most := min(_MOST_PRODUCTS, _MOST_ENTRIES // len(squares))):
        return None
    first, second = np.triu_indices(len(functions))
    terms, pairs, values = functions[first] + functions[second], np.arange(count), np.ones(count)
    for at, own in enumerate(squares):
        left, right = functions[first[pairs], at], functions[second[pairs], at]
        both = np.flatnonzero((left > 0) & (right > 0))
        if len(pairs) + len(both) * own.products.shape[2] > 4 * most:
            return None
        expanded = own.products[left[both], right[both]]
        rows, used = np.nonzero(np.abs(expanded) > 1e-14)
        order = np.r_[np.flatnonzero((left == 0) | (right == 0)), both[rows]]
        terms, pairs, values = terms[order], pairs[order], values[order]
        terms[len(order) - len(rows) :, at] = used
        values[len(order) - len(rows) :] *= expanded[rows, used]
    distinct, ids = distinct_rows(np.r_[np.zeros_like(terms[:1]), terms])
    return distinct, csr_array((values, (ids[1:], pairs)), shape=(len(distinct), count))
