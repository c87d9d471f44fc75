"""Commands about the papers and proofs: verify, check and reproduce."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import linbai as lb
from linbai.cli import options as opt
from linbai.cli.common import refuse_unused, show, show_json, tell_user
from linbai.cli.subjects import Source, takes_subject, understood


@takes_subject
def verify(
    source: Source,
    subject: Any = None,
    claim: Annotated[
        list[str] | None,
        Option(help="Check only this claim. May be repeated, or list several with commas."),
    ] = None,
    examples: Annotated[int, Option(help="Generated examples for each claim.")] = 100,
    exact: Annotated[
        bool, Option("--exact", help="Judge the claims that are rational by exact proofs.")
    ] = False,
    list_claims: Annotated[bool, Option("--list", help="List the claims, and check none.")] = False,
    details: Annotated[
        bool, Option("--details", help="Show every claim, and every counterexample.")
    ] = False,
    seed: opt.Seed = 0,
    as_json: opt.Json = False,
) -> None:
    """Check the papers' claims, on generated instances or on your own.

    The exit status is 1 if a claim that should hold is violated, or if a check crashes.
    """
    names = [name.strip() for listed in claim for name in listed.split(",")] if claim else None
    source.refuse_unused("on the claims, which count runs under the formula", "cost", "misfit")
    refuse_unused("on one instance of your own", examples=subject and examples != 100)
    if list_claims:
        refuse_unused("with --list", exact=exact, examples=examples != 100, seed=seed)
        if subject is not None:
            raise ValueError("--list checks nothing, so leave out the table or instance.")
        _list(names, details, as_json)
        return
    result = lb.verify(
        names, instance=subject, examples=examples, exact=exact, rng=seed, progress=True
    )
    if as_json:
        show_json(result.to_dict())
    else:
        show(understood(subject), result.details() if details else result)
    raise typer.Exit(0 if result.ok else 1)


def check(
    file: Annotated[Path, Argument(help="From 'linbai design --proof', or Proof.save in Python.")],
    as_json: opt.Json = False,
) -> None:
    """Check a saved proof in exact arithmetic.

    If it is damaged or does not prove its claim, the message names the step that fails, and the
    exit status is 2.
    """
    proof = lb.check_proof(file)
    if as_json:
        show_json({name: proof.document[name] for name in ("quantity", "lower", "upper")})
    else:
        show(proof)


def _list(names: list[str] | None, details: bool, as_json: bool) -> None:
    from linbai.verification import listing
    from linbai.verification.verify import named_claims

    claims = named_claims(names)
    if as_json:
        show_json(listing.as_dict(claims))
    else:
        show(listing.in_full(claims) if details or names else listing.in_brief(claims))


def reproduce(
    names: Annotated[
        list[str] | None,
        Argument(
            help="Any of section7, appendix-f, lecture, misspecified, doubling and large. The "
            "default is all but large."
        ),
    ] = None,
    trials: Annotated[int | None, Option(help="In place of each experiment's own number.")] = None,
    output: Annotated[
        Path, Option("--output", "-o", help="The folder for plots and CSV files.")
    ] = Path("linbai-results"),
    solver: Annotated[
        str | None,
        Option(help="auto, cvxpy or newton. By default auto, but newton for appendix-f and large."),
    ] = None,
    details: Annotated[
        bool, Option("--details", help="Show each table, even when there are several.")
    ] = False,
    seed: opt.Seed = 0,
    jobs: opt.Jobs = -1,
    scheduler: opt.Scheduler = None,
    as_json: opt.Json = False,
) -> None:
    """Rerun the papers' experiments, and print our figures beside theirs."""
    from linbai.reproduction.experiments import EXPERIMENTS, checked_name
    from linbai.support.text import paragraph

    usual = [name for name in EXPERIMENTS if name != "large"]
    chosen = list(dict.fromkeys(map(checked_name, names or usual)))
    in_brief = len(chosen) > 1 and not details
    options: dict[str, Any] = {"n_jobs": jobs, "scheduler": scheduler, "progress": True}
    finished = {}
    for name in chosen:
        finished[name] = lb.reproduce(name, trials=trials, rng=seed, solver=solver, **options)
        if not as_json:
            show(finished[name].brief() if in_brief else finished[name])
        finished[name].save(output)
    if as_json:
        show_json({name: result.to_dict() for name, result in finished.items()})
    elif in_brief:
        warnings = dict.fromkeys(text for result in finished.values() for text in result.warnings)
        show(
            *(paragraph(warning, "Warning: ") for warning in warnings),
            "Next: for the tables, name one experiment or add --details.",
        )
    stem = chosen[0] if len(chosen) == 1 else "NAME"
    tell_user(f"Wrote {output / stem}.png and {output / stem}.csv")
