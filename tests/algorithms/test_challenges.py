"""TrackConfidence's test without a union bound, and its exploration."""

import numpy as np
import pytest
from scipy.stats import binomtest

import linbai as lb
from linbai.algorithms import TrackConfidence
from linbai.algorithms.ours.rounds import exploring_runs
from linbai.algorithms.ours.stopping_test import StoppingTest
from linbai.inference.batch_fits import batch_fits
from linbai.inference.challenges import Challengers, Challenges
from linbai.inference.stopping import MixtureRule
from linbai.questions import Best

ARMS = 12


def batch(size, rng):
    """From arms that all tie, which is least favourable to the first as the best."""
    sums, counts = np.sqrt(size) * rng.normal(size=ARMS), np.full(ARMS, size)
    squares = sums**2 / size + rng.chisquare(size - 1, ARMS)
    return lb.Observation(np.arange(ARMS), counts, sums, squares)


def chance_of_so_many_losses(case_type, learns, delta=0.2, trials=150):
    """Of the best being ruled out as often as it is, were its true rate 0.2."""
    problem, rng, losses = lb.Problem(np.eye(ARMS)), np.random.default_rng(0), 0
    for _ in range(trials):
        batches = batch_fits(problem, Best(), delta, learns=learns)
        case = case_type(batches, Best(), shifts=False)
        for size in np.ceil(2 * 1.5 ** np.arange(20)).astype(int):
            case.add(batch(size, rng))
        losses += 0 not in case.lack((1,)).positions
    return binomtest(losses, trials, 0.2, alternative="greater").pvalue


class Peeking(StoppingTest):
    """Broken: it chooses the challengers after it has seen the batch."""

    def add(self, batch):
        super().add(batch)
        self._challengers[-1] = Challengers(*np.argsort(-self.merits())[:2])


@pytest.mark.slow
@pytest.mark.parametrize("learns", [False, True])
def test_the_best_is_ruled_out_no_more_often_than_delta(learns):
    assert chance_of_so_many_losses(StoppingTest, learns) > 0.01


@pytest.mark.slow
def test_a_broken_rule_is_caught():
    assert chance_of_so_many_losses(Peeking, False, trials=40) < 0.01
    assert chance_of_so_many_losses(StoppingTest, False, delta=0.8, trials=80) < 0.01


def test_wealth_adds_up_over_changing_challengers_by_hand():
    problem = lb.Problem(np.eye(3), noise_sd=2)
    fits = [
        lb.fit(problem, lb.Observation([0, 1, 2], [8] * 3, 8 * np.array(means)))
        for means in ([0, 1.0, -5], [0, -5, 2.0])
    ]
    # Target 0 trails by 0.5 and then 1 noise sd, each with precision 4, on a scale of √6.
    halvings = np.arange(-2, 25, 0.5)
    bets, prior = 6**0.5 * 2**-halvings, 1 / (1 + ((halvings - 4) / 3) ** 2)
    wealth = np.average(np.exp(bets * 4 * 1.5 - bets**2 * 4), weights=prior)
    for delta, is_left in [(0.999 / wealth, True), (1.001 / wealth, False)]:
        challenges = Challenges(3)
        challenges.update(
            MixtureRule(problem, Best(), delta), fits, [Challengers(1, 2), Challengers(2, 1)]
        )
        assert (0 in challenges.left) == is_left


def simulated(instance, method, trials):
    return lb.simulate(instance, {"": method}, trials=trials, rng=0, solver="newton")


@pytest.mark.slow
@pytest.mark.parametrize("eps", [0, 0.1])
def test_many_near_ties_keep_the_error_rate(eps):
    instance = lb.instances.standard_basis([eps + 0.02] + [0] * 7)
    errors = int((~simulated(instance, TrackConfidence(0.4, eps=eps), 60).correct).sum())
    assert binomtest(errors, 60, 0.4, alternative="less").pvalue < 0.01


@pytest.mark.slow
def test_an_unlucky_best_arm_does_not_starve():
    instance = lb.instances.standard_basis([0, 0, 0, 0, 0.02])
    summary = lb.summarize(simulated(instance, TrackConfidence(0.2), 120))
    (row,) = summary.table.itertuples()
    assert row.median_samples < row.p95_samples < row.max_samples <= 20 * row.median_samples
    assert "longest" in str(summary)


@pytest.mark.slow
def test_it_is_within_two_and_a_half_times_the_lower_bound_on_soare():
    assert simulated(lb.instances.soare(10, 0.1), TrackConfidence(0.05), 80).samples.mean() < 1500


def test_exploration_follows_the_design_through_rounds_too_small_for_it():
    design = lb.minimax_design(np.eye(3), np.diag([1.0, 2, 3]) ** 0.5)
    total = sum(exploring_runs(design, made, 10) for made in range(0, 15_000, 10))
    assert total.sum() == 600
    assert total == pytest.approx([100, 200, 300], abs=3)
