"""The fitted effects, as a page shows them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pandas as pd

from linbai.reporting.analysis_plots import draw_effects, fits_across
from linbai.reporting.html import image
from linbai.support.text import listed

_MOST_FACTORS = 12


class EffectsPicture(NamedTuple):
    """An image's source, and a note on what it leaves out. Either may be empty."""

    source: str = ""
    note: str = ""


def effects_picture(
    effects: pd.DataFrame, factors: Sequence[str], outcome: str, goal: str
) -> EffectsPicture:
    """A panel for each of the factors that matter most."""
    spread = effects.groupby("factor", sort=False)["mean"].agg(lambda at: at.max() - at.min())
    shown = list(spread.index[spread.index.isin(spread.nlargest(_MOST_FACTORS).index)])
    hidden = [name for name in factors if name not in shown]
    note = f"Not shown, as smaller or not estimable alone: {listed(hidden)}." if hidden else ""
    if not shown:
        return EffectsPicture(note=note)
    is_small = all(fits_across(effects, name) for name in shown)
    panels = (partial(draw_effects, effects, factor, outcome, goal) for factor in shown)
    height, columns = (2.6, 3) if is_small else (4.4, 2)
    return EffectsPicture(image(*panels, height=height, columns=columns), note)
