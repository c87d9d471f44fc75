"""Plan an experiment."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from designs import MAX_RUNS, Floats, as_count, as_positive, numerics
from linbai.algorithms import ODLinBAI, Static, TrackBudget
from linbai.models import Layout
from linbai.planning import caveats
from linbai.planning.comparisons import as_frame, comparisons, is_large, plain_row, power_analysis
from linbai.planning.estimates import SMALLEST_DELTA, Estimator, PilotPosterior
from linbai.planning.groups.request import Request
from linbai.planning.layouts import ONE_BLOCK, Choice, choices
from linbai.planning.parts import Part, solve_together
from linbai.planning.power import checked_power, power_within_limits
from linbai.planning.problem import PlanningProblem
from linbai.planning.recounting import Recount
from linbai.planning.requiring import on_one_layout, solve_apart, within_limits
from linbai.planning.result import Plan
from linbai.planning.rounding import whole_runs
from linbai.planning.shared_blocks import solve_in_blocks
from linbai.planning.shortfall import Shortfall
from linbai.planning.shortlisting import screened
from linbai.planning.solution import Solution
from linbai.protocol.conduct import answering, require_answer
from linbai.studies.choices import adding
from linbai.studies.costs import checked_costs
from linbai.studies.lifts import in_outcome_units
from linbai.studies.limits import Limit, each_confidence
from linbai.studies.study import (
    Study,
    assessment_of,
    grouping_of,
    limits_of,
    posed,
    sign_of,
    taken_as_exact,
    unpack,
    without_limits,
    working_problem,
)
from linbai.support.checks import checked_confidence, warn_of
from linbai.support.seeds import Rng, as_seed
from linbai.support.text import number
from theory import Best, Instance, Problem, Question, asked
from theory.questions import BeatsControl, Improves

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
    power: float | None = None,
    rng: Rng = None,
    made: bool | ArrayLike = False,
    screen: bool = False,
    looks: int = 1,
    block_size: int | Literal["none"] | None = None,
    groups: Mapping[str, int] | None = None,
    group_costs: Mapping[str, float] | None = None,
    costs: ArrayLike | None = None,
    estimates: bool | Literal["auto"] = True,
    algorithms: Mapping[str, Any] | None = None,
    n_jobs: int = 1,
    progress: bool = False,
    _on_guarantee: Callable[[Plan], None] | None = None,
) -> Plan:
    """How many runs to get within ``eps`` of the best? Or, given ``budget``, what eps?

    The answer is guaranteed for every θ, if the linear model holds and the noise is Gaussian. With
    a family it is a normal approximation, over the rates that the pilot leaves plausible. A study's
    plan allows for any departures and unequal noise that its pilot shows, as its ``misfit`` says.
    Run live, a plan tests its assumptions on its own runs: see `Status.promise_met`.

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
    power : float, optional
        For `linbai.questions.Improves`: the chance of selecting a given target that is better than
        the control by the lift, 0.8 by default. ``confidence`` is then that of no false win.
    rng : int or Generator, optional
    made : bool or array_like
        Runs already made, which the final fit will include: a count per arm, or True for a
        study's own pilot.
    screen : bool
        First drop the targets that a study's pilot rules out, and then choose among the rest from
        the new runs alone. One guarantee covers both stages. Decide on this, as on ``made``,
        before you look at the pilot's means. For `Improves` it drops only what falls short of the
        lift.
    looks : int
        Make the runs in so many equal parts, and stop after any part that is clear enough. The
        guaranteed budget is then the most that can be spent. See `Plan.boundaries` and
        `Plan.expected_runs`.
    block_size : int or "none", optional
        Share the new runs among blocks of this size, each of which may shift its outcomes by any
        amount. By default it is that of a pilot's blocks, and "none" keeps the runs in one block.
        See `Plan.block_table`.
    groups : mapping, optional
        How many new levels a grouping column has, as in ``{"site": 8}``. A nested column is counted
        within each group that holds it. Those left out are chosen. See `Plan.groups`.
    group_costs : mapping, optional
        What one new level of a grouping column costs, beside its runs. Without ``costs``, a run
        costs 1.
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
    >>> plan(Problem([[1, 0], [0, 1]]), eps=0.5).guaranteed_budget  # 4·(1.645/0.5)², rounded up
    44
    """
    (_, instance, study), problem = unpack(subject), working_problem(subject)
    _require_noise(subject)
    if costs is None:
        prices = study.costs if study else None
    else:
        prices = checked_costs("costs", costs, problem.arm_labels)
    request = Request.checked(study, groups, group_costs)
    if request.costs and prices is None:
        prices = np.ones(problem.n_arms)
    if power is not None and type(question) is BeatsControl and not (question.eps or eps):
        question = Improves(question.control)  # whose lift a budget leaves to be found
    question = in_outcome_units(question, subject)
    confidence, seed = checked_confidence(confidence), as_seed(rng)
    power = checked_power(question, power, 1 - confidence, budget)
    eps, budget = _checked_goal(problem, question, eps, budget, prices)
    question = posed(question or Best(eps or 0), subject)
    as_one = isinstance(block_size, str) and block_size.casefold() == ONE_BLOCK
    layout = Layout.in_blocks(None if as_one else block_size, looks)  # type: ignore[arg-type]
    _check_targets(problem, question)

    planning = PlanningProblem(
        problem, question, 1 - confidence, eps, budget, prices, layout, seed=seed, progress=progress
    )
    parts = _parts(Part(subject, replace(planning, power=power), made), confidence, screen=screen)
    options = choices(planning, study, request, reuses=made is True, as_one=as_one)
    parts, solutions = _first_that_works(options, parts)
    each = each_confidence(confidence, question, len(parts) - 1)
    plans = [own.guaranteed(each, it) for own, it in zip(parts, solutions, strict=True)]
    found = within_limits(study, plans, confidence, power) if study and plans[1:] else plans[0]
    if costs is None:
        sizes = [] if block_size is None else [("block_size", block_size)]
        found = replace(found, _options=[*sizes, *request.as_options()])
    if _on_guarantee:
        _on_guarantee(found)
    elif progress and (
        is_large(problem) or (study and study.pilot_counts.sum() > caveats.MANY_ROWS)
    ):
        sys.stderr.write(f"{found.kind.capitalize()}: {found.answer}\n")

    if found._parts:
        warn_of(found.warnings)
        return found
    if found.power:
        note = "A plan for Improves has no estimates for other methods."
        warn_of(doubts := tuple(caveats.warnings_for(subject, question)))
        return replace(found, warnings=doubts, _notes=(note,))
    found = _with_comparisons(found)
    estimated: Plan | None = found
    if found.groups and study:
        if _gives_up_the_formula(study) or ((grouping := grouping_of(study)) and grouping.given):
            note = "A plan that counts groups has no estimates for other methods."
            found, estimated = replace(found, _notes=(note,)), None
    elif study and _gives_up_the_formula(study):
        found = _with_the_formulas(found, taken_as_exact(study), made, screen=screen)
        estimated = found._if_exact
    if estimates and instance is not None and estimated:
        estimated = _with_estimates(
            estimated, estimates != "auto" or bool(algorithms), algorithms, n_jobs
        )
        doubts = tuple(dict.fromkeys(found.warnings + estimated.warnings))
        found = replace(
            found, warnings=doubts, _estimator=estimated._estimator, _notes=estimated._notes
        )
    warn_of(found.warnings)
    return found


def _gives_up_the_formula(study: Study) -> bool:
    return working_problem(study).misfit.is_wide and study.problem.rank < study.problem.n_arms


def _require_noise(subject: Problem | Instance | Study) -> None:
    if isinstance(subject, Study):
        assessment_of(subject).require_noise()
    if not working_problem(subject).noise.is_stated:
        raise ValueError(
            "A plan needs the noise, and there are no outcomes to estimate it from. Give noise_sd "
            "(--noise-sd): the standard deviation of one run's outcome. TrackConfidence ('linbai "
            "start --confidence') and TrackBudget ('linbai start --budget') need none."
        )


def _parts(whole: Part, confidence: float, *, screen: bool) -> list[Part]:
    """The main outcome's, and then each limit's. They share the risk equally."""
    parts, limits, question = [whole], limits_of(whole.subject), whole.planning.question
    if isinstance(whole.subject, Study) and limits:
        each = each_confidence(confidence, question, len(limits))
        main = replace(whole, subject=without_limits(whole.subject))
        main = main.asking(delta=1 - each, is_shared=True, progress=False)
        if question.is_a_test:
            main = main.asking(power=power_within_limits(main.planning.power, each - confidence))
        parts = [main, *(_for_a_limit(main, *own) for own in limits)]
    if screen and np.any(whole.made):
        raise ValueError(
            "screen (--screen) cannot go with made (--reuse-pilot): runs that chose the contenders "
            "would bias the choice among them. Give one of the two."
        )
    return screened(parts, [limit for limit, _ in limits]) if screen else parts


def _for_a_limit(main: Part, limit: Limit, study: Study) -> Part:
    if not limit.eps:
        raise ValueError(
            f"A plan needs a tolerance for the limit {limit}, since a setting may lie right on it. "
            f"Give require_eps={{{limit.outcome!r}: EPS}} (--require-eps {limit.outcome}=EPS)."
        )
    question, problem = limit.question(main.planning.question), working_problem(study)
    with adding(hint := f"This is for the limit {limit}."):
        _require_noise(study)
        _checked_goal(problem, question, None, None, None)
        assert isinstance(main.subject, Study)
        recount = Recount.of(study, main.subject, with_pilot=main.made is True)
        own = replace(main, subject=study, hint=hint, recount=recount)
        return own.asking(
            problem=problem, question=posed(question, study), eps=limit.eps, budget=None
        )


def _first_that_works(
    options: Iterable[Choice], asked: Sequence[Part]
) -> tuple[list[Part], list[Solution]]:
    """If none does, the last one's refusal stands."""
    for option in options:
        parts = [own.asking(layout=option.layout) for own in asked]
        try:
            first, *rest = _solved(option, parts)
        except ValueError as error:
            refusal = error
        else:
            noted = replace(first, assumption=f"{first.assumption} {option.note}".strip())
            return parts, [noted, *rest]
    raise refusal


def _solved(option: Choice, parts: Sequence[Part]) -> list[Solution]:
    main = parts[0]
    for own in () if option.groups else parts:
        with adding(own.hint):  # a limit's level is that of the average block, so it may have one
            option.layout.check(own.planning.problem, main.planning.question)
    if main.screening and not main.screening.shortlist.among:
        return [own.solved() for own in parts]
    if not (option.groups or (option.layout.size and parts[1:])):
        return solve_apart(parts) if parts[1:] else [main.solved()]
    if parts[1:]:
        parts = on_one_layout(parts, in_groups=bool(option.groups))
    joint = option.groups.solve if option.groups else solve_in_blocks
    return solve_together(parts, joint, in_groups=bool(option.groups))


def _with_the_formulas(plan: Plan, exact: Study, made: bool | ArrayLike, *, screen: bool) -> Plan:
    """With what the same plan would be if the formula were exact, where there is such a plan."""
    whole = Part(exact, replace(plan._asked, problem=exact.problem), made)
    try:
        (part,) = _parts(whole, plan.confidence, screen=screen)
        other = part.guaranteed(plan.confidence, part.solved())
    except ValueError:
        return plan
    promise = f"Within {number(other.eps)} only if the formula is exact."
    row = (
        "With an exact formula",
        "conditional",
        other.guaranteed_budget + other.runs_made,
        promise,
    )
    rows = [*plan.comparisons.itertuples(index=False, name=None), row]
    return replace(plan, comparisons=as_frame(rows), _if_exact=other)


def _with_comparisons(plan: Plan) -> Plan:
    """With other answers, a replay on the table's rows, and the reasons for doubt."""
    (_, instance, study), planning, found = unpack(plan.subject), plan._asked, plan._solution
    problem = planning.problem
    question, best, replayed = plan.question, found.best, None
    rows = list(plan.comparisons.itertuples(index=False, name=None))
    layout = planning.layout if best.blocks is not None else Layout(looks=planning.layout.looks)
    if layout != Layout() and planning.budget is None and not found.grouped:
        rows.append(plain_row(layout, found.plain, plan.runs_made, plan.costs))
    is_arranged = layout.looks > 1 or (layout.size and not layout.is_default)
    if is_arranged or found.grouped or found.screening or problem.covariance:
        pass  # the others are for all the targets, and for runs that are independent
    elif problem.family or problem.misfit.is_wide:
        rows += power_analysis(found.solved.problem, question, planning.delta)
        if study and not (problem.family or plan.runs_made) and best.counts.all():
            replayed = caveats.replay(study, best.counts, question, plan.seed, planning.progress)
    else:
        variance = best.errors.widest**2 * (best.budget + plan.runs_made) if best.errors else 0.0
        rows += comparisons(
            problem, instance, question, planning.delta, variance, planning.progress
        )
        if study and not plan.runs_made:
            replayed = caveats.replay(study, best.counts, question, plan.seed, planning.progress)
    doubts = caveats.warnings_for(plan.subject, question)
    return replace(plan, comparisons=as_frame(rows), replay=replayed, warnings=tuple(doubts))


def _with_estimates(
    plan: Plan, are_wanted: bool, others: Mapping[str, Any] | None, n_jobs: int
) -> Plan:
    """With what will simulate them, or a note on why not. Slow ones must be ``wanted``."""
    problem, instance, study = unpack(plan.subject)
    planning, found = plan._asked, plan._solution
    if found.screening or (planning.layout.size and not planning.layout.is_default):
        kind = "screened plan" if found.screening else "plan in blocks"
        note = f"A {kind} has no estimates for other methods."
        return replace(plan, _notes=(note,)) if are_wanted else plan
    if not are_wanted and (is_large(problem) or problem.family):
        note = "With a family, estimates are slow. For them, give estimates=True (--estimates)."
        if is_large(problem):
            note = (
                "This table is large, so estimates were skipped. For them, give estimates=True "
                "(--estimates), and see 'linbai complexity'."
            )
        return replace(plan, _notes=(note,))
    if planning.delta < SMALLEST_DELTA - 1e-12:
        doubt = (
            f"There are no estimates: above {1 - SMALLEST_DELTA:.1%}, failures are too rare to "
            "simulate."
        )
        return replace(plan, warnings=(*plan.warnings, doubt))
    weights = None if plan.runs_made else found.best.weights
    estimator = Estimator(
        PilotPosterior.of(study) if study else instance,  # type: ignore[arg-type]
        _methods(problem, found.solved.problem, plan.question, weights, others),
        plan.question,
        plan.confidence,
        plan.guaranteed_budget + plan.runs_made,
        plan.seed,
        n_jobs,
        planning.progress,
        sign_of(plan.subject),
    )
    return replace(plan, _estimator=estimator)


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
    is_papers = isinstance(question, Best) and not (problem.family or problem.covariance)
    if problem.target_arms is None or not is_papers:
        del methods["ODLinBAI"]
    return methods | dict(others or {})


def _static(
    problem: Problem, weights: Floats, budget: int, question: Question | None = None
) -> Static:
    """The plan's own weights at another budget."""
    if budget < problem.rank:
        return Static(budget, question=question)  # which refuses
    shortfall = Shortfall(PlanningProblem(problem, asked(question), 0.5))
    return Static(budget, design=whole_runs(shortfall, weights, budget), question=question)
