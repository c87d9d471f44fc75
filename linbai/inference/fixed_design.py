"""Simultaneous intervals for runs that were all chosen before any outcome was seen."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from designs import squared_norms
from linbai.inference.fixed_intervals import FixedIntervals
from linbai.inference.ongoing import OngoingIntervals, OngoingWideIntervals
from linbai.inference.satterthwaite import SatterthwaiteIntervals
from linbai.inference.wide_intervals import WideIntervals
from linbai.models import Examination, LinearEstimates, LinearModel, Runs, standardise
from linbai.models.mixed.model import MixedEstimates
from theory import Distances, Problem, Question
from theory.questions.distances import Simultaneous

MAX_TARGETS = 50_000
MAX_PAIRED_TARGETS = 10_000  # where every pair is compared, whatever the data
_SKEW = 0.7  # over the root of a setting's events: how far its variance is raised


class Looking(NamedTuple):
    """How often a table is analysed: the intervals for its formula's fit, and for a wider one."""

    linear: Callable[[LinearEstimates, Question, float, int], Simultaneous]
    wide: type[WideIntervals]


def _for_one_look(
    found: LinearEstimates, question: Question, delta: float, seed: int
) -> Simultaneous:
    if isinstance(found, MixedEstimates):
        return SatterthwaiteIntervals(found, delta, seed, relative=question.relative)
    return FixedIntervals(found, delta, seed)


def _for_every_look(
    found: LinearEstimates, question: Question, delta: float, seed: int
) -> Simultaneous:
    """Every comparison gets the fewest degrees of freedom that any has."""
    dfs = found.problem.noise.dfs
    if isinstance(found, MixedEstimates):
        dfs = found.strata.dfs(found.shares(relative=question.relative))
    return OngoingIntervals(found, dfs.min(initial=np.inf), delta)


ONCE = Looking(_for_one_look, WideIntervals)
ONGOING = Looking(_for_every_look, OngoingWideIntervals)


def fixed_distances(
    model: LinearModel,
    runs: Runs,
    question: Question,
    delta: float,
    seed: int,
    shown: Examination | None = None,
    looking: Looking = ONCE,
) -> Distances:
    """What a table's intervals say of a question, given what its runs have ``shown``."""
    check_targets(model.problem, question)
    if shown and shown.is_wide and model.feels_departures(runs):
        wide, df = shown.wide, model.least_df(runs, relative=question.relative)
        wide = replace(wide, df=df) if df < wide.df else wide
        return looking.wide(wide, delta).distances(question)
    # Agresti and Coull's z²/2 events for a rate, of which each side of a difference gets half.
    tail = delta / max(question.ways_to_err(model.problem.n_targets), 2)
    added = special.ndtri(tail) ** 2 / (4 if question.relative else 2)
    found = model.fit_table(runs, added)
    if shown and model.problem.misfit.widens:
        ratios = shown.noise.ratios
        if model.problem.family:  # a rate with few events may be higher than its variance suggests
            variances = squared_norms(
                standardise(model.coefficients(runs, added), model.problem.arms)[0]
            )
            ratios = ratios * (
                1 + _SKEW * np.sqrt(np.minimum(variances * model.problem.dispersion, 1))
            )
        found = model.widened(found, runs, ratios, added)
    return question.distances(found.problem.targets, looking.linear(found, question, delta, seed))


def check_targets(problem: Problem, question: Question) -> None:
    """Refuse an analysis past the size limit."""
    most = MAX_PAIRED_TARGETS if question.needs_every_pair else MAX_TARGETS
    if problem.n_targets > most:
        raise ValueError(
            f"There are {problem.n_targets:,} targets, past the size limit of {most:,} for an "
            f"analysis of {question!r}. Choose among fewer, with by (--by) or targets (--targets)."
        )
