"""Values for the factors that a formula leaves out."""

import numpy as np

from designs import Ints
from linbai.exact.layout import Layout
from linbai.exact.space import Space

_TRIES = 200
_RANGE_LEVELS = 3


def spread_left_out(space: Space, layout: Layout, places: Ints, rng: np.random.Generator) -> Ints:
    """Each takes its levels about equally often, in the allowed order that overlaps least with the
    model and the blocks. A range takes its ends and its middle.
    """
    known = np.c_[space.rows(places), layout.blocks[:, None] == np.arange(len(layout.sizes))]
    for at in np.flatnonzero(~space.is_modelled).tolist():
        factor = space.region.factors[at]
        units = layout.blocks if layout.is_hard[at] else np.arange(layout.runs)
        levels = factor.spread(_RANGE_LEVELS if factor.is_range else len(factor))
        levels = levels[
            np.linspace(0, len(levels) - 1, min(len(levels), units[-1] + 1)).round().astype(int)
        ]
        axes, sizes, _ = np.linalg.svd(known, full_matrices=False)
        axes, best, least = axes[:, sizes > 1e-9 * sizes[0]], places, np.inf
        for _ in range(max(1, min(_TRIES, 10**8 // (known.size * len(levels))))):
            tried = places.copy()
            tried[:, at] = rng.permutation(np.resize(levels, units[-1] + 1))[units]
            is_barred = np.isin(units, units[~space.region.allows(tried)])
            tried[is_barred] = places[is_barred]
            marks = (tried[:, at, None] == levels) - 1 / len(levels)
            # Uneven use of the levels counts first.
            overlap = np.sum(marks.sum(axis=0) ** 2) + np.sum((axes.T @ marks) ** 2)
            if overlap < least:
                best, least = tried, overlap
        places = best
        known = np.c_[known, places[:, at, None] == levels]
    return places
