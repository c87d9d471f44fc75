"""Figures for files and pages, drawn without a display."""

import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from typing import IO, Any

import matplotlib
from matplotlib.figure import Figure

from linbai.support.storage import whole_or_nothing

Panel = Callable[..., Any]  # takes ax=


def save_figure(
    panels: Sequence[Panel],
    target: str | PathLike[str] | IO[bytes],
    *,
    size: tuple[float, float] = (6.4, 4.0),
    kind: str | None = None,
    columns: int = 2,
) -> None:
    """Draw panels side by side, ``columns`` to a row and each of this ``size`` in inches."""
    columns = min(columns, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    for position, panel in enumerate(panels, start=1):
        panel(ax=figure.add_subplot(rows, columns, position))
    _share_legend(figure)
    # In SVG, text is left to the viewer's fonts, which cover more scripts than Matplotlib's.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        if not isinstance(target, str | PathLike):
            figure.savefig(target, format=kind, dpi=110)
            return
        with whole_or_nothing(target) as draft:
            figure.savefig(draft, format=kind, dpi=110)


def titled(panel: Panel, title: str) -> Panel:
    """The panel with a title, which stays text."""
    return lambda ax: panel(ax=ax).set_title(title, parse_math=False)


def _share_legend(figure: Figure) -> None:
    """Where every panel has the same legend, keep one, beside the last panel and off the data."""
    legends = [legend for ax in figure.axes if (legend := ax.get_legend())]
    entries = {tuple(entry.get_text() for entry in legend.get_texts()) for legend in legends}
    if 1 < len(legends) == len(figure.axes) and len(entries) == 1:
        for legend in legends[:-1]:
            legend.remove()
        legends[-1].set_loc("upper left")
        legends[-1].set_bbox_to_anchor((1, 1))
