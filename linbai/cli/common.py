"""Options and output that several commands share."""

import ast
import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

Json = Annotated[bool, Option("--json", help="Print the result alone, as JSON.")]
Details = Annotated[bool, Option("--details", help="Print all that the summary leaves out.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Jobs = Annotated[int, Option(help="Processes to use; -1 for every core.")]
Solver = Annotated[str, Option(help="auto, cvxpy or newton.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Eps = Annotated[
    float | None, Option(help="How close to the best is close enough, in the outcome's units.")
]
Top = Annotated[int | None, Option(metavar="M", help="Ask for the best M, in place of the best.")]
Threshold = Annotated[
    float | None, Option(metavar="X", help="Ask for every setting that is better than this level.")
]
Control = Annotated[
    str | None, Option(metavar="LABEL", help="Ask for every setting that beats this one.")
]
Screen = Annotated[
    bool, Option("--screen", help="First drop the settings that the pilot rules out.")
]
ReusePilot = Annotated[
    bool, Option("--reuse-pilot", help="Count the table's own runs as already made.")
]
Looks = Annotated[
    int, Option(metavar="L", help="Make the plan's runs in L parts, and stop early if it is clear.")
]
BlockSize = Annotated[
    int | None, Option(metavar="N", help="Share the plan's runs among blocks of N, such as plots.")
]
Costs = Annotated[
    str | None,
    Option(metavar="1,4,...", help="Each setting's cost, in order. For a column, see --cost."),
]
BatchSize = Annotated[
    int | None, Option(metavar="N", help="Make every batch exactly N runs, such as a plate.")
]
BatchEffects = Annotated[
    bool, Option("--batch-effects", help="Allow for a shift in the outcomes from batch to batch.")
]
LearnNoise = Annotated[
    bool | None,
    Option(
        "--learn-noise/--no-learn-noise",
        help="Keep TrackConfidence's confidence if the noise sd is wrong. The default is yes, "
        "unless --noise-sd is given.",
        show_default=False,
    ),
]
Report = Annotated[Path | None, Option(help="Write a self-contained HTML page here.")]
Sheet = Annotated[
    str | None,
    Option("--sheet", help="The sheet of an .xlsx file: its name, or its number from 1."),
]
Encoding = Annotated[
    str | None, Option(help="Of text files, such as cp932. By default UTF-8, or else Windows-1252.")
]
ALGORITHM_HELP = "A name such as RAGE, or a call such as 'TrackBudget(500, select_model=True)'."


def show(*parts: object) -> None:
    """Print paragraphs of the result."""
    for part in filter(None, map(str, parts)):
        typer.echo(f"{part}\n")


def show_json(result: Any) -> None:
    """Print the result as one JSON document."""
    from linbai.support.text import jsonable

    typer.echo(json.dumps(jsonable(result), indent=1, allow_nan=False))


def tell_user(message: str) -> None:
    """A remark that is no part of the result."""
    typer.echo(message, err=True)


def check_output(path: Path | None, *suffixes: str) -> None:
    """Refuse a path that cannot be written, or could be the user's data, before the long work."""
    if path is None:
        return
    if not path.parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"{path} must end in {' or '.join(suffixes)}.")
    if path.exists() and path.suffix.lower() not in (".html", ".htm", ".png", ".svg", ".pdf"):
        raise ValueError(f"{path} already exists. Choose another name, or delete it first.")


def parse_question(
    top: int | None, threshold: float | None, control: str | None, eps: float | None
) -> Any:
    """The question that the options ask; None for the best."""
    from theory.questions.options import from_options

    return from_options(eps, top=top, threshold=threshold, control=control)


def parse_costs(text: str | None) -> float | list[float] | None:
    """One number, or several with commas between."""
    try:
        costs = [float(part) for part in text.split(",")] if text is not None else []
    except ValueError:
        raise ValueError(
            f"--costs takes a number for each setting, such as 1,4, not {text!r}. For a column of "
            "the table, give --cost."
        ) from None
    return costs[0] if len(costs) == 1 else costs or None


def parse_algorithm(text: str, **shared: Any) -> Any:
    """Build an algorithm from its name or call. Settings left out come from the other options."""
    from linbai.algorithms import catalogue

    name, _, arguments = text.partition("(")
    kind = catalogue.named(name.strip())
    try:
        call: Any = ast.parse(f"f({arguments or ')'}", mode="eval").body
        positional = [ast.literal_eval(argument) for argument in call.args]
        settings = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, AttributeError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"The algorithm {text!r} cannot be read. {ALGORITHM_HELP}") from None
    return catalogue.build(kind, positional, settings, **shared)
