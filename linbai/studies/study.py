"""A table understood as a best-arm problem."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from designs import Floats, Ints, numerics
from linbai.formulas.averages import Averages
from linbai.protocol.resampler import Resampler
from linbai.studies.counts import Counts
from linbai.studies.diagnostics import Diagnostics, diagnose
from linbai.studies.noise import Noise
from linbai.studies.noise_text import FAMILY_HINT, noise_assumed, noise_summary
from linbai.studies.pilot import Pilot
from linbai.support.text import Readable, number, paragraph
from theory.instance import Instance, with_factors_of
from theory.problem import Problem
from theory.questions.base import Question
from theory.questions.options import check_rate_units


class Reading(NamedTuple):
    """What reading the table showed, beyond its numbers."""

    lines: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    denominator: str | None = None  # the name of the trials, for proportions
    plain_shares: bool = False  # the outcomes lie from 0 to 1, and are not percentages
    command: tuple[str, ...] = ()  # the words of a command line that read it again, if any can
    noise_by: tuple[str, ...] = ()
    numerator: str | None = None  # the name of the events, for rates
    forbidden: tuple[str, ...] = ()  # the rules, in words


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
    fit: Any
    formula: str
    goal: str
    outcome: str | None
    terms: dict[int, str]
    trials_per_run: int | None
    dispersion: float | None
    costs: Floats | None = None
    _pilot: Pilot | None = field(kw_only=True)
    _pilot_arms: Ints = field(kw_only=True)  # each pilot run's arm, or -1
    _counts: Counts | None = field(
        default=None, kw_only=True
    )  # which _pilot puts on a link's scale
    _averages: Averages | None = field(default=None, kw_only=True)
    _reading: Reading = field(default=Reading(), kw_only=True)

    @property
    def sign(self) -> int:
        """1 to maximise and −1 to minimise: an outcome times this is a reward."""
        return 1 if self.goal == "max" else -1

    @property
    def pilot_counts(self) -> Ints:
        """The runs with an outcome that the table has on each arm."""
        return np.bincount(self._pilot_arms[self._pilot_arms >= 0], minlength=self.problem.n_arms)

    @property
    def has_blocks(self) -> bool:
        """Whether block effects were removed from the noise."""
        return self._pilot is not None and self._pilot.has_blocks

    @property
    def covariates(self) -> tuple[str, ...]:
        """The numbers whose effects were removed from the noise."""
        return tuple(self._pilot.covariates) if self._pilot else ()

    @property
    def warnings(self) -> tuple[str, ...]:
        """Every reason to doubt the model, or the way in which the table was read.

        Where the model holds, those that come from tests appear in at most 5% of pilots together.
        """
        return (self._diagnostics.warnings if self._diagnostics else ()) + self._reading.doubts

    @property
    def untested(self) -> dict[str, str]:
        """From each check of the model that could not be run to the reason."""
        return dict(self._diagnostics.untested) if self._diagnostics else {}

    @property
    def lack_of_fit(self) -> pd.DataFrame | None:
        """F tests for what the formula omits, strongest first; None without an outcome.

        It covers each two-way interaction, curvature in each numeric setting and, given
        replicates, any departure at all. ``p_adjusted`` allows for every test made of this pilot.
        """
        return self._diagnostics.lack_of_fit if self._diagnostics else None

    @cached_property
    def _diagnostics(self) -> Diagnostics | None:
        problem = self.problem
        df = None if problem.noise_df is None else float(np.min(problem.noise_df))
        noise = Noise(problem.noise_unit, df, self.trials_per_run, self.dispersion)
        with numerics():
            return diagnose(self._pilot, noise) if self._pilot else None

    @numerics()
    def pilot_information(self, *, new_block: bool = False) -> Floats:
        """Rows whose Gram matrix is what the pilot knows of θ, in units of the noise."""
        return pilot_of(self).information_rows(new_block=new_block)[0]

    def require_instance(self) -> Instance:
        """The fitted instance, or an error that says why there is none."""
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
        if self._pilot is None or not counts.all() or problem.target_arms is None:
            lacking = problem.arm_labels[counts.argmin()] if not counts.all() else "a target"
            raise ValueError(
                f"A replay needs an outcome for every setting, and {lacking} has none."
            )
        rewards = pd.Series(self.sign * self._pilot.without_blocks()).groupby(self._pilot_arms)
        outcomes = [group.to_numpy() for arm, group in rewards if arm >= 0]
        means = [rows.mean() for rows in outcomes]
        truth = Instance.from_means(problem.arms, means, **problem.options())
        return with_factors_of(problem, truth), Resampler(outcomes, noise_sd=noise_sd)

    def _summary(self, *, with_best: bool) -> str:
        problem = self.problem
        targets = f" and {problem.n_targets:,} targets" if problem.has_separate_targets else ""
        lines = [
            f"{'Maximise' if self.goal == 'max' else 'Minimise'} {self.formula}",
            *map(paragraph, self._reading.lines),
            f"{problem.n_arms:,} settings{targets}, {problem.rank} parameters, "
            f"{noise_summary(problem, self._reading.noise_by, self.dispersion)}",
        ]
        if with_best and self.instance is not None:
            mean = self.sign * self.instance.target_means[self.instance.best]
            best = problem.labels[self.instance.best] + ", in a tie" * (not self.instance.min_gap)
            lines.append(f"Fitted best: {best} ({number(mean)})")
        if hint := family_hint(self):
            lines.append(paragraph(hint))
        if self._diagnostics and self.untested:
            lines.append(paragraph(self._diagnostics.untested_text()))
        return "\n".join(lines)

    def __str__(self) -> str:
        return self._summary(with_best=True)


def what_was_read(study: Study) -> str:
    """Its summary, for a result that has its own word on what is best."""
    return study._summary(with_best=False)


def averages_of(study: Study) -> Averages:
    """What gives the rows of its factors' marginal means."""
    if study._averages is None:
        raise ValueError("This study was saved without its formula's terms. Read the table again.")
    return study._averages


def model_and_noise(problem: Problem, study: Study | None) -> str:
    """What every guarantee assumes, as a phrase."""
    model = f"the model {study.formula}" if study else "the linear model"
    trials, dispersion = (study.trials_per_run, study.dispersion) if study else (None, None)
    return f"{model} and {noise_assumed(problem, trials, dispersion)}"


def reading_of(study: Study) -> Reading:
    """What reading its table showed."""
    return study._reading


def read_by(study: Study, *command: str) -> Study:
    """The study, with these as the words of a command line that read it again."""
    return replace(study, _reading=study._reading._replace(command=command))


def passes_its_tests_of_fit(study: Study) -> bool:
    """False if the pilot shows a term that the model leaves out."""
    return study._diagnostics is None or study._diagnostics.fits


def counts_of(study: Study | None) -> Counts | None:
    """The pilot's events and runs, if it has a family."""
    return study._counts if study else None


def pilot_of(study: Study) -> Pilot:
    """The runs that have an outcome."""
    if study._pilot is None:
        raise ValueError("This table has no outcomes, so it holds no runs already made.")
    return study._pilot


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


def sign_of(subject: object) -> int | None:
    """What turns the user's outcomes into rewards. Only a study has a goal."""
    return subject.sign if isinstance(subject, Study) else None


def posed(question: Question, subject: Problem | Instance | Study) -> Question:
    """The question in the subject's labels and sign, once it is found to be answerable there."""
    problem = unpack(subject)[0]
    question = question.posed(problem, sign_of(subject))
    question.check(problem)
    check_rate_units(problem, question)
    return question


def family_hint(subject: Problem | Instance | Study) -> str:
    """For yes/no outcomes that were read without a family; otherwise empty."""
    problem, _, study = unpack(subject)
    return FAMILY_HINT if study and study.trials_per_run and not problem.family else ""


def trial_name(study: Study | None) -> str:
    """The plural for what its outcomes are out of."""
    name = (study._reading.denominator if study else None) or ""
    return name if name.isalpha() and name.endswith("s") else "trials"


def run_name(subject: Problem | Instance | Study) -> str:
    """The plural for what a budget counts."""
    problem, _, study = unpack(subject)
    if problem.family == "poisson" and trial_name(study) == "trials":
        return "units of exposure"
    return trial_name(study) if problem.family else "runs"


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
