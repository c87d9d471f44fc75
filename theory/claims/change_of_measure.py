"""The change-of-measure program behind Theorem 1, solved without the design code.

τ* = min Σ t_i   subject to   Σ t_i·KL_i(θ*, θ) ≥ L for every θ with another answer
"""

import warnings
from collections.abc import Iterable

import cvxpy as cp
import numpy as np
import scipy
from scipy.linalg import orth

from designs import CertificationError, Floats, Interval
from theory.instance import Instance

Swap = tuple[Floats, float]  # a row y, and how far y·θ must fall to change the answer


def change_of_measure(instance: Instance, swaps: Iterable[Swap] | None = None) -> Interval:
    """A bracket on τ*/L. The answer changes with any of ``swaps``: by default, a rival's lead.

    Each such half-space of alternatives is dualised into one matrix inequality. The upper end is
    a feasible t. The lower end is the linear program over finitely many explicit alternatives.
    """
    scale = np.abs(instance.arms).max(axis=0) + ~instance.arms.any(axis=0)
    arms = orth(instance.arms / scale, rcond=1e-12)
    if swaps is None:
        rivals = instance.gaps > 0
        leads = instance.targets[instance.best] - instance.targets[rivals]
        swaps = zip(leads, instance.gaps[rivals], strict=True)
    differences, gaps = map(np.array, zip(*swaps, strict=True))
    # A shift s of θ, in units of the noise, makes swap j exactly when s·normals[j] ≥ 1.
    normals = differences / scale @ np.linalg.lstsq(instance.arms / scale, arms, rcond=1e-12)[0]
    normals *= instance.noise_unit / gaps[:, None]
    unit = np.linalg.norm(normals, axis=1).max()
    normals /= unit

    n, rank = arms.shape
    padded, corner = np.c_[arms, np.zeros(n)], np.eye(rank + 1)[-1]
    times, multipliers = cp.Variable(n, nonneg=True), cp.Variable(len(normals))
    information = padded.T @ cp.diag(times) @ padded
    blocks = []
    for j, normal in enumerate(np.c_[normals, np.ones(len(normals))]):
        border = np.outer(normal, corner) + np.outer(corner, normal)
        blocks.append(information + multipliers[j] * border - 2 * np.outer(corner, corner) >> 0)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            cp.Problem(cp.Minimize(cp.sum(times)), blocks).solve(solver="CLARABEL")
    except cp.SolverError as error:
        raise CertificationError(str(error)) from None
    if times.value is None:
        raise CertificationError("The change-of-measure program was not solved.")

    solved = np.asarray(times.value, dtype=float)
    found = np.maximum(solved, 0) + 1e-8 * solved.sum()
    closest = np.linalg.solve((arms.T * found) @ arms, normals.T).T
    shifts = np.vstack([closest, [np.asarray(block.dual_value)[-1, :-1] for block in blocks]])
    reach = np.einsum("ij,ij->i", shifts, np.vstack([normals, normals]))
    divergences = (shifts[reach != 0] / reach[reach != 0, None] @ arms.T) ** 2 / 2
    upper = found.sum() / (divergences[: len(normals)] @ found).min()
    size = divergences.max(axis=1)
    prices = -scipy.optimize.linprog(
        np.ones(n), -divergences / size[:, None], -1 / size
    ).ineqlin.marginals
    mixture = np.maximum(prices, 0) / size
    lower = mixture.sum() / (mixture @ divergences).max()
    return Interval(float(min(lower, upper)), float(upper)) * unit**2
