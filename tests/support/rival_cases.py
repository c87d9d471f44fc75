"""Outside figures for the asymptotically optimal methods, and the truths that test them."""

import math

import numpy as np

import linbai as lb
from linbai import algorithms as alg

TRACKERS = (alg.LinGame, alg.LazyTrackAndStop, alg.FWS)
GLR_METHODS = (alg.GreedyGLR, *TRACKERS)

# Mean pulls and half its 95% interval on soare(d, 0.1), from an independent prototype.
GREEDY_PULLS = {
    (6, 0.01, "usual"): (1480, 83),
    (10, 0.05, "usual"): (1087, 69),
    (6, 0.01, "log-t"): (2705, 123),
    (10, 0.05, "log-t"): (2372, 113),
}
# By budget, on soare(10, 0.1): 20,000 trials saved in FFTypeZero/bobw_linear.
P1_RAGE_ERRORS = {1010: 0.053, 3010: 0.003}

# 500 runs of m-LinGapE saved in clreda/linear-top-m.
REDA_PULLS, REDA_ERROR = 2942, 820 / math.sqrt(500)
REDA = lb.Instance(
    [[1, 1, 0], [1, 0, 0], [math.cos(math.pi / 6), 0, math.sin(math.pi / 6)], [0, 0, 1]],
    [1, 0, 0],
    noise_sd=0.5,
)
TOP_TWO = lb.questions.Top(2)


def at_redas_threshold():
    """Those runs stop on a ridge ellipsoid (λ = 0.025, ‖θ‖ ≤ 1, ‖x‖² ≤ 2, δ = 0.05). This δ gives
    "log-t" the same height at their mean length.
    """
    volume = 3 * math.log(1 + (REDA_PULLS + 1) * 2 / (3 * 0.025**2))
    height = (math.sqrt(2 * math.log(20) + volume) + 0.025 / 0.5) ** 2 / 2
    return alg.GreedyGLR((1 + REDA_PULLS) * math.exp(-height), question=TOP_TWO, threshold="log-t")


def tied(dim):
    """Every mean is on the level, so every stop asserts a lead that is not there. With one
    dimension, any escape from the ellipsoid is such a stop.
    """
    arms = np.eye(dim) if dim > 1 else np.array([[1.0], [-1.0]])
    return lb.Instance(arms, np.zeros(dim))


def near_ties(count, eps):
    """Every rival is only just a wrong answer."""
    return lb.instances.standard_basis(np.eye(count)[0] * eps * 1.001)


def trials(instance, algorithm, count, **options):
    options = {"rng": 0, "solver": "newton", "n_jobs": 1} | options
    return lb.simulate(instance, {"it": algorithm}, trials=count, **options).isel(algorithm=0)


def mean_and_error(results):
    pulls = results.samples.values
    return pulls.mean(), pulls.std(ddof=1) / math.sqrt(len(pulls))


def without_noise(instance):
    return lambda arm, count, rng: np.full(count, instance.means[arm])


def time_of(instance, counts):
    """What T* would be, were these the only proportions allowed."""
    best = instance.means.argmax()
    rows = np.delete(instance.arms[best] - instance.arms, best, axis=0)
    inverse = np.linalg.inv(instance.arms.T * (counts / counts.sum()) @ instance.arms)
    variances = instance.noise_sd**2 * np.einsum("ij,jk,ik->i", rows, inverse, rows)
    return (2 * variances / (rows @ instance.theta) ** 2).max()
