"""Plans with limits in blocks, in groups and after screening, and the experiments that run them."""

import shlex

import numpy as np
import pandas as pd
import pytest
from grouped_worlds import harvest, study_of
from real_worlds import grid
from scipy import stats

import linbai as lb
from linbai.planning import planner
from linbai.planning.parts import Part
from linbai.planning.problem import PlanningProblem
from linbai.questions import BeatsControl, Best, Improves, Threshold, Top

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

# The last is best but fails the limit, so the one before it is the answer.
YIELD, IMPURITY = np.array([0, 3, 6, 9.0]), np.array([-2, -2, -1, 5.0])
LIMIT = {"require": "imp <= 2", "require_eps": 0.5}
KNOWN = LIMIT | {"noise_sd": {"y": 1, "imp": 1}, "misfit": "none"}
SITES, AT_SITES = {"site": 1, "site:gen": 0.5}, "y ~ gen + (1|site) + (1|site:gen)"


def grown(rows, rng, variances=None, y=YIELD, imp=IMPURITY):
    arms = rows.arm.to_numpy() if "arm" in rows else pd.factorize(rows.gen)[0]
    means = {"y": y, "imp": imp}
    return rows.assign(
        **{name: harvest(rows, variances or {}, rng, own[arms]).y for name, own in means.items()}
    )


def exact_pilot(y, imp, runs=1, **options):
    table = pd.DataFrame({"gen": list("ABCDEF"[: len(y)]), "y": y, "imp": imp}, dtype=object)
    return study_of(pd.concat([table] * runs), "y ~ gen", **KNOWN | options)


def start(tmp_path, study, plan, **options):
    return lb.Experiment.create(tmp_path / "trial.jsonl", study, plan, **options)


def finished(experiment, *world, fails=0, seed=0, **means):
    rng = np.random.default_rng(seed)
    while len(runs := experiment.ask()):
        experiment.fail(runs.index[:fails])
        results = grown(runs, rng, *world, **means).iloc[fails:]
        experiment.tell(results.index, results[["y", "imp"]])
    return lb.Experiment.open(experiment.path).status()


@pytest.fixture(scope="module")
def days():
    table = grid(day=4, twice=2, gen=4).drop(columns="twice")
    return grown(table, np.random.default_rng(0), {"day": 1})


@pytest.fixture(scope="module")
def sites():
    table = grid(site=10, twice=2, gen=4).drop(columns="twice")
    return grown(table, np.random.default_rng(0), SITES)


def errors_in_blocks(book, rng, count=100_000):
    """Over (draw, setting): those of least squares, with block effects that sum to 0."""
    settings, blocks = (pd.get_dummies(book[name]).to_numpy(float) for name in ("arm", "block"))
    rows, size = np.hstack([settings, blocks[:, 1:] - blocks[:, :1]]), settings.shape[1]
    return rng.multivariate_normal(
        np.zeros(size), np.linalg.inv(rows.T @ rows)[:size, :size], count
    )


@pytest.mark.parametrize("goal", [{"eps": 0.4}, {"eps": 3}, {"budget": 220}], ids=str)
def test_each_outcome_is_guaranteed_on_the_very_blocks(goal):
    """Blocks of two lose two fifths of the information, and each outcome has a risk of 10%."""
    plan = lb.plan(exact_pilot([0] * 5, [0] * 5), block_size=2, confidence=0.8, rng=0, **goal)
    errors = errors_in_blocks(plan.block_table(), np.random.default_rng(0))
    beaten = (errors.max(axis=1, keepdims=True) - errors > plan.eps).mean(axis=0).max()
    misjudged = (errors > 0.5).any(axis=1).mean()
    assert 0.08 < max(beaten, misjudged) < 0.1 + 3 * (0.09 / len(errors)) ** 0.5
    assert plan.guaranteed_budget == goal.get("budget", plan.blocks.size)


def test_looks_allow_for_blocks_that_move_a_level():
    """Each look may then have other false margins, so it gets a share of the risk to itself."""
    plan = lb.plan(exact_pilot([0, 0], [0, 0]), eps=0.2, block_size=2, looks=3, rng=0)
    assert plan.boundaries.standard_errors[0] == pytest.approx(stats.norm.isf(0.025 / 4))
    exact = 4 * (stats.norm.isf(0.025 / 2) / 0.2) ** 2
    assert exact <= plan.guaranteed_budget <= exact + 6


def test_a_blocked_pilots_plan_judges_a_level_at_the_average_block(days, tmp_path):
    study = study_of(days, "y ~ gen", block="day", **KNOWN)
    plan = lb.plan(study, eps=1, rng=0)
    runs = (experiment := start(tmp_path, study, plan)).ask()
    assert runs.arm.tolist() == plan.blocks.ravel().tolist()
    assert plan.blocks.shape[1] == 8
    results, shifts = grown(runs, np.random.default_rng(0)), 50 * np.sin(runs.day)
    results[["y", "imp"]] = results[["y", "imp"]].add(shifts - shifts.mean(), axis=0)
    experiment.tell(runs.index, results)
    status, table = experiment.status(), experiment.analyze().table
    assert (status.selected, status.promise_met) == ((2,), True)
    assert table.verdict.tolist()[2:] == ["confirmed", "fails a limit"]
    assert table["imp estimate"].tolist() == pytest.approx(
        results.groupby("arm").imp.mean(), abs=0.1
    )
    assert lb.plan(study, eps=1, block_size="none").blocks is None


def test_further_runs_come_in_blocks(tmp_path):
    study = exact_pilot([0] * 4, [0] * 4)
    experiment = start(tmp_path, study, plan := lb.plan(study, eps=1, block_size=3, rng=0))
    noisier = {"block:arm": 3}
    status = finished(experiment, noisier, imp=np.array([0, 0, 1.9, 9]))
    assert status.promise_met is False
    experiment.raise_budget(plan.guaranteed_budget + status.runs_to_finish)
    assert finished(experiment, noisier, seed=1, imp=np.array([0, 0, 1.9, 9])).promise_met
    assert set(experiment.observations().groupby("block").size()) == {3}


@pytest.mark.parametrize("layout", ["blocks", "groups"])
@pytest.mark.parametrize(
    ("options", "selected"),
    [
        ({"eps": 1, "looks": 2}, (2,)),
        ({"eps": 0.4, "made": True}, (2,)),
        ({"eps": 1, "screen": True, "question": Top(2)}, (2, 1)),
        ({"question": Improves(0, 1), "looks": 2}, (2, 1)),
    ],
    ids=str,
)
def test_a_plans_options_go_with_limits(days, sites, tmp_path, layout, options, selected):
    study, world = study_of(sites, AT_SITES, **LIMIT), SITES
    if layout == "blocks":
        study, world = study_of(days, "y ~ gen", block="day", **KNOWN), {"day": 1}
    if "screen" in options:  # a pilot that leaves the first three in doubt
        table = (days if layout == "blocks" else sites).assign(y=lambda rows: rows.y % 1)
        grouping = {"block": "day"} if layout == "blocks" else {"random": list(SITES)}
        study = study_of(table, "y ~ gen", **grouping, **KNOWN)
    plan = lb.plan(study, confidence=0.9, rng=0, **options)
    experiment = start(tmp_path, study, plan, reuse_pilot="made" in options)
    status = finished(experiment, world, fails=1)
    assert (status.selected, status.batches) == (selected, 1)
    assert (plan.groups is None, plan.blocks is None) == (layout == "blocks", False)
    is_dropped = "screen" in options and layout == "groups"  # new fixed blocks may move the level
    assert ("gen3" not in set(experiment.observations().gen)) == is_dropped


def test_groups_are_as_many_as_the_most_demanding_outcome_needs():
    table = grown(grid(site=400, twice=2, gen=2), np.random.default_rng(0), SITES)
    study = study_of(table, AT_SITES, misfit="none", **LIMIT | {"require_eps": 0.2})
    _, between, residual = study.variance_components
    level = study.required["imp <= 2"].variance_components.sum()  # which the sites shift too
    for eps, exact in [
        (0.1, 2 * (between + residual) * (stats.norm.isf(0.025) / 0.1) ** 2),
        (5, level * (stats.norm.isf(0.0125) / 0.2) ** 2),
    ]:
        assert lb.plan(study, eps=eps).groups["site"] == pytest.approx(exact, rel=0.03)
    with pytest.raises(ValueError, match="too small for the limits in these groups"):
        lb.plan(study, budget=400)
    with pytest.raises(ValueError, match="and the limits' tolerances with site=20"):
        lb.plan(study, eps=5, groups={"site": 20})


@pytest.mark.slow
def test_plans_in_groups_are_right_as_often_as_they_say():
    """The second is just safe, and two rivals are each just wrong. Six sites give the variances."""
    rng, wrong, crossed, y = np.random.default_rng(0), [], [], np.array([-0.5, 0, 9])
    table, imp = grid(site=6, twice=2, gen=3), np.array([-9, 1.5, 2.5])
    for _ in range(16):
        study = study_of(grown(table, rng, SITES), AT_SITES, misfit="none", **LIMIT)
        plan = lb.plan(study, eps=0.5, confidence=0.7, group_costs={"site": 5}, rng=0)
        shifts = rng.normal(size=(2, 2000, 1))
        errors = shifts + rng.normal(0, (0.5 + 1 / plan.replicates) ** 0.5, (2, 2000, 3))
        errors /= plan.groups["site"] ** 0.5
        picks = np.where(imp + errors[1] <= 2, y + errors[0], -np.inf).argmax(axis=1)
        wrong.append(np.mean(picks != 1))
        crossed.append(np.mean(errors[1] > 0.5))
    assert np.mean(wrong) < 0.3
    # The limit has half of the risk, for three settings. The main outcome alone needs fewer sites.
    assert np.mean(crossed) < 0.15 / 3


def test_a_term_that_only_a_limit_shows_is_counted_for_both(tmp_path):
    rng, table = np.random.default_rng(0), grid(day=8, twice=2, gen=4).drop(columns="twice")
    table = table.assign(y=np.tile([0, 3, 6, 9, 1, 4, 7, 10], 8) + np.repeat(rng.normal(size=8), 8))
    table["imp"] = grown(table, rng, {"day:gen": 9}).imp
    assert lb.plan(study_of(table, "y ~ gen", block="day"), eps=1, estimates=False).groups is None
    study = study_of(table, "y ~ gen", block="day", **LIMIT | {"require_eps": 1.5})
    plan = lb.plan(study, eps=1, rng=0)
    assert plan.groups["day"] > 9 * (stats.norm.isf(0.025) / 1.5) ** 2
    assert finished(start(tmp_path, study, plan), {"day:gen": 1}).selected == (2,)


def test_a_more_variable_limit_asks_for_more_sites(sites, tmp_path):
    study = study_of(sites, AT_SITES, **LIMIT)
    experiment = start(tmp_path, study, plan := lb.plan(study, eps=2, rng=0))
    world, imp = {"site": 8, "site:gen": 0.5}, np.array([-9, -9, 1.8, 9])
    status = finished(experiment, world, imp=imp)
    assert "imp <= 2 is settled only to within" in status.reason
    assert (status.promise_met, status.runs_to_finish % 4) == (False, 0)
    experiment.raise_budget(plan.guaranteed_budget + status.runs_to_finish)
    assert finished(experiment, world, seed=1, imp=imp).promise_met
    assert experiment.observations().groupby("site").batch.nunique().eq(1).all()


def test_only_a_safe_setting_screens_out_another():
    """A meets the limit, but new runs may say otherwise, and B must then be there to be picked."""
    study = exact_pilot([9, 5, 0, 20, 30], [1.8, 0, 0, 2.7, 2.1], runs=400, require_eps=0.2)
    assert lb.plan(study, eps=0.1, screen=True).contenders.tolist() == [0, 1, 4]


def test_a_pilot_may_settle_a_screened_plan_or_leave_one_setting_in_doubt():
    none = lb.plan(exact_pilot([0, 1], [9, 9]), eps=1, screen=True)
    assert (none.guaranteed_budget, none.contenders.size) == (0, 0)
    assert "The answer is: none" in none.screening_verdict
    lone = lb.plan(exact_pilot([0, 1, 2], [2, 9, 9]), eps=9, screen=True)
    assert 0 in lone.contenders
    assert lone.allocation[0] == pytest.approx((stats.norm.isf(0.0125 / 2) / 0.5) ** 2, abs=2)


@pytest.mark.slow
def test_a_screened_plan_is_right_as_often_as_it_says():
    """The second is the best that meets the limit, and the third is the best that is safe."""
    y, imp = np.array([9, 5, 0, -0.5]), np.array([2.501, 2, 1.5, -9])
    rng, runs, dropped, wrong = np.random.default_rng(0), {}, [], []
    for _ in range(50):
        study = exact_pilot(*np.array([y, imp]) + rng.normal(size=(2, 4)) / 3, runs=9)
        asked = PlanningProblem(study.problem, Best(0.499), 0.4, 0.499)
        # With known sds, the runs depend on the shortlist alone.
        shortlist = planner._parts(Part(study, asked, False), 0.6, screen=True)[0].screening[0]
        dropped.append(1 not in shortlist.among + shortlist.include)
        if not (among := list(shortlist.among)):
            wrong.append(shortlist.include not in [(1,), (2,)])
            continue
        if shortlist not in runs:
            runs[shortlist] = lb.plan(study, eps=0.499, confidence=0.6, screen=True).allocation
        errors = rng.normal(size=(2, 1000, len(among))) / np.sqrt(runs[shortlist][among])
        merits = np.where(imp[among] + errors[1] <= 2, y[among] + errors[0], -np.inf)
        is_right = np.isin(np.array(among)[merits.argmax(axis=1)], [1, 2])
        wrong.append(1 - np.mean(is_right & (merits.max(axis=1) > -np.inf)))
    assert sum(dropped) <= stats.binom.ppf(0.995, 50, 0.1 / 4)
    assert 0.02 < np.mean(wrong) < 0.4


@pytest.mark.parametrize(
    ("question", "imp", "claim"),
    [
        (Best(1), IMPURITY + 9, "(to within 0.5), there is no setting to choose, with 95%"),
        (Best(1), IMPURITY, "(to within 0.5), the answer is within 1 of the best, with 95%"),
        (Top(2, 1), np.array([0, 9, 9, 9]), "there is no other setting to choose"),
        (BeatsControl(0, 1), IMPURITY, "(to within 0.5), the answer is every setting that beats"),
    ],
)
def test_a_promise_after_unplanned_runs_names_its_limits(tmp_path, question, imp, claim):
    study = exact_pilot([0] * 4, [0] * 4)
    plan = lb.plan(study, question=question, looks=2, rng=0)
    assert claim in finished(start(tmp_path, study, plan), fails=1, imp=imp).reason


def test_a_limit_in_another_unit_is_planned_in_the_main_outcomes_runs():
    table = grid(day=5, gen=2).assign(visitors=2000, orders=100, ms=200)
    counted = {"family": {"orders": "binomial"}, "out_of": {"orders": "visitors"}}
    study = study_of(
        table, "orders ~ gen", require="ms <= 250", require_eps=2, noise_sd={"ms": 10}, **counted
    )
    rows = (10 * stats.norm.isf(0.0125) / 2) ** 2
    assert lb.plan(study, eps=0.05).allocation == pytest.approx([2000 * rows] * 2, rel=0.01)
    more = lb.plan(study, eps=0.05, made=True)
    assert more.allocation == pytest.approx([2000 * (rows - 5)] * 2, rel=0.01)
    blocked = lb.plan(study, eps=0.05, block_size=4000)
    assert blocked.allocation == pytest.approx([2000 * rows] * 2, rel=0.02)
    table = table.assign(orders=100 + 9 * (table.index % 3), ms=200 + np.sin(table.index**2))
    grouped = study_of(
        table, "orders ~ gen + (1|day)", require="ms <= 250", require_eps=2, **counted
    )
    with pytest.raises(ValueError, match="needs ms to be counted like the main outcome"):
        lb.plan(grouped, eps=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 90, "block_size": 2}, "too small for the limits in these blocks"),
        ({"eps": 1, "block_size": 2, "made": True}, "they alone would set the level of imp"),
        ({"eps": 1, "screen": True, "made": True}, "cannot go with made"),
        ({"eps": 1e-3, "block_size": 2}, "size limit for blocks"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        lb.plan(exact_pilot([0] * 4, [0] * 4), confidence=0.9, **options)


@pytest.mark.parametrize(
    "options",
    [["--block", "site", "--misfit", "none"], ["--random", "site", "--groups", "site=60"]],
    ids=str,
)
def test_the_command_that_a_plan_prints_issues_its_book(cli, sites, options):
    sites.assign(y=sites.y % 2).to_csv("pilot.csv", index=False)
    source = ["pilot.csv", "--formula", "y ~ gen", "--maximize", "--require", "imp <= 2"]
    options = [*options, "--require-eps", "imp=1", "--eps", 1, "--screen", "--block-size", 3]
    result = cli("plan", *source, *options, "-o", "book.csv")
    assert result.status == 0, result.err
    assert cli(*shlex.split(result.out.splitlines()[-1])[1:]).status == 0
    assert cli("next", "trial.jsonl", "-o", "sheet.csv").status == 0
    book, sheet = map(pd.read_csv, ["book.csv", "sheet.csv"])
    assert book[["block", "gen"]].equals(sheet[["block", "gen"]])
    grown(sheet, np.random.default_rng(0)).to_csv("sheet.csv", index=False)
    assert cli("record", "trial.jsonl", "sheet.csv").status == 0
    assert "Recommended: gen=gen2" in cli("status", "trial.jsonl").out


@pytest.mark.parametrize("formula", ["y ~ gen", AT_SITES])
def test_a_lone_setting_that_was_never_run_is_no_answer(sites, tmp_path, formula):
    study = study_of(sites, formula, **KNOWN)
    experiment = start(tmp_path, study, lb.plan(study, eps=1, looks=2))
    experiment.exclude([0, 1, 2])
    assert (experiment.done, experiment.status().selected) == (True, ())


@pytest.mark.parametrize("source", ["the plan", "the pilot"])
def test_no_pilot_can_screen_by_the_level_of_new_blocks(days, tmp_path, source):
    """D fails the limit in the pilot, and meets it on the new days. A is worse than B in both."""
    y, imp = np.array([0, 3, 6, 9.0]), np.array([0, -3, 0, 5.0])
    table = grown(days, np.random.default_rng(0), y=y, imp=imp)
    blocks = {"block": "day"} if source == "the pilot" else {}
    study = study_of(table, "y ~ gen", **blocks, **KNOWN)
    plan = lb.plan(study, eps=1, screen=True, block_size=4, rng=0)
    assert plan.contenders.tolist() == [1, 2, 3]
    status = finished(experiment := start(tmp_path, study, plan), y=y, imp=imp - 6)
    assert (status.selected, status.promise_met) == ((3,), True)
    assert experiment.analyze().table["imp estimate"][3] == pytest.approx(-1, abs=0.6)


def test_a_screened_level_states_the_conditions_that_it_needs(days):
    plan = lb.plan(study_of(days, "y ~ gen", block="day"), question=Threshold(3, 1), screen=True)
    assert plan.assumptions.endswith("must be made under the pilot's average conditions.")


def test_a_reused_pilot_does_not_set_the_level_of_counted_blocks(days, tmp_path):
    study = study_of(days, "y ~ gen", block="day", **LIMIT)
    plan, fresh = (lb.plan(study, eps=9, group_costs={"day": 1}, made=own) for own in (True, False))
    assert plan.groups == fresh.groups
    experiment = start(tmp_path, study, plan, reuse_pilot=True)
    assert finished(experiment, imp=IMPURITY + 3.5).selected == (1,)
    seen = experiment.observations().groupby("arm").imp.mean()
    assert experiment.analyze().table["imp estimate"].tolist() == pytest.approx(seen.tolist())


@pytest.mark.parametrize("limit", [{}, LIMIT | {"require_eps": 5}], ids=["alone", "limited"])
@pytest.mark.parametrize("use", ["screen", "made"])
def test_a_pilot_in_groups_that_leaves_no_runs_is_only_calibrated(sites, limit, use):
    study = study_of(sites.assign(imp=sites.imp % 1 - 9), AT_SITES, **limit)
    plan = lb.plan(study, eps=5, estimates=False, **{use: True})
    assert (plan.guaranteed_budget, plan.kind) == (0, "calibrated")
    assert "the average over new levels of site" in plan.assumptions


@pytest.mark.parametrize("is_limited", [False, True])
@pytest.mark.parametrize(
    ("options", "share"), [({}, 1), ({"screen": True}, 0.5), ({"looks": 2}, 0.5)], ids=str
)
def test_a_check_spends_only_the_risk_that_is_left(tmp_path, is_limited, options, share):
    """Alone, an outcome keeps a tenth for margins that are in no doubt. A limit takes half."""
    study = exact_pilot([0, 0], [-9, -9])
    if not is_limited:
        study = study_of(pd.DataFrame({"gen": ["A", "B"], "y": 0}), "y ~ gen", noise_sd=1)
    experiment = start(tmp_path, study, lb.plan(study, eps=0.2, estimates=False, **options))
    while len(runs := experiment.ask()):
        experiment.fail(runs.index[::2])
        runs = runs.iloc[1::2]
        y = pd.Series(1.3 * np.sin(runs.index), runs.index)
        y -= y.groupby(runs.arm).transform("mean")
        experiment.tell(runs.index, {"y": y, "imp": y - 9} if is_limited else y)
    error = (1 / experiment.observations().groupby("arm").y.count()).sum() ** 0.5
    tail = 0.05 * share * (0.5 if is_limited else 0.9)
    assert experiment.status().eps_reached == pytest.approx(error * stats.norm.isf(tail), rel=0.02)


@pytest.mark.slow
def test_a_limit_out_of_another_outcome_is_planned_in_blocks(tmp_path):
    """B only ties with the control. C is far ahead, but just too far past the limit."""
    rng, orders, refunds = np.random.default_rng(0), [0.4, 0.4, 0.7], [0.2, 0.2, 0.4001]

    def sales(arms, days, visitors):
        shifts = rng.normal(0, 0.03, days.max() + 1)[days]
        made = rng.binomial(visitors, np.take(orders, arms) + shifts)
        return {"orders": made, "refunds": rng.binomial(made, np.take(refunds, arms) + shifts)}

    arms, days = np.tile(range(3), 8), np.repeat(range(8), 3)
    pilot = pd.DataFrame({"page": np.take(list("ABC"), arms), "day": days, "visitors": 100})
    own = lb.from_table(
        pilot.assign(**sales(arms, days, 100)),
        "orders ~ page",
        goal="max",
        block="day",
        family="binomial",
        out_of={"orders": "visitors", "refunds": "orders"},
        require="refunds <= control + 0.1",
        require_eps=0.1,
        misfit="none",
    )
    plan = lb.plan(own, question=Improves("A", 0.1), confidence=0.8, power=0.8, rng=0)
    assert (plan.kind, plan.blocks.shape[1]) == ("calibrated", 300)
    trials, wrong = 30, 0
    for trial in range(trials):
        experiment = lb.Experiment.create(tmp_path / f"{trial}.jsonl", own, plan, rng=trial)
        runs = experiment.ask()
        results = sales(runs.arm.to_numpy(), runs.block.to_numpy(), runs.trials.astype(int))
        experiment.tell(runs.index, pd.DataFrame(results))
        wrong += bool(experiment.status().selected)
    assert wrong <= stats.binom.isf(1e-3, trials, 0.2)
