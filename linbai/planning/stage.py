"""What the new runs must answer, once all that rests on the pilot has taken its share of δ."""

from typing import NamedTuple

import numpy as np

from designs import Floats
from linbai.inference.separate_noise import are_fitted_apart, group_dfs
from theory.problem import Problem, noise_groups, single_df
from theory.questions.base import Question


class Stage(NamedTuple):
    """A linear problem, its question, and the new runs' share of the chance of an error."""

    problem: Problem
    question: Question
    delta: float
    # Whether the sds are only upper bounds. A simulated quantile may then rise as some of them
    # fall, so the union bound is used, which cannot.
    has_bounded_noise: bool = False

    @property
    def can_simulate(self) -> bool:
        """Whether the errors' joint law is known."""
        return not self.has_bounded_noise and noise_groups(self.problem) is None

    def noise_estimates(self, *, joined: bool) -> tuple[Floats, int]:
        """Each estimate's degrees of freedom, and how many of them one margin's error can involve.

        Blocks or earlier runs may have ``joined`` groups that the model keeps apart.
        """
        problem = self.problem
        if noise_groups(problem) is None:
            return np.array([df] if (df := single_df(problem)) else []), 1
        dfs = group_dfs(problem)
        are_apart = not joined and problem.target_arms is not None and are_fitted_apart(problem)
        return dfs, 1 + self.question.relative if are_apart else len(dfs)
