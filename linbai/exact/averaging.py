"""The mean of ffᵀ over the allowed settings, which defines the I criterion."""

import math
from dataclasses import replace

import numpy as np

from designs import Floats, Ints
from linbai.exact.factors import Factor
from linbai.exact.region import Region, combinations, connected
from linbai.exact.space import Space

_MOST_SETTINGS = 2**18
_MOST_WORK = 3e9
_PANEL_NODES, _MOST_PANELS = 4, 200


def second_moments(space: Space) -> Floats:
    """Each level counts equally, and a range by its length.

    It is a sum over all combinations of Gauss's nodes, which is exact for polynomials and rules in
    text. If those are too many, factors that no part or rule joins are summed apart.
    """
    everything = list(range(len(space.axes)))
    most = int(min(_MOST_SETTINGS, _MOST_WORK / len(space.white) ** 2))
    groups = [everything]
    if math.prod(len(_nodes(space, at, 8)[0]) for at in everything) > most:
        joined = [own.values() for own in space.columns.owners.values()]
        groups = connected(everything, [*joined, *space.region.links])
    nodes = {at: own for group in groups for at, own in _affordable(space, group, most).items()}
    factors = [
        Factor(own.name, nodes[at][0]) if own.is_range else own
        for at, own in enumerate(space.region.factors)
    ]
    columns, moments = replace(space.columns, factors=factors), np.ones((1, 1))
    for group in groups:
        pairs = zip(space.region.rules, space.region.links, strict=True)
        region = Region(factors, [rule for rule, link in pairs if min(link) in group])
        places, weights = _weighted(region, group, [nodes[at][1] for at in group], most)
        if not len(places):  # the region has no volume, so its sample stands for it
            return space.sample_rows.T @ space.sample_rows / len(space.sample)
        parts = columns.parts_at(places)
        parts[:, ~np.isin(columns.factor_of_part_columns(), group)] = 1
        rows = columns.multiplied(parts, scaled=group is groups[0])
        rows = rows @ space.white if len(groups) == 1 else rows
        moments = moments * ((rows.T * weights) @ rows)
    return moments if len(groups) == 1 else space.white.T @ moments @ space.white


def _affordable(space: Space, group: list[int], most: int) -> dict[int, tuple[Floats, Floats]]:
    """The nodes and weights of each factor, with as many panels as there is room for."""
    panels = _MOST_PANELS
    while True:
        found = {at: _nodes(space, at, panels) for at in group}
        if math.prod(len(own[0]) for own in found.values()) <= most:
            return found
        if panels == 1:  # so they will be sampled, and may as well be many
            return {at: _nodes(space, at, _MOST_PANELS) for at in group}
        panels = panels * 4 // 5


def _nodes(space: Space, at: int, panels: int) -> tuple[Floats, Floats]:
    factor, degree = space.region.factors[at], space.axes[at].degree
    if not factor.is_range:
        count = len(factor) if space.matters[at] else 1
        return np.arange(count, dtype=float), np.full(count, 1 / count)
    edges, order = space.region.cuts(at), degree + 1
    if degree == math.inf or space.region.functions:
        # Equal numbers of the grid's points make narrow panels where a term bends sharply.
        edges = np.union1d(edges, np.linspace(0, len(factor) - 1, panels + 1).astype(int))
        order = _PANEL_NODES
    points, weights = np.polynomial.legendre.leggauss(int(order))
    starts, widths = factor.values[edges[:-1], None], np.diff(factor.values[edges])[:, None]
    return (starts + widths * (points + 1) / 2).ravel(), (
        widths * weights / 2 / widths.sum()
    ).ravel()


def _weighted(
    region: Region, group: list[int], weights: list[Floats], most: int
) -> tuple[Ints, Floats]:
    """The allowed combinations of the group's nodes or, if they are too many, a fixed sample."""
    if math.prod(map(len, weights)) <= most:
        chosen = combinations([np.arange(len(own)) for own in weights])
        masses = combinations(weights).prod(axis=1)
    else:
        rng = np.random.default_rng(0)
        chosen = np.column_stack([rng.choice(len(own), most, p=own) for own in weights])
        masses = np.ones(most)
    places = np.zeros((len(chosen), len(region.factors)), np.int32)
    places[:, group] = chosen
    is_allowed = region.allows(places)
    return places[is_allowed], masses[is_allowed] / (masses[is_allowed].sum() or 1)
