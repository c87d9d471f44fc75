"""What a live experiment's own results say against it: repeated failures, and the wrong noise."""

from pathlib import Path

import numpy as np
from scipy import special

from designs import Ints
from linbai.live.remaining import Remaining
from linbai.live.state import State
from linbai.models import REPEATED, Examination, Runs
from linbai.models.noise_check import contradiction
from linbai.models.score_model import ScoreModel
from linbai.studies.command import as_argument
from linbai.studies.grounds import departure_size
from linbai.support.shell import command_line
from linbai.support.text import listed, number

_BEYOND_PLAN = 1.1  # of the variance that a plan for rates allowed for
_RATE_LEVEL, _WORTH_A_WARNING = 0.01, 0.05  # p-values
_MOST_NAMED = 4
_MANY = 20  # results
YES_NO_HINT = (
    "Every result is 0 or 1, and this experiment takes them as measurements. Starting with "
    "family='binomial' (--family binomial) suits yes/no outcomes better, most of all rare ones."
)


def failing_arms(state: State) -> Ints:
    """Those not excluded that have failed repeatedly since their last result."""
    batches = state.observations()
    if state.is_waiting:
        batches[-1] = state.each_run(len(batches) - 1, past_gaps=True)
    streaks = Runs.of(*batches).failure_streaks(state.problem.n_arms)
    return np.setdiff1d(np.flatnonzero(streaks >= REPEATED), state.excluded)


def failure_warning(state: State, arms: Ints, path: Path) -> str:
    """What is failing, and the command that ends it."""
    named = listed([state.problem.arm_labels[arm] for arm in arms], "; ", most=_MOST_NAMED)
    words = ["linbai", "exclude", as_argument(path)]
    words += [word for arm in arms[: 2 * _MOST_NAMED] for word in ("--arm", str(arm))]
    return (
        f"Runs keep failing at {named}. If a setting cannot be run, exclude it (Experiment."
        f"exclude), so that it is never asked for or recommended: {command_line(words)}"
    )


def formula_alert(remaining: Remaining, found: Examination) -> str | None:
    """Where the results refute the formula, and what is done about it."""
    is_known = remaining.problem.misfit.is_wide or "formula" in remaining.state.header.refuted
    if is_known or not (remaining.model.has_formula and found.refutes_formula):
        return None
    if (p_value := found.formula_p or 0) > _WORTH_A_WARNING:  # a plan only doubts it
        return None
    effect = "Every confidence stated here allows for departures of that size."
    if not found.is_wide:
        effect = "This experiment takes it as exact. misfit='auto' allows for departures."
    evidence = f"p = {p_value:.1g}" if p_value > 1e-100 else "p < 1e-100"
    return (
        f"Lack of fit: the results are at odds with the formula ({evidence}). A setting "
        f"departs from it by {departure_size(found)}. {effect}"
    )


def noise_alert(remaining: Remaining) -> str | None:
    """Where the results contradict a stated noise: what was seen, and what follows from it."""
    problem, runs = remaining.problem, Runs.of(*remaining.batches())
    are_independent = remaining.model.has_formula and not remaining.state.header.grouped
    if not are_independent or (found := contradiction(problem, runs)) is None:
        return None
    examined = remaining.examination()
    if found.scatter.ratio > 1 and not examined.noise.faults:  # it is the formula that is wrong
        return None
    ratio = found.scatter.ratio
    where = "" if found.arm is None else f" at {problem.arm_labels[found.arm]}"
    seen = f"its sd is {number(ratio, 3)} times as large"
    if problem.noise.has_one_sd:
        assumed = problem.noise_unit
        seen = f"its sd is {number(ratio * assumed, 3)}, not {number(assumed, 3)}"
    opening = (
        f"The noise seen{where} contradicts the noise assumed: {seen}, on {found.scatter.df:,.0f} "
        "degrees of freedom."
    )
    effect = "Every confidence stated here allows for that."
    if remaining.state.rule.learns_noise and found.arm is None:
        effect = "This method learns the noise, so a wrong sd does not harm its confidence."
    elif ratio < 1:
        effect = "The results are safe, but it may take more runs than are needed."
    if ratio < 1:
        return f"{opening} {effect}"
    cause = (
        "A mistyped result or a shift between batches (batch_effects) has this sign too."
        if found.arm is None
        else "Look for a mistyped result, or give each setting its own sd (noise_by)."
    )
    return f"{opening} {effect} {cause}"


def unplanned_rate_warning(state: State) -> str | None:
    """Where a setting's rate is clearly noisier than any that its plan allowed for."""
    if (model := state.problem.noise.family) is None or state.header.planned_sds is None:
        return None
    counts, sums = Runs.of(*state.observations()).totals(state.problem.n_arms)
    rates = np.abs(sums) / np.where(counts > 0, counts, 1)
    seen, planned = model.variance(rates), np.square(state.header.planned_sds) / model.dispersion
    # Runs times variance is about the count of the rarer outcome, whose tail is Poisson's or less.
    worth = counts / model.dispersion
    at_least = np.floor(worth * seen)
    is_beyond = (seen > _BEYOND_PLAN * planned) & (at_least > 0)
    chances = np.where(is_beyond, special.gammainc(at_least, worth * planned), 1)
    if chances[arm := int(chances.argmin())] * len(chances) >= _RATE_LEVEL:
        return None
    return (
        f"The rate seen at {state.problem.arm_labels[arm]}, {number(rates[arm], 3)}, is noisier "
        "than any that the plan allowed for. Every confidence stated here allows for that."
    )


def unplanned_runs(state: State) -> str | None:
    """How the runs made fall short of those issued, so that a plan must be checked."""
    if any(value is None and run not in state.withdrawn for run, value in state.results.items()):
        return "Some runs failed"
    if state.header.recording.is_apart or state.header.recording.measure == "average":
        return f"{state.header.outcome} is not counted in the plan's own runs"
    if any(trials < state.run_trials[run - 1] for run, trials in state.trials.items()):
        return "Fewer trials were made than planned"
    return "Not all its runs were made as planned" if state.excluded or state.issued_arms else None


def is_yes_no(state: State) -> bool:
    """Whether many results, taken as measurements of unknown sd, are all 0 or 1."""
    if state.header.model is ScoreModel:  # which suits them as they are
        return False
    values = [value for value in state.results.values() if value is not None]
    return not state.problem.noise.is_stated and len(values) >= _MANY and set(values) == {0, 1}
