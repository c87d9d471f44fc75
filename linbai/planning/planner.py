"""Plan an experiment."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from designs import Floats, as_count, as_positive, as_vector, numerics, read_only
from linbai.algorithms import ODLinBAI, Static, TrackBudget
from linbai.planning import caveats
from linbai.planning.allocation import whole_runs
from linbai.planning.comparisons import as_frame, comparisons, is_large
from linbai.planning.estimates import SMALLEST_DELTA, Estimator, PilotPosterior
from linbai.planning.guarantee import Guarantee, Search
from linbai.planning.result import Plan
from linbai.planning.shortfall import Shortfall
from linbai.support.checks import StudyWarning, checked_confidence
from linbai.support.seeds import Rng, as_seed
from linbai.tables.study import Study, unpack
from theory.instance import Instance
from theory.problem import Problem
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
    budget: int | None = None,
    question: Question | None = None,
    confidence: float = 0.95,
    rng: Rng = None,
    made: bool | ArrayLike = False,
    estimates: bool | Literal["auto"] = True,
    algorithms: Mapping[str, Any] | None = None,
    n_jobs: int = 1,
    progress: bool = False,
) -> Plan:
    """How many runs to get within ``eps`` of the best? Or, given ``budget``, what eps?

    The answer is guaranteed for every θ, if the linear model holds and the noise is Gaussian.

    Parameters
    ----------
    subject : Problem, Instance or Study
        Means, given or fitted, add the papers' bounds and the estimates. They never change the
        guarantee.
    eps : float
        The shortfall from the best that you can accept, in the outcome's units.
    budget : int
        The runs that you have. Give this or ``eps``.
    question : one of `linbai.questions`, optional
        ``eps`` is short for ``Best(eps)``. With ``budget``, its eps is found, not given.
    confidence : float
    rng : int or Generator, optional
    made : bool or array_like
        Runs already made, which the final fit will include: a count per arm, or True for a
        study's own pilot.
    estimates : bool or "auto"
        Whether `Plan.estimates` is available. It is simulated on first use. "auto" skips it, and
        says so, on a problem so large that it would be slow, unless ``algorithms`` are given.
    algorithms : mapping, optional
        More methods to estimate, by label: an algorithm, or a function from a budget to one.
    n_jobs : int
        Processes for the estimates.
    progress : bool
        Show bars on standard error.

    Examples
    --------
    >>> plan(Problem(np.eye(2)), eps=0.5).guaranteed_budget  # 4·(1.645/0.5)², rounded up
    44
    """
    problem, instance, study = unpack(subject)
    if question is not None:
        eps = asked(question, eps).eps or (0 if budget is None else None)
    if (eps is None) == (budget is None):
        raise ValueError(
            "Give exactly one of eps (how close to the best is close enough) and budget (how "
            "many runs you have)."
        )
    if isinstance(eps, int | float) and eps == 0:
        raise ValueError(
            "eps must be above 0: no budget finds the exact best for every θ, since a gap may be "
            "tiny."
        )
    eps = None if eps is None else as_positive("eps", eps)
    if eps is not None and not 1 / _WIDEST_EPS < eps / problem.noise_sd < _WIDEST_EPS:
        size, other = ("large", "smaller") if eps > problem.noise_sd else ("small", "larger")
        raise ValueError(
            f"eps={eps:g} is too {size} beside the noise sd of {problem.noise_sd:g} to compute "
            f"with. Choose a {other} one."
        )
    budget = None if budget is None else as_count("budget", budget)
    confidence, seed = checked_confidence(confidence), as_seed(rng)
    if problem.n_targets > MAX_TARGETS:
        raise ValueError(
            f"There are {problem.n_targets:,} targets, past the size limit of {MAX_TARGETS:,} for "
            "a plan."
        )
    question = question or Best()
    question.check(problem)
    if question.relative and not np.ptp(problem.targets, axis=0).any():
        raise ValueError(
            "Every target has the same features, so there is nothing to choose between."
        )

    prior, runs_made = _runs_made(problem, study, made)
    search = Search(problem, question, prior, runs_made, 1 - confidence, seed)
    best, uniform = search.best_and_uniform(
        None if eps is None else eps / problem.noise_sd, budget, progress
    )
    eps = eps or best.shortfall * problem.noise_sd
    question = question.with_eps(eps)
    total = best.budget + runs_made
    variance = search.shortfall.variances.largest(best.counts.astype(float)) * total
    rows = [
        (
            "This plan",
            "guarantee",
            float(total),
            "Within eps for every θ, under the assumptions above.",
        )
    ]
    rows += comparisons(problem, instance, question, 1 - confidence, variance, progress)

    replayed = (
        caveats.replay(study, best.counts, question, seed) if study and not runs_made else None
    )
    doubts = caveats.warnings_for(instance, study, replayed, confidence)
    estimator, notes = None, []
    if estimates and instance is not None:
        if estimates == "auto" and is_large(problem) and not algorithms:
            notes.append(
                "This table is large, so estimates were skipped. For them, give estimates=True "
                "(--estimates), and see 'linbai complexity'."
            )
        elif 1 - confidence < SMALLEST_DELTA - 1e-12:
            doubts.append(
                f"There are no estimates: above {1 - SMALLEST_DELTA:.1%}, failures are too rare "
                "to simulate."
            )
        else:
            methods = _methods(problem, question, None if runs_made else best.weights) | dict(
                algorithms or {}
            )
            truth = PilotPosterior.of(study) if study else instance
            estimator = Estimator(
                truth, methods, eps, confidence, total, seed, n_jobs, progress, question
            )
    for doubt in doubts:
        warnings.warn(doubt, StudyWarning, stacklevel=3)

    return Plan(
        guaranteed_budget=best.budget,
        eps=eps,
        confidence=confidence,
        allocation=read_only(best.counts),
        runs_made=runs_made,
        uniform_saving=_saving(best, uniform, for_budget=budget is not None),
        comparisons=as_frame(rows),
        replay=replayed,
        assumptions=caveats.assumptions(problem, study),
        warnings=tuple(doubts),
        seed=seed,
        subject=subject,
        _estimator=estimator,
        _question=question,
        _notes=tuple(notes),
    )


def _runs_made(problem: Problem, study: Study | None, made: bool | ArrayLike) -> tuple[Floats, int]:
    """Rows whose Gram matrix is the information in hand, and the number of those runs."""
    if made is False or made is None:
        return problem.arms[:0], 0
    if made is True:
        if study is None:
            raise ValueError("made=True means a study's pilot. Here, give a count of runs per arm.")
        rows = study.pilot_information(new_block=True)
        return rows, len(rows)
    counts = as_vector("made", made, problem.n_arms, "arm")
    if (counts < 0).any() or (counts % 1).any():
        raise ValueError("made must hold whole numbers of runs, from 0 up.")
    return (problem.arms * np.sqrt(counts)[:, None])[counts > 0], int(counts.sum())


def _saving(best: Guarantee, uniform: Guarantee, *, for_budget: bool) -> float:
    if for_budget:
        return 1 - (best.shortfall / uniform.shortfall) ** 2
    return 1 - best.budget / uniform.budget if uniform.budget else 0.0


def _methods(problem: Problem, question: Question, weights: Floats | None) -> dict[str, Any]:
    static: Any = Static if weights is None else partial(_static, problem, weights)
    methods: dict[str, Any] = {
        "uniform": partial(Static, design="uniform", question=question),
        "optimal static": partial(static, question=question),
        "ODLinBAI": ODLinBAI,
        "TrackBudget": partial(TrackBudget, question=question),
    }
    if problem.target_arms is None or not isinstance(question, Best):
        del methods["ODLinBAI"]
    return methods


def _static(
    problem: Problem, weights: Floats, budget: int, question: Question | None = None
) -> Static:
    """The plan's own weights at another budget."""
    if budget < problem.rank:
        return Static(budget, question=question)  # which refuses
    made, rng = problem.arms[:0], np.random.default_rng(0)
    shortfall = Shortfall(problem, asked(question), made, 0.5, rng)
    return Static(budget, design=whole_runs(shortfall, weights, budget), question=question)
