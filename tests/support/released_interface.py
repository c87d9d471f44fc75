"""What a release offers: its names, arguments, flags and JSON keys."""

import contextlib
import inspect
import io
import json

import pandas as pd
import typer

import linbai as lb
from linbai.cli import app, main


def printed(*arguments):
    """What a command prints as JSON."""
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        main([str(argument) for argument in arguments])
    return json.loads(out.getvalue())


def interface(folder):
    """Every public name, argument, flag and JSON key, one to a line."""
    found = set()

    def add(path, member):
        found.add(path)
        with contextlib.suppress(TypeError, ValueError):
            for at, argument in enumerate(inspect.signature(member).parameters.values()):
                place = "" if argument.kind >= argument.KEYWORD_ONLY else f" at {at}"
                if not argument.name.startswith("_"):
                    found.add(f"{path}({argument.name}{place})")

    for name in lb.__all__:
        member = getattr(lb, name)
        members = {name: member}
        if inspect.ismodule(member):
            members = {f"{name}.{inner}": getattr(member, inner) for inner in member.__all__}
        for path, member in members.items():
            add(path, member)
            if inspect.isclass(member) and not issubclass(member, BaseException):
                for inner in dir(member):
                    if not inner.startswith("_"):
                        add(f"{path}.{inner}", getattr(member, inner))

    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            found.update(f"linbai {name} {flag}" for flag in option.opts + option.secondary_opts)

    def keys(path, value):
        for key, inner in value.items() if isinstance(value, dict) else ():
            found.add(f"{path}.{key}")
            keys(f"{path}.{key}", inner)
        for inner in value[:1] if isinstance(value, list) else ():
            keys(path, inner)

    journal, sheet, example = folder / "trial.jsonl", folder / "sheet.csv", ("--example", "soare")
    for arguments in [
        ("plan", "--example", "stackloss", "--no-estimates"),
        ("complexity", *example),
        ("design", *example, "--runs", 20),
        ("verify", "--claim", "eq21", "--examples", 1),
        ("simulate", *example, "--budget", 20, "--trials", 2),
        ("reproduce", "doubling", "--trials", 1, "--jobs", 1, "-o", folder),
        ("start", journal, *example, "--budget", 20),
        ("next", journal, "-o", sheet),
        ("record", journal, sheet),
        ("status", journal),
    ]:
        if arguments[0] == "record":
            pd.read_csv(sheet).assign(outcome=1).to_csv(sheet, index=False)
        keys(f"linbai {arguments[0]} --json ", printed(*arguments, "--json"))
    return sorted(found)
