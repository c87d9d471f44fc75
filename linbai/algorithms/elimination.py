"""The parts that GEMS and RAGE are built from."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from designs import Design, Floats, Ints
from linbai.algorithms.answering import merits
from linbai.algorithms.base import ROUND_TOL
from linbai.inference.intervals import beaten
from linbai.models import covers, fit_runs
from linbai.protocol import Batch, Context, Observation
from theory import Problem


def opt(dims: Sequence[int], affordable: Callable[[int], bool]) -> int | None:
    """OPT (Algorithm 5): the largest d in ``dims`` with g(d) ≤ B, or None if there is none.

    Binary search is exact, because g never falls with d (Proposition 1).

    Parameters
    ----------
    dims : sequence of int
        In rising order.
    affordable : callable
        Whether g(d) ≤ B.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Algorithm 5.

    Examples
    --------
    >>> opt(range(1, 11), lambda d: d * d <= 50)
    7
    """
    feasible = bisect_left(dims, True, key=lambda d: not affordable(d))
    return dims[feasible - 1] if feasible else None


@dataclass(frozen=True, eq=False)
class Survivors:
    """The targets not yet eliminated, with their estimates from the last round."""

    problem: Problem
    indices: Ints
    estimates: Floats

    @classmethod
    def everyone(cls, problem: Problem) -> Self:
        """All the targets, before any data."""
        return cls(problem, np.arange(problem.n_targets), np.zeros(problem.n_targets))

    def __len__(self) -> int:
        return len(self.indices)

    def differences(self, d: int) -> Floats:
        """ψ_d of each survivor, less that of the first."""
        return self._differences[:, :d]

    @cached_property
    def _differences(self) -> Floats:
        rows = self.problem.targets[self.indices]
        return rows - rows[0]

    def are_one(self) -> bool:
        """Whether one survivor is left, counting targets with equal features as one."""
        return len(self) == 1 or not self.differences(self.problem.dim).any()

    def leader(self, context: Context) -> int:
        """The papers' "any uneliminated arm": the best estimate, with ties broken at random."""
        return int(self.indices[context.argmax(self.estimates)])

    def select_dimension(self, context: Context, dims: Sequence[int], limit: float) -> int | None:
        """The largest d with ι(Y(ψ_d S)) ≤ limit; None if there is none, or if ι is 0 there."""
        arms = self.problem.arms

        def choose() -> int | None:
            d = opt(dims, lambda d: context.xy_at_most(arms[:, :d], self.differences(d), limit))
            return d if d and self.differences(d).any() else None

        return context.decide(choose)

    def design(self, context: Context, d: int) -> Design:
        """The XY design of the survivors in d dimensions, over all arms."""
        return context.xy_design(self.problem.arms[:, :d], self.differences(d), tol=ROUND_TOL)

    def batch(self, context: Context, d: int, n: int) -> Batch:
        """``n`` pulls of that design."""
        return context.decide(lambda: context.round(self.design(context, d), n))

    def eliminate(
        self,
        context: Context,
        d: int,
        observation: Observation,
        *,
        standard_errors: float | None = None,
        margin: float | None = None,
    ) -> "Survivors":
        """Fit this round alone, and drop each survivor that another leads by more than
        ``standard_errors`` of their difference, or by at least ``margin`` noise units.
        """

        def choose() -> tuple[Ints, Floats]:
            fit = fit_runs(self.problem, observation, d=d, recurring=True)
            rows = np.ascontiguousarray(self.differences(d))
            if observation.failed and not covers(fit, rows).all():
                return self.indices, self.estimates
            estimates = merits(fit, rows)
            if standard_errors is None:
                out = estimates.max() - estimates >= margin
            else:
                out = beaten(fit, rows, standard_errors)
            return self.indices[~out], estimates[~out]

        return Survivors(self.problem, *context.decide(choose))

    def conclude(self, context: Context) -> None:
        """Recommend the leader, and leave the survivors for `Run.survivors`."""
        context.note(output=self.indices)
        context.recommend(self.leader(context))
