"""Where an experiment stands."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from designs import numerics
from linbai.inference.fit import Fit
from linbai.live.header import claim_of
from linbai.live.journal import State
from linbai.live.recommendation import Recommendation, current_recommendation
from linbai.support import codec, text

_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class Status(text.Readable):
    """What `Experiment.status` returns.

    Attributes
    ----------
    experiment, algorithm : str
    done : bool
    reason : str
        Why it stopped, or what it is waiting for.
    recommendation : int or None
        The leading target's index, and ``leader`` its label.
    standings : DataFrame
        The leader and the runners-up, by least squares on all the results: ``estimate`` (in the
        user's sign), how far each is ``behind`` the leader, and a 95% interval from ``low`` to
        ``high``. The intervals allow neither for adaptive sampling nor for picking the leader.
    batches, results, failed, waiting : int
    budget_left : int or None
        The runs not yet issued.
    selected : tuple of int
        Every target in the answer, best first.
    warnings : tuple of str
        Those given when it began. They are printed again beside the final answer.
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

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        return text.jsonable({item.name: getattr(self, item.name) for item in fields(self)})

    def __str__(self) -> str:
        left = "" if self.budget_left is None else f" Budget left: {self.budget_left:,}."
        parts = [
            f"Experiment {self.experiment}, run by {self.algorithm}\n"
            f"Batches: {self.batches:,}. Results: {self.results:,}. Failed: {self.failed:,}. "
            f"Waiting: {self.waiting:,}.{left}",
            text.paragraph(self.reason),
        ]
        if self.leader is not None:
            parts.append(f"{'Recommended' if self.done else 'Leader so far'}: {self.leader}")
        if len(self.selected) > 1:
            parts.append(text.paragraph(f"Selected targets: {', '.join(map(str, self.selected))}"))
        if len(self.standings):
            shown = self.standings[["setting", "estimate", "behind"]].copy()
            pairs = zip(self.standings.low, self.standings.high, strict=True)
            shown["95% interval"] = [
                f"{text.number(low, 3)} to {text.number(high, 3)}" if low < high else ""
                for low, high in pairs
            ]
            parts += [
                text.table(shown),
                "The intervals are plain least squares: a guide, not a stopping rule.",
            ]
        parts += [text.paragraph(warning, "Warning: ") for warning in self.warnings if self.done]
        return "\n\n".join(parts)


@numerics()
def status_of(state: State) -> Status:
    """Read from the journal alone."""
    done = state.upcoming is not None and state.upcoming["batch"] is None
    failed = sum(value is None for value in state.results.values())
    labels, chosen = state.problem.labels, current_recommendation(state)
    leader = chosen.answer[0] if chosen.answer else None
    reason = _why_stopped(state, chosen, failed) if done else _waiting_for(state)
    if chosen.unranked.size and (failed or done):
        reason += (
            f" The results cannot estimate {chosen.unranked.size:,} of the settings, such as "
            f"{labels[chosen.unranked[0]]}, so those are not ranked."
        )
    return Status(
        experiment=state.header["experiment"],
        algorithm=_algorithm_text(state),
        done=done,
        reason=reason,
        recommendation=leader,
        leader=None if leader is None else labels[leader],
        standings=_standings(state, chosen.fit, leader),
        batches=len(state.issued),
        results=len(state.results) - failed,
        failed=failed,
        waiting=len(state.open_runs),
        budget_left=None if state.budget is None else state.budget - len(state.run_arms),
        warnings=tuple(state.header.get("warnings", ())),
        selected=chosen.answer or (),
    )


def _algorithm_text(state: State) -> str:
    saved = state.header["algorithm"]
    settings = saved["settings"] | ({"budget": state.budget} if state.budget else {})
    shown = [
        f"{name}={codec.decode_setting(value) if saved['built_in'] else value}"
        for name, value in settings.items()
        if value and not isinstance(value, list)
    ]
    return f"{saved['name']}({', '.join(shown)})"


def _standings(state: State, fit: Fit, leader: int | None) -> pd.DataFrame:
    columns = ["target", "setting", "estimate", "behind", "low", "high"]
    if leader is None:
        return pd.DataFrame(columns=columns)
    problem = state.problem
    behind, error, comparable = fit.estimate(problem.targets[leader] - problem.targets)
    quantile = stats.t.ppf(0.975, problem.noise_df) if problem.noise_df else stats.norm.ppf(0.975)
    values = [
        np.arange(problem.n_targets),
        problem.labels,
        state.sign * fit.estimate(problem.targets).mean,
        behind,
        behind - quantile * error,
        behind + quantile * error,
    ]
    rivals = [at for at in np.argsort(behind, kind="stable") if at != leader and comparable[at]]
    table = pd.DataFrame(dict(zip(columns, values, strict=True)))
    return table.iloc[[leader, *rivals[: _SHOWN - 1]]].reset_index(drop=True)


def _why_stopped(state: State, chosen: Recommendation, failed: int) -> str:
    claim = claim_of(state) if chosen.is_algorithms else None
    if claim:
        subject = "leader" if len(chosen.answer or ()) == 1 else "selection"
        return f"Stopped: the {subject} is shown to be {claim}"
    spent = state.budget == len(state.run_arms)
    reason = f"Stopped: {'the budget is spent' if spent else 'the method has made its last round'}."
    if state.header["promise"]:
        void = " Some runs failed, so this guarantee is weakened." if failed else ""
        reason += f" The plan's guarantee: {state.header['promise']}{void}"
    return reason


def _waiting_for(state: State) -> str:
    if state.open_runs:
        return (
            f"Running: batch {len(state.issued)} is waiting for {len(state.open_runs):,} results."
        )
    trials = state.header["trials_per_run"] or 1
    unit = f" Each run is {trials:,} trials, recorded as a share from 0 to 1." * (trials > 1)
    return f"Running: the next batch is ready to be issued.{unit}"
