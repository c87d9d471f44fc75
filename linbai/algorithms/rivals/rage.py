"""RAGE (Fiez, Jain, Jamieson and Ratliff 2019), by the rules of its authors' code."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import count
from typing import ClassVar

import numpy as np

from linbai.algorithms.base import FixedConfidence, as_zeta, checked, one_of
from linbai.algorithms.elimination import Survivors
from linbai.protocol import Batch, Conduct, Context, Promise, Steps
from theory import Best, Problem


@dataclass(frozen=True, repr=False)
class RAGE(FixedConfidence):
    """Randomised adaptive gap elimination: `GEMSc` held at the full dimension, until one is left.

    Round k pulls the survivors' XY design max(⌈2·4ᵏ·ι·(1 + ζ)·log(2|Z|²/δ_k)⌉, 2·support/ζ) times,
    with δ_k = δ/k², and drops z if some z′ leads it by √(2·log(2|Z|²/δ_k)) standard errors.

    ζ is 1 in the experiments of Zhu et al. and 0.1 in those of Fiez et al. After each round it
    recommends its best estimate, so that a run cut off by a horizon has an answer. The design is
    solved to 1%, negligible weights are no part of its support, and a round is never
    smaller than the rank.

    Parameters
    ----------
    delta : float
    zeta : float
        The loss allowed to rounding, up to 1.
    finish_round : bool
        In a simulation, let a round that starts before the horizon finish past it, so that a trial
        may spend several times the horizon. By default that round is not run.

    References
    ----------
    T. Fiez, L. Jain, K. Jamieson and L. Ratliff, "Sequential Experimental Design for Transductive
    Linear Bandits", NeurIPS 2019.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = RAGE(0.05)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    zeta: float = checked(as_zeta, 1.0)
    finish_round: bool = checked(one_of, False, choices=(True, False))

    revision: ClassVar[int] = 2

    def conduct(self) -> Conduct:
        return replace(super().conduct(), overruns_horizon=bool(self.finish_round))

    def promise(self, problem: Problem) -> Promise:
        return self._promise(problem, Best())

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        survivors = Survivors.everyone(problem)
        for k in count(1):
            survivors.conclude(context)
            if survivors.are_one():
                return
            union = math.log(2 * problem.n_targets**2 * k**2 / self.delta)
            context.note(round=k, dimension=problem.dim, survivors=survivors.indices)
            observation = yield context.decide(partial(self._batch, context, survivors, k, union))
            width = math.sqrt(2 * union)
            survivors = survivors.eliminate(
                context, problem.dim, observation, standard_errors=width
            )

    def _batch(self, context: Context, survivors: Survivors, k: int, union: float) -> Batch:
        design = survivors.design(context, survivors.problem.dim)
        support = min(
            int(np.sum(design.weights > 1e-4 * design.weights.max())),
            design.rank * (design.rank + 1) // 2 + 1,
        )
        pulls = max(
            2 * 4.0**k * design.value * (1 + self.zeta) * union,
            2 * support / self.zeta,
            design.rank,
        )
        return context.round(design, math.ceil(pulls))
