"""Commands for before an experiment: plan and complexity."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer
from typer import Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import (
    check_output,
    parse_costs,
    parse_layout,
    refuse_unused,
    show,
    show_json,
    tell_user,
)
from linbai.cli.examples import EXAMPLES
from linbai.cli.methods import parse_algorithm
from linbai.cli.subjects import Source, takes_subject


@partial(takes_subject, takes_limits=True)
def plan(
    subject: Any,
    source: Source,
    asked: opt.Asked,
    budget: Annotated[
        float | None,
        Option(
            help="In place of --eps: the runs that you have or, with costs, what you can spend."
        ),
    ] = None,
    confidence: Annotated[float, Option(help="The chance of ending within eps.")] = 0.95,
    power: opt.Power = None,
    reuse_pilot: opt.ReusePilot = False,
    screen: opt.Screen = False,
    looks: opt.Looks = 1,
    block_size: opt.BlockSize = None,
    groups: opt.Groups = None,
    group_costs: opt.GroupCosts = None,
    costs: opt.Costs = None,
    estimates: Annotated[
        bool | None,
        Option(
            "--estimates/--no-estimates",
            help="Simulate other methods' budgets. By default --details, --report and --json do, "
            "except on large tables.",
            show_default=False,
        ),
    ] = None,
    algorithm: Annotated[
        list[str] | None, Option(help=f"Another method to estimate. {opt.ALGORITHM_HELP}")
    ] = None,
    report: opt.Report = None,
    output: opt.Output = None,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = 1,
    details: opt.Details = False,
    as_json: opt.Json = False,
) -> None:
    """How many runs you need.

    It finds the runs that guarantee a pick within eps of the best, or the eps that a budget buys.
    """
    from linbai.reporting import plan_text
    from linbai.reporting.summaries import heading
    from linbai.tables.writer import write_table

    check_output(report, ".html", ".htm")
    check_output(output, ".csv", ".xlsx")
    if asked.eps is None and asked.lift is None and budget is None and source.example:
        _, usual_eps = EXAMPLES[source.example]
        asked = replace(asked, eps=usual_eps)
    refuse_unused("with --no-estimates", algorithm=algorithm and estimates is False)
    goal = asked.arguments()
    extra = {
        name: parse_algorithm(name, budget=10**6, confidence=confidence, **goal)
        for name in algorithm or []
    }

    def show_guarantee(found: Any) -> None:
        show(heading(subject), plan_text.guarantee(found, brief=not details))

    with warnings.catch_warnings(record=True) as caught:  # they read better after the answer
        result = lb.plan(
            subject,
            budget=budget,
            confidence=confidence,
            power=power,
            rng=seed,
            made=reuse_pilot,
            screen=screen,
            looks=looks,
            costs=parse_costs(costs),
            estimates="auto" if estimates is None else estimates,
            algorithms=extra,
            n_jobs=jobs,
            progress=True,
            _on_guarantee=None if as_json else show_guarantee,
            **parse_layout(block_size, groups, group_costs),
            **goal,
        )
    if not (as_json or details):
        show(plan_text.remarks(result))
    for warning in caught:
        warnings.showwarning(warning.message, warning.category, "", 0)
    if output:
        in_blocks = result.groups or result.blocks is not None
        runs = result.block_table() if in_blocks else result.allocation_table().reset_index()
        write_table(runs, output)
        tell_user(f"Wrote {output}")
    if as_json:
        show_json(result.to_dict())
    elif details:
        for part in plan_text.the_rest(result):  # each as soon as it is ready
            show(part)
    elif estimates or extra:
        show(plan_text.estimates(result))
    if report:
        result.report(report)
        tell_user(f"Wrote {report}")
    if not as_json:
        typer.echo(plan_text.next_commands(result, has_table=bool(output), has_report=bool(report)))


@takes_subject
def complexity(
    subject: Any,
    source: Source,
    asked: opt.Asked,
    dim: Annotated[
        list[int] | None, Option(help="Only the model with this many columns. May be repeated.")
    ] = None,
    tol: Annotated[float, Option(help="The relative accuracy to certify.")] = 1e-6,
    solver: opt.Solver = "auto",
    details: opt.Details = False,
    as_json: opt.Json = False,
) -> None:
    """How hard the problem is.

    It gives rho* and its kin for each nested model or, for another question than the best, the
    characteristic time.
    """
    from linbai.reporting.profile_text import profile_summary, profile_text
    from linbai.reporting.summaries import heading, time_text
    from linbai.support.text import jsonable

    source.refuse_unused("on complexities, which count runs under the formula", "cost", "misfit")
    if question := asked.arguments()["question"]:
        if dim:
            raise ValueError("--dim applies only to the search for the best.")
        time = lb.characteristic_time(subject, question, solver=solver, tol=tol)
        keys = ("value", "lower_bound", "weights", "solver", "is_limit")
        facts = {key: getattr(time, key) for key in keys}
        show_json(facts) if as_json else show(heading(subject), time_text(time, question))
        return
    profile = lb.complexity(subject, dims=dim, eps=asked.eps, solver=solver, tol=tol, progress=True)
    if as_json:
        show_json(jsonable(profile) | profile.attrs)
    else:
        show(heading(subject), profile_text(profile) if details else profile_summary(profile))
