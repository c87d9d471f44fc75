"""A model for rates as a linear one, on the scale of the rates themselves."""

import numpy as np

from designs import Floats
from theory.noise.base import Linearised
from theory.problem import Problem, is_saturated, per_target, rate_rows, with_features, with_noise


def tangent(problem: Problem, at: Linearised, *, offsets: bool = False) -> Problem:
    """The linear problem that agrees with this one to first order, around some rates.

    Where each arm has a free rate, it agrees exactly. Otherwise it gives the rates' changes alone
    or, with ``offsets``, the rewards themselves.
    """
    if at.noise is problem.noise:
        return problem
    linear, family = with_noise(problem, at.noise), problem.noise.family
    if family is None or at.rates is None or is_saturated(problem):
        return linear

    def rows(features: Floats, rates: Floats) -> Floats:
        slopes = features * family.variance(rates)[:, None]
        return np.column_stack([slopes, family.sign * rates]) if offsets else slopes

    arms, targets = map(rows, (problem.arms, rate_rows(problem)), at.rates)
    return with_features(
        linear, arms, per_target(problem, targets), problem.rank, has_offset=offsets
    )
