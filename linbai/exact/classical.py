"""Regular fractions, Hadamard matrices and orthogonal arrays, as designs to start from.

An array has a row for each run, and numbers the levels of each factor from 0.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations as pairs_of, islice

import numpy as np

from designs import Ints
from linbai.exact.layout import Layout
from linbai.exact.region import combinations, distinct_rows
from linbai.studies.forbidden import Mask

_NEAR = (0, -1, 1, -2, 2, -3, 3)  # runs more than are wanted
_MOST_STARTS = 3
_MOST_VECTORS = 1024
_ATTEMPTS = 30


def classical_designs(
    levels: Sequence[int],
    terms: Sequence[tuple[int, ...]],
    layout: Layout,
    rng: np.random.Generator,
) -> Iterator[Ints]:
    """A few under which the terms are orthogonal, or would be but for a few runs cut or lacking."""
    return islice(_designs(levels, terms, layout, rng), _MOST_STARTS)


def _designs(
    levels: Sequence[int],
    terms: Sequence[tuple[int, ...]],
    layout: Layout,
    rng: np.random.Generator,
) -> Iterator[Ints]:
    runs, n_blocks = layout.runs, len(layout.sizes)
    are_main = max(map(len, terms)) == 1
    if n_blocks > 1 and runs % n_blocks == 0:
        if (found := _fraction(levels, terms, runs, n_blocks, layout.is_hard, rng)) is not None:
            yield found
        elif (
            are_main
            and not layout.is_split
            and (found := _array([*levels, n_blocks], runs)) is not None
        ):
            yield found[np.argsort(found[:, -1], kind="stable"), :-1]
    for size in () if layout.is_split else (runs + more for more in _NEAR):
        found = _fraction(levels, terms, size, 1, layout.is_hard, rng) if size > 1 else None
        if found is None and are_main and size > 1:
            found = _array(levels, size)
        if found is not None:
            yield rng.permutation(found)[:runs]


def _fraction(
    levels: Sequence[int],
    terms: Sequence[tuple[int, ...]],
    runs: int,
    n_blocks: int,
    is_hard: Mask,
    rng: np.random.Generator,
) -> Ints | None:
    """A regular fraction for each prime in the number of runs, and all of those crossed."""
    if any(runs % count for count in levels):
        return None
    found, blocks = np.zeros((1, len(levels)), int), np.zeros(1, int)
    for prime, power in _primes(runs).items():
        owners = [at for at, count in enumerate(levels) for _ in range(_primes(count)[prime])]
        outer = _primes(n_blocks)[prime]
        # Beyond some size, the fraction is repeated.
        size = min(power, max(outer + 1, int(math.log(_MOST_VECTORS + 0.5, prime))))
        effects = _effects(prime, owners, terms, prime**size)
        vectors = (
            None
            if effects is None
            else _generators(prime, size, outer, effects, is_hard[owners], rng)
        )
        if vectors is None:
            return None
        points = combinations([np.arange(prime)] * power)
        digits = points[:, :size] @ vectors.T % prime
        own = np.zeros((len(points), len(levels)), int)
        for owner, column in zip(owners, digits.T, strict=True):
            own[:, owner] = own[:, owner] * prime + column
        radix = prime ** np.bincount(np.array(owners, int), minlength=len(levels))
        found = (found[:, None] * radix + own).reshape(-1, len(levels))
        blocks = np.add.outer(
            blocks * prime**outer, np.arange(len(points)) // prime ** (power - outer)
        ).ravel()
    return found[np.argsort(blocks, kind="stable")]


def _effects(
    prime: int, owners: list[int], terms: Sequence[tuple[int, ...]], most: int
) -> Ints | None:
    """The terms' contrasts, as multiples of the factors' digits; None if they are too many."""
    found = [np.zeros((1, len(owners)), int)]
    for term in dict.fromkeys(terms):
        digits = [at for at, owner in enumerate(owners) if owner in term]
        if prime ** len(digits) > most:
            return None
        if digits:
            found.append(np.zeros((prime ** len(digits), len(owners)), int))
            found[-1][:, digits] = combinations([np.arange(prime)] * len(digits))
    effects = distinct_rows(np.concatenate(found))[0][1:] if owners else found[0][1:]
    return effects if len(effects) < most else None


def _generators(
    prime: int, size: int, outer: int, effects: Ints, is_hard: Mask, rng: np.random.Generator
) -> Ints | None:
    """A vector for each digit, such that no two effects share one.

    The blocks are the first ``outer`` coordinates. The effects of hard factors alone must lie among
    them, and no other effect may.
    """
    if not len(is_hard):
        return np.zeros((0, size), int)
    vectors = combinations([np.arange(prime)] * size)
    radix, is_outer = prime ** np.arange(size)[::-1], vectors[:, outer:].sum(axis=1) == 0
    order = np.argsort(~is_hard, kind="stable")
    lasts = len(order) - 1 - (effects[:, order[::-1]] > 0).argmax(axis=1)
    is_between = effects[:, ~is_hard].sum(axis=1) == 0
    weights = np.count_nonzero(vectors, axis=1)
    # Axes and then vectors of odd weight keep main effects clear of interactions. In counting
    # order, the vectors pack tightly.
    preferences = [np.lexsort((-weights, weights != 1, weights % 2 == 0)), np.arange(len(vectors))]
    for attempt in range(_ATTEMPTS):
        preferred = (
            preferences[attempt] if attempt < len(preferences) else rng.permutation(len(vectors))
        )
        chosen, is_taken = np.zeros((len(order), size), int), weights == 0
        for turn, digit in enumerate(order):
            own, between = effects[lasts == turn], is_between[lasts == turn]
            ids = (own @ chosen + own[:, digit, None] * vectors[preferred, None]) % prime @ radix
            is_free = np.all(~is_taken[ids] & (is_outer[ids] == between), axis=1)
            is_free &= np.diff(np.sort(ids), axis=1).all(axis=1)
            if not is_free.any():
                break
            chosen[digit] = vectors[preferred[is_free.argmax()]]
            is_taken[ids[is_free.argmax()]] = True
        else:
            return chosen
    return None


def _array(levels: Sequence[int], runs: int) -> Ints | None:
    """One of strength 2, repeated if need be. A column may be split among several factors."""
    counts = sorted(count for count in levels if count > 1)
    unit = math.lcm(*(one * two for one, two in pairs_of(counts, 2)))
    for size in range(runs, sum(counts) - len(counts), -1) if len(counts) > 2 else ():
        for array in _catalogue(size, counts) if runs % size == size % unit == 0 else ():
            left, found = array.max(axis=0) + 1, np.zeros((size, len(levels)), int)
            for at in np.argsort(levels, kind="stable")[::-1][: len(counts)]:
                if not (fits := np.flatnonzero(left % levels[at] == 0)).size:
                    break
                column = fits[left[fits].argmin()]
                left[column] //= levels[at]
                found[:, at] = array[:, column] // left[column] % levels[at]
            else:
                return np.tile(found, (runs // size, 1))
    return None


def _catalogue(runs: int, counts: list[int]) -> Iterator[Ints]:
    if len(primes := _primes(runs)) == 1:
        ((prime, power),) = primes.items()
        if power % (degree := _primes(counts[-1])[prime]) == 0 and degree > 1:
            yield _rao_hamming(prime, degree, power // degree)
        if counts[-1] == prime:  # a regular fraction does as well
            return

    import pydoe

    if counts[-1] == 2:
        with suppress(ValueError):  # it lacks a few orders above 112
            yield (pydoe.pbdesign(runs - 1) > 0).astype(int)
    for name in pydoe.list_orthogonal_arrays():
        if re.match(rf"L{runs}\(", name):
            yield np.array(pydoe.get_orthogonal_array(name))


def _rao_hamming(prime: int, degree: int, size: int) -> Ints:
    """Every linear form on the vectors of a finite field, up to a multiple."""
    from flint import fq_default_ctx

    field, digits = fq_default_ctx(prime, degree), combinations([np.arange(prime)] * degree)
    elements = [field(own[::-1]) for own in digits.tolist()]
    ids = {str(own): at for at, own in enumerate(elements)}
    times = np.array([[ids[str(one * two)] for two in elements] for one in elements])
    points = combinations([np.arange(len(elements))] * size)
    forms = points[points[np.arange(len(points)), (points > 0).argmax(axis=1)] == 1]
    return (
        digits[times[points[:, None], forms]].sum(axis=2) % prime @ prime ** np.arange(degree)[::-1]
    )


def _primes(number: int) -> Counter[int]:
    found: Counter[int] = Counter()
    for prime in range(2, number + 1):
        while number % prime == 0:
            found[prime], number = found[prime] + 1, number // prime
    return found
