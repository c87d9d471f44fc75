"""XY: the largest variance of a difference between two targets."""

from typing import Self

from designs.checks import MAX_PAIRED_TARGETS, Floats
from designs.criteria.g_optimal import G
from designs.directions import Pairs
from designs.program import precondition


class XY(G):
    """The CVXPY expression and the lower bound of `G`, on pairs that are never all listed."""

    meaning = "the largest variance of a difference between two targets"

    @classmethod
    def posed(cls, arms: Floats, targets: Floats) -> Self:
        if not 2 <= len(targets) <= MAX_PAIRED_TARGETS:
            raise ValueError(
                f"XY compares all pairs, so it needs from two targets to the size limit of "
                f"{MAX_PAIRED_TARGETS:,}, not {len(targets):,}."
            )
        pairs = Pairs(targets - targets[0])
        return cls(precondition(arms, pairs), pairs)
