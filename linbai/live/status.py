"""Where an experiment stands."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from designs.linalg import squared_norms
from linbai.algorithms.estimation import Fit, Pool
from linbai.live.journal import State
from linbai.reporting import text
from theory.problem import Problem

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
        return "\n\n".join(parts)


def status_of(state: State) -> Status:
    """Read from the journal alone."""
    done = state.upcoming is not None and state.upcoming["batch"] is None
    step = state.upcoming or (state.issued[-1] if state.issued else {})
    failed = sum(value is None for value in state.results.values())
    problem = state.problem
    fit = Fit(
        problem.arms, Pool(problem.n_arms, state.observations()).observation(), problem.noise_sd
    )
    leader, standings = _standings(state, fit, step.get("recommendation"))
    reason, unknown = (
        _why_stopped(state, failed) if done else _waiting_for(state),
        np.flatnonzero(~_known_targets(problem, fit)),
    )
    if unknown.size and (failed or done):
        reason += (
            f" The results cannot estimate {unknown.size:,} of the settings, such as "
            f"{problem.labels[unknown[0]]}, so those are not ranked."
        )
    saved = state.header["algorithm"]
    settings = saved["settings"] | ({"budget": state.budget} if state.budget else {})
    shown = [
        f"{name}={value}"
        for name, value in settings.items()
        if value and not isinstance(value, list)
    ]
    return Status(
        experiment=state.header["experiment"],
        algorithm=f"{saved['name']}({', '.join(shown)})",
        done=done,
        reason=reason,
        recommendation=leader,
        leader=None if leader is None else state.problem.labels[leader],
        standings=standings,
        batches=len(state.issued),
        results=len(state.results) - failed,
        failed=failed,
        waiting=len(state.open_runs),
        budget_left=None if state.budget is None else state.budget - len(state.run_arms),
    )


def _known_targets(problem: Problem, fit: Fit) -> np.ndarray:
    """The targets that the results so far can rank."""
    measured = fit.covers(problem.targets)
    return measured | fit.covers(problem.targets - problem.targets[0]).all()


def _standings(state: State, fit: Fit, leader: int | None) -> tuple[int | None, pd.DataFrame]:
    problem = state.problem
    known = _known_targets(problem, fit)
    measured, means = fit.covers(problem.targets), fit.predict(problem.targets) * problem.noise_sd
    if (
        leader is None or not known[leader]
    ):  # an algorithm may favour a setting whose runs all failed
        leader = int(np.where(known, means, -np.inf).argmax()) if known.any() else None
    columns = ["target", "setting", "estimate", "behind", "low", "high"]
    if leader is None:
        return None, pd.DataFrame(columns=columns)
    differences = problem.targets[leader] - problem.targets
    quantile = stats.t.ppf(0.975, problem.noise_df) if problem.noise_df else stats.norm.ppf(0.975)
    margin = quantile * problem.noise_sd * np.sqrt(squared_norms(fit.standardise(differences)))
    behind = means[leader] - means
    values = [
        np.arange(len(means)),
        problem.labels,
        np.where(measured, state.sign * means, np.nan),
        behind,
        behind - margin,
        behind + margin,
    ]
    rivals = [at for at in np.argsort(behind, kind="stable") if at != leader]
    comparable = fit.covers(differences)
    rows = [leader, *[at for at in rivals if comparable[at]][: _SHOWN - 1]]
    return leader, pd.DataFrame(dict(zip(columns, values, strict=True))).iloc[rows].reset_index(
        drop=True
    )


def _why_stopped(state: State, failed: int) -> str:
    saved = state.header["algorithm"]
    if state.budget is not None:
        spent = state.budget == len(state.run_arms)
        reason = (
            f"Stopped: {'the budget is spent' if spent else 'the method has made its last round'}."
        )
        if state.header["promise"]:
            void = " Some runs failed, so this guarantee is weakened." if failed else ""
            reason += f" The plan's guarantee: {state.header['promise']}{void}"
        return reason
    if saved["built_in"] and saved["name"] in ("TrackConfidence", "RAGE", "LinGapE"):
        eps = saved["settings"].get("eps")
        claim = f"within {text.number(eps)} of the best" if eps else "the best"
        return (
            f"Stopped: the leader is shown to be {claim} with "
            f"{text.percent(1 - saved['settings']['delta'])} confidence, if the model holds and "
            f"the noise sd is at most {text.number(state.problem.noise_sd)}."
        )
    return "Stopped: the method has made its last round."


def _waiting_for(state: State) -> str:
    if state.open_runs:
        return (
            f"Running: batch {len(state.issued)} is waiting for {len(state.open_runs):,} results."
        )
    trials = state.header["trials_per_run"] or 1
    unit = f" Each run is {trials} trials, recorded as a share from 0 to 1." * (trials > 1)
    return f"Running: the next batch is ready to be issued.{unit}"
