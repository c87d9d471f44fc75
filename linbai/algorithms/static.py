"""One allocation, fixed in advance, and one fit."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from designs import Design
from designs.checks import Ints, as_vector
from designs.linalg import pivots
from designs.rounding import apportion
from linbai.algorithms.base import ROUND_TOL, FixedBudget
from linbai.algorithms.estimation import Fit, Pool
from linbai.algorithms.features import standard_features
from linbai.protocol import Batch, Context, Observation, Steps
from theory.problem import Problem

_NAMED = ("uniform", "g", "xy")


@dataclass(frozen=True, repr=False)
class Static(FixedBudget):
    """Pull one design, fit by least squares, and recommend the best estimate.

    Parameters
    ----------
    budget : int
    design : {"xy", "g", "uniform"}, array_like, Design or Plan
        A named design, or a number per arm. Counts that sum to ``budget``, such as a plan's
        allocation, are pulled as they stand; other numbers are taken as proportions. "uniform"
        gives the runs left over to arms chosen at random, such that the fit is possible.
    """

    _: KW_ONLY
    design: Any = "xy"

    resumes_from_data: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.design, str):
            if self.design not in _NAMED:
                raise ValueError(
                    f"design must be one of {_NAMED} or an allocation, not {self.design!r}."
                )
            return
        given = self.design.round(self.budget) if isinstance(self.design, Design) else self.design
        given = getattr(given, "allocation", given)
        shares = as_vector("design", given, np.size(given), "arm")
        if shares.min(initial=0) < 0 or not shares.any():
            raise ValueError("design must hold no negative number, and at least one positive.")
        self._set(design=tuple(shares.tolist()))

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        pool, differences = (
            Pool(problem.n_arms, context.history),
            problem.targets - problem.targets[0],
        )
        if not context.spent:
            context.note(dimension=problem.rank)
            pool.add((yield self._batch(problem, context)))
        fit = Fit(problem.arms, pool.observation(), problem.noise_sd)
        context.recommend(context.argmax(fit.predict(differences)))

    def _batch(self, problem: Problem, context: Context) -> Batch:
        if isinstance(self.design, tuple):
            return self._given(problem)
        self._require_budget(problem.rank, f"the model has {problem.rank} parameters")
        if self.design == "xy":
            design = context.xy_design(problem.arms, problem.targets, tol=ROUND_TOL)
            return context.round(design, self.budget)
        if self.design == "g":
            return context.round(context.g_design(problem.arms, tol=ROUND_TOL), self.budget)
        return Batch.from_counts(uniform_counts(problem, self.budget, context.rng))

    def _given(self, problem: Problem) -> Batch:
        shares = as_vector("design", self.design, problem.n_arms, "arm")
        exact = shares.sum() == self.budget and (shares % 1 == 0).all()
        batch = Batch.from_counts(shares if exact else apportion(shares, self.budget))
        blank = Observation(batch.indices, batch.counts, np.zeros(len(batch.indices)))
        if not Fit(problem.arms, blank, 1.0).covers(problem.targets - problem.targets[0]).all():
            raise ValueError(
                f"This allocation of {self.budget} runs cannot compare all the targets. "
                "Give more arms a share, or use design='xy'."
            )
        return batch

    def __repr__(self) -> str:
        design = self.design if isinstance(self.design, str) else "<allocation>"
        return f"Static(budget={self.budget}, design={design!r})"


def uniform_counts(problem: Problem, budget: int, rng: np.random.Generator) -> Ints:
    """Equal replication. With fewer runs than arms, a random subset that spans."""
    each, extra = divmod(budget, problem.n_arms)
    priority = rng.random(problem.n_arms)
    if each == 0:
        priority[pivots(standard_features(problem).arms * (1 + priority[:, None]))] += 1
    counts = np.full(problem.n_arms, each, dtype=np.int64)
    counts[np.argsort(-priority)[:extra]] += 1
    return counts
