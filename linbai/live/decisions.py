"""Save an algorithm's decisions as it makes them, and serve them back when it runs again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from designs import MAX_RUNS, Design, Floats, Ints, adopt_design, xy_design
from linbai.live.header import Header
from linbai.live.remaining import Remaining
from linbai.protocol import Batch, Conduct, Context
from linbai.support.text import jsonable
from theory import Question

T = TypeVar("T")

_DRIFT = 1e-3  # of a saved design's value; far more than another machine's rounding moves it


class DivergedError(ValueError):
    """An algorithm no longer does what its journal says that it did."""


class JournalContext(Context):
    """Records outermost decisions, or serves recorded ones without computing them."""

    def __init__(self, header: Header, conduct: Conduct, remaining: Remaining) -> None:
        self._seed, self._deciding, self._remaining = header.seed, False, remaining
        super().__init__(
            remaining.problem,
            np.random.default_rng(0),
            limit=conduct.most_pulls,
            solver=header.solver,
            _sign=header.sign,
        )
        self._rank = header.problem.rank
        self.costs = remaining.costs
        self.begin(0, None)

    def pose(self, question: Question) -> Question:
        return self._remaining.question(question.posed(self._remaining.state.problem, self._sign))

    def begin(self, number: int, recorded: list[Any] | None) -> None:
        """Start a step. Each has its own random streams, so a skipped decision shifts nothing."""
        self.rng = np.random.default_rng([self._seed, number, 0])
        self._inner_rng = np.random.default_rng([self._seed, number, 1])
        self.unserved = None if recorded is None else recorded[::-1]
        self.made: list[Any] = []

    def decide(self, choose: Callable[[], T]) -> T:
        if self._deciding:
            return choose()
        if self.unserved is not None:
            _require_same(self.unserved)
            return _decode(self.unserved.pop())
        outer_rng, self.rng, self._deciding = self.rng, self._inner_rng, True
        try:
            self.made.append(encode(choose()))
        finally:
            self.rng, self._deciding = outer_rng, False
        return _decode(self.made[-1])

    def top(self, scores: ArrayLike, count: int) -> Ints:
        found, size = super().top(scores, count), np.size(scores)
        _require_same(len(found) == len(range(size)[:count]) and found.max(initial=-1) < size)
        return found

    def round(self, design: Design, n: int) -> Batch:
        _require_same((batch := super().round(design, n)).total == min(n, MAX_RUNS))
        return batch

    def _design(
        self, solve: Callable[..., Design], arms: Floats, rows: Floats | None, tol: float
    ) -> Design:
        fresh = super()._design
        if self._deciding:
            return fresh(solve, arms, rows, tol)

        def essentials() -> tuple[Floats, float, float, str]:
            design = fresh(solve, arms, rows, tol)
            return design.weights, design.value, design.lower_bound, design.solver

        weights, value, lower_bound, solver = self.decide(essentials)
        design = adopt_design(
            arms,
            arms if rows is None else rows,
            weights,
            pairs=solve is xy_design,
            lower_bound=lower_bound,
            solver=solver,
        )
        _require_same(self.unserved is None or math.isclose(design.value, value, rel_tol=_DRIFT))
        parts = {item.name: getattr(design, item.name) for item in fields(design)}
        parts["value"] = value
        return _RecordedDesign(**parts, _context=self)


@dataclass(frozen=True, eq=False, repr=False)
class _RecordedDesign(Design):
    """A design whose roundings are decisions too."""

    _context: Context = field(kw_only=True)

    def round(self, n: float) -> Ints:
        counts = self._context.decide(lambda: Design.round(self, n))
        _require_same(counts.sum() == n)
        return counts


def _require_same(fits: object) -> None:
    """A saved decision that does not fit what is now asked was made by other code."""
    if not fits:
        raise DivergedError


def encode(decision: Any) -> Any:
    """A decision or a batch as JSON values, from which it comes back exactly."""
    return jsonable(decision, _tagged)


def _tagged(value: Any) -> Any:
    if isinstance(value, Batch):
        columns = {name: getattr(value, name) for name in ("indices", "counts", "blocks", "items")}
        return {name: own.tolist() for name, own in columns.items() if own is not None}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        kind = {"b": "bool", "f": "float64"}.get(value.dtype.kind, "int64")
        return {"array": value.tolist(), "type": kind}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, int | float | str | tuple | list | np.generic):
        return value
    raise ValueError(
        f"context.decide cannot save a {type(value).__name__}. Return numbers, arrays, a Batch or "
        "a tuple of them."
    )


def _decode(value: Any) -> Any:
    match value:
        case {"indices": indices, "counts": counts}:
            return Batch(indices, counts, blocks=value.get("blocks"))
        case {"array": items, "type": kind}:
            return np.array(_decode(items), dtype=kind)
        case {"float": text}:
            return float(text)
        case list():
            return tuple(map(_decode, value))
    return value
