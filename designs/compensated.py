"""Products and differences that stay accurate where their terms cancel."""

import numpy as np

from designs.checks import Floats
from designs.unrounded import fractions, is_rounded, residue, rounded

_BLOCK_ENTRIES = 1_000_000


def accurate_product(rows: Floats, matrix: Floats) -> Floats:
    """``rows @ matrix`` to its last digit, unless more than about 40 bits cancel.

    Both are cut into slices so short that BLAS multiplies the leading ones without rounding. Each
    row, and each column of ``matrix``, should have entries of like importance.

    Examples
    --------
    >>> accurate_product(np.array([[1e9 + 1, 1e9]]), np.array([[1e9 - 1], [-1e9]]))
    array([[-1.]])
    """
    bits = (52 - len(matrix).bit_length()) // 2
    head, middle, tail = (part.T for part in _slices(matrix.T, bits))
    product = np.empty((len(rows), matrix.shape[1]))
    step = max(1, _BLOCK_ENTRIES // len(matrix))
    for at in range(0, len(rows), step):
        first, second, third = _slices(rows[at : at + step], bits)
        crossed, rest = first @ middle, first @ tail
        if second.any() or third.any():  # a factor's columns fit in one slice
            crossed += second @ head
            rest += second @ (middle + tail) + third @ matrix
        product[at : at + step] = (first @ head + crossed) + rest
    return product


def difference(first: Floats, second: Floats) -> Floats:
    """``first - second``, taken before rounding where either remembers exact numbers."""
    if is_rounded(first, second):
        return rounded(fractions(first) - fractions(second))
    return first - second


def lost_in_difference(first: Floats, second: Floats) -> Floats:
    """What rounding takes from `difference`."""
    result = difference(first, second)
    if is_rounded(result):
        return residue(result)
    taken = first - result  # Knuth's two-sum
    return (first - (result + taken)) + (taken - second)


def _slices(rows: Floats, bits: int) -> tuple[Floats, Floats, Floats]:
    """Three that sum to the rows. The first two have this many bits, on one grid for each row."""
    power = np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1] - bits
    first = np.ldexp(np.rint(np.ldexp(rows, -power)), power)
    rest = rows - first
    second = np.ldexp(np.rint(np.ldexp(rest, bits - power)), power - bits)
    return first, second, rest - second
