"""The Newton engine for any criterion on any region: Mehrotra's primal-dual method.

The criterion's cone gives the arms' scores, and how they respond to the shares. At the optimum each
score equals the prices of the rows and of the arm's cap, less a slack that is 0 on the support.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from designs.checks import Floats
from designs.cones.base import Cone, Dual, Step
from designs.engines.subproblem import Subproblem
from designs.linalg import damped_cholesky, quick_inverse_root, squared_norms
from designs.region import SLACK, fill

_MAX_STEPS = 100
_PATIENCE = 8  # steps without a narrower gap, once rounding error may be the cause
_TO_BOUNDARY = (0.97, 0.85, 0.7)  # of the way, on each attempt
_LEAST_LEAD = 0.02  # complementarity stays above this share of the proven gap, or the steps jam


class _Change(NamedTuple):
    """A Newton step in each of the unknowns."""

    primal: Floats
    dual: Floats
    prices: Floats
    cone: Step


def solve(part: Subproblem, tol: float, attempt: int) -> tuple[Floats, Dual]:
    """The best shares and the best dual point met on the way to a relative gap of ``tol``."""
    path = _CentralPath(part, _TO_BOUNDARY[attempt % len(_TO_BOUNDARY)])
    shares, dual = path.shares, path.cone.dual_point()
    upper, lower, narrowest, idle = np.inf, 0.0, np.inf, 0
    with suppress(np.linalg.LinAlgError):  # the end of what double precision can do
        for _ in range(_MAX_STEPS):
            value, point = path.value(), path.cone.dual_point()
            is_feasible = np.abs(path.residual()).max() <= max(tol / 1000, SLACK)
            if upper == np.inf or (is_feasible and value < upper):
                shares, upper = path.shares, value if is_feasible else np.inf
            if (bound := path.bound(point)) > lower:
                dual, lower = point, bound
            gap = 1 - lower / upper
            idle = idle + 1 if 0.9 * narrowest < gap < 1e-4 else 0
            narrowest = min(narrowest, gap)
            if gap <= tol or idle >= _PATIENCE:
                break
            path.advance(max(0.0, 1 - lower / min(value, upper)))
    return shares, dual


class _CentralPath:
    """The iterate, which `advance` moves towards the optimum.

    ``primal`` holds the shares, their room under the caps, and the inequalities' slacks.
    """

    def __init__(self, part: Subproblem, to_boundary: float) -> None:
        self.part, self._to_boundary = part, to_boundary
        self._n, self._capped, equal = len(part.arms), part.capped, part.equalities
        self._slacks = slice(self._n + len(self._capped), None)
        target = 1 / min(self._n, len(part.rows) + part.arms.shape[1])
        self.cone: Cone = part.criterion.cone(part.arms, part.rows, target)
        slacks = np.abs(part.limits - part.matrix @ part.start)[equal:]
        slacks += 0.1 * np.abs(part.matrix[equal:]) @ part.start + 1e-12
        self.primal = np.r_[part.start, (part.caps - part.start)[self._capped], slacks]
        self.dual = target / self.primal
        self.prices = np.r_[np.zeros(equal), self.dual[self._slacks]]

    @property
    def shares(self) -> Floats:
        return self.primal[: self._n]

    def residual(self) -> Floats:
        residual = self.part.limits - self.part.matrix @ self.shares
        residual[self.part.equalities :] -= self.primal[self._slacks]
        return residual

    def value(self) -> float:
        part = self.part
        runs = np.r_[self.shares, np.ones(len(part.base))]
        root = quick_inverse_root(np.vstack([part.arms, part.base]), runs)
        return part.criterion.measure(part.rows @ root)

    def bound(self, point: Dual) -> float:
        part, prices = self.part, self.prices[1:]
        net = squared_norms(part.arms @ point.root) - prices @ part.matrix[1:]
        most = net @ fill(net, part.caps, part.limits[0])[0] + prices @ part.limits[1:]
        most += squared_norms(part.base @ point.root).sum()
        return part.criterion.lower_bound(part.rows, point).gain / most

    def advance(self, proven_gap: float) -> None:
        """Predict, correct and step."""
        newton, cone = self._linearised(), self.cone
        count, gap = len(self.primal) + cone.degree, self.primal @ self.dual + cone.gap()
        predicted = newton(0.0, None)
        reach = 1 / max(1.0, self._shrinkage(predicted))
        ahead = (self.primal + reach * predicted.primal) @ (self.dual + reach * predicted.dual)
        ahead += cone.gap(predicted.cone, reach)
        wanted = min(gap, max(gap * (ahead / gap) ** 3, _LEAST_LEAD * proven_gap))
        change = newton(wanted / count, predicted)
        shrinkage = self._shrinkage(change)
        if shrinkage > 5:  # a blocked prediction says little, so move back towards the centre
            change = newton(max(wanted, gap / 2) / count, None)
            shrinkage = self._shrinkage(change)
        length = self._to_boundary / max(self._to_boundary, shrinkage)
        self.primal = self.primal + length * change.primal
        self.dual = self.dual + length * change.dual
        self.prices = self.prices + length * change.prices
        cone.advance(change.cone, length)

    def _shrinkage(self, change: _Change) -> float:
        linear = min((change.primal / self.primal).min(), (change.dual / self.dual).min())
        return max(-float(linear), self.cone.shrinkage(change.cone))

    def _linearised(self) -> Callable[[float, _Change | None], _Change]:
        """Newton's change for each target of the products, from one factorisation."""
        n, capped, slacks, cone = self._n, self._capped, self._slacks, self.cone
        matrix, equal = self.part.matrix, self.part.equalities
        ratio = self.dual / self.primal
        barrier, give = ratio[:n].copy(), np.r_[np.zeros(equal), 1 / ratio[slacks]]
        barrier[capped] += ratio[n : slacks.start]
        solve = _bordered_solver(cone.curvature(), barrier, matrix, give)

        def newton(target: float, predicted: _Change | None) -> _Change:
            second_order = 0 if predicted is None else predicted.primal * predicted.dual
            pull = (target - second_order) / self.primal
            aim = cone.aim(target, None if predicted is None else predicted.cone)
            push = pull[:n] - self.prices @ matrix
            push[capped] -= pull[n : slacks.start]
            missed = self.residual()
            missed[equal:] -= give[equal:] * (pull[slacks] - self.dual[slacks])
            d_shares, d_prices = np.zeros(n), np.zeros(len(matrix))
            step = cone.step(aim, d_shares)
            for _ in range(1 if predicted is None else 3):  # later passes refine the first
                more_shares, more_prices = solve(
                    step.scores + push - barrier * d_shares - d_prices @ matrix,
                    missed - matrix @ d_shares + give * d_prices,
                )
                d_shares, d_prices = d_shares + more_shares, d_prices + more_prices
                step = cone.step(aim, d_shares)
            d_slacks = (self.residual() - matrix @ d_shares)[equal:]
            d_primal = np.concatenate([d_shares, -d_shares[capped], d_slacks])
            d_dual = pull - self.dual - ratio * d_primal
            d_dual[slacks] = d_prices[equal:]
            return _Change(d_primal, d_dual, d_prices, step)

        return newton


def _bordered_solver(
    curvature: Floats, barrier: Floats, matrix: Floats, give: Floats
) -> Callable[[Floats, Floats], tuple[Floats, Floats]]:
    """For [[curvature + diag(barrier), matrixᵀ], [matrix, −diag(give)]]. Overwrites the first."""
    np.fill_diagonal(curvature, curvature.diagonal() + barrier)
    factor = damped_cholesky(curvature)
    responses = lapack.dpotrs(factor, matrix.T, lower=True)[0]
    border = damped_cholesky(matrix @ responses + np.diag(give))

    def solve(top: Floats, bottom: Floats) -> tuple[Floats, Floats]:
        free = lapack.dpotrs(factor, top, lower=True)[0]
        prices = lapack.dpotrs(border, matrix @ free - bottom, lower=True)[0]
        return free - responses @ prices, prices

    return solve
