"""The command line. Commands import the library only when they run, so that help is instant."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import typer

import linbai
from linbai.cli import analysis, design, live, papers, planning, research

_OBJECTS_PER_COLLECTION = 200_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    analysis.analyze,
    planning.plan,
    planning.complexity,
    design.design,
    papers.verify,
    papers.check,
    research.simulate,
    papers.reproduce,
    live.start,
    live.next_batch,
    live.record,
    live.exclude,
    live.status,
):
    app.command(command.__name__.removesuffix("_batch"))(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"linbai {linbai.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find the best setting of an experiment with few runs.

    Try: linbai plan --example stackloss
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input gets one message and exit status 2; a failure of ours, status 3."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # Greek letters on an old console
    with warnings.catch_warnings():
        warnings.showwarning = partial(_show_warning, set())
        try:
            # Or on Windows a formula's ~ and * would be taken for a folder and a wildcard.
            app(arguments, prog_name="linbai", windows_expand_args=False)
        except Exception as error:
            ours = isinstance(error, linbai.NumericalError)
            if not (ours or isinstance(error, ValueError | OSError | linbai.CertificationError)):
                raise
            typer.echo(f"Error: {error}", err=True)
            sys.exit(3 if ours else 2)


def run() -> None:
    """`main`, as a whole process.

    Imports make many objects and no garbage, so collecting less often saves a tenth of a command's
    time. What is left at the end need not be collected at all.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # we use one, so no others need start
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        main()
    finally:
        gc.freeze()


def _show_warning(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    """Each once, though a study's come again from whatever uses it."""
    from linbai.support.text import paragraph

    if str(message) not in shown:
        shown.add(str(message))
        typer.echo(paragraph(str(message), "Warning: "), err=True)
