"""How far a problem's formula is trusted. A journal names these kinds."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

__all__ = ["AnyMeans", "Departures", "Exact"]


class Sizes(NamedTuple):
    """How large the departures from a formula are, in the outcome's units or on its link."""

    shared: float  # the variance of the part that similar settings share
    own: float  # that of each setting's own effect
    weights: tuple[float, ...]  # how fast each distance between settings ends their likeness

    def in_unit(self, unit: float) -> "Sizes":
        """The same, where an outcome of ``unit`` counts as 1."""
        return self._replace(shared=self.shared / unit**2, own=self.own / unit**2)


@dataclass(frozen=True)
class Exact:
    """The formula is taken on the user's word, as in the papers."""

    name: ClassVar[str] = "none"
    widens: ClassVar[bool] = False  # whether the model grows once the data refute the formula
    is_free: ClassVar[bool] = False  # whether nothing at all is assumed of the means

    @property
    def is_wide(self) -> bool:
        """Whether the formula is already given up, before any new run."""
        return False

    @property
    def pilot_sizes(self) -> Sizes | None:
        """Those of any departures that a pilot showed."""
        return None


@dataclass(frozen=True)
class Departures(Exact):
    """The formula is tested, and what it leaves out is random. A pilot may have ``seen`` some."""

    seen: Sizes | None = None

    name: ClassVar[str] = "auto"
    widens: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.seen is not None:  # a journal gives lists back
            shared, own, weights = self.seen
            vars(self)["seen"] = Sizes(shared, own, tuple(weights))

    @property
    def is_wide(self) -> bool:
        return self.seen is not None

    @property
    def pilot_sizes(self) -> Sizes | None:
        return self.seen


@dataclass(frozen=True)
class AnyMeans(Exact):
    """Every setting has a mean of its own."""

    name: ClassVar[str] = "any"
    widens: ClassVar[bool] = True
    is_free: ClassVar[bool] = True

    @property
    def is_wide(self) -> bool:
        return True


Misfit = Exact | Departures | AnyMeans


def checked_misfit(name: object) -> Misfit:
    """The kind that ``misfit=`` names."""
    kinds = {kind.name: kind for kind in (Departures, Exact, AnyMeans)}
    if not isinstance(name, str) or name.strip().casefold() not in kinds:
        raise ValueError(
            "misfit (--misfit) must be 'auto' (allow for the departures that the data show), "
            "'none' (take the formula as exact) or 'any' (give every setting a mean of its own), "
            f"not {name!r}."
        )
    return kinds[name.strip().casefold()]()
