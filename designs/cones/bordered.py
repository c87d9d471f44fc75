"""Minimise the largest, or the mean, of the variances yⱼᵀM⁻¹yⱼ."""

import numpy as np
from scipy.linalg import solve_triangular

from designs.checks import Floats
from designs.cones.base import Aim, Cone
from designs.linalg import damped_cholesky, factorised, quadratic_forms, squared_gram


class Bordered(Cone):
    """With Y = UB: minimise t subject to S = [[Q, B], [Bᵀ, M]] ⪰ 0 and uⱼᵀQuⱼ + sⱼ = t.

    With ``pooled`` there is one slack, for the mean of the uⱼᵀQuⱼ. Q has many entries, but the
    dual's matching block is Σ μⱼuⱼuⱼᵀ, which gives ΔQ in closed form. It starts at M = I.
    """

    def __init__(self, arms: Floats, rows: Floats, target: float, *, pooled: bool) -> None:
        super().__init__(arms)
        self._mix, border = factorised(rows)
        self._pooled, self._size = pooled, len(border)
        corner = border @ border.T + target * len(rows) * np.eye(self._size)
        self.primal = np.block([[corner, border], [border.T, np.eye(self._rank)]])
        self.dual = target * np.linalg.inv(self.primal)
        variances = self._pool(quadratic_forms(self._mix, corner))
        self.slacks = variances.max() - variances + target * len(variances)
        self.multipliers = np.full(len(variances), 1 / len(variances))

    def _pool(self, per_direction: Floats) -> Floats:
        return per_direction.mean(axis=0, keepdims=True) if self._pooled else per_direction

    def _curvature(self) -> Floats:
        # The blocks of the metric's triangular factor give its Schur complement without cancelling.
        k, triangle = self._size, np.asarray(np.linalg.qr(self._scaling.T, mode="r"))
        inverse = np.linalg.inv(triangle[:k, :k])
        self._give, self._lever = inverse @ inverse.T, inverse @ triangle[:k, k:]
        own, shared = self.arms @ triangle[k:, k:].T, self.arms @ triangle[:k, k:].T
        curvature = own @ own.T
        curvature *= curvature + shared @ (2 * shared.T)

        self._jacobian = self._pool((self._mix @ self._lever @ self.arms.T) ** 2)
        system = self._pool(self._pool(squared_gram(self._mix @ inverse)).T)
        self._factor = damped_cholesky(system + np.diag(self.slacks / self.multipliers))
        self._ones = self._forward(np.ones(len(system)))
        if len(system) > 1:
            spread = self._forward(self._jacobian)
            spread -= np.outer(self._ones, self._ones @ spread / (self._ones @ self._ones))
            curvature += spread.T @ spread
        return curvature

    def _respond(
        self, aim: Aim, d_shares: Floats, d_information: Floats
    ) -> tuple[Floats, Floats, Floats]:
        k, give, mix = self._size, self._give, self._mix
        # Changes, and not new values, are solved for, so that errors shrink with the step.
        lacking = aim.matrix[:k, :k] - self._combination(self.multipliers)
        pushed = self._forward(
            self.slacks * (aim.multipliers / self.multipliers - 1)
            + self._pool(quadratic_forms(mix @ give, lacking))
            - self._jacobian @ d_shares
        )
        d_worst = (self._ones @ pushed + self.multipliers.sum() - 1) / (self._ones @ self._ones)
        d_multipliers = solve_triangular(
            self._factor, pushed - d_worst * self._ones, lower=True, trans="T", check_finite=False
        )
        d_corner = give @ (lacking - self._combination(d_multipliers)) @ give
        d_corner -= self._lever @ d_information @ self._lever.T
        d_primal = np.zeros_like(self.primal)
        d_primal[:k, :k], d_primal[k:, k:] = d_corner, d_information
        return d_primal, d_worst - self._pool(quadratic_forms(mix, d_corner)), d_multipliers

    def _combination(self, multipliers: Floats) -> Floats:
        each = multipliers / len(self._mix) if self._pooled else multipliers
        return (self._mix.T * each) @ self._mix

    def _forward(self, right: Floats) -> Floats:
        return solve_triangular(self._factor, right, lower=True, check_finite=False)
