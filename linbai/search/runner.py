"""Run a live experiment to its end, by calling ``evaluate``."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator

import pandas as pd

from linbai.live.experiment import Experiment
from linbai.search.calls import Call, Evaluator, Result, make_calls
from linbai.search.failures import GIVE_UP, Failures
from linbai.support.checks import StudyWarning

_MANY = 500  # calls
_SLACK = 1e-9  # relative: a running total of costs gathers more rounding error than one sum


class Runner:
    """``cap`` limits what is spent. With ``is_kept``, each call is saved as soon as it ends.

    Attributes
    ----------
    spent : float
        On the calls begun, earlier processes' too: their number or, with costs, their cost.
    """

    def __init__(
        self, experiment: Experiment, evaluator: Evaluator, cap: float | None, *, is_kept: bool
    ) -> None:
        self._experiment, self._evaluator, self._is_kept = experiment, evaluator, is_kept
        self._cap = (cap or math.inf) * (1 + _SLACK)
        study, runs = evaluator.space.study, experiment.observations()
        self._costs = [1.0] * len(study.settings) if study.costs is None else study.costs.tolist()
        arms, self._names = runs["arm"], experiment.outcomes
        self.spent = math.fsum(self._costs[a] for a in arms[runs["state"].isin(["done", "failed"])])
        self._failures = Failures(arms[runs["state"] == "done"])
        self._unsaved: dict[int, Result | None] = {}
        self._values = Counter[float]()  # the results, until two differ
        self._is_capped, self._failed_at = False, ""
        self._hopeless: list[int] = []

    def run(self, n_jobs: int, report: Callable[[float], None]) -> None:
        """Until it is done, or the cap is reached. ``report`` is told what is spent."""

        def keep(call: Call, result: Result | Exception) -> None:
            self._keep(call, result)
            report(self.spent)

        report(self.spent)
        while not self._is_capped and len(runs := self._experiment.ask()):
            try:
                make_calls(self._evaluator, self._calls(runs), n_jobs, keep)
            finally:
                self._save()
            self._give_up()
            self._check_variation()
            if self._failures.are_repeated:
                raise self.stopped("evaluate keeps failing") from self._failures.last
        if self._failures.last and "done" not in self._experiment.observations()["state"].values:
            raise self.stopped("Every call of evaluate failed") from self._failures.last

    def stopped(self, reason: str) -> RuntimeError:
        """The error that names the cause."""
        resume = " Call find_best again to resume from the journal." if self._is_kept else ""
        return RuntimeError(f"{reason}, so the search has stopped. {self.last_failure}{resume}")

    @property
    def last_failure(self) -> str:
        """A sentence; empty if no call has failed in this process."""
        if (error := self._failures.last) is None:
            return ""
        cause = f"{type(error).__name__}: {str(error)[:300].rstrip('.')}"
        return f"The last failure, for {self._failed_at}, was {cause}."

    def _calls(self, runs: pd.DataFrame) -> Iterator[Call]:
        """The open runs, for as long as nothing calls for a pause."""
        items = [None] * len(runs) if self._evaluator.items is None else runs.iloc[:, 0].tolist()
        for call in map(Call, runs.index.tolist(), runs["arm"].tolist(), items):
            if self._hopeless or self._failures.are_repeated:
                return
            if self.spent + self._costs[call.arm] > self._cap:
                self._is_capped = True
                return
            self.spent += self._costs[call.arm]
            yield call

    def _keep(self, call: Call, result: Result | Exception) -> None:
        self._unsaved[call.run] = None if isinstance(result, Exception) else result
        if isinstance(result, Exception):
            self._failures.failed(call.arm, result)
            self._failed_at = self._evaluator.describe(call)
        else:
            self._failures.succeeded(call.arm)
            if len(self._values) < 2:
                self._values[result[0]] += 1
        self._hopeless += self._failures.hopeless()
        if self._is_kept:
            self._save()

    def _save(self) -> None:
        """A result that is told twice counts once, so this may be interrupted and done again."""
        values = {run: value for run, value in self._unsaved.items() if value is not None}
        if values:
            columns = dict(zip(self._names, zip(*values.values(), strict=True), strict=True))
            self._experiment.tell(
                list(values), columns if len(self._names) > 1 else columns[self._names[0]]
            )
        if failed := [run for run in self._unsaved if run not in values]:
            self._experiment.fail(failed)
        self._unsaved.clear()

    def _check_variation(self) -> None:
        """With no scatter to judge by, only a cap or the items' end would stop a confidence."""
        study = self._evaluator.space.study
        if self._cap < math.inf or self._evaluator.items or study.problem.family:
            return
        if len(self._values) == 1 and self._values.total() >= max(_MANY, 3 * len(study.settings)):
            ((value, count),) = self._values.items()
            raise ValueError(
                f"evaluate returned {value:g} in all {count:,} calls, so no confidence can be "
                "reached. Check it or, for rare events, give family."
            )

    def _give_up(self) -> None:
        arms, self._hopeless = self._hopeless, []
        for arm in arms:
            label = self._evaluator.space.study.problem.arm_labels[arm]
            try:
                self._experiment.exclude(arm)
            except ValueError:
                reason = f"evaluate keeps failing for {label}, which the question needs"
                raise self.stopped(reason) from self._failures.last
            warnings.warn(
                f"evaluate failed {GIVE_UP} times for {label} and never worked there, so the "
                f"search goes on without it. {self.last_failure}",
                StudyWarning,
                stacklevel=4,
            )
