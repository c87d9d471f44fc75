import pickle
from decimal import Decimal
from fractions import Fraction as F
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import linbai as lb
from designs.compensated import accurate_product
from designs.proofs.feasible import feasible_near
from linbai.questions import BeatsControl, Best, Threshold, Top

QUADRATIC = np.vander([-1, -0.5, 0, 0.5, 1], 3)
FACTORIAL = np.array([[1, *levels] for levels in product([-1, 1], repeat=4)])
ONE_HOT = np.array([[1, *np.eye(3)[a], *np.eye(4)[b]] for a in range(3) for b in range(4)])
CRITERIA = ["D", "A", "E", "I", "G", "XY"]
basis = lb.instances.standard_basis


@pytest.fixture
def proved(tmp_path):
    """A design's proof, as the checker gives it back."""

    def prove(design):
        design.prove().save(tmp_path / "proof.json")
        return lb.check_proof(tmp_path / "proof.json")

    return prove


@pytest.mark.parametrize(
    ("solve", "optimum"),
    [
        *[(lambda k=k: lb.xy_design(np.eye(k)), 2 * k) for k in (2, 3, 7, 20)],
        (lambda: lb.xy_design(np.eye(7), solver="newton", tol=1e-2), 14),
        (lambda: lb.iota_star(basis([1] + [0] * 9)), 16),  # (1 + √(K − 1))²
        (lambda: lb.minimax_design(np.eye(2), [[3, -1]]), 16),
        (lambda: lb.minimax_design(np.r_[np.eye(3), [[1, 1, 1]]], [[1, -1, 0]]), 4),  # singular
        (lambda: lb.minimax_design(QUADRATIC, [[0, 0, 1]]), 1),
        (lambda: lb.minimax_design(FACTORIAL, FACTORIAL), 5),
        (lambda: lb.minimax_design(np.eye(2), [[0, 0]]), 0),
        (lambda: lb.g_design(np.random.default_rng(0).normal(size=(9, 3))), 3),
        (lambda: lb.optimal_design(QUADRATIC, "A"), 8),
        (lambda: lb.optimal_design(QUADRATIC, "E"), 5),
        (lambda: lb.optimal_design(FACTORIAL, "D"), 1),
        (lambda: lb.optimal_design(FACTORIAL, "E"), 1),
        (lambda: lb.optimal_design(FACTORIAL, "I"), 5),
        (lambda: lb.xy_design(ONE_HOT), 2 * 3 + 2 * 4),
        (lambda: lb.optimal_design(np.eye(2), "XY", costs=[1, 4]), 9),
        (lambda: lb.optimal_design(np.eye(3), "A", caps=F(1, 3)), 9),
        (lambda: lb.optimal_design(np.eye(10), "A", caps=0.1), 100),
        (lambda: lb.optimal_design(np.eye(2), "G", constraints=([1, 0], F(1, 5))), 5),
        (lambda: lb.optimal_design(np.eye(2), "A", made=[3, 0]).for_budget(9), 3),
        (lambda: lb.characteristic_time(basis([1, 0]), Best(1)), 2),
        (lambda: lb.characteristic_time(basis([1, 1, 1, 1, 1]), Best(1)), 2 * 9),
        (lambda: lb.characteristic_time(basis([1, 0, 2.5]), Threshold(2)), F(21, 2)),
        (
            lambda: lb.misspecification(lb.Instance.from_means(QUADRATIC[:, 1:], QUADRATIC[:, 0])),
            F(1, 2),
        ),
    ],
)
def test_the_ends_meet_at_a_simple_optimum(solve, optimum, proved):
    proof = proved(solve())
    assert proof.lower == proof.upper == optimum


@pytest.mark.parametrize(
    ("instance", "eps", "optimum"),
    [
        (basis([F(1, 3), 0]), 0, 36),
        (basis([0.1, 0]), 0, 4 / F(0.1) ** 2),
        (basis([Decimal("0.1"), 0]), 0, 400),
        (basis([10**30 + 1, 10**30]), 0, 4),
        (basis([2**53 + 1, 2.0**53]), 0, 4),
        (basis(pd.Series([1 + F(1, 10**20), 1])), 0, 4 * 10**40),
        (basis([F(1, 9), 0]), F(1, 7), 4 * 49),
        (lb.Instance(np.eye(2), [1, 0], noise_sd=F(1, 7)), 0, F(4, 49)),
        (lb.Instance(np.eye(2), [1, 0], noise_sd=[F(1, 7), F(2, 7)]), 0, F(9, 49)),
        (lb.Instance([[1]], [1], targets=[[F(1, 3)], [F(1, 3) - F(1, 10**25)]]), 0, 1),
        (lb.Instance.from_means(np.eye(2), [F(1, 3), F(1, 7)]), 0, 4 / F(4, 21) ** 2),
    ],
)
def test_a_proof_is_about_the_users_own_numbers(instance, eps, optimum, proved):
    design = lb.rho_star(instance, eps=eps)
    assert proved(design).lower == proved(pickle.loads(pickle.dumps(design))).upper == optimum
    assert design.lower_bound <= optimum <= design.value
    assert (
        proved(lb.rho_star(eval(repr(instance), {"lb": lb, "Fraction": F}), eps=eps)).lower
        == optimum
    )


def test_exact_numbers_survive_slicing_but_not_a_change(proved):
    arms = lb.Problem([[F(1, 3), 5], [F(1, 7), 6]]).arms
    assert proved(lb.minimax_design(arms[:, :1], [[1]])).lower == 9
    assert proved(lb.minimax_design([arms[1][:1]], [[1]])).lower == 49
    changed = arms[[0, 1], :1]
    changed[0] = 0.5
    assert proved(lb.minimax_design(changed, [[1]])).lower == 4
    assert type(2 * arms) is type(arms @ arms) is np.ndarray


def test_a_frames_whole_numbers_are_not_rounded_by_its_floats():
    arms = pd.DataFrame({"a": [2**53 + 1, 0], "b": [0.0, 0.5]})
    assert lb.xy_design(arms).prove().document["instance"]["arms"][0][0] == str(2**53 + 1)


def test_a_proof_says_all_that_it_is_about():
    truth = lb.Instance(np.eye(2), [1, -1], targets=[[1, 0], [0, 1], [2, 1]], noise_sd=2)
    said = repr(lb.characteristic_time(truth, Threshold(0, Decimal("0.1"))).prove())
    assert "2 arms, 3 targets, d = 2, noise_sd = 2, eps = 1/10, level = 0, a limit as" in said
    assert "with the stated fit" in repr(lb.rho_tilde(lb.instances.misspecified(), eps=1).prove())


@pytest.mark.parametrize("seed", range(12))
def test_the_ends_of_a_fit_meet(seed, proved):
    rng = np.random.default_rng(seed)
    arms, means = rng.normal(size=(9, 3)), rng.normal(size=9)
    if seed % 2:  # with ties and repeats
        arms, means = np.sign(arms), np.rint(2 * means)
    fit = lb.misspecification(lb.Instance.from_means(arms, means))
    assert fit.lower_bound <= proved(fit).lower == proved(fit).upper <= fit.value


def test_an_irrational_optimum_is_enclosed(proved):
    proof = proved(lb.optimal_design(QUADRATIC, "D"))  # det M = 4/27
    assert proof.lower**3 < F(27, 4) < proof.upper**3 < F(27, 4) * (1 + F(1, 10**15))


@pytest.mark.parametrize("gap", [1e-7, 1e-10, 1e-12])
@pytest.mark.parametrize("solver", ["auto", "newton"])
def test_the_float_bracket_holds_the_optimum_near_a_tie(gap, solver):
    """On two independent arms ρ* is 4/Δ², and T* for a level is 2 Σ 1/margin²."""
    rng = np.random.default_rng(0)
    for _ in range(20):
        arms = rng.normal(size=(2, 2))
        theta = np.linalg.solve(arms, [1, 1 - gap])
        means = [sum(F(x) * F(t) for x, t in zip(arm, theta, strict=True)) for arm in arms]
        if (instance := lb.Instance(arms, theta)).min_gap:
            design = lb.rho_star(instance, solver=solver)
            assert design.lower_bound <= 4 / (means[0] - means[1]) ** 2 <= design.value
            time = lb.characteristic_time(instance, Threshold(1 + gap), solver=solver)
            assert (
                time.lower_bound
                <= sum(2 / (mean - F(1 + gap)) ** 2 for mean in means)
                <= time.value
            )


@pytest.mark.filterwarnings("ignore:The arms' columns are nearly dependent")
@pytest.mark.parametrize("seed", range(8))
def test_the_float_bracket_holds_the_optimum_on_nearly_dependent_features(seed):
    """Independent arms are the standard basis in other coordinates."""
    rng = np.random.default_rng(seed)
    arms = rng.normal(size=(5, 5)) @ np.diag(np.geomspace(1, 1e-9, 5)) @ rng.normal(size=(5, 5))
    truth = lb.Instance.from_means(arms, [0.7, 0, 0, 0, 0], noise_sd=[1, 3, 3, 3, 3])
    options = {"solver": "newton", "tol": 1e-11}
    for design, optimum in [
        (lb.xy_design(arms, **options), 10),
        (lb.rho_star(truth, **options), (1 + 2 * 3) ** 2 / F(0.7) ** 2),
        (lb.optimal_design(arms, "G", costs=[1, 2, 3, 4, 5], **options), 15),
    ]:
        assert design.lower_bound <= optimum <= design.value


def test_accurate_products_against_fractions():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6, 40))
    matrix = np.linalg.svd(rows)[2][6:9].T + 1e-11 * rng.normal(size=(40, 3))
    exact = np.frompyfunc(F, 1, 1)(rows) @ np.frompyfunc(F, 1, 1)(matrix)
    assert accurate_product(rows, matrix) == pytest.approx(exact.astype(float), rel=1e-14, abs=0)


def awkward_arms(rng):
    dim = rng.integers(2, 5)
    arms = rng.normal(size=(dim + rng.integers(1, 5), dim))
    whole = np.rint(3 * arms)
    return [
        arms,
        arms * 10.0 ** rng.integers(-20, 20, dim),
        np.vander(50 + arms[:, 0], dim),
        np.c_[whole, whole.sum(axis=1)],
    ][rng.integers(4)]


def assert_agree(design, proof):
    assert design.lower_bound * (1 - 1e-10) <= proof.lower <= design.value
    assert design.lower_bound <= proof.upper <= design.value * (1 + 1e-10)


@pytest.mark.filterwarnings("ignore:The arms have rank")
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(6))
def test_every_criterion_is_proved_within_its_bracket_under_limits(criterion, seed, proved):
    rng = np.random.default_rng([seed, CRITERIA.index(criterion)])
    arms = awkward_arms(rng)
    n, row = len(arms), rng.normal(size=len(arms))
    costs = rng.uniform(1, 2, n)
    level = row.sum() / costs.sum()
    limits = {
        "costs": costs,
        "caps": 1.3 / costs.sum(),
        "constraints": ([row, -row], [level, -level]),
    }
    made = [None, rng.integers(0, 2, n), arms[:1]][seed % 3]
    design = lb.optimal_design(arms, criterion, made=made, **limits if seed else {}).for_budget(7)
    assert_agree(design, proved(design))


@pytest.mark.parametrize("seed", range(8))
def test_every_complexity_is_proved_within_its_bracket(seed, proved):
    rng = np.random.default_rng(seed)
    arms = awkward_arms(rng)
    means, sds = rng.normal(size=len(arms)), rng.uniform(1, 2, len(arms))
    truth, d = lb.Instance.from_means(arms, means, noise_sd=sds), rng.integers(1, arms.shape[1])
    questions = [Best(), Best(1.0), Top(2), Threshold(0.1, 0.2), BeatsControl(1, 0.2)]
    for design in [
        lb.rho_star(truth, d, eps=0.3),
        lb.rho_tilde(truth, d, eps=0.3),
        lb.iota_star(truth),
        lb.iota_xy(truth, subset=[2, 0, 1]),
        lb.misspecification(truth, d),
        *(lb.characteristic_time(truth, question) for question in questions),
    ]:
        assert_agree(design, proved(design))


@pytest.mark.slow
def test_a_hundred_arms_in_25_features(proved):
    design = lb.rho_star(lb.instances.sphere(100, 25, rng=0))
    assert_agree(design, proved(design))


def test_floats_that_only_seem_dependent_are_proved_as_they_are_with_a_warning(proved):
    arms = np.random.default_rng(0).normal(size=(8, 2))
    design = lb.minimax_design(*[np.c_[arms, arms @ [0.1, 0.3]]] * 2)
    with pytest.warns(lb.RankWarning, match="ints or Fractions"):
        proof = proved(design)
    assert design.value == pytest.approx(2)
    assert proof.lower <= 3 <= proof.upper < 3.00001


@pytest.mark.parametrize(
    ("solve", "message"),
    [
        (lambda: lb.optimal_design(np.eye(3), "A", caps=1 / 3), "give them as Fractions"),
        (lambda: lb.minimax_design([[0.1, 0.3]], [[1, 3]]), "outside the span"),
        (lambda: lb.rho_star(lb.Instance(np.eye(2), [1, 0], family="poisson")), "family"),
        (lambda: lb.g_design(np.eye(101)), "size limit of 100 features"),
        (lambda: lb.xy_design(np.arange(400.0)[:, None]), "size limit of 50,000 directions"),
    ],
)
def test_what_cannot_be_proved_is_refused_with_the_cause(solve, message):
    with pytest.raises(ValueError, match=message):
        solve().prove()


@pytest.mark.parametrize("seed", range(30))
def test_the_exact_simplex_agrees_with_highs(seed):
    rng = np.random.default_rng(seed)
    rows, limits = rng.integers(-3, 4, (5, 4)), rng.integers(-3, 3, 5)
    sides = [(-np.inf, F(int(limit))) for limit in limits]
    point = feasible_near([F(1, 2)] * 4, [(F(0), F(1))] * 4, rows.tolist(), sides)
    assert (point is not None) == linprog(np.zeros(4), rows, limits, bounds=(0, 1)).success
    if point is not None:
        assert (rows @ np.array(point) <= limits).all()
        assert 0 <= min(point) <= max(point) <= 1
