"""One run of one algorithm."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from designs.checks import MAX_RUNS
from linbai.protocol import Algorithm, Batch, Context
from linbai.protocol.driver import Driver, budget_of, require_algorithm
from linbai.simulation.rewards import Rewards, reward_source
from theory.instance import Instance, require_instance

Truth = Instance | Callable[[np.random.Generator], Instance]

_MOST_UNLIMITED_BATCHES = 200_000


def is_within(regret: Any, eps: float) -> Any:
    """Whether regrets are at most ``eps``, where 0.8 − 0.7 counts as 0.1."""
    return regret <= eps * (1 + 1e-9)


class Outcome(NamedTuple):
    """How a trial ended. ``seconds`` is the CPU time up to ``settled_at``, or else to the end."""

    recommended: int
    correct: bool
    regret: float
    samples: int
    stopped: bool
    settled_at: float
    seconds: float


@dataclass(frozen=True, eq=False)
class Trial:
    """Everything that decides a trial but its number."""

    truth: Truth
    algorithm: Algorithm
    seed: int
    horizon: int | None = None
    rewards: Rewards = "gaussian"
    solver: str = "auto"

    def __post_init__(self) -> None:
        require_algorithm(self.algorithm)
        if not callable(self.truth):
            require_instance(self.truth)
        if self.horizon is None and getattr(self.algorithm, "never_stops", False):
            raise ValueError(
                f"{type(self.algorithm).__name__} never stops, so it needs a horizon: the number "
                "of samples after which each trial ends, such as horizon=100_000."
            )

    def instance(self, number: int) -> Instance:
        """The instance of this trial. It is the same for every algorithm."""
        return (
            require_instance(self.truth(self._stream(number, 0)))
            if callable(self.truth)
            else self.truth
        )

    def run(
        self, number: int, watch: Callable[[Context, Batch | None], Any] | None = None
    ) -> Outcome:
        """Run it. ``watch`` sees each batch and then None, and returns true to cut it off."""
        instance, noise = self.instance(number), self._stream(number, 1)
        source, budget = reward_source(instance, self.rewards), budget_of(self.algorithm)
        # Without a horizon, a tie still ends: rounds grow geometrically towards this one.
        horizon = self.horizon or MAX_RUNS - 1
        limit = min(budget, self.horizon or math.inf)
        context = Context(
            instance.problem, self._stream(number, 2), limit=limit, solver=self.solver
        )
        acceptable = is_within(instance.gaps, getattr(self.algorithm, "eps", 0) or 0)

        start, settled_at, settled_time = time.process_time(), math.nan, math.nan
        driver, observation, batches = Driver(self.algorithm, instance.problem, context), None, 0
        while True:
            batch = driver.advance(observation)
            if context.recommendation is None or not acceptable[context.recommendation]:
                settled_at = math.nan
            elif math.isnan(settled_at):
                settled_at, settled_time = context.spent, time.process_time()
            if (
                batch is None
                or context.spent + batch.total > horizon
                or (watch and watch(context, batch))
            ):
                break
            observation = source(batch, noise)
            context.spent += batch.total
            batches += 1
            if batches > _MOST_UNLIMITED_BATCHES and limit == math.inf:
                raise ValueError(
                    f"{type(self.algorithm).__name__} has not stopped after {batches - 1:,} "
                    "batches. If it may never stop, give a horizon."
                )

        if context.recommendation is None:  # cut off before any answer, so it can only guess
            context.recommend(int(noise.integers(instance.problem.n_targets)))
            settled_at, settled_time = context.spent, time.process_time()
        if watch:
            watch(context, None)
        assert context.recommendation is not None
        regret = float(instance.gaps[context.recommendation])
        correct = bool(acceptable[context.recommendation])
        return Outcome(
            context.recommendation,
            correct,
            regret,
            context.spent,
            batch is None,
            float(settled_at) if correct else math.nan,
            (settled_time if correct else time.process_time()) - start,
        )

    def _stream(self, number: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(number, purpose)))
