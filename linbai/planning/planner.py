"""Plan an experiment."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from designs import MAX_RUNS, Floats, as_count, as_positive, numerics, read_only
from linbai.algorithms import ODLinBAI, Static, TrackBudget
from linbai.planning import caveats
from linbai.planning.arranged import Arrangement
from linbai.planning.comparisons import as_frame, comparisons, is_large, plain_row, power_analysis
from linbai.planning.estimates import SMALLEST_DELTA, Estimator, PilotPosterior
from linbai.planning.result import Plan
from linbai.planning.rounding import whole_runs
from linbai.planning.schedule import Schedule
from linbai.planning.screening import screened, second_stage
from linbai.planning.shortfall import Shortfall
from linbai.planning.solution import Goal, Solution, runs_made_of, solve
from linbai.planning.stage import Stage
from linbai.protocol.conduct import answering, require_answer
from linbai.studies.costs import checked_costs
from linbai.studies.study import Study, posed, sign_of, unpack
from linbai.support.checks import checked_confidence, warn_of
from linbai.support.seeds import Rng, as_seed
from theory.instance import Instance
from theory.problem import Problem, has_unknown_noise
from theory.questions import Best
from theory.questions.base import Question
from theory.questions.best import asked

MAX_TARGETS = 50_000
_WIDEST_EPS = 1e50  # in units of the noise


@numerics()
def plan(
    subject: Problem | Instance | Study,
    /,
    *,
    eps: float | None = None,
    budget: float | None = None,
    question: Question | None = None,
    confidence: float = 0.95,
    rng: Rng = None,
    made: bool | ArrayLike = False,
    screen: bool = False,
    looks: int = 1,
    block_size: int | None = None,
    costs: ArrayLike | None = None,
    estimates: bool | Literal["auto"] = True,
    algorithms: Mapping[str, Any] | None = None,
    n_jobs: int = 1,
    progress: bool = False,
    _on_guarantee: Callable[[Plan], None] | None = None,
) -> Plan:
    """How many runs to get within ``eps`` of the best? Or, given ``budget``, what eps?

    The answer is guaranteed for every θ, if the linear model holds and the noise is Gaussian. With
    a family it is a normal approximation, over the rates that the pilot leaves plausible.

    Parameters
    ----------
    subject : Problem, Instance or Study
        Means, given or fitted, add the papers' bounds and the estimates. They never change the
        guarantee.
    eps : float
        The shortfall from the best that you can accept, in the outcome's units.
    budget : int or float
        The runs that you have or, with costs, what you can spend. Give this or ``eps``.
    question : one of `linbai.questions`, optional
        ``eps`` is short for ``Best(eps)``. With ``budget``, its eps is found, not given.
    confidence : float
    rng : int or Generator, optional
    made : bool or array_like
        Runs already made, which the final fit will include: a count per arm, or True for a
        study's own pilot.
    screen : bool
        First drop the targets that a study's pilot rules out, and then choose among the rest from
        the new runs alone. One guarantee covers both stages. Decide on this, as on ``made``,
        before you look at the pilot's means.
    looks : int
        Make the runs in so many equal parts, and stop after any part that is clear enough. The
        guaranteed budget is then the most that can be spent. See `Plan.boundaries` and
        `Plan.expected_runs`.
    block_size : int, optional
        Share the new runs among blocks of this size, each of which may shift its outcomes by any
        amount. See `Plan.block_table`.
    costs : array_like, optional
        What one run of each arm costs; by default a study's own. The plan is then the cheapest
        found, and not the one with the fewest runs. See `Plan.cost`.
    estimates : bool or "auto"
        Whether `Plan.estimates` is available. It is simulated on first use. "auto" skips it, and
        says so, on a problem so large that it would be slow, unless ``algorithms`` are given.
    algorithms : mapping, optional
        More methods to estimate, by label: an algorithm, or a function from a budget to one.
    n_jobs : int
        Processes for the estimates.
    progress : bool
        Show bars on standard error, and for a large problem the guarantee as soon as it is found.

    Examples
    --------
    >>> plan(Problem(np.eye(2)), eps=0.5).guaranteed_budget  # 4·(1.645/0.5)², rounded up
    44
    """
    problem, instance, study = unpack(subject)
    if has_unknown_noise(problem):
        raise ValueError(
            "A plan needs the noise, and there are no outcomes to estimate it from. Give noise_sd "
            "(--noise-sd): the standard deviation of one run's outcome. TrackConfidence ('linbai "
            "start --confidence') and TrackBudget ('linbai start --budget') need none."
        )
    if costs is None:
        prices = study.costs if study else None
    else:
        prices = checked_costs("costs", costs, problem.arm_labels)
    eps, budget = _checked_goal(problem, question, eps, budget, prices)
    confidence, seed = checked_confidence(confidence), as_seed(rng)
    question, arrangement = (
        posed(question or Best(eps or 0), subject),
        Arrangement(looks, block_size),
    )
    _check_targets(problem, question)
    made_runs = runs_made_of(problem, study, made)
    arrangement.check(problem, question, runs_made := made_runs.total)

    stage, screening = Stage(problem, question, 1 - confidence), None
    if screen:
        screening = screened(_to_screen(study, runs_made), question, stage.delta, seed)
        if screening.shortlist.among:
            stage = second_stage(stage, screening.shortlist, arrangement.looks)
    if screening and not screening.shortlist.among:
        found = Solution.without_runs(stage)
    else:
        goal = Goal(eps, budget, prices, seed, progress)
        found = solve(stage, subject, made_runs, arrangement, goal)
    best, linear = found.best, found.stage.problem
    eps = eps or best.shortfall * linear.noise_unit
    question, total = question.with_eps(eps), best.budget + runs_made
    promise = "Within eps for every θ, under the assumptions above."
    rows, replayed = [("This plan", "guarantee", float(total), promise)], None
    in_blocks = best.blocks is not None
    guaranteed = Plan(
        guaranteed_budget=best.budget,
        eps=eps,
        confidence=confidence,
        allocation=read_only(best.counts),
        runs_made=runs_made,
        uniform_saving=found.saving,
        comparisons=as_frame(rows),
        replay=None,
        assumptions=f"{caveats.assumptions(problem, study, in_blocks)} {found.assumption}".strip(),
        warnings=(),
        seed=seed,
        subject=subject,
        costs=prices,
        _estimator=None,
        _question=question,
        _screening=screening,
        _reuses_pilot=made is True,
        _spend=budget,
        _rate_sds=linear.noise_sd if problem.family else None,
        _schedule=Schedule.of(best, arrangement.looks, problem, linear),
    )
    if _on_guarantee:
        _on_guarantee(guaranteed)
    elif progress and (
        is_large(problem) or (study and study.pilot_counts.sum() > caveats.MANY_ROWS)
    ):
        sys.stderr.write(f"Guaranteed: {guaranteed.answer}\n")

    # All that follows only accompanies the guarantee.
    if arrangement != Arrangement():
        rows += [plain_row(arrangement, found.plain, runs_made, prices)] * (budget is None)
    elif problem.family:
        rows += [] if screen else power_analysis(linear, question, 1 - confidence)
    elif not screen:  # the others are for all the targets, and take the pilot for the truth
        variance = best.errors.widest**2 * total if best.errors else 0.0
        rows += comparisons(problem, instance, question, 1 - confidence, variance, progress)
        if study and not runs_made:
            replayed = caveats.replay(study, best.counts, question, seed, progress)

    doubts = caveats.warnings_for(instance, study, question, replayed, confidence)
    estimator, notes = None, []
    if estimates and instance is not None:
        if screen or block_size:
            if algorithms or estimates != "auto":
                kind = "screened plan" if screen else "plan in blocks"
                notes.append(f"A {kind} has no estimates for other methods.")
        elif estimates == "auto" and is_large(problem) and not algorithms:
            notes.append(
                "This table is large, so estimates were skipped. For them, give estimates=True "
                "(--estimates), and see 'linbai complexity'."
            )
        elif estimates == "auto" and problem.family and not algorithms:
            notes.append(
                "With a family, estimates are slow. For them, give estimates=True (--estimates)."
            )
        elif 1 - confidence < SMALLEST_DELTA - 1e-12:
            doubts.append(
                f"There are no estimates: above {1 - SMALLEST_DELTA:.1%}, failures are too rare "
                "to simulate."
            )
        else:
            weights = None if runs_made else best.weights
            methods = _methods(problem, linear, question, weights, algorithms)
            truth, sign = PilotPosterior.of(study) if study else instance, sign_of(subject)
            estimator = Estimator(
                truth, methods, eps, confidence, total, seed, n_jobs, progress, question, sign
            )
    warn_of(doubts)

    return replace(
        guaranteed,
        comparisons=as_frame(rows),
        replay=replayed,
        warnings=tuple(doubts),
        _estimator=estimator,
        _notes=tuple(notes),
    )


def _checked_goal(
    problem: Problem,
    question: Question | None,
    eps: float | None,
    budget: float | None,
    costs: Floats | None,
) -> tuple[float | None, float | None]:
    """The eps to reach or the budget to spend, and None for the other."""
    if question is not None:
        eps = asked(question, eps).eps or (0 if budget is None else None)
    if (eps is None) == (budget is None):
        raise ValueError(
            "Give exactly one of eps (how close to the best is close enough) and budget (how "
            "many runs you have)."
        )
    if eps is None:
        if costs is None:
            return None, as_count("budget", budget)
        if (budget := as_positive("budget", budget)) > MAX_RUNS * costs.min():
            raise ValueError(
                f"budget={budget:g} buys more than the size limit of {MAX_RUNS:.0e} runs."
            )
        return None, budget
    if isinstance(eps, int | float) and eps == 0:
        exact = "best" if isinstance(question, Best | None) else "answer"
        raise ValueError(
            f"eps must be above 0: no budget finds the exact {exact} for every θ, since a gap may "
            "be tiny."
        )
    eps = as_positive("eps", eps)
    if not 1 / _WIDEST_EPS < eps / problem.noise_unit < _WIDEST_EPS:
        size, other = ("large", "smaller") if eps > problem.noise_unit else ("small", "larger")
        raise ValueError(
            f"eps={eps:g} is too {size} beside the noise sd of {problem.noise_unit:g} to compute "
            f"with. Choose a {other} one."
        )
    return eps, None


def _check_targets(problem: Problem, question: Question) -> None:
    if problem.n_targets > MAX_TARGETS:
        raise ValueError(
            f"There are {problem.n_targets:,} targets, past the size limit of {MAX_TARGETS:,} for "
            "a plan."
        )
    if not question.estimands(problem.targets).any():
        raise ValueError(
            "Every target has the same features, so there is nothing to choose between."
        )


def _to_screen(study: Study | None, runs_made: int) -> Study:
    if study is None or study.fit is None:
        raise ValueError("screen (--screen) needs a pilot: a table with outcomes.")
    if runs_made:
        raise ValueError(
            "screen (--screen) cannot go with made (--reuse-pilot): runs that chose the "
            "contenders would bias the choice among them. Give one of the two."
        )
    return study


def _methods(
    problem: Problem,
    linear: Problem,
    question: Question,
    weights: Floats | None,
    others: Mapping[str, Any] | None,
) -> dict[str, Any]:
    for other in (others or {}).values():  # refused now, since the estimates may come much later
        if hasattr(other, "run") and not isinstance(other, type):
            require_answer(answering(other, question), question, problem)
    static: Any = Static if weights is None else partial(_static, linear, weights)
    methods: dict[str, Any] = {
        "uniform": partial(Static, design="uniform", question=question),
        "optimal static": partial(static, question=question),
        "ODLinBAI": ODLinBAI,
        "TrackBudget": partial(TrackBudget, question=question),
    }
    if problem.target_arms is None or problem.family or not isinstance(question, Best):
        del methods["ODLinBAI"]
    return methods | dict(others or {})


def _static(
    problem: Problem, weights: Floats, budget: int, question: Question | None = None
) -> Static:
    """The plan's own weights at another budget."""
    if budget < problem.rank:
        return Static(budget, question=question)  # which refuses
    made, rng = problem.arms[:0], np.random.default_rng(0)
    shortfall = Shortfall(Stage(problem, asked(question), 0.5), made, rng)
    return Static(budget, design=whole_runs(shortfall, weights, budget), question=question)
