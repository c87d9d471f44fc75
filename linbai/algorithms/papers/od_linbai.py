"""OD-LinBAI, of Yang and Tan (2022)."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from designs import Design, Floats, Ints
from linbai.algorithms.halving import FittedHalving, target_rank
from linbai.protocol import Batch, Context, Steps
from theory import Problem
from theory.schedules import od_linbai_phases


@dataclass(frozen=True)
class ODLinBAI(FittedHalving):
    """OD-LinBAI (Yang and Tan 2022), by the rules of two third-party implementations.

    With d the rank, there are R = ⌈log2 d⌉ phases of m = (T − min(K, d(d+1)/2) − Σ_{r<R} ⌈d/2ʳ⌉)/R
    pulls. Phase r works in the survivors' span, pulls each ⌈π_i·m⌉ times for their G-optimal
    design π, fits that phase's data, and keeps the best ⌈d/2ʳ⌉.

    The design is reduced to at most d(d+1)/2 + 1 arms, which keeps the budget. For d = 1 there is
    one phase. Every target must be an arm, and no other arm is pulled.

    Parameters
    ----------
    budget : int
        The most pulls.

    References
    ----------
    V. Tan, "Minimax Optimal Fixed-Budget Best Arm Identification in Linear Bandits", a lecture on
    joint work with J. Yang.

    Examples
    --------
    >>> import linbai as lb
    >>> easy = lb.instances.standard_basis([0, 2, 0])
    >>> method = ODLinBAI(200)
    >>> lb.run(easy, method, rng=0).recommended
    1
    """

    def run(self, problem: Problem, context: Context) -> Steps[None]:
        target_arms = self._measured_targets(problem)
        kept, set_aside = od_linbai_phases(max(target_rank(problem), 1), problem.n_targets)
        self._require_budget(set_aside + 1, f"it sets {set_aside} pulls aside for rounding")
        per_phase = (self.budget - set_aside) / len(kept)

        def allocate(survivors: Ints) -> Batch:
            weights = _sparse_weights(context.g_design(problem.targets[survivors]))
            return Batch(target_arms[survivors], np.ceil(weights * per_phase * (1 - 1e-12)))

        yield from self._phases(problem, context, kept, allocate, own_span=True)


@lru_cache(maxsize=16)  # every trial starts from the same design
def _sparse_weights(design: Design) -> Floats:
    return design.sparse_weights(1e-5)
