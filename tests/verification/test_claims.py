from dataclasses import dataclass, replace

import numpy as np
import pytest

import linbai as lb
from designs.interval import Interval
from linbai.verification.simulated import SimulatedClaim
from theory.claims.evidence import Inequality
from theory.claims.generators import Space
from theory.claims.search import search

TRUE = [name for name, claim in lb.CLAIMS.items() if claim.expected == "holds"]
SIMULATED = [name for name in TRUE if isinstance(lb.CLAIMS[name], SimulatedClaim)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in lb.CLAIMS if name not in SIMULATED])
def test_each_exact_claim_gets_its_expected_verdict(name):
    assert lb.verify(name, examples=30, rng=1).verdicts == {name: lb.CLAIMS[name].expected}


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATED)
def test_each_simulated_claim_holds(name):
    assert lb.CLAIMS[name].check(lb.CLAIMS[name].known[0]).verdict == "holds"


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in TRUE if name not in SIMULATED] + ["tail_bound"])
def test_a_strengthened_statement_is_violated(name):
    result = lb.verify(lb.CLAIMS[name].strengthened(200), examples=40, rng=1)
    assert result.verdicts[name] == "violated"
    assert not result.ok


@dataclass(frozen=True)
class Rigged:
    """Pulls once and names a target fixed in advance."""

    target: int

    def run(self, problem, context):
        yield lb.Batch([0], 1)
        context.recommend(self.target)


@dataclass(frozen=True)
class Peeks:
    question: object
    means: object

    def conduct(self):
        return lb.Conduct(question=self.question)

    def run(self, problem, context):
        yield lb.Batch([0], 1)
        context.recommend(self.question.answer(self.means))


def test_an_algorithm_that_peeks_violates_the_bound_for_any_question():
    claim = lb.CLAIMS["characteristic_time_bound"].with_algorithm(
        lambda algorithm, instance: Peeks(algorithm.question, instance.target_means)
    )
    assert claim.check(claim.known[0]).verdict == "violated"


@pytest.mark.parametrize(
    "name", [name for name in SIMULATED if name not in ("tail_bound", "characteristic_time_bound")]
)
def test_a_broken_algorithm_is_violated(name):
    # Lower bounds are broken by peeking at the truth, and the rest by being wrong.
    peeks = name in ("lemma3", "theorem1", "theorem2")
    claim = lb.CLAIMS[name].with_algorithm(
        lambda _, instance: Rigged(instance.best if peeks else int(instance.gaps.argmax()))
    )
    assert claim.check(claim.known[0]).verdict == "violated"


@pytest.mark.parametrize(
    ("smaller", "larger", "strict", "verdict"),
    [
        (Interval(1, 1 + 1e-6), Interval(1 - 1e-6, 1), False, "holds"),
        (Interval(1, 1 + 1e-6), Interval(1 - 1e-6, 1), True, "inconclusive"),
        (Interval(0.9, 1.2), 1, False, "inconclusive"),
        (Interval(1.1, 1.2), Interval(0.9, 1), False, "violated"),
        (5, np.inf, False, "vacuous"),
        (np.inf, 5, False, "violated"),
    ],
)
def test_verdicts_from_brackets(smaller, larger, strict, verdict):
    assert Inequality(smaller, larger, strict=strict).judge().verdict == verdict


def test_the_corrected_eq16_by_hand():
    (first, _) = lb.CLAIMS["eq16"].parts(lb.instances.standard_basis([1, 0]))
    assert (first.smaller.low, first.smaller.high) == pytest.approx(
        (8 * np.log(1 / 0.12),) * 2, rel=1e-6
    )


def test_a_users_instance_and_unmet_hypotheses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = lb.verify(
        ["prop1", "lemma5", "lemma7", "h1_lin_as_printed"],
        instance=lb.instances.standard_basis([9, 0]),
        examples=5,
    )
    assert list(result.verdicts.values()) == ["holds", "not applicable", "holds", "holds"]
    assert not list(tmp_path.iterdir())


def test_a_crashing_check_is_an_error_and_not_a_violation():
    result = lb.verify(replace(lb.CLAIMS["prop1"], parts=lambda _: 1 / 0), examples=5)
    assert (result.verdicts["prop1"], result.ok) == ("error", False)


def test_a_crashing_check_fails_the_command(cli, monkeypatch):
    monkeypatch.setattr("theory.claims.checks.hardness", lambda _: 1 / 0)
    result = cli("verify", "--claim", "h2_le_h1", "--examples", 3)
    assert result.status == 1
    assert "FAILED: h2_le_h1" in result.out
    assert "ZeroDivisionError" in result.out


@pytest.mark.parametrize(
    ("conjecture", "family"),
    [
        # Equal replication on Soare's instance wastes a factor that grows with d.
        (lambda case: (equal_replication(case), 8 * lb.rho_star(case)), "soare"),
        # Proposition 2: one more feature can multiply ρ* by any amount.
        (
            lambda case: (
                (lb.rho_star(case), 1e6 * lb.rho_star(case, case.intrinsic_dim))
                if case.min_gap < 1e-4 and case.intrinsic_dim > 1
                else None
            ),
            "model_selection",
        ),
    ],
)
def test_falsify_tries_the_classic_families_first(conjecture, family):
    found = lb.falsify(conjecture, examples=1, rng=0)
    assert found.verdict == "violated"
    assert f"lb.instances.{family}" in found.detail


def equal_replication(case):
    rivals = case.gaps > 0
    leads = (case.targets[case.best] - case.targets[rivals]) / case.gaps[rivals, None]
    return lb.evaluate_design(case.arms, leads, np.full(len(case.arms), 1 / len(case.arms)))


@pytest.mark.slow
def test_the_generator_reaches_the_hard_kinds():
    seen = []
    search(
        lambda instance: seen.append(instance) or Inequality(0, 1).judge(),
        Space().instances(),
        200,
        0,
    )
    kinds = {
        "transductive": lambda case: case.problem.target_arms is None,
        "rank-deficient": lambda case: case.problem.rank < min(case.arms.shape),
        "badly scaled": lambda case: np.abs(case.arms).max() >= 1e3,
        "nearly tied": lambda case: case.min_gap < 2e-3 * case.gaps.max(),
        "misspecified": lambda case: case.intrinsic_dim is None,
        "intercept": lambda case: case.dim > 1 and (case.arms[:, 0] == 1).all(),
    }
    assert [name for name, matches in kinds.items() if not any(map(matches, seen))] == []


def test_falsify_returns_a_small_instance_that_can_be_pasted():
    def conjecture(instance):
        return lb.hardness(instance).h1, 1.1 * lb.hardness(instance).h2

    found = lb.falsify(conjecture, rng=0)
    smaller, larger = conjecture(eval(repr(found.counterexample)))
    assert (found.verdict, smaller > larger) == ("violated", True)
    assert found.counterexample.arms.size <= 8
    assert repr(lb.falsify(conjecture, rng=0).counterexample) == repr(found.counterexample)


@pytest.mark.slow
def test_solver_noise_refutes_nothing():
    found = lb.falsify(
        lambda case: (lb.rho_star(case, solver="newton").value, lb.rho_star(case)),
        examples=40,
        rng=0,
    )
    assert (found.verdict, found.tightest_ratio) == ("holds", pytest.approx(1, abs=2e-6))
    assert "no counterexample" in str(found)


def test_restrictions_bind():
    def conjecture(case):
        assert (case.dim, case.intrinsic_dim) == (2, None)
        assert case.problem.target_arms is not None
        assert len(case.arms) <= 5
        return (0, 1) if case.best else None

    found = lb.falsify(
        conjecture,
        examples=40,
        rng=0,
        min_dim=2,
        max_dim=2,
        max_arms=5,
        targets="subset",
        misspecified=True,
    )
    assert set(found.counts) == {"holds", "not applicable"}


@pytest.mark.parametrize(
    "conjecture", [lambda case: (case.nothing, 1), lambda case: True, lambda case: (np.nan, 1)]
)
def test_a_faulty_conjecture_is_an_error_with_its_instance(conjecture):
    found = lb.falsify(conjecture, rng=0)
    assert found.verdict == "error"
    assert isinstance(found.counterexample, lb.Instance)


def test_tied_targets_do_not_refute_the_tail_bound():
    for arms, verdict in [(np.ones((2, 2)), "not applicable"), (np.eye(2), "holds")]:
        assert lb.CLAIMS["tail_bound"].check(lb.Instance(arms, [1, 1])).verdict == verdict
