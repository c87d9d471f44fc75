"""A study's origin as words of a command line, for results that say what to run next."""

import os
from typing import Any

import numpy as np


def command_words(table: Any, goal: str, **options: Any) -> tuple[str, ...]:
    """The arguments that read this study again; none if a table of it was never a file."""
    tables = [table, options["candidates"], options["targets"]]
    if not all(source is None or isinstance(source, str | os.PathLike) for source in tables):
        return ()
    if isinstance(options["noise_sd"], np.ndarray) or not isinstance(options["cost"], str | None):
        return ()  # no flag takes a list of numbers
    words = [as_argument(table), "--maximize" if goal == "max" else "--minimize"]
    for name, given in options.items():
        for value in given if isinstance(given, list) else [] if given is None else [given]:
            words += as_option(name, value)
    return tuple(words)


def as_argument(path: Any) -> str:
    """A path that cannot be taken for an option."""
    return os.path.join(".", path) if str(path).startswith("-") else str(path)


def as_option(name: str, value: object) -> list[str]:
    """A flag and its value, joined where the value could be taken for another flag."""
    flag = f"--{name.replace('_', '-')}"
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
