"""A formula's columns at any settings, by looking its parts up in tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from designs import MAX_COLUMNS, Floats, Ints
from linbai.exact.factors import Factor, pilot_of, position, settings_at, short
from linbai.exact.linear import combination
from linbai.formulas.curves import span_of
from linbai.formulas.formula import Formula, Products
from linbai.formulas.parts import Part

MAX_PARAMETERS = 300

_SAMPLE = 4000  # settings, enough to show every label that a formula works out
_FAR = 5  # widths of a factor from zero
_SMOOTH = 1e-6  # of a curve's range: how far it may leave its chord
_MOST_SPLITS, _MOST_CELLS = 12, 2000


def _too_large(count: str) -> ValueError:
    return ValueError(
        f"The formula has {count} parameters, past the size limit of {MAX_PARAMETERS}. Leave out "
        "the higher interactions, or give fewer labels."
    )


@contextmanager
def with_own_limit() -> Iterator[None]:
    """A model that is too large even for a table would be told of a limit that is not this one."""
    try:
        yield
    except ValueError as error:
        if str(error).startswith("The model has") and "size limit" in str(error):
            raise _too_large(f"over {MAX_COLUMNS:,}") from None
        raise


@dataclass(frozen=True, eq=False)
class Columns:
    """The powers of a factor that is far from zero are nearly dependent. Where the formula is the
    same model from any zero, it is evaluated at the values less their ``origins``.

    Attributes
    ----------
    to_users : ndarray or None
        If any origin has moved, it takes coefficients of these columns to the formula's own.
    """

    model: Formula
    products: Products
    factors: Sequence[Factor]
    origins: Floats
    to_users: Floats | None = None

    @classmethod
    def of(cls, model: Formula, factors: Sequence[Factor]) -> Self:
        """With a finer grid for each range, wherever a term bends sharply."""
        rng = np.random.default_rng(0)
        count = max(_SAMPLE, *(len(own) for own in factors if not own.is_range), 0)
        spread = [own.spread(count) for own in factors]
        places = np.column_stack([rng.permutation(np.resize(own, count)) for own in spread])
        names = [own.name for own in factors]
        spelt = {name: names[position(name, names, "The formula")] for name in model.variables}
        sample, pilot = (
            pd.DataFrame({name: frame[own] for name, own in spelt.items()})
            for frame in (settings_at(factors, places), pilot_of(factors))
        )
        products = model.products(sample, pilot)
        if len(products.columns) > MAX_PARAMETERS:
            raise _too_large(f"{len(products.columns):,}")
        plain = cls(model, products, factors, np.zeros(len(factors)))
        finer = [plain._refined(at) for at in range(len(factors))]
        return replace(plain._centred(places), factors=finer)

    def __call__(self, places: Ints) -> Floats:
        """For settings along the last axis."""
        return self.multiplied(self.parts_at(places))

    def parts_at(self, places: Ints) -> Floats:
        """The columns of all the parts, and last a column of ones."""
        flat, starts, owners = self._lookup
        found = [flat.take(places.take(owners, axis=-1) + starts)]
        for part in self._joint:
            inputs = {
                a: self.inputs[at].take(places[..., at].ravel())
                for a, at in self.owners[part].items()
            }
            found.insert(-1, part.evaluate(inputs).reshape(*places.shape[:-1], part.width))
        return np.concatenate(found, axis=-1) if self._joint else found[0]

    def multiplied(self, parts: Floats, *, scaled: bool = True) -> Floats:
        """The formula's columns, from `parts_at`, with or without any constant multipliers."""
        first, *others = self._picks
        found = parts.take(first, axis=-1)
        with np.errstate(all="ignore"):
            for picks in others:
                found *= parts.take(picks, axis=-1)
        return found * self._scales if scaled and self._scales is not None else found

    @property
    def names(self) -> list[str]:
        """Of the columns."""
        return self.products.features.names

    @cached_property
    def inputs(self) -> list[Any]:
        """Each factor's values, from its origin."""
        pairs = zip(self.factors, self.origins, strict=True)
        return [own.values - origin if origin else own.values for own, origin in pairs]

    @cached_property
    def owners(self) -> dict[Part, dict[str, int]]:
        """For each part, the factor behind each alias."""
        return {
            part: {alias: self.positions[name] for alias, name in part.aliases.items()}
            for part in self.products.parts
        }

    @cached_property
    def uses(self) -> list[tuple[int, ...]]:
        """The factors that each column depends on."""
        return [
            tuple(sorted({at for part, _ in own.places for at in self.owners[part].values()}))
            for own in self.products.columns
        ]

    @cached_property
    def tables(self) -> dict[Part, Floats]:
        """The parts that have one factor, at each of its values."""
        return {
            part: part.evaluate({alias: self.inputs[at] for alias, at in owners.items()})
            for part, owners in self.owners.items()
            if len(owners) == 1
        }

    @property
    def slow_parts(self) -> int:
        """How many parts formulaic must evaluate at every call."""
        return sum(not part.is_quick for part in self._joint)

    def factor_of_part_columns(self) -> Ints:
        """A factor of each column of `parts_at`; -1 for the ones."""
        firsts = [min(self.owners[part].values()) for part in self._order]
        return np.r_[np.repeat(firsts, [part.width for part in self._order]), -1]

    def with_every_level(self, places: Ints) -> Floats:
        """The columns with no level as the baseline."""
        settings = pd.DataFrame(
            {n: self.inputs[at].take(places[:, at]) for n, at in self.positions.items()}
        )
        pilot = pilot_of(self.factors)
        pilot = pd.DataFrame({name: pilot.iloc[:, at] for name, at in self.positions.items()})
        return self.model.features(settings, pilot, every_level=True).matrix

    def as_written(self, places: Ints) -> Floats:
        """The columns, with no origin moved."""
        return (self if self.to_users is None else replace(self, origins=0 * self.origins))(places)

    @cached_property
    def positions(self) -> dict[str, int]:
        """The factor behind each name in the formula."""
        names = [own.name for own in self.factors]
        return {name: position(name, names, "The formula") for name in self.model.variables}

    @cached_property
    def _joint(self) -> list[Part]:
        return [part for part, owners in self.owners.items() if len(owners) > 1]

    @property
    def _order(self) -> list[Part]:
        return [*self._joint, *self.tables]

    @cached_property
    def _lookup(self) -> tuple[Floats, Ints, Ints]:
        """The tables' columns end to end, where each starts, and its factor."""
        columns = [column for table in self.tables.values() for column in table.T]
        columns.append(np.ones(len(self.factors[0])))
        owners = np.maximum(self.factor_of_part_columns()[-len(columns) :], 0)
        return np.concatenate(columns), np.cumsum([0, *map(len, columns[:-1])]), owners

    @cached_property
    def _picks(self) -> Ints:
        """The columns of `parts_at` to multiply, over (place in the product, column)."""
        starts = np.cumsum([0, *(part.width for part in self._order)])
        start_of = dict(zip(self._order, starts, strict=False))
        columns = self.products.columns
        picks = np.full((max(1, *(len(own.places) for own in columns)), len(columns)), starts[-1])
        for at, own in enumerate(columns):
            picks[: len(own.places), at] = [start_of[part] + place for part, place in own.places]
        return picks

    @cached_property
    def _scales(self) -> Floats | None:
        scales = np.array([own.scale for own in self.products.columns])
        return None if (scales == 1).all() else scales

    def _refined(self, at: int) -> Factor:
        """log(dose) needs far smaller steps at 0.001 than at 1,000."""
        factor = self.factors[at]
        alone = [(part.code, *own) for part, own in self.owners.items() if [*own.values()] == [at]]
        for _ in range(_MOST_SPLITS if factor.is_range else 0):
            grid, is_rough = factor.values, np.zeros(len(factor) - 1, bool)
            for code, alias in alone:
                for curve in (span_of(code, {alias: grid}) or {}).get(alias, ()):
                    if curve.degree == np.inf and np.isfinite(curve.values).all():
                        is_rough |= curve.errors(grid) > _SMOOTH * np.ptp(curve.values)
            if not 0 < is_rough.sum() <= _MOST_CELLS:
                break
            tenths = np.linspace(grid[:-1][is_rough], grid[1:][is_rough], 11)[1:-1]
            factor = factor.with_points(short(tenths.ravel()))
        return factor

    def _centred(self, places: Ints) -> Self:
        """Whether a new zero gives the same model is tested at numbers of the factors' own size,
        but on both sides of zero, where the columns are far from dependent.
        """
        others = {
            at for part, own in self.owners.items() if not part.is_monomial for at in own.values()
        }
        movable = [
            at for at in self.positions.values() if self.factors[at].is_numeric and at not in others
        ]
        middles = {at: self.factors[at].values[[0, -1]].mean() for at in movable}
        far = [
            at for at in movable if abs(middles[at]) > _FAR * np.ptp(self.factors[at].values) > 0
        ]
        if not far:
            return self
        rng, places, factors = np.random.default_rng(0), places.copy(), list(self.factors)
        for at in movable:
            values = np.abs(factors[at].values).max() * rng.uniform(-1, 1, len(places))
            factors[at], places[:, at] = Factor(factors[at].name, values), np.arange(len(places))
        anywhere, found = replace(self, factors=factors), self
        unmoved = anywhere(places)
        for group in [far, *([at] for at in far if len(far) > 1)]:
            origins = found.origins.copy()
            origins[group] = [middles[at] for at in group]
            change = combination(unmoved, replace(anywhere, origins=origins)(places))
            if change is not None:
                found = replace(self, origins=origins, to_users=change)
                if group is far:
                    break
        return found
