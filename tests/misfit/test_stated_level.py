"""Least favourable truths, on which a rule that trusted its formula or its noise would fail.

These are a few trials of tests/benchmarks/misfit.py's worlds.
"""

from itertools import islice

import numpy as np
import pytest
import real_worlds as real
from scipy import stats

import linbai as lb
from linbai.inference.wide_intervals import OwnMeanSequences
from linbai.models import Examination, Runs
from linbai.studies.study import working_problem

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::linbai.StudyWarning")]


@pytest.mark.parametrize(
    ("name", "trials"),
    [
        ("30, 4, 4, analysis", 80),  # where the pooled intervals miss in 17%
        ("Counts, search", 14),  # 33% at a dispersion of 1
        ("Rare sales, search", 10),  # 38% by each batch's own scatter
        ("A spike among departures, search", 12),
        ("Understated noise, a plan", 8),
        ("Lifetimes", 10),  # 86% by every result that is in
        ("Low runs fail", 5),
    ],
)
def test_a_world_keeps_its_level(name, trials):
    found = islice(real.WORLDS[name][0](np.random.default_rng(0), "auto"), trials)
    assert sum(wrong for wrong, _ in found) <= stats.binom.isf(0.02, trials, 0.05)


def test_real_yields(data):
    wrong, runs = next(real.real_search("Buchwald-Hartwig", 5)(np.random.default_rng(0), "auto"))
    assert (wrong, runs <= 1500) == (False, True)


@pytest.mark.parametrize("noise_sd", [1, None])
def test_each_settings_own_sequence_holds_at_every_look(noise_sd):
    """At δ = ½, since the bound is far from tight. An interval for one look would miss in most."""
    study = real.study_of(real.grid(a=15, b=14), "~ a + b", "any", noise_sd=noise_sd)
    problem, rng, misses = working_problem(study), np.random.default_rng(0), 0
    question, arms = lb.questions.Threshold(0), np.arange(210)
    for _ in range(12):
        runs, missed = Runs.of(), False
        for size in 2 ** np.arange(1, 11):
            sums = rng.normal(0, size**0.5, 210)
            squares = sums**2 / size + rng.chisquare(size - 1, 210)
            runs = Runs.of(runs, lb.Observation(arms, np.full(210, size), sums, squares))
            found = OwnMeanSequences(Examination(problem, runs), 0.5).distances(question)
            missed |= bool((found.low > 0).any() or (found.high < 0).any())
        misses += missed
    assert misses <= 6
