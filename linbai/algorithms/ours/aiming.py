"""Where a round of `PooledSearch` puts its runs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from designs import Floats, Ints, largest
from linbai.models.score_model import ScoreEstimates
from theory import Answer, Best, Question

_STEPS = 60  # groups of runs in a round
_WEIGHED = 300  # settings in a round, and margins
_DRAWS = 1000
_BOLDNESS = 0.8  # times the posterior's sds; a budget cannot settle every doubt, so it skips some
_SUREST = 0.9  # a chance of being best, past which the draws are widened to find the next rivals
_WIDENINGS = 60
_CAUTION = 1.5  # times a margin's variance, since the runs also guide later rounds


class _Comparisons(NamedTuple):
    """Rows over the settings weighed, and what a fall in each one's variance is worth."""

    rows: Floats
    worth: Callable[[Floats], Floats]


def aimed(
    found: ScoreEstimates,
    question: Question,
    answer: Answer,
    room: Ints,
    costs: Floats,
    amount: float,
    rng: np.random.Generator,
) -> Ints:
    """Runs for each arm, within its ``room``, that cost about ``amount``. Each group of them goes
    where it does most for its cost, given the groups before it.
    """
    means, sds = found.targets()
    arms, tiny = _in_doubt(means, sds, question, answer, room), 1e-14 * found.seen.unit**2
    joint = found.covariance(arms)
    if isinstance(question, Best):
        rows, worth = _among_contenders(means[arms], joint, rng)
    else:
        rows, worth = _of_margins(question, answer, means, sds, arms)
    links = rows @ joint
    doubts = np.maximum(np.einsum("ra,ra->r", links, rows), tiny)

    counts, costs, room = np.zeros_like(room), costs[arms], room[arms].copy()
    group, left = np.maximum(amount / _STEPS // costs, 1), amount
    while left > 0 and room.any():
        sizes = np.clip(np.minimum(group, np.ceil(left / costs)), 1, np.maximum(room, 1))
        spreads = np.maximum(joint.diagonal(), 0) + found.noise / sizes + tiny
        gains = worth(doubts) @ links**2 / (spreads * sizes * costs)
        at = int(np.where(room > 0, gains, -1).argmax())
        moves, falls = (own[:, at] / math.sqrt(spreads[at]) for own in (joint, links))
        joint, links = joint - np.outer(moves, moves), links - np.outer(falls, moves)
        doubts = np.maximum(doubts - falls**2, tiny)
        counts[arms[at]] += (size := int(sizes[at]))
        room[at], left = room[at] - size, left - size * costs[at]
    return counts


def _among_contenders(means: Floats, joint: Floats, rng: np.random.Generator) -> _Comparisons:
    """Each setting against the contenders' average, by its chance of being best. Against the
    leader alone, most runs would go to whichever was lucky first.
    """
    variances, axes = np.linalg.eigh(joint)
    errors = rng.normal(size=(_DRAWS, len(means))) @ (axes * np.sqrt(np.abs(variances))).T
    for width in _BOLDNESS * 1.5 ** np.arange(_WIDENINGS):
        chances = np.bincount((means + width * errors).argmax(axis=1), None, len(means)) / _DRAWS
        if chances.max() <= _SUREST:
            break
    kept = np.flatnonzero(chances)
    rows = np.eye(len(means))[kept] - chances
    return _Comparisons(rows, lambda doubts: chances[kept] / np.sqrt(doubts))


def _of_margins(
    question: Question, answer: Answer, means: Floats, sds: Floats, arms: Ints
) -> _Comparisons:
    """The answer's margins, each by what its variance adds to the expected loss."""
    columns = np.zeros((len(means), len(arms) + 1))  # so that a margin is a row, and its value
    columns[arms, np.arange(len(arms))], columns[:, -1] = 1, means
    ends, offsets = question.margins(columns, answer)
    is_whole = np.abs(ends[:, :-1]).sum(axis=1) == 1 + question.relative
    rows, values = ends[is_whole, :-1], (ends[:, -1] + offsets)[is_whole]
    kept = largest(-values / np.sqrt(np.abs(rows) @ sds[arms] ** 2 + 1e-300), _WEIGHED)

    def worth(doubts: Floats) -> Floats:
        logs = -0.5 * (values[kept] ** 2 / (_CAUTION * doubts) + np.log(doubts))
        return np.exp(logs - logs.max(initial=-np.inf))

    return _Comparisons(rows[kept], worth)


def _in_doubt(means: Floats, sds: Floats, question: Question, answer: Answer, room: Ints) -> Ints:
    """The settings worth weighing: those nearest the question's reference that can be run, and
    those of the answer or the control with which they are compared.
    """
    if len(means) <= _WEIGHED:
        return np.arange(len(means))
    reference = (question if question.is_analysable else Best()).reference(means)
    nearness = -np.abs(means - reference) / (sds + 1e-300)
    near = largest(np.where(room > 0, nearness, -np.inf), _WEIGHED)
    anchors = np.array(answer, dtype=np.int64)
    anchors = anchors[largest(nearness[anchors], _STEPS)]
    return np.union1d(near, np.r_[anchors, nearness.argmax()])
