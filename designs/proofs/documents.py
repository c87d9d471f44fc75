"""From a statement to a proof's document, and to the checker's reading of that."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpz, fmpz_mat

from designs.proof_checker import (
    FORMAT,
    MAX_COLUMNS,
    MAX_ENTRIES,
    Algebra,
    Matrix,
    Optimum,
    Proof,
    read_claim,
)
from designs.statement import Statement
from designs.unrounded import fraction, fractions

_INDICES = ("d", "subset", "top", "control")
_DIGITS = 17  # of each end, where the two do not meet


class _Flint(Algebra):
    """The checker's own steps, on FLINT's integers."""

    whole = fmpz

    def dots(self, a: Matrix, b: Matrix) -> Matrix:
        if not (a and b and a[0]):
            return super().dots(a, b)
        return (fmpz_mat(a) * fmpz_mat(b).transpose()).tolist()


def opened(statement: Statement) -> tuple[dict[str, Any], Optimum]:
    """The document without its bounds and evidence, and what it states."""
    if statement.obstacle:
        raise ValueError(statement.obstacle)
    for name, numbers in {**statement.instance, **statement.limits}.items():
        is_wide = name == "arms" and numbers.shape[1] > MAX_COLUMNS
        if is_wide or np.size(numbers) > MAX_ENTRIES:
            raise ValueError(
                f"{name} has the shape {np.shape(numbers)}, past a proof's size limit of "
                f"{MAX_COLUMNS} features and {MAX_ENTRIES:,} entries. The design's certificate "
                "still bounds its optimum in floating point."
            )
    document = FORMAT | {
        "quantity": statement.quantity,
        "instance": _as_texts(statement.instance),
        "limits": _as_texts(statement.limits),
    }
    try:
        return document, read_claim(document, _Flint())
    except ValueError as error:
        raise ValueError(f"There can be no proof of this {statement.quantity}: {error}.") from None


def closed(document: dict[str, Any], lower: Any, upper: Any, power: int, **evidence: Any) -> Proof:
    """The proof of bounds on the optimum to this power. Unless they meet, they are shortened."""
    meets = lower == upper
    low, high = _root(Fraction(lower), power, 0, meets), _root(Fraction(upper), power, 1, meets)
    return Proof(low, high, document | {"lower": str(low), "upper": str(high)} | evidence)


def texts(numbers: Any) -> Any:
    """Numbers as "p/q", in lists of the same shape."""
    return np.asarray(np.frompyfunc(str, 1, 1)(fractions(numbers)), dtype=object).tolist()


def _as_texts(entries: Mapping[str, Any]) -> dict[str, Any]:
    def written(name: str, numbers: Any) -> Any:
        if name in _INDICES:
            return np.asarray(numbers).tolist()
        if name == "caps":
            return [None if cap == np.inf else str(fraction(cap)) for cap in numbers]
        return texts(numbers)

    return {
        name: written(name, numbers) for name, numbers in entries.items() if numbers is not None
    }


def _root(number: Fraction, power: int, up: int, keep_long: bool) -> Fraction:
    """The root if it is rational and short, and else a decimal below it or, with ``up``, above."""
    top, bottom = (int(fmpz(part).root(power)) for part in number.as_integer_ratio())
    if Fraction(top, bottom) ** power == number and (keep_long or bottom < 10**_DIGITS):
        return Fraction(top, bottom)
    bits = number.numerator.bit_length() - number.denominator.bit_length()
    unit = Fraction(10) ** (int(bits / power * np.log10(2)) - _DIGITS)
    return unit * (int(fmpz(number // unit**power).root(power)) + up)
