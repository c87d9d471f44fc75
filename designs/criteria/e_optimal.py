"""E: the largest eigenvalue of M⁻¹."""

from typing import Any, Self

import numpy as np

from designs.checks import Floats
from designs.cones.base import Cone, Dual
from designs.cones.pencil import Pencil
from designs.criteria.axes import axes_of
from designs.criteria.base import Criterion, Expression, Witness, paired, soft_maximum
from designs.directions import Listed


class E(Criterion):
    """The largest variance of any unit vector in the user's coordinates."""

    meaning = "the largest eigenvalue of the coefficients' covariance"
    takes_targets = False
    is_smooth = False

    @classmethod
    def posed(cls, arms: Floats, targets: Floats) -> Self:
        axes = axes_of(arms)
        return cls(axes.scaled_program(), Listed(axes.rows))

    def measure(self, errors: Floats) -> float:
        return float(np.linalg.norm(errors, 2) ** 2)

    def expression(self, information: Any, rows: Floats) -> Expression:
        """The value is at most 1/t exactly when M ⪰ t·YᵀY."""
        import cvxpy as cp

        least = cp.Variable()
        return Expression(-least, information - least * (rows.T @ rows) >> 0)

    def value_of(self, objective: Any) -> Any:
        import cvxpy as cp

        return cp.inv_pos(-objective)

    def lower_bound(self, rows: Floats, dual: Dual) -> Witness:
        """Cauchy-Schwarz on the eigenvectors of Y·N·Yᵀ, weighted by its eigenvalues."""
        units, singular, _ = np.linalg.svd(rows @ dual.root, full_matrices=False)
        return paired(units.T @ rows, singular**2, dual.root)._replace(mix=units.T)

    def cone(self, arms: Floats, rows: Floats, target: float) -> Cone:
        return Pencil(arms, rows, target)

    def emphasis(self, errors: Floats, power: float) -> Dual:
        _, singular, right = np.linalg.svd(errors, full_matrices=False)
        return Dual(right.T * (singular / singular[0]) ** power, np.zeros(0))

    def after(self, errors: Floats, gained: Floats, lost: Floats, power: float) -> Floats:
        less, more = (gained @ errors.T)[..., None], (lost @ errors.T)[..., None]
        covariances = errors @ errors.T - less * less.mT + more * more.mT
        return soft_maximum(np.linalg.eigvalsh(covariances), power)
