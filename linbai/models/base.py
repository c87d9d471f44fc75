"""What a model must say."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from designs import Floats, Ints
from linbai.models.runs import Runs
from theory import Problem, Question
from theory.factors import Factors
from theory.problem import factors_of


class Estimates(ABC):
    """What a model makes of some runs. All is in the reward's units, with NaN for the unknown.

    Attributes
    ----------
    df : float
        That of Student's t for the standard errors; inf where they are taken as exact.
    """

    df: float

    @abstractmethod
    def targets(self) -> tuple[Floats, Floats]:
        """Each target's mean and its standard error."""

    @abstractmethod
    def comparable(self, *, relative: bool) -> Floats:
        """The means to compare. With ``relative``, they may all be out by one constant."""

    def merits(self, *, relative: bool) -> Floats:
        """The same, for the targets that may be picked."""
        return self.comparable(relative=relative)

    def unplaced(self, *, relative: bool) -> NDArray[np.bool_]:
        """The targets that these runs should have placed, and cannot."""
        return np.isnan(self.merits(relative=relative))

    @abstractmethod
    def leads(self, leader: int, rivals: Ints) -> tuple[Floats, Floats]:
        """One target's lead over some others, and its standard error."""


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """How the targets' means follow from runs. An algorithm names the one that it decides by."""

    problem: Problem

    name: ClassVar[str]  # as a journal has it
    has_formula: ClassVar[bool] = True  # so that a study's tests of its formula bear on it
    # Its intervals hold whatever the truth is. If not, they are what its prior leads it to believe.
    is_guaranteed: ClassVar[bool] = True
    # Its methods recommend by `Estimates.merits` alone, so their pick can be renewed without them.
    picks_by_merit: ClassVar[bool] = False
    needs_single_runs: ClassVar[bool] = False  # an entry for each, and not an arm's totals

    @abstractmethod
    def fit(self, runs: Runs, rng: np.random.Generator) -> Estimates:
        """The estimates from these runs."""

    @abstractmethod
    def residuals(self, runs: Runs, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """For entries that all have a result: their fitted means with any shared effects, and what
        is left of their averages. With a family, that is Pearson's residual.
        """

    @abstractmethod
    def lost_with(self, arms: list[int]) -> NDArray[np.bool_]:
        """Which of its separate targets cannot be had once these arms cannot be run."""

    @abstractmethod
    def unplaceable(self, question: Question) -> NDArray[np.bool_]:
        """Which targets no runs at all could place, as this question needs."""

    @abstractmethod
    def as_pilot(self, runs: Runs, n_arms: int) -> Runs:
        """What a new experiment on the first ``n_arms`` can keep of these runs."""


@dataclass(frozen=True, eq=False)
class PriorModel(Model):
    """One with a prior over the factors' levels, which can predict any setting."""

    has_formula: ClassVar[bool] = False
    is_guaranteed: ClassVar[bool] = False
    picks_by_merit: ClassVar[bool] = True

    @cached_property
    def factors(self) -> Factors:
        """The levels of each arm and target."""
        return factors_of(self.problem)

    def lost_with(self, arms: list[int]) -> NDArray[np.bool_]:
        return self.factors.lost_with(arms)

    def unplaceable(self, question: Question) -> NDArray[np.bool_]:
        return np.zeros(self.problem.n_targets, dtype=bool)
