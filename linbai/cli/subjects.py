"""What a command works on: a table with a formula, an example, or an instance from a file."""

import functools
import inspect
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import refuse_unused, tell_user
from linbai.cli.examples import EXAMPLES, load_example
from linbai.cli.instance_file import load_instance

_MOST_LEVELS = 10  # a factor may have this many, however short the table
_SLOW_BYTES = 1_000_000  # a file that takes a second or more


@dataclass(frozen=True)
class Source:
    """The flags that name a subject."""

    table: Annotated[
        Path | None,
        Argument(
            metavar="[TABLE]",
            help="A CSV, text or .xlsx file of settings, with or without outcomes.",
        ),
    ] = None
    formula: Annotated[
        str | None, Option(help='The model, such as "yield ~ variety + C(nitrogen)".')
    ] = None
    maximize: Annotated[bool, Option("--maximize", help="Larger outcomes are better.")] = False
    minimize: Annotated[bool, Option("--minimize", help="Smaller outcomes are better.")] = False
    noise_sd: Annotated[
        str | None,
        Option(
            metavar="SD",
            help="One run's standard deviation, if known, or the column that has each setting's.",
        ),
    ] = None
    noise_by: Annotated[
        list[str] | None,
        Option(help="Estimate a noise sd for each level of this factor. May be repeated."),
    ] = None
    family: Annotated[
        str | None,
        Option(help="binomial for yes/no outcomes, or poisson for counts. Then eps is a rate."),
    ] = None
    block: Annotated[
        list[str] | None,
        Option(
            help="A nuisance column of the pilot, such as the replicate. Repeat it for crossed "
            "blocks, and write rep:blk for nested ones."
        ),
    ] = None
    random: Annotated[
        list[str] | None,
        Option(
            metavar="TERM",
            help="Groups with random effects, such as site, site:gen or site/rep. The answer is "
            "then about new ones. May be repeated.",
        ),
    ] = None
    covariates: Annotated[
        list[str] | None,
        Option(
            help="A number that was measured and not chosen, such as a starting weight. May be "
            "repeated."
        ),
    ] = None
    out_of: Annotated[
        str | None,
        Option(help="The column of trials, or of exposure, when the outcome is a count."),
    ] = None
    candidates: Annotated[
        str | None, Option(help="A second table of the settings that can be run, or 'factorial'.")
    ] = None
    targets: Annotated[
        str | None, Option(help="A table of the settings to choose among, or 'factorial'.")
    ] = None
    by: Annotated[
        list[str] | None,
        Option(
            help="Choose among this factor's levels, averaged over the other factors. May be "
            "repeated."
        ),
    ] = None
    cost: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column that has what one run of each setting costs."),
    ] = None
    forbid: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="A combination that can be neither run nor chosen, such as 'base=P2Et, "
            "ligand=XPhos|SPhos' or 'dose>5'. May be repeated.",
        ),
    ] = None
    require: Annotated[
        list[str] | None,
        Option(
            metavar="LIMIT",
            help="A limit on another outcome, such as 'impurity <= 2' or 'refunds <= control + "
            "0.002'. May be repeated.",
        ),
    ] = None
    require_eps: Annotated[
        list[str] | None,
        Option(
            metavar="OUTCOME=EPS",
            help="A setting this close to that outcome's limit may go either way. May be repeated.",
        ),
    ] = None
    misfit: Annotated[
        str | None,
        Option(
            help="auto (the default) allows for the departures from the formula that the data "
            "show, none takes the formula as exact, and any gives every setting a mean of its own."
        ),
    ] = None
    sheet: opt.Sheet = None
    encoding: opt.Encoding = None
    example: Annotated[str | None, Option(help=f"In place of a table: {', '.join(EXAMPLES)}.")] = (
        None
    )
    instance: Annotated[
        Path | None,
        Option(
            help="In place of a table: a JSON object with the arguments of lb.Instance, "
            "Instance.from_means or Problem."
        ),
    ] = None

    @property
    def is_slow(self) -> bool:
        """Whether the table takes a while to read and to check."""
        table = self.table
        return table is not None and table.is_file() and table.stat().st_size > _SLOW_BYTES

    def load(self) -> Any:
        """The study, instance or problem; None if no flag names one."""
        options = dict(vars(self))
        table, example, instance = map(options.pop, ("table", "example", "instance"))
        if sum(source is not None for source in (table, example, instance)) > 1:
            raise ValueError("Give only one of TABLE, --example and --instance.")
        if table is None:
            _refuse_given(options, "applies only to a TABLE")
            if example is not None:
                return load_example(example)
            return None if instance is None else load_instance(instance)
        if self.formula is None:
            raise ValueError(
                'A table needs --formula, such as --formula "yield ~ variety + C(nitrogen)".'
            )
        if options.pop("maximize") == options.pop("minimize"):
            raise ValueError("Give the goal: exactly one of --maximize and --minimize.")
        if self.is_slow:
            tell_user(f"Reading {table}, and fitting and checking the model...")
        with suppress(ValueError, TypeError):  # if it is no number, it is a column or not given
            options["noise_sd"] = float(options["noise_sd"])
        goal = "max" if self.maximize else "min"
        options["misfit"] = "auto" if self.misfit is None else self.misfit
        options["require_eps"] = self.require_eps and ",".join(self.require_eps)
        return lb.from_table(table, goal=goal, **options)

    def refuse_unused(self, where: str, *names: str) -> None:
        """Of --cost and --misfit. A cost's column matters to a dot, and only "any" is a request."""
        given = {"cost": self.cost and not self._has_dot, "misfit": self.misfit == "any"}
        refuse_unused(where, **{name: given[name] for name in names})

    def check_use(self, subject: Any, *others: Path | None) -> None:
        """Refuse the flags that this subject leaves idle. ``others`` are further tables."""
        if isinstance(subject, lb.Study) and not subject.has_outcomes and not self._has_dot:
            where = "on a table with no outcomes. To make new runs in blocks, give --block-size"
            refuse_unused(where, block=self.block)
            refuse_unused("on a table with no outcomes", covariates=self.covariates)
        files = [str(own) for own in (self.table, self.candidates, self.targets, *others) if own]
        if all(name == "factorial" or name.lower().endswith(".xlsx") for name in files):
            refuse_unused("on a workbook", encoding=self.encoding)

    @property
    def _has_dot(self) -> bool:
        return bool(re.search(r"(?<![\w.`])\.(?![\w.`])", self.formula or "."))

    def journal(self) -> "lb.Experiment | None":
        """The live experiment that TABLE names, if it does."""
        if self.table is None or self.table.suffix.lower() != ".jsonl":
            return None
        _refuse_given(vars(self) | {"table": None}, "does not apply to a journal")
        return lb.Experiment.open(self.table)


def _refuse_given(flags: dict[str, Any], cause: str) -> None:
    for name, value in flags.items():
        if value not in (None, False):
            raise ValueError(f"--{name.replace('_', '-')} {cause}.")


def understood(subject: Any) -> str:
    """What was read, for a command whose result does not open with it."""
    return str(subject) if isinstance(subject, lb.Study) else ""


def _is_hierarchical(algorithm: object) -> bool:
    """Whether the one method of a live experiment is that which needs no formula."""
    return (
        isinstance(algorithm, str) and algorithm.partition("(")[0].strip().lower() == "hierarchical"
    )


def _refuse_measurements(settings: Any) -> None:
    """With no formula every column is a factor, though one may be an outcome or a row's number."""
    most = max(len(settings) / 2, _MOST_LEVELS)
    names = [name for name, column in settings.items() if column.nunique() > most]
    if names and settings.shape[1] > 1:
        raise ValueError(
            f"Without --formula every column is a factor, but {names[0]!r} differs in most rows, "
            'as an id or an outcome would. Name the factors, as in --formula "~ a + b", or confirm '
            'them all with --formula "~ .".'
        )


def takes_subject(
    command: Callable[..., None],
    *,
    or_journal: bool = False,
    shows_warnings: bool = False,
    takes_limits: bool = False,
) -> Callable[..., None]:
    """Give a command the flags of `Source`, and pass it what they name as ``subject``.

    Any argument whose type is a dataclass likewise stands for a flag for each field. A command
    whose ``subject`` has a default may be run without one.

    With ``or_journal`` the subject may be an `Experiment`. With ``shows_warnings``, the command's
    text holds the study's warnings, so they are not repeated.
    """
    own = inspect.signature(command).parameters
    kinds = {name: parameter.annotation for name, parameter in own.items()} | {"subject": Source}
    groups: dict[str, Any] = {name: kind for name, kind in kinds.items() if is_dataclass(kind)}
    flags: dict[str, inspect.Parameter] = {}
    for name in own:
        flags |= inspect.signature(groups[name]).parameters if name in groups else {name: own[name]}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, kind in groups.items():
            given[name] = kind(**{field.name: given[field.name] for field in fields(kind)})
        source, needs_model = given["subject"], not _is_hierarchical(given.get("algorithm"))
        if is_implied := not needs_model and source.table and source.formula is None:
            source = replace(source, formula="~ .")
        # The table's warnings read better after what was understood, and after the answer.
        with warnings.catch_warnings(record=True) as caught:
            subject = (or_journal and source.journal()) or source.load()
        if not takes_limits:
            refuse_unused("on this command, which has one outcome", require=source.require)
        source.check_use(subject, given.get("made"), given.get("score"))
        if not needs_model:
            source.refuse_unused("on Hierarchical, which has no formula to doubt", "misfit")
        if is_implied:
            _refuse_measurements(subject.settings)
        if given["as_json"] and understood(subject):
            tell_user(understood(subject))
        if subject is None and own["subject"].default is not None:
            raise ValueError(
                "Give a TABLE with --formula and --maximize or --minimize, or try --example "
                "stackloss."
            )
        try:
            command(**{name: given[name] for name in own} | {"subject": subject})
            # An experiment gives again those that matter to its method.
            if not needs_model or (shows_warnings and not given["as_json"]):
                caught = [one for one in caught if one.category is not lb.StudyWarning]
        finally:
            for warning in caught:
                warnings.showwarning(warning.message, warning.category, "", 0)

    parameters = [flag.replace(kind=inspect.Parameter.KEYWORD_ONLY) for flag in flags.values()]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
