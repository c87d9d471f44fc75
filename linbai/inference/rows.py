"""From observations to the rows of weighted least squares."""

import numpy as np

from designs import Floats, Information, Ints
from linbai.protocol import Observation
from linbai.protocol.messages import EarlierRuns
from theory.features import StandardFeatures
from theory.problem import Problem
from theory.tangent import offset_row

_PIN = 1e6  # the weight of a known offset, over that of all the data
_REAL_DIRECTION = 1e-9  # of the rows' size; less is what rounding leaves of a direction they lack


def weighted_rows(
    problem: Problem,
    observation: Observation,
    d: int | None = None,
    *,
    features: StandardFeatures | None = None,
) -> tuple[Floats, Floats, Floats]:
    """The rows observed, what each is worth in runs, and its weighted sum of rewards.

    The effects of any blocks are projected out. The rows are in the user's first ``d`` features,
    or else in these standard ``features``.
    """
    seen = observation.counts > 0
    arms, counts, sums = observation.indices[seen], observation.counts[seen], observation.sums[seen]
    rows = (features.arms if features else problem.arms)[arms, :d]
    worth = problem.outcome_model.at(arms).precision(sums / counts, unit=problem.noise_unit)
    weights, totals = counts * worth, sums * worth
    if observation.blocks is not None:
        blocks = observation.blocks[seen]
        totals = within_blocks((sums / counts)[:, None], weights, blocks)[:, 0] * weights
        rows = within_blocks(rows, weights, blocks)

    extra = []
    if (earlier := observation._earlier) and len(earlier.rows):
        extra.append((earlier.rows, np.ones(len(earlier.rows)), earlier.rewards))
    if problem._pinned:
        row, weight = offset_row(problem), np.array([_PIN * (1 + weights.sum())])
        extra.append((row, weight, weight * row[0, -1]))
    for more, their_weights, their_totals in extra:
        rows = np.vstack([rows, features.convert(more) if features else more[:, :d]])
        weights, totals = np.r_[weights, their_weights], np.r_[totals, their_totals]
    return rows, weights, totals


def within_blocks(values: Floats, weights: Floats, blocks: Ints) -> Floats:
    """Each row less its block's weighted average. A row in block −1 stays as it is."""
    inside, centred = blocks >= 0, values.copy()
    _, first, block = np.unique(blocks[inside], return_index=True, return_inverse=True)
    # From the block's first row, so that a column which is constant there comes out exactly 0.
    shifted = values[inside] - values[inside][first][block]
    sums = np.zeros((len(first), values.shape[1]))
    np.add.at(sums, block, shifted * weights[inside, None])
    centred[inside] = shifted - (sums / np.bincount(block, weights[inside])[:, None])[block]
    return centred


def within_reach(earlier: EarlierRuns, arms: Floats) -> EarlierRuns:
    """What the runs say of all that these arms can measure. Other effects go, like blocks'."""
    rows, both = earlier.rows, np.column_stack([earlier.rows, earlier.rewards])
    span = Information.of(arms, np.ones(len(arms)))
    if not span.covers(rows).all():
        blind = span.blind_directions()
        sizes = np.linalg.norm(np.abs(rows) @ np.abs(blind), axis=0)
        axes, singular, _ = np.linalg.svd(
            rows @ blind / (sizes + (sizes == 0)), full_matrices=False
        )
        axes, size = axes[:, singular > _REAL_DIRECTION], np.abs(both).max(axis=0)
        both -= axes @ (axes.T @ both)
        both[:, np.abs(both).max(axis=0) < _REAL_DIRECTION * size] = 0
    if len(both) > (dim := arms.shape[1]):
        both = np.asarray(np.linalg.qr(both, mode="r"))[:dim]
    return EarlierRuns(both[:, :-1], both[:, -1], earlier.runs)
