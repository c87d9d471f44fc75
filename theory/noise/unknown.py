"""Gaussian noise of which nothing else is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from designs import Floats
from theory.noise.base import Evidence, Linearised, Noise
from theory.noise.known import Known


@dataclass(frozen=True, eq=False)
class Unknown(Noise):
    """It has one sd for all the arms, which only the residuals can show."""

    sd = None

    def describe(self) -> str:
        return "independent Gaussian noise of unknown sd"

    def linearise(self, evidence: Evidence, delta: float | None) -> Linearised:
        """A rough sd, good enough to rank and to design by. A guarantee needs `bound`."""
        return Linearised(Known(evidence.rough_sd()))

    @property
    def dfs(self) -> Floats:
        return np.zeros(1)

    def options(self) -> dict[str, Any]:
        return {"noise_sd": None}

    def summary(self) -> str:
        return "noise unknown"
