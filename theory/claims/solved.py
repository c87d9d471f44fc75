"""Note each result that a check asks the library for, so as to prove it or to vary it."""

import dataclasses
import inspect
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from designs import Bracketed, Design, Interval, Proof, RankWarning
from designs.proofs.prover import exact_value
from designs.solve import minimax_statement, with_directions
from designs.unrounded import Rounded, fraction
from designs.watching import Watcher
from theory.bounds.hypotheses import NotApplicableError
from theory.complexities import Hardness, exact_hardness
from theory.misspecification import ChebyshevFit

_ROUNDING = 1e-12  # the relative error allowed to a number that has no bracket
_FIGURES = ("value", "lower_bound", "low", "high")


class Solved:
    """A watcher that keeps each call and its result. With ``exact``, it proves the result."""

    def __init__(self, *, exact: bool = False) -> None:
        self.exact = exact
        self.calls: list[partial] = []
        self.results: list[Any] = []
        self.proofs: list[Proof] = []

    def __call__(self, call: partial) -> Any:
        result = self._proved(call, call()) if self.exact else call()
        self.calls.append(call)
        self.results.append(result)
        return result

    @property
    def brackets(self) -> list[Interval]:
        """One for each number that the results hold."""
        return [bracket for result in self.results for _, bracket in _numbers(result)]

    def variations(self) -> Iterator[Watcher]:
        """Watchers that each serve these results again, but with one number moved up or down.

        It moves by as many widths of its bracket as there are numbers, and one more. So if all
        their errors together could account for something, one variation does so alone.
        """
        reach = len(self.brackets) + 1
        for at, result in enumerate(self.results):
            for names, bracket in _numbers(result):
                if 0 < bracket.high < np.inf:
                    is_known = self.exact and bracket.ends[0] == bracket.ends[1]
                    down = min(bracket.low / bracket.high, 1 - _ROUNDING) ** reach
                    for factor in (down, 1 / max(down, 1e-3)):
                        yield self._replay(at, _scaled(result, names, factor, is_known))

    def _replay(self, varied: int, stand_in: Any) -> Watcher:
        results = [*self.results[:varied], stand_in, *self.results[varied + 1 :]]
        earlier = zip(self.calls, results, strict=True)

        def serve(call: partial) -> Any:
            before, result = next(earlier, (None, None))
            return result if _are_same(call, before) else call()

        return serve

    def _proved(self, call: partial, result: Any) -> Any:
        """The result, with numbers that remember their exact values."""
        given = inspect.signature(call.func).bind(*call.args, **call.keywords).arguments
        if isinstance(result, Hardness):
            return exact_hardness(given["instance"])
        if not isinstance(result, float | Design | ChebyshevFit):
            raise ValueError(f"{call.func.__name__} gives an estimate, so it cannot be exact.")
        try:
            if isinstance(result, float):  # from evaluate_design
                statement = minimax_statement(*with_directions(given["arms"], given["directions"]))
                value = exact_value(statement, given["weights"])
                return value if isinstance(value, float) else Rounded(value)
            with warnings.catch_warnings(action="error", category=RankWarning):
                proof = result.prove()
        except (ValueError, RankWarning) as reason:
            raise NotApplicableError(str(reason)) from None
        self.proofs.append(proof)
        bracket = Interval.of(proof)
        return replace(result, lower_bound=bracket.low, value=bracket.high)


def _numbers(result: Any) -> Iterator[tuple[tuple[str, ...], Interval]]:
    """Each number's bracket, with the fields that hold it; a float has none."""
    if isinstance(result, Bracketed):
        yield tuple(name for name in _FIGURES if hasattr(result, name)), result.interval
    elif isinstance(result, Hardness):
        yield from (((name,), Interval.of(value)) for name, value in vars(result).items())
    else:
        yield (), Interval.of(result)


def _scaled(result: Any, names: tuple[str, ...], factor: float, is_known: bool) -> Any:
    """Of a number that is known exactly, only the float moves, and not what it remembers."""

    def moved(number: float) -> float:
        return Rounded(fraction(number), number * factor) if is_known else number * factor

    if not names:
        return moved(result)
    return replace(result, **{name: moved(getattr(result, name)) for name in names})


def _are_same(one: Any, other: Any) -> bool:
    """Whether two calls, or two of their arguments, hold the same numbers."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, partial):
        return _are_same(*((own.func, own.args, own.keywords) for own in (one, other)))
    if dataclasses.is_dataclass(one):
        names = [field.name for field in dataclasses.fields(one)]
        return all(_are_same(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, Mapping):
        return _are_same(list(one.items()), list(other.items()))
    if isinstance(one, tuple | list):
        return len(one) == len(other) and all(map(_are_same, one, other))
    return bool(np.array_equal(one, other))
