"""For each factor, the functions of it that the formula's columns are built from."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from designs import Floats, Ints, pivots
from linbai.exact.columns import Columns
from linbai.exact.linear import independent, whitening
from linbai.formulas.curves import Curve, products, span_of
from linbai.formulas.parts import Part

_MOST_LABELS = 300  # of a factor whose every level may need a function of its own
_STAND_IN_DEGREE = 3


@dataclass(frozen=True, eq=False)
class Axis:
    """With the other factors held, every column is a combination of the ``basis``.

    Attributes
    ----------
    basis : ndarray, over (value, function)
        The first is 1, and they are orthonormal over the nodes.
    nodes : ndarray
        As many places as functions: the D-optimal ones for this factor alone.
    errors : ndarray
        The most by which each function leaves its chords, between the points of a range. They are
        infinite if that is unknown, or if the basis only stands in for the formula's functions.
    degree : float
        Of the functions, as polynomials.
    """

    basis: Floats
    nodes: Ints
    errors: Floats
    degree: float


def axes_of(columns: Columns) -> list[Axis]:
    """One for each factor."""
    spans = {part: _spans(columns, part) for part in columns.owners}
    shared = dict.fromkeys(
        tuple(part for part, _ in own.places) for own in columns.products.columns
    )
    axes = []
    for at, factor in enumerate(columns.factors):
        groups = dict.fromkeys(tuple(p for p in parts if at in spans[p]) for parts in shared)
        lists = [[spans[part][at] for part in parts] for parts in groups if parts]
        is_known = all(own is not None for each in lists for own in each)
        stand_in = [] if is_known else _stand_in(columns.inputs[at])
        curves = [
            curve
            for each in lists
            for curve in reduce(products, (stand_in if own is None else own for own in each))
        ]
        axes.append(
            _axis(curves, columns.inputs[at] if factor.is_range else None, len(factor), is_known)
        )
    return axes


def _spans(columns: Columns, part: Part) -> dict[int, list[Curve] | None]:
    """By factor. None means that no few curves are known to span it."""
    owners, factors = columns.owners[part], columns.factors
    grids = {alias: columns.inputs[at] for alias, at in owners.items() if factors[at].is_numeric}
    if (span := span_of(part.code, grids)) is not None:
        # A factor that is met only in a summary of the pilot has no curves.
        return {at: span.get(alias, []) for alias, at in owners.items()}
    if part in columns.tables:
        return {at: list(map(Curve, columns.tables[part].T)) for at in owners.values()}
    return {
        at: None if len(factors[at]) > _MOST_LABELS else list(map(Curve, np.eye(len(factors[at]))))
        for at in owners.values()
    }


def _stand_in(values: Floats) -> list[Curve]:
    places = np.linspace(-1, 1, len(values))
    return [Curve(places**power) for power in range(1, _STAND_IN_DEGREE + 1)]


def _axis(curves: list[Curve], grid: Floats | None, count: int, is_known: bool) -> Axis:
    curves = sorted(curves, key=lambda curve: curve.degree)
    table = np.column_stack([np.ones(count), *(curve.values for curve in curves)])
    is_finite = np.isfinite(table).all(axis=1)
    table[:, 1:] -= table[is_finite.argmax(), 1:]
    table[~is_finite, 1:] = 0
    kept = independent(table)
    table = table[:, kept]
    nodes = _nodes(table @ whitening(table)[0])
    change = whitening(table[nodes])[0]
    # A curve that is dependent on the grid may still differ between its points.
    errors = np.array([0, *(0 if grid is None else curve.errors(grid).max() for curve in curves)])
    if is_known and is_finite.all() and np.isfinite(errors).all():
        errors = errors[kept] @ np.abs(change)
    else:
        errors = np.full(len(kept), np.inf)
    return Axis(table @ change, nodes, errors, max((own.degree for own in curves), default=0))


def _nodes(table: Floats) -> Ints:
    """Exchange rows until none would raise the determinant."""
    if len(table) == table.shape[1]:
        return np.arange(len(table))
    nodes = np.array(pivots(table))
    for _ in range(20 * len(nodes)):
        ratios = np.abs(table @ np.linalg.inv(table[nodes]))
        row, node = np.unravel_index(ratios.argmax(), ratios.shape)
        if ratios[row, node] < 1 + 1e-12:
            break
        nodes[node] = row
    return np.sort(nodes)
