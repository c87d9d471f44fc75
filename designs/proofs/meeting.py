"""Look for a simple rational optimum, at which the two ends of a proof meet.

Weights are guessed from those in floating point. The equivalence theorem then says what their dual
point must be, up to a mixture of slopes and the constraints' prices, which a linear program finds.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import singledispatch
from itertools import combinations, combinations_with_replacement
from math import inf
from typing import Any, NamedTuple

import numpy as np

from designs.proof_checker import (
    ONE,
    ZERO,
    Case,
    Eigenvalue,
    Matrix,
    Optimum,
    Variances,
    Vector,
    dot,
    transposed,
)
from designs.proofs.documents import texts
from designs.proofs.evidence import Estimate, allowed_near
from designs.proofs.feasible import Range, feasible_near

_DENOMINATORS = np.arange(1, 50_001)
_FIT, _CLOSE = 0.05, 3e-3  # how far a fraction may be from a value: in numerators, and outright
_SIMPLE = 10**8  # the largest denominator in an instance that is likely to have a simple optimum
_MOST_SIMPLE_ENTRIES = 1500
_MOST_BITS = (
    5000  # in a determinant of the evidence: with more it is not simple, and is slow to check
)
_LARGEST_PROGRAM = 40_000  # entries of a linear program's table


class Slopes(NamedTuple):
    """Matrices N, some mixture of which must be level at an optimum."""

    size: int
    scores: Callable[[], Matrix]  # a row for each, over the arms
    dual: Callable[[Vector], dict[str, Any]]  # the evidence for a mixture


def is_simple(optimum: Optimum, case: Case) -> bool:
    """Whether the instance is small, and made of short fractions."""
    numbers = [x for row in optimum.rows for x in row] + [divisor for *_, divisor in case.values()]
    return len(numbers) <= _MOST_SIMPLE_ENTRIES and all(x.denominator <= _SIMPLE for x in numbers)


def simple_weights(optimum: Optimum, case: Case, estimate: Estimate) -> Iterator[Vector]:
    """Allowed weights near the estimate that are simple, or whose information is."""
    costs, caps = optimum.costs, optimum.caps
    shares = estimate.weights * np.array(costs, dtype=float)
    is_full = np.isclose(estimate.weights, np.array(caps, dtype=float), rtol=1e-5, atol=0)
    for snapped in snaps(np.where(is_full, 0, shares)):
        parts = zip(snapped, costs, caps, is_full, strict=True)
        weights = [cap if full else share / cost for share, cost, cap, full in parts]
        if abs(dot(costs, weights) - 1) < 1e-12 and (allowed := allowed_near(optimum, weights)):
            yield allowed
    # Where many designs are optimal, the solver's need not be a simple one.
    entries = list(combinations_with_replacement(range(optimum.d), 2))
    if is_simple(optimum, case) and len(entries) * len(costs) <= _LARGEST_PROGRAM:
        arms = list(zip(optimum.rows, optimum.precisions, strict=True))[: len(costs)]
        products = [[x[j] * x[k] * precision for x, precision in arms] for j, k in entries]
        start = [Fraction(weight).limit_denominator(1000) for weight in estimate.weights]
        for totals in snaps(np.array(products, dtype=float) @ estimate.weights):
            if allowed := allowed_near(optimum, start, products, totals):
                yield allowed


def snaps(values: np.ndarray) -> Iterator[Vector]:
    """Fractions close to the values, with one denominator that fits better than any smaller one."""
    denominators, misses = _DENOMINATORS, np.zeros(len(_DENOMINATORS))
    for value in values[values != 0]:
        misses = np.maximum(misses, np.abs(value * denominators - np.rint(value * denominators)))
        is_close = misses < np.minimum(_FIT, _CLOSE * denominators)
        denominators, misses = denominators[is_close], misses[is_close]
    for common in denominators[misses < np.minimum.accumulate(np.r_[1, misses])[:-1]].tolist():
        yield [Fraction(round(value * common), common) for value in values.tolist()]


def duals_at(
    optimum: Optimum, case: Case, weights: Vector, estimate: Estimate
) -> Iterator[dict[str, Any]]:
    """Dual points, of which one meets these weights if they are optimal."""
    information = optimum.information(texts(weights))
    for slopes in _slopes(optimum, case, information, estimate):
        equal = [ONE / slopes.size] * slopes.size
        yield slopes.dual(equal) | {"prices": ["0"] * len(optimum.constraints)}
        if len(weights) * (slopes.size + len(optimum.constraints)) <= _LARGEST_PROGRAM and (
            found := _levelled(optimum, weights, slopes.scores())
        ):
            yield slopes.dual(found[: slopes.size]) | {"prices": texts(found[slopes.size : -1])}


def simple_eigenvalue(information: Matrix, rank: int) -> Fraction:
    """A guess at E's value, which is right if that is a short fraction."""
    least = np.linalg.eigvalsh(np.array(information, dtype=float))[-rank]
    return 1 / (Fraction(least).limit_denominator(10**6) or ONE)


def _levelled(optimum: Optimum, weights: Vector, scores: Matrix) -> Vector | None:
    """A mixture, prices and a level, at which no arm would gain by more weight or by less."""
    priced = [
        (ZERO, inf if dot(row, weights) == ceiling else ZERO)
        for row, ceiling in zip(optimum.constraints, optimum.ceilings, strict=True)
    ]
    charges = [[-x for x in row] for row in (*optimum.constraints, optimum.costs)]
    profits = transposed([row[: len(weights)] for row in scores] + charges)
    signs: list[Range] = [
        (ZERO if weight else -inf, ZERO if weight < cap else inf)
        for weight, cap in zip(weights, optimum.caps, strict=True)
    ]
    mixed = [ONE] * len(scores) + [ZERO] * len(charges)
    ranges = [(ZERO, inf)] * len(scores) + priced + [(-inf, inf)]
    return feasible_near([ZERO] * len(mixed), ranges, [mixed, *profits], [(ONE, ONE), *signs])


@singledispatch
def _slopes(
    optimum: Optimum, case: Case, information: Matrix, estimate: Estimate
) -> Iterator[Slopes]:
    """For D, the one slope is M⁻¹."""
    inverse = _inverse(optimum, information)
    if optimum.d * max(x.denominator for row in inverse for x in row).bit_length() <= _MOST_BITS:
        yield Slopes(1, lambda: [optimum.scores(inverse)], lambda _: {"matrix": texts(inverse)})


@_slopes.register
def _(optimum: Eigenvalue, case: Case, information: Matrix, estimate: Estimate) -> Iterator[Slopes]:
    """qqᵀ, for some eigenvectors q of the least eigenvalue."""
    value, algebra = simple_eigenvalue(information, optimum.rank), optimum.algebra
    shifted = value * _array(information) - 2 * _array(optimum.span) + np.eye(optimum.d, dtype=int)
    others = _array(algebra.projector(shifted.tolist()) or [[ZERO]])
    spanning = [row for row in np.eye(optimum.d, dtype=int) - others if row.any()]
    mixes = [p + sign * q for p, q in combinations(spanning, 2) for sign in (1, -1)]
    for pool in (spanning, spanning + mixes):
        if vectors := [row.tolist() for row in pool if row.any()]:
            yield _of_vectors(
                optimum, vectors, lambda mix, own=vectors: {"matrix": texts(algebra.gram(own, mix))}
            )


@_slopes.register
def _(optimum: Variances, case: Case, information: Matrix, estimate: Estimate) -> Iterator[Slopes]:
    """uuᵀ with Mu = y, for the worst directions y. A sum has only the sum of them all."""
    variances = optimum.variances(information)[0][optimum.cases.index(case)]
    if None in variances.values():
        return
    least = 0 if optimum.is_sum else max(variances.values())
    names = [name for name, variance in variances.items() if variance >= least]
    first, second, divisors = map(list, zip(*map(case.__getitem__, names), strict=True))
    points, inverse = _array(optimum.points), _inverse(optimum, information)
    images = _array(optimum.algebra.product(optimum.points, inverse))
    directions, plain = points[first] - points[second], images[first] - images[second]
    # Where M is singular, u's part in its null space is free, and is taken from the estimate.
    free = _array(optimum.algebra.product(inverse, information)) - np.eye(optimum.d, dtype=int)
    for guess in _guesses(names, directions, plain, estimate) if free.any() else [None]:
        vectors = plain if guess is None else plain - guess @ free.T

        def dual(mixture: Vector, vectors: Any = vectors) -> dict[str, Any]:
            weights = _array(mixture) / _array(divisors)
            used = np.flatnonzero(weights)
            own = {"weights": texts(weights[used]), "vectors": texts(vectors[used])}
            return {"directions": [names[at] for at in used]} | own

        each = _of_vectors(optimum, vectors.tolist(), dual, divisors)
        yield _pooled(each) if optimum.is_sum else each


def _guesses(names: list[str], directions: Any, plain: Any, estimate: Estimate) -> Iterator[Any]:
    """The estimate's vectors on the scale of ``plain``: first simplified, and then as they are."""
    guess, dual = np.zeros(plain.shape), estimate.dual or {"directions": [], "vectors": []}
    known = dict(zip(dual["directions"], dual["vectors"], strict=True))
    for row, name in enumerate(names):
        with suppress(KeyError, ZeroDivisionError):
            vector = _array([Fraction(text) for text in known[name]])
            guess[row] = vector * (directions[row] @ plain[row]) / (directions[row] @ vector)
    for most in (24, 10**6):
        yield np.frompyfunc(lambda x, most=most: Fraction(x).limit_denominator(most), 1, 1)(guess)


def _of_vectors(
    optimum: Optimum, vectors: Matrix, dual: Any, divisors: Vector | None = None
) -> Slopes:
    def scores() -> Matrix:
        squares = _array(optimum.algebra.product(vectors, optimum.rows)) ** 2
        return (squares * _array(optimum.precisions) / _array(divisors or [ONE])[:, None]).tolist()

    return Slopes(len(vectors), scores, dual)


def _pooled(each: Slopes) -> Slopes:
    return Slopes(
        1,
        lambda: [_array(each.scores()).sum(axis=0).tolist()],
        lambda _: each.dual([ONE] * each.size),
    )


def _inverse(optimum: Optimum, information: Matrix) -> Matrix:
    """A symmetric generalised inverse."""
    kept, table, det, unit = optimum.algebra.sweep(information)
    every = range(optimum.d)
    return [
        [Fraction(int(table[i][j]) * unit, det) * (i in kept and j in kept) for j in every]
        for i in every
    ]


def _array(numbers: Any) -> Any:
    return np.array(numbers, dtype=object)
