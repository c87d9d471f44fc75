"""Rule out each target as the best, at 1/δ and with no union bound.

The best target loses to no other, so it does not matter which challenges it in each batch, as long
as that is settled beforehand. The proof is in docs/mathematics/track-confidence.md.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from designs import Floats, Ints
from linbai.inference.bets import HALVINGS, Accounts, bet_sizes, has_reached
from linbai.inference.stopping import MixtureRule, weighed
from linbai.models import Fit
from theory import standard_features


class Challengers(NamedTuple):
    """The leader challenges every other target, and the runner-up challenges the leader."""

    leader: int
    runner_up: int


class Challenges:
    """Each target's wealth against its challengers. Once ruled out, it stays so."""

    def __init__(self, n_targets: int) -> None:
        self.left: Ints = np.arange(n_targets)  # the targets not ruled out
        self._exponents = np.zeros((n_targets, len(HALVINGS)))
        self._fits: list[Fit] = []

    def update(
        self, rule: MixtureRule, fits: Sequence[Fit], challengers: Sequence[Challengers | None]
    ) -> None:
        """Take in the batches not yet seen, at the rule's δ. One without challengers is no test."""
        if any(seen is not fit for seen, fit in zip(self._fits, fits, strict=False)):  # refitted
            vars(self).update(vars(Challenges(len(self._exponents))))
        targets = rule.problem.targets
        for batch in range(len(self._fits), len(fits)):
            self._fits.append(fits[batch])
            if (pair := challengers[batch]) is None or not (left := self.left).size:
                continue
            rivals = np.where(left == pair.leader, pair.runner_up, pair.leader)
            weight, lead = weighed(fits[batch], targets[rivals] - targets[left], 0.0 * left)
            bets = _bets(rule, rivals, left)
            self._exponents[left] += rule.winnings(batch, weight, lead, bets, 0)
            self.left = left[~has_reached(self._exponents[left], -math.log(rule.delta))]

    def accounts(self, rule: MixtureRule, leader: int, targets: Ints) -> Accounts:
        """The accounts of some targets, which the leader is to challenge next."""
        bets = _bets(rule, leader, targets)
        return Accounts(self._exponents[targets], bets, -math.log(rule.delta))


def _bets(rule: MixtureRule, rivals: Ints | int, targets: Ints) -> Floats:
    standard = standard_features(rule.problem).targets
    return bet_sizes(standard[rivals] - standard[targets])
