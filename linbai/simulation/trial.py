"""One run of one algorithm."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from designs import MAX_RUNS, call_users
from linbai.protocol import Algorithm, Batch, Conduct, Context, conduct_of
from linbai.protocol.conduct import answering, require_answer
from linbai.protocol.driver import Driver, require_algorithm
from linbai.simulation.rewards import Rewards, reward_source
from theory import Answer, Instance, Question, asked, require_instance

Truth = Instance | Callable[[np.random.Generator], Instance]

_MOST_UNLIMITED_BATCHES = 200_000
# Each purpose has a random stream of its own, so that drawing more for one moves no other.
_INSTANCE, _SUMS, _ALGORITHM, _SCATTER = range(4)


class Outcome(NamedTuple):
    """How a trial ended. ``seconds`` is the CPU time up to ``settled_at``, or else to the end."""

    recommended: int  # the first target of the answer, or −1 if it selects none
    correct: bool
    regret: float
    samples: int
    stopped: bool
    settled_at: float
    seconds: float
    answer: Answer
    batches: float = math.nan  # older checkpoints did not keep it


@dataclass(frozen=True, eq=False)
class Trial:
    """Everything that decides a trial but its number."""

    truth: Truth
    algorithm: Algorithm
    seed: int
    horizon: int | None = None
    rewards: Rewards = "gaussian"
    solver: str = "auto"
    question: Question | None = None  # to score by, in place of the algorithm's own
    sign: int | None = None  # of a study, whose goal says which side of a level is better

    def __post_init__(self) -> None:
        require_algorithm(self.algorithm)
        if not callable(self.truth):
            require_instance(self.truth)
        if self.question is not None:
            vars(self)["algorithm"] = answering(self.algorithm, asked(self.question))
        name, own = type(self.algorithm).__name__, self.conduct.question
        if self.horizon is None and self.conduct.never_stops:
            raise ValueError(
                f"{name} never stops, so it needs a horizon: the number of samples after which "
                "each trial ends, such as horizon=100_000."
            )
        if self.question is not None and self.question.with_eps(own.eps) != own:
            require_answer(self.algorithm, self.question, self.instance(0).problem)

    @cached_property
    def conduct(self) -> Conduct:
        """What the algorithm declares."""
        return conduct_of(self.algorithm)

    @property
    def scored_by(self) -> Question:
        """The question that decides what is correct."""
        return self.question or self.conduct.question

    def instance(self, number: int) -> Instance:
        """The instance of this trial. It is the same for every algorithm."""
        if not callable(self.truth):
            return self.truth
        return require_instance(call_users(self.truth, self._stream(number, _INSTANCE)))

    def run(
        self,
        number: int,
        watch: Callable[[Context, Batch | None], Any] | None = None,
        *,
        open_context: Callable[..., Context] = Context,
    ) -> Outcome:
        """Run it. ``watch`` sees each batch and then None, and returns true to cut it off."""
        instance = self.instance(number)
        problem, source = instance.problem, reward_source(instance, self.rewards)
        noise, scatter = self._stream(number, _SUMS), self._stream(number, _SCATTER)
        limit = min(self.conduct.most_pulls, self.horizon or math.inf)
        rng = self._stream(number, _ALGORITHM)
        context = open_context(problem, rng, limit=limit, solver=self.solver, _sign=self.sign)
        question = context.pose(self.scored_by)
        question.check(problem)
        truth = question.true_means(instance)
        is_right = cache(lambda answer: question.accepts(question.loss(answer, truth)))

        start, settled_at, settled_time = time.process_time(), math.nan, math.nan
        driver, observation = Driver(self.algorithm, self.conduct, problem, context), None
        for batches in count(1):
            batch = driver.advance(observation)
            if context.answer is None or not is_right(context.answer):
                settled_at = math.nan
            elif math.isnan(settled_at):
                settled_at, settled_time = context.spent, time.process_time()
            if (
                batch is None
                or not self._has_room(context.spent, batch)
                or (watch and watch(context, batch))
            ):
                break
            observation = source(batch, noise, scatter)
            context.spent += batch.total
            if batches > _MOST_UNLIMITED_BATCHES and limit == math.inf:
                raise ValueError(
                    f"{type(self.algorithm).__name__} has not stopped after {batches - 1:,} "
                    "batches. If it may never stop, give a horizon."
                )

        if (answer := context.answer) is None:  # cut off before any answer, so it can only guess
            order = np.roll(np.arange(problem.n_targets), -noise.integers(problem.n_targets))
            context.recommend(answer := question.answer(np.zeros(len(order)), order))
            settled_at, settled_time = context.spent, time.process_time()
        if watch:
            watch(context, None)
        correct = bool(is_right(answer))
        return Outcome(
            answer[0] if answer else -1,
            correct,
            question.loss(answer, truth),
            context.spent,
            batch is None,
            float(settled_at) if correct else math.nan,
            (settled_time if correct else time.process_time()) - start,
            answer,
            batches - 1,
        )

    def _has_room(self, spent: int, batch: Batch) -> bool:
        # Without a horizon, a tie still ends: rounds grow geometrically towards this one.
        horizon = self.horizon or MAX_RUNS - 1
        if self.conduct.overruns_horizon:
            return spent < horizon and spent + batch.total < MAX_RUNS
        return spent + batch.total <= horizon

    def _stream(self, number: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number, purpose)))
