"""Simultaneous intervals in which each comparison has degrees of freedom of its own."""

import numpy as np
from scipy import special

from designs import Floats, Ints
from linbai.inference.critical import MOST_DRAWS
from linbai.inference.fixed_intervals import FixedIntervals
from linbai.models import covers, standardise
from linbai.models.leads import Contrasts
from linbai.models.mixed.model import MixedEstimates

_NO_ERROR = 1e9  # degrees of freedom
_DRAW_ENTRIES, _TAIL_DRAWS = 500_000, 400  # draws × points, and the least for draws × δ


class SatterthwaiteIntervals(FixedIntervals):
    """The joint critical value is found at the most degrees of freedom that any comparison has.

    A comparison with fewer gets the t quantile that has the same tail at its own.
    """

    def __init__(self, found: MixedEstimates, delta: float, seed: int, *, relative: bool) -> None:
        super().__init__(found, delta, seed)
        self._strata = found.strata
        dfs = self._strata.dfs(found.shares(relative=relative))
        self._df = float(f"{dfs[dfs < _NO_ERROR].max(initial=1):.6g}")

    def _at_rows(self, value: float, rows: Floats) -> Floats:
        points = standardise(self._fit, rows)[0] * covers(self._fit, rows)[:, None]
        return self._matched(value, self._strata.dfs(self._strata.shares(points)))

    def _at_leads(self, value: float | Floats, contrasts: Contrasts, block: Ints) -> Floats:
        shares = self._strata.shares_between(contrasts.points[block], contrasts.points)
        return self._matched(value, self._strata.dfs(shares))

    def _most_draws(self, points: int) -> int:
        """Fewer for many targets, since no two tables share these values."""
        return min(max(_DRAW_ENTRIES // points, int(_TAIL_DRAWS / self._delta)), MOST_DRAWS)

    def _matched(self, value: float | Floats, dfs: Floats) -> Floats:
        # Few distinct values, since a t quantile is slow. Rounding down errs on the safe side.
        dfs = np.exp(np.floor(np.log(dfs) * 500 + 1e-6) / 500)
        pairs = np.stack(np.broadcast_arrays(value, dfs)).reshape(2, -1)
        distinct, which = np.unique(pairs[0] + 1j * pairs[1], return_inverse=True)
        found = -special.stdtrit(distinct.imag, special.stdtr(self._df, -distinct.real))
        return np.maximum(found[which].reshape(dfs.shape), value)
