"""The conditions under which every entry point computes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from traceback import walk_tb
from typing import Any, TypeVar

from numpy.linalg import LinAlgError

from designs.errors import NumericalError
from designs.threads import one_thread

T = TypeVar("T")

_OURS = ("designs", "theory", "linbai")
_USERS = "It was raised in your own code:"


@contextmanager
def numerics() -> Iterator[None]:
    """Keep to one BLAS thread, and own up to a failure of linear algebra.

    NumPy's LinAlgError is a ValueError, which everywhere else in linbai means bad input.
    """
    try:
        with one_thread():
            yield
    except LinAlgError as error:
        if any(note.startswith(_USERS) for note in getattr(error, "__notes__", ())):
            raise
        raise NumericalError(
            f"A numerical routine failed inside linbai ({error}). This is our fault, and not a "
            "mistake in your input. Please report it, with the input that caused it."
        ) from error


def disown(error: LinAlgError, culprit: str) -> None:
    """Let a failure caught around a user's code pass `numerics`, unless it arose in ours."""
    _, *beneath = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    if not any(module.partition(".")[0] in _OURS for module in beneath):
        error.add_note(f"{_USERS} {culprit}.")


def call_users(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that a user gave, whose own failures are not ours."""
    try:
        return function(*arguments)
    except LinAlgError as error:
        disown(error, getattr(function, "__qualname__", repr(function)))
        raise
