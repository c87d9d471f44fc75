"""Progress bars, on standard error and only when asked for."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def stages(description: str, total: int, show: bool) -> Iterator[Callable[[], None]]:
    """A bar that vanishes at the end, and the function that advances it. A log gets one line."""
    if not show:
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        console.print(f"{description}...", markup=False, highlight=False)
        yield lambda: None
        return
    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda: bar.advance(task)


def tracked(steps: Iterable[T], description: str, total: int, show: bool) -> Iterator[T]:
    """``steps``, advancing a bar after each."""
    with stages(description, total, show) as finished:
        for step in steps:
            yield step
            finished()
