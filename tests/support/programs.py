"""Seeded design programs of the kinds that break solvers."""

import numpy as np

ARMS = ("gaussian", "ternary", "deficient", "lengths", "repeats", "monomials", "soare", "factors")
DIRECTIONS = ("arms", "pairs", "gaps", "two arms", "mixed scales")


def hard_program(arm_kind, direction_kind, seed):
    rng = np.random.default_rng([seed, ARMS.index(arm_kind), DIRECTIONS.index(direction_kind)])
    dim = int(rng.integers(2, 8))
    count = int(rng.choice([dim, 2 * dim + 1, 60]))
    normal, angle = rng.normal(size=(count, dim)), 10 ** rng.uniform(-5, -1)
    arms = {
        "gaussian": normal,
        "ternary": np.vstack([rng.integers(-1, 2, size=(count, dim)), np.eye(dim)[0]]),
        "deficient": normal[:, :-1] @ rng.normal(size=(dim - 1, dim)),
        "lengths": normal * 10 ** rng.uniform(-4, 1, size=(count, 1)),
        "repeats": np.vstack([normal, normal[:2], -normal[:1], np.zeros(dim)]),
        "monomials": np.vander(np.linspace(0, 100, count + dim), dim + 1),
        "soare": np.vstack([np.eye(dim), np.r_[np.cos(angle), np.sin(angle), np.zeros(dim - 2)]]),
        "factors": np.c_[np.ones(12), np.repeat(np.eye(3), 4, axis=0), np.tile(np.eye(4), (3, 1))],
    }[arm_kind]
    size = np.abs(arms).max(axis=0).clip(1e-9)
    means = arms[:, 0] if arm_kind == "soare" else arms @ (rng.normal(size=len(size)) / size)
    gaps = means.max() - means
    first, second = np.triu_indices(min(len(arms), 10), 1)
    directions = {
        "arms": arms,
        "pairs": arms[first] - arms[second],
        "gaps": (arms[means.argmax()] - arms[gaps > 1e-12]) / gaps[gaps > 1e-12, None],
        "two arms": arms[:2],
        "mixed scales": rng.normal(size=(4, len(arms))) @ arms * 10 ** rng.uniform(-6, 0, (4, 1)),
    }[direction_kind]
    scale = 10 ** rng.uniform(-6, 6, len(size)) if seed % 2 else 1
    return arms * scale, directions * scale


def recheck(arms, certificate):
    """The certificate's lower bound, in plain NumPy."""
    y, mu, u = certificate.directions, certificate.weights, certificate.vectors
    return (mu @ np.sum(y * u, axis=1)) ** 2 / ((arms @ u.T) ** 2 @ mu).max()
