"""Step an algorithm, and hold it to the protocol."""

import inspect

from numpy.linalg import LinAlgError

from designs import disown
from linbai.protocol.conduct import Conduct, declaration
from linbai.protocol.context import Algorithm, Context
from linbai.protocol.messages import Batch, Observation
from theory import Answer, Problem

ROUNDING = 1e-12  # relative, in a sum of costs, so that 0.3 pays for three pulls at 0.1


class ProtocolError(ValueError):
    """An algorithm broke the rules that every algorithm must keep."""


class OverBudgetError(ProtocolError):
    """An algorithm asked for more pulls than its budget has left."""


def require_algorithm(algorithm: object) -> None:
    """Refuse anything that cannot be run."""
    if inspect.isclass(algorithm) or not callable(getattr(algorithm, "run", None)):
        raise ValueError(
            "An algorithm must be an object with a run method, such as "
            f"lb.algorithms.TrackBudget(100), not {algorithm!r}."
        )


class Driver:
    """One run of an algorithm. Simulation and live experiments both go through it."""

    def __init__(
        self, algorithm: Algorithm, conduct: Conduct, problem: Problem, context: Context
    ) -> None:
        self._question = context.pose(conduct.question)
        self._question.check(problem)
        declaration(algorithm, "_check", problem)
        self._name = type(algorithm).__name__
        self._budget = conduct.most_pulls
        self._spend = conduct.spend
        if conduct.spend and context.costs is None:
            raise ValueError(
                f"{self._name}'s spend is a sum of money, so it needs a live experiment on a study "
                "with costs: from_table(..., cost=) (--cost)."
            )
        self._n_arms, self._closed = problem.n_arms, problem._closed
        self._context = context
        self._checked: Answer | None = None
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
            if self._context.answer is None:
                raise ProtocolError(
                    f"{self._name} finished without calling context.recommend(arm)."
                ) from None
            self._check_answer()
            return None
        except LinAlgError as error:
            disown(error, f"{self._name}.run")
            raise
        self._check_answer()
        if not isinstance(batch, Batch):
            raise ProtocolError(f"{self._name} yielded {batch!r}; it must yield a Batch.")
        last = batch.indices[-1] if batch.blocks is None else batch.indices.max()
        if last >= self._n_arms:
            raise ProtocolError(
                f"{self._name} asked for arm {last}, but the arms are numbered "
                f"0 to {self._n_arms - 1}."
            )
        if self._closed and not set(self._closed).isdisjoint(batch.indices.tolist()):
            raise ProtocolError(f"{self._name} asked for a setting that is excluded.")
        if self._context.spent + batch.total > self._budget:
            raise OverBudgetError(
                f"{self._name} asked for {batch.total:,} pulls after {self._context.spent:,}, "
                f"past its budget of {self._budget:,}."
            )
        if self._spend and (costs := self._context.costs) is not None:
            total = self._context.paid + costs[batch.indices] @ batch.counts
            if total > self._spend * (1 + 2 * ROUNDING):
                raise OverBudgetError(
                    f"{self._name} asked for pulls that bring the cost to {total:g}, past the "
                    f"{self._spend:g} that it may spend."
                )
        return batch

    def _check_answer(self) -> None:
        answer = self._context.answer
        if answer is None or answer == self._checked:
            return
        if len(set(answer)) < len(answer) or not self._question.admits(answer):
            raise ProtocolError(
                f"{self._name} recommended {answer}, which is no answer to {self._question!r}."
            )
        self._checked = answer
