"""The command for studying methods: simulate."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import check_output, parse_numbers, refuse_unused, show, show_json
from linbai.cli.methods import Method, parse_algorithm
from linbai.cli.subjects import Source, takes_subject, understood

_DELTAS = "--deltas takes numbers, such as 0.1,0.01, not {!r}."


def _any_has(racers: dict[str, Any], setting: str, value: float) -> bool:
    return any(getattr(racer, setting, None) == value for racer in racers.values())


@takes_subject
def simulate(
    subject: Any,
    source: Source,
    asked: opt.Asked,
    method: Method,
    algorithm: Annotated[
        list[str] | None, Option("--algorithm", "-a", help=f"{opt.ALGORITHM_HELP} May be repeated.")
    ] = None,
    budget: Annotated[
        list[int] | None, Option(help="A budget for methods that take one. Repeat it for a sweep.")
    ] = None,
    confidence: Annotated[
        float | None, Option(help="For methods that take a delta; by default 0.95.")
    ] = None,
    deltas: Annotated[
        str | None, Option(help="Sweep over these error probabilities, such as 0.1,0.01,0.001.")
    ] = None,
    trials: Annotated[int, Option(help="For each method and budget.")] = 100,
    horizon: Annotated[int | None, Option(help="End each trial at this many samples.")] = None,
    rewards: Annotated[
        str, Option(help="gaussian, bernoulli, poisson, or table to resample the table's rows.")
    ] = "gaussian",
    plot: Annotated[
        Path | None,
        Option(help="Draw error against budget and sample complexity to this .png, .svg or .pdf."),
    ] = None,
    log: Annotated[bool, Option("--log", help="Put the plot's error on a log axis.")] = False,
    output: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            help="Write the summary (.csv, .tex) or every trial (.nc). May be repeated.",
        ),
    ] = None,
    pivot: Annotated[
        str | None, Option(help="In a .tex file, give each budget, delta or algorithm a column.")
    ] = None,
    columns: Annotated[
        str | None, Option(help="The figures for a .tex file, such as error,mean_samples.")
    ] = None,
    standard_errors: Annotated[
        bool, Option("--standard-errors", help="Show them in a .tex file.")
    ] = False,
    checkpoint: Annotated[
        Path | None, Option(help="Save finished chunks here, and resume from them.")
    ] = None,
    solver: opt.Solver = "auto",
    seed: opt.Seed = 0,
    jobs: opt.Jobs = 1,
    scheduler: opt.Scheduler = None,
    as_json: opt.Json = False,
) -> None:
    """Race algorithms on known or fitted means."""
    from linbai.reporting.summaries import SUMMARY_LEGEND
    from linbai.simulation.paper_table import check_layout
    from linbai.support.storage import whole_or_nothing

    check_output(plot, ".png", ".svg", ".pdf")
    for path in output or []:
        check_output(path, ".csv", ".tex", ".nc")
    layout: dict[str, Any] = {"pivot": pivot, "standard_errors": standard_errors}
    layout["columns"] = columns and [name.strip() for name in columns.split(",")]
    if any(layout.values()) and ".tex" not in (path.suffix.lower() for path in output or []):
        raise ValueError("--pivot, --columns and --standard-errors need a table: add -o FILE.tex.")
    if log and (deltas or not plot):
        raise ValueError(
            "--log is for the error in --plot, which a sweep over --deltas does not draw."
        )
    if deltas and (confidence or budget or method.guaranteed):
        raise ValueError("--deltas cannot go with --confidence, --budget or --plan.")
    swept = {"algorithm": True, "budget": len(budget or ()) > 1, "delta": deltas}
    check_layout([name for name in swept if swept[name]], pivot, layout["columns"] or ())
    goal: dict[str, Any] = asked.arguments() | {"budget": budget[0] if budget else None}
    question, racers = goal["question"], {}
    if method.guaranteed and len(budget or ()) > 1:
        raise ValueError("A plan has one budget, so --plan cannot go with a sweep of budgets.")
    if not (algorithm or method.guaranteed):
        usual = ["Static", "TrackBudget"] if budget else ["RAGE", "TrackConfidence"]
        is_plain = budget or not (question or getattr(subject, "problem", subject).family)
        algorithm = usual if is_plain and not method.settings else usual[1:]
    for name in algorithm or ():
        racers[name] = parse_algorithm(name, confidence=confidence, **goal, **method.settings)
    if not method.guaranteed:
        source.refuse_unused("without --plan, since the other methods count runs", "cost")
        refuse_unused(
            f"on {' or '.join(racers)}. To end each trial there, give --horizon",
            budget=len(budget or ()) == 1 and not _any_has(racers, "budget", goal["budget"]),
        )
        level = confidence not in (None, 0.95) and round(1 - (confidence or 0), 15)
        refuse_unused(
            f"on {' or '.join(racers)}", confidence=level and not _any_has(racers, "delta", level)
        )
    else:
        plan = method.plan(subject, confidence, seed, **goal)
        racers, question = {"plan": plan.algorithm} | racers, plan.question
    results = lb.sweep(
        subject,
        racers,
        budgets=budget if budget and len(budget) > 1 else None,
        deltas=None if deltas is None else parse_numbers(deltas, _DELTAS),
        trials=trials,
        horizon=horizon,
        rng=seed,
        n_jobs=jobs,
        solver=solver,
        rewards=rewards,
        question=question or (None if asked.eps is None else lb.questions.Best(asked.eps)),
        scheduler=scheduler,
        checkpoint=checkpoint,
        progress=True,
    )
    summary = lb.summarize(results)
    writers: Any = {
        ".csv": summary.to_csv,
        ".tex": partial(summary.to_latex, **layout),
        ".nc": results.to_netcdf,
    }
    for path in output or []:
        with whole_or_nothing(path) as draft:
            writers[path.suffix.lower()](draft)
    if plot:
        from linbai.reporting.figures import save_figure

        errors = partial(lb.plots.error_against_budget, log=log)
        panels: Any = (
            lb.plots.samples_against_delta if deltas else errors,
            lb.plots.sample_complexity,
        )
        save_figure([partial(draw, results) for draw in panels], plot)
    if as_json:
        show_json({"table": summary.table, "confidence": summary.confidence})
    else:
        show(understood(subject), summary, SUMMARY_LEGEND)
