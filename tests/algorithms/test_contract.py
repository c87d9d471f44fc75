import dataclasses

import numpy as np
import pytest
from lineup import BUILT_IN, Flawed

import linbai as lb
from linbai import algorithms as alg

EVERY = pytest.mark.parametrize("name", BUILT_IN)
PULL_THEIR_TARGETS = (
    "SelectValidate",
    "RobustGEMS",
    "ODLinBAI",
    "BayesGap",
    "GSE",
    "SequentialHalving",
    "TrackBudget-validation",
)


def test_the_lineup_is_complete():
    exported = {name for name in alg.__all__ if dataclasses.is_dataclass(getattr(alg, name))}
    assert exported == {type(algorithm).__name__ for algorithm in BUILT_IN.values()}


@pytest.mark.slow
@EVERY
def test_the_contract(name):
    lb.check_algorithm(BUILT_IN[name], horizon=300_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ("overspends", "past its budget"),
        ("worst", "easy instance"),
        ("first", "favours an index"),
        ("unit", "unit changes"),
        ("unseeded", "repeat under a seed"),
        ("silent", "without calling context.recommend"),
    ],
)
def test_the_contract_catches_each_flaw(flaw, message):
    lb.check_algorithm(Flawed(40))
    with pytest.raises(lb.ContractError, match=message):
        lb.check_algorithm(Flawed(40, flaw))


@EVERY
def test_separate_targets_work_or_are_refused(name):
    instance = lb.Instance(np.eye(3), [9, 0, 5], targets=[[1, 1, 0], [0, 1, 1], [1, 0, 1]])
    if name in PULL_THEIR_TARGETS:
        with pytest.raises(ValueError, match=r"some targets are not arms\. TrackBudget"):
            lb.run(instance, BUILT_IN[name], horizon=300_000)
    else:
        assert lb.run(instance, BUILT_IN[name], horizon=300_000, rng=0).recommended == 2


@pytest.mark.slow
@EVERY
def test_awkward_arms(name):
    """Dependent and badly scaled columns, zero and repeated arms, and a subset as targets."""
    arms = np.array([[0, 0, 0], [1, 0, 1], [1, 0, 1], [0, 1, 1], [0.2, 0.1, 0.3]]) * [1e-3, 1, 1e3]
    instance = lb.Instance(arms, [0, 0.3, 1e-4], targets=arms[[4, 0, 3, 1]], noise_sd=0.02)
    assert lb.run(instance, BUILT_IN[name], horizon=300_000, rng=0).recommended == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in BUILT_IN if hasattr(BUILT_IN[name], "budget")])
def test_a_small_budget_is_refused_with_the_least_that_works(name):
    instance = lb.instances.sphere(12, 5, rng=0)
    with pytest.raises(alg.BudgetTooSmallError, match="at least") as refusal:
        lb.run(instance, dataclasses.replace(BUILT_IN[name], budget=2))
    least = int(str(refusal.value).split("at least ")[1].split()[0])
    with pytest.raises(alg.BudgetTooSmallError):
        lb.run(instance, dataclasses.replace(BUILT_IN[name], budget=least - 1))
    for budget in (least, least + 1, least + 7, 10**9):
        sized = dataclasses.replace(BUILT_IN[name], budget=budget)
        result = lb.run(instance, sized, rng=0, solver="newton")
        assert result.stopped  # and within its budget, or the driver would have raised
    assert result.correct


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm", [alg.RAGE(0.01), alg.LinGapE(0.01), alg.TrackConfidence(0.01)], ids=repr
)
@pytest.mark.parametrize("second", [[0, 0, 1], [0, 1, 0]], ids=["independent", "identical"])
def test_ties_end_without_a_horizon(algorithm, second):
    """A worse arm comes first, so that there is a wrong answer to give."""
    result = lb.run(lb.Instance([[1, 0, 0], [0, 1, 0], second], [0, 1, 1]), algorithm, rng=0)
    assert result.recommended in (1, 2)
    # Copies of one arm count as one. Distinct arms that tie are pulled up to the limit.
    copies = second == [0, 1, 0]
    assert (result.stopped, result.samples > 1e14) == (copies, not copies)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: alg.RAGE(0.95), "Did you mean delta=0.05"),
        (lambda: alg.RAGE(0.05, zeta=2), "at most 1"),
        (lambda: alg.GSE(10.5), "whole number"),
        (lambda: alg.Static(10, design="d"), "design must be"),
        (lambda: alg.TrackBudget(10, validation=1), "below 1"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "question", [lb.questions.BeatsControl(0), lb.questions.Threshold(5)], ids=repr
)
def test_the_contract_takes_a_question_whose_answer_may_be_empty(question):
    assert lb.check_algorithm(lb.algorithms.Static(200, question=question)) is None
