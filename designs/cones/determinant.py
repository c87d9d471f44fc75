"""Maximise log det M / p."""

import numpy as np

from designs.checks import Floats
from designs.cones.base import Aim, Cone, Step
from designs.linalg import squared_gram


class Determinant(Cone):
    """S = M. The optimum has Z·S = I/p, so this cone keeps its target and adds no gap."""

    def __init__(self, arms: Floats) -> None:
        super().__init__(arms)
        self.primal, self.dual = np.eye(self._rank), np.eye(self._rank) / self._rank

    @property
    def degree(self) -> int:
        return 0

    def gap(self, step: Step | None = None, length: float = 0.0) -> float:
        return 0.0

    def aim(self, target: float, predicted: Step | None) -> Aim:
        return super().aim(1 / self._rank, None)

    def _curvature(self) -> Floats:
        return squared_gram(self.arms @ self._scaling)

    def _respond(
        self, aim: Aim, d_shares: Floats, d_information: Floats
    ) -> tuple[Floats, Floats, Floats]:
        return d_information, self.slacks, self.multipliers
