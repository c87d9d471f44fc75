"""A live experiment."""

from __future__ import annotations

import copy
import math
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designs import as_count, check_solver, numerics
from linbai.analysis.result import Analysis
from linbai.live.analysis import analysis_of
from linbai.live.checks import plan_check
from linbai.live.current import current_recommendation
from linbai.live.header import Header, Search
from linbai.live.journal import Journal
from linbai.live.limits import check_batch, check_budget, first_batch_remedy
from linbai.live.naming import arms_meant
from linbai.live.remaining import (
    arms_named,
    check_exclusion,
    leaving_averages,
    pilot_doubt,
    runnable_of,
)
from linbai.live.requiring.results import Entries, made_at, record_of, told
from linbai.live.results import entries_of
from linbai.live.runs import issue_record, observations_table, runs_table, with_own_trials
from linbai.live.sheets import instructions, is_blank_sheet, read_sheet
from linbai.live.state import State, Step
from linbai.live.status import Status, status_of
from linbai.live.stepper import Stepper, on_budget
from linbai.protocol import Algorithm, conduct_of
from linbai.protocol.driver import require_algorithm
from linbai.studies.forbidden import Forbid
from linbai.studies.study import Study, working_problem
from linbai.support import storage
from linbai.support.checks import StudyWarning
from linbai.support.seeds import Rng, as_seed
from linbai.support.storage import Record
from linbai.tables.reader import Source
from linbai.tables.writer import checked_table_path, write_table
from theory import Problem, Question, asked

if TYPE_CHECKING:
    from linbai.planning.result import Plan

Results = ArrayLike | Mapping[Any, Any]  # by run or, with limits, by outcome


class Experiment:
    """Ask for runs, tell their results, and lose nothing in between.

    All state is in a journal, which every call locks, reads and flushes to disk. So several
    processes may share an experiment, and a call that is refused changes nothing. Use `create` or
    `open`. Outcomes are always in the user's own units and sign.

    Saving results, `status`, `analyze` and `observations` work whatever becomes of the algorithm.
    If its rule changes, the open batch is finished as issued, and the new rule takes over.

    Examples
    --------
    >>> import linbai as lb
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     problem, method = lb.Problem([[1, 0], [0, 1]]), lb.algorithms.Static(10)
    ...     experiment = Experiment.create(f"{folder}/trial.jsonl", problem, method, rng=0)
    ...     runs = experiment.ask()
    ...     experiment.tell(runs.index, 5.0 * runs["arm"]), experiment.done
    (10, True)
    """

    def __init__(self, path: str | PathLike[str], algorithm: Algorithm | None = None) -> None:
        self.path, self._given_path = Path(path).absolute(), Path(path)
        self._journal, self._own, self._stepper = Journal(self.path), algorithm, Stepper()

    @classmethod
    def create(
        cls,
        path: str | PathLike[str],
        subject: Problem | Study,
        algorithm: Algorithm | Plan,
        /,
        *,
        rng: Rng = None,
        solver: str = "auto",
        reuse_pilot: bool = False,
        _search: Search | None = None,
    ) -> Self:
        """Start a journal at ``path``, which must not exist.

        Given a `Plan` in place of an algorithm, its allocation is run as it stands, so that its
        guarantee applies. The study's warnings are given again as `StudyWarning`, and so is any
        doubt of the algorithm's promise, such as a known noise sd that is only an estimate.

        A study's pilot sets the noise. With ``reuse_pilot``, its outcomes count too, and a budget
        is for new runs. A plan must then have been made with ``made=True``. Choose eps and the
        budget without looking at the pilot's means.
        """
        problem = working_problem(subject, argument="The second argument")
        # An experiment that is only opened has no use for planning, which is slow to import.
        from linbai.live.requiring.starting import header_of
        from linbai.live.starting import live_algorithm
        from linbai.planning.result import Plan

        plan = algorithm if isinstance(algorithm, Plan) else None
        if isinstance(algorithm, Plan):
            algorithm = live_algorithm(algorithm, problem, reuse_pilot=reuse_pilot)
        require_algorithm(algorithm)
        seed, solver = as_seed(rng), check_solver(solver)
        header = header_of(
            subject,
            algorithm,
            plan,
            seed=seed,
            solver=solver,
            reuse_pilot=reuse_pilot,
            search=_search,
        ).saved()
        experiment = cls(path, algorithm)
        storage.refuse_existing(experiment.path)
        state = State(Header.restored(header))  # exactly as every later reader has it
        _, step = Stepper().decide(state, algorithm)  # a refusal leaves no file
        check_budget(state, algorithm)
        if step.batch:
            check_batch(state, step.batch["counts"], first_batch_remedy(state, algorithm))
        for doubt in state.header.warnings:
            warnings.warn(doubt, StudyWarning, stacklevel=2)
        experiment._journal.create(header, step.saved())
        return experiment

    @classmethod
    def open(cls, path: str | PathLike[str], *, algorithm: Algorithm | None = None) -> Self:
        """Resume from a journal. Give ``algorithm`` only if the experiment uses one of your own."""
        experiment = cls(path, algorithm)
        with experiment._locked() as state:
            if experiment._journal.torn:
                warnings.warn(
                    f"The last line of {path} is an unfinished write, and is ignored. If results "
                    "were being recorded, record them again.",
                    stacklevel=2,
                )
            if algorithm is not None:
                state.rule.check(algorithm)
                experiment._try_to_decide(state)
        return experiment

    def ask(self) -> pd.DataFrame:
        """The open batch's runs that lack a result, in random order; empty once `done`.

        When none is open, this issues the next batch. The index is the run id, and the columns are
        ``arm`` (its index) and the settings. Runs in blocks also have a ``block``. With a family,
        or totals of a measurement, each row is many ``trials`` of one setting.
        """
        with self._locked() as state:
            return self._ask(state)

    def tell(
        self,
        run_ids: ArrayLike,
        rewards: Results | None = None,
        trials: ArrayLike | None = None,
        *,
        values: Results | None = None,
    ) -> int:
        """Record results, in any order and any number of parts. Return how many were new.

        A result told again counts once. An unknown run, a value that is not finite or one that
        conflicts with an earlier one is refused, and then nothing is recorded.

        Parameters
        ----------
        run_ids : array_like
        rewards, values : array_like
            Two names for the outcomes. With a family, each is its row's number of events, and
            for totals of a measurement its total. With limits, give a DataFrame with each column
            that is blank in `sheet`.
        trials : array_like, optional
            For such rows, the trials or exposure of each, if they are not those issued.
        """
        if (rewards is None) == (values is None):
            raise ValueError("tell needs the results, once: tell(run_ids, values).")
        with self._locked() as state:
            entries = told(state, run_ids, values if rewards is None else rewards, trials)
            return self._record(state, entries, correct=False)

    def fail(self, run_ids: ArrayLike) -> int:
        """Mark runs that gave no result. They count against the budget."""
        entries = entries_of(run_ids, np.zeros(np.size(run_ids)))
        with self._locked() as state:
            failed = [[entry._replace(value=None) for entry in entries]] * len(state.outcomes)
            return self._record(state, failed, correct=False)

    def correct(
        self,
        run_ids: ArrayLike,
        rewards: Results,
        trials: ArrayLike | None = None,
        *,
        arms: ArrayLike | None = None,
    ) -> int:
        """Replace mistyped results. This is possible until the next batch is issued.

        ``arms`` has the index or the label of the setting at which each run was really made.
        """
        with self._locked() as state:
            entries = told(state, run_ids, rewards, trials)
            if arms is not None:
                entries = made_at(arms_named(state, arms), entries)
            return self._record(state, entries, correct=True)

    def exclude(self, arms: ArrayLike | Forbid, *, faulty: bool = False) -> int:
        """Give up some settings. Return how many open runs this withdraws.

        They are never asked for or recommended again, and any average or guarantee is then about
        the settings that remain. Withdrawn runs cost no budget.
        A method that does not resume from its data, such as RAGE, begins again on what is left.

        Parameters
        ----------
        arms : int, str, dict, callable or a sequence of them
            Indices, as in `ask`'s column ``arm``; labels; or rules, as for `from_table`'s
            ``forbid``, such as ``"temp > 110"``.
        faulty : bool
            Set aside the results already made there. Otherwise they still inform the fit.
        """
        with self._locked() as state:
            settled = set(state.excluded) - (state.sound if faulty else set())
            new = sorted(set(arms_meant(state, arms)) - settled)
            if not new:
                return 0
            check_exclusion(state, new)
            self._try_to_decide(state)
            answer = current_recommendation(state).answer if state.is_done else None
            unaveraged, left = leaving_averages(state, new), runnable_of(state, new).targets
            stands = answer is not None and not unaveraged and np.isin(answer, left).all()
            runs = [run for run in state.open_runs if state.run_arms[run - 1] in new]
            record = {"type": "exclude", "arms": new, "runs": runs, "stands": bool(stands)}
            record["faulty"] = bool(faulty)
            record |= {"unaveraged": unaveraged} if unaveraged else {}
            if not stands and (algorithm := state.rule.algorithm(self._own)):
                self._rehearse(state, record, algorithm)
            if doubt := pilot_doubt(state, new, faulty=faulty):
                warnings.warn(doubt, StudyWarning, stacklevel=2)
            self._journal.append(record)
            self._try_to_decide(state)
            return len(runs)

    def write_sheet(self, path: str | PathLike[str]) -> pd.DataFrame:
        """`ask`, as a CSV or .xlsx run sheet with an empty outcome column. Return its rows.

        It never replaces a file, and writes none once `done`. A blank sheet of these same runs is
        left as it is.
        """
        path = checked_table_path(path)
        with self._locked() as state:
            finished = self._is_done(state)
            if path.exists() and not finished and not is_blank_sheet(path, state):
                raise ValueError(
                    f"{path} already exists and is not a blank run sheet of this batch. Choose "
                    "another name."
                )
            sheet = self._sheet(state)
            if not finished and not path.exists():
                write_table(sheet, path)
            return sheet

    def sheet(self) -> pd.DataFrame:
        """The rows that `write_sheet` writes. For totals, the number to make stands under
        ``trials``, and again under the table's own name for it.
        """
        with self._locked() as state:
            return self._sheet(state)

    def record(
        self,
        sheet: Source,
        *,
        correct: bool = False,
        sheet_name: str | int | None = None,
        encoding: str | None = None,
        verbose: bool = False,
    ) -> int:
        """`tell` a filled-in run sheet. The word "failed" marks a run, and a blank waits.

        With ``correct``, it may replace results, and a row whose settings were changed to another
        listed setting says that the run was made there.
        ``sheet_name`` and ``encoding`` are `from_table`'s ``sheet`` and ``encoding``. With
        ``verbose``, what was understood goes to standard error.
        """
        with self._locked() as state:
            entries, understood = read_sheet(sheet, state, sheet_name, encoding, correct=correct)
            count = self._record(state, entries, correct=correct)
        if verbose:
            sys.stderr.write(f"{understood}\n")
        return count

    def raise_budget(self, budget: int) -> None:
        """Give a larger total to a method that can go on, even after its end.

        `TrackBudget` can, and so can a plan that has ended without meeting its promise. For that,
        give the runs made plus `Status.runs_to_finish`. It stops as soon as the promise is met.
        """
        with self._locked() as state:
            least = self._least_budget(state)
            if as_count("The new total budget", budget, least=least) > least:
                if not state.header.promise:
                    check_budget(state, on_budget(self._algorithm(state), int(budget)))
                self._journal.append({"type": "budget", "budget": int(budget)})
                self._try_to_decide(state)

    @property
    def done(self) -> bool:
        """True once the last needed result is told."""
        with self._locked() as state:
            return self._is_done(state)

    @property
    def recommendation(self) -> int | None:
        """The index of the target recommended or, before the end, leading; None without data."""
        with self._locked() as state, numerics():
            answer = current_recommendation(state).answer
            return answer[0] if answer else None

    @property
    def problem(self) -> Problem:
        """The numeric problem, as saved."""
        with self._locked() as state:
            return state.problem

    @property
    def outcomes(self) -> list[str]:
        """The names of the main outcome and of each limit's, as a sheet and `tell` have them."""
        with self._locked() as state:
            return state.outcome_names

    @property
    def settings(self) -> pd.DataFrame:
        """A row per arm, and a column per factor. Without a table, ``setting`` has the labels."""
        with self._locked() as state:
            return pd.DataFrame(state.header.settings).rename_axis("arm")

    def status(self) -> Status:
        """The leader, the contenders, the budget left, and why it stopped or what it waits for."""
        with self._locked() as state:
            return status_of(state, self._given_path)

    def analyze(
        self,
        *,
        question: Question | None = None,
        eps: float | None = None,
        confidence: float | None = None,
    ) -> Analysis:
        """The contenders and the targets confirmed so far, as `linbai.analyze` gives for a table.

        Its intervals are wider than those, since they hold at every look at once, however the
        runs were chosen. So you may look daily, and stop when you like.

        Parameters
        ----------
        question : one of `linbai.questions`, optional
            By default, the experiment's own.
        eps : float, optional
            Another tolerance for that one.
        confidence : float, optional
            By default that of its algorithm or plan, or else 0.95.
        """
        with self._locked() as state:
            if question is None:
                own = state.header.posed_question
                question = own if eps is None else own.with_eps(eps)
            return analysis_of(state, self._given_path, asked(question, eps), confidence)

    def observations(self) -> pd.DataFrame:
        """Every run issued, by run id: its batch, arm, settings, outcome and ``state``
        ("done", "failed", "withdrawn" or "waiting"), and with costs its ``cost``. This only reads
        the journal.
        """
        with self._locked() as state:
            return observations_table(state)

    def __repr__(self) -> str:
        return f"Experiment.open({str(self.path)!r})"

    def _sheet_instructions(self, path: Path, rows: int) -> str:
        with self._locked() as state:
            return instructions(state.header, path, rows)

    def _search(self) -> Search | None:
        with self._locked() as state:
            return state.header.search

    @contextmanager
    def _locked(self) -> Iterator[State]:
        if not self.path.is_file():
            raise ValueError(
                f"There is no journal {self.path}. Start one with Experiment.create or 'linbai "
                "start'."
            )
        with storage.locked(self.path):
            yield self._journal.load()

    def _algorithm(self, state: State) -> Algorithm:
        algorithm = state.rule.algorithm(self._own)
        if self._own is not None:
            state.rule.check(self._own)
        if algorithm is None:
            raise ValueError(
                f"This experiment uses your own algorithm, {state.rule.name}. "
                "To go on, pass it: Experiment.open(path, algorithm=...)."
            )
        return algorithm

    @numerics()
    def _least_budget(self, state: State) -> int:
        """What a new total must be at least, where the budget can be raised at all."""
        if state.budget and state.header.promise:
            is_done = self._is_done(state)
            if is_done and (check := plan_check(state)) and not check.is_met:
                return state.spent()
            if state.raised_budget:
                return state.budget
            raise ValueError(
                "A plan's budget can be raised only once it has ended without meeting its promise. "
                f"This one {'has met it' if is_done else 'is still running'}. Only TrackBudget's "
                "can be raised at any time."
            )
        if state.budget is None or not conduct_of(self._algorithm(state)).budget_can_rise:
            raise ValueError(
                "Only TrackBudget's budget can be raised, or that of a plan, or of a method that "
                f"declares budget_can_rise. This experiment uses {state.rule.name}."
            )
        return state.budget

    def _is_done(self, state: State) -> bool:
        return not state.is_waiting and self._upcoming(state).batch is None

    def _upcoming(self, state: State) -> Step:
        """The step after the results so far, decided once and saved where that is allowed.

        A batch that was decided but not issued is decided again if the rule has changed since.
        """
        if step := state.upcoming:
            algorithm = state.rule.algorithm(self._own) if step.batch else None
            is_further = state.header.promise and state.raised_budget  # which no rule decides
            if algorithm is None or is_further or state.rule.is_followed_by(algorithm):
                return step
        handover, step = self._stepper.decide(state, self._algorithm(state))
        if storage.can_write(self.path):
            for line in filter(None, [handover, step.saved()]):
                self._journal.append(line)
            if handover and handover["begins_again"] and state.issued:
                warnings.warn(state.handovers[-1].describe(), StudyWarning, stacklevel=4)
        return step

    def _try_to_decide(self, state: State) -> None:
        """So that the status is up to date. A failure must not pass for that of a saved change."""
        if state.is_waiting or state.upcoming or not (self._own or state.rule.built_in):
            return
        try:
            self._upcoming(state)
        except Exception as error:
            warnings.warn(
                "Everything is saved, but the next step could not be decided. Asking for runs "
                f"tries again. {type(error).__name__}: {error}",
                StudyWarning,
                stacklevel=4,
            )

    def _rehearse(self, state: State, exclusion: Record, algorithm: Algorithm) -> None:
        """Raise now, with nothing written, if the algorithm could not go on after this."""
        views = [replace(own, _remembered={}) for own in state.views]
        trial = copy.deepcopy(replace(state, views=views, _remembered={}))
        trial.apply(exclusion)
        for own in trial.outcomes:
            own.results.update(dict.fromkeys(own.open_runs))
        Stepper().decide(trial, algorithm)
        if not conduct_of(algorithm).resumes_from_data and state.issued:
            warnings.warn(
                f"{type(algorithm).__name__} cannot carry its state past an exclusion, so it "
                "begins again on the settings that remain. The results so far still count in the "
                "analysis.",
                StudyWarning,
                stacklevel=3,
            )

    def _ask(self, state: State) -> pd.DataFrame:
        if not state.is_waiting and (batch := self._upcoming(state).batch):
            check_batch(state, batch["counts"], "See the status for the leader so far.")
            self._journal.append(issue_record(state, batch))
        return runs_table(state, state.open_runs)

    def _sheet(self, state: State) -> pd.DataFrame:
        sheet = with_own_trials(state, self._ask(state)).reset_index()
        sheet.insert(1, "experiment", state.header.experiment)
        return sheet.assign(**dict.fromkeys(state.header.result_columns, math.nan))

    def _record(self, state: State, entries: Entries, *, correct: bool) -> int:
        if record := record_of(entries, state, correct=correct):
            self._journal.append(record)
            self._try_to_decide(state)
        return len(record["runs"]) if record else 0
