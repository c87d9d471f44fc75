"""A study's own runs as evidence: to analyse, to screen by, or to begin an experiment from."""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.linalg import block_diag

from designs import Floats, Information, Ints
from linbai.inference.fit import Fit, covers, solve
from linbai.inference.fixed_design import FixedIntervals
from linbai.inference.rows import within_reach
from linbai.protocol.messages import EarlierRuns
from linbai.studies.pilot import Pilot
from linbai.studies.study import Study, counts_of, pilot_of
from theory.problem import Problem, altered, rates_of
from theory.questions.base import Question

_PIN = 1e4  # an offset's precision over the best target's, as a ratio of standard errors
_NO_RATE = 2e-13  # what the link leaves of a rate of 0


class LinearFit(NamedTuple):
    """A linear problem, and the pilot's fit in it."""

    problem: Problem
    fit: Fit


def estimates_of(study: Study) -> LinearFit:
    """What gives each target's estimated reward, with the blocks weighed equally if they can be."""
    if (counts := counts_of(study)) is None:
        return LinearFit(study.problem, _fit(study, _evenly(study, pilot_of(study)), study.sign))
    # A separated setting's estimate is exactly 0 or 1, though its standard error is not 0.
    exact = counts.working(0.0) if study.problem.target_arms is not None else pilot_of(study)
    return _on_the_scale_of_rates(study, pilot_of(study), exact)


def intervals_of(
    study: Study, question: Question, delta: float, seed: int
) -> tuple[Floats, FixedIntervals]:
    """The targets' rows, and the pilot's simultaneous intervals for them."""
    if (counts := counts_of(study)) is None:
        problem, fit = estimates_of(study)
    else:
        # Agresti and Coull's z²/2 events for a rate, of which each side of a difference gets half.
        tail = delta / max(question.ways_to_err(study.problem.n_targets), 2)
        pilot = counts.working(stats.norm.isf(tail) ** 2 / (4 if question.relative else 2))
        problem, fit = _on_the_scale_of_rates(study, pilot, pilot)
    are_apart = not pilot_of(study).blocks.size and bool((study._pilot_arms >= 0).all())
    return problem.targets, FixedIntervals(problem, fit, delta, seed, groups_apart=are_apart)


def link_fit(study: Study, pilot: Pilot) -> Fit:
    """For a study with a family: the fit to a working pilot, at a dispersion of 1."""
    return _fit(study, _evenly(study, pilot), 1)


def fitted_rates(study: Study, fit: Fit, rows: Floats) -> tuple[Floats, Floats]:
    """Each row's rate and the variance of its link; a typical rate and inf where there is none."""
    model, (links, errors, known) = rates_of(study.problem), fit.estimate(rows)
    assert model is not None
    typical = np.median(pilot_of(study).outcomes)
    return model.rates(np.where(known, links, typical)), errors**2


def weighs_blocks_equally(study: Study) -> bool:
    """False without blocks, or where their equal average is beyond the model, as it is when one
    kind of block is nested unevenly in another.
    """
    pilot, targets = pilot_of(study), study.problem.targets
    if (even := pilot.with_equal_blocks()) is pilot:
        return False
    known = [covers(_fit(study, one, 1), targets) for one in (even, pilot)]
    return bool((known[0] >= known[1]).all())


def earlier_runs(study: Study) -> EarlierRuns:
    """What the pilot says of all that new runs, in a block of their own, can measure."""
    rows, outcomes = pilot_of(study).information_rows(new_block=True)
    return within_reach(EarlierRuns(rows, study.sign * outcomes, len(rows)), study.problem.arms)


def earlier_counts(study: Study) -> tuple[Floats, Floats]:
    """For a study with a family: the pilot's runs and events on each arm, to add new ones to."""
    counts, size = counts_of(study), study.problem.n_arms
    arms: Ints = study._pilot_arms
    assert counts is not None
    if counts.table.blocks.size or (arms < 0).any():
        raise ValueError(
            "With a family, a pilot can be reused only if it has no blocks or covariates, and all "
            "its settings can still be run."
        )
    runs, events = (
        np.bincount(arms, of, size) * 1.0 for of in (counts.table.weights, counts.events)
    )
    return runs, events


def earlier_arms(study: Study) -> Ints:
    """The arm of each of the pilot's runs, for a method that takes their outcomes as they are."""
    if pilot_of(study).blocks.size or (study._pilot_arms < 0).any():
        raise ValueError(
            "Hierarchical can reuse a pilot only if it has no blocks or covariates, and all its "
            "settings are among the candidates."
        )
    return study._pilot_arms


def _evenly(study: Study, pilot: Pilot) -> Pilot:
    return pilot.with_equal_blocks() if weighs_blocks_equally(study) else pilot


def _fit(study: Study, pilot: Pilot, sign: int) -> Fit:
    rows, outcomes = pilot.information_rows()
    information = Information.of(rows, np.ones(len(rows)))
    return solve(information, rows, sign * outcomes, study.problem.noise_unit)


def _on_the_scale_of_rates(study: Study, for_errors: Pilot, for_means: Pilot) -> LinearFit:
    """The delta method: a target is its rate's slope along θ, and then its reward as an offset."""
    problem, model = study.problem, rates_of(study.problem)
    assert model is not None
    rates, variances = fitted_rates(study, link_fit(study, for_errors), problem.targets)
    means = fitted_rates(study, link_fit(study, for_means), problem.targets)[0]
    means[means < _NO_RATE] = 0
    slopes = model.variance(rates)
    errors = slopes * np.sqrt(variances)
    pin = _PIN * rates.max() / errors[errors > 0].min(initial=rates.max())
    rows = block_diag(_evenly(study, for_errors).information_rows()[0] / model.dispersion**0.5, pin)
    targets = np.column_stack([problem.targets * slopes[:, None], model.sign * means])
    return LinearFit(
        altered(problem, targets=targets, family=None, noise_sd=1.0),
        solve(Information.of(rows, np.ones(len(rows))), rows, rows[:, -1]),
    )
