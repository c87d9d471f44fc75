"""A user's inequality, judged so that no error of ours can refute it."""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from designs import Interval
from designs.unrounded import is_rounded
from designs.watching import Watcher, watched_by
from theory.bounds.hypotheses import NotApplicableError
from theory.claims.claim import failure
from theory.claims.evidence import TOLERANCE, Evidence, Inequality, Verdict
from theory.claims.solved import Solved
from theory.instance import Instance

_SMALL = 1e-2  # of the numbers involved: a larger effect of their errors is a jump or a blow-up


class Sides(NamedTuple):
    """What a conjecture returned, and whether either side is a float with no bracket."""

    smaller: Interval
    larger: Interval
    is_bare: bool

    @property
    def excess(self) -> float:
        """How far the left side is above the right."""
        return float(sum(self.smaller.ends) - sum(self.larger.ends)) / 2


@dataclass(frozen=True)
class Conjecture:
    """A function from an instance to (smaller, larger), or to None where it says nothing."""

    function: Callable[[Instance], Any]
    exact: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(
                f"conjecture must be a function of an instance, not {self.function!r}."
            )

    def check(self, instance: Instance) -> Evidence:
        """The verdict on one instance.

        A float shows nothing of the error in it. So before the sides count as apart, the conjecture
        is run again with each of the library's results moved, to see how far the sides can move.
        """
        solved = Solved(exact=self.exact)
        try:
            sides = self.sides(instance, solved)
            evidence = Inequality(*sides[:2]).judge(exact=self.exact)
        except Exception as error:
            return failure(error)
        is_sure = evidence.verdict == Verdict.HOLDS and not (self.exact and sides.is_bare)
        if solved.results and not (is_sure or evidence.verdict == Verdict.VACUOUS):
            evidence = replace(evidence, verdict=self._allowing_for_error(instance, sides, solved))
        return replace(evidence, proofs=tuple(solved.proofs))

    def sides(self, instance: Instance, watcher: Watcher, *, in_a_hurry: bool = False) -> Sides:
        """On a copy, since results that are remembered for an instance would go unwatched."""
        with watched_by(watcher, in_a_hurry=in_a_hurry):
            sides = self.function(copy.copy(instance))
        if sides is None:
            raise NotApplicableError("The conjecture returned None.")
        if not isinstance(sides, tuple | list) or len(sides) != 2:
            raise TypeError(f"the conjecture must return (smaller, larger), not {sides!r:.200}")
        smaller, larger = map(Interval.of, sides)
        if any(map(math.isnan, (*smaller.ends, *larger.ends))):
            raise ValueError(f"A side of the inequality is NaN: {smaller} against {larger}.")
        is_bare = any(isinstance(side, float) and not is_rounded(side) for side in sides)
        return Sides(smaller, larger, is_bare)

    def _allowing_for_error(self, instance: Instance, sides: Sides, solved: Solved) -> Verdict:
        with warnings.catch_warnings(
            action="ignore"
        ):  # they would be about numbers that we made up
            change = partial(self._change, instance, sides)
            error = sum(max(map(change, pair)) for pair in solved.variations())
        blurred = Inequality(sides.smaller + Interval(-error, error), sides.larger)
        if (verdict := blurred.judge(exact=self.exact).verdict) != Verdict.INCONCLUSIVE:
            return verdict
        brackets = [each for each in solved.brackets if each.high < math.inf]
        size = max(1, *(abs(each.high) for each in (*brackets, *sides[:2])))
        is_only_error = (
            all(each.high - each.low <= TOLERANCE * each.high for each in brackets)
            and sides.smaller.high - sides.larger.low <= 2 * error <= _SMALL * size < math.inf
        )
        if not is_only_error:
            return Verdict.INCONCLUSIVE
        return Verdict.EQUAL if self.exact else Verdict.HOLDS

    def _change(self, instance: Instance, sides: Sides, variation: Watcher) -> float:
        try:
            moved = self.sides(instance, variation)
        except Exception:  # even whether it applies depends on the error
            return math.inf
        change = abs(moved.excess - sides.excess)
        return 0.0 if math.isnan(change) else change  # an infinite side stayed so
