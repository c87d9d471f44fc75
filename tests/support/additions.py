"""One of each thing that can be added, written as its one new file would be."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import stats

import linbai as lb
from linbai.algorithms.base import FixedBudget
from linbai.models.terms import Term
from theory.noise import Bounded, Noise
from theory.noise.base import Linearised
from theory.outcomes import OutcomeModel
from theory.questions.base import Margins, Question


@dataclass(frozen=True)
class Leaders(Question):
    """The best few."""

    count: int
    eps: float = 0.0

    def select(self, means, ranking):
        return ranking[: self.count]

    def margins(self, targets, answer):
        rows = targets[list(answer), None] - np.delete(targets, answer, axis=0)
        rows = rows.reshape(-1, targets.shape[1])
        return Margins(rows, np.full(len(rows), self.eps))

    def ways_to_err(self, n_targets):
        return self.count * (n_targets - self.count)

    def describe(self, eps):
        return f"the best {self.count}, to within {eps}"

    def admits(self, answer):
        return len(answer) == self.count


@dataclass(frozen=True)
class Above(Question):
    """The targets over a level, which needs their own means and may select none."""

    level: float
    eps: float = 0.0

    relative: ClassVar[bool] = False
    reward_fields: ClassVar[tuple[str, ...]] = ("level", "eps")

    def select(self, means, ranking):
        return ranking[means[ranking] > self.level]

    def margins(self, targets, answer):
        signs = np.where(np.isin(np.arange(len(targets)), answer), 1.0, -1.0)
        return Margins(signs[:, None] * targets, self.eps - signs * self.level)

    def ways_to_err(self, n_targets):
        return n_targets

    def describe(self, eps):
        return f"all that exceed {self.level}, to within {eps}"


@dataclass(frozen=True)
class Counts(OutcomeModel):
    """Poisson."""

    possible_means: ClassVar[tuple[float, float]] = (0.0, np.inf)

    def sd(self, means):
        return np.sqrt(means)

    def sample(self, means, counts, rng):
        return rng.poisson(means * counts).astype(float)


@dataclass(frozen=True)
class Ranged(Noise):
    """Any noise that keeps an outcome from 0 to ``width``, by Hoeffding's inequality."""

    width: float

    is_normal: ClassVar[bool] = False
    is_upper_bound: ClassVar[bool] = True

    @property
    def sd(self):
        return self.width / 2

    def describe(self):
        return f"independent outcomes from 0 to {self.width:g}"

    def critical(self, tail, at_once=None):
        return np.sqrt(2 * np.log(1 / tail))

    def objection(self, outcome, trials):
        return None if 0 <= outcome <= self.width else f"{outcome:g} is out of range."


@dataclass(frozen=True)
class SetUp(Term):
    """A setting is set up once in each batch, with an error that all its runs there share."""

    ratio: float

    def loadings(self, runs, features):
        return runs.indices

    def describe(self):
        return f"a set-up error of {self.ratio:g} times that sd"


@dataclass(frozen=True)
class Even(FixedBudget):
    """Equal replication."""

    spare: int = 0

    def run(self, problem, context):
        each = (self.budget - self.spare) // problem.n_arms
        seen = yield lb.Batch(np.arange(problem.n_arms), each)
        context.recommend(context.argmax(lb.fit(problem, seen).estimate(problem.targets).mean))


@dataclass(frozen=True)
class Proportional(Noise):
    """Gaussian, with an sd that is a known ``share`` of the mean."""

    share: float

    sd = None
    follows_means: ClassVar[bool] = True

    def describe(self):
        return f"Gaussian noise whose sd is {self.share:g} of the mean"

    def linearise(self, evidence, delta):
        runs, sums = evidence.totals()
        reach = stats.norm.isf(delta / len(runs)) * self.share / np.sqrt(runs) if delta else 0
        return Linearised(Bounded(self.share * sums / runs / (1 - reach)))
