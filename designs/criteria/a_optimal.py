"""A: tr M⁻¹, the sum of the coefficients' variances."""

from typing import Self

import numpy as np

from designs.checks import Floats
from designs.criteria.axes import axes_of
from designs.criteria.i_optimal import I
from designs.directions import Listed


class A(I):
    """The trace is the mean variance of the p axes, each times √p.

    So the CVXPY expression, min tr Q with [[Q, I], [I, M]] ⪰ 0, and the lower bound,
    tr M⁻¹ ≥ (tr √N)² / tr(NM), are those of `I` with these targets.
    """

    meaning = "the sum of the coefficients' variances"
    takes_targets = False

    @classmethod
    def posed(cls, arms: Floats, targets: Floats) -> Self:
        axes = axes_of(arms)
        factor = np.sqrt(len(axes.rows))
        return cls(axes.scaled_program(factor), Listed(factor * axes.rows))
