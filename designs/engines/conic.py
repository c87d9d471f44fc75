"""The CVXPY engine: the design program as an exact conic program, in three equivalent forms."""

import warnings
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from designs.checks import Floats
from designs.criteria.base import paired
from designs.engines.bracket import Iterate
from designs.linalg import factorised, inverse_root, square_root, squared_norms

_LARGEST_CLARABEL_BLOCK = 36  # its cost grows as the sixth power of the semidefinite block


def attempts(
    arms: Floats, directions: Floats, tol: float, start: Floats
) -> Iterator[tuple[str, Iterate]]:
    """Solve on a working set whose arms span, by one form and solver after another.

    The cheapest comes first, and the caller stops at one whose certificate is good enough.
    ``start`` is a rough design, used only to choose well-scaled coordinates.
    """
    n, rank = arms.shape
    reference = 0.8 * start / start.sum() + 0.2 / n
    root = inverse_root(arms, reference)
    arms, directions = arms @ root, directions @ root
    directions = directions / np.sqrt(squared_norms(directions).max())

    block = rank + min(rank, len(directions))
    solvers = ["CLARABEL", "SCS"] if block <= _LARGEST_CLARABEL_BLOCK else ["SCS", "CLARABEL"]
    forms = [(_semidefinite, solver) for solver in solvers]
    cones_are_cheaper = n * len(directions) <= min(block**2, 40 * block)
    forms.insert(0 if cones_are_cheaper else 1, (_second_order, "CLARABEL"))
    if n == rank:
        forms.insert(0, (_independent_arms, "CLARABEL"))

    for form, solver in forms:
        try:
            found = form(arms, directions, _options(solver, tol))
        except cp.SolverError:
            continue
        # Tiny weights matter and a solver may return them as zero or below.
        weights = np.maximum(found.weights, 0)
        weights = weights / weights.sum() + tol / 20 / n
        weights /= weights.sum()
        yield solver.lower(), Iterate(weights, found.multipliers, found.vectors @ root.T)


def _semidefinite(arms: Floats, directions: Floats, options: dict[str, Any]) -> Iterate:
    """With Y = U Bᵀ: minimise t subject to [[A(λ), B], [Bᵀ, Q]] ⪰ 0 and u_jᵀ Q u_j ≤ t.

    Taking B from the SVD of the directions keeps Q bounded when the optimal A is singular.
    """
    n, rank = arms.shape
    left, loadings = factorised(directions)
    size = rank + left.shape[1]

    # The block matrix is written as one linear map of λ and Q's upper triangle, which CVXPY
    # compiles several times faster than a `bmat` of expressions.
    row, column = np.triu_indices(left.shape[1])
    of_weights = np.zeros((size, size, n))
    of_weights[:rank, :rank] = arms.T[:, None] * arms.T
    entries = np.arange(len(row))
    places = np.r_[(rank + row) * size + rank + column, (rank + column) * size + rank + row]
    of_triangle = sparse.csc_array(
        (np.ones(len(places)), (places, np.r_[entries, entries])), shape=(size**2, len(row))
    )
    constant = np.zeros((size, size))
    constant[:rank, rank:], constant[rank:, :rank] = loadings.T, loadings

    weights, triangle, worst = cp.Variable(n, nonneg=True), cp.Variable(len(row)), cp.Variable()
    flat = of_weights.reshape(-1, n) @ weights + of_triangle @ triangle + constant.ravel()
    schur = cp.PSD(cp.reshape(flat, (size, size), order="F"))
    variances = (2 * left[:, row] * left[:, column]) @ triangle <= worst
    _minimise(worst, [schur, variances, cp.sum(weights) == 1], options)

    dual_root = square_root(np.asarray(schur.dual_value)[:rank, :rank])
    witness = paired(directions, np.atleast_1d(variances.dual_value), dual_root)
    return Iterate(np.asarray(weights.value), witness.multipliers, witness.vectors)


def _second_order(arms: Floats, directions: Floats, options: dict[str, Any]) -> Iterate:
    """Minimise t subject to XᵀH = Yᵀ and Σ_i H_ij²/λ_i ≤ t: each y_j as a mix of the arms."""
    n, m = len(arms), len(directions)
    weights, worst = cp.Variable(n), cp.Variable()
    mix, cost = cp.Variable((n, m)), cp.Variable((n, m))
    repeated = sparse.vstack([sparse.eye_array(n)] * m) @ weights
    unbiased = arms.T @ mix == directions.T
    variances = cp.sum(cost, axis=0) <= worst
    cones = _rotated_cones(cp.vec(mix, order="F"), cp.vec(cost, order="F"), repeated)
    _minimise(worst, [unbiased, variances, cones, cp.sum(weights) == 1], options)
    multipliers = _on_simplex(variances.dual_value)
    vectors = -np.asarray(unbiased.dual_value).T / multipliers[:, None]
    return Iterate(np.asarray(weights.value), multipliers, vectors)


def _independent_arms(arms: Floats, directions: Floats, options: dict[str, Any]) -> Iterate:
    """The second-order form when H is fixed: minimise t subject to Σ_i H_ij²/λ_i ≤ t."""
    inverse = np.linalg.inv(arms)
    mix = directions @ inverse
    size = np.abs(mix).max(axis=0) + 1e-12  # λ_i is about proportional to it
    size /= size.sum()
    relative, reciprocal, worst = cp.Variable(len(arms)), cp.Variable(len(arms)), cp.Variable()
    variances = (mix**2 / size) @ reciprocal <= worst
    cones = _rotated_cones(np.ones(len(arms)), relative, reciprocal)
    _minimise(worst, [variances, cones, size @ relative == 1], options)
    multipliers = _on_simplex(variances.dual_value)
    best_response = np.sqrt(multipliers @ mix**2) + 1e-300
    return Iterate(size * relative.value, multipliers, (mix / best_response) @ inverse.T)


def _rotated_cones(top: Any, first: cp.Expression, second: cp.Expression) -> cp.Constraint:
    """top² ≤ first·second, entry by entry."""
    return cp.SOC(first + second, cp.vstack([2 * top, first - second]))


def _on_simplex(multipliers: Any) -> Floats:
    positive = np.maximum(np.atleast_1d(multipliers), 1e-30)
    return positive / positive.sum()


def _options(solver: str, tol: float) -> dict[str, Any]:
    accuracy = max(tol / 200, 1e-12)
    if solver == "SCS":
        return {"solver": solver, "eps_abs": accuracy, "eps_rel": accuracy, "max_iters": 20_000}
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], accuracy)
    return {"solver": solver, "max_threads": 1, **tolerances}


def _minimise(worst: cp.Variable, constraints: list[Any], options: dict[str, Any]) -> None:
    """Solve afresh. The status is not trusted either way: the certificate decides."""
    problem = cp.Problem(cp.Minimize(worst), constraints)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(warm_start=False, **options)
    value = np.asarray(problem.value, dtype=float)
    if problem.status not in cp.settings.SOLUTION_PRESENT or not np.isfinite(value):
        raise cp.SolverError(f"the solver ended with status {problem.status}")
