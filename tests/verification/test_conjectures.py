import math
from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest

import linbai as lb
from linbai.verification.simulated import SimulatedClaim
from theory.claims.conjecture import Conjecture
from theory.claims.evidence import Evidence, Inequality, Verdict
from theory.claims.search import SearchRecord

# Its last feature adds nothing, so ρ* is the same irrational number with or without it.
FLAT = lb.Instance(np.eye(3, 4), [1, 0.5, 0, 0], dims=[3, 4])


def pairs_over_star(case):
    return lb.iota_xy(case), lb.iota_star(case)


def rho_over_h1(case):
    return (lb.rho_star(case), lb.hardness(case).h1_lin) if case.problem.rank > 1 else None


def both(case, **options):
    """The same number, by engines that err differently."""
    return lb.rho_star(case, solver="cvxpy", **options), lb.rho_star(
        case, solver="newton", **options
    )


TRUE_BUT_TIGHT = {
    "designs": lambda a, b: (a - b, 0),
    "values": lambda a, b: (a.value - b.value, 0),
    "unsafe ends": lambda a, b: (a.value - b.lower_bound, 0.0),
    "absolute": lambda a, b: (abs(float(a) - float(b)), 0),
    "squared": lambda a, b: ((a.value - b.value) ** 2, 0),
    "logs": lambda a, b: (0, math.log(b.lower_bound) - math.log(a.value)),
    "ratio": lambda a, b: (a.value / b.lower_bound - 1, 0),
    "mixed": lambda a, b: (a.value - b, 0),
}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("form", TRUE_BUT_TIGHT)
def test_error_within_the_brackets_refutes_nothing(form, exact):
    conjecture = Conjecture(lambda case: TRUE_BUT_TIGHT[form](*both(case)), exact)
    for seed in range(3):
        case = lb.instances.sphere(6, 3, intrinsic_dim=3, rng=seed)
        assert conjecture.check(case).verdict == (
            "equal to within the bracket" if exact else "holds"
        )


@pytest.mark.parametrize(
    "conjecture",
    [
        lambda case: (both(case, tol=0.3)[1].value, lb.rho_star(case)),
        lambda case: (float(both(case)[0].value > both(case)[1].lower_bound), 0),
        lambda case: (1e12 * (both(case)[0].value - both(case)[1].lower_bound), 0),
    ],
)
def test_a_loose_or_magnified_error_is_inconclusive(conjecture):
    case = lb.instances.sphere(6, 3, intrinsic_dim=3, rng=0)
    assert Conjecture(conjecture).check(case).verdict == "inconclusive"


def d_optimal(case):
    return lb.optimal_design(case.arms, "D").weights


def euler(case):
    gradient = lb.rho_star_gradient(case)
    return abs(gradient.theta @ case.theta + 2 * gradient.design.value), 0


def rounded_up(case, combine):
    values = (lb.g_design(scale * case.arms).value for scale in (1, 2))
    return combine(map(math.ceil, values)), combine([case.problem.rank] * 2)


@pytest.mark.parametrize(
    "conjecture",
    [
        lambda case: (lb.evaluate_design(case.arms, case.arms, d_optimal(case)), case.dim),
        lambda case: (1, lb.efficiency(case.arms, d_optimal(case), "G")),
        lambda case: (
            lb.evaluate_design(case.arms, case.arms, lb.g_design(case.arms).weights) - case.dim,
            0,
        ),
        euler,
        lambda case: rounded_up(case, sum),
        lambda case: rounded_up(case, max),
        lambda case: (np.log(1 + np.exp(lb.rho_star(case))), 1 + lb.rho_star(case)),
    ],
)
def test_nor_does_error_in_weights_slopes_steps_or_overflow(conjecture):
    for case in (
        lb.instances.soare(3, 0.001),
        lb.instances.soare(2, 0.5),
        lb.instances.model_selection(2, 0.01, spanning_arm=True),
    ):
        assert Conjecture(conjecture).check(case).verdict in ("holds", "inconclusive")


def test_error_is_seen_through_bounds_and_profiles_and_leaves_no_trace():
    def conjecture(case):
        floor = lb.bounds.static_samples_lower(case, 0.01, d=case.dim)
        return float(lb.complexity(case).rho_star[-1]) * math.log(100) / 2 - floor, 0

    before = conjecture(FLAT)
    assert before[0] > 0
    assert Conjecture(conjecture).check(FLAT).verdict == "holds"
    assert conjecture(FLAT) == before


@pytest.mark.parametrize("form", TRUE_BUT_TIGHT)
def test_a_small_real_violation_is_still_found(form):
    def conjecture(case):
        return TRUE_BUT_TIGHT[form](
            lb.rho_star(lb.Instance(case.arms, 0.9999 * case.theta)), lb.rho_star(case)
        )

    assert Conjecture(conjecture).check(FLAT).verdict == "violated"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_proposition_1_as_a_difference_against_zero(seed):
    def conjecture(case):
        if case.dim > 1:
            return lb.rho_star(case, case.dim - 1).value - lb.rho_star(case).value, 0

    assert lb.falsify(conjecture, examples=25, rng=seed).verdict == "holds"


def test_an_exact_counterexample_comes_with_its_proofs(tmp_path):
    found = lb.falsify(
        lambda case: (lb.iota_xy(case), F(11, 10) * lb.iota_star(case)), exact=True, rng=0
    )
    for at, proof in enumerate(found.proofs):
        proof.save(tmp_path / f"{at}.json")
    pairs, star = (lb.check_proof(tmp_path / f"{at}.json") for at in range(2))
    assert pairs.lower > F(11, 10) * star.upper
    assert np.array_equal(
        np.vectorize(F)(star.document["instance"]["arms"]), found.counterexample.arms
    )
    assert "Proved: iota_xy" in str(found)


def test_an_exact_verdict_has_no_tolerance():
    def conjecture(case):
        return lb.xy_design(np.eye(3)), 6 - F(1, 10**30)

    assert [Conjecture(conjecture, exact).check(FLAT).verdict for exact in (False, True)] == [
        "holds",
        "violated",
    ]
    too_good = lb.CLAIMS["h2_le_h1"].strengthened(1 + 1e-12)
    verdicts = [
        lb.verify(too_good, instance=lb.instances.standard_basis([0.3, 0, 0]), exact=exact).ok
        for exact in (False, True)
    ]
    assert verdicts == [True, False]


def test_an_exact_check_says_what_it_has_and_has_not_shown(cli):
    result = lb.verify(["prop1", "h2_le_h1", "lemma6"], instance=FLAT, exact=True)
    assert list(result.verdicts.values()) == ["equal to within the bracket", "holds", "holds"]
    assert [found.is_exact for found in result.findings.values()] == [True, True, False]
    assert result.ok
    assert result.warnings == [
        "Shown only to be equal to within the bracket: prop1.",
        "Not checked in rationals: lemma6.",
    ]
    assert [proof.document["instance"]["d"] for proof in result.findings["prop1"].proofs] == [3, 4]
    assert "Judged in rationals" in " ".join(
        cli("verify", "--claim", "prop2", "--examples", 2, "--exact").out.split()
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, claim in lb.CLAIMS.items() if claim.is_rational])
def test_each_rational_claim_gets_its_expected_verdict_exactly(name):
    assert lb.verify(name, examples=8, exact=True, rng=1).verdicts == {
        name: lb.CLAIMS[name].expected
    }


@pytest.mark.parametrize(
    ("held", "in_doubt", "verdict"),
    [(1, 4, "inconclusive"), (9, 1, "inconclusive"), (99, 2, "holds")],
)
def test_examples_that_hold_do_not_hide_those_in_doubt(held, in_doubt, verdict):
    record = SearchRecord()
    for each in [Verdict.HOLDS] * held + [Verdict.INCONCLUSIVE] * in_doubt:
        record.add(None, Evidence(each))
    result = lb.Verification({"c": lb.Finding.of(record, 0)}, {"c": Verdict.HOLDS}, {"c": ""}, 0)
    assert result.verdicts == {"c": verdict}
    assert "Too close to tell" in str(result)


def test_a_ratio_above_one_takes_more_trials_until_it_can_decide():
    def parts(instance, lab):
        yield Inequality(lab.chance(np.arange(20 * lab.effort) % 10 == 0), 0.08)

    claim = replace(lb.CLAIMS["tail_bound"], parts=parts)
    assert isinstance(claim, SimulatedClaim)
    assert claim.check(FLAT).verdict == "violated"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("conjecture", "restrictions", "least", "supremum"),
    [(pairs_over_star, {}, 3.95, 4), (rho_over_h1, {"targets": "arms", "min_dim": 2}, 2.9, 4)],
)
def test_extremal_reaches_the_known_worst_cases(conjecture, restrictions, least, supremum):
    worst = lb.extremal(conjecture, rng=0, **restrictions)
    smaller, larger = conjecture(eval(repr(worst.instance)))
    assert least <= worst.ratio <= supremum * (1 + 1e-5)
    assert (worst.verdict, float(smaller) / float(larger)) == (
        "violated",
        pytest.approx(worst.ratio, rel=1e-5),
    )
    assert not worst.is_unbounded


@pytest.mark.slow
def test_falsify_ends_with_that_search():
    def conjecture(case):
        return lb.iota_xy(case), 3.9 * lb.iota_star(case)

    assert lb.falsify(conjecture, examples=100, rng=0).verdict == "violated"


def test_a_start_keeps_its_shape_and_what_the_hypotheses_need():
    start = lb.Instance(
        [[1, 0, 1], [1, 1, 0], [1, 3, 2], [1, 4, 4]], [1, 1, 0], noise_sd=2, labels="abcd"
    )

    def conjecture(case):
        if (case.arms[:, 0] == 1).all() and case.intrinsic_dim < 3:
            return lb.hardness(case).h1, 2 * lb.hardness(case).h2

    worst = lb.extremal(conjecture, start=start, rng=0)
    assert (worst.instance.arms.shape, worst.instance.noise_sd, worst.instance.labels) == (
        (4, 3),
        2,
        tuple("abcd"),
    )
    assert (worst.verdict, worst.ratio) == (
        "holds",
        pytest.approx((1 / 2 + 1 / 2 + 1 / 3 + 1 / 4) / 2, rel=1e-3),
    )
    assert repr(lb.extremal(conjecture, start=start, rng=0).instance) == repr(worst.instance)


def test_a_start_with_tiny_gaps_is_searched_from():
    start = lb.Instance([[1, 0], [0, 1], [1, 1]], [1e-9, 2e-9])
    assert lb.extremal(pairs_over_star, start=start, steps=200, rng=0).ratio > 2.5


def test_a_negative_right_side_is_not_called_unbounded():
    worst = lb.extremal(lambda case: (np.tanh(case.min_gap) - 9.5, -9), steps=40, rng=0)
    assert (worst.verdict, worst.ratio, worst.is_unbounded) == ("violated", math.inf, False)


def test_an_equality_never_has_a_ratio_above_one():
    worst = lb.extremal(
        lambda case: (both(case)[0].value, both(case)[1].lower_bound), steps=10, rng=0
    )
    assert (worst.verdict, worst.ratio) == ("holds", 1)


@pytest.mark.parametrize(
    "conjecture",
    [
        lambda case: (lb.hardness(case).h1, 10),
        lambda case: (lb.hardness(case).h1, 0),
        lambda case: (math.inf, 1),
    ],
)
def test_an_unbounded_ratio_is_called_so(conjecture):
    worst = lb.extremal(conjecture, rng=0)
    assert (worst.verdict, worst.is_unbounded, worst.ratio > 1e5) == ("violated", True, True)
    assert "no bound" in str(worst)


@pytest.mark.parametrize(
    ("conjecture", "verdict", "words"),
    [
        (lambda case: 1 / 0, "error", "ZeroDivisionError"),
        (lambda case: (1, 2, 3), "error", "must return (smaller, larger)"),
        (lambda case: (case.gaps, 2), "error", "Expected a number"),
        (lambda case: (math.nan, 2), "error", "NaN"),
        (lambda case: None, "not applicable", "applied to none"),
        (
            lambda case: (lb.bounds.static_samples_lower(case, 0.5), 1),
            "not applicable",
            "applied to none",
        ),
        (lambda case: (-case.min_gap - 1, 0), "holds", "against 0"),
    ],
)
def test_an_odd_conjecture_gets_a_clear_result(conjecture, verdict, words):
    worst = lb.extremal(conjecture, steps=40, rng=0)
    assert (worst.verdict, math.isnan(worst.ratio)) == (verdict, True)
    assert words in " ".join(str(worst).split())
    assert (worst.instance is None) == (verdict == "not applicable")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": lb.Problem(np.eye(2))}, "must be an Instance"),
        ({"start": FLAT, "max_dim": 2}, "must meet"),
        ({"start": lb.instances.soare(30, 0.1)}, "size limit"),
        ({"dims": 3}, "no restriction 'dims'"),
        ({"steps": 0}, "steps must be"),
    ],
)
def test_bad_arguments_to_extremal(options, message):
    with pytest.raises(ValueError, match=message):
        lb.extremal(pairs_over_star, **options)
