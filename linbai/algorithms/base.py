"""The settings and refusals that the algorithms share."""

from dataclasses import dataclass
from typing import Any, ClassVar

from designs.checks import Ints, as_count, as_positive, as_probability
from theory.problem import Problem

ROUND_TOL = 1e-2  # enough for a round's design, since the round is sized from the value achieved


class BudgetTooSmallError(ValueError):
    """The algorithm cannot run on this problem with so few pulls."""


@dataclass(frozen=True)
class Settings:
    """An algorithm is its frozen settings and a ``run`` method."""

    # Raised when a change alters the decisions that `run` makes, in number or in meaning. The old
    # revision must then stay runnable, because journals replay it.
    revision: ClassVar[int] = 1
    # Such a method rebuilds its state from `context.history`, so no journal depends on its tuning.
    resumes_from_data: ClassVar[bool] = False
    never_stops: ClassVar[bool] = False

    def _set(self, **checked: Any) -> None:
        vars(self).update(checked)

    def _measured_targets(self, problem: Problem) -> Ints:
        """The arm that measures each target, for methods that pull the targets themselves."""
        if problem.target_arms is None:
            raise ValueError(
                f"{type(self).__name__} pulls the targets themselves, but some targets are not "
                "arms. TrackBudget, TrackConfidence, LinearExploration, Peace, RAGE and "
                "AdaptiveGEMS accept such targets."
            )
        return problem.target_arms


@dataclass(frozen=True)
class FixedBudget(Settings):
    """A method that makes at most ``budget`` pulls."""

    budget: int

    def __post_init__(self) -> None:
        self._set(budget=as_count("budget", self.budget))

    def _require_budget(self, least: int, reason: str) -> None:
        if self.budget < least:
            raise BudgetTooSmallError(
                f"{type(self).__name__} needs a budget of at least {least} here, not "
                f"{self.budget}: {reason}."
            )


@dataclass(frozen=True)
class FixedConfidence(Settings):
    """A method that errs with probability at most ``delta``."""

    delta: float

    def __post_init__(self) -> None:
        self._set(delta=as_probability("delta", self.delta))
        if self.delta > 0.5:
            raise ValueError(
                f"delta is the probability of an error, so {self.delta} looks like a confidence. "
                f"Did you mean delta={1 - self.delta:.6g}?"
            )


def checked_zeta(zeta: float) -> float:
    """ζ, the loss allowed to rounding. Eq. 3 holds for efficient apportionment up to 1."""
    if as_positive("zeta", zeta) > 1:
        raise ValueError(f"zeta must be above 0 and at most 1, not {zeta}.")
    return float(zeta)
