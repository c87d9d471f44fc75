import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import linbai as lb
from linbai.questions import BeatsControl, Best, Threshold, Top

basis = lb.instances.standard_basis
RNG = np.random.default_rng(0)
NUMBERS = {
    "arms": RNG.normal(size=(9, 3)),
    "targets": RNG.normal(size=(6, 3)),
    "theta": RNG.normal(size=3),
}
SDS = RNG.uniform(1, 2, 9)
TRUTH = lb.Instance(**NUMBERS, noise_sd=SDS)


@pytest.mark.parametrize("solver", ["cvxpy", "newton"])
def test_a_certificate_names_its_targets(solver):
    targets = TRUTH.targets
    for design in (
        lb.rho_star(TRUTH, solver=solver),
        lb.iota_xy(TRUTH, subset=[5, 1, 3], solver=solver),
    ):
        own = design.certificate
        named = targets[own.targets[:, 0]] - targets[own.targets[:, 1]]
        assert np.cross(named, own.directions) == pytest.approx(0, abs=1e-9)
    assert set(own.targets.ravel()) <= {1, 3, 5}
    own = lb.optimal_design(TRUTH.arms, "G", targets=targets, caps=0.2, solver=solver).certificate
    assert np.array_equal(targets[own.targets[:, 0]], own.directions)
    labelled = lb.Instance(np.eye(2), [0, 1], labels=["old", "new"])
    assert lb.rho_star(labelled).certificate.labels == ("new − old",)


@pytest.mark.parametrize(("d", "eps"), [(None, 0), (2, 0), (3, 1.5)])
@pytest.mark.parametrize("name", NUMBERS)
def test_the_gradient_agrees_with_finite_differences(name, d, eps):
    move = np.random.default_rng(1).normal(size=NUMBERS[name].shape)
    low, high = (
        lb.rho_star(
            lb.Instance(**NUMBERS | {name: NUMBERS[name] + step * move}, noise_sd=SDS),
            d,
            eps=eps,
            solver="newton",
            tol=1e-11,
        ).value
        for step in (-1e-5, 1e-5)
    )
    slope = np.sum(getattr(lb.rho_star_gradient(TRUTH, d, eps), name) * move)
    assert slope == pytest.approx((high - low) / 2e-5, rel=1e-4)


def test_the_gradient_of_two_arms_in_closed_form():
    """ρ* is 4/Δ², and moving an arm changes it only through its mean."""
    gradient = lb.rho_star_gradient(lb.Instance(np.eye(2), [3, 1]))
    assert gradient.target_means == pytest.approx([-1, 1])
    assert gradient.arms + gradient.targets == pytest.approx(np.outer([-1, 1], [3, 1]), abs=1e-5)
    assert lb.rho_star_gradient(lb.Instance.from_means(np.eye(2), [3, 1])).theta is None


@pytest.mark.parametrize(
    "question", [Best(), Best(0.4), Top(2), Threshold(0.1), BeatsControl(1, 0.1)], ids=repr
)
def test_the_rival_truths_are_on_the_edge_and_prove_the_time(question):
    rivals = lb.alternatives(TRUTH, question)
    answer = rivals.design.answer
    for theta in rivals.theta:
        near, beyond = (
            TRUTH.targets @ (TRUTH.theta + t * (theta - TRUTH.theta)) for t in (0.999, 1.001)
        )
        assert question.loss(answer, near) < question.eps + 1e-12 < question.loss(answer, beyond)
    divergences = ((rivals.theta - TRUTH.theta) @ TRUTH.arms.T / SDS) ** 2 / 2
    assert 1 / (rivals.weights @ divergences).max() == pytest.approx(rivals.design.value, rel=1e-5)
    assert rivals.weights.sum() == pytest.approx(1)


def test_the_rival_truth_of_two_arms_meets_in_the_middle():
    rivals = lb.alternatives(lb.Instance.from_means(np.eye(2), [0, 4], noise_sd=[1, 3]))
    assert (rivals.theta, rivals.target.tolist()) == (pytest.approx(np.ones((1, 2)), abs=1e-3), [0])
    with pytest.raises(ValueError, match="must be linear"):
        lb.alternatives(lb.instances.misspecified())


@pytest.mark.parametrize(
    ("instance", "question", "expected"),
    [
        (basis([1, 0]), Best(1), 2),
        (basis([0, 0]), Top(1, 0.5), 32),
        (lb.instances.soare(2, 0.1), Best(0.05), 6.209913),  # by an independent prototype
        (basis([1, 0, 2.5]), Threshold(1, 0.5), 2 * (1 / 0.5**2 + 1 / 1.5**2 + 1 / 2**2)),
        (basis([0, 1, -1, 1, -1]), BeatsControl(0, 1), 2 * (1 + 2) ** 2 / 4),
    ],
)
def test_the_characteristic_time_with_a_tolerance(instance, question, expected):
    time = lb.characteristic_time(instance, question)
    assert time.value == pytest.approx(expected, rel=2e-6)
    assert time.gap <= 1e-6
    assert time.is_limit
    assert "a limit as δ → 0" in repr(time)


def test_the_quickest_answer_to_confirm_need_not_be_the_best():
    """The middle target is nearer both others than they are to each other."""
    truth = lb.Instance(np.eye(2), [1, 0], targets=[[0, 1], [-0.01, 0], [-0.02, -1]])
    time = lb.characteristic_time(truth, Best(1))
    assert (time.answer, time.value) == ((1,), pytest.approx(2 * (1.01 / 0.99) ** 2, rel=1e-5))
    with pytest.raises(ValueError, match="needs eps = 0"):
        lb.characteristic_time(truth, Top(2, 0.1))


def test_the_command_calls_it_a_limit(cli):
    out = " ".join(
        cli("complexity", "--example", "soare", "--control", "arm 1", "--eps", 0.1).out.split()
    )
    assert "only a limit" in out
    assert "fewer than" not in out


def test_the_gaussian_width_of_two_arms():
    width = lb.gaussian_width(lb.Instance(np.eye(2), [0.5, 0], noise_sd=[1, 3]), rng=0)
    assert width.low <= 64 / (2 * math.pi) <= width.high < 1.001 * width.low
    assert width.weights == pytest.approx([0.25, 0.75], abs=0.01)
    assert "estimate" in repr(width)


@pytest.mark.slow
def test_the_gaussian_widths_interval_holds_the_least_by_quadrature():
    """On independent arms at equal gaps, the mean maximum is that of every arm's own error."""
    rivals = 4

    def squared_width(share):
        def below(x):
            return (
                stats.norm.cdf(x * share**0.5)
                * stats.norm.cdf(x * ((1 - share) / rivals) ** 0.5) ** rivals
            )

        return integrate.quad(lambda x: 1 - below(x) - below(-x), 0, np.inf)[0] ** 2

    least = optimize.minimize_scalar(squared_width, bounds=(0.01, 0.9), method="bounded").fun
    widths = [
        lb.gaussian_width(basis([1] + [0] * rivals), confidence=0.999, rng=seed)
        for seed in range(8)
    ]
    assert all(width.low <= least <= width.high < 1.05 * width.low for width in widths)
    assert squared_width(1 / 3) > max(width.high for width in widths)  # ρ*'s design would not pass
