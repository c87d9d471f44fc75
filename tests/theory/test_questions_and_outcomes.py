import pickle

import numpy as np
import pytest
from scipy import stats

import linbai as lb
from linbai import algorithms as alg
from linbai.questions import Best


def test_best_is_a_frozen_value():
    assert {Best(), Best(0), pickle.loads(pickle.dumps(Best(0.0)))} == {Best(0.0)}
    with pytest.raises(AttributeError):
        Best().eps = 1


def test_the_margins_of_best_hold_exactly_for_its_right_answers():
    rng = np.random.default_rng(0)
    targets, theta = rng.normal(size=(30, 3)), rng.normal(size=3)
    means, question = targets @ theta, Best(1.0)
    for target in range(30):
        rows, offsets = question.margins(targets, (target,))
        assert question.loss(target, means) == pytest.approx(means.max() - means[target])
        assert (rows @ theta + offsets >= 0).all() == (means[target] >= means.max() - 1)
    assert question.answer([np.nan, 1, 2]) == (2,)


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda **options: (
            lb.run(lb.instances.soare(3, 0.3), alg.TrackBudget(90, **options), rng=0).counts
        ),
        lambda **options: (
            lb.run(lb.instances.soare(3, 0.3), alg.TrackConfidence(0.1, **options), rng=0).counts
        ),
        lambda **options: lb.plan(lb.Problem(np.eye(3)), rng=0, **options).allocation,
    ],
    ids=["TrackBudget", "TrackConfidence", "plan"],
)
def test_eps_is_short_for_best(make):
    assert make(eps=0.5).tolist() == make(question=Best(0.5)).tolist() != make(eps=0.1).tolist()
    assert make(eps=0.5).tolist() == make(eps=0.5, question=Best(0.5)).tolist()
    with pytest.raises(ValueError, match=r"eps=0.1 contradicts question=Best\(eps=0.5\)"):
        make(eps=0.1, question=Best(0.5))
    with pytest.raises(ValueError, match=r"question must be one of lb\.questions"):
        make(question="best")


def test_a_plan_for_a_budget_finds_the_questions_eps():
    plan = lb.plan(lb.Problem(np.eye(2)), budget=100, question=Best())
    assert plan.question.eps == plan.eps == pytest.approx(stats.norm.ppf(0.95) * 0.2)
    with pytest.raises(ValueError, match="exactly one of eps"):
        lb.plan(lb.Problem(np.eye(2)), budget=100, question=Best(0.5))
    with pytest.raises(ValueError, match="eps must be above 0"):
        lb.plan(lb.Problem(np.eye(2)), question=Best())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rewards", "draw"),
    [
        ("gaussian", lambda rng, size: rng.normal(0.4, 2, size)),
        ("bernoulli", lambda rng, size: rng.random(size) < 0.4),
        (lb.Resampler([[0, 1, 5]] * 2), lambda rng, size: rng.choice([0, 1, 5], size)),
        (
            lb.Resampler([[0, 1, 5]] * 2, noise_sd=2),
            lambda rng, size: rng.choice([0, 1, 5], size) + rng.normal(0, 2, size),
        ),
    ],
    ids=["gaussian", "bernoulli", "resampled", "resampled with noise"],
)
def test_sums_of_squares_are_those_of_single_runs(rewards, draw):
    seen = []

    class Recorder:
        def run(self, problem, context):
            for _ in range(3000):
                seen.append((yield lb.Batch([0, 1], [3, 1])))
            context.recommend(0)

    lb.run(lb.Instance(np.eye(2), [0.4, 0.4], noise_sd=2), Recorder(), rewards=rewards, rng=0)
    sums, squares = (
        np.array([getattr(one, name) for one in seen]) for name in ("sums", "sums_of_squares")
    )
    assert squares[:, 1] == pytest.approx(sums[:, 1] ** 2)
    single = draw(np.random.default_rng(1), (3000, 3)).astype(float)
    scatter = (squares[:, 0] - sums[:, 0] ** 2 / 3).round(6)
    assert stats.ks_2samp(scatter, (3 * single.var(axis=1)).round(6), method="asymp").pvalue > 1e-3
