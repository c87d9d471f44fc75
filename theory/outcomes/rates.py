"""Events among trials or in some exposure, whose rate is linear in the features after a link."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from designs import Floats, Ints
from theory.outcomes.base import OutcomeModel

_WIDEST_LINK = 30.0  # past it a rate is 0 or 1 for any experiment, and its variance would vanish


@dataclass(frozen=True)
class Family(OutcomeModel):
    """A run is one trial or one unit of exposure, and a reward is ``sign`` times its events.

    The link is the canonical one, so `variance` is also the slope of the rate along it.
    """

    dispersion: float = 1.0
    sign: int = 1

    link_name: ClassVar[str]

    @abstractmethod
    def variance(self, rates: Floats) -> Floats:
        """Of one run, at a dispersion of 1."""

    @abstractmethod
    def link(self, rates: Floats) -> Floats:
        """The value of x·θ at each rate."""

    def rates(self, links: Floats) -> Floats:
        """`inverse`, kept off the limits of a rate."""
        return self.inverse(np.clip(links, -_WIDEST_LINK, _WIDEST_LINK))

    @abstractmethod
    def noisiest(self, events: Floats, runs: Floats, tail: float) -> Floats:
        """The rate of largest variance in an exact interval that leaves this chance on its side."""

    @abstractmethod
    def smoothed(self, events: Floats, runs: Floats, added: Floats) -> tuple[Floats, Floats]:
        """The events and runs after adding so many of each kind of outcome."""

    @abstractmethod
    def inverse(self, links: Floats) -> Floats:
        """Of `link`, exactly."""

    def sd(self, means: Floats) -> Floats:
        return np.sqrt(self.dispersion * self.variance(self.sign * means))


@dataclass(frozen=True)
class Binomial(Family):
    """Yes/no outcomes. Overdispersion is drawn as a beta-binomial total."""

    possible_means: ClassVar[tuple[float, float]] = (0.0, 1.0)
    link_name: ClassVar[str] = "logit"

    def variance(self, rates: Floats) -> Floats:
        return rates * (1 - rates)

    def link(self, rates: Floats) -> Floats:
        return special.logit(rates)

    def inverse(self, links: Floats) -> Floats:
        return special.expit(links)

    def noisiest(self, events: Floats, runs: Floats, tail: float) -> Floats:
        """Clopper and Pearson's bound, on the side towards ½."""
        rarer = np.minimum(events, runs - events).clip(0)
        bound = special.betainccinv(rarer + 1, np.maximum(runs - rarer, 1e-9), tail).clip(max=0.5)
        return np.where(2 * events <= runs, bound, 1 - bound)

    def smoothed(self, events: Floats, runs: Floats, added: Floats) -> tuple[Floats, Floats]:
        return events + added, runs + 2 * added

    def sample(self, means: Floats, counts: Ints, rng: np.random.Generator) -> Floats:
        rates = self.sign * means
        if self.dispersion > 1:
            size = np.maximum((counts - 1) / (self.dispersion - 1) - 1, 1e-3)
            rates = rng.beta(size * rates + 1e-300, size * (1 - rates) + 1e-300)
        return self.sign * rng.binomial(counts, rates).astype(float)

    def sample_squares(
        self, means: Floats, counts: Ints, sums: Floats, rng: np.random.Generator
    ) -> Floats:
        return np.abs(sums)


@dataclass(frozen=True)
class Poisson(Family):
    """Counts. Overdispersion is drawn as a negative binomial total."""

    possible_means: ClassVar[tuple[float, float]] = (0.0, np.inf)
    link_name: ClassVar[str] = "log"

    def variance(self, rates: Floats) -> Floats:
        return rates

    def link(self, rates: Floats) -> Floats:
        return np.log(rates)

    def inverse(self, links: Floats) -> Floats:
        return np.exp(links)

    def noisiest(self, events: Floats, runs: Floats, tail: float) -> Floats:
        """Garwood's upper bound. A setting with no runs is taken to be like the worst other."""
        seen = runs > 0
        bound = special.gammainccinv(events + 1, tail) / np.where(seen, runs, 1)
        return np.where(seen, bound, bound[seen].max() if seen.any() else 1.0)

    def smoothed(self, events: Floats, runs: Floats, added: Floats) -> tuple[Floats, Floats]:
        return events + added, runs

    def sample(self, means: Floats, counts: Ints, rng: np.random.Generator) -> Floats:
        expected = self.sign * means * counts
        if self.dispersion > 1:
            expected = rng.gamma(expected / (self.dispersion - 1), self.dispersion - 1)
        return self.sign * rng.poisson(np.minimum(expected, 1e18)).astype(float)


FAMILIES: dict[str, type[Binomial | Poisson]] = {"binomial": Binomial, "poisson": Poisson}


def checked_family(family: object) -> str | None:
    """Its name in lower case; None for measurements."""
    name = family.casefold() if isinstance(family, str) else family
    if name is None or name == "gaussian":
        return None
    if not (isinstance(name, str) and name in FAMILIES):
        raise ValueError(
            f"family must be 'binomial' (yes/no outcomes) or 'poisson' (counts), not {family!r}."
        )
    return name
