"""The bounds of Tan's lecture on OD-LinBAI, which is joint work with Yang."""

import math

from designs import as_count, as_positive
from theory.bounds.hypotheses import require, require_papers_noise
from theory.complexities import hardness
from theory.instance import Instance
from theory.schedules import od_linbai_phases


def od_linbai_error(instance: Instance, budget: int) -> float:
    """The chance that OD-LinBAI misses the best.

    It is at most (4K/d + 3 log2 d)·exp(−m/(32 H_2,lin)), where m is a phase's budget. The factor in
    front is recalled from Yang and Tan, not checked against their text; the lecture gives the
    exponent alone.

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    budget : int
        The samples in all.

    Returns
    -------
    float
        A bound on the probability; 1 where it says nothing.

    References
    ----------
    V. Tan, "Minimax Optimal Fixed-Budget Best Arm Identification in Linear Bandits", a lecture on
    joint work with J. Yang.

    Examples
    --------
    >>> round(od_linbai_error(Instance([[1, 0], [0, 1]], [1, 0]), 322), 3)
    0.047
    """
    require_papers_noise(instance)
    require(instance.intrinsic_dim is not None, "OD-LinBAI's bound needs linear means.")
    require(
        not instance.problem.has_separate_targets,
        "OD-LinBAI's bound needs the targets to be the arms.",
    )
    d, n_arms = max(instance.problem.rank, 1), instance.problem.n_arms
    survivors, set_aside = od_linbai_phases(d, n_arms)
    per_phase = max(as_count("budget", budget) - set_aside, 0) / len(survivors)
    factor = 4 * n_arms / d + 3 * math.log2(d)
    return min(1.0, factor * math.exp(-per_phase / (32 * hardness(instance).h2_lin)))


def minimax_error_lower(budget: int, *, h1_lin: float, dim: int) -> float:
    """The error that every method makes on some instance of bounded hardness.

    It is at least exp(−2700T/(H·log2 d))/6 on some instance with H_1,lin ≤ H, once T and H are
    large. It says nothing of a given instance.

    Parameters
    ----------
    budget : int
        The samples in all.
    h1_lin : float
        The bound H on the instances' H_1,lin.
    dim : int
        The dimension d, from 2 up.

    Returns
    -------
    float
        A probability.

    References
    ----------
    V. Tan, "Minimax Optimal Fixed-Budget Best Arm Identification in Linear Bandits", a lecture on
    joint work with J. Yang.

    Examples
    --------
    >>> round(minimax_error_lower(100, h1_lin=270_000, dim=2), 4)
    0.0613
    """
    scale = as_positive("h1_lin", h1_lin) * math.log2(as_count("dim", dim, least=2))
    return math.exp(-2700 * as_count("budget", budget) / scale) / 6


def error_exponents(instance: Instance) -> dict[str, float]:
    """The lecture's comparison: each method's error is exp(−Ω(T/value)), so smaller is better.

    Constants are left out. Peace's log² d is as printed, and may be a slip for log2 d. BayesGap has
    no entry, since its bound needs a parameter that depends on the instance.

    Parameters
    ----------
    instance : Instance
        The arms and their true means.

    Returns
    -------
    dict
        From each method's name to its value.

    References
    ----------
    V. Tan, "Minimax Optimal Fixed-Budget Best Arm Identification in Linear Bandits", a lecture on
    joint work with J. Yang.

    Examples
    --------
    >>> error_exponents(Instance([[1, 0], [0, 1], [0, 0.5], [0, 0]], [1, 0]))
    {'ODLinBAI': 2.0, 'Peace': 4.0, 'LinearExploration': 8.0, 'GSE': 4.0}
    """
    sums = hardness(instance)
    d, n_targets = min(instance.problem.rank, len(instance.gaps)), len(instance.gaps)
    require(d >= 2, f"The exponents need arms of rank 2 or more, not {d}.")
    smallest = (instance.min_gap / instance.noise_unit) ** 2
    return {
        "ODLinBAI": sums.h2_lin * math.log2(d),
        "Peace": sums.h2 * math.log2(d) ** 2,
        "LinearExploration": sums.h2 * math.log2(n_targets),
        "GSE": d / smallest * math.log2(n_targets) if smallest else math.inf,
    }
