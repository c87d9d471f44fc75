"""From a table and a formula to a study."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from designs import numerics
from linbai.formulas.averages import factors_named
from linbai.formulas.formula import Formula
from linbai.formulas.levels import table_of_levels, with_short_columns_filled
from linbai.formulas.outcomes import how_read, read_outcomes, split_exposure
from linbai.formulas.random_terms import split_random
from linbai.formulas.settings import means_factorial, read_settings
from linbai.models.terms import Term
from linbai.studies import hints
from linbai.studies.choices import Choices, Wanted
from linbai.studies.command import command_words
from linbai.studies.costs import Cost, costs_line, costs_of_arms
from linbai.studies.denominators import denominator_doubts
from linbai.studies.fitting import Fitted
from linbai.studies.forbidden import Forbid, as_rules
from linbai.studies.noise_options import NoiseOptions
from linbai.studies.noise_per_setting import groups_without_outcomes
from linbai.studies.nuisance import as_names
from linbai.studies.requiring import study_with_limits
from linbai.studies.roles import Roles
from linbai.studies.study import Reading, Study, assessment_of
from linbai.studies.understood import failures_line, understood
from linbai.support.checks import warn_of
from linbai.tables.extra_rows import refuse_extra_rows
from linbai.tables.reader import Source
from theory.misfit import checked_misfit
from theory.noise import Noise


@numerics()
def from_table(
    table: Source | Mapping[str, Iterable[object]],
    formula: str,
    *,
    goal: str | None = None,
    noise_sd: float | str | ArrayLike | Mapping[str, float | str] | None = None,
    block: str | Sequence[str] | None = None,
    out_of: str | Mapping[str, str | None] | None = None,
    candidates: Source | None = None,
    targets: Source | None = None,
    covariates: str | Sequence[str] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    by: str | Sequence[str] | None = None,
    noise_by: str | Sequence[str] | None = None,
    family: str | Mapping[str, str | None] | None = None,
    cost: Cost | None = None,
    forbid: Forbid | None = None,
    noise: Noise | None = None,
    covariance: Iterable[Term] = (),
    misfit: str = "auto",
    random: str | Sequence[str] | None = None,
    require: str | Sequence[str] | None = None,
    require_eps: float | Mapping[str, float] | None = None,
    _others: Sequence[str] = (),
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
        For totals of a measurement, such as revenue, the number of runs that each is over.
    candidates : DataFrame, path or "factorial", optional
        The settings that can be run, in place of the table's own. "factorial" is every
        combination of the table's levels. Its columns may then just list those, in any numbers.
    targets : DataFrame, path or "factorial", optional
        The settings to choose among, if they are not the ones that can be run.
    covariates : str or sequence of str, optional
        Numbers that were measured and not chosen, such as a starting weight. Each gets a slope,
        and fitted means are at their averages in the pilot. One may be ``"log(x)"``.
    sheet : str or int, optional
        The sheet of a workbook that holds ``table``: its name, or its number from 1.
    encoding : str, optional
        Of every text file read, such as "cp932". By default UTF-8, or else Windows-1252.
    by : str or sequence of str, optional
        The factors to choose among. The targets are then their levels, each averaged equally over
        the levels of the other factors that can go with it. The arms stay the same.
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
    require : str or sequence of str, optional
        Limits on other outcomes, such as ``"impurity <= 2"`` or ``"refunds <= control + 0.002"``.
        Each is fitted by the formula's right side. ``family``, ``out_of`` and ``noise_sd`` may then
        be mappings from each outcome to its own. See docs/require.md.
    require_eps : mapping, optional
        Such as ``{"impurity": 0.1}``. A setting this close to a limit may go either way.

    Returns
    -------
    Study
        Printing it says what was understood. Its ``warnings`` are also given as `StudyWarning`.

    Examples
    --------
    >>> import pandas as pd
    >>> pilot = pd.DataFrame({"oven": list("ABAB"), "minutes": [5, 5, 9, 9], "y": [1, 3, 2, 5]})
    >>> from_table(pilot, "y ~ oven + minutes", goal="max")
    Maximise y ~ oven + minutes
    Rows: 4 used, 0 skipped.
    Labels: oven (2 levels). Numbers: minutes. Blocks: none.
    4 settings, 3 parameters, noise sd 0.5 (estimated on 1 degrees of freedom)
    Fitted best: oven=B, minutes=9 (4.75)
    Not tested, as ...
    """
    if require or require_eps is not None:
        return study_with_limits(from_table, dict(locals()))
    if isinstance(out_of, Mapping) or isinstance(family, Mapping) or isinstance(noise_sd, Mapping):
        raise ValueError("A value for each outcome needs require. With one outcome, give just one.")
    if goal not in ("max", "min"):
        raise ValueError(
            f"goal must be 'max' or 'min', to say which outcomes are better, not {goal!r}."
        )
    if lists_levels := isinstance(table, Mapping):
        table = table_of_levels(table)
        candidates = "factorial" if candidates is None else candidates
    trust = checked_misfit(misfit)
    options = NoiseOptions.checked(noise_sd, noise_by, family, noise, 1 if goal == "max" else -1)
    fixed, in_formula = split_random(formula)
    fixed, exposure = split_exposure(fixed, options.family, out_of)
    model = written = Formula(fixed)
    roles = Roles(
        as_names("block", block),
        [*in_formula, *as_names("random", random)],
        as_names("covariates", covariates),
        [*model.outcomes, *as_names("out_of", exposure)],
        [options.sd] if isinstance(options.sd, str) else [],
        [cost] if isinstance(cost, str) else [],
        as_names("by", by),
        list(_others),
    )
    source, model = roles.read(table, model, sheet, encoding, needs_outcomes=not options.is_given)
    factors = factors_named(source, model, roles.by)
    options = replace(options, by=factors_named(source, model, options.by, "noise_by"))
    if lists_levels and any(source.find(name) is not None for name in model.outcomes):
        raise ValueError("A dict gives each factor's levels. For outcomes, give a DataFrame.")
    if lists_levels or means_factorial(candidates):
        filled = with_short_columns_filled(source, model)
        source, lists_levels = filled or source, lists_levels or filled is not None
    hints.refuse_wide_table(source, model.outcomes)
    refuse_extra_rows(source, model.variables, model.outcomes)

    own = read_settings(source, model)
    outcomes = read_outcomes(source, model, exposure, options.family)
    made = ~np.isnan(outcomes.values)
    options = replace(options, are_measured=outcomes.are_measured)
    source.doubts.extend(hints.doubtful_settings(own, model, factors))
    source.doubts.extend(hints.costs_in_the_dot(model, written))
    source.doubts.extend(denominator_doubts(source, outcomes))
    columns, of_rates = [*roles.noise_sd, *roles.cost], bool(options.family)
    forbid = [*as_rules(forbid), *groups_without_outcomes(own[options.by], made, source.doubts)]
    wanted = Wanted(candidates, targets, factors, forbid, encoding, columns, lists_levels, of_rates)
    choices = Choices.read(source, own, made, model, wanted)
    settings, forbidden = choices.settings, choices.forbidden
    costs = None if cost is None else costs_of_arms(cost, settings)
    fitted = Fitted.of(choices, outcomes, roles, options, covariance, trust)

    lines = [*understood(source, own, outcomes, fitted.nuisance, **choices.listed)]
    lines += choices.lines(made, fitted.problem.rank)
    if cost is not None and costs is not None:
        is_left_out = model.has_dot and any(name not in model.named for name in roles.cost)
        lines.append(costs_line(cost, costs, is_left_out))
    command = command_words(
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
    denominator = exposure or model.trials
    study = Study(
        settings=settings.distinct.iloc[settings.of_arms].reset_index(drop=True),
        target_settings=choices.target_settings,
        problem=fitted.problem,
        instance=fitted.instance,
        _results=fitted.results,
        formula=formula,
        goal=goal,
        outcome=f"{model.outcome}/{denominator}" if denominator else model.outcome,
        terms=choices.averages.features.terms,
        trials_per_run=fitted.noise.trials_per_run,
        dispersion=fitted.noise.seen_dispersion,
        costs=costs,
        _runs=fitted.runs,
        _model=fitted.model,
        _grouped=fitted.grouped,
        _grouping=fitted.grouping,
        _averages=choices.averages,
        _misfit=trust,
        _reading=Reading(
            tuple(lines),
            tuple(dict.fromkeys(source.doubts)),
            denominator,
            outcomes.plain_shares,
            command if forbidden.is_text else (),
            model.outcome,
            forbidden.rules,
            failures_line(outcomes, settings.labels[settings.of_rows]),
            how_read(model, outcomes, exposure),
        ),
    )
    assessment_of(study)  # which refuses a model that cannot be had
    warn_of(study.warnings)
    return study
