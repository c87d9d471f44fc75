"""The weights that a design may use: costs·w = 1, 0 ≤ w ≤ caps and A w ≤ b.

Everything here works on shares of the spending, v = costs∘w, which lie in the simplex. A constraint
is then (Aᵢ/costs − bᵢ)·v ≤ 0, and is held in that form.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy import sparse

from designs.checks import Floats
from designs.errors import CertificationError

Mask = NDArray[np.bool_]

SLACK = 1e-11  # by which a share may miss a constraint whose largest coefficient is 1
_CANCELLED = 1e-14  # a difference this small beside its terms is rounding error
_TYPED = 1e-6  # the relative error of weights that were copied by hand
_MOST_PROJECTIONS = 8
_MOST_NAMED = 6
_HIGHS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


class Interior(NamedTuple):
    """Allowed shares that leave room in every inequality that can have any."""

    shares: Floats
    full: Mask  # arms that are always at their caps
    tight: Mask  # constraints that always hold with equality

    @property
    def movable(self) -> Mask:
        """The arms whose shares are not pinned to zero or to their caps."""
        return (self.shares > 0) & ~self.full


class Prices(NamedTuple):
    """Proof that no allowed shares have an average score above ``most``."""

    most: float
    of_rows: Floats
    level: float  # the score, after paying for the rows, of the last arm worth using
    profits: Floats  # each arm's score, less the prices and the level


@dataclass(frozen=True, eq=False)
class Region:
    """Costs, caps and constraints as the user gave them, with a name for each constraint."""

    costs: Floats
    weight_caps: Floats  # inf for none
    matrix: Floats
    limits: Floats
    names: Sequence[str]
    is_priced: bool  # whether costs were given, so that whole runs may leave some budget unspent

    @classmethod
    def simplex(cls, n_arms: int) -> "Region":
        """Any weights that sum to 1."""
        none = np.zeros((0, n_arms))
        return cls(np.ones(n_arms), np.full(n_arms, np.inf), none, np.zeros(0), (), False)

    @cached_property
    def caps(self) -> Floats:
        """The largest share of each arm."""
        return np.minimum(self.weight_caps * self.costs, 1.0)

    @cached_property
    def row_scale(self) -> Floats:
        """What each constraint was divided by in `rows`."""
        size = np.abs(self._unscaled_rows).max(axis=1)
        return np.where(size > 0, size, 1.0)

    @cached_property
    def rows(self) -> Floats:
        """The constraints as ``rows @ shares <= 0``."""
        return self._unscaled_rows / self.row_scale[:, None]

    @cached_property
    def _unscaled_rows(self) -> Floats:
        rows = self.matrix / self.costs - self.limits[:, None]
        return np.where(np.abs(rows) <= _CANCELLED * np.abs(self.limits)[:, None], 0.0, rows)

    @property
    def is_simplex(self) -> bool:
        """Whether any shares are allowed."""
        return not len(self.limits) and self.caps.min() == 1

    @cached_property
    def interior(self) -> Interior:
        """A point of the relative interior, or a ValueError that says why there is none."""
        caps, total = self.caps, self.caps.sum()
        if total < 1 - SLACK:
            spent = "of the budget" if self.is_priced else "of the runs"
            raise ValueError(
                f"The caps are infeasible: with every arm at its cap, only {total:.6g} {spent} is "
                "used. A cap is the most weight on an arm, so raise the caps or allow more arms."
            )
        even, is_pinned = caps / total, total <= 1 + SLACK
        room = -self.rows @ even
        if (room > (-SLACK if is_pinned else 1e-4)).all():
            return Interior(even, (caps > 0) & is_pinned, room <= SLACK)
        return self._interior_by_linear_program()

    def best(self, scores: Floats) -> tuple[Floats, Prices]:
        """Allowed shares with the highest average score, and the proof of that."""
        of_rows, shares = np.zeros(len(self.limits)), None
        if len(self.limits):
            unit = np.abs(scores) @ self.interior.shares or 1.0
            bounds = np.c_[np.zeros(len(scores)), self.caps]
            found = _solved(
                -scores / unit, self.rows, np.ones((1, len(scores))), 1.0, bounds, presolve=False
            )
            of_rows, shares = np.maximum(-found.ineqlin.marginals, 0) * unit, found.x
        net = scores - of_rows @ self.rows
        filled, level = fill(net, self.caps, 1.0)
        prices = Prices(float(net @ filled), of_rows, level, net - level)
        return filled if shares is None else shares, prices

    def doubt(self, shares: Floats, prices: Prices) -> float:
        """How much score these shares may owe to rounding, or to breaking the limits by a hair."""
        terms = (np.abs(self.matrix) / self.costs @ shares + np.abs(self.limits)) / self.row_scale
        missed = np.maximum(self.rows @ shares, 0) + _CANCELLED * terms
        return float(prices.of_rows @ missed + abs(prices.level * (shares.sum() - 1)))

    def settled(self, shares: Floats) -> Floats | None:
        """Nearly allowed shares, moved in proportion to their room until they are allowed."""
        held = self.interior.tight
        for _ in range(_MOST_PROJECTIONS):
            shares = np.clip(shares, 0, self.caps)
            excess = self.rows @ shares
            if max(abs(shares.sum() - 1), excess.max(initial=0)) <= SLACK / 100:
                return shares
            held = held | (excess > 0)
            rows = np.vstack([np.ones(len(shares)), self.rows[held]])
            missed = np.r_[shares.sum() - 1, excess[held]]
            # An arm at its cap may still come down, so it keeps a little room.
            room = np.sqrt(np.minimum(shares, self.caps - shares + np.abs(missed).max()))
            shares = shares - room * np.linalg.lstsq(rows * room, missed, rcond=1e-10)[0]
        shares = np.clip(shares, 0, self.caps)
        excess = max(abs(shares.sum() - 1), (self.rows @ shares).max(initial=0))
        return shares if excess <= SLACK else None

    def broken_by(self, runs: Floats) -> str:
        """The limit that these runs or weights break, as a phrase; empty if there is none."""
        spent = self.costs @ runs
        # Whole runs may come from a budget that they could not quite use up.
        unspent = self.costs.max() if self.is_priced and not (runs % 1).any() else 0.0
        if (over := runs > (1 + _TYPED) * (spent + unspent) * self.weight_caps).any():
            return f"the caps on {over.sum():,} of the arms"
        excess = self.matrix @ runs - spent * self.limits - unspent * np.maximum(self.limits, 0)
        broken = np.flatnonzero(excess > _TYPED * spent * self.row_scale)
        return self.names[broken[0]] if broken.size else ""

    def _interior_by_linear_program(self) -> Interior:
        """Without the sum to 1 the region is a cone, so any slack that can be positive can be 1.

        The unknowns are each share up to 1, the rest of it, the rows' slacks, the caps' slacks, and
        the sum of the shares.
        """
        (m, n), capped = self.rows.shape, np.flatnonzero(self.caps < 1)
        picks, rows = sparse.eye_array(n, format="csr")[capped], sparse.csr_array(self.rows)
        slacks = m + len(capped)
        of_shares = sparse.vstack([rows, picks])
        of_sum = sparse.csr_array(np.r_[np.zeros(m), -self.caps[capped]][:, None])
        below = sparse.hstack([of_shares, of_shares, sparse.eye_array(slacks), of_sum])
        counted = np.r_[np.ones(n), np.zeros(n), np.ones(slacks), 0]
        bounds = np.c_[np.zeros(len(counted)), np.where(counted > 0, 1, np.inf)]
        total = np.r_[np.ones(2 * n), np.zeros(slacks), -1][None]
        found = _solved(-counted, below, total, 0.0, bounds, presolve=True).x
        if found[-1] < 0.5:
            raise ValueError(self._why_infeasible())
        is_open, has_room = found[:n] > 0.5, found[2 * n : -1] > 0.5
        full = np.zeros(n, dtype=bool)
        full[capped] = ~has_room[m:] & is_open[capped]
        shares = np.where(full, self.caps, (found[:n] + found[n : 2 * n]) * is_open / found[-1])
        return Interior(shares, full, ~has_room[:m])

    def _why_infeasible(self) -> str:
        """The constraints with a price in the least possible violation contradict each other."""
        m, n = self.rows.shape

        def least_violation(caps: Floats) -> Any:
            bounds = np.c_[np.zeros(n + 1), np.r_[caps, np.inf]]
            below, total = np.c_[self.rows, -np.ones(m)], np.r_[np.ones(n), 0][None]
            return _solved(np.eye(1, n + 1, n)[0], below, total, 1.0, bounds, presolve=False)

        found = least_violation(np.ones(n))
        if needs_caps := found.fun <= SLACK:
            found = least_violation(self.caps)
        is_priced = found.ineqlin.marginals < -1e-9
        guilty = [self.names[row] for row in np.flatnonzero(is_priced).tolist()]
        guilty = list(dict.fromkeys(guilty or self.names))
        listed = " and ".join(guilty[:_MOST_NAMED] + (["others"] if guilty[_MOST_NAMED:] else []))
        weights = "weights whose cost is 1" if self.is_priced else "weights that sum to 1"
        within = " within the caps" if needs_caps else ""
        what, remedy = (f"{listed} together", "one of them") if len(guilty) > 1 else (listed, "it")
        return (
            f"The constraints are infeasible: no {weights}{within} meet {what}. Loosen or remove "
            f"{remedy}."
        )


def fill(scores: Floats, caps: Floats, total: float) -> tuple[Floats, float]:
    """``total`` given to the highest scores, each up to its cap; and the last score used.

    Examples
    --------
    >>> fill(np.array([1.0, 3.0, 2.0]), np.full(3, 0.75), 1.0)
    (array([0.  , 0.75, 0.25]), 2.0)
    """
    shares, top = np.zeros(len(scores)), scores.argmax()
    if caps[top] >= total:
        shares[top] = total
        return shares, float(scores[top])
    order = np.argsort(-scores, kind="stable")
    shares[order] = np.clip(total - (np.cumsum(caps[order]) - caps[order]), 0, caps[order])
    return shares, float(scores[shares > 0].min())


def _solved(
    objective: Floats, below: Any, total: Floats, equals: float, bounds: Floats, *, presolve: bool
) -> Any:
    """Minimise subject to ``below @ x <= 0`` and ``total @ x == equals``."""
    program = objective, below, np.zeros(below.shape[0]), total, [equals], bounds
    # The simplex method may stall at so fine a tolerance, where many scores all but tie.
    for method in ("highs", "highs-ipm"):
        found = scipy.optimize.linprog(
            *program, method=method, options=_HIGHS | {"presolve": presolve}
        )
        if found.success:
            return found
    raise CertificationError(
        f"The linear program over the allowed weights failed ({found.message}). Check for "
        "constraints that all but contradict each other, or coefficients of very unlike sizes."
    )
