"""The command for data already in hand: analyze."""

import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import check_output, refuse_unused, show_json, tell_user
from linbai.cli.subjects import takes_subject


@partial(takes_subject, or_journal=True, shows_warnings=True, takes_limits=True)
def analyze(
    subject: Any,
    asked: opt.Asked,
    confidence: Annotated[
        float | None,
        Option(help="That every statement is right; by default 0.95, or a journal's own."),
    ] = None,
    ongoing: Annotated[
        bool,
        Option("--ongoing", help="Stay valid however often a growing table is analysed."),
    ] = False,
    report: opt.Report = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write a row per setting to this .csv or .xlsx file."),
    ] = None,
    seed: opt.Seed = 0,
    details: opt.Details = False,
    as_json: opt.Json = False,
) -> None:
    """What your data already show.

    Which settings may be the best, and which are confirmed. TABLE may also be the .jsonl journal
    of a live experiment, with no formula.
    """
    from linbai.analysis.result import verdicts_of
    from linbai.tables.writer import write_table

    check_output(report, ".html", ".htm")
    check_output(output, ".csv", ".xlsx")
    if isinstance(subject, lb.Experiment):
        refuse_unused("on a journal, which has its own", seed=seed)
        result = subject.analyze(confidence=confidence, **asked.arguments())
    else:
        refuse_unused("with --ongoing, which draws nothing", seed=ongoing and seed)
        level = 0.95 if confidence is None else confidence
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lb.StudyWarning)  # the result holds them
            result = lb.analyze(
                subject, confidence=level, ongoing=ongoing, rng=seed, **asked.arguments()
            )
    if output:
        write_table(verdicts_of(result).numbered(), output)
    if report:
        result.report(report)
        tell_user(f"Wrote {report}")
    show_json(result.to_dict()) if as_json else typer.echo(result.details() if details else result)
