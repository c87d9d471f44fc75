"""What the results of an experiment that `Hierarchical` runs show, by its own model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri

from designs import Ints
from linbai.analysis.verdicts import Estimates
from linbai.inference.failures import failure_streaks
from linbai.inference.surface import Surface
from linbai.inference.tally import Tally
from linbai.live.remaining import Remaining, remaining_of
from linbai.live.state import State
from linbai.protocol import ties
from linbai.support import text
from theory.problem import factors_of
from theory.questions.base import Answer
from theory.questions.distances import Distances

_LABEL_WIDTH = 60  # which leaves the numbers room on the line


def has_news(state: State) -> bool:
    """Whether the last batch issued has a result, or anything was excluded since."""
    told = any(state.results.get(run) is not None for run in state.latest_runs)
    return told or bool(state.excluded and state.restarted_after == len(state.issued))


def own_pick(state: State, proposed: Answer | None) -> Answer | None:
    """The method's own answer or, without one, the same rule's at the results so far."""
    remaining = remaining_of(state)
    if len(remaining.targets) == 1:
        return remaining.whole_answer((0,))
    if not len((tally := _tally(state, remaining)).arms):
        return None
    if proposed is not None and proposed[0] in remaining.targets:
        return proposed
    merits = factors_of(remaining.problem).measured(tally.arms) * 1.0
    if tally.unit:
        merits = _surface(state, remaining, tally).merits()
    return remaining.whole_answer((int(ties.ranking(merits, _stream(state))[0]),))


def never_measured(state: State) -> Ints:
    """The targets whose runs have all failed."""
    remaining = remaining_of(state)
    if (arms := factors_of(remaining.problem).target_arms) is None:
        return remaining.targets[:0]
    failed = failure_streaks(remaining.problem.n_arms, remaining.history(state)) > 0
    failed[_tally(state, remaining).arms] = False
    return remaining.targets[failed[arms]]


def own_standings(state: State, leader: int, count: int) -> pd.DataFrame:
    """See `Status`. Until two settings' results differ, there is only the leader's row."""
    remaining = remaining_of(state)
    tally, shown = _tally(state, remaining), np.searchsorted(remaining.targets, [leader])
    estimates = behind = errors = np.zeros(1) if len(tally.arms) else np.full(1, np.nan)
    if tally.unit:
        surface = _surface(state, remaining, tally)
        order = np.argsort(-(merits := surface.merits()), kind="stable")
        shown = np.r_[shown, order[(order != shown[0]) & ~np.isnan(merits[order])]][:count]
        rows = surface.factors.targets[shown]
        leads, variances = surface.leads(rows)
        estimates, behind = surface.moments(rows)[0].mean(axis=0), leads.mean(axis=0)
        errors = np.sqrt(variances.mean(axis=0) + leads.var(axis=0))
    reach = ndtri(0.975) * errors
    return pd.DataFrame(
        {
            "target": remaining.targets[shown],
            "setting": [remaining.problem.labels[at] for at in shown],
            "estimate": state.sign * (tally.centre + tally.unit * estimates),
            "behind": tally.unit * behind,
            "low": tally.unit * (behind - reach),
            "high": tally.unit * (behind + reach),
        }
    )


def own_findings(standings: pd.DataFrame) -> Iterator[str]:
    """Paragraphs for the status."""
    if len(standings) > 1:
        yield text.table(standings.drop(columns="target"), wrap=_LABEL_WIDTH)
        note = (
            "These are its model's estimates. From low to high is a 95% credible interval for how "
            "far each is behind the leader."
        )
    else:
        note = "No two settings' results differ, so the choice among those that were run is by lot."
    yield text.paragraph(
        f"Hierarchical has no guarantee, and a setting that was not run may be better. {note}"
    )


def own_evidence(state: State, confidence: float) -> tuple[Estimates, Distances, pd.DataFrame]:
    """For an analysis: every remaining target's mean and place, and each run's residual.

    The intervals share 1 − ``confidence`` equally, and hold under each draw of hyperparameters.
    """
    remaining = remaining_of(state)
    tally, count = _tally(state, remaining), len(remaining.targets)
    means, errors = np.full((2, count), np.nan)
    low, high = np.full(count, -np.inf), np.full(count, np.inf)
    fitted = np.full(state.problem.n_arms, np.nan)
    fitted[remaining.arms[tally.arms]] = tally.centre
    if tally.unit:
        surface = _surface(state, remaining, tally)
        draws, variances = surface.moments(surface.factors.targets)
        draws, variances = tally.centre + tally.unit * draws, tally.unit**2 * variances
        reach = -ndtri((1 - confidence) / (2 * count)) * np.sqrt(variances)
        low, high = (draws - reach).min(axis=0), (draws + reach).max(axis=0)
        means, errors = draws.mean(axis=0), np.sqrt(variances.mean(axis=0) + draws.var(axis=0))
        own = surface.moments(surface.factors.arms[tally.arms])[0].mean(axis=0)
        fitted[remaining.arms[tally.arms]] += tally.unit * own

    second, first = np.sort(np.r_[-np.inf, high])[-2:]
    rivals = np.where(np.arange(count) == high.argmax(), second, first)
    most = np.maximum(rivals - low, 0) if count > 1 else np.zeros(1)
    distances = Distances(np.maximum(low.max() - high, 0), most, high >= low.max())
    runs = sorted(run for run, outcome in state.results.items() if outcome is not None)
    expected = state.sign * fitted[[state.run_arms[run - 1] for run in runs]]
    outcomes = np.array([state.results[run] for run in runs], dtype=float)
    residuals = pd.DataFrame({"fitted": expected, "residual": outcomes - expected})
    return Estimates(means, errors, means), distances, residuals.dropna(ignore_index=True)


def _tally(state: State, remaining: Remaining) -> Tally:
    return Tally.of(remaining.problem, remaining.history(state))


def _surface(state: State, remaining: Remaining, tally: Tally) -> Surface:
    return Surface.fitted(factors_of(remaining.problem), tally, _stream(state))


def _stream(state: State) -> np.random.Generator:
    """That of the step decided from these results, so that the estimates are those it saw."""
    is_latest = state.upcoming is not None or not state.issued or has_news(state)
    return np.random.default_rng([state.header.seed, len(state.issued) - (not is_latest), 0])
