"""Call ``evaluate``, several at a time, and lose no call that finishes."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from linbai.search.space import Space
from linbai.studies.study import Study, limits_of

Result = tuple[float, ...]  # the main outcome, and then each limit's


class Call(NamedTuple):
    """A run's id, its arm, and the index of any item."""

    run: int
    arm: int
    item: int | None


@dataclass(frozen=True, eq=False)
class Evaluator:
    """The user's function, on the user's own settings and items."""

    evaluate: Callable[..., Any]
    space: Space
    items: list[Any] | None

    def __call__(self, call: Call) -> Result | Exception:
        """The outcomes, or the exception of a failed run. A return that is no outcome raises."""
        item = () if self.items is None or call.item is None else (self.items[call.item],)
        try:
            returned = self.evaluate(dict(self.space.settings[call.arm]), *item)
        except Exception as error:
            return error
        study, name = self.space.study, self.space.outcome
        if not (limits := limits_of(study)):
            return (self._outcome(returned, name, study, call),)
        others = [limit.outcome for limit, _ in limits]
        if not isinstance(returned, Mapping) or not {*others} <= returned.keys():
            raise ValueError(
                f"With require, evaluate must return a dict with the main outcome and {others}, "
                f"not {returned!r:.100}."
            )
        rest = returned if name else {at: own for at, own in returned.items() if at not in others}
        values = (self._outcome(returned, limit.outcome, own, call) for limit, own in limits)
        return self._outcome(rest, name, study, call), *values

    def describe(self, call: Call) -> str:
        """For a message."""
        item = "" if call.item is None else f" on items[{call.item}]"
        return f"{self.space.study.problem.arm_labels[call.arm]}{item}"

    def _outcome(self, returned: Any, name: str | None, study: Study, call: Call) -> float:
        value = returned
        if isinstance(returned, Mapping):
            if name is None and len(returned) == 1:
                (name,) = returned
            if name not in returned:
                raise ValueError(
                    f"evaluate returned the outcomes {list(returned)}, so the formula's left side "
                    f"must name one of them, as in '{next(iter(returned), 'score')} ~ .'."
                    + (f" It names {name!r}." if name else "")
                )
            value = returned[name]
        try:
            is_one = not isinstance(value, str | bytes) and np.ndim(value) == 0
            number = float(value) if is_one else math.nan
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        opening = f"evaluate returned {value!r:.60} for {self.describe(call)}"
        if not abs(number) <= 1e100:
            raise ValueError(
                f"{opening}, and it must return a finite number. To mark a failed run, raise an "
                "exception. If this is a bad outcome, return a bad score."
            )
        problem = study.problem
        if problem.family and problem.noise.objection(number, 1):
            kind = "0 or 1" if problem.family == "binomial" else "a count"
            raise ValueError(f"{opening}, but with family={problem.family!r} it must be {kind}.")
        return number


def make_calls(
    evaluator: Evaluator,
    calls: Iterable[Call],
    n_jobs: int,
    keep: Callable[[Call, Result | Exception], None],
) -> None:
    """Give each result to ``keep``, in this thread. ``calls`` is read as workers become free.

    If anything raises, Ctrl-C included, no more calls begin, and those under way are kept first.
    """
    if n_jobs == 1:
        for call in calls:
            keep(call, evaluator(call))
        return
    waiting, running = iter(calls), dict[Future[Result | Exception], Call]()
    with ThreadPoolExecutor(n_jobs) as pool:
        try:
            while True:
                for call in itertools.islice(waiting, n_jobs - len(running)):
                    running[pool.submit(evaluator, call)] = call
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    keep(running[future], future.result())
                    del running[future]
        finally:
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    call = running.pop(future)
                    if future.exception() is None:
                        keep(call, future.result())
