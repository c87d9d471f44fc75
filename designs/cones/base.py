"""A matrix inequality S ⪰ 0 in the information, with its dual Z, in Nesterov-Todd scaling.

Each arm enters S through x xᵀ alone, so Newton's system in the shares is a Hadamard product of Gram
matrices. A cone eliminates its own unknowns, and shows the engine only that system.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from designs.checks import Floats
from designs.linalg import quadratic_forms, square_root


class Dual(NamedTuple):
    """A matrix N = root·rootᵀ, which scores an arm by xᵀNx, and any multipliers of directions."""

    root: Floats
    multipliers: Floats


class Aim(NamedTuple):
    """What Z and the multipliers would become if the primal unknowns stayed as they are."""

    matrix: Floats
    multipliers: Floats


class Step(NamedTuple):
    """Changes to a cone's unknowns, and the arms' scores after them."""

    primal: Floats
    dual: Floats
    slacks: Floats
    multipliers: Floats
    scores: Floats


class Cone(ABC):
    """S holds the information in its last rows and columns. It may come with scalar slacks."""

    primal: Floats
    dual: Floats
    slacks: Floats = np.zeros(0)
    multipliers: Floats = np.zeros(0)

    def __init__(self, arms: Floats) -> None:
        self.arms, self._rank = arms, arms.shape[1]

    @abstractmethod
    def _curvature(self) -> Floats:
        """See `curvature`. ``_scaling`` is R, with RᵀSR = R⁻¹ZR⁻ᵀ diagonal."""

    @abstractmethod
    def _respond(
        self, aim: Aim, d_shares: Floats, d_information: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The changes to S, the slacks and the multipliers that go with these."""

    @property
    def degree(self) -> int:
        """How many products make up `gap`."""
        return len(self.primal) + len(self.slacks)

    def gap(self, step: Step | None = None, length: float = 0.0) -> float:
        """The complementarity, now or after part of a step."""
        if step is None:
            return float(np.vdot(self.primal, self.dual) + self.slacks @ self.multipliers)
        matrices = np.vdot(self.primal + length * step.primal, self.dual + length * step.dual)
        slacks = self.slacks + length * step.slacks
        return float(matrices + slacks @ (self.multipliers + length * step.multipliers))

    def curvature(self) -> Floats:
        """Linearise here. A change Δ in the shares then lowers the scores by this times Δ."""
        dual_root = np.linalg.cholesky(self.dual)
        left, self._spectrum, _ = np.linalg.svd(dual_root.T @ np.linalg.cholesky(self.primal))
        self._scaling = dual_root @ left / np.sqrt(self._spectrum)
        self._unscaling = np.linalg.inv(self._scaling)
        self._metric = self._scaling @ self._scaling.T
        return self._curvature()

    def aim(self, target: float, predicted: Step | None) -> Aim:
        """For every product to reach ``target``, with Mehrotra's correction after a prediction."""
        scaled, products = np.diag(target / self._spectrum), np.full(len(self.slacks), target)
        if predicted is not None:
            primal, dual = self._scaled(predicted)
            second_order = primal @ dual
            scaled -= (second_order + second_order.T) / np.add.outer(self._spectrum, self._spectrum)
            products -= predicted.slacks * predicted.multipliers
        return Aim(self._scaling @ scaled @ self._scaling.T, products / self.slacks)

    def step(self, aim: Aim, d_shares: Floats) -> Step:
        """What follows from this change in the shares."""
        d_information = (self.arms.T * d_shares) @ self.arms
        primal, slacks, multipliers = self._respond(aim, d_shares, d_information)
        primal = (primal + primal.T) / 2
        dual = aim.matrix - self._metric @ primal @ self._metric
        dual = (dual + dual.T) / 2
        scores = quadratic_forms(self.arms, dual[-self._rank :, -self._rank :])
        return Step(primal, dual - self.dual, slacks, multipliers, scores)

    def shrinkage(self, step: Step) -> float:
        """The largest share of its distance from the boundary that any unknown loses in a step."""
        size = np.sqrt(np.outer(self._spectrum, self._spectrum))
        spectra = np.linalg.eigvalsh(np.array(self._scaled(step)) / size)
        ratios = step.slacks / self.slacks, step.multipliers / self.multipliers
        return float(-np.concatenate([spectra[:, 0], *ratios]).min())

    def advance(self, step: Step, length: float) -> None:
        """Take part of a step."""
        self.primal, self.dual = self.primal + length * step.primal, self.dual + length * step.dual
        self.slacks = self.slacks + length * step.slacks
        self.multipliers = self.multipliers + length * step.multipliers

    def dual_point(self) -> Dual:
        """What a criterion makes its lower bound from."""
        return Dual(square_root(self.dual[-self._rank :, -self._rank :]), self.multipliers)

    def _scaled(self, step: Step) -> tuple[Floats, Floats]:
        scaling, unscaling = self._scaling, self._unscaling
        return scaling.T @ step.primal @ scaling, unscaling @ step.dual @ unscaling.T
