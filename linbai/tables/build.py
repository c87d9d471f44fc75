"""From a table and a formula to a study."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from designs import Floats, as_positive, numerics
from linbai.inference.fit import covers
from linbai.support.checks import warn_of
from linbai.tables import hints
from linbai.tables.averages import Averages, averaging_line, factors_named
from linbai.tables.cells import Table, is_unnamed
from linbai.tables.command import command_words
from linbai.tables.extra_rows import refuse_extra_rows
from linbai.tables.formula import Features, Formula
from linbai.tables.noise import noise_of
from linbai.tables.nuisance import as_names, block_terms, possible_columns, read_nuisance
from linbai.tables.outcomes import read_outcomes
from linbai.tables.pilot import Pilot
from linbai.tables.reader import Source, read_table
from linbai.tables.settings import distinct_settings, other_settings, read_settings, setting_labels
from linbai.tables.study import Reading, Study
from linbai.tables.understood import understood
from theory.instance import fitted_instance
from theory.problem import Problem

_FIT_ROUNDING = 1e-14  # of the largest outcome: how far least squares may move a mean


@numerics()
def from_table(
    table: Source,
    formula: str,
    *,
    goal: str | None = None,
    noise_sd: float | None = None,
    block: str | Sequence[str] | None = None,
    out_of: str | None = None,
    candidates: Source | None = None,
    targets: Source | None = None,
    covariates: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    by: str | Sequence[str] | None = None,
) -> Study:
    """Read a table of settings, with or without a pilot's outcomes.

    The arms are the distinct settings, in order of appearance, and nested models follow the
    formula's terms. A blank label is a level of its own, and a blank outcome is a run not made.

    Parameters
    ----------
    table : DataFrame or path
        A delimited text file or an .xlsx workbook.
    formula : str
        Such as ``"yield ~ variety + C(nitrogen)"``, or ``"~ a + b"`` without an outcome. It runs
        as Python, so use only a formula that you trust.
    goal : {"max", "min"}
        Required.
    noise_sd : float, optional
        One run's standard deviation, taken as known. By default it is estimated from the pilot.
    block : str or sequence of str, optional
        Nuisance columns, such as the replicate or the day. They are fitted and then set aside.
        Several are crossed. ``"rep:blk"`` or ``"rep/blk"`` nests one in another.
    out_of : str, optional
        The column of denominators, when the outcome counts successes.
    candidates : DataFrame, path or "factorial", optional
        The settings that can be run, in place of the table's own. "factorial" is every
        combination of the table's levels.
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
    known_sd = None if noise_sd is None else as_positive("noise_sd", noise_sd)
    blocks, covariates = as_names("block", block), as_names("covariates", covariates)
    model = Formula(formula)
    outcome_columns = [*model.outcomes, *as_names("out_of", out_of)]
    needed = [*model.variables, *covariates]
    needed += outcome_columns if model.has_dot or not known_sd else []
    optional = [*outcome_columns, *possible_columns(blocks)]
    source = read_table(table, needed, optional, sheet=sheet, encoding=encoding)
    terms = block_terms(source, blocks)
    model, source = _with_roles_checked(source, model, terms, covariates, outcome_columns)
    factors = factors_named(source, model, as_names("by", by))
    hints.refuse_wide_table(source, model.outcomes)
    refuse_extra_rows(source, model.variables, model.outcomes)

    doubts, own = source.doubts, read_settings(source, model)
    outcomes = read_outcomes(source, model, out_of)
    made = ~np.isnan(outcomes.values)
    doubts += hints.doubtful_settings(own, model)
    arms = own if candidates is None else other_settings(candidates, own, model, doubts, encoding)
    choices = arms if targets is None else other_settings(targets, own, model, doubts, encoding)
    distinct, (run_ids, arm_ids, target_ids) = distinct_settings([own, arms, choices])
    arm_ids, target_ids, labels = (
        pd.unique(arm_ids),
        pd.unique(target_ids),
        setting_labels(distinct),
    )
    runs = distinct.iloc[run_ids[made] if made.any() else run_ids]
    doubts += hints.beyond_the_pilot(model, runs, distinct)
    features = _finite(model.features(distinct, runs), labels)
    averages = Averages(model, distinct, runs, features, arm_ids, target_ids)
    target_settings, target_rows, how_chosen = _targets(averages, factors)
    target_labels = setting_labels(target_settings) if factors else labels[target_ids]

    pilot, size, block_doubts = None, None, list[str]()
    if made.any():
        weights = np.ones(len(runs))
        if outcomes.trials is not None:
            size = max(1, round(outcomes.trials[made].mean()))
            weights = outcomes.trials[made] / size
        nuisance = read_nuisance(source, terms, covariates, made)
        rows, values = features.matrix[run_ids[made]], outcomes.values[made]
        pilot = Pilot.of(runs, rows, values, weights, nuisance, model.interacting)
        doubts += (block_doubts := list(hints.doubtful_blocks(nuisance, runs)))
    try:
        noise = noise_of(pilot, known_sd, size, doubts)
        optional_fit = bool(known_sd) or len(distinct) > len(set(run_ids))
        wanted = np.r_[features.matrix[arm_ids], target_rows], np.r_[labels[arm_ids], target_labels]
        theta = _theta(pilot, *wanted, doubts, optional_fit) if pilot else None
    except ValueError as error:  # a block that was misread is the likeliest cause
        error.args = (" ".join([str(error), *block_doubts]),)
        raise

    problem = Problem(
        features.matrix[arm_ids],
        targets=target_rows,
        noise_sd=noise.sd,
        noise_df=noise.df,
        dims=features.terms,
        labels=target_labels,
        arm_labels=labels[arm_ids],
    )
    instance = None
    if pilot and theta is not None:
        rounding = _FIT_ROUNDING * np.abs(pilot.outcomes).max()
        instance = fitted_instance(problem, theta if goal == "max" else -theta, rounding)
    denominator = out_of or model.trials
    study = Study(
        settings=distinct.iloc[arm_ids].reset_index(drop=True),
        target_settings=target_settings,
        problem=problem,
        instance=instance,
        fit=pilot and pilot.named_fit(features.names, model.outcome or "outcome"),
        formula=formula,
        goal=goal,
        outcome=f"{model.outcome}/{denominator}" if denominator else model.outcome,
        terms=features.terms,
        trials_per_run=noise.trials_per_run,
        dispersion=noise.dispersion,
        _pilot=pilot,
        _averages=averages,
        _pilot_arms=pd.Index(arm_ids).get_indexer(run_ids[made]),
        _reading=Reading(
            understood(source, own, outcomes, pilot, candidates=arms, targets=choices) + how_chosen,
            tuple(dict.fromkeys(doubts)),
            denominator,
            outcomes.plain_shares,
            _learnt_from_all(model, distinct, arm_ids, target_ids) if features.learnt else None,
            command_words(
                table,
                goal,
                formula=formula,
                by=factors,
                block=blocks,
                covariates=covariates,
                noise_sd=known_sd,
                out_of=out_of,
                candidates=candidates,
                targets=targets,
                sheet=sheet,
                encoding=encoding,
            ),
        ),
    )
    warn_of(study.warnings)
    return study


def _with_roles_checked(
    table: Table,
    model: Formula,
    blocks: list[list[str]],
    covariates: list[str],
    outcomes: list[str],
) -> tuple[Formula, Table]:
    """The formula with any dot filled in, once no column is found to have two roles."""
    roles: dict[int | None, str] = {}

    def assign(names: Iterable[str], role: str) -> None:
        for name in names:
            table.column(name)  # which names a column that is missing
            if (earlier := roles.setdefault(table.find(name), role)) != role:
                raise ValueError(f"{name!r} is {earlier}, so it cannot also be {role}.")

    assign(chain(*blocks), "a block")
    assign(covariates, "a covariate")
    assign((name for name in model.outcomes if table.find(name) is not None), "the outcome")
    if model.has_dot:
        # A column that the formula names keeps that spelling, so that "- id" removes it.
        spelt = {table.find(name): name for name in model.named}
        others = [
            spelt.get(at, str(header))
            for at, header in enumerate(table.cells.columns)
            if at not in {*roles, *map(table.find, outcomes)} and not is_unnamed(header)
        ]
        if not others:
            raise ValueError(f"{table.name} has no column left for the dot in {model.text!r}.")
        model = Formula(model.text, others)
        table = replace(table, used=tuple(dict.fromkeys([*table.used, *model.variables])))
    assign(model.variables, "in the formula")
    return model, table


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


def _theta(
    pilot: Pilot, rows: Floats, labels: np.ndarray, doubts: list[str], optional: bool
) -> Floats | None:
    """The fitted θ, if the pilot determines the mean of all these rows."""
    fit = pilot.fit()
    unknown = ~covers(fit, rows)
    if not unknown.any():
        return fit.theta
    cause = f"it cannot estimate the mean of {labels[unknown.argmax()]}"
    if not optional:
        raise ValueError(
            f"The pilot is too small to fit: {cause}. Add runs, use a smaller formula"
            f"{' or fewer blocks and covariates' if pilot.blocks.size else ''}, or give noise_sd "
            "(--noise-sd) to plan without a fit."
        )
    doubts.append(f"The pilot gives no fitted means, because {cause}.")
    return None


def _learnt_from_all(
    model: Formula, settings: pd.DataFrame, arm_ids: np.ndarray, target_ids: np.ndarray
) -> tuple[Floats, Floats] | None:
    """The arms and targets with transforms learnt from each setting once, pilot or not.

    Some checkpoints know a study by these features.
    """
    with suppress(ValueError):
        matrix = model.features(settings, settings).matrix
        return matrix[arm_ids], matrix[target_ids]
    return None
