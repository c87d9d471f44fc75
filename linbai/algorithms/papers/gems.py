"""GEMS, gap elimination with model selection: Algorithms 1, 6 and 3 of Zhu et al. (2022)."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar

from designs import as_count, as_positive
from linbai.algorithms.base import FixedBudget, FixedConfidence, as_zeta, checked
from linbai.algorithms.elimination import Survivors
from linbai.protocol import Batch, Context, Promise, Steps
from theory import Best, Problem
from theory.complexities import rounding_samples


@dataclass(frozen=True)
class GEMSc(FixedConfidence):
    """GEMS-c (Algorithm 1): eliminate targets, each round in the largest affordable model.

    Round k takes the largest d with g_k(d) = max(4ᵏ·ι(Y(ψ_d S)), r_d(ζ)) ≤ B, pulls the XY design
    ⌈2(1 + ζ)·g_k(d)·log(K²/δ_k)⌉ times, for K survivors and δ_k = δ/k², and drops what is
    significantly behind.
    If B is large enough, every survivor is within σ·2^(1−n) of the best with probability 1 − δ
    (Lemma 1, and `linbai.bounds.least_selection_budget`).

    Where the pseudo-code is silent or slips: it stops when no d is affordable, when ι = 0 or when
    one target is left; elimination is strict; g ≤ B is tested to a relative 1e-5; a round's design
    is solved to 1% and sized from the value achieved; the best estimate among the survivors is
    recommended.

    Parameters
    ----------
    delta : float
    rounds : int
        The paper's n.
    selection_budget : float
        The paper's B.
    zeta : float
        The loss allowed to rounding, up to 1.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Algorithm 1.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = GEMSc(0.05, rounds=3, selection_budget=500)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    rounds: int = checked(as_count)
    selection_budget: float = checked(as_positive)
    zeta: float = checked(as_zeta, 1.0)

    revision: ClassVar[int] = 2
    _robust: ClassVar[bool] = False

    def promise(self, problem: Problem) -> Promise:
        return self._promise(
            problem,
            Best(problem.noise_unit * 2.0 ** (1 - self.rounds)),
            "a nested model is good enough for that" if self._robust else "the model holds",
            "selection_budget is large enough to afford that model",
            "no run fails",
            shown=False,
        )

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        survivors = yield from self.eliminate(problem, context)
        survivors.conclude(context)

    def eliminate(self, problem: Problem, context: Context, **notes: int) -> Steps[Survivors]:
        """The algorithm as a subroutine, which returns its survivors and recommends nothing."""
        survivors = Survivors.everyone(problem)
        dims = [d for d in problem.dims if rounding_samples(d, self.zeta) <= self.selection_budget]
        for k in range(1, self.rounds + 1):
            if survivors.are_one():
                break
            d = survivors.select_dimension(context, dims, self.selection_budget * 0.25**k)
            if d is None:
                break
            union = math.log(len(survivors) ** 2 * k**2 / self.delta)
            context.note(
                **notes, stage=_stage(self), round=k, dimension=d, survivors=survivors.indices
            )
            batch = partial(self._batch, context, survivors, d, k, union)
            observation = yield context.decide(batch)
            if self._robust:
                survivors = survivors.eliminate(context, d, observation, margin=2.0**-k)
            else:
                width = math.sqrt(2 * union)
                survivors = survivors.eliminate(context, d, observation, standard_errors=width)
        return survivors

    def _batch(self, context: Context, survivors: Survivors, d: int, k: int, union: float) -> Batch:
        design = survivors.design(context, d)
        cost = max(4.0**k * design.value, rounding_samples(d, self.zeta))
        factor = 8 if self._robust else 2
        return context.round(design, math.ceil(factor * (1 + self.zeta) * cost * union))


@dataclass(frozen=True)
class GEMSm(GEMSc):
    """GEMS-m (Algorithm 6): `GEMSc` for means that are only nearly linear.

    Each round is four times as large, and drops the targets at least σ·2⁻ᵏ behind the leader, which
    leaves room for the model's bias (Lemma 8). Settings and departures are those of `GEMSc`.

    Parameters
    ----------
    delta : float
        The chance of error allowed.
    rounds : int
        The paper's n.
    selection_budget : float
        The paper's B.
    zeta : float
        The loss allowed to rounding, up to 1.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Algorithm 6.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = GEMSm(0.05, rounds=3, selection_budget=500)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _robust: ClassVar[bool] = True


@dataclass(frozen=True)
class GEMSb(FixedBudget):
    """GEMS-b (Algorithm 3): GEMS on a fixed budget.

    Each of n rounds pulls ⌊T/n⌋ times, in the largest model with 4ᵏ·ι(Y(ψ_d S)) ≤ B and
    r_d(ζ) ≤ ⌊T/n⌋, and drops the targets at least σ·2⁻ᵏ behind the leader (Lemmas 2 and 9).
    It stops early, and so may spend less than ``budget``, in the cases that `GEMSc` does.

    Parameters
    ----------
    budget : int
        The most pulls.
    rounds : int
        The paper's n.
    selection_budget : float
        The paper's B.
    zeta : float
        The loss allowed to rounding, up to 1.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Algorithm 3.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = GEMSb(600, rounds=3, selection_budget=500)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    rounds: int = checked(as_count)
    selection_budget: float = checked(as_positive)
    zeta: float = checked(as_zeta, 1.0)

    revision: ClassVar[int] = 2
    _needs_noise_sd: ClassVar[bool] = True

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        per_round = math.ceil(rounding_samples(problem.dims[0], self.zeta))
        self._require_budget(self.rounds * per_round, f"each round needs {per_round} pulls")
        survivors = yield from self.eliminate(problem, context)
        survivors.conclude(context)

    def eliminate(self, problem: Problem, context: Context) -> Steps[Survivors]:
        """The algorithm as a subroutine. With too small a budget it takes no samples."""
        survivors, per_round = Survivors.everyone(problem), self.budget // self.rounds
        dims = [d for d in problem.dims if rounding_samples(d, self.zeta) <= per_round]
        for k in range(1, self.rounds + 1):
            if survivors.are_one():
                break
            d = survivors.select_dimension(context, dims, self.selection_budget * 0.25**k)
            if d is None:
                break
            context.note(stage=_stage(self), round=k, dimension=d, survivors=survivors.indices)
            observation = yield survivors.batch(context, d, per_round)
            survivors = survivors.eliminate(context, d, observation, margin=2.0**-k)
        return survivors


def _stage(gems: GEMSc | GEMSb) -> str:
    return f"{type(gems).__name__}(n={gems.rounds}, B={gems.selection_budget:g})"
