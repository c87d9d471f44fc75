"""A search's progress bar, in calls or in money."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from linbai.support.text import amount

_LINES = 10  # in a log, over a whole budget


@contextmanager
def meter(total: float | None, *, has_costs: bool, show: bool) -> Iterator[Callable[[float], None]]:
    """The function to tell what is spent so far. A log gets a line now and then, and no bar."""
    console, next_line = Console(stderr=True), 0.0

    def words(spent: float) -> str:
        done = amount(float(f"{spent:.4g}") if has_costs else spent)
        return (
            f"{done}{f' of {amount(total)}' if total else ''} {'spent' if has_costs else 'calls'}"
        )

    def log(spent: float) -> None:
        nonlocal next_line
        if show and spent and spent >= next_line:
            console.print(f"Searching: {words(spent)}", markup=False, highlight=False)
            next_line = min(spent + total / _LINES, max(total, spent)) if total else 2 * spent

    if not (show and (console.is_terminal or console.is_jupyter)):
        yield log
        return
    columns = "Searching", BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda spent: bar.update(task, completed=spent, description=words(spent))
