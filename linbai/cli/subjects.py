"""What a command works on: a table with a formula, an example, or an instance from a file."""

import functools
import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import tell_user
from linbai.cli.examples import EXAMPLES, load_example
from linbai.cli.instance_file import load_instance

_SUPPLIED = ("usual_eps", "text_encoding", "answers_first")  # arguments that are no flags
_MOST_LEVELS = 10  # a factor may have this many, however short the table
_SLOW_BYTES = 1_000_000  # a file that takes a second or more


def load(
    table: Annotated[
        Path | None,
        Argument(
            metavar="[TABLE]",
            help="A CSV, text or .xlsx file of settings, with or without outcomes.",
        ),
    ] = None,
    formula: Annotated[
        str | None, Option(help='The model, such as "yield ~ variety + C(nitrogen)".')
    ] = None,
    maximize: Annotated[bool, Option("--maximize", help="Larger outcomes are better.")] = False,
    minimize: Annotated[bool, Option("--minimize", help="Smaller outcomes are better.")] = False,
    noise_sd: Annotated[
        str | None,
        Option(
            metavar="SD",
            help="One run's standard deviation, if known, or the column that has each setting's.",
        ),
    ] = None,
    noise_by: Annotated[
        list[str] | None,
        Option(help="Estimate a noise sd for each level of this factor. May be repeated."),
    ] = None,
    family: Annotated[
        str | None,
        Option(help="binomial for yes/no outcomes, or poisson for counts. Then eps is a rate."),
    ] = None,
    block: Annotated[
        list[str] | None,
        Option(
            help="A nuisance column of the pilot, such as the replicate. Repeat it for crossed "
            "blocks, and write rep:blk for nested ones."
        ),
    ] = None,
    covariates: Annotated[
        list[str] | None,
        Option(
            help="A number that was measured and not chosen, such as a starting weight. May be "
            "repeated."
        ),
    ] = None,
    out_of: Annotated[
        str | None,
        Option(help="The column of trials, or of exposure, when the outcome is a count."),
    ] = None,
    candidates: Annotated[
        str | None, Option(help="A second table of the settings that can be run, or 'factorial'.")
    ] = None,
    targets: Annotated[
        str | None, Option(help="A table of the settings to choose among, or 'factorial'.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(
            help="Choose among this factor's levels, averaged over the other factors. May be "
            "repeated."
        ),
    ] = None,
    cost: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column that has what one run of each setting costs."),
    ] = None,
    forbid: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="A combination that can be neither run nor chosen, such as 'base=P2Et, "
            "ligand=XPhos|SPhos' or 'dose>5'. May be repeated.",
        ),
    ] = None,
    sheet: opt.Sheet = None,
    encoding: opt.Encoding = None,
    example: Annotated[
        str | None, Option(help=f"In place of a table: {', '.join(EXAMPLES)}.")
    ] = None,
    instance: Annotated[
        Path | None,
        Option(
            help="In place of a table: a JSON object with the arguments of lb.Instance, "
            "Instance.from_means or Problem."
        ),
    ] = None,
    _answers_first: bool = False,
) -> tuple[Any, float | None]:
    """The study, instance or problem that the options name, or None; and an example's usual eps."""
    if sum(source is not None for source in (table, example, instance)) > 1:
        raise ValueError("Give only one of TABLE, --example and --instance.")
    options: dict[str, Any] = {
        "noise_sd": _number_or_name(noise_sd),
        "noise_by": noise_by,
        "family": family,
        "block": block,
        "covariates": covariates,
        "sheet": sheet,
        "encoding": encoding,
        "out_of": out_of,
        "candidates": candidates,
        "targets": targets,
        "by": by,
        "cost": cost,
        "forbid": forbid,
    }
    if table is not None:
        if formula is None:
            raise ValueError(
                'A table needs --formula, such as --formula "yield ~ variety + C(nitrogen)".'
            )
        if maximize == minimize:
            raise ValueError("Give the goal: exactly one of --maximize and --minimize.")
        if _is_slow(table):
            tell_user(f"Reading {table}, and fitting the model...")
        options["_checks_later"] = _answers_first
        return lb.from_table(table, formula, goal="max" if maximize else "min", **options), None
    options |= {"formula": formula, "maximize": maximize or None, "minimize": minimize or None}
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"--{name.replace('_', '-')} applies only to a TABLE.")
    if example is not None:
        return load_example(example)
    return (None if instance is None else load_instance(instance)), None


def _is_slow(table: Path | None) -> bool:
    return table is not None and table.is_file() and table.stat().st_size > _SLOW_BYTES


def _number_or_name(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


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


def _journal(table: Path | None, **others: Any) -> "lb.Experiment | None":
    """The live experiment that TABLE names, if it does."""
    if table is None or table.suffix.lower() != ".jsonl":
        return None
    for name, value in others.items():
        if value not in (None, False):
            raise ValueError(f"--{name.replace('_', '-')} does not apply to a journal.")
    return lb.Experiment.open(table)


def takes_subject(
    command: Callable[..., None], *, or_journal: bool = False, shows_warnings: bool = False
) -> Callable[..., None]:
    """Give a command the options of `load`, and pass it the result as ``subject``.

    A command whose ``subject`` has a default may be run without one, and one that has
    ``usual_eps`` gets the example's. With ``or_journal`` the subject may be an `Experiment`. With
    ``shows_warnings``, the command's text holds the study's warnings, so they are not repeated.
    One that has ``answers_first`` is told when a table is so large that the checks on its model
    are left until after the answer. It must then say what was understood itself.
    """
    own, shared = inspect.signature(command).parameters, dict(inspect.signature(load).parameters)
    del shared["_answers_first"]
    listed: list[inspect.Parameter] = []
    for name, parameter in own.items():
        listed += shared.values() if name == "subject" else [] if name in _SUPPLIED else [parameter]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        # The table's warnings read better after what was understood, and after the answer.
        with warnings.catch_warnings(record=True) as caught:
            given = {name: options.pop(name) for name in shared}
            experiment = _journal(**given) if or_journal else None
            needs_model = not _is_hierarchical(options.get("algorithm"))
            if is_implied := not needs_model and given["table"] and given["formula"] is None:
                given["formula"] = "~ ."
            if is_hurried := "answers_first" in own and _is_slow(given["table"]):
                options["answers_first"] = given["_answers_first"] = True
            subject, usual_eps = (experiment, None) if experiment else load(**given)
        if is_implied and isinstance(subject, lb.Study):
            _refuse_measurements(subject.settings)
        if options.get("as_json") and not is_hurried and understood(subject):
            tell_user(understood(subject))
        if subject is None and own["subject"].default is not None:
            raise ValueError(
                "Give a TABLE with --formula and --maximize or --minimize, or try --example "
                "stackloss."
            )
        if "usual_eps" in own:
            options["usual_eps"] = usual_eps
        if "text_encoding" in own:
            options["text_encoding"] = given["encoding"]
        try:
            command(subject=subject, **options)
            # An experiment gives again those that matter to its method.
            if not needs_model or (shows_warnings and not options["as_json"]):
                caught = [one for one in caught if one.category is not lb.StudyWarning]
        finally:
            for warning in caught:
                warnings.showwarning(warning.message, warning.category, "", 0)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in listed]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
