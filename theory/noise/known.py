"""Gaussian noise of a given size."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from theory.noise.base import Noise, PerArm
from theory.text import span


@dataclass(frozen=True, eq=False)
class Known(Noise):
    """One sd for all the arms, or one for each."""

    sd: PerArm

    def describe(self) -> str:
        return f"independent Gaussian noise with sd {span(self.sd)}"

    def options(self) -> dict[str, Any]:
        return {} if np.all(self.sd == 1) else {"noise_sd": self.sd}
