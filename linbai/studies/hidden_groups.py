"""Random terms that a table needs, though nobody named them.

The method is in docs/mathematics/random-terms.md.
"""

from dataclasses import replace

from linbai.models import LinearModel, Runs
from linbai.models.mixed.model import KNOWN_KINDS, MixedModel, about_own_means, grouped_runs
from linbai.models.mixed.projection import GroupedRuns, Projection
from linbai.models.mixed.reml import Components, NotConvergedError, obstacles, reml
from linbai.studies.candidate_terms import STRAY, candidates_of, levels_for, strays_of
from linbai.studies.grouping import MAX_TERMS, Grouping
from theory.misfit import Misfit


def with_found_terms(
    model: LinearModel, runs: Runs, grouping: Grouping, misfit: Misfit
) -> tuple[LinearModel, Runs, Grouping]:
    """The model with each term that the runs call for. The clearest is added first."""
    problem = model.problem
    if not misfit.widens or problem.covariance or not isinstance(problem.noise, KNOWN_KINDS):
        return model, runs, grouping
    candidates, strays = candidates_of(grouping), list(strays_of(grouping))
    if not (candidates or strays):
        return model, runs, grouping
    # A wrong formula would pass for an interaction with the blocks.
    entries = about_own_means(model, runs, list(runs.random))
    if entries is None or obstacles(entries):
        entries = grouped_runs(model, runs, list(runs.random))
    if not (entries.scale and entries.df > 1):
        return model, runs, grouping
    found, fit = reml(entries, model.components if isinstance(model, MixedModel) else None)

    for alone, with_settings in strays:
        shifted = grouping.with_term(alone, 1.0)
        if (tried := _fitted(entries, runs, shifted, found)) is None:
            continue
        test = tried[1].test(grouping.labels(with_settings.grouped_by))
        if test and test.p_value < STRAY / len(strays):
            both = grouping.with_term(alone, test.p_value).with_term(with_settings, test.p_value)
            if tried := _fitted(entries, runs, both, found):
                (found, fit), grouping = tried, both

    levels = None
    while len(grouping.terms) < MAX_TERMS:
        tests = {
            at: test
            for at, own in enumerate(candidates)
            if (test := fit.test(own.labels, own.values))
        }
        levels = levels or levels_for(grouping, candidates, tests)
        if not (shown := [at for at in tests if tests[at].p_value < levels.get(at, 0)]):
            break
        at = min(shown, key=lambda at: (tests[at].p_value / levels[at], -tests[at].F))
        wider, levels[at] = grouping.with_term(candidates[at].term, tests[at].p_value), 0
        if tried := _fitted(entries, runs, wider, found):
            (found, fit), grouping = tried, wider
    if not grouping.found:
        return model, runs, grouping
    runs = grouping.added_to(runs)
    return MixedModel.fitted(model, runs, found.names, found), runs, grouping


def _fitted(
    entries: GroupedRuns, runs: Runs, grouping: Grouping, start: Components
) -> tuple[Components, Projection] | None:
    """None if the last term cannot be told from the others, which then stand in for it."""
    runs = grouping.added_to(runs).with_results()
    wider = replace(entries, slopes=runs.slopes).grouped_by(runs.random)
    try:
        return (
            None
            if obstacles(wider) or len(runs.random) < len(grouping.terms)
            else reml(wider, start)
        )
    except NotConvergedError:
        return None
