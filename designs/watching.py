"""Let a search see, and stand in for, the results that a user's function asks the library for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

#: Takes a call, ready to be made, and returns its result or a stand-in.
Watcher = Callable[[partial], Any]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)
_is_hurried: ContextVar[bool] = ContextVar("is_hurried", default=False)


def watchable(function: Callable[P, T]) -> Callable[P, T]:
    """Send calls through the current watcher, who does not see the calls inside them."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        if (watcher := _watcher.get()) is None:
            return function(*arguments, **options)
        with watched_by(None, in_a_hurry=is_hurried()):
            return watcher(partial(function, *arguments, **options))

    return call


@contextmanager
def watched_by(watcher: Watcher | None, *, in_a_hurry: bool = False) -> Iterator[None]:
    """``in_a_hurry`` makes "auto" try the Newton engine first, for a search of many programs."""
    tokens = _watcher.set(watcher), _is_hurried.set(in_a_hurry)
    try:
        yield
    finally:
        _watcher.reset(tokens[0])
        _is_hurried.reset(tokens[1])


def is_hurried() -> bool:
    """See `watched_by`."""
    return _is_hurried.get()
