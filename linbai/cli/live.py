"""Commands for running an experiment: start, next, record, exclude and status."""

import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import check_output, parse_costs, show, show_json, tell_user
from linbai.cli.methods import Method, parse_algorithm
from linbai.cli.subjects import takes_subject, understood

JournalPath = Annotated[
    Path, Argument(metavar="JOURNAL", help="The experiment's file, such as trial.jsonl.")
]


@partial(takes_subject, takes_limits=True)
def start(
    journal: JournalPath,
    subject: Any,
    asked: opt.Asked,
    method: Method,
    budget: Annotated[
        float | None,
        Option(
            help="The runs to spend. The method is then TrackBudget. For a --plan with costs, what "
            "you can spend."
        ),
    ] = None,
    spend: Annotated[
        float | None,
        Option(help="With --cost, what TrackBudget or Hierarchical may spend on its runs."),
    ] = None,
    confidence: Annotated[
        float | None,
        Option(help="Stop on reaching this confidence. The method is then TrackConfidence."),
    ] = None,
    reuse_pilot: opt.ReusePilot = False,
    screen: opt.Screen = False,
    costs: opt.Costs = None,
    algorithm: Annotated[str | None, Option(help=f"Another method. {opt.ALGORITHM_HELP}")] = None,
    solver: opt.Solver = "auto",
    seed: Annotated[
        int | None,
        Option(help="Fixes the order of runs. By default it is random, and saved in the journal."),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Begin an experiment. An existing journal is never overwritten."""
    from linbai.algorithms.frugal import most_runs
    from linbai.support.storage import refuse_existing

    refuse_existing(journal)
    goal = asked.arguments() | {"budget": budget}
    if spend is not None:
        if method.guaranteed:
            raise ValueError("For what a --plan may spend, give --budget in place of --spend.")
        most = most_runs(spend, getattr(subject, "costs", None))
        goal |= {"spend": spend, "budget": (budget := most if budget is None else budget)}
    if method.guaranteed:
        if algorithm:
            raise ValueError("Give --plan or --algorithm, not both.")
        goal |= {"made": reuse_pilot, "screen": screen, "costs": parse_costs(costs)}
        chosen = method.plan(subject, confidence, seed, **goal)
    elif screen:
        raise ValueError("--screen needs --plan. The other methods can take --reuse-pilot.")
    elif costs:
        raise ValueError("--costs needs --plan. The other methods take a column, as --cost.")
    else:
        name = algorithm or _usual_algorithm(budget, confidence, asked.eps or asked.lift)
        goal |= method.settings
        chosen = parse_algorithm(name, confidence=confidence, all_needed=True, **goal)
    with warnings.catch_warnings(record=True) as caught:  # they read better after the study
        experiment = lb.Experiment.create(
            journal, subject, chosen, rng=seed, solver=solver, reuse_pilot=reuse_pilot
        )
    if not as_json:
        show(understood(subject))
    for warning in caught:
        warnings.showwarning(warning.message, warning.category, "", 0)
    _show_status(experiment, as_json)


def _usual_algorithm(budget: float | None, confidence: float | None, eps: object) -> str:
    if budget is None and (confidence is not None or eps is not None):
        return "TrackConfidence"
    if budget is not None and confidence is None:
        return "TrackBudget"
    raise ValueError(
        "Give either --budget, or --confidence with --eps. To run a guaranteed plan, add --plan."
    )


def next_batch(
    journal: JournalPath,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            help="The run sheet to write, .csv or .xlsx. By default, CSV is printed.",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        Option(
            help="First raise the total to this: for TrackBudget, Hierarchical, or a plan that has "
            "not met its promise."
        ),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Get the runs to make next, in random order. Asking twice gives the same batch."""
    from linbai.support.text import csv

    experiment = lb.Experiment.open(journal)
    if budget is not None:
        check_output(output, ".csv", ".xlsx")  # a refusal must leave the budget as it was
        experiment.raise_budget(budget)
    sheet = experiment.write_sheet(output) if output else experiment.sheet()
    if as_json:
        show_json({"done": sheet.empty, "runs": sheet})
    elif len(sheet) and not output:
        typer.echo(csv(sheet), nl=False)
    if sheet.empty:
        tell_user("The experiment is finished, so there are no more runs. See 'linbai status'.")
    elif output:
        tell_user(experiment._sheet_instructions(output, len(sheet)))


def record(
    journal: JournalPath,
    sheet: Annotated[
        Path,
        Argument(metavar="SHEET", help="A run sheet with some or all of its outcomes filled in."),
    ],
    correct: Annotated[
        bool,
        Option(
            "--correct",
            help="Replace results that differ, and take a row's changed settings as where its run "
            "was made. This works until the next batch is issued.",
        ),
    ] = False,
    sheet_name: opt.Sheet = None,
    encoding: opt.Encoding = None,
    as_json: opt.Json = False,
) -> None:
    """Save the results on a run sheet.

    A sheet with a bad row is refused whole, and a repeated one counts once.
    """
    experiment = lb.Experiment.open(journal)
    count = experiment.record(
        sheet, correct=correct, sheet_name=sheet_name, encoding=encoding, verbose=True
    )
    tell_user(
        f"Recorded {count:,} results." if count else "These results were all recorded before."
    )
    _show_status(experiment, as_json)


def exclude(
    journal: JournalPath,
    settings: Annotated[
        list[str] | None,
        Argument(
            metavar="[SETTING]...",
            help="A setting's label, such as 'flour=rye, oven=200'; a rule, as for --forbid, such "
            "as 'oven > 220'; or an arm's number.",
        ),
    ] = None,
    arm: Annotated[
        list[int] | None, Option(help="A number from a run sheet's column 'arm'. May be repeated.")
    ] = None,
    faulty: Annotated[
        bool,
        Option("--faulty", help="Set aside the results made there. Otherwise they inform the fit."),
    ] = False,
    as_json: opt.Json = False,
) -> None:
    """Give up some settings.

    This withdraws their open runs, and rules them out as answers.
    """
    if not (settings or arm):
        raise ValueError("Name the settings to exclude, by label, by a rule or with --arm.")
    experiment = lb.Experiment.open(journal)
    count = experiment.exclude([*(settings or ()), *(arm or ())], faulty=faulty)
    tell_user(f"Open runs withdrawn: {count:,}.")
    _show_status(experiment, as_json)


def status(
    journal: JournalPath,
    export: Annotated[
        Path | None, Option(help="Write every run and its result to this .csv or .xlsx file.")
    ] = None,
    details: opt.Details = False,
    as_json: opt.Json = False,
) -> None:
    """Where an experiment stands.

    The leader, the contenders, the budget left, and why it stopped.
    """
    from linbai.tables.writer import write_table

    check_output(export, ".csv", ".xlsx")
    experiment = lb.Experiment.open(journal)
    if export:
        write_table(experiment.observations().reset_index(), export)
    _show_status(experiment, as_json)
    if details and not as_json and experiment.status().intervals is not None:
        show(experiment.analyze().details())


def _show_status(experiment: "lb.Experiment", as_json: bool) -> None:
    current = experiment.status()
    show_json(current.to_dict()) if as_json else show(current)
