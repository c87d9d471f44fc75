"""Gaussian noise whose sds are only upper bounds."""

from dataclasses import dataclass

from theory.noise.base import Noise, PerArm
from theory.text import span


@dataclass(frozen=True, eq=False)
class Bounded(Noise):
    """It stands in for a noise whose sds are uncertain. They may share one estimated scale."""

    sd: PerArm
    df: float | None = None

    def describe(self) -> str:
        return f"independent Gaussian noise with sd at most {span(self.sd)}{self._allowance()}"

    @property
    def has_joint_law(self) -> bool:
        """A simulated quantile may rise as some of the sds fall. The union bound cannot."""
        return False
