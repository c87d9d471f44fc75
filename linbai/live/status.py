"""Where an experiment stands."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from designs import numerics
from linbai.analysis.result import Analysis, verdicts_of
from linbai.live.alerts import (
    YES_NO_HINT,
    failing_arms,
    failure_warning,
    formula_alert,
    is_yes_no,
    noise_alert,
    unplanned_rate_warning,
)
from linbai.live.analysis import analysis_of
from linbai.live.checks import examination_of
from linbai.live.current import current_recommendation
from linbai.live.failures import failure_rates, failures_text
from linbai.live.findings import MOST_ANALYSED, SHOWN, findings
from linbai.live.promises import Outcome, outcome_of
from linbai.live.recommendation import fitting_stream
from linbai.live.remaining import Remaining, remaining_of, still_averaged
from linbai.live.requiring.margins import outcomes_of, seem_to_meet
from linbai.live.state import State
from linbai.models import TooWideError
from linbai.protocol.driver import ROUNDING
from linbai.studies.command import as_argument
from linbai.support import codec, text
from linbai.support.shell import shell_word
from linbai.support.text import listed
from theory import BeatsControl

# What goes without saying, for the settings where that is not 0, False or None.
_UNSAID = {"learn_noise": None, "optimism": True, "looks": 1}


@dataclass(frozen=True, eq=False, repr=False)
class Status(text.Readable):
    """What `Experiment.status` returns.

    Attributes
    ----------
    experiment, algorithm : str
    done : bool
    reason : str
        Why it stopped or what it is waiting for, and what any change of its algorithm means.
    recommendation : int or None
        The leading target's index, and ``leader`` its label.
    setting : dict or None
        The same target, as each factor's level. Without a table, it is ``{"setting": leader}``.
    standings : DataFrame
        The leader and the runners-up, by least squares on all the results: ``estimate`` (in the
        user's sign), how far each is ``behind`` the leader, and a 95% interval from ``low`` to
        ``high``. The intervals allow neither for adaptive sampling nor for picking the leader.
        With `Hierarchical` they all come from its own posterior.
    batches, results, failed, waiting : int
    budget_left : int or None
        The runs not yet issued. Where the budget is money, it is the most that the rest could buy.
    cost : float or None
        What the runs made or issued cost, if the study has costs.
    selected : tuple of int
        Every target in the answer, best first.
    warnings : tuple of str
        Those given when it began, which are printed again beside the final answer, and then any
        that its results give: runs that keep failing, or noise unlike that assumed.
    contenders, confirmed : tuple of int or None
        Those of `Experiment.analyze`, which hold however often you look. They are None past 5,000
        targets, where they would slow every command, and with `Hierarchical`.
    best_outcome : float or None
        The best single outcome seen so far, in any pilot that was used too, and ``best_setting``
        where it was. Noise makes it flatter that setting. A family, items or limits leave none.
    excluded, failing : tuple of int
        The arms that are excluded, and the others whose last three runs or more have failed.
    intervals : DataFrame or None
        The rows of `Experiment.analyze`'s table that are printed. They hold at every look.
    promise_met : bool or None
        Once it has stopped, whether its own results bear out the promise of its plan or its
        method. It is None while it runs, and where there is no promise.
    eps_reached : float or None
        The shortfall that a promise then covers. If a plan's is not met, it is larger than asked.
    runs_to_finish : int or None
        If a plan's promise is not met, the further runs that should meet it. They are issued only
        after `Experiment.raise_budget`.
    failure_rates : DataFrame or None
        If any run has failed: by arm, each ``setting`` with its ``runs``, those ``failed`` and
        their ``rate``. Every estimate and confidence is about the runs that succeed.
    """

    experiment: str
    algorithm: str
    done: bool
    reason: str
    recommendation: int | None
    leader: str | None
    standings: pd.DataFrame
    batches: int
    results: int
    failed: int
    waiting: int
    budget_left: int | None
    selected: tuple[int, ...] = ()
    warnings: tuple[str, ...] = ()
    contenders: tuple[int, ...] | None = None
    confirmed: tuple[int, ...] | None = None
    best_outcome: float | None = None
    best_setting: str | None = None
    excluded: tuple[int, ...] = ()
    failing: tuple[int, ...] = ()
    intervals: pd.DataFrame | None = None
    setting: dict[str, Any] | None = None
    promise_met: bool | None = None
    eps_reached: float | None = None
    runs_to_finish: int | None = None
    failure_rates: pd.DataFrame | None = None
    cost: float | None = None
    _spend: float | None = field(default=None, kw_only=True)  # a budget in money
    _alerts: tuple[str, ...] = field(default=(), kw_only=True)  # the warnings that results gave
    _findings: tuple[str, ...] = field(default=(), kw_only=True)  # paragraphs on the answer so far
    _next_step: str = field(default="", kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        names = (item.name for item in fields(self) if not item.name.startswith("_"))
        return text.jsonable({name: getattr(self, name) for name in names})

    def __str__(self) -> str:
        left = "" if self.budget_left is None else f" Budget left: {self.budget_left:,}."
        if self.cost is not None:
            spent = f" Cost of runs: {text.amount(self.cost)}"
            left = f"{spent} of {text.amount(self._spend)}." if self._spend else f"{left}{spent}."
        parts = [
            f"Experiment {self.experiment}, run by {self.algorithm}\n"
            f"Batches: {self.batches:,}. Results: {self.results:,}. Failed: {self.failed:,}. "
            f"Waiting: {self.waiting:,}.{left}",
            text.paragraph(self.reason),
        ]
        parts += self._findings
        if self.best_outcome is not None:
            seen = f"Best outcome seen: {text.number(self.best_outcome)}, at {self.best_setting}"
            parts.append(text.paragraph(seen))
        shown = self.warnings if self.done else self._alerts
        parts += [text.paragraph(warning, "Warning: ") for warning in shown]
        return "\n\n".join(filter(None, [*parts, self._next_step]))


@numerics()
def status_of(state: State, path: Path) -> Status:
    """Read from the journal alone."""
    done, remaining = state.is_done, remaining_of(state)
    results = sum(value is not None for value in state.results.values())
    failed = len(state.results) - results - len(state.withdrawn)
    labels, chosen = state.problem.labels, current_recommendation(state)
    leader = chosen.answer[0] if chosen.answer else None
    outcome = outcome_of(state, chosen, path) if done else Outcome(_waiting_for(state))
    reason, failures = outcome.reason, failure_rates(state)
    if chosen.unranked.size and (failed or done):
        reason += (
            f" The results cannot estimate {chosen.unranked.size:,} of the settings, such as "
            f"{labels[chosen.unranked[0]]}, so those are not ranked."
        )
    question, failing = state.header.posed_question, failing_arms(state)
    if (
        isinstance(question, BeatsControl)
        and question.position in chosen.unranked
        and (failed or done)
    ):
        reason += " The control is one of them, so the question has no answer."
    if state.excluded:
        names = [state.problem.arm_labels[arm] for arm in state.excluded]
        reason += f" Excluded, and so no part of any answer: {listed(names, '; ', most=SHOWN)}."
        reason += _excluded_results(state, remaining)
    if still_averaged(state):
        reason += " The averages still include the model's estimates there."
    reason = " ".join([reason, *_handovers(state)])
    alerts = [failure_warning(state, failing, path)] if failing.size else []
    alerts += filter(
        None,
        [
            formula_alert(remaining, examination_of(remaining)),
            noise_alert(remaining),
            unplanned_rate_warning(state),
        ],
    )
    if is_yes_no(state):
        alerts.append(YES_NO_HINT)
    is_analysed = len(labels) <= MOST_ANALYSED and question.is_analysable and remaining.has_choice
    is_guaranteed = remaining.model.is_guaranteed
    try:
        analysis = analysis_of(state, path, question) if is_analysed and is_guaranteed else None
    except TooWideError as refusal:
        analysis, alerts = None, [*alerts, str(refusal)]
    standings = _standings(remaining, leader)
    best_outcome, best_setting = _best_seen(state)
    return Status(
        experiment=state.header.experiment,
        algorithm=_algorithm_text(state),
        done=done,
        reason=reason,
        recommendation=leader,
        leader=None if leader is None else labels[leader],
        setting=None if leader is None else state.header.setting_of(leader),
        standings=standings,
        batches=len(state.issued),
        results=results,
        failed=failed,
        waiting=len(state.open_runs),
        budget_left=_budget_left(state),
        cost=None if state.header.costs is None else state.paid(),
        _spend=state.header.spend,
        warnings=(*state.header.warnings, *alerts),
        selected=chosen.answer or (),
        contenders=tuple(analysis.contenders.tolist()) if analysis else None,
        confirmed=tuple(analysis.confirmed.tolist()) if analysis else None,
        best_outcome=best_outcome,
        best_setting=best_setting,
        excluded=tuple(state.excluded),
        failing=tuple(failing.tolist()),
        intervals=_shown_intervals(analysis) if analysis else None,
        promise_met=outcome.promise_met,
        eps_reached=outcome.eps_reached,
        runs_to_finish=outcome.runs_to_finish,
        failure_rates=failures,
        _next_step=f"To go on: {outcome.command}" if outcome.command else _next_step(state, path),
        _alerts=tuple(alerts),
        _findings=(
            *findings(state, chosen, analysis, standings, outcome),
            text.paragraph(failures_text(failures)),
        ),
    )


def _excluded_results(state: State, remaining: Remaining) -> str:
    """What becomes of them, where any still count."""
    arms = [state.run_arms[run - 1] for run, value in state.results.items() if value is not None]
    kept, others = (np.isin(arms, own).sum() for own in (remaining.arms, remaining.runnable))
    if not (count := kept - others):
        return ""
    return f" Results made there that still inform the fit: {count:,}."


def _budget_left(state: State) -> int | None:
    if state.budget is None:
        return None
    left, header = state.budget - state.spent(), state.header
    if header.spend and header.costs:
        return min(left, int((header.spend * (1 + ROUNDING) - state.paid()) // min(header.costs)))
    return left


def _next_step(state: State, path: Path) -> str:
    journal, sheet = shell_word(as_argument(path)), f"batch{len(state.issued) + 1}.csv"
    if state.header.search and not state.is_done:
        return "To go on, call find_best again with the same arguments, or a larger budget."
    if state.open_runs:
        return f"Next, once the run sheet is filled in: linbai record {journal} SHEET"
    if state.is_done:
        return f"For all the runs: linbai status {journal} --export runs.csv"
    if state.upcoming is None and not state.rule.built_in:
        return f"Next, in Python: lb.Experiment.open({str(path)!r}, algorithm=...).ask()"
    return f"Next, for the run sheet: linbai next {journal} -o {sheet}"


def _shown_intervals(analysis: Analysis) -> pd.DataFrame:
    columns = ["setting", "estimate", "difference", "low", "high", "verdict"]
    return verdicts_of(analysis).telling(SHOWN)[columns].reset_index()


def _best_seen(state: State) -> tuple[float | None, str | None]:
    if state.header.in_totals or state.header.item_order or state.views:
        return None, None
    labels, pilot = state.problem.arm_labels, state.header.pilot
    seen = [
        (value, labels[state.run_arms[run - 1]])
        for run, value in sorted(state.results.items())
        if value is not None and state.run_arms[run - 1] not in state.excluded
    ]
    if pilot and pilot.best_setting not in (labels[arm] for arm in state.excluded):
        seen.append((pilot.best_outcome, pilot.best_setting))
    return max(seen, key=lambda run: state.sign * run[0]) if seen else (None, None)


def _algorithm_text(state: State) -> str:
    rule = state.rule
    settings = rule.settings | ({"budget": state.budget} if state.budget else {})
    is_ours = rule.built_in or state.header.search
    if state.header.search and state.header.spend:
        del settings["budget"]  # which only follows from the money
    shown = [
        f"{name}={codec.decode_setting(value) if is_ours else value}"
        for name, value in settings.items()
        if (value != _UNSAID[name] if name in _UNSAID else value)
        and not isinstance(value, list)
        and name != "boundary"
    ]
    return f"{rule.name}({', '.join(shown)})"


def _standings(remaining: Remaining, leader: int | None) -> pd.DataFrame:
    """The leader, and the best of those that can be compared with it."""
    columns = ["target", "setting", "estimate", "behind", "low", "high"]
    if leader is None:
        return pd.DataFrame(columns=columns)
    state, first = remaining.state, int(np.searchsorted(remaining.targets, leader))
    estimates = remaining.estimates(examination_of(remaining), fitting_stream(state))
    order = np.argsort(-(merits := estimates.merits(relative=True)), kind="stable")
    if state.views:
        order = order[seem_to_meet(outcomes_of(state))[order]]
    shown = np.r_[first, order[(order != first) & ~np.isnan(merits[order])]][:SHOWN]
    behind, errors = estimates.leads(first, shown)
    reach = special.stdtrit(estimates.df or np.nan, 0.975) * errors
    labels = [remaining.problem.labels[at] for at in shown]
    means = state.sign * estimates.merits(relative=False)[shown]
    values = [remaining.targets[shown], labels, means, behind, behind - reach, behind + reach]
    table = pd.DataFrame(dict(zip(columns, values, strict=True)))
    return table[~np.isnan(behind)].reset_index(drop=True)


def _waiting_for(state: State) -> str:
    if state.open_runs:
        reason = (
            f"Running: batch {len(state.issued)} is waiting for {len(state.open_runs):,} results."
        )
        if held_back := state.held_back:
            reason += (
                f" {held_back:,} of those that are in do not count yet, since early results may "
                f"not be typical. They count up to the first gap in the sheet, at run "
                f"{state.open_runs[0]}."
            )
        return reason
    if state.upcoming is None:
        return "Running: every result so far is saved, and the next step is not yet decided."
    reason = "Running: the next batch is ready to be issued."
    if (trials := state.problem.noise.trials_per_run or 1) > 1:
        reason += f" Each run is {trials:,} trials, recorded as a share from 0 to 1."
    return reason


def _handovers(state: State) -> Iterator[str]:
    """Each change of rule, and what they mean for a promise."""
    yield from (handover.describe() for handover in state.handovers)
    ended = [handover.before for handover in state.handovers if handover.batches]
    if ended and state.header.promise:
        yield "The plan's runs were fixed in advance, so this takes nothing from its guarantee."
    elif state.rule.claim and (count := sum(bool(rule.claim) for rule in ended) + 1) > 1:
        yield (
            "Its stopping test is valid by itself, but an earlier rule might have stopped wrongly "
            f"too, so together they may have spent {count}δ, where δ is the risk that each allows."
        )
