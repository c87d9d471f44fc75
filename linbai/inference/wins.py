"""Which targets have beaten the control at one look of a plan. The proof is in docs/control.md."""

from typing import NamedTuple

import numpy as np

from designs import Floats
from linbai.models import Examination, Runs, WideEstimates, fit_runs, linearised
from linbai.models.leads import estimates
from theory import Answer, BeatsControl, Problem, Question


class Gains(NamedTuple):
    """Each target's lead over the control and its standard error, in the reward's units."""

    leads: Floats
    errors: Floats  # inf where the runs give no estimate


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


def verdict(
    problem: Problem, question: Question, runs: Runs, win: float, futility: float
) -> tuple[Answer, bool]:
    """The winners, best first, and whether every other target is futile."""
    leads, errors = gains(problem, question, runs)
    with np.errstate(invalid="ignore"):
        has_won = (errors > 0) & (leads >= win * errors)
        is_futile = (errors == 0) | (question.eps - leads >= futility * errors)
    order = np.argsort(-leads, kind="stable")
    return tuple(order[has_won[order]].tolist()), bool((has_won | is_futile).all())


def _of(found: WideEstimates, question: Question) -> Gains:
    assert isinstance(question, BeatsControl)
    means, control = found.marginals.means, question.position
    errors = found.lead_errors(np.array([control]))[0]
    errors[found.unknown | found.unknown[control] | (not found.df)] = np.inf
    errors[control] = 0
    return Gains(means - means[control], errors)
