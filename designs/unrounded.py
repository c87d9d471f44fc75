"""Floats that remember the exact numbers which they stand for.

All computing is in floating point, but a proof is about the numbers that the user gave. So an int
or a Fraction that a float would round travels with that float. Indexing keeps it, and arithmetic
gives plain floats.
"""

from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_WHOLE_FLOATS = 2**53  # every integer up to here is a float


class Rounded(float):
    """A float that is close to ``exact``."""

    exact: Fraction

    def __new__(cls, exact: Fraction, near: float | None = None) -> Self:
        number = super().__new__(cls, exact if near is None else near)
        number.exact = exact
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return Rounded, (self.exact, float(self))


class RoundedArray(np.ndarray):
    """Floats beside ``exact``, an array of Fractions. A copy or another view has None there."""

    exact: NDArray[np.object_] | None

    def __array_finalize__(self, _: Any) -> None:
        self.exact = None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        floats = np.asarray(self)[key]
        if self.exact is None or not isinstance(floats, np.ndarray):
            return floats
        return _beside(floats, self.exact[key])

    def __reduce__(self) -> tuple[Any, ...]:
        return _beside, (np.asarray(self), self.exact)


def is_rounded(*values: Any) -> bool:
    """Whether any of these numbers or arrays remembers exact ones."""
    return any(
        isinstance(value, Rounded | RoundedArray) and value.exact is not None for value in values
    )


def fraction(number: Any) -> Fraction:
    """The exact value of a finite number.

    Examples
    --------
    >>> fraction(0.75), fraction(Rounded(Fraction(1, 3)))
    (Fraction(3, 4), Fraction(1, 3))
    """
    if isinstance(number, Rounded):
        return number.exact
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    if isinstance(number, Decimal | np.floating):
        return Fraction(*number.as_integer_ratio())
    return Fraction(float(number))


def fractions(values: Any) -> NDArray[np.object_]:
    """The exact value of every entry."""
    if isinstance(values, RoundedArray) and values.exact is not None:
        return values.exact
    return np.asarray(np.frompyfunc(fraction, 1, 1)(np.array(values, dtype=object)), dtype=object)


def are_equal(first: NDArray[np.floating], second: NDArray[np.floating]) -> bool:
    """Whether two arrays stand for the same numbers."""
    if is_rounded(first, second):
        return np.array_equal(fractions(first), fractions(second))
    return np.array_equal(first, second)


def as_given(values: Any) -> Any:
    """Plain lists and numbers, with a Fraction for each one that a float would round."""
    if not is_rounded(values):
        return values.tolist() if isinstance(values, np.ndarray) else values
    exact = fractions(values)
    return np.where(
        exact == np.array(values, dtype=object), np.array(values, dtype=object), exact
    ).tolist()


def rounded(exact: NDArray[np.object_]) -> NDArray[np.floating]:
    """The floats nearest to these Fractions, which they remember."""
    return _beside(exact.astype(float), exact)


def stacked(parts: list[NDArray[np.floating]]) -> NDArray[np.floating]:
    """The rows of several matrices, with whatever they remember."""
    if is_rounded(*parts):
        return rounded(np.vstack([fractions(part) for part in parts]))
    return np.vstack(parts)


def remembering(floats: NDArray[np.floating], given: Any) -> NDArray[np.floating]:
    """``floats``, with the exact numbers that they were made from, unless those are floats too."""
    if is_rounded(given):
        stale = given.exact.astype(float) != floats  # a part that was taken and then written to
        return _beside(floats, np.where(stale, fractions(floats), given.exact))
    kind = np.asarray(given).dtype
    if kind == np.float64 and isinstance(given, np.ndarray):
        return floats
    # NumPy turns a list into floats if any entry is one, and forgets what its rows remember.
    if isinstance(given, list | tuple) and is_rounded(*given):
        return _beside(floats, np.array([fractions(part) for part in given]).reshape(floats.shape))
    if kind.kind != "O" and np.abs(floats).max(initial=0) < _WHOLE_FLOATS:
        return floats
    # A DataFrame would pass its whole columns through floats on the way to one array.
    entries = np.array(given.astype(object) if hasattr(given, "astype") else given, dtype=object)
    if any(isinstance(entry, Fraction | Decimal | Rounded) for entry in entries.flat):
        return _beside(floats, fractions(entries))
    exact = fractions(entries)
    return floats if (exact == floats.astype(object)).all() else _beside(floats, exact)


def residue(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """The exact numbers less their floats."""
    return (fractions(values) - fractions(np.asarray(values))).astype(float)


def _beside(floats: NDArray[np.floating], exact: NDArray[np.object_] | None) -> RoundedArray:
    array = floats.view(RoundedArray)
    array.exact = exact
    return array
