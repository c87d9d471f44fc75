"""The linear system of a Newton step: (H + diag(barrier)) Δw = r, with a row per arm.

H depends on an arm only through x xᵀ. Those matrices span few dimensions when arms are many, as
in a factorial table, so H = T H₀ Tᵀ with H₀ built on a basis of arms, and the system is solved in
that smaller space.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from designs.checks import Floats, Ints
from designs.linalg import damped_cholesky, squared_gram, squared_norms

Solver = Callable[[Floats], Floats]

_SMALLEST_TO_REDUCE = 600  # arms


@dataclass(frozen=True, eq=False)
class MomentBasis:
    """Arms whose x xᵀ span those of all the arms: x_i x_iᵀ = Σ_k mix[i, k] x_k x_kᵀ.

    ``mix`` is None when every arm is kept.
    """

    members: Ints | slice
    mix: Floats | None

    def expand(self, values: Floats) -> Floats:
        """From a linear function of x xᵀ on the basis to its value on every arm."""
        return values if self.mix is None else self.mix @ values

    def gather(self, weights: Floats) -> Floats:
        """Signed weights on the basis with the same A(w)."""
        return weights if self.mix is None else weights @ self.mix

    def solver(self, curvature: Floats, barrier: Floats) -> Solver:
        """Factorise the system, given H₀. Overwrites ``curvature``."""
        if self.mix is None:
            np.fill_diagonal(curvature, curvature.diagonal() + barrier)
            factor = damped_cholesky(curvature)
            return lambda right: lapack.dpotrs(factor, right, lower=True)[0]

        # With barrier^(-1/2)·T = QR, the scaled matrix is Q·diag(I + R H₀ Rᵀ, I)·Qᵀ. Woodbury's
        # identity is cheaper, but it cancels to nothing at a gap of about 1e-6.
        size, scale = len(curvature), 1 / np.sqrt(barrier)[:, None]
        reflectors, blocks, _ = lapack.dgeqrt(min(64, size), self.mix * scale, overwrite_a=True)
        triangle = np.triu(reflectors[:size])
        inner = damped_cholesky(triangle @ curvature @ triangle.T + np.eye(size))

        def solve(right: Floats) -> Floats:
            rotated = lapack.dgemqrt(reflectors, blocks, right[:, None] * scale, trans="T")[0]
            rotated[:size] = lapack.dpotrs(inner, rotated[:size], lower=True)[0]
            return (lapack.dgemqrt(reflectors, blocks, rotated)[0] * scale).ravel()

        return solve


EVERY_ARM = MomentBasis(slice(None), None)


def moment_basis(arms: Floats) -> MomentBasis:
    """A basis by pivoted Cholesky, or `EVERY_ARM` where one would save nothing."""
    n = len(arms)
    if n < _SMALLEST_TO_REDUCE:
        return EVERY_ARM
    size = np.maximum(squared_norms(arms), 1e-100)
    unit = arms / np.sqrt(size)[:, None]
    gram = squared_gram(unit)
    factor, order, rank, _ = lapack.dpstrf(gram.T, tol=1e-12, lower=True, overwrite_a=True)
    if rank > 0.45 * n:
        return EVERY_ARM
    order = order.astype(np.int64) - 1
    mix = np.empty((n, rank), order="F")
    mix[order[:rank]] = np.eye(rank)
    mix[order[rank:]] = solve_triangular(
        factor[:rank, :rank], factor[rank:, :rank].T, lower=True, trans="T"
    ).T
    mix *= size[:, None] / size[order[:rank]]
    return MomentBasis(order[:rank], mix)
