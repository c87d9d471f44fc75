"""Commands for before an experiment: plan and complexity."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import linbai as lb
from linbai.cli.common import (
    ALGORITHM_HELP,
    BlockSize,
    Control,
    Eps,
    Jobs,
    Json,
    Looks,
    Report,
    ReusePilot,
    Screen,
    Seed,
    Solver,
    Threshold,
    Top,
    check_output,
    parse_algorithm,
    parse_costs,
    parse_question,
    show,
    show_json,
    tell_user,
)
from linbai.cli.subjects import takes_subject

Output = Annotated[
    Path | None, Option("--output", "-o", help="Write the allocation to this .csv or .xlsx file.")
]


@takes_subject
def plan(
    subject: Any,
    usual_eps: float | None,
    eps: Eps = None,
    budget: Annotated[
        float | None,
        Option(
            help="In place of --eps: the runs that you have or, with costs, what you can spend."
        ),
    ] = None,
    confidence: Annotated[float, Option(help="The chance of ending within eps.")] = 0.95,
    top: Top = None,
    threshold: Threshold = None,
    control: Control = None,
    reuse_pilot: ReusePilot = False,
    screen: Screen = False,
    looks: Looks = 1,
    block_size: BlockSize = None,
    costs: Annotated[
        str | None,
        Option(metavar="1,4,...", help="Each setting's cost, in order. For a column, see --cost."),
    ] = None,
    estimates: Annotated[
        bool | None,
        Option(
            "--estimates/--no-estimates",
            help="Simulate other methods' budgets. The default is yes, except on large tables.",
            show_default=False,
        ),
    ] = None,
    algorithm: Annotated[
        list[str] | None, Option(help=f"Another method to estimate. {ALGORITHM_HELP}")
    ] = None,
    report: Report = None,
    output: Output = None,
    seed: Seed = 0,
    jobs: Jobs = 1,
    as_json: Json = False,
    answers_first: bool = False,
) -> None:
    """How many runs to get within eps of the best, or what eps a budget buys."""
    from linbai.reporting.summaries import heading, plan_details
    from linbai.support.spreadsheet import write_table

    check_output(report, ".html", ".htm")
    check_output(output, ".csv", ".xlsx")
    eps = usual_eps if eps is None and budget is None else eps
    question = parse_question(top, threshold, control, eps)
    extra = {
        name: parse_algorithm(name, budget=10**6, confidence=confidence, eps=eps, question=question)
        for name in algorithm or []
    }

    def show_guarantee(found: Any) -> None:
        if not as_json:
            show("" if answers_first else heading(subject), found.allocation_text())
        if answers_first:
            tell_user(f"Guaranteed: {found.answer}\n" * as_json + "Checking the model...")
            (tell_user if as_json else show)(heading(subject))

    with warnings.catch_warnings(record=True) as caught:  # they read better after the answer
        result = lb.plan(
            subject,
            eps=eps,
            budget=budget,
            confidence=confidence,
            rng=seed,
            question=question,
            made=reuse_pilot,
            screen=screen,
            looks=looks,
            block_size=block_size,
            costs=parse_costs(costs),
            estimates="auto" if estimates is None else estimates,
            algorithms=extra,
            n_jobs=jobs,
            progress=True,
            _on_guarantee=None if as_json and not answers_first else show_guarantee,
        )
    if not as_json:
        show(result.context_text())
    for warning in caught:
        warnings.showwarning(warning.message, warning.category, "", 0)
    if output:
        in_blocks = result.blocks is not None
        write_table(
            result.block_table() if in_blocks else result.allocation_table().reset_index(), output
        )
    if as_json:
        show_json(result.to_dict())
    else:
        for part in plan_details(result):
            show(part)
    if report:
        result.report(report)
        tell_user(f"Wrote {report}")


@takes_subject
def complexity(
    subject: Any,
    eps: Eps = None,
    dim: Annotated[
        list[int] | None, Option(help="Only the model with this many columns. May be repeated.")
    ] = None,
    top: Top = None,
    threshold: Threshold = None,
    control: Control = None,
    tol: Annotated[float, Option(help="The relative accuracy to certify.")] = 1e-6,
    solver: Solver = "auto",
    as_json: Json = False,
) -> None:
    """How hard the best setting is to find, in each nested model.

    For another question, it gives the characteristic time.
    """
    from linbai.reporting.profile_text import profile_text
    from linbai.reporting.summaries import heading, time_text

    if question := parse_question(top, threshold, control, eps):
        if dim:
            raise ValueError("--dim applies only to the search for the best.")
        time = lb.characteristic_time(subject, question, solver=solver, tol=tol)
        facts = {
            name: getattr(time, name) for name in ("value", "lower_bound", "weights", "solver")
        }
        show_json(facts) if as_json else show(heading(subject), time_text(time, question))
        return
    profile = lb.complexity(subject, dims=dim, eps=eps, solver=solver, tol=tol, progress=True)
    if as_json:
        from linbai.support.text import jsonable

        show_json(jsonable(profile) | profile.attrs)
    else:
        show(heading(subject), profile_text(profile))
