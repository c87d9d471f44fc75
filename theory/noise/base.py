"""What a kind of noise must say."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from scipy import special

from designs import Floats, Ints, read_only
from theory.noise.estimation import sd_bound
from theory.outcomes import Gaussian, OutcomeModel
from theory.outcomes.rates import Family
from theory.text import span

PerArm = float | Floats

# The shares of δ that a guarantee spends on the noise, whose size depends on them only weakly.
NOISE_SHARE = 0.2  # on `Noise.bound`
RANGE_SHARE = 0.1  # on `Noise.linearise`, for the range of the means on which the sds rest


class Evidence(Protocol):
    """What `Noise.linearise` may ask of the runs in hand. Each answer is computed on demand."""

    @property
    def is_saturated(self) -> bool:
        """Whether each arm has a free mean and the targets are arms, or averages of them."""

    def totals(self) -> tuple[Floats, Floats]:
        """Each arm's runs, and the sum of their rewards."""

    def rough_sd(self) -> float:
        """The sd of one run, from the residuals if there are any."""

    def rates(self) -> tuple[tuple[Floats, Floats], Floats]:
        """The fitted rates at the arms and the `rate_rows`, and the variance of each arm's link."""


class Linearised(NamedTuple):
    """A noise with stated sds and, for a GLM, the rates at its arms and at its `rate_rows`."""

    noise: "Noise"
    rates: tuple[Floats, Floats] | None = None


class Noise(ABC):
    """How one run scatters about its mean, and how well that is known.

    A kind of noise is a frozen dataclass. It gives ``sd`` and `describe`, and overrides whichever
    of `linearise`, `bound` and `critical` differ from those of Gaussian noise.

    Attributes
    ----------
    sd : float, one per arm, or None
        What fits weigh runs by, and plans assume. Intervals that hold at every look take it as a
        sub-Gaussian constant.
    df : float, one per arm, or None
        The degrees of freedom, if the noise's size is an estimate.
    groups : ndarray or None
        The number of each arm's estimate, if there are several.
    """

    sd: PerArm | None
    df: PerArm | None = None
    groups: Ints | None = None
    trials_per_run: int | None = None  # for yes/no outcomes and counts
    seen_dispersion: float | None = None  # their variance in a pilot, over their family's own

    # False if `critical` is wider than the normal's or Student's. It alone is then relied on.
    is_normal: ClassVar[bool] = True
    # The runs may scatter less than ``sd``, or far from normally, so their scatter cannot test it.
    is_upper_bound: ClassVar[bool] = False
    # It changes with the means, so `linearise` is called again after every batch.
    follows_means: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, list):  # as a journal gives it back
                vars(self)[name] = read_only(np.array(value))
        if isinstance(self.sd, int):
            vars(self)["sd"] = float(self.sd)

    @abstractmethod
    def describe(self) -> str:
        """What a guarantee takes the noise to be, as a phrase that can follow "given"."""

    def linearise(self, evidence: Evidence, delta: float | None) -> Linearised:
        """The noise with stated sds that stands in for this one, given the runs so far.

        With ``delta``, that is the chance that any of those sds is too low.
        """
        return Linearised(self)

    def bound(self, squares: Floats, df: Floats, delta: float) -> PerArm:
        """The most that each true sd can be over the stated one, at all times together.

        There is a residual sum of ``squares``, with its ``df``, for each entry of `dfs`.
        """
        parts = zip(self.dfs, squares, df, strict=True)
        ratios = [sd_bound(*part, delta / len(self.dfs)) for part in parts] or [1.0]
        return ratios[0] if self.groups is None else np.array(ratios)[self.groups]

    def critical(self, tail: float, at_once: int | None = None) -> float:
        """The standard errors by which an estimate is too high with at most this chance.

        That estimate may rest on ``at_once`` of the groups' sds; by default, on all.
        """
        df = self.dfs
        return float(-special.stdtrit(df[0], tail) if len(df) else -special.ndtri(tail))

    @property
    def dfs(self) -> Floats:
        """The degrees of freedom of each independent estimate; none if the size is known."""
        return np.array([] if self.df is None else [self.df], dtype=float)

    @property
    def single_df(self) -> float | None:
        """The degrees of freedom, where there is just one estimate."""
        return None if isinstance(self.df, np.ndarray) else self.df

    @property
    def is_known(self) -> bool:
        """Whether its size is given, so that no share of δ need go to `bound`."""
        return not len(self.dfs)

    @property
    def is_stated(self) -> bool:
        """Whether anything is known of it before the first run."""
        return self.sd is not None or self.follows_means

    @property
    def has_one_sd(self) -> bool:
        """Whether it is the same for every arm, as the papers assume."""
        return isinstance(self.sd, float) and self.groups is None

    @property
    def has_joint_law(self) -> bool:
        """Whether errors are jointly normal or Student's, so their largest can be simulated."""
        return self.is_normal and self.groups is None

    @property
    def family(self) -> Family | None:
        """The GLM's, if the means are linear only after a link."""
        return None

    @property
    def possible_means(self) -> tuple[float, float]:
        """Of an outcome, before the sign of the goal. No estimate is shown outside them."""
        return self.family.possible_means if self.family else (-np.inf, np.inf)

    @property
    def outcome_model(self) -> OutcomeModel:
        """How a simulation draws runs."""
        return Gaussian(1.0 if self.sd is None else self.sd)

    def at(self, arms: Ints) -> Self:
        """The same noise, for a list of these arms."""
        own = {name: v[arms] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return dataclasses.replace(self, **own) if own else self  # type: ignore[type-var]

    def cautious(self, tail: float) -> "Noise":
        """For `linearise`, which takes all but the means as known: raised to cover this tail."""
        return self

    def objection(self, outcome: float, trials: float) -> str | None:
        """Why no run could have this result, if none could, with the remedy."""
        return None

    def opening_runs(self, eps: float) -> float:
        """The runs for each parameter with which a sequential test should begin."""
        return 4

    def options(self) -> dict[str, Any]:
        """The arguments that give a `Problem` this noise."""
        return {"noise": self}

    def summary(self) -> str:
        """What is known of it and from where, in a few words."""
        return f"noise sd {span(self.sd)} ({self._origin()})"  # type: ignore[arg-type]

    def condition(self) -> str:
        """What a method that learns its size still assumes, as a clause that can follow "if"."""
        if isinstance(self.sd, np.ndarray):
            return "the noise is Gaussian, with sds in the given ratios"
        return "the noise is Gaussian, whatever its sd"

    def _origin(self) -> str:
        if self.df is None:
            return "taken as known"
        return f"estimated on {span(self.df)} degrees of freedom"

    def _allowance(self) -> str:
        """A bracket for `describe`, if the size is an estimate."""
        if self.df is None:
            return ""
        estimates = "an estimate" if self.groups is None else "estimates"
        return f" ({estimates} on {span(self.df)} degrees of freedom, whose error is allowed for)"
