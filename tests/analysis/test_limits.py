"""The best within limits on other outcomes, in analyses and plans."""

import shlex

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from growing import daily_totals
from scipy import stats

import linbai as lb
from linbai.cli import main
from linbai.questions import Improves, Threshold, Top
from linbai.studies.limits import parsed_limits

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

KNOWN = {"y": 1, "imp": 1}


def screen(y, imp, repeats=4, rng=None, correlation=0.0):
    table = pd.DataFrame({"s": list("ABCDE"[: len(y)]) * repeats})
    noise = np.sin(np.arange(2 * len(table))).reshape(2, -1) / 10
    if rng:
        noise = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], len(table)).T
    return table.assign(y=np.tile(y, repeats) + noise[0], imp=np.tile(imp, repeats) + noise[1])


def study(table, require="imp <= 2", **options):
    return lb.from_table(table, "y ~ .", goal="max", require=require, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("imp<2", ["imp <= 2"]),
        ("2 ≥ `imp (%)`", ["imp (%) <= 2"]),
        ("6 < ph <= 8", ["ph >= 6", "ph <= 8"]),
        ("a <= 1.5%, b >= -1e3 and c<Control", ["a <= 0.015", "b >= -1000", "c <= control"]),
        ("wear and tear >= control-.2", ["wear and tear >= control - 0.2"]),
    ],
)
def test_limits_are_read_as_people_write_them(text, expected):
    assert list(map(str, parsed_limits(text))) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": "purity <= 2"}, "no column 'purity'"),
        ({"require": "imp = 2"}, "cannot read"),
        ({"require": "imp <= print(1)"}, "cannot read"),
        ({"require": "imp <= 1e999"}, "cannot read"),
        ({"require": "imp <= 2%"}, "not written in per cent"),
        ({"require_eps": "0.1%"}, "not written in per cent"),
        ({"require": "imp <= 0.5%", "require_eps": 0.1}, "could mean 0.1% or 10%"),
        ({"require": "imp >= 98%", "require_eps": "imp=0.5"}, "could mean 0.5% or 50%"),
        ({"require": "y >= 2"}, "That is the main outcome"),
        ({"require": "imp <= 2", "noise_sd": {"z": 1}}, "none of these outcomes"),
        ({"require_eps": {"purity": 1}}, "none of these outcomes"),
        ({"require": None, "require_eps": 1}, "so give require"),
    ],
)
def test_a_bad_limit_gets_one_message(options, message):
    with pytest.raises(ValueError, match=message):
        study(screen([0, 5], [1, 3]), **options)


def test_each_outcome_has_its_own_fit():
    table = screen([0, 9, 5], [1, 3, 1.5])
    found = lb.analyze(own := study(table))
    assert list(own.settings) == ["s"]
    assert not own.warnings
    assert found.table.verdict.tolist() == ["ruled out", "fails a limit", "confirmed"]
    fit = smf.ols("imp ~ s", table).fit()
    assert found.table["imp estimate"].tolist() == pytest.approx(fit.fittedvalues[:3].tolist())
    assert own.required["imp <= 2"].problem.noise_sd == pytest.approx(fit.scale**0.5)
    assert lb.analyze(own, question=Threshold(-1)).confirmed.tolist() == [0, 2]


def test_the_top_few_are_counted_among_those_that_meet_the_limit():
    table = screen([0, 9, 5, 3, 7], [1, 3, 1.5, 1, 2.5])
    own = study(table, noise_sd={"y": 0.1, "imp": 0.1}, misfit="none")
    found = lb.analyze(own, question=Top(2))
    assert (found.confirmed.tolist(), found.settled) == ([2, 3], True)
    means = table.groupby("s").y.mean().to_numpy()
    reach = stats.studentized_range.ppf(0.975, 5, np.inf) * 0.1 / 2  # Tukey's, at half of δ
    assert found.table.difference.tolist() == pytest.approx(means - means[3])
    assert (found.table.high - found.table.difference)[1] == pytest.approx(reach, rel=0.02)
    every = lb.analyze(own, question=Top(4))
    assert (every.confirmed.tolist(), every.settled) == ([0, 2, 3], True)
    assert "only 3 are shown to have imp <= 2 (s=C; s=D; s=A)" in every.answer


def test_a_setting_that_may_meet_the_limit_keeps_the_last_place_open():
    found = lb.analyze(study(screen([0, 9, 5, 3], [1, 2, 1.5, 1])), question=Top(2))
    assert found.table.verdict.tolist() == ["ruled out", "contender", "confirmed", "contender"]
    assert not found.settled


def test_no_setting_may_meet_them():
    found = lb.analyze(study(screen([0, 9], [3, 4])))
    assert found.settled
    assert not len(found.contenders)
    assert "no setting meets the limits" in found.answer


def test_a_setting_on_the_limit_blocks_the_answer_unless_it_has_a_tolerance():
    table = screen([0, 9], [1, 2])
    assert not len(lb.analyze(study(table)).confirmed)
    found = lb.analyze(study(table, require_eps=0.5))
    assert found.settled
    assert "s=B" in found.answer


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [-0.9, 0.9])
def test_one_confidence_covers_the_limits_and_the_lead(correlation):
    """B is just past the limit, C just inside it, and A is just too far behind C."""
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(100):
        table = screen([0, 9, 0.01], [-9, 2.001, 1.999], rng=rng, correlation=correlation)
        found = lb.analyze(study(table, noise_sd=KNOWN, misfit="none"), confidence=0.6)
        wrong += bool({0, 1} & set(found.confirmed)) or 2 not in found.contenders
    assert 0 < wrong < 40


def test_a_limit_against_the_control_with_families_of_their_own():
    table = daily_totals(np.random.default_rng(0), 10, "ABC")
    table["orders"] += table.visitors // 100 * (table.page != "A")
    table["refunds"] = table.visitors // np.where(table.page == "B", 100, 500)
    own = lb.from_table(
        table,
        "orders ~ page",
        goal="max",
        out_of=dict.fromkeys(["orders", "refunds", "revenue"], "visitors"),
        family={"orders": "binomial", "refunds": "poisson"},
        require=["refunds <= control + 0.002", "revenue >= 0.5"],
    )
    assert [each.problem.family for each in own.required.values()] == ["poisson", None]
    found = lb.analyze(own, question=Improves("A", "10%"), ongoing=True)
    assert found.table.verdict.tolist() == ["control", "fails a limit", "confirmed"]
    with pytest.raises(ValueError, match="needs a control"):
        lb.analyze(own)


def test_a_dot_leaves_out_every_outcomes_denominator():
    table = screen([0, 9], [1, 1]).assign(tested=range(50, 58), faults=[1, 30] * 4)
    own = study(
        table, ["faults <= 0.2", "imp <= 2"], family="faults=binomial", out_of="faults=tested"
    )
    assert list(own.settings) == ["s"]
    assert lb.analyze(own).table.verdict.tolist() == ["confirmed", "fails a limit"]


def test_a_plan_has_the_runs_that_each_outcome_needs():
    own = study(screen([0, 0], [0, 0]), noise_sd=KNOWN, require_eps=0.1)
    for eps in (1, 0.05):
        lead, limit = 2 * (stats.norm.isf(0.025) / eps) ** 2, (stats.norm.isf(0.0125) / 0.1) ** 2
        counts = lb.plan(own, eps=eps, rng=0).allocation
        assert counts == pytest.approx([max(lead, limit)] * 2, rel=0.01)
    within = lb.plan(own, budget=1200, rng=0)
    assert within.guaranteed_budget == 1200
    assert within.eps == pytest.approx(stats.norm.isf(0.025) * (2 / 600) ** 0.5, rel=0.01)
    with pytest.raises(ValueError, match="too small for the limits"):
        lb.plan(own, budget=900)


def test_what_would_ignore_a_limit_is_refused():
    own = study(screen([0, 9, 5], [1, 3, 1.5]))
    with pytest.raises(ValueError, match="needs a tolerance for the limit imp <= 2"):
        lb.plan(own, eps=1)
    for call in (
        lb.complexity,
        lambda it: lb.simulate(it, {"": lb.algorithms.Static(9)}, trials=1),
    ):
        with pytest.raises(ValueError, match="would ignore require"):
            call(own)


def test_the_report_draws_the_limit_and_the_next_command_works(tmp_path, capsys):
    screen([0, 9], [1, 2]).to_csv(path := tmp_path / "screen.csv", index=False)
    found = lb.analyze(study(path, noise_sd={"y": 1, "IMP": 0.5}))
    ax = lb.plots.against_limit(found)
    assert [2, 2] in [list(line.get_xdata()) for line in ax.lines]
    found.report(tmp_path / "page.html")
    assert "<h2>Limits</h2>" in (tmp_path / "page.html").read_text()
    with pytest.raises(SystemExit, match="0"):
        main(shlex.split(found.command)[1:])
    assert "only settings with imp <= 2 (to within 0.2)" in " ".join(
        capsys.readouterr().out.split()
    )


def test_safe_settings_that_are_beaten_by_unsafe_ones_do_not_mean_none():
    table = pd.DataFrame({"s": list("ABCD"), "y": [10, 9.7, 10.95, 9], "imp": [1.8, 1, 1.8, 1]})
    table = table.loc[table.index.repeat([400, 400, 4, 4])]
    found = lb.analyze(study(table, noise_sd={"y": 1, "imp": 0.02}, require_eps=0.5))
    assert not found.settled
    assert (found.table.low <= found.table.difference).all()
    assert (found.table.difference <= found.table.high).all()


@pytest.mark.parametrize("family", [None, {"orders": "binomial"}])
def test_a_measurement_is_never_divided_by_the_main_outcomes_trials_unasked(family):
    table = daily_totals(np.random.default_rng(0), 6)
    table["ms"] = np.where(table.page == "A", 100, 300) + table.day
    options = {"goal": "max", "family": family, "require": "ms <= 150"}
    with pytest.raises(ValueError, match="unclear whether ms is a total"):
        lb.from_table(table, "orders ~ page", out_of="visitors", **options)
    own = lb.from_table(table, "orders ~ page", out_of={"orders": "visitors"}, **options)
    assert lb.analyze(own).table.verdict.tolist() == ["confirmed", "fails a limit"]


def pages(require, **options):
    table = pd.DataFrame(
        {"page": ["old", "new"], "orders": [300, 420], "refunds": [33, 62], "visitors": 10_000}
    )
    counted = {"family": "binomial", "out_of": "visitors"}
    return lb.from_table(table, "orders ~ page", goal="max", require=require, **counted, **options)


@pytest.mark.parametrize("tolerance", ["0.1%", "refunds=0.1 %", {"refunds": "0.1%"}, 0.001])
def test_a_tolerance_in_per_cent_is_so_many_points(tolerance):
    found = lb.analyze(pages("refunds <= 0.5%", require_eps=tolerance))
    assert "(to within 0.001)" in found.answer
    assert not found.table.confirmed[1]  # 0.62% is past the limit by more than that


def test_a_lead_is_not_denied_when_only_a_limit_is_in_doubt():
    found = lb.analyze(pages("refunds <= control + 0.003"), question=Improves("old", 0.005))
    assert "shown both to beat page=old and to meet the limits" in found.answer
