"""The linear model in which every setting has a mean of its own."""

from dataclasses import replace

import numpy as np

from theory import Problem
from theory.factors import positions_in
from theory.problem import factors_of, with_factors, with_features

SMALL = 200  # settings, for which designs on a feature each are quick
MAX_COLUMNS = 1000


def with_own_means(problem: Problem, columns: int | None = None) -> Problem:
    """A feature for each arm, among so many ``columns``. Each target is an arm or an average."""
    factors, arms = factors_of(problem), np.eye(problem.n_arms, columns)
    targets = factors.averaging() @ arms if problem.has_separate_targets else arms
    if members := factors.members:
        rows = arms[positions_in(members.levels, factors.arms)]
        factors = replace(factors, members=replace(members, rows=rows))
    return with_factors(with_features(problem, arms, targets, problem.n_arms), factors)
