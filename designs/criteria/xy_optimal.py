"""XY: the largest variance of a difference between two targets."""

from typing import Self

from designs.checks import Floats
from designs.criteria.g_optimal import G
from designs.directions import Pairs
from designs.program import precondition


class XY(G):
    """The CVXPY expression and the lower bound of `G`, on pairs that are never all listed."""

    meaning = "the largest variance of a difference between two targets"

    @classmethod
    def posed(cls, arms: Floats, targets: Floats) -> Self:
        pairs = Pairs.of(targets)
        return cls(precondition(arms, pairs), pairs)
