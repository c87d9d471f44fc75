import math
import pickle

import numpy as np
import pytest
import xarray as xr
from scipy.optimize import linprog, minimize_scalar

import linbai as lb


def standard_basis_rho(gaps):
    """min over u of 1/u + Σ 1/(Δ² − u), which follows from equalising the directions."""
    squares = np.square(gaps)
    cost = lambda share: 1 / (share * squares.min()) + np.sum(1 / (squares - share * squares.min()))  # noqa: E731
    return minimize_scalar(cost, bounds=(1e-9, 1 - 1e-9), options={"xatol": 1e-12}).fun


@pytest.mark.parametrize("solver", ["cvxpy", "newton"])
@pytest.mark.parametrize("gaps", [(0.5, 1), (0.1, 0.2, 0.3, 0.4)])
def test_independent_arms(gaps, solver):
    instance = lb.instances.standard_basis(1 - np.r_[0, gaps])
    assert lb.rho_star(instance, solver=solver).value == pytest.approx(
        standard_basis_rho(gaps), rel=1e-6
    )
    assert lb.iota_star(instance, solver=solver).value == pytest.approx(
        (1 + math.sqrt(len(gaps))) ** 2, rel=1e-6
    )


@pytest.mark.parametrize("gap", [0.5, 0.1, 1e-2, 1e-3, 1e-5])
def test_the_profile_of_section_7(gap):
    profile = lb.complexity(lb.instances.model_selection(9, gap), dims=[8, 9, 10])
    exact = [(1 + math.sqrt(8)) ** 2, standard_basis_rho([1] * 8 + [gap])]
    assert profile.rho_star.values[1:] == pytest.approx(exact, rel=1e-6)
    assert profile.iota_star.values[1:] == pytest.approx([exact[0], 16], rel=1e-6)
    assert (profile.rho_star_lower.values[1:] <= np.array(exact) * (1 + 1e-10)).all()
    assert profile.separates_best.values.tolist() == [False, True, True]
    assert profile.misspecification.values == pytest.approx([1, 0, 0])
    assert (profile.intrinsic_dim, profile.min_gap) == (9, pytest.approx(gap))


def test_soares_weights_match_shangs_thesis():
    assert lb.rho_star(lb.instances.soare(2, 0.1)).weights == pytest.approx(
        [0.0476, 0.9524, 0], abs=2e-4
    )


def test_counts_ignore_the_unit_and_rewards_follow_it():
    plain = lb.instances.misspecified()
    scaled = lb.Instance.from_means(plain.arms, 37 * plain.means, noise_sd=37)
    before, after = (
        lb.complexity(plain, dims=[2, 5, 6], eps=0.2),
        lb.complexity(scaled, dims=[2, 5, 6], eps=7.4),
    )
    for name, values in before.items():
        unit = 37 if name.removesuffix("_lower") in ("misspecification", "gamma", "min_gap") else 1
        assert after[name].values * 1.0 == pytest.approx(unit * values.values, rel=3e-6), name


def test_gap_sums_stop_at_the_rank():
    sums = lb.hardness(lb.Instance([[1, 0], [0, 1], [0.5, 0], [0.4, 0]], [1, 0]))
    assert (sums.h1_lin, sums.h2_lin) == pytest.approx((8, 8))
    assert (sums.h1, sums.h2) == pytest.approx((9 + 1 / 0.36, 3 / 0.36))


def test_misspecification_matches_the_primal_linear_program():
    rng = np.random.default_rng(0)
    arms, means = rng.normal(size=(30, 4)), rng.normal(size=30)
    bounds = np.c_[np.vstack([arms, -arms]), -np.ones(60)]
    primal = linprog(np.eye(5)[4], bounds, np.r_[means, -means], bounds=(None, None))
    scale = np.array([1e-6, 1, 1e6, 1])
    fit = lb.misspecification(lb.Instance.from_means(arms * scale, means))
    assert (fit.lower_bound, fit.value) == pytest.approx((primal.fun, primal.fun), rel=1e-7)
    assert np.abs(means - arms * scale @ fit.theta).max() == pytest.approx(fit.value)


def test_gamma_is_not_monotone():
    instance = lb.Instance.from_means([[1, 0], [0.99, 1], [0, 0]], [1, 0.99, 0.001])
    assert [lb.gamma(instance, d) for d in (1, 2)] == [1 / 64, 1 / 32]
    assert (lb.sufficient_dim(instance, 1 / 32), lb.sufficient_dim(instance, 1 / 64)) == (1, None)


def test_a_model_that_proves_nothing_is_not_sufficient_when_gaps_are_large():
    instance = lb.instances.standard_basis([5, 10])
    assert (
        lb.gamma(instance, 1),
        lb.sufficient_dim(instance, 2),
        lb.sufficient_dim(instance, 5),
    ) == (2, 2, 1)


def test_rho_tilde_uses_the_fits_gaps():
    # The best line through (−1, 0), (0, 1.5), (1, 2) has slope 1.
    instance = lb.Instance.from_means([[1, -1], [1, 0], [1, 1]], [0, 1.5, 2])
    assert lb.rho_tilde(instance).value == pytest.approx(1, rel=1e-6)
    assert lb.rho_star(instance).value == pytest.approx(4, rel=1e-6)


def test_intrinsic_dimension():
    assert lb.Instance([[1, 2], [2, 4]], [0, 1]).intrinsic_dim == 1  # the columns are dependent
    assert lb.Instance([[1, 0], [1, 1]], [1e9, 1e-4]).intrinsic_dim == 2
    assert lb.Instance(np.eye(4), [1, 2, 0, 0], dims=[1, 3]).intrinsic_dim == 3
    assert lb.instances.misspecified().intrinsic_dim is None


def test_a_tie_is_named_or_infinite():
    instance = lb.Instance([[1, 1, 0], [0, 0, 1], [0, 1, 0]], [0.1, 0.2, 0.3], labels="abc")
    with pytest.raises(lb.TieError, match="a; b"):
        lb.rho_star(instance)
    profile = lb.complexity(instance, eps=0.1)
    assert np.isinf(profile.rho_star).all()
    assert np.isfinite(profile.rho_star_eps).all()


def test_profiles_and_instances_survive_saving(tmp_path, study):
    profile = lb.complexity(study, eps=0.5)
    profile.to_netcdf(tmp_path / "profile.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "profile.nc"), profile)
    instance = lb.Instance.from_means(
        np.eye(2), [1, 0], targets=[[1, 1], [2, 0]], target_means=[0.9, 2], noise_sd=2, dims=[2]
    )
    for copy in (eval(repr(instance)), pickle.loads(pickle.dumps(instance))):
        assert (copy.gaps.tolist(), copy.noise_sd, copy.dims) == ([1.1, 0], 2, (2,))


def test_the_sphere_follows_appendix_f():
    instance = lb.instances.sphere(100, 25, rng=3)
    assert np.linalg.norm(instance.arms, axis=1) == pytest.approx(1)
    assert instance.theta[:6] == pytest.approx([1, 1 / 4, 1 / 9, 1 / 16, 1 / 25, 0])
    assert instance.min_gap >= 0.08


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lb.Problem([[1, 0]]), "at least two"),
        (lambda: lb.Problem(np.eye(2), noise_sd=0), "noise_sd must be"),
        (lambda: lb.Problem(np.eye(2), dims=[3]), "from 1 to 2"),
        (lambda: lb.Problem(np.eye(2), labels=["a"]), "one per arm"),
        (lambda: lb.Problem([[1, 0]], targets=np.eye(2), labels="ab"), "between b and a"),
        (lambda: lb.Instance(np.eye(2), [1, np.inf]), r"theta\[1\] is inf"),
        (lambda: lb.Instance(np.eye(2), [1]), r"shape \(2,\)"),
        (
            lambda: lb.Instance.from_means(np.eye(2), [1, 0], targets=[[1, 1], [1, 0]]),
            "target_means",
        ),
        (lambda: lb.rho_star(lb.instances.soare(2, 0.1), 3), "d must be .* from 1 to 2"),
        (lambda: lb.rho_star(lb.Problem(np.eye(2))), "needs the true means"),
        (lambda: lb.instances.sphere(5, 5, min_gap=9), "Lower min_gap"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_rounding_error_is_not_misspecification():
    for seed in range(5):
        arms = np.random.default_rng(seed).normal(size=(8, 4))
        assert lb.Instance(arms, np.linalg.lstsq(arms, arms[:, 0])[0]).intrinsic_dim == 1
    cancelling = lb.Instance(np.c_[arms[:, :3], arms[:, 2] / 1000], [1, 0, 0.3, -300])
    assert lb.complexity(cancelling).misspecification.values.tolist() == [0] * 4
