"""LinGapE (Xu, Honda and Sugiyama 2018), by the rules of its authors' code."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from designs.checks import as_positive
from designs.linalg import quick_inverse_root, squared_norms
from linbai.algorithms.base import FixedConfidence
from linbai.algorithms.estimation import Pool
from linbai.protocol import Batch, Context, Steps
from theory.problem import Problem


@dataclass(frozen=True)
class LinGapE(FixedConfidence):
    """LinGapE: fully sequential, with a self-normalised confidence bound.

    After one pull of each arm, let i be the best estimate and j the target that maximises
    (z_j − z_i)·θ̂ + C‖z_j − z_i‖_{V⁻¹}. It stops when that is at most ε, and otherwise pulls the arm
    that most shrinks ‖z_i − z_j‖_{V⁻¹}. C = σ√(2·log(K²√det V/(λ^(d/2)·δ))) + √λ·S.

    Parameters
    ----------
    delta : float
    eps : float
    ridge : float
        λ.
    theta_bound : float, optional
        S, by default 10σ. **The guarantee holds only if ‖θ‖ ≤ S.**
    growth : float
        A departure, for speed: after t pulls, the chosen arm is pulled max(1, ⌊growth·t⌋) times.
        The stopping rule is valid however arms are chosen. 0 is the published rule.
    """

    _: KW_ONLY
    eps: float = 0.0
    ridge: float = 1.0
    theta_bound: float | None = None
    growth: float = 0.01

    resumes_from_data: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            eps=as_positive("eps", self.eps, or_zero=True),
            ridge=as_positive("ridge", self.ridge),
            growth=as_positive("growth", self.growth, or_zero=True),
        )
        if self.theta_bound is not None:
            self._set(theta_bound=as_positive("theta_bound", self.theta_bound))

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        arms, dim, pool = problem.arms, problem.dim, Pool(problem.n_arms, context.history)
        context.note(dimension=dim)
        if not context.spent:
            pool.add((yield Batch(np.arange(problem.n_arms), 1)))
        bias = math.sqrt(self.ridge) * (
            self.theta_bound / problem.noise_sd if self.theta_bound else 10
        )
        union = math.log(problem.n_targets**2 / self.delta) - dim / 2 * math.log(self.ridge)
        rows, ridge = np.vstack([arms, np.eye(dim)]), np.full(dim, self.ridge)
        # In a random order, the first of several tied targets is a random one.
        order = context.rng.permutation(problem.n_targets)
        targets, nudge = (
            problem.targets[order],
            1e-12 * np.arange(problem.n_targets) / problem.n_targets,
        )
        while True:
            root = quick_inverse_root(rows, np.concatenate([pool.counts, ridge]))
            white_arms = arms @ root
            estimate = pool.sums @ white_arms / problem.noise_sd
            leader = int((targets @ (root @ estimate) + nudge).argmax())
            context.recommend(int(order[leader]))

            scale = math.sqrt(2 * (union - np.log(np.abs(root.diagonal())).sum())) + bias
            differences = (targets - targets[leader]) @ root
            bounds = differences @ estimate + scale * np.sqrt(squared_norms(differences))
            rival = bounds.argmax()
            if bounds[rival] <= self.eps / problem.noise_sd:
                return
            pulls = max(1, int(self.growth * context.spent))
            gains = (white_arms @ differences[rival]) ** 2 / (1 + pulls * squared_norms(white_arms))
            pool.add((yield Batch.single(int((gains >= gains.max() * (1 - 1e-9)).argmax()), pulls)))
