"""What a live experiment's own results say against it: repeated failures, and the wrong noise."""

import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from designs import Ints
from linbai.inference.failures import REPEATED, failure_streaks
from linbai.inference.noise import Scatter, scatter_of
from linbai.inference.pool import Pool
from linbai.inference.rates import local_problem
from linbai.live.remaining import Remaining
from linbai.live.state import State
from linbai.protocol.messages import side_by_side
from linbai.studies.command import as_argument
from linbai.support.text import listed, number
from theory.problem import has_one_sd, has_unknown_noise, rates_of

_LEVEL = 1e-3  # of each test, which is made again at every look
_TOO_NOISY, _TOO_QUIET = 1.25, 0.5  # ratios of sds, nearer 1 than which nothing is said
_BEYOND_PLAN = 1.1  # of the variance that a plan for rates allowed for
_MOST_NAMED = 4
_MANY = 20  # results
YES_NO_HINT = (
    "Every result is 0 or 1, but this experiment takes them as measurements with Gaussian noise. "
    "For yes/no outcomes, start with family='binomial' (--family binomial)."
)


class Contradiction(NamedTuple):
    """The noise seen over the noise assumed, everywhere or at one arm of what remains."""

    scatter: Scatter
    arm: int | None = None


def failing_arms(state: State) -> Ints:
    """Those not excluded that have failed repeatedly since their last result."""
    streaks = failure_streaks(state.problem.n_arms, state.observations())
    return np.setdiff1d(np.flatnonzero(streaks >= REPEATED), state.excluded)


def failure_warning(state: State, arms: Ints, path: Path) -> str:
    """What is failing, and the command that ends it."""
    named = listed([state.problem.arm_labels[arm] for arm in arms], "; ", most=_MOST_NAMED)
    words = ["linbai", "exclude", as_argument(path)]
    words += [word for arm in arms[: 2 * _MOST_NAMED] for word in ("--arm", str(arm))]
    risk = (
        " The experiment will go on asking for a setting that fails, and may recommend it from the "
        "model alone."
    )
    return (
        f"Runs keep failing at {named}.{risk if state.is_linear else ''} If it cannot be run, "
        f"exclude it (Experiment.exclude): {shlex.join(words)}"
    )


def noise_contradiction(state: State, remaining: Remaining) -> Contradiction | None:
    """From the residuals about the fit to all the new runs, and else from each arm's repeats."""
    problem, batches = remaining.problem, list(map(remaining.observation, state.observations()))
    if not state.is_linear:  # its residuals would hold every interaction
        return None
    if has_unknown_noise(problem) or not any(batch.counts.any() for batch in batches):
        return None
    linear, data = local_problem(problem, Pool(problem.n_arms, batches)), side_by_side(batches)
    pilot_df = np.inf if problem.noise_df is None else float(np.min(problem.noise_df))

    def chance(ratio: np.ndarray | float, df: np.ndarray | float) -> np.ndarray:
        return stats.f.sf(np.square(ratio), df, min(pilot_df, 1e9))

    overall = scatter_of(linear, data, totals=bool(problem.family))
    if overall.ratio > _TOO_NOISY and chance(overall.ratio, overall.df) < _LEVEL:
        return Contradiction(overall)
    if state.header.trials_per_run or data._scatter is None:  # their sd is only an upper bound
        return None
    if overall.df and overall.ratio < _TOO_QUIET and chance(overall.ratio, overall.df) > 1 - _LEVEL:
        return Contradiction(overall)
    dfs = np.bincount(data.indices, np.maximum(data.counts - 1, 0), problem.n_arms)
    sds = linear.outcome_model.sd(np.zeros(problem.n_arms))
    squares = np.bincount(data.indices, data._scatter, problem.n_arms) / sds**2
    ratios = np.sqrt(squares / np.maximum(dfs, 1))
    chances = np.where(ratios > _TOO_NOISY, chance(ratios, np.maximum(dfs, 1)), 1)
    if chances[arm := int(chances.argmin())] * problem.n_arms < _LEVEL:
        return Contradiction(Scatter(float(squares[arm]), float(dfs[arm])), arm)
    return None


def noise_warning(state: State, remaining: Remaining, found: Contradiction) -> str:
    """What was seen, and what follows from it."""
    problem, ratio = remaining.problem, found.scatter.ratio
    where = "" if found.arm is None else f" at {problem.arm_labels[found.arm]}"
    seen = f"its sd is {number(ratio, 3)} times as large"
    if has_one_sd(problem):
        assumed = problem.noise_unit
        seen = f"its sd is {number(ratio * assumed, 3)}, not {number(assumed, 3)}"
    opening = (
        f"The noise seen{where} contradicts the noise assumed: {seen}, on {found.scatter.df:,.0f} "
        "degrees of freedom."
    )
    if state.rule.learns_noise and found.arm is None:
        effect = "This method learns the noise, so a wrong sd does not harm its confidence."
    elif ratio < 1:
        effect = "The results are safe, but it may take more runs than are needed."
    else:
        effect = "Any stated confidence is then too high."
    if ratio < 1:
        return f"{opening} {effect}"
    cause = (
        "A wrong model, a mistyped result or a shift between batches (batch_effects) has this sign "
        "too."
        if found.arm is None
        else "Look for a mistyped result, or give each setting its own sd (noise_by)."
    )
    return f"{opening} {effect} {cause}"


def unplanned_rate_warning(state: State) -> str | None:
    """Where a setting's rate is clearly noisier than any that its plan allowed for."""
    if (model := rates_of(state.problem)) is None or state.header.planned_sds is None:
        return None
    pool = Pool(state.problem.n_arms, state.observations())
    rates = np.abs(pool.sums) / np.where(pool.counts > 0, pool.counts, 1)
    seen, planned = model.variance(rates), np.square(state.header.planned_sds) / model.dispersion
    # Runs times variance is about the count of the rarer outcome, whose tail is Poisson's or less.
    worth = pool.counts / model.dispersion
    chances = np.where(
        seen > _BEYOND_PLAN * planned, stats.poisson.sf(worth * seen - 1, worth * planned), 1
    )
    if chances[arm := int(chances.argmin())] * len(chances) >= _LEVEL:
        return None
    return (
        f"The rate seen at {state.problem.arm_labels[arm]}, {number(rates[arm], 3)}, is noisier "
        "than any that the plan allowed for, so its guarantee does not hold. The intervals do."
    )


def unplanned_runs(state: State) -> str | None:
    """How the runs made fall short of those issued, which ends a plan's guarantee."""
    if any(value is None and run not in state.withdrawn for run, value in state.results.items()):
        return "Some runs failed"
    if any(trials < state.run_trials[run - 1] for run, trials in state.trials.items()):
        return "Fewer trials were made than planned"
    return "Not all its runs were made as planned" if state.excluded or state.issued_arms else None


def is_yes_no(state: State) -> bool:
    """Whether many results, taken as measurements, are all 0 or 1."""
    values = [value for value in state.results.values() if value is not None]
    is_plain = not (state.problem.family or state.header.trials_per_run)
    return is_plain and len(values) >= _MANY and set(values) == {0, 1}
