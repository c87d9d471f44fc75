"""Which algorithm a search uses."""

import numpy as np

from designs import as_count, as_positive
from linbai.algorithms import Hierarchical, TrackConfidence
from linbai.algorithms.frugal import most_runs
from linbai.algorithms.ours.paired_race import PairedRace
from linbai.algorithms.ours.pooled_search import PooledSearch
from linbai.protocol import Algorithm
from linbai.protocol.driver import ROUNDING
from linbai.studies.study import Study
from linbai.support.checks import checked_confidence
from theory import Best, Question

_COLD_START = 150  # runs, up to which Hierarchical's fits are quick
_LEAST_RUNS = 3


def checked_budget(budget: float | None, study: Study) -> float | None:
    """In calls or, with costs, in money."""
    if budget is None:
        return None
    if study.costs is None:
        return as_count("budget", budget, least=2)
    least = float(np.sort(study.costs)[:2].sum())
    if as_positive("budget", budget) * (1 + ROUNDING) < least:
        raise ValueError(
            f"With cost, the budget is what may be spent, and {budget:g} is too little to compare "
            f"two settings. The cheapest two cost {least:g}."
        )
    return float(budget)


def for_a_confidence(confidence: float, question: Question, items: int | None) -> Algorithm:
    """One that stops when it is sure."""
    delta = round(1 - checked_confidence(confidence), 15)
    if items:
        return PairedRace(delta, items=items, question=question)
    return TrackConfidence(delta, question=question)


def for_a_budget(budget: float, study: Study, question: Question, items: int | None) -> Algorithm:
    """`Hierarchical` where there are far more settings than calls, and no formula was chosen."""
    most, usual, spend = int(budget), budget, None
    if (costs := study.costs) is not None:
        most = most_runs(budget, costs)
        usual, spend = budget / costs.mean(), budget
    is_plain = isinstance(question, Best) and not (items or study.problem.family)
    is_cold = usual >= _LEAST_RUNS and most <= min(_COLD_START, study.problem.n_arms / 2)
    if is_plain and is_cold and study.formula.split() in (["~", "."], ["~."]):
        return Hierarchical(most, spend=spend)
    return PooledSearch(most, spend=spend, question=question, items=items)
