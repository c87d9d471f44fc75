"""The criteria's speed, on one thread and in CPU seconds.

    python tests/benchmarks/criteria.py [rex] [sizes]

Both sides of each ratio are timed in this run, on the same fresh inputs, and medians are reported.
"""

import sys

import numpy as np
from baselines import factorial, sphere, timed
from scipy.linalg import qr
from tabulate import tabulate

import linbai as lb
from designs import numerics

TOL = 1e-6
SEEDS = range(9)


def rex(arms, seed, greed=4):
    """The randomised exchange algorithm (Harman, Filová and Richtárik), vectorised.

    Each pass takes the support and the ``greed * p`` arms of highest variance. The original makes
    the optimal exchange for every pair in turn, which Python would slow down. Here each of the arms
    of highest variance finds its best partner in one array operation. It stops on our certificate.
    """
    rng, (n, p) = np.random.default_rng(seed), arms.shape
    weights = np.zeros(n)
    weights[qr(arms.T, mode="r", pivoting=True)[1][:p]] = 1 / p
    while True:
        support = np.flatnonzero(weights)
        information = (arms[support].T * weights[support]) @ arms[support]
        white = arms @ np.linalg.inv(np.linalg.cholesky(information)).T
        variances = np.einsum("ij,ij->i", white, white)
        if variances.max() <= p * (1 + TOL):
            return weights
        greedy = np.argpartition(variances, -greed * p)[-greed * p :]
        active = np.union1d(support, greedy)
        x, w, d, inverse = white[active], weights[active], variances[active], np.eye(p)
        for to in np.searchsorted(active, rng.permutation(greedy)):
            solved = inverse @ x[to]
            cross = x @ solved
            slope, bend = d[to] - d, np.maximum(d[to] * d - cross * cross, 1e-12)
            steps = np.maximum(np.minimum(slope / (2 * bend), w), -w[to])
            source = (steps * (slope - steps * bend)).argmax()
            if step := steps[source]:
                w[to] += step
                w[source] -= step
                factor = step / (1 + step * d[to])
                inverse -= (factor * solved)[:, None] * solved
                d -= factor * cross * cross
                solved = inverse @ x[source]
                factor = step / (1 - step * d[source])
                inverse += (factor * solved)[:, None] * solved
                d += factor * (x @ solved) ** 2
        weights[active] = w


def against_rex():
    rows = []
    for kind in ("sphere", "Gaussian"):
        measured = []
        for seed in SEEDS:
            arms = sphere(10_000, 20, seed)
            if kind == "Gaussian":
                arms = np.random.default_rng(seed).normal(size=arms.shape)
            ours, design = timed(lb.optimal_design, arms, "D", tol=TOL)
            theirs, weights = timed(rex, arms, seed)
            their_gap = lb.evaluate_design(arms, arms, weights) / 20 - 1
            measured.append((ours, design.gap, theirs, their_gap, theirs / ours))
        rows.append([kind, *np.median(measured, axis=0)])
    headers = ["10,000 x 20", "ours", "our gap", "REX", "its gap", "ratio"]
    print(tabulate(rows, headers, floatfmt=".3g"))


def sizes():
    quadratic = factorial([-1, 0, 1], 7, squares=True)
    rows = []
    for name, arms in [
        ("Gaussian", np.random.default_rng(1).normal(size=(5_000, 30))),
        ("quadratic on 3^7", quadratic),
    ]:
        one, other = (arms[:, 1:3] > 0).T.astype(float)
        limits = {
            "costs": 1 + one + 2 * other,
            "caps": 1 / 200,
            "constraints": ([one, -one, other], [0.2, -0.2, 0.1]),
            "made": (np.arange(len(arms)) < 20) / 100,
        }
        for label, options in [("none", {}), ("all", limits)]:
            times = [
                timed(lb.optimal_design, arms, criterion, **options)[0]
                for criterion in ("D", "A", "I", "E", "G", "XY")
            ]
            rows.append([f"{name}, {len(arms):,} x {arms.shape[1]}", label, *times])
    print(tabulate(rows, ["Arms", "Limits", "D", "A", "I", "E", "G", "XY"], floatfmt=".2g"))


if __name__ == "__main__":
    with numerics():
        lb.optimal_design(sphere(2_000, 5), "D")  # imports are no part of the times
        for part in sys.argv[1:] or ["rex", "sizes"]:
            {"rex": against_rex, "sizes": sizes}[part]()
