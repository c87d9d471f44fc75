"""Which targets have beaten the control at one look of a plan.

The proof is in docs/mathematics/improves.md.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from designs import Floats
from linbai.models import Examination, Runs, WideEstimates, fit_runs, linearised
from linbai.models.leads import estimates
from linbai.models.mixed.model import MixedModel
from theory import Answer, BeatsControl, Problem, Question


class Gains(NamedTuple):
    """Each target's lead over the control and its standard error, in the reward's units."""

    leads: Floats
    errors: Floats  # inf where the runs give no estimate
    df: float = math.inf  # of those errors, unless the bars allow for that already

    def verdict(self, lift: float, win: float, futility: float) -> tuple[Answer, bool]:
        """The winners, best first, and whether every other target is futile."""
        leads, errors, df = self
        with np.errstate(invalid="ignore"):
            has_won = (errors > 0) & (leads >= as_student(win, df) * errors)
            is_futile = (errors == 0) | (lift - leads >= as_student(futility, df) * errors)
        order = np.argsort(-leads, kind="stable")
        return tuple(order[has_won[order]].tolist()), bool((has_won | is_futile).all())


def gains(problem: Problem, question: Question, runs: Runs) -> Gains:
    """By the formula and the stated noise, unless the runs show that those would flatter them."""
    if not runs.has_outcomes:
        return Gains(np.zeros(problem.n_targets), np.full(problem.n_targets, np.inf))
    if (found := Examination(problem, runs)).is_wide:
        return _of(found.wide, question)
    linear = linearised(problem, runs)
    leads, errors = estimates(fit_runs(linear, runs), question.estimands(linear.targets))
    plain = Gains(leads * linear.noise_unit, errors * linear.noise_unit)
    if found.noise.faults:
        return plain._replace(errors=np.maximum(plain.errors, _of(found.narrow, question).errors))
    return plain


def gains_in_groups(model: MixedModel, found: Examination, question: Question) -> Gains:
    """The same by the variance components of the runs that were examined, as `found`."""
    assert isinstance(question, BeatsControl)
    df = model.least_df(found.runs, relative=True)
    if found.is_wide:
        return _of(found.wide, question)._replace(df=df)
    fit = model.fit_table(found.runs)
    behind, errors = fit.leads(question.position, np.arange(model.problem.n_targets))
    if found.noise.faults:
        errors = np.maximum(errors, _of(found.narrow, question).errors)
    return Gains(-np.nan_to_num(behind), errors, df)


def verdict(
    problem: Problem, question: Question, runs: Runs, win: float, futility: float
) -> tuple[Answer, bool]:
    """`Gains.verdict`, for runs that are in no groups."""
    return gains(problem, question, runs).verdict(question.eps, win, futility)


def as_student(bar: float, df: float) -> float:
    """The t quantile that has the same tail as this normal one."""
    if math.isinf(df) or math.isinf(bar):
        return bar
    return float(-special.stdtrit(df, special.ndtr(-bar))) if df else math.inf


def _of(found: WideEstimates, question: Question) -> Gains:
    assert isinstance(question, BeatsControl)
    means, control = found.marginals.means, question.position
    errors = found.lead_errors(np.array([control]))[0]
    errors[found.unknown | found.unknown[control] | (not found.df)] = np.inf
    errors[control] = 0
    return Gains(means - means[control], errors)
