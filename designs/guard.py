"""The conditions under which every entry point computes.

NumPy and SciPy each bring a thread pool, and the two fight over small matrices. One thread is
faster here, and it makes results the same in every process.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from traceback import walk_tb
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for it)
from numpy.linalg import LinAlgError
from threadpoolctl import ThreadpoolController

from designs.errors import NumericalError

T = TypeVar("T")

_OURS = ("designs", "theory", "linbai")
_USERS = "It was raised in your own code:"

_controller = ThreadpoolController()
_lock = threading.Lock()
_limit = ExitStack()
_callers = 0


@contextmanager
def numerics() -> Iterator[None]:
    """Keep to one BLAS thread, and own up to a failure of linear algebra.

    The last caller to leave restores the process-wide number of threads. NumPy's LinAlgError is a
    ValueError, which everywhere else in linbai means bad input.
    """
    global _callers
    with _lock:
        if _callers == 0:
            _limit.enter_context(_controller.limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    except LinAlgError as error:
        if any(note.startswith(_USERS) for note in getattr(error, "__notes__", ())):
            raise
        raise NumericalError(
            f"A numerical routine failed inside linbai ({error}). This is our fault, and not a "
            "mistake in your input. Please report it, with the input that caused it."
        ) from error
    finally:
        with _lock:
            _callers -= 1
            if _callers == 0:
                _limit.close()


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
