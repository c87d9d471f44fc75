"""I: the mean variance over the targets."""

from functools import cached_property
from typing import Any

import numpy as np

from designs.checks import Floats, Ints
from designs.cones.base import Cone, Dual
from designs.cones.bordered import Bordered
from designs.criteria.base import Criterion, Expression, Witness, paired
from designs.linalg import factorised, squared_norms


class I(Criterion):  # noqa: E742
    """The mean depends on the targets only through YᵀY, so at most p rows stand for them all."""

    meaning = "the mean variance of the targets' estimates"

    def measure(self, errors: Floats) -> float:
        return float(squared_norms(errors).mean())

    def expression(self, information: Any, rows: Floats) -> Expression:
        """By the Schur complement, the block is ⪰ 0 exactly when Q ⪰ Y·M⁻¹·Yᵀ."""
        import cvxpy as cp

        covariance = cp.Variable((len(rows), len(rows)), symmetric=True)
        block = cp.bmat([[covariance, rows], [rows.T, information]])
        return Expression(cp.trace(covariance) / len(rows), block >> 0)

    def lower_bound(self, rows: Floats, dual: Dual) -> Witness:
        """Cauchy-Schwarz, with the same weight on every direction."""
        return paired(rows, np.ones(len(rows)), dual.root)

    def cone(self, arms: Floats, rows: Floats, target: float) -> Cone:
        return Bordered(arms, rows, target, pooled=True)

    def emphasis(self, errors: Floats, power: float) -> Dual:
        return Dual(errors.T, np.zeros(0))

    def after(self, errors: Floats, gained: Floats, lost: Floats, power: float) -> Floats:
        change = squared_norms(lost @ errors.T) - squared_norms(gained @ errors.T)
        return self.measure(errors) + change / len(errors)

    def watched(self, root: Floats, count: int) -> Ints:
        return np.arange(len(self._compressed[1]))

    def rows(self, ids: Ints) -> Floats:
        return self._compressed[1]

    def in_users_terms(
        self, ids: Ints, multipliers: Floats, vectors: Floats, mix: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        count = len(self.targets)
        return self.targets.rows, np.full(count, 1 / count), self._compressed[0] @ vectors

    def named(self, ids: Ints) -> Ints:
        return super().named(np.arange(len(self.targets)))

    @cached_property
    def _compressed(self) -> tuple[Floats, Floats]:
        """The directions as ``mix @ rows``, where the rows have the same mean variance."""
        mix, rows = factorised(self.program.directions.rows)
        ratio = np.sqrt(len(mix) / len(rows))
        return mix * ratio, rows / ratio
