"""The CVXPY engine for any criterion on any region."""

import warnings

import cvxpy as cp
import numpy as np

from designs.checks import Floats
from designs.cones.base import Dual, square_root
from designs.engines.piece import Piece

# Clarabel stalls now and then, and seldom under two of these.
_SETTINGS: tuple[dict[str, float], ...] = (
    {},
    {"equilibrate_enable": False, "max_step_fraction": 0.9},
    {"static_regularization_constant": 1e-11, "max_step_fraction": 0.8},
)


def solve(piece: Piece, tol: float, attempt: int) -> tuple[Floats, Dual] | None:
    """Shares and a dual point, whatever the solver's status; None if it gave none."""
    (n, rank), equal, capped = piece.arms.shape, piece.equalities, piece.capped
    relative = cp.Variable(n, nonneg=True)
    unit = piece.start / piece.start.max()
    shares = cp.multiply(unit, relative)
    products = (piece.arms.T[:, None] * piece.arms.T).reshape(-1, n)
    information = cp.reshape(products @ shares, (rank, rank), order="F") + piece.base.T @ piece.base
    objective, holder, variances = piece.criterion.expression(information, piece.rows)
    constraints = [holder, piece.matrix[:equal] @ shares == piece.limits[:equal]]
    constraints += [variances] * (variances is not None)
    if len(capped):
        constraints.append(relative[capped] <= (piece.caps / unit)[capped])
    if len(piece.limits) > equal:
        constraints.append(piece.matrix[equal:] @ shares <= piece.limits[equal:])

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
