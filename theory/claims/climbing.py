"""Search continuously for the instance on which a conjecture is tightest.

Random starts are tried first. The best of them are each improved by CMA-ES, which needs no slopes
and copes with the ridges of a maximum, and the worse half is dropped again and again.
"""

import math
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from cmaes import CMA

from designs import Floats, Information, RankWarning
from theory.claims.charts import Chart, random_start
from theory.claims.claim import failure
from theory.claims.conjecture import Conjecture
from theory.claims.evidence import Verdict
from theory.claims.generators import Space
from theory.claims.solved import Solved
from theory.instance import Instance

CLEAR_EXCESS = 1e-3  # of a score over 1, which no solver's error accounts for
_ON_STARTS = 0.2  # of the steps
_CLIMBERS = (8, 4, 2, 1)  # in each round
_WIDE, _NARROW = 0.2, 0.02  # the first steps' size
_PARSIMONY = 0.05
_UNBOUNDED = 1e6  # times the median ratio at the starts
_WORST_CONDITION, _LEAST_LEAD = 1e6, 1e-7  # past these, a gain may be rounding error
_NO_LOSS = 1e-4  # of the score, from writing the instance in fewer digits


class _FinishedError(Exception):
    """There is no need to look further."""


@dataclass
class Climb:
    """A search, and the best that it has found: ``instance``, which may be one that raises.

    A score is the ratio of the sides. Where the right side is not positive, it is 1 plus their
    difference over the size of the numbers involved, or inf for a left side clearly above 0.
    """

    conjecture: Conjecture
    space: Space
    rng: np.random.Generator
    enough: float = math.inf  # a score at which to stop
    instance: Instance | None = None
    score: float = -math.inf
    is_unbounded: bool = False
    tried: int = 0
    _ceiling: float = math.inf
    _place: tuple[Chart, Floats] | None = None

    def run(self, steps: int, starts: Iterable[Instance], *, roam: bool) -> None:
        """Try about ``steps`` instances. Unless it may ``roam``, they have the starts' shapes."""
        with suppress(_FinishedError):
            given = list(starts)
            drawn = self._random_starts(math.ceil(_ON_STARTS * steps) if roam else 0)
            scores = {start: self.scored(start) for start in [*given, *drawn]}
            if finite := [score for score in scores.values() if score > 0]:
                self._ceiling = max(_UNBOUNDED * float(np.median(finite)), 2)
            climbers = self._climbers(scores, given if roam else None)
            allowed = max(steps - self.tried, 0) / len(_CLIMBERS)
            for count in _CLIMBERS:
                climbers = sorted(climbers, key=lambda own: -own.promise)[:count]
                for climber in climbers:
                    climber.advance(self, round(allowed / len(climbers)))
        self._shorten()

    def scored(self, instance: Instance, place: tuple[Chart, Floats] | None = None) -> float:
        """Its score, or −inf where the conjecture says nothing. The best is kept."""
        score = self._score(instance)
        if score > self.score:
            self.instance, self.score, self._place = instance, score, place
        if score >= min(self._ceiling, self.enough):
            self.is_unbounded = score >= self._ceiling
            raise _FinishedError
        return score

    def allows(self, instance: Instance) -> bool:
        """Whether it is in the space, and far enough from degenerate to compute with."""
        condition = Information.of(instance.arms, np.ones(len(instance.arms))).condition
        is_clear = instance.min_gap > _LEAST_LEAD * np.abs(instance.target_means).max()
        return self.space.contains(instance) and is_clear and condition < _WORST_CONDITION

    def built(self, chart: Chart, point: Floats, digits: int | None = None) -> Instance | None:
        """The chart's instance, if there is one and it is allowed."""
        with (
            suppress(ValueError, RankWarning),
            warnings.catch_warnings(action="error", category=RankWarning),
        ):
            instance = chart.at(point, digits)
            return instance if self.allows(instance) else None
        return None

    def _score(self, instance: Instance) -> float:
        self.tried += 1
        try:
            sides = self.conjecture.sides(instance, solved := Solved(), in_a_hurry=True)
        except Exception as error:
            if failure(error).verdict != Verdict.ERROR:
                return -math.inf
            self.instance, self._place = instance, None
            raise _FinishedError from None
        smaller, larger = sides.smaller.low, sides.larger.high
        if larger > 0:
            return smaller / larger if larger < math.inf else 0.0
        size = abs(smaller) + abs(larger) + sum(each.high for each in solved.brackets)
        excess = smaller - larger if math.isinf(size) else (smaller - larger) / (size or 1)
        return math.inf if excess > CLEAR_EXCESS and larger == 0 else 1 + excess

    def _random_starts(self, count: int) -> list[Instance]:
        drawn = (random_start(self.space, self.rng) for _ in range(count))
        return [instance for instance in drawn if self.allows(instance)]

    def _climbers(
        self, scores: dict[Instance, float], given: list[Instance] | None
    ) -> list["_Climber"]:
        """From the best starts, of which no more than two have one shape."""
        climbers, shapes = [], list[tuple[int, ...]]()
        for start in sorted(scores, key=lambda start: -scores[start]):
            shape = (*start.arms.shape, len(start.targets))
            if shapes.count(shape) < 2 and (given is None or scores[start] > -math.inf):
                shapes.append(shape)
                strides = (_WIDE,) if given is not None else (3 * _WIDE, _WIDE, _WIDE, _NARROW)
                charts = [chart for chart in Chart.around(start) if chart.size > 1]
                climbers += [
                    _Climber(own, size, scores[start]) for size in strides for own in charts
                ]
            if len(climbers) >= _CLIMBERS[0]:
                break
        return climbers

    def _shorten(self) -> None:
        """Write the best instance in as few digits as keep its score."""
        for digits in range(1, 9) if self._place else ():
            assert self._place is not None
            with suppress(_FinishedError):
                short = self.built(*self._place, digits)
                if short and (score := self._score(short)) >= self.score * (1 - _NO_LOSS):
                    self.instance, self.score, self._place = short, score, None
            if self._place is None:
                return


@dataclass
class _Climber:
    """CMA-ES in one chart, which starts again from its best point when it has converged."""

    chart: Chart
    stride: float
    score: float
    best: Floats | None = None
    _strategy: CMA | None = field(default=None, init=False)

    @property
    def promise(self) -> float:
        """Its score, with a little in favour of a small instance, which is quicker to perfect."""
        return self.score / self.chart.size**_PARSIMONY

    def advance(self, climb: Climb, steps: int) -> None:
        while steps > 0:
            if self._strategy is None or self._strategy.should_stop():
                mean = np.zeros(self.chart.size) if self.best is None else self.best.copy()
                self._strategy = CMA(mean, self.stride, seed=int(climb.rng.integers(2**31)))
            points = [self._strategy.ask() for _ in range(self._strategy.population_size)]
            scores = [self._try(climb, point) for point in points]
            # Only the order matters, and ranks are always finite.
            ranks = np.argsort(np.argsort(-np.array(scores), kind="stable")).tolist()
            self._strategy.tell(list(zip(points, ranks, strict=True)))
            steps -= len(points)

    def _try(self, climb: Climb, point: Floats) -> float:
        instance = climb.built(self.chart, point)
        score = -math.inf if instance is None else climb.scored(instance, (self.chart, point))
        if score > self.score:
            self.score, self.best = score, point
        return score
