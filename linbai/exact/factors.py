"""Factors, each with the values that a search may give it. A setting is a row of their places."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from designs import Floats, Ints
from linbai.formulas.formula import Formula
from linbai.formulas.settings import read_settings
from linbai.support.text import listed
from linbai.tables.cells import clean, key, quoted, spellings
from linbai.tables.reader import read_table

MAX_FACTORS = 200
MAX_LEVELS = 10_000

_STEPS = 2000  # the fewest that a range is cut into
_NARROWEST = 1e-9  # of a range, beside the size of its numbers
_LARGEST = 1e100
_PILOT_ROWS = 101


@dataclass(frozen=True)
class Between:
    """A factor that can take any value from ``low`` to ``high``, both included.

    Examples
    --------
    >>> Between(150, 200)
    Between(low=150.0, high=200.0)
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        given = f"Between({self.low!r}, {self.high!r})"
        for name, end in vars(self).items():
            if (
                isinstance(end, bool)
                or not isinstance(end, Real)
                or not -_LARGEST <= float(end) <= _LARGEST
            ):
                raise ValueError(f"{given} needs two finite numbers, of size at most {_LARGEST:g}.")
            object.__setattr__(self, name, float(end))
        if not self.low < self.high:
            raise ValueError(
                f"{given} is an empty range: low must be below high. To hold a factor at one "
                "value, give a list of that value."
            )
        if self.high - self.low < _NARROWEST * max(abs(self.low), abs(self.high), 1 / _LARGEST):
            raise ValueError(
                f"{given} is too narrow for the size of its numbers. Measure the factor from a "
                "nearer zero, or in other units."
            )


@dataclass(frozen=True, eq=False)
class Factor:
    """``values`` are as the formula sees them: sorted floats, or labels.

    A list of levels also has them as they were ``given``. A range has a fine grid.
    """

    name: str
    values: Any
    given: pd.Series | None = None

    @classmethod
    def of_range(cls, name: str, between: Between) -> Self:
        """In round steps, which people can set."""
        low, high = between.low, between.high
        digits = -math.floor(math.log10((high - low) / _STEPS) + 1e-9)
        unit = 10.0 ** abs(digits)
        ends = (low * unit, high * unit) if digits > 0 else (low / unit, high / unit)
        counts = np.arange(math.ceil(ends[0] + 0.01), math.floor(ends[1] - 0.01) + 1)
        grid = np.r_[low, counts / unit if digits > 0 else counts * unit, high]
        return cls(name, grid).with_points(short([(low + high) / 2]))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_range(self) -> bool:
        """Whether any number between its values can be run too."""
        return self.given is None

    @property
    def is_numeric(self) -> bool:
        """Whether its values are amounts, and not labels."""
        return isinstance(self.values, np.ndarray)

    def with_points(self, points: Iterable[float]) -> Self:
        """A range whose grid also has those of these that are inside it."""
        inside = [point for point in points if self.values[0] < point < self.values[-1]]
        return replace(self, values=np.union1d(self.values, inside) + 0.0)

    def nearest(self, amounts: Floats) -> Ints:
        """The places of the values that are closest to these."""
        return np.searchsorted((self.values[:-1] + self.values[1:]) / 2, amounts)

    def spread(self, count: int) -> Ints:
        """About this many places, from the first to the last."""
        if count >= len(self) or not self.is_numeric:
            return np.arange(len(self))
        return np.unique(self.nearest(np.linspace(self.values[0], self.values[-1], count)))

    def shown(self, places: Ints) -> Any:
        """These values, as the user wrote them."""
        return self.values[places] if self.given is None else self.given.array.take(places)


def short(numbers: Iterable[float]) -> list[float]:
    """Without the last digits, which are only rounding error."""
    return [float(f"{number:.14g}") for number in numbers]


def settings_at(factors: Sequence[Factor], places: Ints) -> pd.DataFrame:
    """A row of values for each row of places."""
    return pd.DataFrame(
        {own.name: own.values.take(at) for own, at in zip(factors, places.T, strict=True)}
    )


def pilot_of(factors: Sequence[Factor]) -> pd.DataFrame:
    """What transforms such as ``scale`` learn from: the levels, and even steps of each range."""
    columns = {
        own.name: np.linspace(own.values[0], own.values[-1], _PILOT_ROWS)
        if own.is_range
        else own.values
        for own in factors
    }
    rows = np.arange(max(map(len, columns.values())))
    return pd.DataFrame({name: own.take(rows % len(own)) for name, own in columns.items()})


def position(name: str, names: Sequence[str], named_by: str) -> int:
    """Of a factor, whose name is matched as a table's header would be."""
    if name in names:
        return names.index(name)
    for at, own in enumerate(names):
        if key(name) in spellings(own):
            return at
    awkward = next((own for own in names if quoted(own) != own), None)
    hint = f" In a formula, write {quoted(awkward)} in backticks." if awkward else ""
    raise ValueError(
        f"{named_by} names {name!r}, which is not among the factors: {listed(list(names))}.{hint}"
    )


def checked_names(factors: object) -> list[str]:
    """Of the argument ``factors``."""
    if not (isinstance(factors, Mapping) and factors):
        raise ValueError(
            "factors must map each factor's name to its levels or its range, as in {'oven': ['A', "
            f"'B'], 'minutes': lb.Between(5, 9)}}, not {factors!r:.100}."
        )
    if len(factors) > MAX_FACTORS:
        raise ValueError(
            f"There are {len(factors):,} factors, past the size limit of {MAX_FACTORS}."
        )
    seen: dict[str, str] = {}
    for name in factors:
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"The name of a factor must be text, not {name!r}.")
        if seen.setdefault(key(name), name) != name:
            raise ValueError(
                f"The factors {seen[key(name)]!r} and {name!r} differ only in letter case or "
                "spacing, so a table could not tell them apart. Rename one."
            )
    return list(factors)


def read_factors(factors: Mapping[str, Any], model: Formula) -> list[Factor]:
    """Levels are read as a table of results would be, so that both have the same model."""
    names = list(factors)
    as_labels = {names[position(own, names, "The formula")] for own in model.categorical}
    read = []
    for name, given in factors.items():
        if not isinstance(given, Between):
            read.append(_of_levels(name, given, name in as_labels))
        elif name in as_labels:
            raise ValueError(
                f"The formula takes {name!r} as labels, but it is a range. Give a list of levels."
            )
        else:
            read.append(Factor.of_range(name, given))
    return read


def _of_levels(name: str, given: Any, as_labels: bool) -> Factor:
    if not pd.api.types.is_list_like(given) or isinstance(given, Mapping):
        raise ValueError(
            f"The factor {name!r} must be a list of levels or lb.Between(low, high), not "
            f"{given!r:.100}."
        )
    if isinstance(given, set | frozenset):  # whose order changes from one process to the next
        given = sorted(given, key=repr)
    if hasattr(given, "__len__") and len(given) > MAX_LEVELS:
        raise ValueError(
            f"The factor {name!r} has {len(given):,} levels, past the size limit of "
            f"{MAX_LEVELS:,}. For a range, give lb.Between(low, high)."
        )
    is_category = str(getattr(given, "dtype", "")) == "category"
    levels = pd.Series(list(given), dtype=object, name=name).infer_objects()
    if levels.empty or any(clean(level) == "" for level in levels):
        raise ValueError(f"The factor {name!r} needs one level or more, and none may be blank.")
    table = read_table(levels.to_frame().set_axis(range(1, len(levels) + 1)), [name])
    alone = Formula("~ .", [name])
    alone.categorical = {name} if as_labels or is_category else set()
    values = read_settings(replace(table, name="The list of levels"), alone)[name]
    if values.duplicated().any():
        twin = levels[values.duplicated().to_numpy()].tolist()[0]
        raise ValueError(f"The factor {name!r} has the level {twin!r} twice. Give each once.")
    if values.dtype == "category":
        return Factor(name, values.array, levels)
    order = np.argsort(values.to_numpy())
    return Factor(name, values.to_numpy()[order], levels.iloc[order])
