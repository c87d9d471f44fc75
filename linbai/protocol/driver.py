"""Step an algorithm, and hold it to the protocol."""

import inspect
import math

from linbai.protocol.context import Algorithm, Context
from linbai.protocol.messages import Batch, Observation
from theory.problem import Problem


class ProtocolError(ValueError):
    """An algorithm broke the rules that every algorithm must keep."""


def budget_of(algorithm: Algorithm) -> float:
    """The pulls that the algorithm may make; inf if it has no ``budget``."""
    return getattr(algorithm, "budget", None) or math.inf


def require_algorithm(algorithm: object) -> None:
    """Refuse anything that cannot be run."""
    if inspect.isclass(algorithm) or not callable(getattr(algorithm, "run", None)):
        raise ValueError(
            "An algorithm must be an object with a run method, such as "
            f"lb.algorithms.TrackBudget(100), not {algorithm!r}."
        )


class Driver:
    """One run of an algorithm. Simulation and live experiments both go through it."""

    def __init__(self, algorithm: Algorithm, problem: Problem, context: Context) -> None:
        self._name = type(algorithm).__name__
        self._budget = budget_of(algorithm)
        self._n_arms = problem.n_arms
        self._context = context
        self._steps = algorithm.run(problem, context)
        if not inspect.isgenerator(self._steps):
            raise ProtocolError(f"{self._name}.run must be a generator: it yields each Batch.")

    def advance(self, observation: Observation | None) -> Batch | None:
        """Deliver the last batch's results, if any. Return the next batch, or None at the end."""
        try:
            batch = self._steps.send(observation)  # type: ignore[arg-type]
        except StopIteration as finish:
            if finish.value is not None:
                self._context.recommend(finish.value)
            if self._context.recommendation is None:
                raise ProtocolError(
                    f"{self._name} finished without calling context.recommend(arm)."
                ) from None
            return None
        if not isinstance(batch, Batch):
            raise ProtocolError(f"{self._name} yielded {batch!r}; it must yield a Batch.")
        if batch.indices[-1] >= self._n_arms:
            raise ProtocolError(
                f"{self._name} asked for arm {batch.indices[-1]}, but the arms are numbered "
                f"0 to {self._n_arms - 1}."
            )
        if self._context.spent + batch.total > self._budget:
            raise ProtocolError(
                f"{self._name} asked for {batch.total:,} pulls after {self._context.spent:,}, "
                f"past its budget of {self._budget:,}."
            )
        return batch
