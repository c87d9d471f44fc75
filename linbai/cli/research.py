"""The command for studying methods: simulate."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import check_output, show, show_json
from linbai.cli.methods import Method, parse_algorithm
from linbai.cli.subjects import takes_subject, understood


@takes_subject
def simulate(
    subject: Any,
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
    trials: Annotated[int, Option(help="For each method and budget.")] = 100,
    horizon: Annotated[int | None, Option(help="End each trial at this many samples.")] = None,
    rewards: Annotated[
        str, Option(help="gaussian, bernoulli, poisson, or table to resample the table's rows.")
    ] = "gaussian",
    plot: Annotated[
        Path | None,
        Option(help="Draw error against budget and sample complexity to this .png, .svg or .pdf."),
    ] = None,
    output: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            help="Write the summary (.csv, .tex) or every trial (.nc). May be repeated.",
        ),
    ] = None,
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
    from linbai.support.storage import whole_or_nothing

    check_output(plot, ".png", ".svg", ".pdf")
    for path in output or []:
        check_output(path, ".csv", ".tex", ".nc")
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
    if method.guaranteed:
        plan = method.plan(subject, confidence, seed, **goal)
        racers, question = {"plan": plan.algorithm} | racers, plan.question
    results = lb.sweep(
        subject,
        racers,
        budgets=budget if budget and len(budget) > 1 else None,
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
    writers: Any = {".csv": summary.to_csv, ".tex": summary.to_latex, ".nc": results.to_netcdf}
    for path in output or []:
        with whole_or_nothing(path) as draft:
            writers[path.suffix.lower()](draft)
    if plot:
        from linbai.reporting.figures import save_figure

        panels = (lb.plots.error_against_budget, lb.plots.sample_complexity)
        save_figure([partial(draw, results) for draw in panels], plot)
    if as_json:
        show_json({"table": summary.table, "confidence": summary.confidence})
    else:
        show(understood(subject), summary, SUMMARY_LEGEND)
