"""Progress bars, on standard error and only when asked for."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def tracked(steps: Iterable[T], description: str, total: int, show: bool) -> Iterator[T]:
    """``steps``, with a bar that vanishes at the end. A log or a pipe gets one line instead."""
    console = Console(stderr=True)
    if show and (console.is_terminal or console.is_jupyter):
        yield from track(steps, description, total=total, console=console, transient=True)
        return
    if show:
        console.print(f"{description}...", markup=False, highlight=False)
    yield from steps
