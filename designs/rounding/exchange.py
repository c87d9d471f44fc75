"""Improve a small integer allocation by moving one run at a time."""

import numpy as np

from designs.checks import Floats, Ints
from designs.linalg import inverse_root, largest, squared_norms
from designs.program import Program
from designs.whitening import leaves_span, span_of

_CANDIDATES = 300
_SOURCES = 50  # per sweep
_SHORTLIST = 30
_WATCHED_DIRECTIONS = 400
_WORK_LIMIT = 3e7  # variances looked at; a count and not a clock, so that results repeat
_MAX_SWEEPS = 12


def improve_by_exchanges(program: Program, counts: Ints, weights: Floats) -> Ints:
    """The best allocation met while lowering a soft maximum of the variances.

    The hard maximum stalls, since one move rarely helps all of the worst directions at once.
    The span of the support never changes, so every direction stays estimable.
    """
    span = span_of(program.arms[counts > 0])
    inside = np.flatnonzero(~leaves_span(program.arms, span))
    pool = np.union1d(inside[largest(weights[inside], _CANDIDATES)], np.flatnonzero(counts))
    points, runs = program.arms[pool] @ span, counts[pool].astype(float)

    best_value, best_runs = np.inf, runs
    work, squarings = 0, 2
    for sweep in range(_MAX_SWEEPS + 1):
        root = inverse_root(points, runs)
        ids, variances = program.directions.worst(span @ root, _WATCHED_DIRECTIONS)
        if variances.max() < best_value:
            best_value, best_runs = variances.max(), runs.copy()
        if sweep == _MAX_SWEEPS or squarings > 5 or work > _WORK_LIMIT:
            break
        watched = program.directions.take(ids) @ span / np.sqrt(variances.max())
        moved = False
        # The runs that do least for the worst directions are offered first.
        use = (points @ root @ (watched @ root).T) ** 2 @ (variances / variances.max()) ** 3
        for source in [arm for arm in np.argsort(use).tolist() if runs[arm]][:_SOURCES]:
            work += (len(pool) + len(ids)) * (_SHORTLIST + len(span))
            if work > _WORK_LIMIT:
                break
            sink = _best_move(points @ root, watched @ root, source, squarings)
            if sink != source:
                runs[source] -= 1
                runs[sink] += 1
                root, moved = inverse_root(points, runs), True
        squarings += not moved or sweep % 3 == 2

    improved = np.zeros_like(counts)
    improved[pool] = best_runs
    return improved


def _best_move(arms: Floats, directions: Floats, source: int, squarings: int) -> int:
    """Where a run of ``source`` does most good, in coordinates where the information is I."""
    leverage, overlap = squared_norms(arms), arms @ arms[source]
    stays = 1 - leverage[source]
    determinant = (1 + leverage) * stays + overlap**2  # the ratio of det V after to before
    possible = np.flatnonzero(determinant > 1e-8)
    if len(possible) > _SHORTLIST:  # judge the rest by the slope of the soft maximum alone
        moment = (directions.T * squared_norms(directions) ** (2**squarings - 1)) @ directions
        gain, cross = np.einsum("ij,ij->i", arms @ moment, arms), arms @ (moment @ arms[source])
        slope = (1 + leverage) * gain[source] - stays * gain - 2 * overlap * cross
        possible = possible[largest(-slope[possible] / determinant[possible], _SHORTLIST)]
    gained, lost = arms[possible] @ directions.T, directions @ arms[source]
    # Woodbury's identity for adding one arm and removing another.
    change = np.outer(1 + leverage[possible], lost**2)
    change -= gained * (stays * gained + 2 * np.outer(overlap[possible], lost))
    variances = squared_norms(directions) + change / determinant[possible, None]
    np.minimum(variances, 1e6, out=variances)
    for _ in range(squarings):
        variances *= variances
    cost = variances.sum(axis=1)
    staying = np.sum(squared_norms(directions) ** 2**squarings)
    return int(possible[cost.argmin()]) if cost.min() < staying * (1 - 1e-9) else source
