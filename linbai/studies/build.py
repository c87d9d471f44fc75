"""From a table and a formula to a study."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designs import Floats, numerics, rank_of
from linbai.formulas.averages import Averages, averaging_line, factors_named
from linbai.formulas.formula import Features, Formula
from linbai.formulas.levels import factors_of_settings, table_of_levels, with_short_columns_filled
from linbai.formulas.outcomes import read_outcomes
from linbai.formulas.random_terms import split_random
from linbai.formulas.settings import (
    Settings,
    distinct_settings,
    means_factorial,
    other_settings,
    read_settings,
    setting_labels,
)
from linbai.models import LinearModel, Runs, covers
from linbai.models.statsmodels_results import statsmodels_results
from linbai.models.terms import Term
from linbai.studies import hints
from linbai.studies.command import command_words
from linbai.studies.costs import Cost, costs_line, costs_of_arms
from linbai.studies.forbidden import Forbid, Forbidden
from linbai.studies.grouping import Grouping, with_given_terms
from linbai.studies.hidden_groups import with_found_terms
from linbai.studies.noise_options import NoiseOptions
from linbai.studies.nuisance import as_names, block_terms, read_nuisance
from linbai.studies.roles import Roles
from linbai.studies.study import NO_FITTED_MEANS, Reading, Study, assessment_of
from linbai.studies.understood import failures_line, understood
from linbai.support.checks import warn_of
from linbai.tables.extra_rows import refuse_extra_rows
from linbai.tables.reader import Source
from theory import Instance, Problem, with_noise
from theory.instance import fitted_instance
from theory.misfit import checked_misfit
from theory.noise import Known, Noise
from theory.problem import CovarianceTerm, with_factors

MAX_PILOT_ENTRIES = 50_000_000  # runs × columns, as for any matrix

_FIT_ROUNDING = 1e-14  # of the largest outcome: how far least squares may move a mean


@numerics()
def from_table(
    table: Source | Mapping[str, Iterable[object]],
    formula: str,
    *,
    goal: str | None = None,
    noise_sd: float | str | ArrayLike | None = None,
    block: str | Sequence[str] | None = None,
    out_of: str | None = None,
    candidates: Source | None = None,
    targets: Source | None = None,
    covariates: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    by: str | Sequence[str] | None = None,
    noise_by: str | Sequence[str] | None = None,
    family: str | None = None,
    cost: Cost | None = None,
    forbid: Forbid | None = None,
    noise: Noise | None = None,
    covariance: Iterable[Term] = (),
    misfit: str = "auto",
    random: str | Sequence[str] | None = None,
) -> Study:
    """Read a table of settings, with or without a pilot's outcomes.

    The arms are the distinct settings, in order of appearance, and nested models follow the
    formula's terms. A blank label is a level of its own, and a blank outcome is a run not made.

    Parameters
    ----------
    table : DataFrame, path or dict
        A delimited text file or an .xlsx workbook. A dict lists each factor's levels, and the
        candidates are then every combination of them.
    formula : str
        Such as ``"yield ~ variety + C(nitrogen)"``, or ``"~ a + b"`` without an outcome. It runs
        as Python, so use only a formula that you trust.
    goal : {"max", "min"}
        Required.
    noise_sd : float, str or array_like, optional
        One run's standard deviation, taken as known: one number, the name of a column, or a number
        per setting. By default it is estimated from the pilot or, without outcomes, unknown.
    block : str or sequence of str, optional
        Nuisance columns, such as the replicate or the day. They are fitted and then set aside.
        Several are crossed. ``"rep:blk"`` or ``"rep/blk"`` nests one in another.
    out_of : str, optional
        The column of denominators, when the outcome counts successes. For counts, the exposure.
    candidates : DataFrame, path or "factorial", optional
        The settings that can be run, in place of the table's own. "factorial" is every
        combination of the table's levels. Its columns may then just list those, in any numbers.
    targets : DataFrame, path or "factorial", optional
        The settings to choose among, if they are not the ones that can be run.
    covariates : str or sequence of str, optional
        Numbers that were measured and not chosen, such as a starting weight. Each gets a slope,
        and fitted means are at their averages in the pilot.
    sheet : str or int, optional
        The sheet of a workbook that holds ``table``: its name, or its number from 1.
    encoding : str, optional
        Of every text file read, such as "cp932". By default UTF-8, or else Windows-1252.
    by : str or sequence of str, optional
        The factors to choose among. The targets are then their levels, each averaged equally over
        the levels of the other factors. The arms stay the same.
    noise_by : str or sequence of str, optional
        Factors of the formula, each of whose levels or combinations gets a noise sd of its own.
    family : {"binomial", "poisson"}, optional
        Fit yes/no outcomes or counts as a GLM, with a logit or log link. A run is then one trial or
        one unit of exposure, and eps and any level are rates.
    cost : str, array_like or callable, optional
        What one run costs: the name of a column here or among the candidates, a number per setting,
        or a function from the settings' DataFrame to those numbers. `plan` then finds the cheapest
        guarantee.
    forbid : dict, str, callable or a list of them, optional
        Combinations that can be neither run nor chosen, such as ``{"base": "P2Et", "ligand":
        ["XPhos", "SPhos"]}`` or ``"base=P2Et, temperature>80"``. A rule needs all its parts to
        match. A function gets the settings' DataFrame, and marks those to rule out. The pilot's
        runs there still inform the fit.
    noise, covariance : optional
        For extensions, as in `Problem`.
    misfit : {"auto", "none", "any"}
        "auto" tests the formula and the noise on the runs in hand, and allows for what they show.
        "none" takes both on your word. "any" gives every setting a mean of its own. The study's
        ``problem`` and ``instance`` are always the formula's. See docs/guarantees.md.
    random : str or sequence of str, optional
        Groups whose effects are random, such as ``"site"``, ``"site:gen"`` or ``"site/rep"``. The
        answer is then about new groups like these. The formula may say ``(1|site:gen)`` or
        ``Error(rep/nitro)`` instead. Unless ``misfit`` is "none", terms that the data call for
        are added. See docs/groups.md.

    Returns
    -------
    Study
        Printing it says what was understood. Its ``warnings`` are also given as `StudyWarning`.

    Examples
    --------
    >>> pilot = pd.DataFrame({"oven": list("ABAB"), "minutes": [5, 5, 9, 9], "y": [1, 3, 2, 5]})
    >>> from_table(pilot, "y ~ oven + minutes", goal="max")
    Maximise y ~ oven + minutes
    Rows: 4 used, 0 skipped.
    Labels: oven (2 levels). Numbers: minutes. Blocks: none.
    4 settings, 3 parameters, noise sd 0.5 (estimated on 1 degrees of freedom)
    Fitted best: oven=B, minutes=9 (4.75)
    Not tested, as ...
    """
    if goal not in ("max", "min"):
        raise ValueError(
            f"goal must be 'max' or 'min', to say which outcomes are better, not {goal!r}."
        )
    if lists_levels := isinstance(table, Mapping):
        table, candidates = (
            table_of_levels(table),
            "factorial" if candidates is None else candidates,
        )
    sign, trust = 1 if goal == "max" else -1, checked_misfit(misfit)
    options = NoiseOptions.checked(noise_sd, noise_by, family, noise, sign)
    fixed, in_formula = split_random(formula)
    model = written = Formula(fixed)
    roles = Roles(
        as_names("block", block),
        [*in_formula, *as_names("random", random)],
        as_names("covariates", covariates),
        [*model.outcomes, *as_names("out_of", out_of)],
        [options.sd] if isinstance(options.sd, str) else [],
        [cost] if isinstance(cost, str) else [],
    )
    source, model = roles.read(table, model, sheet, encoding, needs_outcomes=not options.is_given)
    terms, spelt = block_terms(source, roles.blocks), roles.random_terms(source)
    factors = factors_named(source, model, as_names("by", by))
    options = replace(options, by=factors_named(source, model, options.by, "noise_by"))
    if lists_levels and any(source.find(name) is not None for name in model.outcomes):
        raise ValueError("A dict gives each factor's levels. For outcomes, give a DataFrame.")
    if lists_levels or means_factorial(candidates):
        filled = with_short_columns_filled(source, model)
        source, lists_levels = filled or source, lists_levels or filled is not None
    hints.refuse_wide_table(source, model.outcomes)
    refuse_extra_rows(source, model.variables, model.outcomes)

    doubts, own = source.doubts, read_settings(source, model)
    outcomes = read_outcomes(source, model, out_of, options.family)
    made = ~np.isnan(outcomes.values)
    doubts += [
        *hints.doubtful_settings(own, model, factors),
        *hints.costs_in_the_dot(model, written),
    ]
    other = partial(other_settings, encoding=encoding, lists_levels=lists_levels)
    arms, listing = (own, None) if candidates is None else other(candidates, own, model, doubts)
    choices = arms if targets is None else other(targets, own, model, doubts)[0]
    distinct, (run_ids, arm_rows, target_ids) = distinct_settings([own, arms, choices])
    listed_ids, labels = pd.unique(arm_rows), setting_labels(distinct)
    forbidden = Forbidden.of(forbid, distinct, doubts)
    arm_ids = forbidden.without(listed_ids, "settings", 2 if targets is None else 1)
    target_ids = forbidden.without(pd.unique(target_ids), "targets", 2)
    # The model's arms are the study's, and then any other settings that were run.
    model_ids = pd.unique(np.r_[arm_ids, run_ids[made]])
    settings = Settings(source, distinct, labels, run_ids, arm_ids, listed_ids, model_ids)
    listings = [(listing, arm_rows)] if listing else []
    costs = None if cost is None else costs_of_arms(cost, settings, listings)
    as_run = distinct.iloc[run_ids[made] if made.any() else run_ids]
    doubts += hints.beyond_the_pilot(model, as_run, distinct)
    features = _finite(model.features(distinct, as_run), labels)
    averages = Averages(model, distinct, as_run, features, arm_ids, target_ids)
    with _adding(forbidden.blame()):
        target_settings, target_rows, lines = _targets(averages, factors)
    target_labels = setting_labels(target_settings) if factors else labels[target_ids]

    def problem_on(ids: np.ndarray, covariance: Iterable[CovarianceTerm]) -> Problem:
        with _adding(forbidden.blame()):
            return Problem(
                features.matrix[ids],
                targets=target_rows,
                noise_sd=None,
                dims=features.terms,
                labels=target_labels,
                arm_labels=labels[ids],
                covariance=covariance,
            )

    runs, nuisance, trials, block_doubts = None, None, None, list[str]()
    if made.any():
        nuisance = read_nuisance(source, terms, roles.covariates, made)
        set_aside = int(nuisance.blocks.nunique().sum()) + len(roles.covariates)
        _check_pilot_size(len(as_run), len(features.names) + set_aside)
        trials = None if outcomes.trials is None else outcomes.trials[made]
        run_arms = pd.Index(model_ids).get_indexer(run_ids[made])
        runs = nuisance.added_to(options.runs(run_arms, outcomes.values[made], trials))
        doubts += (block_doubts := list(hints.doubtful_blocks(nuisance, as_run)))
    elif spelt:
        raise ValueError(
            f"The random term {spelt[0].name} needs a table with outcomes, from which its variance "
            "is estimated. Without a pilot, leave it out, and plan in blocks (--block-size)."
        )
    problem = problem_on(arm_ids, covariance)
    fitted = LinearModel(
        problem_on(model_ids, problem.covariance) if len(model_ids) > len(arm_ids) else problem,
        nuisance.terms() if nuisance else (),
    )
    # A block that was misread is the likeliest cause.
    with _adding(*block_doubts, forbidden.blame() if options.by else ""):
        noise = options.noise(fitted, runs, trials, settings, doubts)
        problem = _with_its_noise(problem, noise.at(np.arange(len(arm_ids))))
        problem = with_factors(
            problem, factors_of_settings(distinct, model, arm_ids, target_ids, factors)
        )
        whole = problem
        if len(model_ids) > len(arm_ids):
            whole = with_noise(fitted.problem, noise, problem.noise_unit)
            levels = factors_of_settings(distinct, model, model_ids, target_ids, factors)
            whole = with_factors(whole, levels)
        fitted = replace(fitted, problem=whole)
        grouped, grouping = fitted, None
        if runs:
            made_rows = replace(source, cells=source.cells[made])
            grouping = Grouping.read(made_rows, as_run, roles.blocks).with_given(made_rows, spelt)
            fitted, runs, grouping = with_given_terms(fitted, runs, grouping, spelt)
            grouped, runs, grouping = with_found_terms(fitted, runs, grouping, trust)
        if spelt and not problem.family:
            problem = with_noise(problem, fitted.problem.noise.at(np.arange(len(arm_ids))))
        is_optional = options.is_given or bool(options.family) or len(distinct) > len(set(run_ids))
        instance = _fitted_truth(problem, fitted, runs, doubts, is_optional) if runs else None

    results = None
    if runs and nuisance:
        rows = pd.DataFrame(features.matrix[run_ids[made]], columns=features.names)
        columns = pd.concat([rows, nuisance.columns()], axis=1)
        results = statsmodels_results(fitted, runs, columns, model.outcome or "outcome", sign)
    if forbidden.mask.any():
        ranks = rank_of(features.matrix[listed_ids]), problem.rank
        lines += (forbidden.line(listed_ids, run_ids[made], ranks),)
    if cost is not None and costs is not None:
        is_left_out = model.has_dot and any(name not in model.named for name in roles.cost)
        lines += (costs_line(cost, costs, is_left_out),)
    denominator = out_of or model.trials
    study = Study(
        settings=distinct.iloc[arm_ids].reset_index(drop=True),
        target_settings=target_settings,
        problem=problem,
        instance=instance,
        fit=results,
        formula=formula,
        goal=goal,
        outcome=f"{model.outcome}/{denominator}" if denominator else model.outcome,
        terms=features.terms,
        trials_per_run=noise.trials_per_run,
        dispersion=noise.seen_dispersion,
        costs=costs,
        _runs=runs,
        _model=fitted,
        _grouped=grouped,
        _grouping=grouping,
        _averages=averages,
        _misfit=trust,
        _reading=Reading(
            understood(source, own, outcomes, nuisance, candidates=arms, targets=choices) + lines,
            tuple(dict.fromkeys(doubts)),
            denominator,
            outcomes.plain_shares,
            command_words(
                table,
                goal,
                formula=formula,
                by=factors,
                block=roles.blocks,
                random=roles.random[len(in_formula) :],
                covariates=roles.covariates,
                noise_sd=options.sd,
                noise_by=options.by,
                family=options.family,
                out_of=out_of,
                candidates=candidates,
                targets=targets,
                sheet=sheet,
                encoding=encoding,
                cost=cost,
                misfit=None if trust.name == "auto" else trust.name,
                forbid=list(forbidden.rules),
            )
            if forbidden.is_text
            else (),
            model.outcome,
            forbidden.rules,
            failures_line(outcomes, labels[run_ids]),
        ),
    )
    assessment_of(study)  # which refuses a model that cannot be had
    warn_of(study.warnings)
    return study


@contextmanager
def _adding(*causes: str) -> Iterator[None]:
    """End the message of any refusal with its likely causes."""
    try:
        yield
    except ValueError as error:
        error.args = (" ".join([str(error), *filter(None, causes)]),)
        raise


def _check_pilot_size(runs: int, columns: int) -> None:
    """Refuse a pilot past the size limit, before its matrix is built."""
    if runs * columns > MAX_PILOT_ENTRIES:
        raise ValueError(
            f"The pilot has {runs:,} runs and {columns:,} columns to fit, past the size limit of "
            f"{MAX_PILOT_ENTRIES:,} entries. Use a smaller model or fewer blocks, or a sample of "
            f"at most {MAX_PILOT_ENTRIES // columns:,} rows."
        )


def _with_its_noise(problem: Problem, noise: Noise) -> Problem:
    """Sds that were given are checked, and become one number if they are all the same."""
    return problem.with_noise_sd(noise.sd) if type(noise) is Known else with_noise(problem, noise)


def _fitted_truth(
    problem: Problem, model: LinearModel, runs: Runs, doubts: list[str], is_optional: bool
) -> Instance | None:
    """The fitted instance, if the runs determine the mean of every arm and target."""
    fit = model.coefficients(runs)
    if not (unknown := ~covers(fit, np.r_[problem.arms, problem.targets])).any():
        rounding = 0.0 if problem.family else _FIT_ROUNDING * np.abs(runs.means).max()
        return fitted_instance(problem, fit.theta, rounding)
    cause = (
        f"it cannot estimate the mean of {(problem.arm_labels + problem.labels)[unknown.argmax()]}"
    )
    if not is_optional:
        raise ValueError(
            f"The pilot is too small to fit: {cause}. Add runs, use a smaller formula"
            f"{' or fewer blocks and covariates' if runs.has_nuisance else ''}, or give noise_sd "
            "(--noise-sd) to plan without a fit."
        )
    doubts.append(f"{NO_FITTED_MEANS}, because {cause}.")
    return None


def _targets(
    averages: Averages, factors: list[str]
) -> tuple[pd.DataFrame, Floats, tuple[str, ...]]:
    """Their settings and features, and a line on how they were made if they are averages."""
    if not factors:
        settings = averages.settings.iloc[averages.choices].reset_index(drop=True)
        return settings, averages.features.matrix[averages.choices], ()
    settings, rows, is_partial = averages.by(factors)
    if len(settings) < 2:
        raise ValueError(f"by={factors} leaves one level, so there is nothing to choose between.")
    return settings, rows, (averaging_line(factors, averages.model, is_partial),)


def _finite(features: Features, labels: np.ndarray) -> Features:
    if (broken := ~(np.abs(features.matrix) < 1e150)).any():
        row, column = np.argwhere(broken)[0]
        raise ValueError(f"The term {features.names[column]} is not finite for {labels[row]}.")
    return features
