"""Arithmetic on brackets."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Interval:
    """A number known to lie from ``low`` to ``high``."""

    low: float
    high: float

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us

    @property
    def centre(self) -> float:
        """The best single figure."""
        return (self.low + self.high) / 2

    @staticmethod
    def of(value: Any) -> "Interval":
        """From a number, an interval, or a result with ``lower_bound`` and ``value``."""
        if isinstance(value, Interval):
            return value
        if hasattr(value, "lower_bound"):
            return Interval(value.lower_bound, value.value)
        if isinstance(value, Real) or getattr(value, "shape", None) == ():
            return Interval(float(value), float(value))
        raise TypeError(f"Expected a number or a Design, not {value!r}.")

    def __add__(self, other: Any) -> "Interval":
        term = Interval.of(other)
        return Interval(self.low + term.low, self.high + term.high)

    def __mul__(self, other: Any) -> "Interval":
        factor = Interval.of(other)
        corners = [a * b for a in (self.low, self.high) for b in (factor.low, factor.high)]
        return Interval(float(np.min(corners)), float(np.max(corners)))

    def __truediv__(self, other: Any) -> "Interval":
        divisor = Interval.of(other)
        if divisor.low <= 0 <= divisor.high:
            raise ZeroDivisionError("the divisor may be zero")
        return self * Interval(1 / divisor.high, 1 / divisor.low)

    __radd__, __rmul__ = __add__, __mul__

    def __str__(self) -> str:
        low, high = f"{self.low:.6g}", f"{self.high:.6g}"
        return low if low == high else f"[{low}, {high}]"
