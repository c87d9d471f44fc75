"""How random terms are spelt, refused, found and shown."""

import numpy as np
import pytest
from grouped_worlds import harvest, quietly, study_of
from real_worlds import grid
from scipy import stats

import linbai as lb
from linbai.models import clusters
from linbai.models.mixed import reml


@pytest.fixture(scope="module")
def trial():
    variances = {"site": 4, "site:rep": 1, "site:gen": 2}
    return harvest(grid(site=5, rep=3, gen=4), variances, np.random.default_rng(0))


def one_line(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize(
    ("formula", "random"),
    [
        ("y ~ (1|site) + gen + ( 1 | site : rep ) + (1|site:gen)", None),
        ("y ~ gen + (1|site/rep) + (1||site:gen)", None),
        ("y ~ gen + Error(site/(rep + gen))", None),
        ("y ~ gen + Error(site/(rep * gen))", None),
        ("y ~ gen", ["site/rep", "site:gen"]),
        ("y ~ gen", "site + site:rep, site:gen"),
        ("y ~ gen + (1|site)", ["~ 1 | site/rep", "(1|site:gen)"]),
        ("y ~ . + (1|site/rep) + (1|site:gen)", None),
    ],
)
def test_every_spelling_gives_one_model(trial, formula, random):
    expected = study_of(trial, "y ~ gen", random=["site", "site:rep", "site:gen"])
    found = study_of(trial, formula, random=random).variance_components
    assert found.to_dict() == pytest.approx(expected.variance_components.to_dict(), rel=1e-4)


def test_terms_keep_the_users_spelling(trial):
    table = trial.rename(columns={"site": "Test site"})
    study = study_of(table, "y ~ gen + (1|C(GEN):`test site`)", random="Test site")
    assert list(study.variance_components.index) == ["C(GEN):test site", "Test site", "Residual"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ gen + (gen|site)", {}, r"random slope.*\(1\|site:gen\)"),
        ("y ~ gen + (1 + x|site)", {}, r"random slope.*\(1\|site:x\)"),
        ("y ~ gen", {"random": "0 + x | site"}, "random slope"),
        ("y ~ gen + (1|year)", {}, "year has only one level"),
        ("y ~ gen + (1|site:rep:gen)", {}, "a level for every row"),
        ("y ~ gen + (1|gen)", {}, "gen is already in the formula"),
        ("y ~ gen * site + (1|site:gen)", {}, "already in the formula"),
        ("y ~ gen", {"random": "site", "block": "site/rep"}, "or the blocks"),
        ("y ~ gen", {"random": ["site", "farm"]}, "farm makes the same comparisons"),
        ("mean ~ gen + (1|site:gen)", {}, "does not converge"),
        ("y ~ gen + (1|place)", {}, "no column 'place'"),
        ("y ~ gen + (1|y)", {}, "'y' is the outcome"),
        ("y ~ gen + (1|site:)", {}, "cannot be read"),
        ("~ gen + (1|site)", {"noise_sd": 1}, "needs a table with outcomes"),
        ("y ~ gen + (1|site)", {"noise_by": "gen"}, "cannot go with noise_by"),
        ("y ~ gen", {"random": 3}, "random must be"),
    ],
)
def test_bad_terms_get_one_clear_message(trial, formula, options, message):
    table = trial.assign(year=2020, x=range(60), farm=trial.site + "!")
    table["mean"] = table.groupby(["site", "gen"]).y.transform("mean")
    with pytest.raises(ValueError, match=message):
        study_of(table, formula, **options)


def test_the_remedy_for_a_slope_works(trial):
    assert study_of(trial, "y ~ gen + (1|site) + (1|site:gen)").variance_components.all()


def test_a_fit_that_runs_out_of_steps_is_refused(trial, monkeypatch):
    monkeypatch.setattr(reml, "_MOST_STEPS", 1)
    with pytest.raises(ValueError, match="site, site:gen does not converge"):
        study_of(trial.iloc[3:], "y ~ gen", random=["site", "site:gen"])


def test_terms_past_the_size_limit_are_refused(monkeypatch):
    monkeypatch.setattr(clusters, "MAX_LINKED_PAIRS", 5000)
    monkeypatch.setattr(clusters, "MAX_WIDE_ENTRIES", 5000)
    table = harvest(grid(a=20, b=20, gen=2), {}, np.random.default_rng(0))
    with pytest.raises(ValueError, match="past the size limit"):
        study_of(table, "y ~ gen", random=["a", "b"])


@pytest.mark.parametrize("block", ["site/rep", "site:rep", "rep:site", "rep %in% site", "rep"])
def test_an_outer_block_that_interacts_becomes_a_term(trial, block):
    numbered = trial.assign(rep=trial.site + trial.rep)
    study = study_of(numbered if block == "rep" else trial, "y ~ gen", block=block)
    assert study.variance_components["site:gen"] > 0
    assert "so site:gen is a random term" in one_line(study)


def test_a_terms_test_is_the_f_test_of_a_balanced_table():
    table = harvest(grid(day=4, twice=2, gen=3), {"day:gen": 2}, np.random.default_rng(2))
    y = table.y.to_numpy().reshape(4, 2, 3)
    cells = y.mean(axis=1)
    apart = cells - cells.mean(axis=0) - cells.mean(axis=1, keepdims=True) + cells.mean()
    p_value = stats.f.sf(2 * np.sum(apart**2) / 6 / y.var(axis=1, ddof=1).mean(), 6, 12)
    assert f"(p = {p_value:.2g})" in one_line(study_of(table, "y ~ gen", block="day"))


def test_a_wrong_formula_does_not_pass_for_a_term():
    table = grid(day=6, twice=2, a=3, b=3)
    noise = (
        np.tile(np.repeat([1, -1], 9), 6)
        * np.random.default_rng(0).normal(size=(6, 1, 9)).repeat(2, 1).ravel()
    )
    study = study_of(
        table.assign(y=noise + 9.0 * ((table.a == "a0") & (table.b == "b0"))),
        "y ~ a + b",
        block="day",
    )
    assert list(study.variance_components.index) == ["Residual"]


def test_readings_of_a_unit_count_as_the_unit():
    table = grid(diet=2, animal=5, reading=3)
    table = harvest(
        table.assign(animal=table.diet + table.animal), {"animal": 4}, np.random.default_rng(0)
    )
    study = study_of(table, "y ~ diet")
    assert "animal is taken as the unit" in one_line(study)
    expected = stats.ttest_ind(*table.y.to_numpy().reshape(2, 5, 3).mean(axis=2)[::-1])
    row = lb.analyze(study, question=lb.questions.BeatsControl(0)).table.iloc[1]
    assert (row.low, row.high) == pytest.approx(expected.confidence_interval(), rel=0.03)
    assert list(study_of(table, "y ~ diet", misfit="none").variance_components.index) == [
        "Residual"
    ]


def test_copies_of_a_row_count_once():
    table = harvest(grid(diet=2, animal=5), {}, np.random.default_rng(0))
    table["animal"] += table.diet
    once, thrice = (
        quietly(lb.analyze, study_of(table.loc[table.index.repeat(n)], "y ~ diet")).table
        for n in (1, 3)
    )
    # One of them may be raised for unequal noise.
    assert thrice.standard_error.min() == pytest.approx(once.standard_error.min(), rel=0.01)


def test_other_unused_columns_are_left_alone(trial):
    table = trial.rename(columns={"site": "soil"}).assign(
        code=trial.gen.str.upper(), high=trial.y > 0, id=range(60), note=""
    )
    assert list(study_of(table, "y ~ gen").variance_components.index) == ["Residual"]


def test_the_summary_and_the_report_say_what_the_answer_is_about(trial, tmp_path):
    table = trial.rename(columns={"site": "<b>site"})
    analysis = lb.analyze(study_of(table, "y ~ gen", random=["`<b>site`", "`<b>site`:gen"]))
    assert "terms: <b>site (5 levels), <b>site:gen (20 levels)" in one_line(analysis)
    assert "Variance components, by REML: <b>site" in one_line(analysis)
    assert "about the average over new levels of <b>site" in one_line(analysis)
    assert list(analysis.to_dict()["variance_components"]) == ["<b>site", "<b>site:gen", "Residual"]
    analysis.report(path := tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert "<h2>Variance components</h2>" in page
    assert "<b>site" not in page
    fixed = quietly(lb.analyze, study_of(trial, "y ~ gen", block="site", misfit="none"))
    assert "the answer is about these blocks" in fixed.assumptions


def test_a_slope_that_differs_between_blocks_is_judged_on_the_blocks():
    rng, table = np.random.default_rng(0), grid(site=6, dose=8)
    table["dose"] = np.tile(np.arange(8.0), 6)
    table = harvest(table, {"site": 4}, rng, rng.normal(0, 3, 6).repeat(8) * table.dose)
    study = study_of(table, "y ~ dose", block="site")
    assert "so site:dose (slope) is a random term" in one_line(study)
    slopes = np.polyfit(range(8), table.y.to_numpy().reshape(6, 8).T, 1)[0]
    row = quietly(lb.analyze, study, question=lb.questions.BeatsControl(0)).table.iloc[1]
    # Unequal noise may widen it a little.
    assert 1 <= (row.high - row.difference) / (stats.t.ppf(0.975, 5) * stats.sem(slopes)) < 1.2


def test_an_unused_site_that_interacts_is_found(trial):
    study, named = (
        study_of(trial, "y ~ gen"),
        study_of(trial, "y ~ gen", random="site + site:gen", misfit="none"),
    )
    assert study.variance_components.to_dict() == pytest.approx(
        named.variance_components.to_dict(), rel=1e-4
    )
    assert "site interacts with the settings" in one_line(study)


def test_a_suspected_term_widens_the_intervals_and_leaves_the_named_fit():
    for seed in range(40):  # until a table has such a term
        table = harvest(
            grid(site=5, rep=3, gen=4), {"site": 4, "site:gen": 0.1}, np.random.default_rng(seed)
        )
        study = study_of(table, "y ~ gen + (1|site)")
        if "The data suggest" in str(study):
            break
    ours, named = (
        lb.analyze(own).table
        for own in (study, study_of(table, "y ~ gen + (1|site)", misfit="none"))
    )
    assert list(study.variance_components.index) == ["site", "Residual"]
    assert ours.standard_error.tolist() == pytest.approx(named.standard_error.tolist())
    assert (ours.low < named.low).all()


def test_sites_that_are_averaged_over_draw_no_warning(trial):
    assert not [
        own for own in study_of(trial, "y ~ gen * site", by="gen").warnings if "--block" in own
    ]


@pytest.mark.parametrize("variance", [0, 0.3, 5])
def test_the_summary_and_the_analysis_have_the_same_leader_or_say_why_not(variance):
    rng = np.random.default_rng(0)
    for _ in range(8):
        table = grid(site=4, twice=3, gen=4).sample(32, random_state=rng).drop(columns="twice")
        study = study_of(harvest(table, {"site:gen": variance}, rng), "y ~ gen", block="site")
        leader = quietly(lb.analyze, study).table.estimate.argmax()
        assert leader == study.instance.best or "Fitted best by the formula" in str(study)
