"""Seeded tasks for `optimal_design`, and a check of its results in plain NumPy."""

from itertools import product

import numpy as np
from programs import ARMS, hard_program

CRITERIA = ("D", "A", "I", "E", "G", "XY")


def factorial(levels, factors, *, squares=False):
    """The intercept, main effects, two-way terms and any squares, on a full grid."""
    grid = np.array(list(product(levels, repeat=factors)), dtype=float)
    first, second = np.triu_indices(factors, 0 if squares else 1)
    return np.c_[np.ones(len(grid)), grid, grid[:, first] * grid[:, second]]


def random_task(seed):
    """Arms, a criterion and options. The limits are built around weights that meet them."""
    rng = np.random.default_rng(seed)
    criterion, kind = CRITERIA[seed % 6], rng.integers(len(ARMS) + 3)
    if kind < len(ARMS):
        arms = hard_program(ARMS[kind], "arms", int(rng.integers(1000)))[0].astype(float)
    elif kind == len(ARMS):
        arms = factorial([-1, 1], rng.integers(2, 5))
    else:
        arms = factorial([-1, 0, 1], rng.integers(1, 4), squares=True)
    n, options = len(arms), {}
    costs = np.ones(n)
    if rng.random() < 0.5:
        costs = options["costs"] = rng.choice([1, 2, 5], n) * 10 ** rng.uniform(-3, 3)
    allowed = rng.dirichlet(np.full(n, 3.0))
    if n > 2 * arms.shape[1] + 6:
        allowed[rng.choice(n, 2)] = 0
    allowed /= costs @ allowed
    if rng.random() < 0.5:
        options["caps"] = np.where(rng.random(n) < 0.2, np.inf, allowed * rng.choice([1, 1.2, 3]))
    if rng.random() < 0.6:
        groups = (rng.random((3, n)) < 0.4).astype(float)
        rows = [groups[0], -groups[0], groups[1], -groups[2], rng.normal(size=n), allowed == 0]
        room = np.array([0, 0, 0, rng.choice([0, 0.1]), 0.05, 0]) * allowed.sum()
        kept = rng.random(6) < 0.7
        kept[1] = kept[0]
        matrix = np.array(rows, dtype=float)[kept]
        options["constraints"] = matrix, matrix @ allowed + room[kept]
    if rng.random() < 0.4:
        options["made"] = rng.poisson(0.5, n) * rng.choice([0.01, 0.2, 1]) * allowed.sum()
    if criterion in ("I", "G", "XY") and rng.random() < 0.5:
        some = arms[rng.permutation(n)[: rng.integers(2, 5)]]
        options["targets"] = some if rng.random() < 0.5 else rng.normal(size=(3, n)) @ arms
    return arms, criterion, options


def recheck_bound(arms, criterion, proof, costs=1, caps=np.inf, constraints=None, made=0, **_):
    """The lower bound that a certificate proves."""
    y, mu, u = proof.directions, proof.weights, proof.vectors
    matrix, limits = constraints or (np.zeros((0, len(arms))), np.zeros(0))
    assert (proof.prices >= 0).all()
    scores = (arms @ u.T) ** 2 @ mu
    profits = np.maximum(scores - proof.level * costs - proof.prices @ matrix, 0)
    most = proof.level + proof.prices @ limits + np.sum(np.minimum(caps, 1 / costs) * profits)
    gain = (mu @ np.sum(y * u, axis=1)) ** 2
    if criterion == "D":
        gain = np.exp(2 * np.linalg.slogdet(y @ u.T)[1] / len(y))
    return gain / (most + np.sum(made * scores))


def breach(weights, budget=1, costs=1, caps=np.inf, constraints=None, **_):
    """How far, relative to their sum, weights or runs pass a cap, a constraint or the budget."""
    excess = [-weights.min(), np.max(weights - budget * caps)]
    excess.append((np.sum(costs * weights) - budget) / np.max(costs))
    if constraints:
        excess += list(constraints[0] @ weights - budget * constraints[1])
    return max(excess) / weights.sum()
