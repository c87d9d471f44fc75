"""A table's runs, and the model that is fitted to them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from linbai.formulas.outcomes import Outcomes
from linbai.models import LinearModel, Runs, covers
from linbai.models.fit import Fit, comparable_groups
from linbai.models.statsmodels_results import statsmodels_results
from linbai.models.terms import Term
from linbai.studies import hints
from linbai.studies.choices import Choices, adding
from linbai.studies.grouping import Grouping, with_given_terms
from linbai.studies.hidden_groups import with_found_terms
from linbai.studies.noise_options import NoiseOptions
from linbai.studies.nuisance import Nuisance, block_terms, read_nuisance
from linbai.studies.outliers import outlier_doubts
from linbai.studies.roles import Roles
from linbai.studies.splitting import splitting_doubts
from linbai.studies.study import NO_FITTED_MEANS
from linbai.studies.whole_plots import with_whole_plots
from linbai.support.text import listed
from theory import Instance, Problem, with_noise
from theory.instance import fitted_instance
from theory.misfit import Misfit
from theory.noise import Known, Noise

MAX_PILOT_ENTRIES = 50_000_000  # runs × columns, as for any matrix

_FIT_ROUNDING = 1e-14  # of the largest outcome: how far least squares may move a mean
_MOST_NAMED = 6


@dataclass(frozen=True, eq=False)
class Fitted:
    """The ``model``'s arms are the ``problem``'s, and then any other settings that were run.
    ``grouped`` also has the random terms that the runs call for. The rest need outcomes.
    """

    problem: Problem
    noise: Noise
    model: LinearModel
    grouped: LinearModel
    runs: Runs | None = None
    nuisance: Nuisance | None = None
    grouping: Grouping | None = None
    instance: Instance | None = None
    results: Callable[[], Any] | None = None  # statsmodels', which take a second to import

    @classmethod
    def of(
        cls,
        choices: Choices,
        outcomes: Outcomes,
        roles: Roles,
        options: NoiseOptions,
        covariance: Iterable[Term],
        trust: Misfit,
    ) -> Self:
        """Any doubts join those of the table."""
        settings, made = choices.settings, ~np.isnan(outcomes.values)
        runs, nuisance, trials, block_doubts = None, None, None, list[str]()
        if made.any():
            nuisance = _nuisance(choices, roles, made, options)
            trials = None if outcomes.trials is None else outcomes.trials[made]
            arms = pd.Index(settings.of_model).get_indexer(settings.of_rows[made])
            runs = nuisance.added_to(options.runs(arms, outcomes.values[made], trials))
            block_doubts += hints.doubtful_blocks(nuisance, choices.averages.runs)
            settings.table.doubts.extend(block_doubts)
        elif spelt := roles.random_terms(settings.table):
            raise ValueError(
                f"The random term {spelt[0].name} needs a table with outcomes, from which its "
                "variance is estimated. Without a pilot, leave it out, and plan in blocks "
                "(--block-size)."
            )
        problem = whole = choices.problem(settings.of_arms, covariance)
        if len(settings.of_model) > problem.n_arms:
            whole = choices.problem(settings.of_model, problem.covariance)
        model = LinearModel(whole, nuisance.terms() if nuisance else ())
        # A block that was misread is the likeliest cause.
        with adding(*block_doubts, choices.forbidden.blame() if options.by else ""):
            noise = options.noise(model, runs, trials, settings, settings.table.doubts)
            own = _with_its_noise(problem, noise.at(np.arange(problem.n_arms)))
            whole = own if whole is problem else with_noise(whole, noise, own.noise_unit)
            model = replace(model, problem=whole)
            found = cls(own, noise, model, model, runs, nuisance)
            return found._with_runs(choices, roles, made, options, trust) if runs else found

    def _with_runs(
        self, choices: Choices, roles: Roles, made: np.ndarray, options: NoiseOptions, trust: Misfit
    ) -> Self:
        assert self.runs
        assert self.nuisance
        table, averages, problem = choices.settings.table, choices.averages, self.problem
        rows, spelt = replace(table, cells=table.cells[made]), roles.random_terms(table)
        grouping = Grouping.read(rows, averages.runs, roles.blocks).with_given(rows, spelt)
        model, runs, grouping = with_given_terms(self.model, self.runs, grouping, spelt)
        model, runs, grouping = with_whole_plots(model, runs, grouping, table.doubts)
        grouped, runs, grouping = with_found_terms(model, runs, grouping, trust)
        if grouping.given and not problem.family:
            problem = with_noise(problem, model.problem.noise.at(np.arange(problem.n_arms)))
        table.doubts.extend(
            splitting_doubts(self.model, self.runs, grouping, averages.model.outcome)
        )
        table.doubts.extend(outlier_doubts(self.model, self.runs, rows, averages.model))
        instance = _fitted_truth(problem, model, runs, table.doubts)
        features = averages.features
        columns = pd.DataFrame(features.matrix[averages.runs.index], columns=features.names)
        columns = pd.concat([columns, self.nuisance.columns()], axis=1)
        outcome = averages.model.outcome or "outcome"
        return replace(
            self,
            problem=problem,
            model=model,
            grouped=grouped,
            runs=runs,
            grouping=grouping,
            instance=instance,
            results=partial(statsmodels_results, model, runs, columns, outcome, options.sign),
        )


def _nuisance(choices: Choices, roles: Roles, made: np.ndarray, options: NoiseOptions) -> Nuisance:
    table, runs, averaged = choices.settings.table, choices.averages.runs, choices.averaged
    others = runs.drop(columns=list(averaged.levels if averaged else runs))
    terms = block_terms(table, roles.blocks)
    nuisance = read_nuisance(table, terms, roles.covariates, made, others)
    if nuisance.within and options.family:
        name = next(iter(nuisance.within))
        raise ValueError(
            f"With a family, the blocks {name} cannot be fixed, since they lie within a factor of "
            f"the formula. Give random= (--random {name}) in their place."
        )
    columns = len(choices.averages.features.names) + len(roles.covariates)
    if len(runs) * (columns := columns + int(nuisance.blocks.nunique().sum())) > MAX_PILOT_ENTRIES:
        raise ValueError(
            f"The pilot has {len(runs):,} runs and {columns:,} columns to fit, past the size limit "
            f"of {MAX_PILOT_ENTRIES:,} entries. Use a smaller model or fewer blocks, or a sample "
            f"of at most {MAX_PILOT_ENTRIES // columns:,} rows."
        )
    return nuisance


def _with_its_noise(problem: Problem, noise: Noise) -> Problem:
    """Sds that were given are checked, and become one number if they are all the same."""
    return problem.with_noise_sd(noise.sd) if type(noise) is Known else with_noise(problem, noise)


def _fitted_truth(
    problem: Problem, model: LinearModel, runs: Runs, doubts: list[str]
) -> Instance | None:
    """The fitted instance, if the runs determine the mean of every arm and target."""
    fit = model.coefficients(runs)
    if (known := covers(fit, np.r_[problem.arms, problem.targets])).all():
        rounding = 0.0 if problem.family else _FIT_ROUNDING * np.abs(runs.means).max()
        return fitted_instance(problem, fit.theta, rounding) if problem.n_targets > 1 else None
    labels = np.array(problem.arm_labels + problem.labels, dtype=object)[~known]
    unknown = listed(list(dict.fromkeys(labels)), "; ", _MOST_NAMED)
    cause = _confounding(problem, model, runs, fit) or f"it cannot estimate the mean of {unknown}."
    doubts.append(
        f"{NO_FITTED_MEANS}, because {cause} An analysis shows what is unknown, and compares the "
        "rest."
    )
    return None


def _confounding(problem: Problem, model: LinearModel, runs: Runs, fit: Fit) -> str:
    """How blocks or covariates hide comparisons that the runs would give. If they hide most of
    them, the table is refused.
    """
    plain = replace(model, nuisance=()).coefficients(runs)
    if not (targets := np.flatnonzero(covers(plain, problem.targets))).size:
        return ""
    groups = pd.factorize(comparable_groups(fit, problem.targets[targets]))[0]
    if not groups.any():
        return ""
    is_main = groups == np.bincount(groups).argmax()
    first, rest = (
        listed([problem.labels[at] for at in targets[side]], "; ", _MOST_NAMED)
        for side in (is_main, ~is_main)
    )
    cause, remedy = "a covariate follows the settings exactly", "Leave it out."
    if runs.has_groups:
        cause = "some blocks share no setting with the others"
        remedy = "Run one setting in both sets of blocks, or analyse each set by itself."
        remedy += " If they are whole plots, give them as random= (--random), and not as blocks."
    words = f"{cause}, so {first} cannot be compared with {rest}. {remedy}"
    if is_main.mean() <= 0.5 and problem.noise_df is not None:
        raise ValueError(words[0].upper() + words[1:])
    return words
