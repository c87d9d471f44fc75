"""A formula's parts as sums of products of curves, each of one variable.

A curve is known at the points of a grid, and is bounded between them by interval arithmetic. That
lets a statement about the grid be extended to the whole range.
"""

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from designs import Floats

_MOST_POWER = 30
_MOST_CURVES = 400  # of one variable in one part

# A function and the sizes of its first two derivatives. All three are monotone.
_Monotone = tuple[Callable[[Any], Any], Callable[[Any], Any], Callable[[Any], Any]]
_LOG: _Monotone = np.log, lambda x: 1 / x, lambda x: 1 / x**2
_EXP: _Monotone = np.exp, np.exp, np.exp
_BASES = {"log": math.e, "log2": 2.0, "log10": 10.0}


@dataclass(frozen=True, eq=False)
class Curve:
    """A function's ``values`` on a grid. Over each cell of it, the function is between ``low`` and
    ``high``, and its first two derivatives are at most ``slope`` and ``bend`` in size.
    """

    values: Floats
    low: Any = -np.inf
    high: Any = np.inf
    slope: Any = np.inf
    bend: Any = np.inf
    degree: float = math.inf  # as a polynomial

    @classmethod
    def line(cls, grid: Floats) -> Self:
        """The variable itself."""
        return cls(grid, grid[:-1], grid[1:], 1.0, 0.0, 1)

    def errors(self, grid: Floats) -> Floats:
        """The most by which it leaves its chord over each cell."""
        with np.errstate(all="ignore"):
            found = np.fmin(np.diff(grid) ** 2 / 8 * self.bend, self.high - self.low)
        return np.where(np.isfinite(self.high - self.low), found, np.inf)

    def affine(self, scale: float, shift: float = 0.0) -> "Curve":
        """``scale`` times it, plus ``shift``."""
        low, high = (scale * end + shift for end in (self.low, self.high))
        ends = (low, high) if scale > 0 else (high, low)
        sizes = abs(scale) * self.slope, abs(scale) * self.bend
        return Curve(scale * self.values + shift, *ends, *sizes, self.degree)

    def __add__(self, other: "Curve") -> "Curve":
        names = ("values", "low", "high", "slope", "bend")
        sums = {name: getattr(self, name) + getattr(other, name) for name in names}
        return Curve(**sums, degree=max(self.degree, other.degree))

    def __mul__(self, other: "Curve") -> "Curve":
        ends = [one * two for one in (self.low, self.high) for two in (other.low, other.high)]
        mine, theirs = (np.maximum(np.abs(own.low), np.abs(own.high)) for own in (self, other))
        return Curve(
            self.values * other.values,
            reduce(np.minimum, ends),
            reduce(np.maximum, ends),
            self.slope * theirs + mine * other.slope,
            self.bend * theirs + 2 * self.slope * other.slope + mine * other.bend,
            self.degree + other.degree,
        )

    def power(self, exponent: float) -> "Curve":
        """Any power. One that is undefined in a cell leaves that cell without bounds."""
        if exponent % 1 == 0 and 1 <= exponent <= _MOST_POWER:
            return reduce(Curve.__mul__, [self] * int(exponent))
        has_zero = (self.low < 0) & (self.high >= 0)
        return replace(self, low=np.where(has_zero, np.nan, self.low)).through(
            lambda x: x**exponent,
            lambda x: np.abs(exponent * x ** (exponent - 1)),
            lambda x: np.abs(exponent * (exponent - 1) * x ** (exponent - 2)),
        )

    def through(self, *monotone: Callable[[Any], Any]) -> "Curve":
        """A monotone function of it, by the chain rule."""
        ends, slopes, bends = ((own(self.low), own(self.high)) for own in monotone)
        slope, bend = np.maximum(*slopes), np.maximum(*bends)
        sizes = slope * self.slope, bend * self.slope**2 + slope * self.bend
        return Curve(monotone[0](self.values), np.minimum(*ends), np.maximum(*ends), *sizes)

    def gently(self, function: Callable[[Any], Any], bend: Any) -> "Curve":
        """A function of it whose first two derivatives are at most 1 and ``bend`` in size."""
        middle, reach = function((self.low + self.high) / 2), (self.high - self.low) / 2
        sizes = self.slope, bend * self.slope**2 + self.bend
        return Curve(function(self.values), middle - reach, middle + reach, *sizes)


# Sums of products of curves, which take at most one curve from each variable's list.
Span = dict[str, list[Curve]]
_Alone = tuple[str, Curve]  # exactly this curve of this variable
_Found = float | _Alone | Span


class _UnknownError(Exception):
    """The code has a function or an operation with no rule here."""


def span_of(code: str, grids: Mapping[str, Floats]) -> Span | None:
    """Curves that span every column of some code, whose variables have these sorted grids.

    It is None for code that has no such form, or none that is known here.

    Examples
    --------
    >>> span = span_of("I(a**2 / b)", {"a": np.array([1.0, 3.0]), "b": np.array([1.0, 2.0])})
    >>> [curve.degree for curve in span["a"]], [curve.degree for curve in span["b"]]
    ([2], [inf])
    """
    try:
        with np.errstate(all="ignore"):
            return _spanned(_read(ast.parse(code, mode="eval").body, grids))
    except _UnknownError:
        return None


def _read(node: ast.expr, grids: Mapping[str, Floats]) -> _Found:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.Attribute(ast.Name("np"), "pi" | "e" as name):
            return float(getattr(np, name))
        case ast.Name(name) if name in grids:
            return name, Curve.line(grids[name])
        case ast.UnaryOp(ast.USub(), inner):
            return _times(-1.0, _read(inner, grids))
        case ast.BinOp(left, operation, right):
            return _operated(operation, _read(left, grids), _read(right, grids))
        case ast.Call(ast.Name("learnt")):
            return {} if _is_one_number(node) else _unknown()
        case ast.Call(function, arguments, options):
            found = [_read(own, grids) for own in arguments]
            named = {str(own.arg): _read(own.value, grids) for own in options}
            return _called(ast.unparse(function).removeprefix("np."), found, named)
    return _unknown()


def _operated(operation: ast.operator, left: _Found, right: _Found) -> _Found:
    match operation:
        case ast.Add():
            return _plus(left, right)
        case ast.Sub():
            return _plus(left, _times(-1.0, right))
        case ast.Mult():
            return _times(left, right)
        case ast.Div():
            return _times(left, _power(right, -1.0))
        case ast.Pow() if isinstance(right, float):
            return _power(left, right)
        case ast.Pow() if isinstance(left, float):
            return _called("exp", [_times(float(np.log(left)), right)], {})
    return _unknown()


def _called(name: str, arguments: list[_Found], named: dict[str, _Found]) -> _Found:
    match name, arguments:
        case "I" | "counted", [inner]:
            return inner
        case "center" | "scale" | "standardize", [inner, *_]:
            return _spanned(inner)
        case "poly" | "polym", _:
            given = [own for own in arguments if isinstance(own, float)]
            degree = given[0] if given else named.get("degree", 1.0)
            total = reduce(_plus, list[_Found](map(_spanned, arguments)))
            return _power(total, degree) if isinstance(degree, float) else _unknown()
        case _ if named:
            return _unknown()
        case "sqrt", [inner]:
            return _power(inner, 0.5)
        case "log1p", [inner]:
            return _called("log", [_plus(1.0, inner)], {})
        case "log", [inner, float(base)]:
            return _times(float(1 / np.log(base)), _called("log", [inner], {}))
        case "log" | "log2" | "log10" | "exp", [float(number)]:
            return float(getattr(np, name)(number))
        case "log" | "log2" | "log10", [(variable, curve)]:
            return variable, curve.through(*_LOG).affine(1 / math.log(_BASES[name]))
        case "exp", [(variable, curve)]:
            return variable, curve.through(*_EXP)
        case "sin" | "cos" | "abs", [(variable, curve)]:
            kinks = np.where((curve.low >= 0) | (curve.high <= 0), 0, np.inf)
            return variable, curve.gently(getattr(np, name), kinks if name == "abs" else 1.0)
    return _unknown()


def _plus(left: _Found, right: _Found) -> _Found:
    match left, right:
        case float(one), float(two):
            return one + two
        case (float(number), (variable, curve)) | ((variable, curve), float(number)):
            return variable, curve.affine(1.0, number)
        case (variable, curve), (other, added) if variable == other:
            return variable, curve + added
    first, second = _spanned(left), _spanned(right)
    return {name: first.get(name, []) + second.get(name, []) for name in first | second}


def _times(left: _Found, right: _Found) -> _Found:
    match left, right:
        case float(one), float(two):
            return one * two
        case (float(number), (variable, curve)) | ((variable, curve), float(number)):
            return variable, curve.affine(number)
        case (variable, curve), (other, factor) if variable == other:
            return variable, curve * factor
    first, second = _spanned(left), _spanned(right)
    span = {name: products(first.get(name, []), second.get(name, [])) for name in first | second}
    return span if max(map(len, span.values()), default=0) <= _MOST_CURVES else _unknown()


def _power(base: _Found, exponent: float) -> _Found:
    match base:
        case float(number):
            return float(np.float64(number) ** exponent)
        case (variable, curve):
            return variable, curve.power(exponent)
    if not base:  # some number
        return base
    is_whole = exponent % 1 == 0 and 1 <= exponent <= _MOST_POWER
    return reduce(_times, list[_Found]([base] * int(exponent))) if is_whole else _unknown()


def products(first: list[Curve], second: list[Curve]) -> list[Curve]:
    """With the constant, these span the products of what the two lists span with it."""
    with np.errstate(all="ignore"):
        every = [*first, *second, *(one * two for one in first for two in second)]
    return list({curve.values.tobytes(): curve for curve in every}.values())


def _spanned(found: _Found) -> Span:
    """Centring changes no span, and keeps the powers of a far range apart."""
    match found:
        case float():
            return {}
        case (variable, curve):
            finite = curve.values[np.isfinite(curve.values)]
            middle = (finite.min() + finite.max()) / 2 if finite.size else 0.0
            return {variable: [curve.affine(1.0, -middle)]}
    return found


def _is_one_number(learnt: ast.Call) -> bool:
    """A summary of the pilot is, unless it is taken along an axis."""
    summary = learnt.args[0]
    return isinstance(summary, ast.Call) and len(summary.args) <= 1 and not summary.keywords


def _unknown() -> Any:
    raise _UnknownError
