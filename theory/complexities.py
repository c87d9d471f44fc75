"""How hard an instance is. Every quantity but ι counts samples, whatever the reward's unit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from designs import Design, Floats, as_count, as_positive
from designs.directions import Contrasts, Directions, Pairs
from designs.solve import solve_minimax
from designs.statement import Statement
from designs.unrounded import Rounded, fractions
from designs.watching import watchable
from theory.gaps import against
from theory.instance import Instance, linear_problem, linear_terms, require_instance
from theory.problem import Problem, unequal_scales
from theory.statements import stated

SMALLEST_GAP = 1e-100  # noise units, so that ρ* fits in floating point


class TieError(ValueError):
    """Several targets share the best mean, so no number of samples finds the one best."""


class Complexity(NamedTuple):
    """A quantity's program: the directions, which are in the problem's leading features."""

    statement: Statement
    problem: Problem
    directions: Directions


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
    return solve(rho_program(instance, d, eps), solver, tol)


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
    return solve(iota_program(instance, d), solver, tol)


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
    linear = linear_problem(problem) if isinstance(problem, Instance) else problem
    d, last, kept = checked_dim(d, linear.dim), linear.n_targets - 1, None
    if subset is not None:
        kept = np.unique([as_count("each index in subset", i, least=0, most=last) for i in subset])
        kept = kept.astype(np.int64).repeat(2 if len(kept) == 1 else 1)  # one has a zero difference
    has_family = isinstance(problem, Instance) and problem.problem.family
    statement = stated("iota_xy", problem if has_family else linear, d, subset=kept)
    return solve(Complexity(statement, linear, Pairs.of(linear.targets[:, :d], kept)), solver, tol)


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


@watchable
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
    return Hardness(*map(float, _gap_sums(instance, instance.gaps, instance.noise_unit)))


def exact_hardness(instance: Instance) -> Hardness:
    """`hardness`, worked out in rationals, which its floats remember."""
    if not math.isfinite((rough := hardness(instance)).h1):
        return rough
    points, theta = map(fractions, linear_terms(instance))
    gaps, unit = (means := points @ theta).max() - means, fractions(instance.noise_sd).max()
    return Hardness(*map(Rounded, _gap_sums(instance, gaps, unit)))


def _gap_sums(instance: Instance, gaps: np.ndarray, unit: Any) -> tuple[Any, ...]:
    ordered, d = np.sort(gaps), max(instance.problem.rank, 1)
    terms = (unit / np.maximum(ordered, ordered[1])) ** 2
    ranked = terms * np.arange(1, len(terms) + 1)
    return terms[:d].sum(), ranked[:d].max(), terms.sum(), ranked.max()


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


def rho_program(instance: Instance, d: int | None, eps: float) -> Complexity:
    """That of ρ*_d(ε)."""
    gaps = true_gaps(instance, eps)
    return against_best("rho_star", instance, d, gaps, eps=as_positive("eps", eps, or_zero=True))


def iota_program(instance: Instance, d: int | None) -> Complexity:
    """That of ι*_d."""
    ones = np.full(len(require_instance(instance).gaps), instance.noise_unit)
    return against_best("iota_star", instance, d, ones)


def against_best(
    quantity: str, instance: Instance, d: int | None, gaps: Floats, **stating: Any
) -> Complexity:
    """The program whose directions are σ·ψ_d(z* − z)/gap_z, over z ≠ z*."""
    d, rivals = checked_dim(d, instance.dim), np.delete(np.arange(len(gaps)), instance.best)
    if gaps[rivals].min() < SMALLEST_GAP * instance.noise_unit:
        raise TieError(
            f"A gap of {gaps[rivals].min():g} is too small beside the noise sd of "
            f"{instance.noise_unit:g} to compute with, so it counts as a tie. Give a larger eps."
        )
    problem, members = linear_problem(instance), against(instance.best, rivals)
    directions = Contrasts.of(problem.targets[:, :d], members, instance.noise_unit / gaps[rivals])
    return Complexity(stated(quantity, instance, d, **stating), problem, directions)


def solve(program: Complexity, solver: str, tol: float, larger: Design | None = None) -> Design:
    """Its certified design. ``larger`` is that for a larger d, and may save a search."""
    statement, problem, directions = program
    arms, scales = problem.arms[:, : directions.rows.shape[1]], unequal_scales(problem)
    return solve_minimax(statement, arms, directions, solver, tol, scales=scales, near=larger)


def checked_dim(d: int | None, dim: int) -> int:
    """A count of leading columns, where None means all of them."""
    return dim if d is None else as_count("d", d, most=dim)
