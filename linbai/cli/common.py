"""Parsing and printing that several commands share."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer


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


def refuse_unused(where: str, **given: object) -> None:
    """Refuse the first of these flags that was given, since it would be ignored ``where``."""
    for name, value in given.items():
        if value:
            raise ValueError(f"--{name.replace('_', '-')} has no effect {where}. Leave it out.")


def parse_costs(text: str | None) -> float | list[float] | None:
    """One number, or several with commas between."""
    refusal = (
        "--costs takes a number for each setting, such as 1,4, not {!r}. For a column of the "
        "table, give --cost."
    )
    costs = [] if text is None else parse_numbers(text, refusal)
    return costs[0] if len(costs) == 1 else costs or None


def parse_numbers(text: str, refusal: str) -> list[float]:
    """Numbers with commas between. ``refusal`` has a place for the text."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(refusal.format(text)) from None


def parse_layout(
    block_size: str | None, groups: list[str] | None, group_costs: list[str] | None
) -> dict[str, Any]:
    """A plan's arguments of these names."""
    is_number = block_size is not None and block_size.strip().lstrip("+-").isdecimal()
    return {
        "block_size": int(block_size or 0) if is_number else block_size,
        "groups": _by_column("--groups", groups),
        "group_costs": _by_column("--group-costs", group_costs),
    }


def _by_column(flag: str, given: list[str] | None) -> dict[str, float] | None:
    found = {}
    for pair in (pair for text in given or () for pair in text.split(",")):
        name, _, value = pair.rpartition("=")
        with suppress(ValueError):
            found[name.strip()] = int(value) if value.strip().isdecimal() else float(value)
        if not name.strip() or name.strip() not in found:
            raise ValueError(f"{flag} takes a column and a number, as in site=8, not {pair!r}.")
    return found or None
