"""Move a point that nearly meets some linear limits until it meets them exactly."""

from fractions import Fraction
from itertools import count
from math import inf
from typing import Any

from flint import fmpq, fmpq_mat

from designs.proof_checker import Matrix, Vector

Range = tuple[Any, Any]  # Fractions, or infinite floats


def feasible_near(
    start: Vector, ranges: list[Range], rows: Matrix, row_ranges: list[Range]
) -> Vector | None:
    """A point in ``ranges`` whose products with the rows are in ``row_ranges``; None if none is.

    This is the simplex method in the form of Dutertre and de Moura (2006). A variable that is not
    basic may stay anywhere in its range, so only as many move as there are limits to repair.

    Examples
    --------
    >>> half = Fraction(1, 2)
    >>> feasible_near([half, half], [(0, Fraction(1, 3)), (0, 1)], [[1, 1]], [(1, 1)])
    [Fraction(1, 3), Fraction(2, 3)]
    """
    n, m = len(start), len(rows)
    limits = [tuple(_flint(end) for end in pair) for pair in ranges + row_ranges]
    point = [_clipped(_flint(x), own) for x, own in zip(start, limits, strict=False)]
    table = fmpq_mat([[_flint(x) for x in row] for row in rows])  # basic = table · free
    point += (table * fmpq_mat(n, 1, point)).entries()
    free, basic = list(range(n)), list(range(n, n + m))
    for pivots in count():
        broken = [r for r, v in enumerate(basic) if _clipped(point[v], limits[v]) != point[v]]
        if not broken:
            break
        r = min(broken, key=basic.__getitem__)
        change = _clipped(point[basic[r]], limits[basic[r]]) - point[basic[r]]
        row = [table[r, c] for c in range(n)]
        reach = {
            c: abs(row[c]) * room
            for c, v in enumerate(free)
            if row[c] and (room := _room(point[v], limits[v], is_up=row[c] * change > 0))
        }
        if not reach:
            return None
        # The farthest reach moves the point least. Bland's rule, in the end, rules out a cycle.
        c = (
            max(reach, key=reach.__getitem__)
            if pivots < 4 * m
            else min(reach, key=free.__getitem__)
        )
        column = [table[i, c] for i in range(m)]
        point[free[c]] += change / row[c]
        for variable, slope in zip(basic, column, strict=True):
            point[variable] += slope * change / row[c]
        pivot = row[c]
        row[c], column[r] = pivot - 1, pivot + 1
        table -= fmpq_mat(m, 1, column) * fmpq_mat(1, n, row) / pivot
        free[c], basic[r] = basic[r], free[c]
    return [Fraction(int(x.p), int(x.q)) for x in point[:n]]


def _flint(number: Any) -> Any:
    return None if number in (inf, -inf) else fmpq(number.numerator, number.denominator)


def _clipped(x: fmpq, limits: tuple[Any, ...]) -> fmpq:
    low, high = limits
    return low if low is not None and x < low else high if high is not None and x > high else x


def _room(x: fmpq, limits: tuple[Any, ...], *, is_up: bool) -> fmpq:
    end = limits[is_up]
    return fmpq(1) if end is None else abs(end - x)
