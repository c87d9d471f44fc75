"""Yes/no outcomes and counts."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from rate_cases import RATE, analysis_misses, plan_errors, truth_of
from scipy import special, stats

import linbai as lb
from linbai.algorithms import RAGE, Static, TrackBudget, TrackConfidence
from linbai.questions import BeatsControl, Threshold

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

QUIET = {"rng": 0, "estimates": False}
SHOP = pd.DataFrame({"page": ["old", "new"], "sales": [300, 330], "visits": [10_000, 10_000]})
FLAGS = ["--formula", "sales ~ page", "--out-of", "visits", "--family", "binomial", "--maximize"]


def shop(table=SHOP, **options):
    options = {"goal": "max", "out_of": "visits", "family": "binomial"} | options
    return lb.from_table(table, "sales ~ page", **options)


@pytest.fixture
def days():
    """Three pages by two prices on four days, with more scatter than the binomial's."""
    rng = np.random.default_rng(0)
    table = pd.MultiIndex.from_product(
        [list("1234"), list("ABC"), ["low", "high"]], names=["day", "page", "price"]
    ).to_frame(index=False)
    links = -2 + 0.5 * (table.page == "B") - 0.4 * (table.price == "high") + rng.normal(0, 0.25, 24)
    visits = rng.integers(400, 900, 24)
    return table.assign(visits=visits, sales=rng.binomial(visits, special.expit(links)))


def test_an_ab_test_is_planned_at_the_top_of_the_exact_intervals():
    study = shop()
    assert "taken as 1" in study.warnings[0]
    rates = stats.beta.isf(0.0025, SHOP.sales + 1, SHOP.visits - SHOP.sales)
    closed = (stats.norm.isf(0.045) * np.sqrt(rates * (1 - rates)).sum() / 0.003) ** 2
    plan = lb.plan(study, eps=0.003, **QUIET)
    assert closed <= plan.guaranteed_budget <= 1.01 * closed < 50_000
    assert plan.guaranteed_trials == plan.guaranteed_budget
    assert "visits are enough" in plan.answer
    assert "normal approximation" in plan.assumptions


def test_without_a_family_the_worst_case_stays_and_gets_a_hint():
    study = shop(family=None)
    assert study.problem.noise_sd == 0.005
    assert "--family binomial" in str(study)
    assert "--family binomial" in str(lb.plan(study, eps=0.003, **QUIET))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("goal", ["max", "min"])
def test_the_fit_is_statsmodels_glm_with_its_dispersion(days, family, goal):
    study = lb.from_table(days, "sales ~ page + price", goal=goal, family=family, out_of="visits")
    if family == "binomial":
        model = smf.glm(
            "sales + I(visits - sales) ~ page + price", days, family=sm.families.Binomial()
        )
    else:
        model = smf.glm(
            "sales ~ page + price", days, family=sm.families.Poisson(), exposure=days.visits
        )
    dispersion = model.fit().pearson_chi2 / 20
    expected = model.fit(scale=dispersion).get_prediction(
        study.settings, **{"exposure": np.ones(6)} if family == "poisson" else {}
    )
    found = lb.analyze(study)
    assert study.dispersion == pytest.approx(dispersion)
    assert any("overdispersed" in warning for warning in study.warnings)
    assert found.table.estimate.tolist() == pytest.approx(expected.predicted_mean, rel=1e-6)
    assert found.table.standard_error.tolist() == pytest.approx(expected.se_mean, rel=1e-5)
    assert study.sign * study.instance.means == pytest.approx(expected.predicted_mean, rel=1e-6)
    assert study.fit.params.iloc[1] == pytest.approx(model.fit().params.iloc[1])
    assert study.instance.best in found.contenders


def test_a_row_for_each_visitor_gives_the_plan_of_the_totals():
    small = SHOP.assign(sales=[12, 20], visits=200)
    rows = pd.DataFrame(
        {
            "page": np.repeat(small.page, 200),
            "sales": np.r_[np.arange(200) < 12, np.arange(200) < 20],
        }
    )
    budgets = [
        lb.plan(study, eps=0.02, **QUIET).guaranteed_budget
        for study in (shop(small), shop(rows, out_of=None))
    ]
    assert budgets[0] == budgets[1]


@pytest.mark.slow
@pytest.mark.parametrize("sales", [[0, 30], [0, 0], [1000, 970]])
def test_separation_is_named_and_leaves_finite_answers(sales):
    study = shop(SHOP.assign(sales=sales, visits=1000))
    assert "separated" in study.warnings[0]
    found = lb.analyze(study, question=Threshold(0.5)).table
    assert found.estimate.tolist() == pytest.approx(np.array(sales) / 1000, abs=1e-9)
    exact = stats.binomtest(sales[0], 1000).proportion_ci(0.975)
    assert found.low[0] + 0.5 <= exact.low < exact.high <= found.high[0] + 0.5 < exact.high + 0.005
    assert 100 < lb.plan(study, eps=0.005, **QUIET).guaranteed_budget < 20_000


@pytest.mark.slow
@pytest.mark.parametrize(("family", "events"), [("binomial", 100), ("binomial", 1), ("poisson", 3)])
def test_coverage_down_to_rare_events(family, events):
    runs = round(events / RATE)
    assert analysis_misses("two settings", family, runs, 0.8, 150, seed=0) <= 0.2 + 2 * 0.033
    errors = plan_errors("two settings", family, runs, 0.8, pilots=6, trials=100, seed=0)
    assert 0.1 * (events == 100) <= errors.mean() <= 0.2


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["five settings", "3 × 2, additive"])
def test_trackconfidence_on_rates(layout):
    racer = {"": TrackConfidence(0.3, eps=RATE / 2)}
    results = lb.simulate(truth_of(layout, "binomial"), racer, trials=30, rng=0, solver="newton")
    assert results.correct.mean() >= 0.7
    # What one comparison alone would need at the worst-case rate of ½:.

    assert results.samples.mean() < 2 * np.log(1 / 0.3) / (RATE / 2) ** 2


def test_simulation_draws_the_family_with_its_dispersion():
    for family, variance in [("binomial", 0.2 * 0.8), ("poisson", 0.2)]:
        model = lb.Problem(np.eye(2), family=family, dispersion=3, sign=-1).outcome_model
        sums = model.sample(np.full(40_000, -0.2), np.full(40_000, 500), np.random.default_rng(0))
        assert (sums.mean(), sums.var()) == pytest.approx((-100, 3 * 500 * variance), rel=0.03)


def test_rho_star_is_that_of_the_true_variances():
    truth = lb.Instance(np.eye(2), special.logit([0.1, 0.2]), family="binomial")
    assert lb.rho_star(truth).value == pytest.approx((0.3 + 0.4) ** 2 / 0.1**2, rel=1e-5)


def test_a_million_visitors_are_two_rows(cli):
    SHOP.to_csv("shop.csv", index=False)
    assert cli("start", "ab.jsonl", "shop.csv", *FLAGS, "--plan", "--budget", 10**6).status == 0
    cli("next", "ab.jsonl", "-o", "sheet.csv")
    sheet = pd.read_csv("sheet.csv")
    assert (len(sheet), sheet.trials.sum()) == (2, 10**6)
    for sales, message in [
        (600_000, "more successes"),
        (0.03, "not a count"),
        ("3%", "percentage"),
    ]:
        sheet.assign(sales=sales).to_csv("sheet.csv", index=False)
        assert message in cli("record", "ab.jsonl", "sheet.csv").err
    sheet.assign(trials=400_000, sales=sheet.page.map({"old": 12_000, "new": 13_200})).to_csv(
        "sheet.csv", index=False
    )
    status = json.loads(cli("record", "ab.jsonl", "sheet.csv", "--json").out)
    assert (status["leader"], status["confirmed"], status["budget_left"]) == (
        "page=new",
        [1],
        200_000,
    )
    assert pd.DataFrame(status["standings"]).estimate.tolist() == pytest.approx([0.033, 0.03])
    assert (status["promise_met"], "Fewer trials" in status["reason"]) == (False, True)


def test_a_live_glm_with_fractional_exposure_matches_statsmodels(tmp_path):
    settings = pd.DataFrame({"line": list("AABBCC"), "shift": ["day", "night"] * 3})
    study, rng = (
        lb.from_table(settings, "~ line + shift", goal="min", family="poisson"),
        np.random.default_rng(0),
    )
    experiment = lb.Experiment.create(tmp_path / "faults.jsonl", study, TrackBudget(3000), rng=0)
    while not experiment.done:
        runs = experiment.ask()
        rates = np.where(runs.line == "C", 0.5, 1.0) * np.where(runs["shift"] == "day", 1, 2)
        experiment.tell(
            runs.index, values=rng.poisson(rates * runs.trials), trials=runs.trials - 0.25
        )
    seen = experiment.observations()
    reference = smf.glm(
        "events ~ line + shift", seen, family=sm.families.Poisson(), exposure=seen.trials
    ).fit()
    assert experiment.analyze().table.estimate.tolist() == pytest.approx(
        reference.predict(settings).tolist(), rel=1e-3
    )
    assert experiment.status().leader == "line=C, shift=day"


def test_a_reused_pilot_adds_its_counts(tmp_path):
    study = shop()
    fresh, added = (lb.plan(study, eps=0.003, made=made, **QUIET) for made in (False, True))
    assert added.guaranteed_budget + 20_000 == pytest.approx(fresh.guaranteed_budget, rel=0.005)
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", study, added, reuse_pilot=True)
    runs = experiment.ask().sort_values("arm")
    experiment.tell(runs.index, [0, 0], trials=10_000)
    assert experiment.analyze(question=BeatsControl(0)).table.estimate.tolist() == pytest.approx(
        [0.015, 0.0165]
    )


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: shop(SHOP.assign(sales=[3, 20_000])), "more successes than trials"),
        (lambda: shop(SHOP.assign(sales=[0.03, 0.033])), "not a count of successes"),
        (lambda: shop(out_of=None), "not a yes or a no"),
        (lambda: shop(SHOP.assign(sales=[-1, 3]), family="poisson"), "not a count of events"),
        (lambda: shop(family="gamma"), "family must be"),
        (lambda: shop(noise_sd=0.1), "give only one"),
        (lambda: lb.plan(shop(), eps=3), "Write 3% as 0.03"),
        (lambda: lb.analyze(shop(), question=Threshold(3)), "Write 3% as 0.03"),
        (lambda: lb.plan(lb.Problem(np.eye(2), family="poisson"), eps=1), "needs a pilot"),
        (lambda: lb.simulate(shop(), {"": RAGE(0.1)}, trials=1), "RAGE cannot fit"),
        (lambda: lb.simulate(shop(), {"": Static(9)}, trials=1, rewards="table"), "a family"),
        (lambda: lb.complexity(shop()), "takes no family"),
    ],
)
def test_bad_input_names_its_cause(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


@pytest.mark.parametrize("visits", ["10.000", "10,000"])
def test_trials_with_a_mark_that_could_group_thousands_are_refused(visits, tmp_path):
    with pytest.raises(ValueError, match="ambiguous"):
        shop(SHOP.assign(sales=[3, 4], visits=visits))
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", shop(), Static(20_000))
    for cells in ({"sales": 3, "trials": visits}, {"sales": visits, "trials": 50_000}):
        with pytest.raises(ValueError, match="ambiguous"):
            experiment.record(experiment.sheet().assign(**cells))
    assert experiment.status().results == 0


def test_a_sheet_without_trials_says_what_was_assumed(tmp_path):
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", shop(), Static(20_000))
    sheet = experiment.sheet().assign(sales=300).drop(columns=["trials", "visits"])
    with pytest.warns(lb.StudyWarning, match="no trials for 2 of its rows"):
        experiment.record(sheet)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "holds"), [(0.033, True), (0.3, False)])
def test_a_rate_beyond_the_plans_range_ends_its_guarantee(rate, holds, tmp_path):
    plan = lb.plan(shop(), eps=0.003, **QUIET)
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", shop(), plan)
    runs = experiment.ask()
    experiment.tell(runs.index, (rate * runs.trials).round())
    status = experiment.status()
    words = " ".join(str(status).split())
    assert ("noisier than any" not in words, "which stands" in words) == (holds, holds)
    assert (
        status.intervals.low.tolist()
        == experiment.analyze().table.low[status.intervals.target].tolist()
    )


def test_separation_names_every_setting():
    table = pd.DataFrame({"page": list("abcd"), "sales": [0, 0, 50, 9], "visits": 50})
    assert "no events at page=a; page=b and only successes at page=c," in shop(table).warnings[0]


def test_totals_have_no_residuals_to_plot(tmp_path):
    lb.analyze(shop(), rng=0).report(page := tmp_path / "page.html")
    assert "no residuals" in page.read_text()


def test_live_zeros_and_ones_get_the_hint(tmp_path):
    problem = lb.Problem(np.eye(2), noise_sd=None)
    experiment = lb.Experiment.create(tmp_path / "ab.jsonl", problem, Static(40))
    runs = experiment.ask()
    experiment.tell(runs.index, runs.index % 2)
    assert "--family binomial" in experiment.status().warnings[-1]


@pytest.mark.slow
def test_the_command_simulates_a_plan_with_looks(cli):
    SHOP.to_csv("shop.csv", index=False)
    done = cli("simulate", "shop.csv", *FLAGS, "--plan", "--looks", 4, "--eps", 0.003, "--json")
    (row,) = json.loads(done.out)["table"]
    plan = lb.plan(shop(), eps=0.003, looks=4, **QUIET)
    assert row["max_samples"] == plan.guaranteed_budget > row["mean_samples"]
    assert "need --plan" in cli("simulate", "shop.csv", *FLAGS, "--looks", 4).err


@pytest.mark.slow
def test_settings_that_share_parameters_are_planned_for_the_plausible_rates():
    pilot = pd.DataFrame({"page": list("aabb" * 10), "offer": list("xy" * 20), "visits": 400})
    pilot["sales"] = [20, 40, 21, 42] * 10
    study = lb.from_table(
        pilot, "sales ~ page + offer", out_of="visits", family="binomial", goal="max"
    )
    plan = lb.plan(study, eps=0.02, **QUIET)
    # The delta method at the fitted rates, for the least precise difference.
    arms, rates = study.problem.arms, study.instance.means
    slopes = arms * (rates * (1 - rates))[:, None]
    covariance = np.linalg.inv((slopes.T * plan.allocation) @ arms)
    widest = max((a - b) @ covariance @ (a - b) for a in slopes for b in slopes) ** 0.5
    assert stats.norm.isf(0.05) < 0.02 / widest < 1.5 * stats.norm.isf(0.05 / 3)
    # On the boundary: the pages differ by just over eps at the better offer.
    theta = np.linalg.lstsq(arms, special.logit([0.05, 0.1, 0.061, 0.1205]))[0]
    truth = lb.Instance.from_problem(study.problem, theta)
    assert truth.gaps[1] > 0.02
    rng, links = np.random.default_rng(0), np.arange(4)
    sales = rng.binomial(plan.allocation, truth.means, (150, 4))
    fits = (lb.fit(study.problem, lb.Observation(links, plan.allocation, own)) for own in sales)
    wrong = sum(fit.estimate(arms).mean.argmax() != 3 for fit in fits)
    assert stats.binomtest(int(wrong), 150, 0.05, alternative="greater").pvalue > 0.01
