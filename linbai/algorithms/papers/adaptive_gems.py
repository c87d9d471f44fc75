"""Algorithms 2 and 7 of Zhu et al. (2022): GEMS with its two settings found by doubling."""

import math
from dataclasses import KW_ONLY, dataclass
from itertools import count
from typing import ClassVar

import numpy as np

from designs import MAX_RUNS, as_count, as_scale
from linbai.algorithms.base import FixedConfidence, as_zeta, checked
from linbai.algorithms.elimination import Survivors
from linbai.algorithms.papers.gems import GEMSc, GEMSm
from linbai.algorithms.papers.select_validate import validate
from linbai.protocol import Context, Promise, Steps
from theory import Best, Problem


@dataclass(frozen=True)
class AdaptiveGEMS(FixedConfidence):
    """Algorithm 2: recommend the best target after about ρ*_{d*} samples, without knowing d*.

    Loop ℓ runs `GEMSc` with n = bⁱ and B = b^(ℓ−i) for i = 1, …, ℓ at δ/(2ℓ³), and recommends the
    first single survivor. It never stops, because no small model can be verified (Section 4), so it
    needs a horizon. With probability 1 − δ it is right from some point on (Theorem 3).

    On an easy instance each loop is short, so the time taken grows with the horizon.
    The recommendation stays when no subroutine ends with one survivor, and a subroutine cut off by
    the horizon counts for nothing. Targets with equal features count as one.

    Parameters
    ----------
    delta : float
    base : int
        b: 4 in the paper's experiments, 2 in its pseudo-code.
    misspecified : bool
        Use `GEMSm`, as in Appendix E.2.4.
    zeta : float

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Algorithm 2.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = AdaptiveGEMS(0.05)
    >>> lb.run(easy, method, horizon=20_000, rng=0).recommended
    1
    """

    _: KW_ONLY
    base: int = checked(as_count, 4, least=2, most=16)
    misspecified: bool = False
    zeta: float = checked(as_zeta, 1.0)

    revision: ClassVar[int] = 2
    never_stops: ClassVar[bool] = True

    def promise(self, problem: Problem) -> Promise:
        model = "a nested model is good enough for the smallest gap"
        return self._promise(
            problem,
            Best(),
            model if self.misspecified else "the model holds",
            "the best is unique",
            "no run fails",
        )

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        subroutine = GEMSm if self.misspecified else GEMSc
        everyone = Survivors.everyone(problem)
        context.recommend(everyone.leader(context))
        if everyone.are_one():
            return
        for loop in count(1):
            if _power(self.base, max(loop - 2, 0)) == MAX_RUNS and not context.spent:
                raise ValueError(
                    "These targets are so far outside the arms that no round is affordable."
                )
            for i in range(1, loop + 1):
                gems = subroutine(
                    self.delta / (2 * loop**3),
                    rounds=_power(self.base, i),
                    selection_budget=_power(self.base, loop - i),
                    zeta=self.zeta,
                )
                survivors = yield from gems.eliminate(problem, context, loop=loop)
                if survivors.are_one():
                    context.recommend(survivors.leader(context))
                    break


@dataclass(frozen=True)
class RobustGEMS(FixedConfidence):
    """Algorithm 7: recommend a nearly best target when no model is exactly right.

    Loop ℓ runs `GEMSm` with n = bⁱ and B = b^(ℓ−i) for i = 1, …, ℓ at δ_ℓ = δ/(4ℓ³), pulls each of
    their picks ⌈8σ²·log(2/δ_ℓ)/ε²⌉ times, and recommends the best average. With probability 1 − δ
    it is within 2ε from some point on (Theorem 5). It sets out to get within ε, and a
    simulation scores it by that.

    It never stops, so it needs a horizon. Every target must be an arm. It starts from a random
    target, and a target picked twice in a loop is validated once.

    Parameters
    ----------
    delta : float
        The chance of error allowed.
    eps : float
    base : int
        b.
    zeta : float
        The loss allowed to rounding, up to 1.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Algorithm 7.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = RobustGEMS(0.05, eps=0.5)
    >>> lb.run(easy, method, horizon=200_000, rng=0).recommended
    1
    """

    _: KW_ONLY
    eps: float = checked(as_scale)
    base: int = checked(as_count, 2, least=2, most=16)
    zeta: float = checked(as_zeta, 1.0)

    revision: ClassVar[int] = 2
    never_stops: ClassVar[bool] = True

    def promise(self, problem: Problem) -> Promise:
        return self._promise(
            problem, Best(2 * self.eps), "a nested model is good enough for eps", "no run fails"
        )

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms, everyone = self._measured_targets(problem), Survivors.everyone(problem)
        context.recommend(everyone.leader(context))
        if everyone.are_one():
            return
        for loop in count(1):
            delta, picks = self.delta / (4 * loop**3), []
            for i in range(1, loop + 1):
                budget = _power(self.base, loop - i)
                gems = GEMSm(
                    delta, rounds=_power(self.base, i), selection_budget=budget, zeta=self.zeta
                )
                survivors = yield from gems.eliminate(problem, context, loop=loop)
                picks.append(survivors.leader(context))
            pulls = math.ceil(8 * math.log(2 / delta) * (problem.noise_unit / self.eps) ** 2)
            winner = yield from validate(
                context, target_arms, np.unique(picks), min(pulls, MAX_RUNS)
            )
            context.recommend(winner)


def _power(base: int, exponent: int) -> int:
    """Capped where no horizon could tell the difference, since easy instances run many loops."""
    return min(base ** min(exponent, 50), MAX_RUNS)
