"""G: the largest variance of a target."""

from typing import Any

import numpy as np

from designs.checks import Floats, Ints
from designs.cones.base import Cone, Dual
from designs.cones.bordered import Bordered
from designs.criteria.base import Criterion, Expression, Witness, paired, soft_maximum
from designs.linalg import factorised, square_root, squared_norms


class G(Criterion):
    """The engines see only the targets that have lately been among the worst."""

    meaning = "the largest variance of a setting's estimate"
    is_smooth = False

    def measure(self, errors: Floats) -> float:
        return float(squared_norms(errors).max())

    def expression(self, information: Any, rows: Floats) -> Expression:
        """With Y = UB, the block is ⪰ 0 exactly when Q ⪰ B·M⁻¹·Bᵀ, and variance j is uⱼᵀQuⱼ."""
        import cvxpy as cp

        mix, border = factorised(rows)
        covariance, worst = cp.Variable((len(border), len(border)), symmetric=True), cp.Variable()
        products = (mix[:, :, None] * mix[:, None]).reshape(len(mix), -1)
        block = cp.bmat([[covariance, border], [border.T, information]])
        return Expression(worst, block >> 0, products @ cp.vec(covariance, order="F") <= worst)

    def lower_bound(self, rows: Floats, dual: Dual) -> Witness:
        """The largest variance is at least any weighted mean, to which Cauchy-Schwarz applies."""
        return paired(rows, dual.multipliers, dual.root)

    def cone(self, arms: Floats, rows: Floats, target: float) -> Cone:
        return Bordered(arms, rows, target, pooled=False)

    def emphasis(self, errors: Floats, power: float) -> Dual:
        variances = squared_norms(errors)
        multipliers = (variances / variances.max()) ** (power - 1)
        weighted = errors * np.sqrt(multipliers)[:, None]
        return Dual(square_root(weighted.T @ weighted), multipliers)

    def after(self, errors: Floats, gained: Floats, lost: Floats, power: float) -> Floats:
        variances = squared_norms(errors) - (gained @ errors.T) ** 2 + (lost @ errors.T) ** 2
        return soft_maximum(variances, power)

    def watched(self, root: Floats, count: int) -> Ints:
        return self.program.directions.worst(root, count)[0]
