"""Algorithm 4 of Zhu et al. (2022): select candidates with many models, then validate them."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from designs import Ints
from linbai.algorithms.base import FixedBudget, as_zeta, checked
from linbai.algorithms.papers.gems import GEMSb
from linbai.protocol import Batch, Context, Steps
from theory import Problem
from theory.schedules import floor_w


@dataclass(frozen=True)
class SelectValidate(FixedBudget):
    """Algorithm 4: model selection on a fixed budget, robust to misspecification.

    ``budget`` is the total, the paper's 2T. The first half runs `GEMSb` over a grid of B = 2ⁱ and
    n = 2ʲ; the second pulls each of their picks equally and returns the best average (Theorems 4
    and 6). Validation must resolve the gap by itself, so the method needs T of about 100σ²/gap².

    An i whose share of the budget allows no j is skipped, and a target picked twice is validated
    once. Subroutines that stop early leave their budget unspent. Every target must be an arm.

    Parameters
    ----------
    budget : int
        The most pulls.
    zeta : float
        The loss allowed to rounding, up to 1.

    References
    ----------
    Y. Zhu, J. Katz-Samuels and R. Nowak, "Near Instance Optimal Model Selection for Pure
    Exploration Linear Bandits", AISTATS 2022, Algorithm 4.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = SelectValidate(20_000)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    _: KW_ONLY
    zeta: float = checked(as_zeta, 1.0)

    revision: ClassVar[int] = 2
    _needs_noise_sd: ClassVar[bool] = True

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms = self._measured_targets(problem)
        self._require_budget(8, "each half needs 4 pulls")
        half, picks = self.budget // 2, []
        outer = floor_w(half)
        for i in range(1, outer + 1):
            inner = floor_w(half / outer / 2**i)
            for j in range(1, inner + 1):
                share = half // (outer * inner)
                gems = GEMSb(share, rounds=2**j, selection_budget=2**i, zeta=self.zeta)
                survivors = yield from gems.eliminate(problem, context)
                picks.append(survivors.leader(context))
        candidates = np.unique(picks)
        winner = yield from validate(context, target_arms, candidates, half // len(candidates))
        context.recommend(winner)


def validate(context: Context, target_arms: Ints, candidates: Ints, pulls: int) -> Steps[int]:
    """Pull each candidate target ``pulls`` times, and return the one with the best average."""
    context.note(stage="validation", survivors=candidates)
    observation = yield Batch(target_arms[candidates], pulls)
    means = observation.means[np.searchsorted(observation.indices, target_arms[candidates])]
    return int(candidates[context.argmax(means)])
