"""Numbers as text."""

import math

import numpy as np
from numpy.typing import ArrayLike


def number(value: float, digits: int = 4) -> str:
    """A figure for reading: whole with separators when large, else to ``digits`` digits."""
    if math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def span(values: ArrayLike) -> str:
    """One number, or the range of several."""
    low, high = number(float(np.min(values))), number(float(np.max(values)))
    return low if low == high else f"{low} to {high}"
