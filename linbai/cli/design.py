"""The command that shares runs among settings, or rates a design of the user's own."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from linbai.cli import options as opt
from linbai.cli.common import check_output, refuse_unused, show, show_json, tell_user
from linbai.cli.exact import or_from_factors
from linbai.cli.subjects import Source, takes_subject
from linbai.support.shell import shell_word

_RUNS_FILE = "a row per run, or per setting with a column 'runs'"


@or_from_factors
@takes_subject
def design(
    subject: Any,
    source: Source,
    criterion: Annotated[
        str | None,
        Option(
            help="XY: compare all pairs; G: predict every setting; I: predict on average; D, A or "
            "E: estimate the coefficients; rho: confirm the fitted best. By default XY or, for a "
            "design from factors, D."
        ),
    ] = None,
    runs: Annotated[
        float | None,
        Option(
            "--runs",
            "--budget",
            metavar="N",
            help="Round the design to this many runs or, with costs, to this much spent.",
        ),
    ] = None,
    block_size: Annotated[
        int | None, Option(metavar="N", help="Split the runs into blocks of N.")
    ] = None,
    factors: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=LEVELS",
            help="Design from factors, with no list of settings: levels as in oven=A,B, or a range "
            "as in minutes=5..9. May be repeated.",
        ),
    ] = None,
    hard_to_change: Annotated[
        list[str] | None,
        Option(
            metavar="FACTOR",
            help="Hold this factor through each block, for a split-plot design. May be repeated.",
        ),
    ] = None,
    seed: opt.Seed = 0,
    costs: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="One run's cost, as in 'variety=A: 4', where the rest cost 1; or every setting's, "
            "as in 1,4. May be repeated.",
        ),
    ] = None,
    caps: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="The most on each setting, as in 10% or '1 run', or on each of some, as in "
            "'variety=A: 2 runs'. May be repeated.",
        ),
    ] = None,
    constraints: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="A limit on a total, as in 'variety=A <= 30%', 'dose=0 >= 4 runs' or 'oven=A == "
            "oven=B'. May be repeated.",
        ),
    ] = None,
    made: Annotated[
        Path | None, Option(metavar="FILE", help=f"Runs already made: {_RUNS_FILE}.")
    ] = None,
    reuse_pilot: opt.ReusePilot = False,
    score: Annotated[
        Path | None,
        Option(metavar="FILE", help=f"Rate your own design: {_RUNS_FILE} or 'share'."),
    ] = None,
    eps: opt.Eps = None,
    tol: Annotated[float, Option(help="The relative accuracy to certify.")] = 1e-6,
    solver: opt.Solver = "auto",
    output: opt.Output = None,
    proof: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write an exact proof of the optimum's value to this .json."),
    ] = None,
    details: opt.Details = False,
    as_json: opt.Json = False,
) -> None:
    """The best way to share runs among the settings.

    It finds an optimal design for a criterion, with a proof of its accuracy, or rates your own.
    For ranges, split plots and factorials too large to list, it searches for whole runs.
    """
    from linbai.planning.large_factorials import with_exact_runs
    from linbai.planning.sharing import Request, share_runs
    from linbai.reporting.design_text import sharing_text
    from linbai.reporting.summaries import heading
    from linbai.studies.allocation import read_allocation
    from linbai.tables.writer import write_table

    check_output(output, ".csv", ".xlsx")
    check_output(proof, ".json")
    source.refuse_unused("on a design, which is for the formula", "misfit")
    is_factorial = source.candidates == "factorial"
    refuse_unused("on a design from a list of settings", seed=seed and not is_factorial)
    request = Request(
        (criterion or "xy").lower(),
        budget=runs,
        block_size=block_size,
        eps=eps,
        costs=costs or (),
        caps=caps or (),
        constraints=constraints or (),
        made=None if made is None else read_allocation(subject, made, source.encoding),
        reuse_pilot=reuse_pilot,
        score=None if score is None else read_allocation(subject, score, source.encoding),
        solver=solver,
        tol=tol,
    )
    sharing = share_runs(subject, request)
    if is_factorial:
        sharing = with_exact_runs(sharing, source.forbid, seed)
    if proof:
        sharing.design.prove().save(proof)
        tell_user(f"Wrote {proof}. To check it: linbai check {shell_word(str(proof))}")
    if output:
        table = sharing.table() if sharing.blocks is None else sharing.block_table()
        write_table(table.reset_index(), output)
        tell_user(f"Wrote {output}. It counts each setting's runs, so put those in random order.")
    if as_json:
        show_json(sharing.to_dict())
    else:
        show(heading(subject), sharing_text(sharing, brief=not details))
