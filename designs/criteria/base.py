"""What every criterion supplies.

A criterion is a measure of the covariance Y·M⁻¹·Yᵀ of some directions Y. Its methods take those
``rows``, or their ``errors`` Y·F where F·Fᵀ = M⁻¹, so they hold in any coordinates. Doubling M
halves every criterion, and every lower bound has one form: for any N ⪰ 0 and every M,

    value(M) ≥ gain(N) / tr(N·M).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from designs.checks import Floats, Ints
from designs.cones.base import Cone, Dual
from designs.directions import Directions, Listed
from designs.linalg import squared_norms, weighted_forms
from designs.program import Program, precondition


class Expression(NamedTuple):
    """A CVXPY objective to minimise, and its constraints.

    The dual of ``holder`` is N, or ends in N. That of ``variances`` weighs the directions.
    """

    objective: Any
    holder: Any
    variances: Any = None


class Witness(NamedTuple):
    """The numerator of a lower bound, with N = Σ μⱼuⱼuⱼᵀ as multipliers μ and vectors u.

    ``mix @ rows`` are the directions that go with the vectors; None stands for the rows themselves.
    """

    gain: float
    multipliers: Floats
    vectors: Floats
    mix: Floats | None = None

    def scores(self, arms: Floats) -> Floats:
        """xᵀNx for each arm."""
        return weighted_forms(arms, self.vectors, self.multipliers)


@dataclass(frozen=True, eq=False)
class Criterion(ABC):
    """A criterion posed on some arms: ``program`` is whitened, and ``targets`` are the user's."""

    program: Program
    targets: Directions

    meaning: ClassVar[str]  # what its value is, for a sentence
    takes_targets: ClassVar[bool] = True
    is_smooth: ClassVar[bool] = True  # if not, exchanges lower a soft version of it

    @classmethod
    def posed(cls, arms: Floats, targets: Floats) -> Self:
        """On the span of these arms. By default, the directions are the targets."""
        return cls(precondition(arms, Listed(targets)), Listed(targets))

    @abstractmethod
    def measure(self, errors: Floats) -> float:
        """The value."""

    @abstractmethod
    def expression(self, information: Any, rows: Floats) -> Expression:
        """The exact convex program, given M as a CVXPY expression."""

    @abstractmethod
    def lower_bound(self, rows: Floats, dual: Dual) -> Witness:
        """The gain of a dual point."""

    @abstractmethod
    def cone(self, arms: Floats, rows: Floats, target: float) -> Cone:
        """The Newton engine's start, at M = I and a value of 1, with products near ``target``."""

    @abstractmethod
    def emphasis(self, errors: Floats, power: float) -> Dual:
        """The slope at M = I. A maximum weighs its terms by their size to this power."""

    @abstractmethod
    def after(self, errors: Floats, gained: Floats, lost: Floats, power: float) -> Floats:
        """The soft value once M⁻¹ = I becomes I − ggᵀ + llᵀ, for each pair of rows g and l."""

    def screen(self, errors: Floats, sinks: Floats, sources: Floats, power: float) -> Floats:
        """Over (source, sink), numbers that rank moves of one run from M = I; lower is better.

        By Woodbury's identity, they are the changes in the sum of variances that has our slope.
        """
        root = self.emphasis(errors, power).root
        grows, stays = 1 + squared_norms(sinks), 1 - squared_norms(sources)
        gained, lost, overlap = sinks @ root, sources @ root, sources @ sinks.T
        change = np.outer(squared_norms(lost), grows) - np.outer(stays, squared_norms(gained))
        change -= 2 * overlap * (lost @ gained.T)
        determinant = np.outer(stays, grows) + overlap**2
        return np.where(determinant > 1e-12, change / np.maximum(determinant, 1e-12), np.inf)

    def ratio(self, errors: Floats, screened: float) -> float:
        """For a smooth criterion, the value after a move over that before, from its `screen`."""
        return float(1 + screened / np.vdot(errors, errors))

    def watched(self, root: Floats, count: int) -> Ints:
        """The ids of the directions that matter where M⁻¹ = root·rootᵀ: about ``count``, or all."""
        return np.arange(self.program.rank)

    def rows(self, ids: Ints) -> Floats:
        """The whitened directions with these ids."""
        return self.program.directions.take(ids)

    def in_users_terms(
        self, ids: Ints, multipliers: Floats, vectors: Floats, mix: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """A certificate's directions and weights, and its vectors while still whitened."""
        directions = self.targets.take(ids)
        return directions if mix is None else mix @ directions, multipliers, vectors

    def named(self, ids: Ints) -> Ints:
        """The targets in each of those directions."""
        return self.targets.named(ids) if self.takes_targets else np.zeros((len(ids), 0), dtype=int)

    def value_of(self, objective: Any) -> Any:
        """The value as a CVXPY expression, from the objective of `expression`."""
        return objective

    def at_root(self, root: Floats) -> float:
        """The value where M⁻¹ = root·rootᵀ, in units of the program's squared length."""
        return self.measure(self.rows(self.watched(root, 1)) @ root)

    def value(self, runs: Floats) -> float:
        """The value in the user's units with these runs on each arm; inf if they fall short."""
        if self.program.length == 0:
            return 0.0
        root = self.program.root(runs) if self.program.arms[runs > 0].any() else None
        return math.inf if root is None else self.at_root(root) * self.program.length**2


def paired(rows: Floats, multipliers: Floats, root: Floats) -> Witness:
    """The best vectors for Σ μⱼ·yⱼᵀM⁻¹yⱼ ≥ (Σ μⱼ·yⱼ·uⱼ)² / Σ μⱼ·uⱼᵀMuⱼ, with N ⪯ root·rootᵀ.

    That is the Cauchy-Schwarz inequality. The vectors come from the polar factor of √μ·Y·root.
    """
    multipliers = np.maximum(multipliers, 1e-30)
    multipliers = multipliers / multipliers.sum()
    scale = np.sqrt(multipliers)[:, None]
    left, _, right = np.linalg.svd(scale * rows @ root, full_matrices=False)
    vectors = left @ right @ root.T / scale
    gain = multipliers @ np.einsum("ij,ij->i", rows, vectors)
    return Witness(float(gain**2), multipliers, vectors)


def soft_maximum(terms: Floats, power: float) -> Floats:
    """The norm of order ``power``, which is a power of two, along the last axis."""
    top = terms.max(axis=-1, keepdims=True)
    # Terms too small to count are raised, since arithmetic on underflowed numbers is slow.
    shares = np.maximum(terms / top, 1e-200 ** (1 / power))
    for _ in range(int(math.log2(power))):
        shares *= shares
    return top[..., 0] * shares.sum(axis=-1) ** (1 / power)
