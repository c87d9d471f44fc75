import pytest
from lineup import BUILT_IN
from mutants import MUTANTS, rewards_times

import linbai as lb
from linbai.protocol import memo
from theory.claims.generators import forget_instances

CASES = [(name, claim) for name, mutant in MUTANTS.items() for claim in mutant.claims.split()]
# One of each class. No claim follows the steps of most, so the contract is what guards them.
ONE_OF_EACH = {type(algorithm).__name__: algorithm for algorithm in reversed(BUILT_IN.values())}


@pytest.fixture(autouse=True)
def _no_trace_of_the_fault():
    yield
    memo.clear()
    forget_instances()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "claim"), CASES)
def test_verify_catches_each_mutant(name, claim, monkeypatch):
    monkeypatch.setattr("theory.claims.search._SHRINK_CHECKS", 0)  # any counterexample will do
    expected = lb.CLAIMS[claim].expected
    mutated = MUTANTS[name].bring_in(monkeypatch, lb.CLAIMS[claim])
    result = lb.verify(mutated, examples=100 if expected == "holds" else 3, rng=0)
    assert result.failures == [claim]
    # By the mathematics, and not because the mutant happened to crash.
    assert result.verdicts[claim] == ("violated" if expected == "holds" else "holds")


def test_every_claim_has_a_mutant():
    assert {claim for _, claim in CASES} == set(lb.CLAIMS)


def test_a_patch_is_seen_after_a_clean_run(monkeypatch):
    """Designs, roundings and complexities are all remembered."""
    names, instance = ["lemma2", "prop1"], lb.instances.soare(2, 0.5)
    assert lb.verify(names, instance=instance, rng=0).ok
    for name in ("rounding overspends", "ρ* is 1% too large"):
        with monkeypatch.context() as patch:
            MUTANTS[name].bring_in(patch, None)
            assert (
                MUTANTS[name].claims.split()[name[0] == "r"]
                in lb.verify(names, instance=instance, rng=0).failures
            )


@pytest.mark.parametrize("name", ["width doubled", "width halved", "no model selection"])
def test_a_users_easy_instance_is_enough(name, monkeypatch):
    """Every one of these mutants finds the best arm here."""
    easy = lb.instances.standard_basis([0, 30, 0])
    claim = MUTANTS[name].bring_in(monkeypatch, lb.CLAIMS["lemma1"])
    assert not lb.verify(claim, instance=easy, rng=0).ok
    conclusion = claim.with_algorithm(lambda algorithm, _: algorithm, steps=False)
    assert lb.verify(conclusion, instance=easy, rng=0).verdicts == {"lemma1": "holds"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_the_contract_catches_each_algorithm_minimising(name, monkeypatch):
    rewards_times(-1, name)(monkeypatch, None)
    with pytest.raises(lb.ContractError, match="easy instance"):
        lb.check_algorithm(ONE_OF_EACH[name], horizon=3_000)


@pytest.mark.parametrize(
    "algorithm", [lb.algorithms.LinGapE(0.05), BUILT_IN["GreedyGLR"]], ids=repr
)
def test_the_contract_catches_a_bold_stopping_rule(algorithm, monkeypatch):
    rewards_times(30, type(algorithm).__name__)(monkeypatch, None)
    with pytest.raises(lb.ContractError, match="too bold"):
        lb.check_algorithm(algorithm, horizon=3_000)
