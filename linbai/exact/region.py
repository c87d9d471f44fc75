"""The settings that ``forbid`` leaves, among all combinations of some factors."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from designs import Ints
from linbai.exact.factors import Factor, settings_at, short
from linbai.studies.forbidden import Clause, Mask, as_rules, marked_by, matching, read_clauses

_NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_REMEMBERED = 20_000  # settings: among so few, a function is asked once about each
_COMPARED = 30  # settings on which a function must agree with itself
_BY_COLUMN, _BY_ROW, _BY_SERIES = 100, 2000, 60_000


class _Row(dict[str, Any]):
    """One setting, which is far quicker to make than a Series."""

    __getattr__ = dict.__getitem__


class Function:
    """A rule that is a function. One that is written for a single setting is given a `_Row`, if
    that makes no difference to it. ``effort`` is roughly its nanoseconds for each setting.
    """

    def __init__(self, rule: Callable[[Any], Any], factors: Sequence[Factor]) -> None:
        self._rule, self._takes_rows, self.effort = rule, False, _BY_COLUMN
        rng, sizes = np.random.default_rng(0), list(map(len, factors))
        settings = settings_at(factors, rng.integers(sizes, size=(_COMPARED, len(sizes))))
        try:
            expected = marked_by(self._noting, settings)
        except (KeyError, AttributeError, TypeError) as error:
            raise ValueError(
                f"A function in forbid (--forbid) failed with {error!r}. It gets one table, with a "
                f"column for each factor: {', '.join(settings)}."
            ) from error
        if self.effort == _BY_SERIES and np.array_equal(self._by_rows(settings), expected):
            self._takes_rows, self.effort = True, _BY_ROW

    def marks(self, settings: pd.DataFrame) -> Mask:
        """The settings that it rules out."""
        found = self._by_rows(settings) if self._takes_rows else None
        return marked_by(self._rule, settings) if found is None else found

    def _by_rows(self, settings: pd.DataFrame) -> Any:
        """None if it fails, since it may need a real Series."""
        names, columns = list(settings), (own.tolist() for _, own in settings.items())
        rows = (_Row(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
        with suppress(Exception):
            return np.array(list(map(self._rule, rows)), bool)

    def _noting(self, settings: Any) -> Any:
        if isinstance(settings, pd.Series):
            self.effort = _BY_SERIES
        return self._rule(settings)


Rule = list[Clause] | Function


def read_rules(forbid: Any, factors: Sequence[Factor]) -> tuple[list[Rule], list[Factor]]:
    """The rules, and the factors with a point on each side of every bound on a range."""
    rules: list[Rule] = [
        (Function if callable(rule) else _clauses)(rule, factors) for rule in as_rules(forbid)
    ]
    clauses = [clause for rule in rules if isinstance(rule, list) for clause in rule]
    cut = []
    for factor in factors:
        if factor.is_range:
            own = [clause for clause in clauses if clause.factor == factor.name]
            hair = (factor.values[2] - factor.values[1]) / 100
            sides = {"<=": [hair], ">=": [-hair], "=": [-hair, hair]}
            near = (at + side for c in own for at in c.levels for side in sides.get(c.sign, ()))
            factor = factor.with_points([*(at for c in own for at in c.levels), *short(near)])
        cut.append(factor)
    return rules, cut


def _clauses(rule: Any, factors: Sequence[Factor]) -> list[Clause]:
    """A bound that is a level but for rounding is that level, as 0.3 is 3 * 0.1."""
    amounts = {own.name: own.values for own in factors if own.is_numeric and not own.is_range}

    def snapped(name: str, bound: Any) -> Any:
        same = (own for own in amounts.get(name, ()) if math.isclose(own, bound, rel_tol=1e-15))
        return next(same, bound)

    try:
        clauses = read_clauses(rule, _levels_for(rule, factors))
    except ValueError as error:
        if not any(own.is_range for own in factors):
            raise
        raise ValueError(
            f"{error} To rule out part of a range, give its bounds, as in 'x>2, x<4'. Any other "
            "shape needs a function, from Python."
        ) from None
    return [own._replace(levels=[snapped(own.factor, at) for at in own.levels]) for own in clauses]


def _levels_for(rule: Any, factors: Sequence[Factor]) -> pd.DataFrame:
    """Every level. Those of a range are its ends, and the numbers in it that the rule has."""
    named = np.array(_NUMBER.findall(str(rule)), float)
    columns = {}
    for own in factors:
        columns[own.name] = own.values
        if own.is_range:
            low, high = own.values[[0, -1]]
            columns[own.name] = np.unique(np.r_[low, named[(named > low) & (named < high)], high])
    rows = np.arange(max(map(len, columns.values())))
    return pd.DataFrame({name: own.take(rows % len(own)) for name, own in columns.items()})


class Region:
    """A rule in text forbids a box, which has a mask over the values of each factor that it names.

    Attributes
    ----------
    boxes, open_boxes : list of dict
        In an open box, a range is without its boundary. Those leave whole cells of the grid.
    """

    def __init__(self, factors: Sequence[Factor], rules: Sequence[Rule]) -> None:
        self.factors, self.rules = factors, rules
        self.sizes = np.array([len(own) for own in factors])
        self.functions = [rule for rule in rules if isinstance(rule, Function)]
        self._texts = [rule for rule in rules if isinstance(rule, list)]
        self.boxes = [self._box(rule, is_open=False) for rule in self._texts]
        self.open_boxes = [self._box(rule, is_open=True) for rule in self._texts]

    @property
    def size(self) -> float:
        """The number of combinations, allowed or not. It is infinite with a range."""
        return math.prod(math.inf if own.is_range else float(len(own)) for own in self.factors)

    @property
    def links(self) -> list[Iterable[int]]:
        """The factors that each rule may depend on."""
        boxes, every = iter(self.boxes), range(len(self.factors))
        return [next(boxes) if isinstance(rule, list) else every for rule in self.rules]

    @cached_property
    def is_ruled(self) -> Mask:
        """For each factor, whether some rule may depend on it."""
        return np.isin(np.arange(len(self.factors)), [at for own in self.links for at in own])

    @property
    def effort(self) -> float:
        """Roughly the nanoseconds that `allows` takes for each setting."""
        calls = [] if self.size <= _REMEMBERED else self.functions
        return 10 * len(self.boxes) + sum(own.effort for own in calls)

    def allows(self, places: Ints) -> Mask:
        """For settings along the last axis."""
        is_allowed = np.ones(places.shape[:-1], bool)
        for box in self.boxes:
            is_allowed &= ~np.logical_and.reduce([own[places[..., at]] for at, own in box.items()])
        if self.functions and self.size <= _REMEMBERED:
            is_allowed &= self._remembered[places @ self._strides]
        elif self.functions and is_allowed.any():
            is_allowed[is_allowed] = self._functions_allow(places[is_allowed])
        return is_allowed

    def listing(self) -> Ints:
        """Every allowed setting, where they are few."""
        places = combinations([np.arange(size) for size in self.sizes])
        return places[self.allows(places)]

    def cuts(self, factor: int) -> Ints:
        """Its ends, and the places on both sides of each change in a box."""
        masks = [box[factor] for box in [*self.boxes, *self.open_boxes] if factor in box]
        before = np.flatnonzero(np.any([np.diff(mask) for mask in masks], axis=0))
        return np.unique(np.r_[0, before, before + 1, self.sizes[factor] - 1])

    def describe(self) -> list[str]:
        """Each rule in words."""
        return [
            ", ".join(map(str, rule)) if isinstance(rule, list) else "the function given"
            for rule in self.rules
        ]

    def doubts(self) -> list[str]:
        """For the rules in text that match no setting, or only single values of a range."""
        ranges, found = {own.name for own in self.factors if own.is_range}, []
        for rule, box in zip(self._texts, self.boxes, strict=True):
            text = ", ".join(map(str, rule))
            if not all(map(np.any, box.values())):
                found.append(f"forbid (--forbid) rules out nothing by {text}: no setting is such.")
            elif thin := [own.factor for own in rule if own.sign == "=" and own.factor in ranges]:
                found.append(
                    f"forbid (--forbid) rules out only exact values of the range {thin[0]} by "
                    f"{text}, so a run may be as near as makes no difference. Use < or > instead."
                )
        return found

    def _box(self, clauses: list[Clause], *, is_open: bool) -> dict[int, Mask]:
        box: dict[int, Mask] = {}
        names = [own.name for own in self.factors]
        for clause in clauses:
            factor = self.factors[at := names.index(clause.factor)]
            mask = matching([clause], pd.DataFrame({factor.name: factor.values}))
            if is_open and factor.is_range:
                mask &= ~np.isin(factor.values, clause.levels)
            box[at] = box.get(at, True) & mask
        return box

    def _functions_allow(self, places: Ints) -> Mask:
        settings = settings_at(self.factors, places)
        return ~np.logical_or.reduce([own.marks(settings) for own in self.functions])

    @cached_property
    def _remembered(self) -> Mask:
        return self._functions_allow(combinations([np.arange(size) for size in self.sizes]))

    @cached_property
    def _strides(self) -> Ints:
        return np.cumprod(np.r_[1, self.sizes[:0:-1]])[::-1]


def combinations(choices: Sequence[Any]) -> Any:
    """A row for each way to take one from every list. The last changes fastest."""
    rest = total = math.prod(map(len, choices))
    columns = []
    for own in choices:
        rest //= len(own)
        columns.append(np.tile(np.repeat(own, rest), total // (rest * len(own))))
    return np.column_stack(columns)


def connected(members: Iterable[int], links: Iterable[Iterable[int]]) -> list[list[int]]:
    """The groups of members that these links join."""
    groups = {member: frozenset([member]) for member in members}
    for link in links:
        joined = frozenset().union(*(groups[own] for own in link if own in groups))
        groups |= dict.fromkeys(joined, joined)
    return sorted(map(sorted, set(groups.values())))


def distinct_rows(rows: Ints) -> tuple[Ints, Ints]:
    """Those of some whole numbers from 0 up, with any row of zeros first, and each row's number."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, firsts, ids = np.unique(keys, return_index=True, return_inverse=True)
    return rows[firsts], ids
