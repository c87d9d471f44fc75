"""The command for studying methods: simulate."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import check_output, parse_algorithm, parse_question, show, show_json
from linbai.cli.planned import check_flags, plan_to_run
from linbai.cli.subjects import takes_subject, understood


@takes_subject
def simulate(
    subject: Any,
    algorithm: Annotated[
        list[str] | None, Option("--algorithm", "-a", help=f"{opt.ALGORITHM_HELP} May be repeated.")
    ] = None,
    budget: Annotated[
        list[int] | None, Option(help="A budget for methods that take one. Repeat it for a sweep.")
    ] = None,
    confidence: Annotated[
        float | None, Option(help="For methods that take a delta; by default 0.95.")
    ] = None,
    eps: opt.Eps = None,
    top: opt.Top = None,
    threshold: opt.Threshold = None,
    control: opt.Control = None,
    guaranteed: opt.Guaranteed = False,
    looks: opt.Looks = 1,
    block_size: opt.BlockSize = None,
    batch_size: opt.BatchSize = None,
    batch_effects: opt.BatchEffects = False,
    learn_noise: opt.LearnNoise = None,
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
    question = parse_question(top, threshold, control, eps)
    flags = {
        "batch_size": batch_size,
        "batch_effects": batch_effects or None,
        "learn_noise": learn_noise,
    }
    check_flags(guaranteed, looks, block_size, flags)
    if guaranteed and len(budget or ()) > 1:
        raise ValueError("A plan has one budget, so --plan cannot go with a sweep of budgets.")
    usual = ["Static", "TrackBudget"] if budget else ["RAGE", "TrackConfidence"]
    is_plain = budget or not (question or getattr(subject, "problem", subject).family)
    names = algorithm or (usual if is_plain and set(flags.values()) == {None} else usual[1:])
    racers = {
        name: parse_algorithm(
            name,
            budget=budget[0] if budget else None,
            confidence=confidence,
            eps=eps,
            question=question,
            **flags,
        )
        for name in (algorithm or () if guaranteed else names)
    }
    if guaranteed:
        goal = {"eps": eps, "budget": budget[0] if budget else None, "question": question}
        plan = plan_to_run(subject, confidence, seed, looks=looks, block_size=block_size, **goal)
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
        question=question or (None if eps is None else lb.questions.Best(eps)),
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
