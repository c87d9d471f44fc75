"""Arithmetic on brackets.

Sums, products and small whole powers are exact. An end of the result is a float, rounded
outward, that remembers its exact value. Other functions are widened past the C library's error.
"""

import math
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from designs.unrounded import Rounded, fraction

End = Fraction | float  # a float only where it is not finite

_LIBRARY_ERROR = 2.0**-50  # relative: four units in the last place
_LARGEST_EXACT_POWER = 64
_LARGEST = Fraction(sys.float_info.max)


class Bracketed(ABC):
    """A result that is known to within an `Interval`, and that computes as that interval does."""

    @property
    @abstractmethod
    def interval(self) -> "Interval":
        """The bracket on the true value."""

    def __add__(self, other: Any) -> "Interval":
        (a, b), (c, d) = self.interval.ends, Interval.of(other).ends
        return Interval.between(a + c, b + d)

    def __mul__(self, other: Any) -> "Interval":
        ends = self.interval.ends, Interval.of(other).ends
        return _hull(0 if a == 0 or b == 0 else a * b for a in ends[0] for b in ends[1])

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Interval":
        return self * -1

    def __sub__(self, other: Any) -> "Interval":
        return self + -Interval.of(other)

    def __rsub__(self, other: Any) -> "Interval":
        return -self + other

    def __truediv__(self, other: Any) -> "Interval":
        return self * Interval.of(other).reciprocal()

    def __rtruediv__(self, other: Any) -> "Interval":
        return self.reciprocal() * other

    def __abs__(self) -> "Interval":
        low, high = self.interval.ends
        return Interval.between(max(low, -high, Fraction(0)), max(high, -low))

    def __pow__(self, exponent: Any) -> "Interval":
        least, most = Interval.of(exponent).ends
        if least != most or not isinstance(least, Fraction) or least.denominator > 1:
            return (self._from_zero("a fractional power").log() * exponent).exp()
        if (power := int(least)) < 0:
            return (self**-power).reciprocal()
        if power > _LARGEST_EXACT_POWER:
            half = self ** (power // 2)
            return Interval(float(half.low), float(half.high)) ** 2 * self ** (power % 2)
        return _hull(end**power for end in (self if power % 2 else abs(self)).interval.ends)

    def __rpow__(self, base: Any) -> "Interval":
        return Interval.of(base) ** self

    def reciprocal(self) -> "Interval":
        """1/x. It has no limit on a side where x comes down to zero."""
        low, high = self.interval.ends
        if low == high == 0:
            raise ZeroDivisionError("the divisor is zero")
        if low < 0 < high:
            return Interval(-math.inf, math.inf)
        return Interval.between(1 / high if high else -math.inf, 1 / low if low else math.inf)

    def sqrt(self) -> "Interval":
        """The square root."""
        return maximum(self._from_zero("a square root")._through(np.sqrt), 0)

    def log(self, base: float = math.e) -> "Interval":
        """The logarithm."""
        natural = self._from_zero("a logarithm")._through(np.log)
        return natural if base == math.e else natural / Interval.of(base).log()

    def exp(self) -> "Interval":
        """The exponential."""
        return maximum(self.interval._through(np.exp), 0)

    def __lt__(self, other: Any) -> bool:
        (a, b), (c, d) = self.interval.ends, Interval.of(other).ends
        if not (b < c or a >= d):
            raise ValueError(
                f"The brackets {self.interval!s} and {Interval.of(other)!s} overlap, so neither is "
                "known to be the smaller. For min and max, use lb.minimum and lb.maximum."
            )
        return b < c

    def __gt__(self, other: Any) -> bool:
        return Interval.of(other) < self.interval

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """So that NumPy's numbers and functions keep the bracket too."""
        if method != "__call__" or options or ufunc not in _UFUNCS:
            return NotImplemented
        apply = np.frompyfunc(lambda *own: _UFUNCS[ufunc](*map(Interval.of, own)), len(inputs), 1)
        return apply(*(np.array(each, dtype=object) for each in inputs))

    def _from_zero(self, use: str) -> "Interval":
        """The part that is not negative, which holds the true value if the use is allowed."""
        if self.interval.high < 0:
            raise ValueError(f"{self.interval!s} is negative, so {use} of it is not defined.")
        return maximum(self, 0)


@dataclass(frozen=True)
class Interval(Bracketed):
    """A number known to lie from ``low`` to ``high``.

    Arithmetic on designs gives one, and so do NumPy's ``sqrt``, ``log``, ``log2`` and ``exp``. It
    holds every value that the brackets allow. Comparing two raises an error if they overlap.

    Attributes
    ----------
    low, high : float

    Examples
    --------
    >>> print(1 / Interval(2, 4) - Interval(-1, 2) ** 2)
    [-3.75, 0.5]
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        for name, outward in (("low", -math.inf), ("high", math.inf)):
            if not isinstance(end := getattr(self, name), float):
                vars(self)[name] = _rounded(_exact(end), outward)
        if self.low > self.high:
            raise ValueError(f"An interval's low end, {self.low}, cannot be above its high end.")

    @property
    def interval(self) -> "Interval":
        return self

    @property
    def ends(self) -> tuple[End, End]:
        """Both ends as Fractions, where they are finite."""
        return _exact(self.low), _exact(self.high)

    @property
    def centre(self) -> float:
        """The best single figure."""
        return (self.low + self.high) / 2

    @staticmethod
    def of(value: Any) -> "Interval":
        """From a number, a proof or any result with a bracket."""
        if isinstance(value, Bracketed):
            return value.interval
        if isinstance(getattr(value, "lower", None), Fraction):
            return Interval.between(value.lower, value.upper)
        exact = _exact(np.asarray(value)[()] if getattr(value, "shape", None) == () else value)
        return Interval.between(exact, exact)

    @staticmethod
    def between(low: End, high: End) -> "Interval":
        """From exact ends."""
        return Interval(_rounded(low, -math.inf), _rounded(high, math.inf))

    def _through(self, rising: Callable[[float], Any]) -> "Interval":
        with np.errstate(divide="ignore", over="ignore", under="ignore"):
            low, high = float(rising(self.low)), float(rising(self.high))
        return Interval(
            *(
                math.nextafter(
                    end * (1 + math.copysign(_LIBRARY_ERROR, end) * side), side * math.inf
                )
                for end, side in ((low, -1), (high, 1))
            )
        )

    def __str__(self) -> str:
        low, high = f"{self.low:.6g}", f"{self.high:.6g}"
        return low if low == high else f"[{low}, {high}]"


def minimum(*values: Any) -> Interval:
    """The least of some designs, intervals or numbers, with its bracket.

    Parameters
    ----------
    *values
        Several, or one iterable of them.

    Examples
    --------
    >>> print(minimum(Interval(1, 4), Interval(2, 3), 7))
    [1, 3]
    """
    return _extreme(min, values)


def maximum(*values: Any) -> Interval:
    """The largest of some designs, intervals or numbers, with its bracket.

    Parameters
    ----------
    *values
        Several, or one iterable of them.

    Examples
    --------
    >>> print(maximum([Interval(1, 4), Interval(2, 3)]))
    [2, 4]
    """
    return _extreme(max, values)


def _extreme(choose: Callable[..., End], values: tuple[Any, ...]) -> Interval:
    listed = values[0] if len(values) == 1 and isinstance(values[0], Iterable) else values
    if not (ends := [Interval.of(value).ends for value in listed]):
        raise ValueError("There must be at least one value to choose from.")
    return Interval.between(*(_chosen(choose, side) for side in zip(*ends, strict=True)))


def _exact(number: Any) -> End:
    if not isinstance(number, Real | np.bool_):
        raise TypeError(f"Expected a number or a Design, not {number!r}.")
    return fraction(number) if abs(number) < math.inf else float(number)  # type: ignore[operator]


def _hull(values: Iterable[End | int]) -> Interval:
    listed = list(values)
    return Interval.between(_chosen(min, listed), _chosen(max, listed))


def _chosen(choose: Callable[..., End], values: Iterable[End | int]) -> End:
    """As min or max, but a NaN is never passed over."""
    listed = list(values)
    return math.nan if any(value != value for value in listed) else choose(listed)


def _rounded(end: End, outward: float) -> float:
    if isinstance(end, float):
        return end
    if abs(end) > _LARGEST:
        return outward if (end > 0) == (outward > 0) else -math.copysign(_LARGEST, outward)
    near = float(end)
    if near == end:
        return near
    return Rounded(end, near if (near > end) == (outward > 0) else math.nextafter(near, outward))


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: abs,
    np.square: lambda x: x**2,
    np.reciprocal: Interval.reciprocal,
    np.sqrt: Interval.sqrt,
    np.exp: Interval.exp,
    np.log: Interval.log,
    np.log2: lambda x: x.log(2),
    np.log10: lambda x: x.log(10),
    np.minimum: minimum,
    np.maximum: maximum,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
