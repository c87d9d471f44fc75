"""A table understood as a best-arm problem."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from designs import Floats, Ints, numerics
from linbai.formulas.averages import Averages
from linbai.models import LinearModel, Model, Runs
from linbai.models.mixed.model import MixedModel, grouped_runs
from linbai.models.mixed.reml import Components, reml
from linbai.protocol.resampler import Resampler
from linbai.studies.assessment import Assessment, assess, assess_grouped
from linbai.studies.diagnostics import Diagnostics, diagnose
from linbai.studies.grouping import Grouping
from linbai.studies.grouping_text import as_series
from linbai.studies.limits import Limit
from linbai.studies.unequal_noise import unequal_noise_warning
from linbai.support.text import Readable
from theory import Instance, Problem, Question, check_rate_units, with_noise
from theory.instance import with_means
from theory.misfit import Exact, Misfit

NO_FITTED_MEANS = "The pilot gives no fitted means"


class Reading(NamedTuple):
    """What reading the table showed, beyond its numbers."""

    lines: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    denominator: str | None = None  # the name of the trials, for proportions
    plain_shares: bool = False  # the outcomes lie from 0 to 1, and are not percentages
    command: tuple[str, ...] = ()  # the words of a command line that read it again, if any can
    numerator: str | None = None  # the name of the events, for rates
    forbidden: tuple[str, ...] = ()  # the rules, in words
    failures: str = ""  # a sentence on any runs that the table marks as failed
    preface: str = ""  # one on a left side that could be read in another way


class Limited(NamedTuple):
    """A limit, and the study of its outcome, in which better is further inside it."""

    limit: Limit
    study: "Study"


@dataclass(frozen=True, eq=False, repr=False)
class Study(Readable):
    """What `from_table` returns.

    Attributes
    ----------
    settings, target_settings : DataFrame
        A row per arm, and a row per target.
    problem : Problem
    instance : Instance or None
        The fitted means taken as the truth. It always maximises, so goal "min" negates them.
    fit : statsmodels results or None
        In the user's sign. With a family, it is the GLM's.
    formula, goal, outcome : str
    terms : dict
        From each nested model's column count to the term that it adds.
    pilot_counts : ndarray, shape (n_arms,)
        The runs with an outcome that the table has on each arm.
    trials_per_run : int or None
        For yes/no outcomes, how many make one run: 1, or a proportion's average denominator. With
        a family it is 1.
    dispersion : float or None
        For proportions and counts, their variance relative to the binomial or the Poisson.
    costs : ndarray, shape (n_arms,), or None
        What one run of each arm costs. `plan` uses them unless it is given others.
    """

    settings: pd.DataFrame
    target_settings: pd.DataFrame
    problem: Problem
    instance: Instance | None
    formula: str
    goal: str
    outcome: str | None
    terms: dict[int, str]
    trials_per_run: int | None
    dispersion: float | None
    costs: Floats | None = None
    _runs: Runs | None = field(kw_only=True)  # an entry for each row with an outcome
    _model: LinearModel = field(kw_only=True)  # its arms are the problem's, then any others run
    _grouped: LinearModel = field(kw_only=True)  # with any random terms that the runs call for
    _grouping: Grouping | None = field(kw_only=True)
    _averages: Averages = field(kw_only=True)
    _reading: Reading = field(kw_only=True)
    _misfit: Misfit = field(kw_only=True)
    _results: Callable[[], Any] | None = field(kw_only=True)
    _limits: tuple[Limited, ...] = field(default=(), kw_only=True)

    @property
    def required(self) -> dict[str, "Study"]:
        """From each limit, in words, to the study of its outcome."""
        return {str(limit): own for limit, own in self._limits}

    @cached_property
    def fit(self) -> Any:
        """statsmodels' results for the formula, or None for a table without outcomes."""
        with numerics():
            return self._results and self._results()

    @property
    def has_outcomes(self) -> bool:
        """Whether the table holds any results."""
        return self._runs is not None

    @property
    def misfit(self) -> str:
        """How far the formula is trusted: "auto", "none" or "any"."""
        return self._misfit.name

    @property
    def sign(self) -> int:
        """1 to maximise and −1 to minimise: an outcome times this is a reward."""
        return 1 if self.goal == "max" else -1

    @property
    def pilot_counts(self) -> Ints:
        """The runs with an outcome that the table has on each arm."""
        arms, count = (self._runs or Runs.of()).indices, self.problem.n_arms
        return np.bincount(arms, minlength=count)[:count]

    @property
    def has_blocks(self) -> bool:
        """Whether block effects were removed from the noise."""
        return self._runs is not None and self._runs.has_groups

    @property
    def covariates(self) -> tuple[str, ...]:
        """The numbers whose effects were removed from the noise."""
        return tuple(self._runs.covariates) if self._runs else ()

    @cached_property
    @numerics()
    def variance_components(self) -> pd.Series | None:
        """The variance of each random term, and then the "Residual": the formula's REML fit.

        The terms are those that you named or, if you named none, those that the data call for.
        With a family they are on the link's scale, and the residual is a dispersion. It is None
        where the table leaves nothing to estimate them from.
        """
        for model in (self._model, self._grouped):
            if isinstance(model, MixedModel):
                return as_series(model.components)
        entries = self._runs and grouped_runs(self._model, self._runs, ())
        return as_series(reml(entries)[0]) if entries and entries.df and entries.scale else None

    @property
    def warnings(self) -> tuple[str, ...]:
        """Every reason to doubt the model, or the way in which the table was read.

        Where the model holds, those that come from tests appear in at most 5% of pilots together.
        """
        own = self._reading.doubts
        if self._diagnostics is not None and (found := self._assessment.found) is not None:
            unequal = unequal_noise_warning(found, self._averages.runs, self.sign)
            own = (*self._diagnostics.warnings, *filter(None, [unequal]), *own)
        others = (
            f"For {limit.outcome}: {doubt}"
            for limit, study in self._limits
            for doubt in study.warnings
            if doubt not in own
        )
        return (*own, *dict.fromkeys(others))

    @property
    def untested(self) -> dict[str, str]:
        """From each check of the model that could not be run to the reason."""
        if self._diagnostics is None or (found := self._assessment.found) is None:
            return {}
        is_tested = self.problem.noise.is_upper_bound or found.noise.noisiest is not None
        noise = {"unequal noise": "no group of runs has enough scatter to compare"}
        return self._diagnostics.untested | ({} if is_tested else noise)

    @property
    def lack_of_fit(self) -> pd.DataFrame | None:
        """F tests for what the formula omits, strongest first; None without an outcome.

        It covers each two-way interaction, curvature in each numeric setting and, given
        replicates, any departure at all. ``p_adjusted`` allows for every test made of this pilot.
        """
        return self._diagnostics.lack_of_fit if self._diagnostics else None

    @cached_property
    @numerics()
    def _diagnostics(self) -> Diagnostics | None:
        if self._runs is None:
            return None
        # The F tests stay exact where the groups' effects are only suspected.
        grouping = self._grouping
        model = self._grouped if grouping and grouping.is_clear else self._model
        covered = {name for own in grouping.terms for name in own.factors} if grouping else set()
        return diagnose(model, self._runs, self._averages, self._misfit, covered)

    @cached_property
    @numerics()
    def _assessment(self) -> Assessment:
        is_refuted = self._diagnostics is not None and not self._diagnostics.fits
        if isinstance(self._grouped, MixedModel) and self._runs and self._grouping:
            return assess_grouped(
                self.problem,
                self._grouped,
                self._runs,
                self._grouping.terms,
                self._misfit,
                is_refuted,
            )
        return assess(self.problem, self._model, self._runs, self._misfit, is_refuted=is_refuted)

    @cached_property
    def _even_model(self) -> LinearModel:
        return self._assessment.model.with_even_blocks(runs_of(self))

    @numerics()
    def pilot_information(self, *, new_block: bool = False) -> Floats:
        """Rows whose Gram matrix is what the pilot knows of θ, in units of the noise."""
        model, runs = self._model, runs_of(self)
        model = model.beside_new_runs(runs) if new_block else model
        return model.regression(runs).information_rows()[:, :-1]

    def require_instance(self) -> Instance:
        """The fitted instance, or an error that says why there is none."""
        require_choice(self.problem)
        if self._limits:
            raise ValueError(
                "This works on one outcome, so it would ignore require (--require). Leave it out."
            )
        if self.instance is None:
            raise ValueError(
                "This needs fitted means for every setting, and the table does not give them. "
                "Use a pilot with an outcome column, and name it in the formula: 'y ~ a + b'."
            )
        return self.instance

    @numerics()
    def replay(self, *, noise_sd: float = 0.0) -> tuple[Instance, Resampler]:
        """The table's own rows as a world to simulate in, with no model assumed.

        The truth is each setting's average, and a run returns one of its rows at random (less the
        effects of blocks and covariates), plus Gaussian noise of ``noise_sd``.
        """
        problem, counts = self.problem, self.pilot_counts
        if problem.family:
            raise ValueError("A replay resamples single runs, so it cannot go with a family.")
        if self._runs is None or not counts.all() or problem.target_arms is None:
            lacking = problem.arm_labels[counts.argmin()] if not counts.all() else "a target"
            raise ValueError(
                f"A replay needs an outcome for every setting, and {lacking} has none."
            )
        rewards = pd.Series(self._model.without_nuisance(self._runs)).groupby(self._runs.indices)
        outcomes = [group.to_numpy() for arm, group in rewards if arm < problem.n_arms]
        means = [rows.mean() for rows in outcomes]
        truth = with_means(_stated(self), np.array(means), np.array(means)[problem.target_arms])
        return truth, Resampler(outcomes, noise_sd=noise_sd)

    def __str__(self) -> str:
        return summary(self, with_best=True)


def summary(study: Study, *, with_best: bool = False, with_preface: bool = True) -> str:
    """What was read. A result that has its own word on what is best goes without the study's."""
    from linbai.reporting.study_text import study_text

    return study_text(study, with_best=with_best, with_preface=with_preface)


def limits_of(subject: object) -> tuple[Limited, ...]:
    """Only a study has any."""
    return subject._limits if isinstance(subject, Study) else ()


def refuted_in(study: Study) -> tuple[str, ...]:
    """What is assumed, of the "formula" and the "noise", though some outcome's runs refute it."""
    each = (own._assessment.refuted for own in [study, *(own for _, own in study._limits)])
    return tuple(dict.fromkeys(chain(*each)))


def without_limits(study: Study) -> Study:
    """That of the main outcome alone, which keeps what has been worked out for it."""
    twin = copy.copy(study)
    vars(twin)["_limits"] = ()
    return twin


def averages_of(study: Study) -> Averages:
    """Its formula and its runs' settings, which give the rows of marginal means."""
    return study._averages


def runs_of(study: Study) -> Runs:
    """The runs that have an outcome, as rewards."""
    if study._runs is None:
        raise ValueError("This table has no outcomes, so it holds no runs already made.")
    return study._runs


def model_of_table(study: Study, *, evenly: bool = False) -> LinearModel:
    """The model of those runs. ``evenly``, its means weigh the blocks equally if they can."""
    return study._even_model if evenly else study._assessment.model


def grouping_of(study: Study | None) -> Grouping | None:
    """How its runs fall into groups; None without runs."""
    return study._grouping if study else None


def reported_model(study: Study, *, evenly: bool = False) -> LinearModel:
    """That of its estimates. A random term that is only suspected widens the intervals alone."""
    grouping = study._grouping
    is_suspected = grouping and grouping.found and not grouping.refutes_given
    if not is_suspected or study._assessment.is_wide or study._misfit.is_free:
        return model_of_table(study, evenly=evenly)
    return study._model.with_even_blocks(runs_of(study)) if evenly else study._model


def components_of(study: Study | None) -> Components | None:
    """The variances that its confidences rest on; None without random terms."""
    model = study and study._assessment.model
    return model.components if isinstance(model, MixedModel) else None


def assessment_of(study: Study) -> Assessment:
    """What its runs leave of its formula and its noise."""
    return study._assessment


def working_problem(subject: object, *, argument: str = "The first argument") -> Problem:
    """The problem that guarantees are for. A study's allows for what its runs have shown."""
    problem, _, study = unpack(subject, argument=argument)
    require_choice(problem)
    return study._assessment.problem if study else problem


def taken_as_exact(study: Study) -> Study:
    """The same table with ``misfit="none"``."""
    twin = replace(study, _misfit=Exact())
    vars(twin)["_assessment"] = Assessment(study.problem, study._grouped)
    return twin


def fitted_truth(study: Study) -> Instance:
    """What a simulation takes as true: the fitted means, with any departures that the runs show."""
    fitted, (problem, found) = study.require_instance(), (_stated(study), study._assessment.found)
    if found is None or not (found.is_wide or problem.misfit.is_wide):
        return with_means(problem, fitted.means, fitted.target_means, fitted)
    estimates = found.estimates
    of_arms, of_targets = estimates.arm_rewards()[: problem.n_arms], estimates.targets()[0]
    of_arms = np.where(np.isnan(of_arms), fitted.means, of_arms)
    return with_means(
        problem, of_arms, np.where(np.isnan(of_targets), fitted.target_means, of_targets)
    )


def _stated(study: Study) -> Problem:
    """The working problem, with the formula's noise if the runs give no other."""
    problem = study._assessment.problem
    return problem if problem.noise.is_stated else with_noise(problem, study.problem.noise)


def pilot_of(study: Study, kind: type[Model] = LinearModel) -> Runs:
    """Its runs, as a new experiment by this kind of model can reuse them."""
    model, count = model_of_table(study), study.problem.n_arms
    if kind is not LinearModel:
        return kind(study._model.problem).as_pilot(runs_of(study), count)
    if (found := study._assessment.found) and found.noise.faults and model.problem.misfit.widens:
        noise = found.noise.raising(model.problem.noise)
        model = replace(
            model, problem=with_noise(model.problem, noise, working_problem(study).noise_unit)
        )
    return model.as_pilot(runs_of(study), count)


def reading_of(study: Study) -> Reading:
    """What reading its table showed."""
    return study._reading


def read_by(study: Study, *command: str) -> Study:
    """The study, with these as the words of a command line that read it again."""
    return replace(study, _reading=study._reading._replace(command=command))


def unpack(
    subject: object, *, argument: str = "The first argument"
) -> tuple[Problem, Instance | None, Study | None]:
    """The problem, and the instance and study where there are such."""
    if isinstance(subject, Study):
        return subject.problem, subject.instance, subject
    if isinstance(subject, Instance):
        return subject.problem, subject, None
    if isinstance(subject, Problem):
        return subject, None, None
    raise ValueError(
        f"{argument} must be a Problem, an Instance or a Study, not a {type(subject).__name__}. "
        "Build one with lb.Problem(arms) or lb.from_table(table, formula, goal=...)."
    )


def require_choice(problem: Problem) -> Problem:
    """A table may name one target, for a design that is to predict it."""
    if problem.n_targets < 2:
        raise ValueError(
            "There must be at least two targets to choose between, not 1. One target serves only "
            "for a design (linbai design --criterion I)."
        )
    return problem


def sign_of(subject: object) -> int | None:
    """What turns the user's outcomes into rewards. Only a study has a goal."""
    return subject.sign if isinstance(subject, Study) else None


def posed(question: Question, subject: Problem | Instance | Study) -> Question:
    """The question in the subject's labels and sign, once it is found to be answerable there."""
    problem = require_choice(unpack(subject)[0])
    question = question.posed(problem, sign_of(subject))
    question.check(problem)
    check_rate_units(problem, question)
    return question


def arm_table(subject: Problem | Instance | Study, **columns: np.ndarray) -> pd.DataFrame:
    """A row per arm: its settings or its label, and then ``columns``."""
    problem, _, study = unpack(subject)
    settings = study.settings if study else pd.DataFrame({"setting": problem.arm_labels})
    return with_columns(settings, **columns).rename_axis("arm")


def with_columns(settings: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """The settings and then ``columns``. A setting with one of those names is renamed."""
    return settings.rename(columns={name: f"{name} (setting)" for name in columns}).assign(
        **columns
    )
