"""Commands for before an experiment: plan, complexity and design."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import linbai as lb
from linbai.cli.common import (
    ALGORITHM_HELP,
    Eps,
    Jobs,
    Json,
    Seed,
    Solver,
    check_output,
    parse_algorithm,
    show,
    show_json,
    tell_user,
)
from linbai.cli.subjects import takes_subject

_LARGE = 20_000  # arms × features, beyond which the slower extras must be asked for

Output = Annotated[
    Path | None, Option("--output", "-o", help="Write the allocation to this .csv or .xlsx file.")
]


@takes_subject
def plan(
    subject: Any,
    usual_eps: float | None,
    eps: Eps = None,
    budget: Annotated[int | None, Option(help="In place of --eps: the runs that you have.")] = None,
    confidence: Annotated[float, Option(help="The chance of ending within eps.")] = 0.95,
    reuse_pilot: Annotated[
        bool, Option("--reuse-pilot", help="Count the table's own runs as already made.")
    ] = False,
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
    report: Annotated[Path | None, Option(help="Write a self-contained HTML page here.")] = None,
    output: Output = None,
    seed: Seed = 0,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> None:
    """How many runs to get within eps of the best, or what eps a budget buys."""
    from linbai.reporting.profile_text import profile_text
    from linbai.reporting.spreadsheet import write_table
    from linbai.tables.study import unpack

    check_output(report, ".html", ".htm")
    check_output(output, ".csv", ".xlsx")
    problem, instance, _ = unpack(subject)
    small = problem.arms.size <= _LARGE
    eps = usual_eps if eps is None and budget is None else eps
    extra = {
        name: parse_algorithm(name, budget=10**6, confidence=confidence, eps=eps)
        for name in algorithm or []
    }
    with warnings.catch_warnings(record=True) as caught:  # they read better after the answer
        result = lb.plan(
            subject,
            eps=eps,
            budget=budget,
            confidence=confidence,
            rng=seed,
            made=reuse_pilot,
            estimates=(small or bool(extra)) if estimates is None else estimates,
            algorithms=extra,
            n_jobs=jobs,
            progress=True,
        )
    if not as_json:
        show(_heading(subject), result.guarantee_text())
    for warning in caught:
        warnings.showwarning(warning.message, warning.category, "", 0)
    if output:
        write_table(result.allocation_table().reset_index(), output)
    if as_json:
        show_json(result.to_dict())
    else:
        if small and result.complexity is not None:
            show(profile_text(result.complexity, brief=True))
        show(result.estimates_text())
    if instance is not None and not small and estimates is None and not extra:
        tell_user(
            "This table is large, so estimates were skipped. Add --estimates for them, and see "
            "'linbai complexity'."
        )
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
    tol: Annotated[float, Option(help="The relative accuracy to certify.")] = 1e-6,
    solver: Solver = "auto",
    as_json: Json = False,
) -> None:
    """How hard the best setting is to find, in each nested model."""
    from linbai.reporting.profile_text import profile_text

    profile = lb.complexity(subject, dims=dim, eps=eps, solver=solver, tol=tol, progress=True)
    if as_json:
        from linbai.reporting.text import jsonable

        show_json(jsonable(profile) | profile.attrs)
    else:
        show(_heading(subject), profile_text(profile))


_CRITERIA = {
    "xy": "makes the least certain comparison of two settings as precise as possible",
    "g": "makes the least certain setting's predicted mean as precise as possible",
    "rho": "separates the best setting from the rest soonest, if the means are as given or fitted",
}


@takes_subject
def design(
    subject: Any,
    criterion: Annotated[
        str,
        Option(
            help="xy: compare all pairs; g: predict every setting; rho: confirm the fitted best."
        ),
    ] = "xy",
    runs: Annotated[
        int | None, Option("--runs", "--budget", help="Round the design to this many runs.")
    ] = None,
    eps: Eps = None,
    tol: Annotated[float, Option(help="The relative accuracy to certify.")] = 1e-6,
    solver: Solver = "auto",
    output: Output = None,
    as_json: Json = False,
) -> None:
    """The optimal way to share runs among the settings, with its proof of accuracy."""
    from linbai.reporting import text
    from linbai.reporting.spreadsheet import write_table
    from linbai.tables.study import arm_table, unpack

    check_output(output, ".csv", ".xlsx")
    problem, _, study = unpack(subject)
    if criterion not in _CRITERIA or (eps is not None and criterion != "rho"):
        raise ValueError(
            f"--criterion must be one of {', '.join(_CRITERIA)}, and only rho takes --eps."
        )
    if criterion == "rho":
        found = lb.rho_star(
            study.require_instance() if study else subject, eps=eps or 0.0, solver=solver, tol=tol
        )
    elif criterion == "g":
        found = lb.g_design(problem.arms, solver=solver, tol=tol)
    else:
        found = lb.xy_design(problem.arms, problem.targets, solver=solver, tol=tol)
    counts = None if runs is None else found.round(runs)
    rows = arm_table(subject, share=found.weights, **({} if counts is None else {"runs": counts}))
    if output:
        write_table(rows.reset_index(), output)
    if as_json:
        names = ("weights", "value", "lower_bound", "rank", "solver")
        show_json(
            {name: getattr(found, name) for name in names}
            | {
                "allocation": counts,
                "labels": problem.arm_labels,
                "certificate": vars(found.certificate),
            }
        )
        return
    used = rows[rows.share >= 1e-3 / len(rows) if counts is None else counts > 0].round(
        {"share": 6}
    )
    used = used.sort_values("share" if counts is None else "runs", ascending=False, kind="stable")
    meaning = (
        ""
        if criterion == "rho"
        else " With n runs, the largest variance is the value times (noise sd)^2 / n."
    )
    show(
        _heading(subject),
        text.paragraph(
            f"The {criterion} design {_CRITERIA[criterion]}. Its value is {found.value:.8g}, and "
            f"no design has less than {found.lower_bound:.8g} (solver: {found.solver}).{meaning}"
        ),
        text.table(used.head(50))
        + (f"\n... and {len(used) - 50:,} more settings; see --output" if len(used) > 50 else ""),
    )


def _heading(subject: Any) -> str:
    return (
        str(subject)
        if isinstance(subject, lb.Study)
        else repr(getattr(subject, "problem", subject)).strip("<>")
    )
