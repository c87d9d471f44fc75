"""Maximise t subject to M ⪰ t·YᵀY."""

import numpy as np

from designs.checks import Floats
from designs.cones.base import Aim, Cone
from designs.linalg import quadratic_forms, squared_gram


class Pencil(Cone):
    """S = M − t·G with G = YᵀY, and the dual has ⟨Z, G⟩ = 1. It starts at M = I and ‖Y‖ = 1."""

    def __init__(self, arms: Floats, rows: Floats, target: float) -> None:
        super().__init__(arms)
        self._gram = rows.T @ rows
        self.primal = np.eye(self._rank) - self._gram / (1 + target)
        self.dual = target * np.linalg.inv(self.primal)

    def _curvature(self) -> Floats:
        pressed = self._metric @ self._gram @ self._metric
        self._coupling = quadratic_forms(self.arms, pressed)
        self._stiffness = np.vdot(pressed, self._gram)
        curvature = squared_gram(self.arms @ self._scaling)
        curvature -= np.outer(self._coupling, self._coupling / self._stiffness)
        return curvature

    def _respond(
        self, aim: Aim, d_shares: Floats, d_information: Floats
    ) -> tuple[Floats, Floats, Floats]:
        rise = (1 - np.vdot(aim.matrix, self._gram) + self._coupling @ d_shares) / self._stiffness
        return d_information - rise * self._gram, self.slacks, self.multipliers
