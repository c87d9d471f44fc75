import numpy as np
import pytest
from scipy.stats import binomtest

import linbai as lb
from linbai.inference.stopping import MixtureRule
from linbai.questions import Best


def false_proofs(rule_delta, trials=150):
    """How often some rival just beyond eps is ever proved good, over 30 batches that double."""
    problem, means = lb.Problem(np.eye(3)), np.array([0.0501, 0, 0])
    rule, rng, count = MixtureRule(problem, Best(0.05), rule_delta), np.random.default_rng(0), 0
    for _ in range(trials):
        sizes = np.repeat(np.ceil(1.4 ** np.arange(22))[:, None], 3, axis=1)
        sums = sizes * means + np.sqrt(sizes) * rng.normal(size=sizes.shape)
        fits = [
            lb.fit(problem, lb.Observation([0, 1, 2], *batch))
            for batch in zip(sizes, sums, strict=True)
        ]
        count += any(0 not in rule.weigh(fits, (rival,))[0] for rival in (1, 2))
    return binomtest(count, trials, 0.2, alternative="greater").pvalue


@pytest.mark.slow
def test_a_false_margin_is_proved_no_more_often_than_delta():
    assert false_proofs(0.2) > 0.01
    assert false_proofs(1.6) < 0.01  # a rule with an eighth of the threshold is caught


def test_the_evidence_for_one_batch_by_hand():
    problem = lb.Problem(np.eye(2), noise_sd=2)
    fit = lb.fit(problem, lb.Observation([0, 1], [8, 8], [24.0, 0.0]))
    # In units of the noise: a lead of 1.5 and an eps of 0.5, with precision 4 and scale 2.
    halvings = np.arange(-2, 25, 0.5)
    bets = np.maximum(2 * 2**-halvings, 0.5)
    prior = 1 / (1 + ((halvings - 4) / 3) ** 2)
    wealth = np.average(np.exp(bets * 8 - bets**2 * 2), weights=prior)
    for delta, unproved in [((1 - 1e-9) / wealth, [1]), ((1 + 1e-9) / wealth, [])]:
        assert MixtureRule(problem, Best(1.0), delta).weigh([fit], (0,))[0].tolist() == unproved
