"""The cold start: its posterior against a direct one, its search, and its live experiments."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

import linbai as lb
from linbai.algorithms import Hierarchical
from linbai.algorithms.ours.acquisition import balanced, most_improving
from linbai.models import surface as surfaces
from linbai.models.arm_means import ArmMeans
from linbai.models.factor_kernel import FactorKernel
from linbai.models.runs import Runs
from linbai.models.surface import Surface
from theory.problem import factors_of

LEVELS = {"ligand": list("ABCDE"), "base": list("xyz"), "solvent": list("pq"), "heat": [4, 6, 8, 9]}
LABELS = {"a": list("ABC"), "b": list("wxyz"), "c": list("pq")}
ARMS, OUTCOMES = [0, 3, 3, 7, 10, 13, 18, 22], [4.0, 9, 11, 2, 7, 15, 6, 1]


def study_of(levels=LEVELS, goal="max", **options):
    return lb.from_table(levels, "~ .", goal=goal, **options)


def yields(runs):
    """The best is 30, at B, z, q and 8. Averaged over the rest, the best ligand is D."""
    is_b = runs["ligand"] == "B"
    ligand = 6 * is_b + 14 * (runs["ligand"] == "D")
    pair = 16 * (is_b & (runs["solvent"] == "q")) - 8 * is_b * (runs["solvent"] == "p")
    return ligand + pair + 8 * (runs["base"] == "z") - (runs["heat"] - 8) ** 2 / 2


def finish(experiment, outcome=yields, fails=lambda runs: runs["arm"] < 0):
    while not experiment.done:
        runs = experiment.ask()
        if (lost := fails(runs)).any():
            experiment.fail(runs.index[lost])
        if not lost.all():
            experiment.tell(runs.index[~lost], outcome(runs[~lost]))
    return experiment


def start(tmp_path, study, budget=30, **options):
    return lb.Experiment.create(
        tmp_path / "trial.jsonl", study, Hierarchical(budget, 5), rng=0, **options
    )


def surface_of(study):
    runs = [
        lb.Observation(np.array([arm]), np.array([1]), np.array([outcome]))
        for arm, outcome in zip(ARMS, OUTCOMES, strict=True)
    ]
    problem = study.problem
    return Surface.fitted(
        factors_of(problem), ArmMeans.of(problem, Runs.of(*runs)), np.random.default_rng(0)
    )


def direct_prior(levels, hyper, draw):
    """The sum of a term for each set of factors, and not their product."""
    kept, prior = np.exp(-hyper.weights[draw]), 0
    same = levels[:, None] == levels
    for term in map(np.array, itertools.product([False, True], repeat=len(kept))):
        prior += np.where(term, 1 - kept, kept).prod() * same[:, :, term].all(axis=2)
    return 1 + hyper.variance[draw] * prior + hyper.quirk[draw] * np.eye(len(levels))


def direct_posterior(surface, draw, arms=ARMS):
    """By conditioning on each run apart. Any runs past the outcomes only lower the covariance."""
    prior, seen = direct_prior(surface.factors.arms, surface._hyper, draw), surface.seen

    def gain(made):
        gram = prior[np.ix_(made, made)] + surface._hyper.noise[draw] * np.eye(len(made))
        return np.linalg.solve(gram, prior[made]).T

    standard = (np.array(OUTCOMES) - seen.centre) / seen.unit
    return gain(ARMS) @ standard, prior - gain(arms) @ prior[arms]


@pytest.mark.parametrize("by", [None, "b"])
def test_the_posterior_is_that_of_direct_conditioning(by):
    study = study_of(LABELS, by=by)
    surface, averaging = surface_of(study), np.eye(24)
    if by:
        averaging = np.array([study.settings[by] == own for own in study.target_settings[by]]) / 6
    targets = surface.factors.targets
    (means, variances), joint = surface.moments(targets), surface.covariance(targets, targets)
    for draw in range(3):
        mean, covariance = direct_posterior(surface, draw)
        covariance = averaging @ covariance @ averaging.T
        assert means[draw] == pytest.approx(averaging @ mean, abs=1e-6)
        assert variances[draw] == pytest.approx(np.diag(covariance), abs=1e-6)
        assert joint[draw] == pytest.approx(covariance, abs=1e-6)


@pytest.mark.slow
def test_the_chains_reach_the_posterior_of_the_hyperparameters():
    """Against importance sampling from the prior, with SciPy's normal density."""
    study, rng = study_of(LABELS), np.random.default_rng(1)
    factors, arms = factors_of(study.problem), np.arange(0, 24, 2)
    outcomes = factors.arms[arms, 1] + 0.4 * rng.normal(size=12)
    seen = ArmMeans.of(study.problem, Runs(arms, np.ones(12, dtype=int), outcomes))
    kernel, prior = FactorKernel(factors), rng.normal(size=(3000, 7))
    hyper = surfaces._hyperparameters(kernel, seen, prior)
    weights = np.array(
        [
            multivariate_normal.pdf(seen.means, cov=covariance + noise * np.eye(12))
            for draw, noise in enumerate(hyper.noise)
            for covariance in [direct_prior(factors.arms[arms], hyper, draw)]
        ]
    )
    weights /= weights.sum()
    assert 1 / (weights @ weights) > 100  # or a few draws would make the whole reference
    expected, count = weights @ prior, 300
    errors = np.sqrt(weights**2 @ (prior - expected) ** 2 + 1 / count)
    found = surfaces._sample(kernel, factors, seen, prior[:count], surfaces._STEPS, rng).mean(
        axis=0
    )
    assert (np.abs(found - expected) < 4 * errors).all()
    assert (np.abs(expected) > 6 * errors).any()  # so chains that stayed at the prior would fail


def test_a_batch_follows_the_expected_improvement_as_its_variances_fall():
    surface, planned = surface_of(study_of(LABELS)).thinned(1), []
    quantiles = norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    for _ in range(4):
        means, covariance = direct_posterior(surface, 0, ARMS + planned)
        moves = np.diag(covariance) / np.sqrt(np.diag(covariance) + surface._hyper.noise[0])
        made = np.unique(ARMS + planned)
        gains = np.zeros(24)
        for arm in range(24):
            rival = means[made[made != arm]].max()
            after = np.maximum(means[arm] + moves[arm] * quantiles, rival)
            gains[arm] = after.mean() - means[made].max()
        planned.append(int(gains.argmax()))
    arms = np.arange(24)
    assert (
        most_improving(
            surface, arms, arms[:0], np.ones(4, dtype=int), 1, np.ones(len(surface.factors.arms))
        ).tolist()
        == planned
    )


def test_the_opening_runs_are_balanced():
    levels = np.indices((5, 4, 10)).reshape(3, -1).T
    allowed = np.random.default_rng(0).permutation(200)
    picks = balanced(levels, allowed, allowed[:0], 20)
    assert [set(np.bincount(own)) for own in levels[picks].T] == [{4}, {5}, {2}]


def search(instance, noise_sd, seed):
    """The true means of the best setting run, of the pick, and of the luckiest run."""
    runs = []

    def sampler(arm, count, rng):
        outcomes = instance.means[arm] + noise_sd * rng.normal(size=count)
        runs.extend((outcome, instance.means[arm]) for outcome in outcomes)
        return outcomes

    pick = lb.run(instance, Hierarchical(30, 5), rewards=sampler, rng=seed).recommended
    assert len(runs) == 30
    return max(true for _, true in runs), instance.means[pick], max(runs)[1]


@pytest.fixture(scope="module")
def instance():
    table = study_of().settings.assign(y=yields)
    with pytest.warns(lb.StudyWarning):
        return lb.from_table(table, "y ~ .", goal="max").replay()[0]


@pytest.mark.slow
def test_it_finds_a_best_that_main_effects_hide(instance):
    best, pick, _ = np.array([search(instance, 0, seed) for seed in range(12)]).T
    assert (best == 30).sum() >= 8  # at random the chance is 1/4 each, and of this under 0.003
    assert (pick == best).all()


@pytest.mark.slow
def test_with_noise_the_pick_beats_the_luckiest_run(instance):
    _, pick, luckiest = np.array([search(instance, 8, seed) for seed in range(30)]).T
    assert pick.mean() > luckiest.mean()


@pytest.mark.slow
def test_the_memory_for_a_batch_over_100_000_settings():
    levels = np.indices((10,) * 5).reshape(5, -1).T.astype(float)
    instance = lb.Instance(levels, np.ones(5))
    tracemalloc.start()
    lb.run(instance, Hierarchical(50, 25), rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6


@pytest.mark.slow
def test_minimising_mirrors_maximising(tmp_path):
    (other := tmp_path / "other").mkdir()
    high = finish(start(tmp_path, study_of()))
    low = finish(start(other, study_of(goal="min")), lambda runs: -yields(runs))
    assert high.observations()["arm"].equals(low.observations()["arm"])
    status = lb.Experiment.open(low.path).status()
    assert status.leader == low.status().best_setting
    assert status.standings["estimate"].iloc[0] == pytest.approx(status.best_outcome, abs=0.05)
    assert "no guarantee" in str(status)


def test_by_chooses_the_best_average(tmp_path):
    experiment = finish(start(tmp_path, study_of(by="ligand"), 40))
    truth = study_of().settings.assign(y=yields).groupby("ligand", observed=True)["y"].mean()
    assert experiment.status().leader == "ligand=D"
    table = experiment.analyze().table
    assert (abs(table["estimate"] - truth.to_numpy()) < 4 * table["standard_error"]).all()


def test_failed_and_excluded_settings_are_neither_run_again_nor_picked(tmp_path):
    study = study_of()
    experiment, out = start(tmp_path, study), np.flatnonzero(study.settings["ligand"] == "D")
    experiment.ask()
    experiment.exclude(out)
    finish(experiment, fails=lambda runs: runs["base"] == "z")
    runs, status = experiment.observations(), experiment.status()
    assert set(runs["state"][runs["arm"].isin(out)]) == {"withdrawn"}
    assert runs["arm"][runs["state"] == "failed"].is_unique
    assert status.recommendation == runs["arm"][runs["outcome"].idxmax()]
    assert set(experiment.analyze().table["verdict"].iloc[out]) == {"excluded"}


def test_equal_outcomes_spread_the_runs_and_rule_nothing_out(tmp_path):
    experiment = finish(start(tmp_path, study_of()), lambda runs: 0 * runs["heat"])
    assert experiment.observations()["arm"].is_unique
    assert "by lot" in str(experiment.status())
    assert len(experiment.analyze().contenders) == 120


@pytest.mark.slow
def test_an_analysis_predicts_every_setting_and_claims_no_confidence(tmp_path):
    study = study_of()
    experiment = start(tmp_path, study)
    assert len(experiment.analyze().contenders) == 120
    analysis = finish(experiment).analyze()
    table, truth = analysis.table, yields(study.settings).to_numpy()
    assert analysis.answer.startswith("With 95% posterior probability")
    assert truth.argmax() in analysis.contenders
    assert len(analysis.contenders) < 120
    assert ((table["low"] <= truth - 30) & (truth - 30 <= table["high"])).all()
    assert analysis.residuals["residual"].abs().max() < 0.05
    analysis.report(tmp_path / "page.html")
    assert "no guarantee" in (tmp_path / "page.html").read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="Hierarchical cannot answer Top"):
        experiment.analyze(question=lb.questions.Top(2))


def test_a_reused_pilot_counts_as_runs(tmp_path):
    pilot = study_of().settings.iloc[::7].assign(y=yields)
    pilot.loc[pilot.index[3], "y"] = 99
    study = lb.from_table(pilot, "y ~ .", goal="max", candidates="factorial", noise_sd=0.01)
    status = start(tmp_path, study, reuse_pilot=True).status()
    assert status.leader == study.problem.labels[21]
    assert status.standings["estimate"].iloc[0] == pytest.approx(99, abs=0.05)


def test_a_file_of_levels_gives_every_combination(tmp_path):
    path = tmp_path / "levels.csv"
    path.write_text("ligand,base,solvent,heat\nA,x,p,4\nB,y,q,6\nC,z,,8\nD,,,9\nE,,,\n")
    pd.testing.assert_frame_equal(
        study_of(path, candidates="factorial").settings, study_of().settings
    )
    with pytest.raises(ValueError, match="--candidates factorial"):
        study_of(path)
    path.write_text("ligand,base\nA,x\nB,y\n")
    with pytest.warns(lb.StudyWarning, match="Only the table's 2 rows"):
        start(tmp_path, study_of(path))


def test_refusals():
    wide = lb.Instance(np.arange(600.0)[:, None], [1.0])
    with pytest.raises(ValueError, match="size limit of 500"):
        lb.run(wide, Hierarchical(501), rng=0)
    with pytest.raises(ValueError, match="that is one batch"):
        Hierarchical(4, batch_size=5)
    with pytest.raises(ValueError, match="once each"):
        study_of({"a": [1, 1, 2]})
