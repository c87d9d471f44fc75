"""A model for rates as a linear one, on the scale of the rates themselves."""

import numpy as np

from designs import Floats, read_only
from theory.problem import Problem, altered, is_saturated, rates_of

_LEAST_SD_RATIO = 1e-5  # an arm whose rate is all but 0 counts as no more precise than this


def tangent(
    problem: Problem, at_arms: Floats, at_targets: Floats, *, offsets: bool = False
) -> Problem:
    """The linear problem that agrees with this one to first order, around these rates.

    Where each arm has a free rate, it agrees exactly. Otherwise it gives the rates' changes alone
    or, with ``offsets``, the rewards themselves through one more feature, whose coefficient is 1.
    """
    model = rates_of(problem)
    assert model is not None
    linear = altered(problem, family=None, dispersion=1.0, sign=1)
    if not is_saturated(problem):

        def rows(features: Floats, rates: Floats) -> Floats:
            slopes = features * model.variance(rates)[:, None]
            return read_only(np.column_stack([slopes, model.sign * rates]) if offsets else slopes)

        arms = rows(problem.arms, at_arms)
        targets = rows(problem.targets, at_targets) if problem.has_separate_targets else arms
        linear = altered(linear, arms=arms, targets=targets, dims=(arms.shape[1],), _pinned=offsets)
    return with_variances(linear, model.dispersion * model.variance(at_arms))


def with_variances(problem: Problem, variances: Floats) -> Problem:
    """The same linear problem, with this variance for one run of each arm."""
    sds = np.sqrt(variances)
    return altered(problem, noise_sd=np.maximum(sds, _LEAST_SD_RATIO * sds.max()), _unit=None)


def offset_row(problem: Problem) -> Floats:
    """A row whose mean is known to be its last entry, at the size of the problem's offsets."""
    return np.eye(1, problem.dim, problem.dim - 1) * np.abs(problem.arms[:, -1]).max()
