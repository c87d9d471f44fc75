"""How hard an instance is. Every quantity but ι counts samples, whatever the reward's unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from designs import Design, Floats, as_count, as_positive, xy_design
from designs.solve import solve_minimax, with_directions
from theory.instance import Instance, linear_problem, require_instance
from theory.problem import Problem

SMALLEST_GAP = 1e-100  # noise units, so that ρ* fits in floating point


class TieError(ValueError):
    """Several targets share the best mean, so no number of samples finds the one best."""


def rho_star(
    instance: Instance,
    d: int | None = None,
    *,
    eps: float = 0.0,
    solver: str = "auto",
    tol: float = 1e-6,
) -> Design:
    """ρ*_d(ε), which sets the samples needed to tell the best target from the rest (Eq. 1).

        min over λ   max over z ≠ z*   σ² ‖ψ_d(z*) − ψ_d(z)‖²_{A_d(λ)⁻¹} / max(Δ_z, ε)²

    ψ_d keeps the first ``d`` features (by default all). It is a scale of difficulty, not a budget.
    With one sd per arm, A weighs each arm by its precision. With a family, the model is taken to
    first order around the true rates.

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
        If ``eps`` is 0 and the best target is not unique.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Eq. 1.

    Examples
    --------
    >>> round(rho_star(Instance(np.eye(2), [1, 0])).value, 4)
    4.0
    """
    return design_for_gaps(instance, d, true_gaps(instance, eps), solver, tol)


def iota_star(
    instance: Instance, d: int | None = None, *, solver: str = "auto", tol: float = 1e-6
) -> Design:
    """ι*_d: `rho_star` without the gaps, so the geometry alone (Eq. 2).

    Parameters
    ----------
    instance : Instance
    d : int, optional
        The leading features to use; by default all.
    solver, tol
        As in `minimax_design`.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Eq. 2.

    Examples
    --------
    >>> round(iota_star(Instance(np.eye(2), [0.1, 0])).value, 4)
    4.0
    """
    return design_for_gaps(instance, d, unit_gaps(instance), solver, tol)


def iota_xy(
    problem: Problem | Instance,
    d: int | None = None,
    *,
    subset: Sequence[int] | np.ndarray | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
) -> Design:
    """ι(Y(ψ_d S)): the XY value for the targets with indices ``subset`` (by default all).

    Parameters
    ----------
    problem : Problem or Instance
    d : int, optional
        The leading features to use; by default all.
    subset : array_like of int, optional
    solver, tol
        As in `minimax_design`.

    Examples
    --------
    >>> import linbai as lb
    >>> round(iota_xy(lb.Problem(np.eye(5)), subset=[0, 1, 2]).value, 4)
    6.0
    """
    problem = linear_problem(problem) if isinstance(problem, Instance) else problem
    d = checked_dim(d, problem.dim)
    targets = problem.targets[:, :d]
    if subset is not None:
        last = len(targets) - 1
        targets = targets[[as_count("each index in subset", i, least=0, most=last) for i in subset]]
    if len(targets) == 1:  # its only difference is zero
        targets = targets[[0, 0]]
    return xy_design(problem.weighted_arms[:, :d], targets, solver=solver, tol=tol)


@dataclass(frozen=True)
class Hardness:
    """The gap sums of Yang and Tan, with Δ_1 = Δ_2 ≤ Δ_3 ≤ … in units of the noise.

    ``h1`` = Σ Δ_i⁻² and ``h2`` = max i·Δ_i⁻² run over all targets. The ``_lin`` versions stop at
    the rank of the arms. All are infinite when the best target is tied.
    """

    h1_lin: float
    h2_lin: float
    h1: float
    h2: float


def hardness(instance: Instance) -> Hardness:
    """H_1,lin, H_2,lin, H_1 and H_2.

    Parameters
    ----------
    instance : Instance

    References
    ----------
    V. Tan, "Minimax Optimal Fixed-Budget Best Arm Identification in Linear Bandits", a lecture on
    joint work with J. Yang.

    Examples
    --------
    >>> hardness(Instance(np.eye(3), [1, 0.5, 0]))
    Hardness(h1_lin=9.0, h2_lin=8.0, h1=9.0, h2=8.0)
    """
    if require_instance(instance).min_gap < SMALLEST_GAP * instance.noise_unit:
        return Hardness(math.inf, math.inf, math.inf, math.inf)
    terms = (instance.noise_unit / np.maximum(np.sort(instance.gaps), instance.min_gap)) ** 2
    ranked = terms * np.arange(1, len(terms) + 1)
    d = max(instance.problem.rank, 1)
    sums = (terms[:d].sum(), ranked[:d].max(), terms.sum(), ranked.max())
    return Hardness(*map(float, sums))


def near_best(instance: Instance, k: int) -> np.ndarray:
    """S_k: the targets with a gap below 4·2⁻ᵏ noise units, and all of them for k = 1."""
    return np.flatnonzero((instance.gaps < 4 * 2.0**-k * instance.noise_unit) | (k == 1))


def rounding_samples(d: int, zeta: float) -> float:
    """r_d(ζ): the samples from which rounding in d dimensions costs at most a factor 1 + ζ."""
    return (d * d + d + 2) / zeta


def true_gaps(instance: Instance, eps: float) -> Floats:
    """The gaps of ρ*(ε)."""
    gaps = require_instance(instance).gaps
    if as_positive("eps", eps, or_zero=True) == 0 and instance.min_gap == 0:
        tied = [instance.labels[index] for index in np.flatnonzero(gaps == 0)]
        more = f" and {len(tied) - 5} more" if len(tied) > 5 else ""
        raise TieError(
            f"There is a tie for best between {'; '.join(tied[:5])}{more}, so ρ* is infinite. "
            "Give eps > 0 to accept any target within eps of the best."
        )
    return np.maximum(gaps, eps)


def unit_gaps(instance: Instance) -> Floats:
    """The gaps of ι*."""
    return np.full(len(require_instance(instance).gaps), instance.noise_unit)


def design_for_gaps(
    instance: Instance,
    d: int | None,
    gaps: Floats,
    solver: str,
    tol: float,
    larger: Design | None = None,
) -> Design:
    """The design for `gap_directions`. ``larger`` is that for a larger d, and may save a search."""
    d = checked_dim(d, instance.dim)
    arms, directions = linear_problem(instance).weighted_arms, gap_directions(instance, d, gaps)
    return solve_minimax(*with_directions(arms[:, :d], directions), solver, tol, larger)


def gap_directions(instance: Instance, d: int, gaps: Floats) -> Floats:
    """σ·ψ_d(z* − z)/gap_z, over z ≠ z*."""
    rivals = np.arange(len(gaps)) != instance.best
    if gaps[rivals].min() < SMALLEST_GAP * instance.noise_unit:
        raise TieError(
            f"A gap of {gaps[rivals].min():g} is too small beside the noise sd of "
            f"{instance.noise_unit:g} to compute with, so it counts as a tie. Give a larger eps."
        )
    problem = linear_problem(instance)
    differences = problem.targets[instance.best, :d] - problem.targets[rivals, :d]
    return differences * (instance.noise_unit / gaps[rivals, None])


def checked_dim(d: int | None, dim: int) -> int:
    """A count of leading columns, where None means all of them."""
    return dim if d is None else as_count("d", d, most=dim)
