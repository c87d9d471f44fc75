"""How far the means are from a linear model in d features, and what that costs (Section 6)."""

from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import count

import numpy as np
import scipy

from designs import CertificationError, Design, Floats, as_positive, numerics, read_only, xy_at_most
from designs.interval import Bracketed, Interval
from designs.proof_checker import Proof
from designs.statement import Statement
from designs.unrounded import stacked
from designs.watching import watchable
from designs.whitening import whiten
from theory.complexities import (
    Complexity,
    TieError,
    against_best,
    checked_dim,
    near_best,
    rho_program,
    solve,
)
from theory.gaps import gaps_behind
from theory.instance import Instance, require_instance, require_linear_means
from theory.statements import stated


@dataclass(frozen=True, eq=False)
class ChebyshevFit(Bracketed):
    """The linear fit with the smallest worst error, with ``lower_bound <= γ̃(d) <= value``.

    Attributes
    ----------
    theta : ndarray, shape (d,)
        The paper's θ^d. It need not be unique; this is the vertex that HiGHS returns.
    value : float
        The largest error of ``theta`` over arms and targets, in the reward's units.
    lower_bound : float
    """

    theta: Floats
    value: float
    lower_bound: float
    _witness: Floats = field(kw_only=True, repr=False)  # orthogonal to the features
    _statement: Statement = field(kw_only=True, repr=False)

    @property
    def interval(self) -> Interval:
        """The bracket on γ̃(d)."""
        return Interval(self.lower_bound, self.value)

    def prove(self) -> Proof:
        """Rational bounds on γ̃(d), as `Design.prove` gives for a design.

        Examples
        --------
        >>> bent = Instance.from_means([[1, -1], [1, 0], [1, 1]], [0, 1, 0])
        >>> misspecification(bent).prove()
        Proved: misspecification (3 arms, d = 2) is exactly 1/2.
        """
        from designs.proofs.fits import prove_fit

        return prove_fit(self._statement, self.theta, self._witness)

    def __float__(self) -> float:
        return float(self.value)


@watchable
def misspecification(instance: Instance, d: int | None = None) -> ChebyshevFit:
    """γ̃(d) = min over θ of the largest |h(x) − θ·ψ_d(x)| over arms and targets (Eq. 5).

    Parameters
    ----------
    instance : Instance
    d : int, optional
        The leading features to use; by default all.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Eq. 5.

    Examples
    --------
    >>> bent = Instance.from_means([[1, -1], [1, 0], [1, 1]], [0, 1, 0])
    >>> round(misspecification(bent).value, 9)
    0.5
    """
    return _chebyshev_fit(require_instance(instance), checked_dim(d, instance.dim))


def gamma(instance: Instance, d: int | None = None, *, zeta: float = 1.0) -> float:
    """γ(d): how close to the best an elimination method is sure to get with d features.

    It is 2σ·2⁻ⁿ for the largest n ≥ 0 such that, for k = 1, …, n,

        (2 + √((1 + ζ) ι(Y(ψ_d S_k)))) γ̃(d)/σ ≤ 2⁻ᵏ/2,

    and 0 where γ̃(d) = 0. It is not monotone in d. The value 2σ means that even k = 1 fails.

    Parameters
    ----------
    instance : Instance
    d : int, optional
        The leading features to use; by default all.
    zeta : float
        The loss allowed to rounding, up to 1.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Proposition 5.

    Examples
    --------
    >>> gamma(Instance(np.eye(2), [1, 0]), 2)
    0.0
    """
    level = misspecification(instance, d).value / instance.noise_unit
    if level == 0:
        return 0.0
    d, zeta = checked_dim(d, instance.dim), as_positive("zeta", zeta)
    for k in count(1):
        room = 2.0**-k / 2 / level - 2
        survivors = instance.targets[near_best(instance, k), :d]
        if room < -1e-9 or (
            len(survivors) > 1
            and not xy_at_most(instance.arms[:, :d], survivors, room**2 / (1 + zeta))
        ):
            break
    return 4 * 2.0**-k * instance.noise_unit


def sufficient_dim(instance: Instance, eps: float, *, zeta: float = 1.0) -> int | None:
    """d*(ε): the smallest nested model from which on γ(d) ≤ ε; None if even the largest fails.

    A model that fails k = 1 proves nothing, so it counts only when every gap is at most ε.

    Parameters
    ----------
    instance : Instance
    eps : float
        The shortfall that counts as correct.
    zeta : float
        The loss allowed to rounding, up to 1.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Theorem 5.

    Examples
    --------
    >>> sufficient_dim(Instance(np.eye(3), [0, 1, 0]), 0.1)
    2
    """
    eps, smallest = as_positive("eps", eps, or_zero=True), None
    for d in reversed(require_instance(instance).dims):
        reach = gamma(instance, d, zeta=zeta)
        if reach > eps or (reach == 2 * instance.noise_unit and instance.gaps.max() > eps):
            break
        smallest = d
    return smallest


def rho_tilde(
    instance: Instance,
    d: int | None = None,
    *,
    eps: float = 0.0,
    solver: str = "auto",
    tol: float = 1e-6,
) -> Design:
    """ρ̃*_d(ε): `rho_star` with the gaps of the fit θ^d in place of the true gaps.

    Parameters
    ----------
    instance : Instance
    d : int, optional
        The leading features to use; by default all.
    eps : float
        Smaller gaps count as this, in the reward's units.
    solver, tol
        As in `minimax_design`.

    Raises
    ------
    TieError
        If ``eps`` is 0 and the fit does not put the true best strictly first.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Proposition 4.

    Examples
    --------
    >>> round(rho_tilde(Instance(np.eye(2), [1, 0])).value, 4)  # an exact fit leaves ρ*
    4.0
    """
    return solve(fitted_program(instance, d, eps), solver, tol)


def fitted_program(instance: Instance, d: int | None, eps: float) -> Complexity:
    """That of ρ̃*_d(ε)."""
    fit, eps = misspecification(instance, d), as_positive("eps", eps, or_zero=True)
    if fit.value == 0:
        return rho_program(instance, d, eps)
    gaps = gaps_behind(instance.targets[:, : len(fit.theta)], fit.theta, instance.best)
    gaps = np.maximum(gaps, eps) if eps else np.where(gaps < 1e-9 * fit.value, 0, gaps)
    if np.count_nonzero(gaps == 0) > 1:
        raise TieError(
            f"The best fit with {len(fit.theta)} features does not put "
            f"{instance.labels[instance.best]} strictly first, so ρ̃* is infinite. Give eps > 0."
        )
    return against_best("rho_tilde", instance, d, gaps, eps=eps, fit=fit.theta)


@lru_cache(maxsize=16)
@numerics()
def _chebyshev_fit(instance: Instance, d: int) -> ChebyshevFit:
    points, means = require_linear_means(instance).points()
    whitening = whiten(points[:, :d])
    white = whitening.apply(points[:, :d])
    coefficients = np.linalg.lstsq(white, means)[0]
    residual = means - white @ coefficients
    fit = partial(ChebyshevFit, _statement=_statement(instance, d))
    if instance.is_linear(d) or not residual.any():
        return fit(read_only(whitening.restore(coefficients)), 0.0, 0.0, _witness=0 * residual)

    # The dual: maximise v·h subject to Xᵀv = 0 and ‖v‖₁ ≤ 1. Its multipliers are the fit.
    scale, root = np.abs(residual).max(), np.sqrt(len(white))
    signed = np.vstack([white, -white]) * root
    solution = scipy.optimize.linprog(
        -np.r_[residual, -residual] / scale,
        A_eq=np.vstack([signed.T, np.ones(len(signed))]),
        b_eq=np.r_[np.zeros(whitening.rank), 1],
        options={"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9},
    )
    if solution.x is None:
        raise CertificationError(f"The linear program for γ̃({d}) failed: {solution.message}")
    correction = -solution.eqlin.marginals[:-1] * scale * root
    value = float(np.abs(residual - white @ correction).max())
    witness = solution.x[: len(white)] - solution.x[len(white) :]
    witness -= white @ np.linalg.lstsq(white, witness)[0]
    lower = min(float(witness @ residual / np.abs(witness).sum()), value)
    if not value <= lower * (1 + 1e-6) + instance.rounding:
        raise CertificationError(f"γ̃({d}) is only known to lie from {lower:g} to {value:g}.")
    theta = read_only(whitening.restore(coefficients + correction))
    return fit(
        theta, value + instance.rounding, max(lower - instance.rounding, 0.0), _witness=witness
    )


def _statement(instance: Instance, d: int) -> Statement:
    """Its means are those of the arms, and then of any separate targets."""
    statement = stated("misspecification", instance, d, noise_sd=None)
    if instance.theta is not None:
        return statement
    parts = [instance.means, *[instance.target_means] * instance.problem.has_separate_targets]
    means = stacked([part[:, None] for part in parts])[:, 0]
    return replace(statement, instance={**statement.instance, "means": means})
