"""Shares of successes, taken as measurements."""

from dataclasses import dataclass
from typing import Any, ClassVar

from designs import Floats
from theory.noise.base import Noise, PerArm
from theory.text import number


@dataclass(frozen=True, eq=False)
class Proportions(Noise):
    """A run is a share of so many trials. Its sd is that at a rate of 50%, the largest."""

    sd: float
    trials_per_run: int
    df: float | None = None
    seen_dispersion: float | None = None

    is_upper_bound: ClassVar[bool] = True

    def describe(self) -> str:
        trials, dispersion = self.trials_per_run, self.seen_dispersion
        unit = "one yes/no outcome" if trials == 1 else f"a proportion out of {trials:,}"
        extra = f" and dispersion {dispersion:.3g}" if dispersion else ""
        return (
            f"a normal approximation to runs that are each {unit}, at the worst-case rate of "
            f"50%{extra} (sd {number(self.sd)})"
        )

    @property
    def possible_means(self) -> tuple[float, float]:
        return 0.0, 1.0

    def bound(self, squares: Floats, df: Floats, delta: float) -> PerArm:
        """Shares are far from Gaussian, so their scatter says nothing that a bound could use."""
        return super().bound(0 * squares, 0 * df, delta)

    def objection(self, outcome: float, trials: float) -> str | None:
        if 0 <= outcome <= 1:
            return None
        return (
            f"{outcome:g} is not a share from 0 to 1. Give the successes divided by the trials "
            f"({self.trials_per_run} per run)."
        )

    def options(self) -> dict[str, Any]:
        return {"noise_sd": self.sd} | ({"noise_df": self.df} if self.df else {})
