"""What a journal's records add up to. It depends on them alone, and never on an algorithm."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from linbai.live.header import Header
from linbai.live.rule import Handover, Rule
from linbai.models import Runs
from linbai.support.storage import Record
from theory import Answer, Problem

T = TypeVar("T")


class Step(NamedTuple):
    """What the algorithm does next, and the experiment's answer at that point."""

    batch: Record | None  # None to stop
    decisions: list[Any]
    answer: Answer | None
    by_fit: bool  # the algorithm had no answer that the results could estimate

    def saved(self) -> Record:
        """Its line."""
        answer = self.answer
        return {
            "type": "step",
            "decisions": self.decisions,
            "batch": self.batch,
            "recommendation": answer[0] if answer else None,
            **({"answer": list(answer)} if answer is not None and len(answer) != 1 else {}),
            **({"by_fit": True} if self.by_fit else {}),
        }

    @classmethod
    def restored(cls, line: Record) -> Self:
        """Undo `saved`."""
        answer = None if line["recommendation"] is None else (line["recommendation"],)
        answer = tuple(line["answer"]) if "answer" in line else answer
        return cls(line["batch"], line["decisions"], answer, line.get("by_fit", False))


@dataclass
class State:
    """Runs are numbered from 1 in the order issued. A result of None is a failed run.

    In totals, a run is a row of many trials, and its result is as the header's ``recording`` says.
    """

    header: Header
    raised_budget: int | None = None
    issued: list[Step] = field(default_factory=list)  # the step behind each batch
    upcoming: Step | None = None  # the step decided from the results so far, if any
    run_arms: list[int] = field(default_factory=list)
    run_blocks: list[int] = field(default_factory=list)  # numbered within the batch; −1 for none
    run_trials: list[int] = field(default_factory=list)  # as issued
    run_items: list[int] = field(default_factory=list)  # empty unless a search has items
    run_groups: dict[str, list[int | None]] = field(default_factory=dict)  # by a book's columns
    batch_starts: list[int] = field(default_factory=list)  # positions in run_arms
    results: dict[int, float | None] = field(default_factory=dict)
    trials: dict[int, float] = field(default_factory=dict)  # as recorded
    issued_arms: dict[int, int] = field(default_factory=dict)  # of runs that were made elsewhere
    withdrawn: set[int] = field(default_factory=set)
    excluded: list[int] = field(default_factory=list)
    sound: set[int] = field(default_factory=set)  # those of them whose results still count
    unaveraged: list[int] = field(default_factory=list)  # those that no target averages over now
    handovers: list[Handover] = field(default_factory=list)
    restarted_after: int = 0  # the batches issued before the last exclusion or handover
    block_numbers: list[int] = field(default_factory=list)  # from 1 across all batches; 0 for none
    n_blocks: int = 0
    changes: list[int] = field(default_factory=list)  # how many records have touched each batch
    views: list["State"] = field(default_factory=list)  # the same runs, with each limit's outcome
    _spent_before: list[int] = field(default_factory=list)  # each batch
    _observed: dict[tuple[int, bool], tuple[int, Runs]] = field(default_factory=dict)
    _remembered: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.views = self.views or [State(own.header) for own in self.header.limits]

    @property
    def outcomes(self) -> list["State"]:
        """One for each outcome, the main one first."""
        return [self, *self.views]

    @property
    def outcome_names(self) -> list[str]:
        """Theirs. Two limits may share one."""
        return [own.header.outcome for own in self.outcomes]

    @property
    def problem(self) -> Problem:
        """The whole problem, with any arms that are excluded."""
        return self.header.problem

    @property
    def rule(self) -> Rule:
        """The algorithm that made the latest step."""
        return self.handovers[-1].after if self.handovers else self.header.algorithm

    @property
    def budget(self) -> int | None:
        """The total, if there is one."""
        return self.raised_budget or self.header.budget

    @property
    def sign(self) -> int:
        """An outcome times this is a reward."""
        return self.header.sign

    @property
    def exclusions(self) -> tuple[int, int]:
        """It changes with every exclusion."""
        return len(self.excluded), len(self.sound)

    @property
    def latest_runs(self) -> range:
        """The run ids of the last batch issued."""
        return range(self.batch_starts[-1] + 1 if self.issued else 1, len(self.run_arms) + 1)

    @property
    def open_runs(self) -> list[int]:
        """The runs that still lack a result."""
        return [run for run in self.latest_runs if run not in self.results]

    @property
    def is_waiting(self) -> bool:
        """Whether there are `open_runs`, without listing them."""
        return len(self.results) < len(self.run_arms)

    @property
    def is_done(self) -> bool:
        """Whether the algorithm has decided to stop."""
        return self.upcoming is not None and self.upcoming.batch is None

    def spent(self, batches: int | None = None) -> int:
        """The budget used by the first so many batches, or all. What was never made is not."""
        if not self.issued or (batches is not None and batches < len(self.issued)):
            return self._spent_before[batches] if batches else 0
        return self._spent_before[-1] + sum(
            min(self.run_trials[run - 1], math.ceil(self.trials_of(run)))
            for run in self.latest_runs
            if run not in self.withdrawn
        )

    def paid(self, batches: int | None = None) -> float:
        """What the first so many batches have cost, or all. Failed runs are paid for too."""
        if (costs := self.header.costs) is None:
            return 0.0
        count = [*self.batch_starts, len(self.run_arms)][-1 if batches is None else batches]
        runs = (run for run in range(1, count + 1) if run not in self.withdrawn)
        return math.fsum(costs[self.run_arms[run - 1]] * self.trials_of(run) for run in runs)

    def trials_of(self, run: int) -> float:
        """Those recorded for a run, or else those issued."""
        return self.trials.get(run, self.run_trials[run - 1])

    @property
    def held_back(self) -> int:
        """The results of the open batch that come after a gap in the order of its sheet."""
        first = next(iter(self.open_runs), math.inf)
        return sum(run > first and self.results.get(run) is not None for run in self.latest_runs)

    def remembered(self, name: str, compute: Callable[[], T]) -> T:
        """What ``compute`` gives, once for as long as the results and the budget stay the same."""
        key = len(self.issued), sum(self.changes), self.exclusions, self.raised_budget
        if name not in self._remembered or self._remembered[name][0] != key:
            self._remembered[name] = key, compute()
        return self._remembered[name][1]

    def each_run(self, batch: int, *, as_issued: bool = False, past_gaps: bool = False) -> Runs:
        """A batch's results so far, with an entry for every run in order. With ``as_issued``, a run
        made elsewhere counts as failed, so that it has just the arms of the batch.

        Results may come in by their value, as short lifetimes do. So unless ``past_gaps``, an open
        batch counts only as far as it has no gap in its sheet's order, which is random.
        """
        start, stop, *_ = *self.batch_starts[batch : batch + 2], len(self.run_arms)
        runs, arms = range(start + 1, stop + 1), np.array(self.run_arms[start:stop])
        values = np.array([self.results.get(run) for run in runs], dtype=float)
        if not past_gaps and stop == len(self.run_arms) and self.is_waiting:
            values[self.open_runs[0] - start - 1 :] = np.nan
        moved = [run for run in runs if run in self.issued_arms]
        for run in moved if as_issued else ():
            arms[run - start - 1], values[run - start - 1] = self.issued_arms[run], np.nan
        seen = ~np.isnan(values)
        missing = ~seen & np.array([run not in self.withdrawn for run in runs])
        lost = missing & np.array([self.results.get(run, 0) is None for run in runs])
        counts, rewards = self.header.recording.as_runs(
            self.sign * np.nan_to_num(values), seen * np.array(list(map(self.trials_of, runs)))
        )
        return Runs(
            arms,
            counts if (counts % 1).any() else counts.astype(np.int64),
            rewards,
            None if self.header.in_totals else rewards**2,
            int(np.array(self.run_trials[start:stop])[missing].sum()),
            blocks=np.array(self.run_blocks[start:stop]) if self.run_blocks[start] >= 0 else None,
            lost=lost.astype(np.int64) if moved or not counts.all() else None,
            items=np.array(self.run_items[start:stop]) if self.run_items else None,
        )

    def observation(self, batch: int, *, as_issued: bool = False) -> Runs:
        """`each_run`, as an algorithm is sent it."""
        known = self._observed.get((batch, as_issued))
        if known is None or known[0] != self.changes[batch]:
            runs = self.each_run(batch, as_issued=as_issued)
            # Only the scatter between the rows of a measurement shows its noise.
            keeps_rows = self.header.recording.measure and not as_issued
            if not (self.header.model.needs_single_runs or keeps_rows):
                runs = runs.merged(self.problem.n_arms)
            known = self._observed[batch, as_issued] = self.changes[batch], runs
        return known[1]

    def observations(self) -> list[Runs]:
        """Those of every batch."""
        return list(map(self.observation, range(len(self.issued))))

    def apply(self, record: Record) -> None:
        """Take in one record after the header."""
        for at, view in enumerate(self.views if record["type"] != "handover" else ()):
            view.apply(_for_a_limit(record, at))
        match record["type"]:
            case "step":
                self.upcoming = Step.restored(record)
            case "issue":
                if self.upcoming is None:
                    raise ValueError("a batch is issued before it is decided")
                self._spent_before.append(self.spent())
                self.changes.append(0)
                self.issued.append(self.upcoming)
                self.batch_starts.append(len(self.run_arms))
                self._add_groups(record.get("groups", {}), len(record["arms"]))
                self.run_arms += record["arms"]
                self._add_blocks(record.get("blocks", [-1] * len(record["arms"])))
                self.run_items += record.get("items", [])
                self.run_trials += record.get("trials", [1] * len(record["arms"]))
                self.upcoming = None
            case "results" | "moved":
                self._touch(runs := record["runs"])
                self.results.update(zip(runs, record["values"], strict=True))
                self.trials.update(zip(runs, record.get("trials", ()), strict=False))
                self.withdrawn.difference_update(runs)
                for run, arm in zip(runs, record.get("arms", ()), strict=False):
                    if self.issued_arms.setdefault(run, self.run_arms[run - 1]) == arm:
                        del self.issued_arms[run]
                    self.run_arms[run - 1] = arm
                self.upcoming = None
            case "exclude":
                self.excluded = sorted({*self.excluded, *record["arms"]})
                is_faulty = record.get("faulty", True)  # as every exclusion was, before the key
                (self.sound.difference_update if is_faulty else self.sound.update)(record["arms"])
                self.unaveraged = [*self.unaveraged, *record.get("unaveraged", ())]
                self._touch(record["runs"])
                self.withdrawn.update(record["runs"])
                self.results.update(dict.fromkeys(record["runs"]))
                self.restarted_after = len(self.issued)
                self.upcoming = self.upcoming if record["stands"] else None
            case "budget":
                self.raised_budget, self.upcoming = record["budget"], None
            case "handover":
                self.restarted_after, self.upcoming = len(self.issued), None
                facts = (record[key] for key in ("diverged", "begins_again", "linbai"))
                after = Rule(**record["algorithm"])
                self.handovers.append(Handover(self.rule, after, len(self.issued), *facts))
            case unknown:
                raise ValueError(f"{unknown!r} is not a type of record")

    def _touch(self, runs: list[int]) -> None:
        for batch in {bisect_left(self.batch_starts, run) - 1 for run in runs}:
            self.changes[batch] += 1

    def _add_groups(self, groups: dict[str, list[int]], count: int) -> None:
        for name in {**self.run_groups, **groups}:
            earlier = self.run_groups.setdefault(name, [None] * len(self.run_arms))
            earlier += groups.get(name, [None] * count)

    def _add_blocks(self, blocks: list[int]) -> None:
        self.run_blocks += blocks
        for before, block in pairwise([-1, *blocks]):
            self.n_blocks += block >= 0 and block != before
            self.block_numbers.append(self.n_blocks * (block >= 0))


def _for_a_limit(record: Record, at: int) -> Record:
    """With that limit's results in place of the main outcome's."""
    if "values" not in record:
        return record
    trials = record["other_trials"][at] if "other_trials" in record else None
    return record | {"values": record["others"][at]} | ({"trials": trials} if trials else {})
