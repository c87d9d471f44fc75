"""The Newton engine: a primal-dual interior-point method with one Cholesky factorisation a step.

With f_j(w) = y_jᵀA(w)⁻¹y_j, each 1/f_j is concave and homogeneous, and the design's value is

    minimise Σ w_i   subject to   1/f_j(w) − 1 = s_j ≥ 0,   w ≥ 0.

Newton's method runs on its optimality conditions,

    A(w) u_j = (1 + s_j) y_j,   y_j·u_j = 1,   Σ_j μ_j (x_i·u_j)² + z_i = 1,   w∘z = 0,   s∘μ = 0.

The u_j are unknowns of their own. Tied to A(w)⁻¹y_j, they would swing with the ratios of vanishing
weights, and the method would stall wherever the optimal A is singular.
"""

from collections.abc import Callable, Iterator

import numpy as np

from designs.checks import Floats
from designs.engines.bracket import Iterate
from designs.engines.interior_point import predict_and_correct
from designs.engines.newton_system import EVERY_ARM, MomentBasis, moment_basis
from designs.linalg import quick_inverse_root, squared_norms

_MAX_STEPS = 80


def attempts(
    arms: Floats, directions: Floats, tol: float, start: Floats, gap: float
) -> Iterator[tuple[str, Iterate]]:
    """Solve on a working set whose arms span, and again with more care if the caller goes on.

    ``start`` holds weights thought to be within a relative ``gap`` of the optimum.
    """
    spread = min(max(3 * gap, 0.02), 0.5)
    yield "", _solve(arms, directions, tol, start, spread, moment_basis(arms))
    yield "", _solve(arms, directions, tol, start, 0.9, EVERY_ARM)


def _solve(
    arms: Floats, directions: Floats, tol: float, start: Floats, spread: float, basis: MomentBasis
) -> Iterate:
    """The best weights and the best dual point met on the way."""
    n = len(arms)
    weights = (1 - spread) * start / start.sum() + spread / n
    # In these coordinates A(w) = I at the start, and the optimum is near 1.
    axes = quick_inverse_root(arms, weights)
    arms, directions = arms @ axes, directions @ axes
    directions /= np.sqrt(squared_norms(directions).max() * (1 + spread))
    f = squared_norms(directions)
    slack, vectors = 1 / f - 1, directions / f[:, None]
    primal = np.concatenate([weights, slack])  # (w, s)
    dual = spread / len(primal) / primal  # (z, μ)
    dual[n:] += slack**-2 / np.sum(slack**-2)

    upper, lower = np.inf, 0.0
    for _ in range(_MAX_STEPS):
        w, mu = primal[:n], dual[n:]
        root = quick_inverse_root(arms, w)
        white_directions = directions @ root
        f = squared_norms(white_directions)
        pressure = arms @ ((vectors.T * mu) @ vectors)
        scores = np.einsum("ij,ij->i", pressure, arms)  # Σ_j μ_j (x_i·u_j)²
        if f.max() * w.sum() < upper:
            upper, best_weights = f.max() * w.sum(), w
        if mu.sum() / scores.max() > lower:
            lower, best_multipliers, best_vectors = mu.sum() / scores.max(), mu, vectors
        if upper <= lower * (1 + tol) or not primal @ dual > 1e-5 * tol:
            break

        exact = white_directions @ root.T / f[:, None]  # what the u_j would be at these weights
        members = arms[basis.members]
        jacobian = members @ vectors.T
        jacobian *= members @ exact.T
        white_members = members @ root
        curvature = white_members @ (2 * white_members.T)
        curvature *= pressure[basis.members] @ members.T
        newton = _reduced_step(basis, curvature, jacobian, scores, f, primal, dual)

        # Complementarity must not run ahead of the proven gap, or the iterates jam.
        floor = min(1.0, max(0.003 * (upper - lower) / (primal @ dual), 0.005))
        d_primal, d_dual, step = predict_and_correct(primal, dual, newton, floor)
        if not step > 1e-6:
            break
        aim = exact * (1 + f * (basis.gather(d_primal[:n]) @ jacobian))[:, None]
        aim -= vectors @ ((arms.T * d_primal[:n]) @ arms @ root @ root.T)
        vectors = vectors + step * (aim - vectors)
        primal, dual = primal + step * d_primal, dual + step * d_dual

    multipliers = best_multipliers / best_multipliers.sum()
    return Iterate(best_weights / best_weights.sum(), multipliers, best_vectors @ axes.T)


def _reduced_step(
    basis: MomentBasis,
    curvature: Floats,
    jacobian: Floats,
    scores: Floats,
    f: Floats,
    primal: Floats,
    dual: Floats,
) -> Callable[[Floats], Floats]:
    """Eliminate u, z and μ from the linearised conditions, leaving a system in Δw alone."""
    n = len(scores)
    ratio, mu = dual / primal, dual[n:]
    # A proximal term on μ, of the size of the gap. Without it μ/s reaches 1e12 and swamps the rest.
    proximal = min(1e-3, float(primal @ dual))
    give = 1 / (1 + proximal * ratio[n:])
    curvature += (jacobian * (give * ratio[n:] - 2 * mu * f)) @ jacobian.T
    solve = basis.solver(curvature, ratio[:n])

    def change(pull: Floats) -> Floats:
        offset = give * (1 / f - 1 - primal[n:] + proximal * (pull[n:] - mu))
        push = basis.expand(jacobian @ (mu + pull[n:] - ratio[n:] * offset))
        d_weights = solve(push - scores - 1 + pull[:n])
        return np.concatenate([d_weights, give * (basis.gather(d_weights) @ jacobian) + offset])

    return change
