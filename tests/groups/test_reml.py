"""Variances, standard errors and degrees of freedom, against outside values and closed forms."""

import warnings

import numpy as np
import pandas as pd
import pytest
from grouped_worlds import harvest, quietly, study_of
from real_worlds import grid
from scipy import stats
from statsmodels.regression.mixed_linear_model import MixedLM

import linbai as lb
from linbai.models import clusters
from linbai.questions import BeatsControl, Threshold

RICE = "yield ~ rep + C(nitro)*management*gen + (1|rep:nitro) + (1|rep:nitro:management)"
BESAG = "yield ~ gen + (1|county) + (1|county:rep) + (1|county:rep:block) + (1|gen:county)"


def half_widths(study, question):
    table = quietly(lb.analyze, study, question=question).table
    return ((table.high - table.low) / 2).to_numpy()


@pytest.mark.parametrize("misfit", ["none", "auto"])
def test_rice_has_lme4s_variances_and_dunnetts_widths(data, misfit):
    path = data / "gomez.splitsplit.txt"
    nitrogen, varieties = (study_of(path, RICE, by=by, misfit=misfit) for by in ("nitro", "gen"))
    found = nitrogen.variance_components
    assert list(found.index) == ["rep:nitro", "rep:nitro:management", "Residual"]
    assert found.tolist() == pytest.approx([0.013257, 0, 0.43711], rel=1e-4, abs=0)
    assert "rep:nitro:management estimated as 0" in " ".join(str(nitrogen).split())
    assert half_widths(nitrogen, BeatsControl(0))[1:] == pytest.approx(0.615, abs=1e-3)
    # Dunnett's two-sided value for two comparisons on 80 degrees of freedom is 2.252.
    assert half_widths(varieties, BeatsControl(0))[1:] == pytest.approx(2.252 * 0.13938, rel=3e-3)


def test_besag_has_lme4s_variances_and_comparison(data):
    study = study_of(data / "besag.met.txt", BESAG)
    expected = [1275.46, 121.754, 50.407, 12.772, 201.302]
    assert study.variance_components.tolist() == pytest.approx(expected, rel=1e-4)
    table = lb.analyze(study).table
    assert (table.estimate.max(), table.gen[table.estimate.idxmax()]) == (
        pytest.approx(119.8035),
        "G05",
    )
    two = pd.DataFrame({"gen": ["G01", "G02"]})
    pair = study_of(data / "besag.met.txt", BESAG, targets=two, misfit="none")
    row = lb.analyze(pair, question=BeatsControl(0)).table.iloc[1]
    assert row.difference == pytest.approx(-3.28996, rel=1e-5)
    assert row.high - row.difference == pytest.approx(5.38724 * stats.t.ppf(0.975, 330), rel=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_unbalanced_tables_agree_with_statsmodels(seed):
    rng = np.random.default_rng(seed)
    terms = [["a", "a:b"], ["a", "b"], ["a", "a:t"], ["a", "b", "a:b"]][seed % 4]
    layout = grid(a=6, b=5, t=3, r=2 + 2 * (seed > 3)).sample(frac=0.7, random_state=seed)
    table = harvest(layout, {term: rng.uniform(0.5, 3) for term in terms}, rng)
    study = study_of(table, "y ~ t", random=terms, misfit="none")
    parts = {term: "0 + " + ":".join(f"C({name})" for name in term.split(":")) for term in terms}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = MixedLM.from_formula(
            "y ~ 0 + t", table, groups=np.zeros(len(table)), vc_formula=parts
        )
        theirs = model.fit(reml=True, method="bfgs", gtol=1e-8)
    variances = dict(zip(model.exog_vc.names, theirs.vcomp, strict=True))
    expected = [*map(variances.get, terms), theirs.scale]
    assert study.variance_components.tolist() == pytest.approx(expected, rel=2e-3, abs=1e-4)
    ours = lb.analyze(study).table.sort_values("t")
    assert ours.estimate.tolist() == pytest.approx(theirs.fe_params.tolist(), abs=1e-3)
    # statsmodels' own errors come from the joint Hessian, so they differ slightly from lme4's.
    assert ours.standard_error.tolist() == pytest.approx(theirs.bse_fe.tolist(), rel=0.01)


@pytest.mark.parametrize("size", [3, 100, 1e6])
def test_a_balanced_table_has_the_analysis_of_variance(size):
    table = harvest(
        grid(site=5, r=3, gen=2), {"site": 4 * size, "site:gen": size}, np.random.default_rng(1)
    )
    y = (table.y + 1e7).to_numpy().reshape(5, 3, 2)
    study = study_of(table.assign(y=y.ravel()), "y ~ gen + (1|site) + (1|site:gen)", misfit="none")
    residual, gaps = y.var(axis=1, ddof=1).mean(), np.diff(y.mean(axis=1))[:, 0]
    found = study.variance_components
    assert found["Residual"] == pytest.approx(residual, rel=1e-5)
    assert found["site:gen"] == pytest.approx(gaps.var(ddof=1) / 2 - residual / 3, rel=1e-5)
    paired = stats.t.ppf(0.975, 4) * stats.sem(gaps)
    assert half_widths(study, BeatsControl(0))[1] == pytest.approx(paired, rel=2e-3)
    errors = lb.analyze(study, question=Threshold(0)).table.standard_error
    assert errors[0] == pytest.approx(
        np.sqrt(y.mean(axis=1).var(axis=0, ddof=1).mean() / 5), rel=1e-4
    )


def test_a_variance_of_zero_on_few_degrees_of_freedom_keeps_its_error():
    table = grid(site=3, r=2, gen=2).assign(y=[1, 2, -1, 0, 2, 3, 0, 1, 3, 4, 1, 2.0])
    study = study_of(table, "y ~ gen", block="site", random="site:gen")
    assert study.variance_components["site:gen"] == 0
    error = np.sqrt(2 * study.variance_components["Residual"] / 6)
    assert half_widths(study, BeatsControl(0))[1] == pytest.approx(
        stats.t.ppf(0.975, 2) * error, rel=3e-3
    )


def test_random_blocks_recover_the_information_between_them():
    rng = np.random.default_rng(0)
    pairs = [(first, second) for first in range(6) for second in range(first)] * 2
    table = pd.DataFrame(
        {"block": np.repeat(range(30), 2), "gen": [f"g{at}" for at in np.ravel(pairs)]}
    )
    table = harvest(table, {"block": 0.5}, rng)
    study = study_of(table, "y ~ gen + (1|block)", misfit="none")
    between, residual = study.variance_components
    # Of a balanced design's information, 3/5 lies within its blocks.
    information = 10 * (0.6 / residual + 0.4 / (residual + 2 * between))
    covariance = study.fit.cov_params().to_numpy()
    assert covariance[1, 1] == pytest.approx(2 / information)
    assert between > 0


def test_every_way_to_split_the_runs_gives_one_fit(monkeypatch):
    layout = grid(site=8, year=4, gen=6, r=2).sample(frac=0.8, random_state=0)
    variances = {"site": 2, "year": 1, "site:gen": 0.5, "year:gen": 0.5, "site:year": 1}
    table, found = harvest(layout, variances, np.random.default_rng(0)), []
    for local in ([], [0, 2, 4], [2, 3], [0, 1, 2, 3, 4]):
        monkeypatch.setattr(clusters, "_subsets", lambda labels, own=local: [own[: len(labels)]])
        lb.protocol.memo.clear()
        study = study_of(table, "y ~ gen", random=list(variances), misfit="none")
        found.append([*study.variance_components, *half_widths(study, BeatsControl(0))])
    assert np.ptp(found, axis=0).max() < 1e-4


def test_shared_questions_give_the_paired_interval():
    rng, table = np.random.default_rng(0), grid(question=200, sample=3, model=2)
    chance = np.repeat(rng.beta(1, 1, (200, 1, 2)) / 2 + rng.random((200, 1, 1)) / 2, 3, axis=1)
    right = rng.binomial(1, chance)
    formula = "right ~ model + (1|question) + (1|question:model)"
    study = study_of(table.assign(right=right.ravel()), formula, family="binomial", misfit="none")
    means = right.mean(axis=1)
    paired = stats.t.ppf(0.975, 199) * stats.sem(np.diff(means)[:, 0])
    assert half_widths(study, BeatsControl(0))[1] == pytest.approx(paired, rel=0.03)
    analysis = lb.analyze(study)
    assert analysis.table.standard_error.tolist() == pytest.approx(stats.sem(means), rel=0.05)
    assert "approximation" in analysis.assumptions


def test_a_wrong_formula_is_seen_through_the_groups():
    table, means = grid(site=6, oven=3, flour=3), np.tile([3, -4, -4, -4, 2, 2, -4, 2, 2], 6)
    grown = harvest(table, {"site": 25, "site:oven": 0.1}, np.random.default_rng(0), 3 * means)
    study = study_of(grown, "y ~ oven + flour + (1|site) + (1|site:oven)")
    assert study.lack_of_fit.p_adjusted[0] < 1e-6
    assert 0 in quietly(lb.analyze, study).contenders
