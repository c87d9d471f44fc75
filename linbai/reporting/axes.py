"""What every plot does to its axes."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from linbai.support.names import Math
from linbai.support.text import number

MARKERS = "os^vDPX*<>"


def axes_or_new(ax: Axes | None) -> Axes:
    """``ax``, or the axes of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return ax


def finish(ax: Axes, lines: list[Any], labels: Iterable[str], *, log: str) -> Axes:
    """Add the legend, and make the axes named in ``log`` logarithmic."""
    for name, axis, set_scale in (("x", ax.xaxis, ax.set_xscale), ("y", ax.yaxis, ax.set_yscale)):
        if name in log and max(axis.get_data_interval()) > 0:
            set_scale("log")
            low, high = axis.get_view_interval()
            if high < 300 * low:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(
                FuncFormatter(lambda value, _: number(value) if value < 1e9 else f"{value:.0e}")
            )
            axis.set_minor_formatter(NullFormatter())
    if lines:
        legend = ax.legend(lines, ["line"] * len(lines), edgecolor="none", fontsize="small")
        for entry, label in zip(legend.get_texts(), labels, strict=True):
            entry.set_text(literal(label))  # set afterwards, or a leading underscore would hide it
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(label: object, most: int = 110) -> str:
    """Keep Matplotlib from reading a label as mathematics, unless it is `Math`."""
    if isinstance(label, Math):
        return "$".join(label.parts)
    shown = str(label) if len(str(label)) <= most else str(label)[: most - 3] + "..."
    return shown.replace("$", r"\$")
