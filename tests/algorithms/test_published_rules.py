"""What is particular to each published algorithm."""

import math

import numpy as np
import pytest
from scipy.stats import binomtest, norm

import linbai as lb
from linbai import algorithms as alg
from linbai.algorithms.rivals.peace import gaussian_width

SECTION_7 = lb.instances.model_selection(9, 1e-3)


def noiseless(instance):
    return lb.Resampler(instance.means[:, None])


def exact_run(instance, algorithm, **options):
    return lb.run(instance, algorithm, rewards=noiseless(instance), rng=0, **options)


def test_opt_is_the_largest_affordable_dimension():
    assert [alg.opt([1, 3, 7], lambda d, most=most: d <= most) for most in (0, 1, 6, 9)] == [
        None,
        1,
        3,
        7,
    ]


@pytest.mark.parametrize(("budget", "dimension"), [(112, 10), (111, 9), (91, 8), (32, 4)])
def test_gems_picks_the_dimension_that_its_budget_affords(budget, dimension):
    # 4ι = 8d here, and r_d = d² + d + 2.
    instance = lb.instances.standard_basis(np.eye(10)[0])
    assert (
        exact_run(instance, alg.GEMSc(0.1, rounds=1, selection_budget=budget)).trace.dimension[0]
        == dimension
    )


@pytest.mark.parametrize(("kind", "factor"), [(alg.GEMSc, 4), (alg.GEMSm, 16)])
def test_gems_round_sizes(kind, factor):
    trace = exact_run(
        lb.instances.standard_basis([0, 1e-3]), kind(0.1, rounds=9, selection_budget=256)
    ).trace
    # ι = 4 in two dimensions, so round 3 meets B exactly; round 4 affords only one dimension.
    assert trace.dimension.tolist() == [2, 2, 2, 1]
    expected = [factor * 4**k * 4 * math.log(4 * k**2 / 0.1) for k in (1, 2, 3)]
    assert trace.pulls[:3].tolist() == pytest.approx(expected, rel=0.01)


def test_gems_stops_when_nothing_is_affordable():
    result = exact_run(SECTION_7, alg.GEMSc(0.1, rounds=3, selection_budget=2))
    assert (result.samples, len(result.survivors)) == (0, 10)


def test_gems_b_halves_its_margin_each_round():
    instance = lb.instances.standard_basis([1, 0.4, 0.7, 0.85])
    result = exact_run(instance, alg.GEMSb(301, rounds=3, selection_budget=1e4))
    assert (result.trace.pulls.tolist(), result.trace.survivors.tolist()) == ([100] * 3, [4, 3, 2])
    assert result.survivors.tolist() == [0]


def test_gems_keeps_to_the_problems_nested_models():
    instance = lb.Instance(np.eye(10), np.eye(10)[0], dims=[3, 7])
    assert (
        exact_run(instance, alg.GEMSc(0.1, rounds=1, selection_budget=111)).trace.dimension[0] == 7
    )


def test_algorithm_2_finds_the_best_in_the_small_model():
    result = lb.run(SECTION_7, alg.AdaptiveGEMS(0.05), horizon=100_000, rng=1)
    deciding = result.trace[result.trace.loop == 5].iloc[-1]
    assert (result.correct, result.stopped, deciding.dimension) == (True, False, 9)
    assert deciding.stage == "GEMSc(n=4, B=256)"
    assert result.settled_at in (deciding.samples, 0)  # 0 when the opening guess is lucky
    robust = exact_run(SECTION_7, alg.AdaptiveGEMS(0.05, base=2, misspecified=True), horizon=10**5)
    assert robust.trace.stage.str.startswith("GEMSm").all()


@pytest.mark.slow
def test_algorithm_2_outlasts_a_thousand_loops():
    result = lb.run(
        lb.instances.standard_basis([9, 0]), alg.AdaptiveGEMS(0.1), horizon=2_000_000, rng=0
    )
    assert result.correct
    assert result.trace.loop.max() > 1000


def test_algorithm_4_validates_with_half_its_budget():
    result = lb.run(SECTION_7, alg.SelectValidate(20_000), rng=0)
    last = result.trace.iloc[-1]
    assert last.stage == "validation"
    assert set(last.allocation.values()) == {10_000 // last.survivors}
    assert result.samples - last.pulls <= 10_000


def test_algorithm_7_validates_in_every_loop():
    trace = exact_run(
        lb.instances.standard_basis([4, 0]), alg.RobustGEMS(0.1, eps=0.5), horizon=5000
    ).trace
    sizes = [max(pulls.values()) for pulls in trace[trace.stage == "validation"].allocation]
    assert sizes[:3] == [math.ceil(32 * math.log(80 * loop**3)) for loop in (1, 2, 3)]


def test_od_linbai_phases():
    # m = (1014 − 8 − 4 − 2)/3, shared equally among independent survivors.
    trace = exact_run(lb.instances.standard_basis(np.arange(8)), alg.ODLinBAI(1014)).trace
    assert trace.survivors.tolist() == trace.dimension.tolist() == [8, 4, 2]
    assert trace.pulls.tolist() == [8 * 42, 4 * 84, 2 * 167]


def test_od_linbai_reduces_the_dimension_and_the_support():
    flat = lb.instances.sphere(200, 3, intrinsic_dim=3, min_gap=0, rng=0)
    embedded = lb.Instance(np.tile(flat.arms, 3), np.r_[flat.theta, np.zeros(6)])
    trace = exact_run(embedded, alg.ODLinBAI(100)).trace
    assert trace.dimension.tolist() == [3, 2]
    assert len(trace.allocation[0]) <= 7


@pytest.mark.slow
def test_od_linbai_on_soare_errs_as_its_last_phase_dictates():
    results = lb.simulate(
        lb.instances.soare(10, 0.1), {"od": alg.ODLinBAI(3010)}, trials=600, rng=0
    )
    each = math.ceil((3010 - 21) / 4 / 2)
    expected = norm.cdf(-2 * (1 - math.cos(0.1)) / math.sqrt(2 / each))  # 0.446
    assert binomtest(int((~results.correct).sum()), 600, expected).pvalue > 1e-3


@pytest.mark.parametrize("kind", [alg.GSE, alg.LinearExploration, alg.SequentialHalving])
def test_halving_schedules(kind):
    trace = exact_run(lb.instances.sphere(11, 5, rng=0), kind(2640)).trace
    assert (trace.survivors.tolist(), trace.pulls.tolist()) == ([11, 6, 3, 2], [660] * 4)


def test_only_linear_exploration_pulls_an_eliminated_arm():
    soare = lb.instances.soare(3, 0.1)
    last = exact_run(soare, alg.LinearExploration(600)).trace.allocation[1]
    assert max(last, key=last.get) == 1
    assert set(exact_run(soare, alg.GSE(600)).trace.allocation[1]) == {0, 3}


@pytest.mark.parametrize("zeta", [1, 0.1])
def test_rage_round_sizes(zeta):
    trace = exact_run(lb.instances.standard_basis([0, 0.2]), alg.RAGE(0.1, zeta=zeta)).trace
    expected = [2 * 4**k * 4 * (1 + zeta) * math.log(80 * k**2) for k in trace["round"]]
    assert trace.pulls.tolist() == pytest.approx(expected, rel=0.01)
    assert len(trace) == (2 if zeta == 1 else 3)  # the width is 2⁻ᵏ/√(1 + ζ)


def test_the_gaussian_width_of_two_arms():
    # (E max)² = Var(difference)/(2π), and Elfving's theorem gives the least variance, 16.
    width, weights = gaussian_width(np.eye(2), np.array([[3.0, 0], [0, 1]]))
    assert width == pytest.approx(16 / (2 * math.pi), rel=0.2)
    assert weights == pytest.approx([0.75, 0.25], abs=0.01)


def test_peace_halves_its_criterion():
    # ι = 2·survivors for independent arms.
    trace = exact_run(
        lb.instances.standard_basis(np.arange(8)), alg.Peace(400, criterion="iota")
    ).trace
    assert (trace.survivors.tolist(), trace.pulls.tolist()) == ([8, 4, 2, 2], [100] * 4)


@pytest.mark.parametrize("criterion", ["gamma", "iota"])
def test_peace_spends_every_round_on_bundles_whose_pairs_are_wide(criterion):
    bundles = np.random.default_rng(0).integers(2, size=(12, 6)) * 3.0
    instance = lb.Instance(np.eye(6), theta=2.0 ** -np.arange(6), targets=bundles)
    trace = exact_run(instance, alg.Peace(1200, criterion=criterion)).trace
    assert trace.survivors.min() == 2
    assert trace.pulls.sum() > 1200 - len(trace)


def test_bayes_gap_pulls_one_at_a_time_among_the_leaders():
    result = exact_run(lb.instances.standard_basis([1, 0.9, -9]), alg.BayesGap(200, hardness=800))
    assert (result.trace.pulls == 1).all()
    assert abs(result.counts[0] - result.counts[1]) <= 1
    assert result.counts[2] == 1


def test_lin_gap_e_stops_where_its_bound_says():
    result = exact_run(
        lb.instances.standard_basis([1, 0]), alg.LinGapE(0.1, theta_bound=1, growth=0)
    )

    def bound(total):
        v = 1 + np.array([total - total // 2, total // 2])
        scale = math.sqrt(2 * math.log(4 * math.sqrt(v.prod()) / 0.1)) + 1
        return -(v[0] - 1) / v[0] + scale * math.sqrt((1 / v).sum())

    assert result.samples == next(total for total in range(2, 999) if bound(total) <= 0)
    assert exact_run(lb.instances.soare(2, 0.1), alg.LinGapE(0.1)).counts.argmax() == 1


def test_static_designs():
    instance = lb.instances.soare(2, 0.5)
    assert exact_run(instance, alg.Static(9, design=[2, 3, 4])).counts.tolist() == [2, 3, 4]
    assert exact_run(instance, alg.Static(9, design="uniform")).counts.tolist() == [3, 3, 3]
    assert exact_run(instance, alg.Static(10, design="g")).counts.tolist() == [5, 5, 0]
    with pytest.raises(ValueError, match="cannot compare all the targets"):
        exact_run(instance, alg.Static(9, design=[9, 0, 0]))


def test_algorithm_2_says_when_no_round_is_affordable():
    remote = lb.Instance([[1.0], [2.0]], [1e-8], targets=[[0], [1e8]])
    with pytest.raises(ValueError, match="no round is affordable"):
        lb.run(remote, alg.AdaptiveGEMS(0.05), horizon=1000)
