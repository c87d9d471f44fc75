"""The CVXPY engine for any criterion on any region."""

import warnings

import cvxpy as cp
import numpy as np

from designs.checks import Floats
from designs.cones.base import Dual
from designs.engines.subproblem import Subproblem
from designs.linalg import square_root

# Clarabel stalls now and then, and seldom under two of these.
_SETTINGS: tuple[dict[str, float], ...] = (
    {},
    {"equilibrate_enable": False, "max_step_fraction": 0.9},
    {"static_regularization_constant": 1e-11, "max_step_fraction": 0.8},
)


def solve(part: Subproblem, tol: float, attempt: int) -> tuple[Floats, Dual] | None:
    """Shares and a dual point, whatever the solver's status; None if it gave none."""
    (n, rank), equal, capped = part.arms.shape, part.equalities, part.capped
    relative = cp.Variable(n, nonneg=True)
    unit = part.start / part.start.max()
    shares = cp.multiply(unit, relative)
    products = (part.arms.T[:, None] * part.arms.T).reshape(-1, n)
    information = cp.reshape(products @ shares, (rank, rank), order="F") + part.base.T @ part.base
    objective, holder, variances = part.criterion.expression(information, part.rows)
    constraints = [holder, part.matrix[:equal] @ shares == part.limits[:equal]]
    if variances is not None:
        constraints.append(variances)
    if len(capped):
        constraints.append(relative[capped] <= (part.caps / unit)[capped])
    if len(part.limits) > equal:
        constraints.append(part.matrix[equal:] @ shares <= part.limits[equal:])

    accuracy = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], max(tol / 500, 1e-13))
    settings = accuracy | _SETTINGS[attempt % len(_SETTINGS)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate|geo_mean is being approx")
        try:
            problem = cp.Problem(cp.Minimize(objective), constraints)
            problem.solve(solver="CLARABEL", max_threads=1, accept_unknown=True, **settings)
        except cp.SolverError:
            return None
    if shares.value is None or not np.isfinite(shares.value).all():
        return None
    root = square_root(np.asarray(holder.dual_value)[-rank:, -rank:])
    multipliers = np.zeros(0) if variances is None else np.atleast_1d(variances.dual_value)
    return np.asarray(shares.value), Dual(root, multipliers)
