"""The library's quantities against their definitions.

An inequality with room to spare would pass a quantity that is simply wrong, so the exact checks
first confirm what they are about to compare.
"""

import math
from contextlib import suppress

import numpy as np
import scipy

from designs import Design, Floats, Ints
from theory.claims.claim import confirm
from theory.claims.reference import ReferenceModel, TooCloseToCallError
from theory.complexities import Hardness
from theory.instance import Instance
from theory.misspecification import ChebyshevFit

_AGREEMENT = 1e-4  # relative; a hundred times the solvers' tolerance
_MOST_PAIRED = 2000  # targets


def confirm_against_best(
    name: str, design: Design, instance: Instance, d: int, gaps: Floats
) -> None:
    """The value must be what the weights achieve on σ·ψ_d(z* − z)/gap, over z ≠ z*."""
    rivals = np.arange(len(gaps)) != instance.best
    leads = instance.targets[instance.best, :d] - instance.targets[rivals, :d]
    with suppress(TooCloseToCallError):
        model = ReferenceModel.of(
            instance.arms[:, :d], leads * instance.noise_unit / gaps[rivals, None]
        )
        own = model.estimator(design.weights)
        _agree(f"{name} at d = {d}", design.value, own.worst_row() if own else math.inf)


def confirm_pairs(design: Design, arms: Floats, targets: Floats) -> None:
    """The value must be what the weights achieve on the worst pair."""
    if len(targets) <= _MOST_PAIRED:
        with suppress(TooCloseToCallError):
            own = ReferenceModel.of(arms, targets - targets[0]).estimator(design.weights)
            _agree("the XY value", design.value, own.worst_pair() if own else math.inf)


def confirm_runs(name: str, counts: Ints, n: int) -> None:
    """A rounding must be of whole runs, and spend just what it was given."""
    confirm(
        bool((counts >= 0).all() and (counts % 1 == 0).all() and counts.sum() == n),
        f"{name} was given {n:,} runs and returned {counts.sum():,}, of which the fewest on an arm "
        f"is {counts.min():,}.",
    )


def confirm_chebyshev(fit: ChebyshevFit, instance: Instance, d: int) -> None:
    """θ^d must achieve γ̃(d), which must solve Eq. 5 as it is printed."""
    points, means = instance.points()
    rounding = 1e-9 * float((np.abs(points[:, :d]) @ np.abs(fit.theta) + np.abs(means)).max())
    _agree(f"γ̃({d})", fit.value, np.abs(means - points[:, :d] @ fit.theta).max(), rounding)
    with suppress(TooCloseToCallError):
        basis = ReferenceModel.of(points[:, :d], points[:, :d]).arms
        residual, ones = means - basis @ (basis.T @ means), np.ones((len(means), 1))
        if (scale := np.abs(residual).max()) > rounding:
            least = scipy.optimize.linprog(
                np.eye(basis.shape[1] + 1)[-1],
                np.block([[basis, -ones], [-basis, -ones]]),
                np.r_[residual, -residual] / scale,
                bounds=(None, None),
            )
            if least.success:
                _agree(f"γ̃({d})", fit.value, least.fun * scale, rounding)


def confirm_hardness(sums: Hardness, instance: Instance) -> None:
    """Each sum and maximum, term by term."""
    _, *gaps = sorted((instance.gaps / instance.noise_unit).tolist())
    gaps, rank = [gaps[0], *gaps], max(instance.problem.rank, 1)
    if math.isfinite(sums.h1):
        for name, h1, h2, own in [
            (",lin", sums.h1_lin, sums.h2_lin, gaps[:rank]),
            ("", sums.h1, sums.h2, gaps),
        ]:
            _agree(f"H1{name}", h1, sum(gap**-2 for gap in own))
            _agree(f"H2{name}", h2, max(i * gap**-2 for i, gap in enumerate(own, start=1)))


def _agree(name: str, stated: float, due: float, rounding: float = 0.0) -> None:
    confirm(
        math.isclose(stated, due, rel_tol=_AGREEMENT, abs_tol=rounding),
        f"{name} is given as {stated:.6g}, where its definition gives {due:.6g}.",
    )
