"""Checks on the numbers that callers pass in, and the size limits."""

import math
import sys
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from designs.unrounded import Rounded, fraction, remembering

Floats = NDArray[np.floating]
Ints = NDArray[np.signedinteger]

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MAX_ENTRIES = 50_000_000
MAX_PAIRED_TARGETS = 50_000
MAX_SCALE = 1e150  # of a number that gets squared
MAX_RUNS = 10**15  # counts stay exact in float64


def as_matrix(name: str, rows: ArrayLike, *, columns: int | None = None) -> Floats:
    """Return a read-only copy of ``rows`` as a finite matrix within the size limits."""
    matrix = _as_numbers(name, rows)
    if matrix.ndim != 2 or matrix.shape[1] == 0 or (columns is None and len(matrix) == 0):
        raise ValueError(
            f"{name} must be a matrix with one row each and one column per feature, but its shape "
            f"is {matrix.shape}. Write a single row as [[1, 0]] and a single feature as [[1], [0]]."
        )
    check_size(name, *matrix.shape)
    if columns is not None and matrix.shape[1] != columns:
        raise ValueError(
            f"{name} has {matrix.shape[1]} columns but arms has {columns}; "
            "both must use the same features."
        )
    return remembering(_finite_copy(name, matrix), rows)


def as_vector(name: str, values: ArrayLike, length: int, per: str) -> Floats:
    """Return a read-only copy of ``values``, which must hold one finite number ``per`` item."""
    vector = _as_numbers(name, values)
    if vector.shape != (length,):
        raise ValueError(
            f"{name} must have shape ({length},), one number per {per}, "
            f"but its shape is {vector.shape}."
        )
    return remembering(_finite_copy(name, vector), values)


def as_runs(name: str, values: ArrayLike, n_arms: int) -> Floats:
    """A number from 0 up for each arm."""
    runs = as_vector(name, values, n_arms, "arm")
    if runs.min() < 0:
        raise ValueError(f"{name}[{runs.argmin()}] is {runs.min():g}; none may be negative.")
    return runs


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse a matrix past the size limits, before anything is spent on it."""
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_ENTRIES:
        raise ValueError(
            f"{name} has {rows:,} rows and {columns:,} columns, past the size limit of "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_ENTRIES:,} entries. "
            "Use fewer candidates or a smaller model."
        )


def as_count(name: str, value: object, *, least: int = 1, most: int = MAX_RUNS) -> int:
    """Return ``value`` as an integer in range; a whole float such as 1e9 is accepted."""
    number = _as_real(value)
    if not (least <= number <= most and number.is_integer()):
        raise ValueError(
            f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}."
        )
    return int(number)


def as_positive(name: str, value: object, *, or_zero: bool = False) -> float:
    """Return ``value`` as a finite float above zero, or at zero where that is allowed."""
    number = _as_real(value)
    if not (0 < number < math.inf or (or_zero and number == 0)):
        wanted = "zero or a positive finite number" if or_zero else "a positive finite number"
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")
    return as_float(value)


def as_float(number: Any) -> float:
    """A finite number as a float, which remembers it if that takes any rounding."""
    if type(number) is float:
        return number
    exact = fraction(number)
    return float(exact) if float(exact) == exact else Rounded(exact)


def as_scale(name: str, value: object, *, or_zero: bool = False) -> float:
    """`as_positive`, for a number that gets squared."""
    number = as_positive(name, value, or_zero=or_zero)
    if number and not 1 / MAX_SCALE <= number <= MAX_SCALE:
        raise ValueError(
            f"{name}={number:g} is outside the size limits of {1 / MAX_SCALE:g} to {MAX_SCALE:g}. "
            "Check it, or use another unit."
        )
    return number


def as_probability(name: str, value: object) -> float:
    """Return ``value`` as a float strictly between 0 and 1."""
    number = _as_real(value)
    if not 0 < number < 1:
        raise ValueError(f"{name} must be a probability strictly between 0 and 1, not {value!r}.")
    if number < 1 / MAX_SCALE:
        raise ValueError(f"{name}={number:g} is below the size limit of {1 / MAX_SCALE:g}.")
    return number


def _as_real(value: object) -> float:
    """NaN for anything that is not a real number, so that every range check refuses it."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Decimal):
        value = float(value)
    if not isinstance(value, Real) or isinstance(value, bool):
        return math.nan
    return float(value) if abs(value) <= sys.float_info.max else math.nan  # type: ignore[operator]


def _as_numbers(name: str, values: ArrayLike) -> Floats:
    try:
        if np.iscomplexobj(array := np.asarray(values)):
            raise TypeError("it holds complex numbers")
        return array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} must hold real numbers in rows of equal length: {error}"
        ) from None


def _finite_copy(name: str, array: Floats) -> Floats:
    if not np.isfinite(array).all():
        where = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(
            f"{name}{where.tolist()} is {array[tuple(where)]}; every value must be finite "
            "(no NaN or infinity). Correct or remove that row."
        )
    return read_only(np.array(array, order="C"))


def read_only(array: NDArray) -> NDArray:
    """Lock ``array`` in place, so that a frozen result cannot be changed through it."""
    array.flags.writeable = False
    return array
