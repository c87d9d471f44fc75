"""What ``misfit`` changes in tables, analyses, plans and simulations, and what each says."""

import json

import numpy as np
import pandas as pd
import pytest
from real_worlds import chance_of_a_false_best, gaussian, grid, pilot_of, plan_of, search, study_of
from scipy import stats

import linbai as lb
from linbai.algorithms import Static, TrackBudget, TrackConfidence
from linbai.questions import BeatsControl, Best, Threshold, Top

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

SETTINGS, FORMULA = grid(a=4, b=3), "y ~ a + b"
# The best is where both main effects are worst, so least squares never finds it.
CROSSED = np.array([4.0, -3, -3, -3, 2, 2, -3, 2, 2, -3, 2, 2])


def crossed(misfit, repeats=3, **options):
    table = pilot_of(SETTINGS, gaussian(CROSSED, 0.5), repeats, np.random.default_rng(0))
    return study_of(table, FORMULA, misfit, **options)


def words(result):
    return " ".join(str(result).split())


def test_misfit_is_checked():
    assert study_of(SETTINGS, "~ a + b", " Any").misfit == "any"
    assert lb.from_table(SETTINGS, "~ a + b", goal="max").misfit == "auto"
    with pytest.raises(ValueError, match=r"misfit \(--misfit\) must be 'auto'.*not 'some'"):
        study_of(SETTINGS, "~ a + b", "some")


def test_the_problem_and_the_instance_stay_the_formulas():
    exact = crossed("none")
    for study in (crossed("auto"), crossed("any")):
        assert np.array_equal(study.problem.arms, exact.problem.arms)
        assert study.problem.noise_sd == exact.problem.noise_sd
        assert np.array_equal(study.instance.means, exact.instance.means)


@pytest.mark.parametrize(
    ("misfit", "keeps_the_best", "kind"),
    [
        ("none", False, "The data refute the formula, so this does not hold"),
        ("auto", True, "on average over departures"),
        ("any", True, "for every set of means"),
    ],
)
def test_an_analysis_names_its_kind(misfit, keeps_the_best, kind):
    found = lb.analyze(crossed(misfit, repeats=30))
    assert (0 in found.contenders, kind in words(found)) == (keeps_the_best, True)
    assert found.answer.startswith("The data refute") == (misfit == "none")
    assert ("departures of about" in words(found)) == (misfit == "auto")


@pytest.mark.parametrize("misfit", ["auto", "any"])
@pytest.mark.parametrize("question", [Top(7), Threshold(0), BeatsControl(1)])
def test_every_question_allows_for_departures(misfit, question):
    found = lb.analyze(crossed(misfit), question=question)
    assert found.confirmed.tolist() == np.flatnonzero(CROSSED > 0).tolist()


@pytest.mark.parametrize("misfit", ["auto", "any"])
def test_a_family_allows_for_departures(misfit):
    rng, rates = np.random.default_rng(0), 0.3 + CROSSED / 20
    table = SETTINGS.loc[SETTINGS.index.repeat(3)].assign(n=2000)
    table["y"] = rng.binomial(2000, rates[table.index])
    study = study_of(table, FORMULA, misfit, family="binomial", out_of="n")
    found = lb.analyze(study)
    assert found.confirmed.tolist() == [0]
    assert found.table.estimate.to_numpy() == pytest.approx(rates, abs=0.02)
    assert plan_of(study, 0, eps=0.05).allocation.all()


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "a"])
def test_any_means_are_the_saturated_formula(by):
    table = pilot_of(SETTINGS, gaussian(CROSSED), 3, np.random.default_rng(1))
    free, full = study_of(table, FORMULA, "any", by=by), study_of(table, "y ~ a * b", "auto", by=by)
    columns = ["estimate", "standard_error", "low", "high"]
    ours, theirs = (lb.analyze(study).table[columns].to_numpy() for study in (free, full))
    assert ours == pytest.approx(theirs, rel=0.02, abs=1e-9)
    if by:
        budgets = [plan_of(study, 0, eps=0.5).guaranteed_budget for study in (free, full)]
        assert budgets[0] == pytest.approx(budgets[1], rel=0.03)


@pytest.mark.slow
def test_any_means_among_many_settings_have_bonferronis_bound():
    rng, settings = np.random.default_rng(2), grid(a=20, b=15)
    table = pilot_of(settings, gaussian(rng.normal(0, 3, 300)), 2, rng)
    study = study_of(table, FORMULA, "any", noise_sd=1)
    found = lb.analyze(study, question=Threshold(0)).table
    assert found.estimate.to_numpy() == pytest.approx(table.groupby(level=0).y.mean().to_numpy())
    assert (found.high - found.estimate).to_numpy() == pytest.approx(
        stats.norm.isf(0.05 / 600) / 2**0.5
    )
    each = np.ceil(2 * stats.norm.isf(0.05 / 299) ** 2)
    assert 300 * each <= plan_of(study, 0, eps=1).guaranteed_budget <= 1.05 * 300 * each


def test_any_means_need_repeats_and_settings_that_can_be_run():
    for use in (lb.analyze, lambda study: lb.plan(study, eps=1)):
        with pytest.raises(ValueError, match="only repeats can show the noise"):
            use(crossed("any", repeats=1))
    with pytest.raises(ValueError, match="a=a3, b=b2 is, or is an average over, one that cannot"):
        study_of(SETTINGS.iloc[:-1], "~ a + b", "any", targets=SETTINGS)


@pytest.mark.parametrize("seed", range(4))
def test_while_the_formula_fits_the_intervals_hold_the_classical_ones(seed):
    table = pilot_of(SETTINGS, gaussian(np.zeros(12)), 2, np.random.default_rng(seed))
    ours, exact = (
        lb.analyze(study_of(table, FORMULA, kind), question=Top(2)) for kind in ("auto", "none")
    )
    assert "whatever the true effects are" in ours.assumptions
    assert ours.table.estimate.tolist() == exact.table.estimate.tolist()
    assert (ours.table.low <= exact.table.low).all()
    assert (ours.table.high >= exact.table.high).all()


@pytest.mark.slow
def test_a_plan_gives_the_exact_formulas_figure_and_a_sequential_one():
    plan, exact = (plan_of(crossed(misfit), 0, eps=0.5) for misfit in ("auto", "none"))
    assert (plan.kind, exact.kind) == ("calibrated", "not guaranteed")
    assert plan.exact_formula_budget == exact.guaranteed_budget
    assert (plan.replay.success, exact.replay.success) == (1, 0)
    assert plan.sequential_runs < plan.guaranteed_budget
    assert f"exact gives {exact.guaranteed_budget:,} runs, no fewer. A sequential" in words(plan)
    assert json.loads(json.dumps(plan.to_dict()))["exact_formula_budget"] == exact.guaranteed_budget


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"looks": 3}, {"block_size": 4}, {"costs": np.arange(1, 13)}])
def test_a_plans_options_go_with_departures(options):
    study = crossed("auto")
    plan = plan_of(study, 0, eps=0.5, **options)
    assert lb.simulate(
        study, {"plan": plan.algorithm}, trials=5, rng=0
    ).recommended.values.tolist() == [[0] * 5]


def test_screening_keeps_a_best_that_the_formula_would_drop():
    kept = {
        kind: plan_of(crossed(kind, 30), 0, eps=0.5, screen=True).contenders
        for kind in ("auto", "none")
    }
    assert kept["auto"].tolist() == [0]
    assert 0 not in kept["none"]


def test_targets_that_cannot_be_run_limit_what_a_plan_can_reach():
    table = pilot_of(SETTINGS.iloc[:-2], gaussian(CROSSED, 0.5), 3, np.random.default_rng(0))
    with pytest.raises(ValueError, match="No plan reaches an eps below"):
        plan_of(study_of(table, FORMULA, "auto", targets=SETTINGS), 0, eps=0.5)


def test_a_plan_for_a_line_also_measures_its_middle():
    plans = [
        plan_of(study_of(pd.DataFrame({"x": range(5)}), "~ x", kind, noise_sd=1), 0, eps=0.2)
        for kind in ("auto", "none")
    ]
    assert [bool(plan.allocation[1:4].all()) for plan in plans] == [True, False]
    assert plans[0].guaranteed_budget <= 1.15 * plans[1].guaranteed_budget


def test_a_plan_gives_a_noisy_setting_more_runs_unasked():
    table = pilot_of(
        grid(a=4), gaussian(np.zeros(4), np.array([4, 1, 1, 1])), 20, np.random.default_rng(0)
    )
    counts = plan_of(study := study_of(table, "y ~ a", "auto"), 0, eps=1).allocation
    assert counts[0] > 1.5 * counts[1:].max()
    assert "The noise differs between settings, and that is allowed for, with an sd" in words(study)
    assert lb.analyze(study_of(table, "y ~ a", "none")).answer.startswith(
        "The data refute the noise"
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", [Static(120), TrackBudget(120), TrackConfidence(0.05, eps=0.5)])
def test_a_simulation_on_a_study_has_its_departures(method):
    picks = {
        kind: lb.simulate(
            crossed(kind), {"it": method}, trials=5, rng=0, rewards="table"
        ).recommended
        for kind in ("auto", "any", "none")
    }
    assert [bool((own == 0).all()) for own in picks.values()] == [True, True, False]
    assert (lb.simulate(crossed("auto"), {"it": method}, trials=5, rng=0).recommended == 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "question", [Best(0.5), Top(7, 0.5), Threshold(1, 0.5), BeatsControl(1, 0.5)]
)
@pytest.mark.parametrize("options", [{}, {"batch_size": 12, "batch_effects": True}])
def test_a_search_with_no_pilot_finds_the_departures(tmp_path, question, options):
    if options and not question.relative:
        options = {"batch_size": 12}
    study, rng = study_of(SETTINGS, "~ a + b", "auto"), np.random.default_rng(0)
    method = TrackConfidence(0.05, question=question, **options)
    experiment = lb.Experiment.create(tmp_path / "e.jsonl", study, method, rng=0)
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, gaussian(CROSSED, 0.5)(runs.arm.to_numpy(), rng))
    status = experiment.status()
    assert question.accepts(question.loss(status.selected, CROSSED))
    assert (status.promise_met, "on average over departures" in status.reason) == (True, True)


@pytest.mark.slow
def test_a_lone_spike_among_many_settings_needs_any_means():
    settings, means = grid(a=20, b=15), np.repeat(np.linspace(0, 2, 20), 15)
    means[7], method = 5.0, TrackConfidence(0.05, eps=1)
    study = study_of(settings, "~ a + b", "any")
    assert [
        search(study, method, gaussian(means), np.random.default_rng(at))[0] for at in range(2)
    ] == [7, 7]


def test_a_reused_pilot_keeps_its_settings_own_means(tmp_path):
    method = TrackConfidence(0.05)
    lb.Experiment.create(tmp_path / "e.jsonl", crossed("auto", 6), method, reuse_pilot=True)
    status = lb.Experiment.open(tmp_path / "e.jsonl").status()
    assert (status.done, status.results, status.recommendation) == (True, 0, 0)


def test_a_checkpoint_knows_its_misfit(tmp_path):
    options = {"trials": 2, "rng": 0, "checkpoint": tmp_path / "c.jsonl"}
    table = pilot_of(SETTINGS, gaussian(np.zeros(12)), 2, np.random.default_rng(0))
    lb.simulate(study_of(table, FORMULA, "auto"), {"it": Static(24)}, **options)
    with pytest.raises(ValueError, match="different settings"):
        lb.simulate(study_of(table, FORMULA, "none"), {"it": Static(24)}, **options)


@pytest.mark.slow
@pytest.mark.parametrize("trials", [130, 150, 235])
def test_few_events_confirm_no_false_best(trials):
    assert chance_of_a_false_best("auto", trials) <= 0.055
    if trials == 130:
        assert chance_of_a_false_best("none") == pytest.approx(0.98**130)


def test_an_analysis_and_its_plan_give_their_joint_confidence():
    study = study_of(
        pilot_of(grid(a=3), gaussian([0, 0, 0]), 4, np.random.default_rng(0)), "y ~ a", "auto"
    )
    plan = plan_of(study, 0, eps=0.5, screen=True)
    assert plan.confidence_after_analysis == 0.925
    for result in (lb.analyze(study), plan):
        assert "two steps together have 92.5% confidence" in words(result)


def test_a_table_with_failed_runs_says_what_its_analysis_is_about():
    table = pd.DataFrame({"a": list("xxxxyyyy"), "y": [1, 2, 1.5, 2.5, 3, "failed", 4, "failed"]})
    assert "runs that succeed" in (text := words(lb.analyze(study_of(table, "y ~ a", "auto"))))
    assert "a=y 50% (2 of 4); a=x 0% (0 of 4)" in text


def test_the_command_line_takes_misfit_and_repeats_it(cli):
    pilot_of(SETTINGS, gaussian(np.zeros(12)), 2, np.random.default_rng(0)).to_csv(
        "t.csv", index=False
    )
    found = cli("analyze", "t.csv", "--formula", FORMULA, "--maximize", "--misfit", "any")
    assert "for every set of means" in words(found.out)
    assert "--misfit any" in found.out


def test_each_groups_noise_is_freed_of_its_own_lack_of_fit():
    rng, settings = np.random.default_rng(1), grid(a=2, b=12, c=10)
    means = np.where(settings.a == "a0", rng.normal(0, 10, 240), 0)
    table = pilot_of(settings, gaussian(means), 4, rng)
    found = lb.analyze(study_of(table, "y ~ a*b + a*c", "any", noise_by="a"), question=Threshold(0))
    sds = table.groupby(list(settings)).y.var().groupby("a").mean() ** 0.5
    assert found.table.standard_error.to_numpy() == pytest.approx(sds[settings.a].to_numpy() / 2)


def test_many_totals_with_any_means_are_taken_as_independent():
    rng = np.random.default_rng(0)
    rates = np.r_[0.9, rng.uniform(0.05, 0.5, 299)]
    table = grid(a=20, b=15).assign(n=2000, y=rng.binomial(2000, rates))
    study = study_of(table, FORMULA, "any", family="binomial", out_of="n")
    assert lb.analyze(study).confirmed.tolist() == [0]
