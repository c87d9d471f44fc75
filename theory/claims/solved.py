"""Note each result that a check asks the library for, so as to prove it or to vary it."""

import dataclasses
import inspect
import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from designs import Bracketed, Design, Floats, Interval, Proof, RankWarning
from designs.proofs.prover import exact_value
from designs.solve import minimax_statement, with_directions
from designs.unrounded import Rounded, fraction
from designs.watching import Watcher
from theory.bounds.hypotheses import NotApplicableError
from theory.complexities import Hardness, exact_hardness
from theory.gaussian_width import GaussianWidth
from theory.misspecification import ChebyshevFit

_ROUNDING = 1e-12  # the relative error allowed to a number that has no bracket
_FIGURES = ("value", "lower_bound", "low", "high")
_ARRAYS = ("weights", "theta", "arms", "targets", "target_means")
_LEAST_GAP = 1e-8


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

    def variations(self) -> Iterator[list[Watcher]]:
        """For each source of error, two watchers that serve these results again with it moved.

        A number moves by as many widths of its bracket as there are numbers, and one more. So a
        step that a sum of errors could cross is crossed by the largest alone. Last, they all move.
        """
        reach, together = len(self.brackets) + 1, [list(self.results), list(self.results)]
        for at, result in enumerate(self.results):
            moves = [partial(_tilted, result)] if _arrays(result) else []
            for names, bracket in _numbers(result):
                if 0 < bracket.high < np.inf:
                    down = min(bracket.low / bracket.high, 1 - _ROUNDING) ** reach
                    is_known = self.exact and bracket.ends[0] == bracket.ends[1]
                    moves.append(partial(_scaled, result, names, down, is_known))
            for move in moves:
                yield [self._replay({at: move(side)}) for side in (-1, 1)]
                together[0][at], together[1][at] = move(-1), move(1)
        if len(self.results) > 1:
            yield [self._replay(dict(enumerate(moved))) for moved in together]

    def _replay(self, stand_ins: dict[int, Any]) -> Watcher:
        results = [stand_ins.get(at, result) for at, result in enumerate(self.results)]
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
        if isinstance(result, GaussianWidth):
            raise ValueError("The Gaussian width is an estimate, so it cannot be judged exactly.")
        if not isinstance(result, float | Design | ChebyshevFit):
            return result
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
    elif isinstance(result, float):
        yield (), Interval.of(result)


def _arrays(result: Any) -> dict[str, Floats]:
    """Its weights, coefficients and slopes."""
    own = {name: getattr(result, name, None) for name in _ARRAYS}
    return {
        name: array
        for name, array in own.items()
        if isinstance(array, np.ndarray) and array.dtype == float
    }


def _tilted(result: Any, side: int) -> Any:
    """With every entry of its arrays moved. Near an optimum, they have half the value's digits."""
    size = side * math.sqrt(min(max(getattr(result, "gap", 0), _LEAST_GAP), 0.25))

    def tilted(holder: Any) -> Any:
        own = {}
        for name, array in _arrays(holder).items():
            own[name] = array * (1 + size * np.cos(np.arange(array.size)).reshape(array.shape))
            own[name] *= array.sum() / own[name].sum() if name == "weights" and array.any() else 1
        return replace(holder, **own)

    moved = tilted(result)
    return (
        replace(moved, certificate=tilted(result.certificate))
        if isinstance(result, Design)
        else moved
    )


def _scaled(result: Any, names: tuple[str, ...], down: float, is_known: bool, side: int) -> Any:
    """Of a number that is known exactly, only the float moves, and not what it remembers."""
    factor = down if side < 0 else 1 / max(down, 1e-3)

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
