"""Critical values against published ones, and coverage against the definitions."""

import numpy as np
import pandas as pd
import pytest
from coverage_cases import LAYOUTS, QUESTIONS, is_right, misses, one_way
from scipy import stats

import linbai as lb
from linbai.questions import BeatsControl, Best, Threshold, Top
from theory.noise import Estimated, Known

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

# Dunnett (1955, 1964): 5% constants for 2, 4 and 9 rivals, by degrees of freedom.
ONE_SIDED = {10: (2.15, 2.47, 2.81), 20: (2.03, 2.30, 2.60), None: (1.92, 2.16, 2.42)}
TWO_SIDED = {10: (2.57, 2.89, 3.24), 20: (2.38, 2.65, 2.95), None: (2.21, 2.44, 2.69)}


def balanced(means, df):
    """A study whose differences have a standard error of 1, on so many degrees of freedom."""
    count = len(means)
    table = pd.DataFrame({"a": [f"t{at}" for at in range(count)], "y": means})
    noise = Estimated(0.5**0.5, df) if df else Known(0.5**0.5)
    return lb.from_table(table, "y ~ a", goal="max", noise=noise)


@pytest.mark.parametrize("df", ONE_SIDED)
def test_dunnetts_constants(df):
    for rivals, one, two in zip((2, 4, 9), ONE_SIDED[df], TWO_SIDED[df], strict=True):
        study = balanced([0.0] + [-50.0] * rivals, df)
        best, control = (lb.analyze(study, question=ask).table for ask in (Best(), BeatsControl(0)))
        for found, published in [(-50 - best.low[1], one), (control.high[1] + 50, two)]:
            assert published - 0.005 <= found <= published + 0.025


def test_a_contender_is_dropped_at_that_constant():
    assert lb.analyze(balanced([0, -2.14, -50], 10)).contenders.tolist() == [0, 1]
    assert lb.analyze(balanced([0, -2.18, -50], 10)).contenders.tolist() == [0]


@pytest.mark.parametrize(("count", "df"), [(4, 6), (12, 30)])
def test_the_top_few_use_tukeys_constant(count, df):
    table = lb.analyze(balanced(-50.0 * np.arange(count), df), question=Top(2)).table
    exact = stats.studentized_range.ppf(0.95, count, df) / 2**0.5
    assert exact <= table.high[0] - 50 <= 1.01 * exact


def test_a_threshold_uses_the_largest_modulus():
    table = lb.analyze(balanced([1.0, 2, 3, 4, 5], None), question=Threshold(0)).table
    exact = stats.norm.isf((1 - 0.95**0.2) / 2) * 0.5**0.5
    assert exact <= table.high[0] - 1 <= 1.005 * exact


def test_unequal_replication_against_scipys_dunnett():
    runs = one_way(9, 2, 5, 3)
    runs["y"] = np.random.default_rng(0).normal(size=len(runs))
    control, *others = (group.to_numpy() for _, group in runs.groupby("a").y)
    theirs = stats.dunnett(*others, control=control, rng=0).confidence_interval()
    study = lb.from_table(runs, "y ~ a", goal="min", misfit="none")
    ours = lb.analyze(study, question=BeatsControl("A")).table
    assert pytest.approx(np.array(theirs), abs=0.015) == ours[["low", "high"]][1:].to_numpy().T


@pytest.mark.slow
@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_coverage_in_ties_is_exact_or_conservative(layout, question):
    """At δ = 0.3, 250 tables tell 30% from the 45% or more of a rule that is not simultaneous."""
    wrong = misses(layout, QUESTIONS[question], 250, delta=0.3)
    assert stats.binomtest(wrong, 250, 0.3, alternative="greater").pvalue > 0.001
    if question != "top 2":  # whose intervals are about order statistics, and so have slack
        assert stats.binomtest(wrong, 250, 0.3, alternative="less").pvalue > 0.001


@pytest.mark.slow
def test_coverage_from_the_table_on_with_gaps_just_past_eps():
    rng, runs, means = np.random.default_rng(0), one_way(2, 2, 2, 2), np.array([0, 0, 0.51, 0.51])
    questions, wrong = [Best(0.5), Top(2, 0.5), Threshold(0, 0.5), BeatsControl(0, 0.5)], 0
    for _ in range(40):
        table = runs.assign(y=rng.normal(np.repeat(means, 2), 0.5))
        study = lb.from_table(table, "y ~ a", goal="min")
        found = (lb.analyze(study, question=ask, confidence=0.8) for ask in questions)
        wrong += np.array([not is_right(one.table, one.question, means, -1) for one in found])
    assert wrong.max() <= stats.binom.isf(0.001, 40, 0.2)


def test_a_straight_line_has_one_comparison_whatever_its_number_of_doses():
    doses = np.arange(30.0)
    study = lb.from_table(pd.DataFrame({"x": doses, "y": doses}), "y ~ x", goal="max", noise_sd=1)
    error = 29 / np.sqrt(np.sum((doses - doses.mean()) ** 2))
    assert (-29 - lb.analyze(study).table.low[0]) / error == pytest.approx(1.645, abs=0.035)
