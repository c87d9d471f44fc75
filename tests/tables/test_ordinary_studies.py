"""Right values come from statsmodels, formulaic or a closed form."""

import decimal
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols

import linbai as lb

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")


def best(study):
    at = study.instance.best
    return study.problem.labels[at], study.instance.target_means[at]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula", "options", "n_arms", "sd", "df", "winner"),
    [
        ("square.csv", "y ~ dose + I(dose^2)", {}, 5, 0.6607, 2, "dose=20"),
        ("nested.csv", "y ~ gen", {"block": "rep:blk"}, 4, 0.2121, 3, "gen=D"),
        ("nested.csv", "y ~ gen", {"block": "rep/blk"}, 4, 0.2121, 3, "gen=D"),
        ("nested.csv", "y ~ gen", {"block": ["rep", "rep:blk"]}, 4, 0.2121, 3, "gen=D"),
        ("numbered.csv", "y ~ C(variety)", {}, 4, 0.6042, 4, "variety=2"),
        ("covariate.csv", "end ~ feed", {"covariates": "start"}, 2, 0.6106, 3, "feed=B"),
        ("merged.xlsx", "y ~ v", {}, 3, 1, 6, "v=B"),
        ("shift_jis.csv", "y ~ level", {"encoding": "cp932"}, 4, 0.13, 8, "level=高"),
        ("float.csv", "y ~ C(x)", {}, 2, 0.1803, 2, "x=1"),
        ("float.csv", "y ~ x", {}, 2, 0.1803, 2, "x=1"),
        ("yesno.csv", "sale ~ page", {}, 2, 0.5, None, "page=B"),
        ("pending.csv", "y ~ g", {}, 2, 0.2236, 2, "g=b"),
        ("rownames.txt", "y ~ g", {}, 2, 0.2236, 2, "g=b"),
        ("rownames.txt", "y ~ .", {}, 2, 0.2236, 2, "g=b"),
        ("case.csv", "y ~ C(genotype)", {}, 3, 0.1528, 3, "genotype=aa"),
        ("sheets.xlsx", "y ~ poly(dose, 2)", {"sheet": "Week2"}, 5, 0.6607, 2, "dose=20"),
        ("sheets.xlsx", "y ~ poly(dose, 2)", {"sheet": 1}, 5, 0.6607, 2, "dose=20"),
    ],
)
def test_right_values(fault, name, formula, options, n_arms, sd, df, winner):
    study = fault(name, formula, **options)
    problem = study.problem
    assert (problem.n_arms, problem.noise_df, best(study)[0]) == (n_arms, df, winner)
    assert problem.noise_sd == pytest.approx(sd, abs=5e-5)


@pytest.mark.parametrize(
    ("name", "formula", "options", "message"),
    [
        ("covariate.csv", "end ~ feed", {"block": "start"}, "--covariates start"),
        ("covariate.csv", "end ~ start", {"covariates": "feed"}, "make it a block"),
        ("covariate.csv", "end ~ feed + start", {"covariates": "START"}, "is a covariate"),
        ("nested.csv", "y ~ gen", {"block": "rep:plot"}, "no column 'plot'"),
        ("wide.csv", "strength ~ mix", {}, "looks wide"),
        ("shift_jis.csv", "y ~ level", {}, "without loss.*--encoding"),
        ("shift_jis.csv", "y ~ level", {"encoding": "ascii"}, "as ascii without loss"),
        ("shift_jis.csv", "y ~ level", {"encoding": "klingon"}, "no encoding 'klingon'"),
        ("units.csv", "y ~ temp", {}, "row 2.*row of units"),
        ("case.csv", "y ~ genotype", {}, r"write C\(genotype\)"),
        ("sheets.xlsx", "y ~ dose", {}, r"several sheets \(week1, week2\).*--sheet"),
        ("sheets.xlsx", "y ~ dose", {"sheet": "week3"}, "Its sheets are: week1, week2"),
        ("square.csv", "y ~ dose", {"sheet": "week1"}, "only to a workbook"),
    ],
)
def test_what_is_ambiguous_names_its_cause_and_remedy(fault, name, formula, options, message):
    with pytest.raises(ValueError, match=message):
        fault(name, formula, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula", "options", "message"),
    [
        ("nested.csv", "y ~ gen", {"block": ["rep", "blk"]}, "--block rep:blk"),
        ("numbered.csv", "y ~ variety", {}, "C(variety)"),
        ("blocks.csv", "y ~ field + gen", {}, "--block field"),
        ("mixture.csv", "y ~ 0 + oil*wax", {"candidates": "factorial"}, "sums to 1"),
        ("last_pair.csv", "y ~ .", {}, "interaction x10:x11"),
        ("unequal.csv", "y ~ mix", {}, "Unequal noise: the runs at mix=A"),
        ("case.csv", "y ~ C(genotype)", {}, "kept as different levels"),
        ("ab_totals.csv", "sales ~ page", {"out_of": "visits"}, "taken as 1"),
        ("ab_totals.csv", "sales ~ page", {"out_of": "visits", "noise_sd": 0.5}, "10,000 times"),
    ],
)
def test_a_studys_warnings_reach_everyone(fault, cli, tmp_path, name, formula, options, message):
    with pytest.warns(lb.StudyWarning) as caught:
        study = fault(name, formula, **options)
    assert tuple(str(warning.message) for warning in caught) == study.warnings
    assert message in " ".join(study.warnings)
    assert set(study.warnings) <= set(
        lb.plan(study, budget=99, confidence=0.6, rng=0, estimates=False).warnings
    )

    flags = [
        f"--{flag.replace('_', '-')}={one}"
        for flag, value in options.items()
        for one in np.atleast_1d(value)
    ]
    table = (fault.folder / name, "--formula", formula, "--maximize", *flags)
    with warnings.catch_warnings(action="always", category=lb.StudyWarning):
        result = cli("start", "trial.jsonl", *table, "--budget", 99)
    assert result.err.count("Warning: ") == len(study.warnings)
    assert lb.Experiment.open(tmp_path / "trial.jsonl").status().warnings == study.warnings


@pytest.mark.slow
def test_the_report_has_the_warnings_and_what_was_understood(fault, tmp_path):
    plan = lb.plan(fault("blocks.csv", "y ~ field + gen"), eps=1, rng=0, estimates=False)
    plan.report(tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert [part in page for part in ("--block field", "Rows: 6 used", "Not tested")] == [True] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ("plan", "--eps", 1, "--no-estimates"),
        ("complexity",),
        ("design",),
        ("simulate", "--budget", 9, "--trials", 2),
        ("verify", "--claim", "h2_le_h1"),
        ("start", "trial.jsonl", "--budget", 9),
    ],
    ids=lambda command: command[0],
)
@pytest.mark.parametrize("as_json", [False, True])
def test_every_command_says_what_it_understood_first(fault, cli, command, as_json):
    table = (fault.folder / "pending.csv", "--formula", "y ~ g", "--maximize")
    result = cli(*command, *table, *["--json"] * as_json)
    assert (result.err if as_json else result.out).splitlines()[1:3] == [
        "Rows: 4 used, 1 skipped (1 with no outcome, written as PENDING).",
        "Labels: g (2 levels). Numbers: none. Blocks: none.",
    ]
    assert not as_json or json.loads(result.out)


def test_a_percent_sign_is_read_as_it_is_shown(fault):
    assert best(fault("percent_sign.xlsx", "y ~ v")) == ("v=B", pytest.approx(21))


def test_a_mixtures_factorial_keeps_its_sum(fault):
    study = fault("mixture.csv", "y ~ 0 + oil*wax", candidates="factorial")
    assert best(study) == ("oil=0.5, wax=0.5", pytest.approx(6.1))
    thirds = [[100, 0, 0], [0, 100, 0], [0, 0, 100], [50, 50, 0], [33.3, 33.3, 33.3]] * 2
    table = pd.DataFrame(thirds, columns=list("abc")).assign(
        heat=np.repeat([20, 40], 5), y=np.r_[0.5, 1:10]
    )
    study = lb.from_table(table, "y ~ 0 + a + b + c + heat", goal="max", candidates="factorial")
    assert "a + b + c sums to 100" in " ".join(study.warnings)
    assert study.problem.n_arms == 2 * 5  # at each heat, only the pilot's own blends sum to 100


def test_the_named_fit_survives_a_cubic_in_the_year(fault):
    study = fault("years.csv", "y ~ year + I(year**2) + I(year**3)")
    centred = pd.read_csv(fault.folder / "years.csv").eval("year = year - 2010")
    reference = ols("y ~ year + I(year**2) + I(year**3)", centred).fit()
    assert np.sqrt(study.fit.scale) == pytest.approx(0.0848, abs=5e-5)
    assert study.fit.fittedvalues.to_numpy() == pytest.approx(reference.fittedvalues, abs=1e-5)
    assert study.fit.bse.iloc[-1] == pytest.approx(reference.bse.iloc[-1], rel=1e-5)
    assert "I(year ** 3)" in str(study.fit.summary())


def test_covariates_are_adjusted_for_and_a_live_run_is_warned(fault, tmp_path):
    table = pd.read_csv(fault.folder / "covariate.csv")
    reference = ols("end ~ feed + start", table).fit()
    at_average = reference.predict(pd.DataFrame({"feed": ["A", "B"], "start": table.start.mean()}))
    for unit in (1, 1e-12):
        study = lb.from_table(
            table.eval(f"start = start * {unit}"), "end ~ feed", goal="max", covariates=["start"]
        )
        assert study.instance.means == pytest.approx(at_average.to_numpy())
        assert study.fit.params["start"] * unit == pytest.approx(reference.params["start"])
    assert "hold start steady" in lb.plan(study, eps=1).assumptions
    with pytest.warns(lb.StudyWarning, match="does not adjust for covariates"):
        lb.Experiment.create(tmp_path / "trial.jsonl", study, lb.algorithms.Static(4))


@pytest.mark.slow
def test_totals_give_a_plan_in_their_own_unit(fault):
    runs = int(np.ceil(4 * (stats.norm.ppf(0.95) * 0.005 / 0.002) ** 2))
    for formula, options in [
        ("sales ~ page", {"out_of": "visits"}),
        ("cbind(sales, visits - sales) ~ page", {}),
    ]:
        plan = lb.plan(fault("ab_totals.csv", formula, **options), eps=0.002)
        assert (plan.guaranteed_budget, plan.guaranteed_trials) == (runs, runs * 10_000)
        assert f"{runs * 10_000:,} visits" in plan.answer


def test_fitted_means_that_are_equal_are_a_tie(fault):
    assert lb.plan(fault("tie.csv", "sale ~ page"), eps=0.01).guaranteed_budget == 27_056
    noisy = pd.DataFrame({"g": list("aabbcc"), "y": [-1, -1, -999.9, 1000.1, -500.3, 500.5]})
    for study in (fault("tie_zero.csv", "drift ~ coat"), lb.from_table(noisy, "y ~ g", goal="max")):
        with pytest.raises(lb.TieError):
            lb.rho_star(study.instance)


@pytest.mark.parametrize("mark", ["NaN", "n/a", "#N/A", ".", "*", "-", "TBD", "failed"])
def test_marks_for_a_run_not_made(fault, tmp_path, mark):
    content = (fault.folder / "pending.csv").read_text().replace("PENDING", mark)
    (tmp_path / "table.csv").write_text(content)
    study = lb.from_table(tmp_path / "table.csv", "y ~ g", goal="max")
    assert study.problem.noise_sd == pytest.approx(0.2236, abs=5e-5)
    assert f"1 with no outcome, written as {mark}" in str(study)


@pytest.mark.parametrize("word", ["no", "n", "FALSE", "ND"])
def test_a_word_among_measurements_is_no_zero(word):
    table = pd.DataFrame({"g": list("abab"), "y": [1.5, 2, word, 3]})
    with pytest.raises(ValueError, match=f"'{word}' is not a number"):
        lb.from_table(table, "y ~ g", goal="max")


def test_decimals_are_numbers_and_rounding_twins_are_one_setting():
    doses = [decimal.Decimal(text) for text in ("0", "0.3", "0.3", "0.6")]
    pilot = pd.DataFrame({"x": doses, "y": [decimal.Decimal(n) for n in (1, 2, 3, 5)]})
    computed = pd.DataFrame({"x": [0.1 + 0.2 - 0.3, 0.1 + 0.2, 0.2 * 3]})
    for formula in ("y ~ x", "y ~ C(x)"):
        study = lb.from_table(pilot, formula, goal="max", candidates=computed)
        assert study.pilot_counts.tolist() == [1, 2, 1]
    apart = pd.DataFrame({"x": [0, 1e-20, 1, 1e14, 1e14 + 1]})
    assert len(set(lb.from_table(apart, "~ x", goal="max", noise_sd=1).problem.labels)) == 5


@pytest.mark.parametrize("header", ["y1,y2,y3", "y,y.1,y.2", "y rep 1,y rep 2,y rep 3"])
def test_named_replicate_columns_are_doubted(tmp_path, header):
    (tmp_path / "wide.csv").write_text(f"g,{header}\na,1,2,1\nb,3,4,4\na,2,2,1\n")
    study = lb.from_table(tmp_path / "wide.csv", f"`{header.split(',')[0]}` ~ g", goal="max")
    assert "may be wide" in study.warnings[0]


def test_a_block_whose_header_has_a_slash_is_not_split(pilot):
    study = lb.from_table(
        pilot.rename(columns={"rep": "day/shift"}), "y ~ variety", goal="max", block="day/shift"
    )
    assert study.problem.noise_df == 14
