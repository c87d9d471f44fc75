"""D: det(M)^(−1/p), which sets the volume of the coefficients' confidence ellipsoid."""

from typing import Any, Self

import numpy as np
from scipy.linalg.blas import dgemm

from designs.checks import Floats
from designs.cones.base import Cone, Dual
from designs.cones.determinant import Determinant
from designs.criteria.axes import axes_of
from designs.criteria.base import Criterion, Expression, Witness
from designs.directions import Listed
from designs.linalg import squared_norms


class D(Criterion):
    """A change of basis only multiplies the value, so the whitened axes stand in for the user's."""

    meaning = "the determinant of the coefficients' covariance, to the power 1/p"
    takes_targets = False

    @classmethod
    def posed(cls, arms: Floats, targets: Floats) -> Self:
        axes = axes_of(arms)
        rank = len(axes.rows)
        return cls(axes.program(np.eye(rank), axes.log_volume / rank), Listed(axes.rows))

    def measure(self, errors: Floats) -> float:
        return float(np.exp(2 * np.linalg.slogdet(errors)[1] / len(errors)))

    def expression(self, information: Any, rows: Floats) -> Expression:
        """det M is the largest product of the diagonal of a triangular L with this block ⪰ 0."""
        import cvxpy as cp

        triangle = cp.vec_to_upper_tri(cp.Variable(len(rows) * (len(rows) + 1) // 2))
        diagonal = cp.vec(triangle, order="F")[:: len(rows) + 1]
        block = cp.bmat([[cp.diag(diagonal), triangle], [triangle.T, information]])
        return Expression(-cp.geo_mean(diagonal) if len(rows) > 1 else -diagonal[0], block >> 0)

    def value_of(self, objective: Any) -> Any:
        import cvxpy as cp

        return cp.inv_pos(-objective)

    def lower_bound(self, rows: Floats, dual: Dual) -> Witness:
        """det(NM)^(1/p) ≤ tr(NM)/p, by the arithmetic and geometric means of its eigenvalues."""
        rank = len(rows)
        vectors = np.sqrt(rank) * dual.root.T
        return Witness(self.measure(rows @ vectors.T), np.full(rank, 1 / rank), vectors)

    def cone(self, arms: Floats, rows: Floats, target: float) -> Cone:
        return Determinant(arms)

    def emphasis(self, errors: Floats, power: float) -> Dual:
        return Dual(np.eye(len(errors)), np.zeros(0))

    def after(self, errors: Floats, gained: Floats, lost: Floats, power: float) -> Floats:
        ratio = (1 - squared_norms(gained)) * (1 + squared_norms(lost))
        ratio += np.einsum("ij,ij->i", gained, lost) ** 2
        return self.measure(errors) * np.abs(ratio) ** (1 / len(errors))

    def screen(self, errors: Floats, sinks: Floats, sources: Floats, power: float) -> Floats:
        """Fedorov's exchange: the ratio of the determinants after and before a move, negated."""
        overlap = sources @ sinks.T
        overlap *= overlap
        stays, grows = 1 - squared_norms(sources), 1 + squared_norms(sinks)
        return dgemm(-1.0, grows[:, None], stays[None], -1.0, overlap.T, overwrite_c=True).T

    def ratio(self, errors: Floats, screened: float) -> float:
        return float(max(-screened, 1e-300) ** (-1 / len(errors)))
