"""Named instances from the literature. Noise has unit variance in all of them."""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from designs import MAX_COLUMNS, as_count, as_positive, as_vector, check_size
from designs.unrounded import fraction, is_rounded
from theory.instance import Instance

__all__ = [
    "late_feature",
    "misspecified",
    "model_selection",
    "proposition2",
    "soare",
    "sphere",
    "standard_basis",
]

_MAX_DRAWS = 20_000


def model_selection(
    intrinsic_dim: int, gap: float | Fraction, *, spanning_arm: bool = False
) -> Instance:
    """The instance of Proposition 2 and Section 7 of Zhu et al.: one extra feature ruins it.

    With d = ``intrinsic_dim``, the arms are e_1, …, e_d and (1 − gap)·e_d + e_{d+1}, and θ = e_d.
    ρ* is at most 2d in d dimensions and about 4/gap² in d + 1. ``spanning_arm`` adds footnote 9's
    arm e_{d+1}/2.

    Parameters
    ----------
    intrinsic_dim : int
        d*.
    gap : float or Fraction
        The best arm's lead.
    spanning_arm : bool

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Section 7.

    Examples
    --------
    >>> model_selection(2, 0.25).gaps.tolist()
    [1.0, 0.0, 0.25]
    """
    d = as_count("intrinsic_dim", intrinsic_dim, most=MAX_COLUMNS - 1)
    gap = as_positive("gap", gap)
    arms = np.eye(d + 1, dtype=object if is_rounded(gap) else float)
    arms[d, d - 1] = 1 - fraction(gap)
    if spanning_arm:
        arms = np.vstack([arms, np.eye(d + 1)[d] / 2])
    return Instance(arms, np.eye(d + 1)[d - 1])


def proposition2(gamma: float, *, intrinsic_dim: int = 11, spanning_arm: bool = False) -> Instance:
    """`model_selection` with a gap so small that the extra feature adds more than γ to ρ*.

    Parameters
    ----------
    gamma : float
    intrinsic_dim : int
    spanning_arm : bool

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Proposition 2.

    Examples
    --------
    >>> proposition2(1000, intrinsic_dim=3).dim
    4
    """
    floor = 2 * as_count("intrinsic_dim", intrinsic_dim, least=2) + as_positive("gamma", gamma)
    gap = 0.99 / np.sqrt(floor) / (4 if spanning_arm else 2)
    return model_selection(intrinsic_dim, gap, spanning_arm=spanning_arm)


def sphere(
    n_arms: int,
    dim: int,
    *,
    intrinsic_dim: int = 5,
    flat: bool = False,
    min_gap: float = 0.08,
    rng: int | np.random.Generator | None = None,
) -> Instance:
    """Appendix F of Zhu et al.: random unit arms, redrawn until the best leads by ``min_gap``.

    θ_i = 1/i² up to ``intrinsic_dim`` (or 1/√intrinsic_dim, if ``flat``), and 0 after it.

    Parameters
    ----------
    n_arms, dim, intrinsic_dim : int
    flat : bool
    min_gap : float
    rng : int or Generator, optional
        The seed.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Appendix F.

    Examples
    --------
    >>> sphere(20, 3, intrinsic_dim=2, rng=0).theta.tolist()
    [1.0, 0.25, 0.0]
    """
    n_arms, dim = as_count("n_arms", n_arms, least=2), as_count("dim", dim)
    check_size("the instance", n_arms, dim)
    d = as_count("intrinsic_dim", intrinsic_dim, most=dim)
    min_gap = as_positive("min_gap", min_gap, or_zero=True)
    theta = np.zeros(dim)
    theta[:d] = 1 / np.sqrt(d) if flat else 1 / np.arange(1, d + 1) ** 2
    generator = np.random.default_rng(rng)
    draws = max(20, min(_MAX_DRAWS, 200_000_000 // (n_arms * dim)))
    for _ in range(draws):
        arms = generator.normal(size=(n_arms, dim))
        arms /= np.linalg.norm(arms, axis=1, keepdims=True)
        second, first = np.sort(arms @ theta)[-2:]
        if first - second >= min_gap:
            return Instance(arms, theta)
    raise ValueError(
        f"None of {draws:,} draws of {n_arms} arms in {dim} dimensions had a best arm leading by "
        f"min_gap={min_gap}. Lower min_gap."
    )


def soare(dim: int, angle: float) -> Instance:
    """Soare, Lazaric and Munos (2014): e_1, …, e_dim and (cos angle, sin angle, 0, …); θ = 2e_1.

    The two best arms are nearly parallel, and a poor arm, e_2, tells them apart best.

    Parameters
    ----------
    dim : int
    angle : float
        In radians. The gap is about its square.

    References
    ----------
    M. Soare, A. Lazaric and R. Munos, "Best-Arm Identification in Linear Bandits", NeurIPS 2014.

    Examples
    --------
    >>> soare(2, 0.1).gaps.round(3).tolist()
    [0.0, 2.0, 0.01]
    """
    dim, angle = as_count("dim", dim, least=2, most=MAX_COLUMNS), as_positive("angle", angle)
    arms = np.eye(dim + 1, dim)
    arms[dim, :2] = np.cos(angle), np.sin(angle)
    return Instance(arms, 2 * arms[0])


def standard_basis(means: ArrayLike) -> Instance:
    """Independent arms, e_1, …, e_K: the ordinary multi-armed bandit.

    Parameters
    ----------
    means : array_like
        One for each arm.

    Examples
    --------
    >>> standard_basis([1, 3, 2]).best
    1
    """
    count = np.size(means)
    check_size("the instance", count, count)
    return Instance(np.eye(count), as_vector("means", means, count, "arm"))


def late_feature(dim: int) -> Instance:
    """Section 4 of Zhu et al.: θ = (1, 0, …, 0, 2), where every smaller model errs.

    Parameters
    ----------
    dim : int

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Section 4.

    Examples
    --------
    >>> late_feature(4).theta.tolist()
    [1.0, 0.0, 0.0, 2.0]
    """
    return standard_basis(np.r_[1, np.zeros(as_count("dim", dim, least=2) - 2), 2])


def misspecified(n_arms: int = 12, dim: int = 6) -> Instance:
    """A smooth dose-response curve, fitted by polynomials that only approach it.

    The arms are ``dim`` Legendre polynomials at ``n_arms`` even doses t in [−1, 1], and the mean
    is sin(2t + 0.6). The misspecification γ̃(d) falls quickly with d, but not to zero.

    Parameters
    ----------
    n_arms, dim : int

    Examples
    --------
    >>> misspecified(9, 3).arms.shape
    (9, 3)
    """
    doses = np.linspace(-1, 1, as_count("n_arms", n_arms, least=2, most=100_000))
    arms = np.polynomial.legendre.legvander(doses, as_count("dim", dim, most=100) - 1)
    return Instance.from_means(arms, np.sin(2 * doses + 0.6))
