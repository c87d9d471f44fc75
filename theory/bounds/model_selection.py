"""The bounds of Zhu, Katz-Samuels and Nowak (2022), on model selection in linear bandits."""

import math
from functools import lru_cache

from scipy.special import ndtr

from designs import Design, as_count, as_positive, as_probability, xy_at_most
from theory.bounds.hypotheses import NotApplicableError, require, require_papers_noise
from theory.complexities import iota_xy, rho_star, rounding_samples
from theory.instance import Instance, require_instance
from theory.misspecification import sufficient_dim
from theory.schedules import ceil_log, floor_w


def adaptive_samples_lower(
    instance: Instance,
    delta: float,
    *,
    d: int | None = None,
    sharp: bool = False,
    tol: float = 1e-6,
) -> float:
    """The fewest samples that any method can average (Theorem 1).

    A method that is right with probability 1 − δ for every θ in the model averages at least
    ρ*·log(1/(2.4δ)) samples to find the exact best, for δ ≤ 0.15.

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    delta : float
        The probability of an error.
    d : int, optional
        The model is the first ``d`` features, in which the means must be linear. By default it is
        the smallest such, d*. Give ``instance.dim`` for a method that is not told d*.
    sharp : bool
        Double the bound, which is what the theorem's change of measure really gives.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    float
        A mean number of samples.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Theorem 1.

    Examples
    --------
    >>> from linbai import instances
    >>> hard = instances.model_selection(9, 0.1)
    >>> [round(adaptive_samples_lower(hard, 0.05, d=d)) for d in (None, 10)]
    [31, 865]
    """
    require(as_probability("delta", delta) <= 0.15, f"Theorem 1 needs delta <= 0.15, not {delta}.")
    return (1 + sharp) * _least_rho(instance, d, tol) * math.log(1 / (2.4 * delta))


def static_samples_lower(
    instance: Instance, delta: float, *, d: int | None = None, tol: float = 1e-6
) -> float:
    """The samples that are too few for any allocation fixed in advance (Theorem 2).

    With at most ½ρ*·log(1/δ) of them, least squares misses the exact best with probability at least
    δ, for δ ≤ 0.015.

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    delta : float
        The probability of an error.
    d : int, optional
        The model is the first ``d`` features, in which the means must be linear. By default it is
        the smallest such, d*. Give ``instance.dim`` for a method that is not told d*.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    float
        A number of samples.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Theorem 2.

    Examples
    --------
    >>> round(static_samples_lower(Instance([[1, 0], [0, 1]], [1, 0]), 0.01, d=2), 2)
    9.21
    """
    valid = as_probability("delta", delta) <= 0.015
    require(valid, f"Theorem 2 needs delta <= 0.015, not {delta}. See static_error_lower.")
    return _least_rho(instance, d, tol) * math.log(1 / delta) / 2


def static_error_lower(
    instance: Instance, budget: int, *, d: int | None = None, tol: float = 1e-6
) -> float:
    """The least error of any allocation fixed in advance: the sharp form of Theorem 2.

    With N samples, least squares errs with probability at least Φ(−√(N/ρ*)).

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    budget : int
        The samples in all.
    d : int, optional
        The model is the first ``d`` features, in which the means must be linear. By default it is
        the smallest such, d*. Give ``instance.dim`` for a method that is not told d*.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    float
        A probability.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Theorem 2.

    Examples
    --------
    >>> round(static_error_lower(Instance([[1, 0], [0, 1]], [1, 0]), 16, d=2), 4)
    0.0228
    """
    rho = _least_rho(instance, d, tol)
    budget = as_count("budget", budget)
    return float(ndtr(-math.sqrt(budget / rho))) if rho else 0.0


def least_selection_budget(
    instance: Instance, *, eps: float = 0.0, zeta: float = 1.0, tol: float = 1e-6
) -> float:
    """The B from which GEMS keeps to a good enough model (Lemmas 1 and 8).

    It is max(64ρ*, 4ι(Y(ψ Z))) at d* or, if ``eps`` > 0, at d*(ε). The second term matters only
    when some gap exceeds twice the noise sd.

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    eps : float
        The shortfall ε of the misspecified case, in the reward's units.
    zeta : float
        The loss ζ allowed to rounding, up to 1.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    float
        A selection budget.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Lemmas 1 and 8.

    Examples
    --------
    >>> round(least_selection_budget(Instance([[1, 0], [0, 1]], [1, 0.5])))
    1024
    """
    return _least_selection_budget(require_instance(instance), eps, zeta, tol)


def gems_b_error(
    instance: Instance,
    budget: int,
    *,
    rounds: int,
    selection_budget: float | None = None,
    eps: float = 0.0,
    zeta: float = 1.0,
    tol: float = 1e-6,
) -> float:
    """The chance that GEMS-b misses by σ·2^(1−n) or more (Lemma 2, or Lemma 9 if ``eps`` > 0).

    With K targets and without ``selection_budget``, this is the printed nK²·exp(−T/(640nρ*)), which
    holds for any B from 64ρ* to 128ρ*. With it, nK²·exp(−⌊T/n⌋/(2(1 + ζ)B)), for any B large
    enough. Lemma 9 has exponents a quarter of these, and gains nothing from rounds past log2(2σ/ε).

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    budget : int
        The samples in all.
    rounds : int
        The paper's n.
    selection_budget : float, optional
        The paper's B.
    eps : float
        The shortfall ε of the misspecified case, in the reward's units.
    zeta : float
        The loss ζ allowed to rounding, up to 1.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    float
        A bound on the probability; 1 where the lemma says nothing.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Lemmas 2 and 9.

    Examples
    --------
    >>> round(gems_b_error(Instance([[1, 0], [0, 1]], [1, 0.5]), 100_000, rounds=2), 3)
    0.061
    """
    budget, n = as_count("budget", budget), as_count("rounds", rounds)
    d, rho = _rho(instance, eps, zeta, tol)
    require(rho.value > 0, "The lemma needs a model that tells some targets apart.")
    least = least_selection_budget(instance, eps=eps, zeta=zeta, tol=tol)
    if selection_budget is None:
        require(
            least <= 128 * rho.value, "Gaps are too large for B <= 128ρ*; give selection_budget."
        )
        exponent = budget / (640 * n * rho.value)
    else:
        enough = as_positive("selection_budget", selection_budget) >= least * (1 - tol)
        require(enough, f"The lemma needs selection_budget >= {least:.6g}, not {selection_budget}.")
        exponent = budget // n / (2 * (1 + zeta) * selection_budget)
    if budget / n < rounding_samples(d, zeta) + 1:
        return 1.0
    return min(1.0, n * len(instance.gaps) ** 2 * math.exp(-exponent / (4 if eps else 1)))


def sufficient_loop(
    instance: Instance, *, eps: float = 0.0, base: int = 4, zeta: float = 1.0, tol: float = 1e-6
) -> int:
    """The first loop ℓ* whose B and n suffice (Theorem 3, or Theorem 5 if ``eps`` > 0).

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    eps : float
        The shortfall ε of the misspecified case, in the reward's units.
    base : int
        The base of the doubling.
    zeta : float
        The loss ζ allowed to rounding, up to 1.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    int
        A loop of Algorithm 2 or 7.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, proofs of Theorems 3 and 5.

    Examples
    --------
    >>> sufficient_loop(Instance([[1, 0], [0, 1]], [1, 0.4]))
    6
    """
    d, base = _rho(instance, eps, zeta, tol)[0], as_count("base", base, least=2)
    enough = max(
        least_selection_budget(instance, eps=eps, zeta=zeta, tol=tol), rounding_samples(d, zeta)
    )
    rounds = ceil_log(2 * instance.noise_unit / (eps or instance.min_gap))
    return ceil_log(enough, base) + max(1, ceil_log(rounds, base))


def adaptive_gems_samples(
    instance: Instance, delta: float, *, base: int = 4, zeta: float = 1.0, tol: float = 1e-6
) -> float:
    """The sample from which Algorithm 2 recommends the best, with probability 1 − δ (Theorem 3).

    The printed constant 1792 is unproved, so this adds up every round to the loop that suffices.

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    delta : float
        The probability of an error.
    base : int
        The base of the doubling.
    zeta : float
        The loss ζ allowed to rounding, up to 1.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    float
        A number of samples.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Theorem 3.

    Examples
    --------
    >>> f"{adaptive_gems_samples(Instance([[1, 0], [0, 1]], [1, 0.4]), 0.05):.0e}"
    '2e+06'
    """
    return _doubling_samples(instance, delta, 0.0, base, zeta, tol)


def robust_gems_samples(
    instance: Instance,
    delta: float,
    *,
    eps: float,
    base: int = 2,
    zeta: float = 1.0,
    tol: float = 1e-6,
) -> float:
    """The sample from which Algorithm 7 is within 2ε, with probability 1 − δ (Theorem 5).

    Every target must be an arm.

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    delta : float
        The probability of an error.
    eps : float
        The shortfall ε of the misspecified case, in the reward's units.
    base : int
        The base of the doubling.
    zeta : float
        The loss ζ allowed to rounding, up to 1.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    float
        A number of samples.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Theorem 5.

    Examples
    --------
    >>> f"{robust_gems_samples(Instance([[1, 0], [0, 1]], [1, 0.4]), 0.05, eps=0.2):.0e}"
    '3e+07'
    """
    _require_measurable_targets(instance, "Theorem 5")
    return _doubling_samples(instance, delta, as_positive("eps", eps), base, zeta, tol)


def select_validate_error(
    instance: Instance, budget: int, *, eps: float = 0.0, zeta: float = 1.0, tol: float = 1e-6
) -> float:
    """The chance that Algorithm 4 misses the best (Theorem 4), or misses by 2ε (Theorem 6).

    ``budget`` is the paper's 2T, and Theorem 6 is used if ``eps`` > 0. The first term has the
    budget T″ of the one subroutine that matters, where the paper prints T.

    Parameters
    ----------
    instance : Instance
        The arms and their true means.
    budget : int
        The samples in all.
    eps : float
        The shortfall ε of the misspecified case, in the reward's units.
    zeta : float
        The loss ζ allowed to rounding, up to 1.
    tol : float
        The relative accuracy of the designs.

    Returns
    -------
    float
        A bound on the probability; 1 where the theorem says nothing.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Theorems 4 and 6.

    Examples
    --------
    >>> pair = Instance([[1, 0], [0, 1]], [1, 0.4])
    >>> select_validate_error(pair, 10**5), select_validate_error(pair, 10**8) < 0.05
    (1.0, True)
    """
    _require_measurable_targets(instance, "Theorem 6" if eps else "Theorem 4")
    half = as_count("budget", budget) // 2
    d, rho = _rho(instance, eps, zeta, tol)
    resolution = (eps or instance.min_gap) / instance.noise_unit
    level = max(1, ceil_log(least_selection_budget(instance, eps=eps, zeta=zeta, tol=tol)))
    rounds = 2 ** max(1, ceil_log(ceil_log(2 / resolution)))
    outer = floor_w(half)
    inner = floor_w(half / outer / 2**level) if outer >= level else 0
    if 2**inner < rounds or half / outer / inner / rounds < rounding_samples(d, zeta) + 1:
        return 1.0
    per_round = half / outer / inner / rounds
    if 2**level <= 128 * rho.value:
        exponent = per_round / (640 * rho.value)
    else:
        exponent = math.floor(per_round) / (2 * (1 + zeta) * 2**level)
    selection = rounds * len(instance.gaps) ** 2 * math.exp(-exponent / (4 if eps else 1))
    candidates = math.log2(half) ** 2
    validation = 2 * candidates * math.exp(-half * resolution**2 / (8 * candidates))
    return min(1.0, selection + validation)


def _doubling_samples(
    instance: Instance, delta: float, eps: float, base: int, zeta: float, tol: float
) -> float:
    loops = sufficient_loop(instance, eps=eps, base=base, zeta=zeta, tol=tol)
    delta = as_probability("delta", delta)
    resolution = (eps or instance.min_gap) / instance.noise_unit
    total = 0.0
    for loop in range(1, loops + 1):
        loop_delta = delta / ((4 if eps else 2) * loop**3)
        for i in range(1, loop + 1):
            union = 2 * math.log(len(instance.gaps) * base**i) - math.log(loop_delta)
            total += base**i * ((8 if eps else 2) * (1 + zeta) * base ** (loop - i) * union + 1)
        if eps:
            total += loop * math.ceil(8 * math.log(2 / loop_delta) / resolution**2)
    return total


def _least_rho(instance: Instance, d: int | None, tol: float) -> float:
    """For the lower bounds, which hold for unequal noise too."""
    require(not require_instance(instance).problem.family, "It needs Gaussian noise.")
    if d is None:
        return _cached_rho(instance, 0.0, 1.0, tol)[1].lower_bound
    least = instance.intrinsic_dim
    require(
        instance.is_linear(as_count("d", d, most=instance.dim)),
        f"The means are not linear in the first d={d} features, so that model has no lower bound. "
        + (f"Give d >= {least}, or leave it out." if least else "Nor has any other."),
    )
    return rho_star(instance, d, tol=tol).lower_bound


def _rho(instance: Instance, eps: float, zeta: float, tol: float) -> tuple[int, Design]:
    """d* and ρ*_{d*}, or for ε > 0, d*(ε) and ρ*_{d*(ε)}(ε)."""
    require_papers_noise(instance)
    require(as_positive("zeta", zeta) <= 1, f"The bounds need zeta <= 1, not {zeta}.")
    return _cached_rho(instance, as_positive("eps", eps, or_zero=True), zeta, tol)


@lru_cache(maxsize=8)
def _cached_rho(instance: Instance, eps: float, zeta: float, tol: float) -> tuple[int, Design]:
    d = sufficient_dim(instance, eps, zeta=zeta) if eps else instance.intrinsic_dim
    if d is None:
        raise NotApplicableError(
            f"No nested model is close enough to the means for eps={eps:g}: this bound needs "
            + ("γ(D) <= eps." if eps else "linear means.")
        )
    return d, rho_star(instance, d, eps=eps, tol=tol)


@lru_cache(maxsize=8)
def _least_selection_budget(instance: Instance, eps: float, zeta: float, tol: float) -> float:
    d, rho = _rho(instance, eps, zeta, tol)
    if max(instance.gaps.max(), eps) <= 2 * instance.noise_unit or xy_at_most(
        instance.arms[:, :d], instance.targets[:, :d], 16 * rho.value * (1 - 1e-4)
    ):
        return 64 * rho.value
    return max(64 * rho.value, 4 * iota_xy(instance, d, tol=tol).value)


def _require_measurable_targets(instance: Instance, theorem: str) -> None:
    measurable = require_instance(instance).problem.target_arms is not None
    require(measurable, f"{theorem} needs every target to be an arm.")
