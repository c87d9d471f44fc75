"""What a user sees of an analysis."""

import json
import pickle
import shlex
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from bs4 import BeautifulSoup

import linbai as lb
from linbai.questions import BeatsControl, Best, Threshold, Top

pytestmark = pytest.mark.filterwarnings("ignore::linbai.StudyWarning")

TABLE = ("pilot.csv", "--formula", "y ~ variety + dose", "--maximize")


def named(analysis, indices):
    return set(analysis.table.setting[indices])


def test_rice(rice, data):
    analysis = lb.analyze(rice)
    assert named(analysis, analysis.contenders) == {
        f"gen=V3, nitro={nitro}, management=Intensive" for nitro in (80, 110, 140)
    }
    assert "3 of the 45" in analysis.answer
    assert not len(analysis.confirmed)
    by_gen = lb.from_table(
        data / "gomez.splitsplit.txt", rice.formula, goal="max", by="gen", misfit="none"
    )
    table = lb.analyze(by_gen).table.set_index("gen")
    assert (round(table.estimate["V3"], 2), table.verdict["V3"]) == (8.14, "confirmed")


@pytest.fixture
def unbalanced():
    rng = np.random.default_rng(1)
    cells = list(product("ABC", "uv", [1.0, 2.0, 5.0], ["r1", "r2", "r3"]))
    table = pd.DataFrame(cells, columns=["a", "b", "x", "rep"]).sample(40, random_state=0)
    return table.assign(y=rng.normal(size=40) + table.x + 3 * (table.rep == "r1"))


@pytest.mark.slow
@pytest.mark.parametrize("by", [["a"], ["x"], ["b", "a"]])
@pytest.mark.parametrize("goal", ["max", "min"])
def test_marginal_means_match_statsmodels(unbalanced, by, goal):
    terms = "a * b + a:x + I(x**2)"
    study = lb.from_table(unbalanced, f"y ~ {terms}", goal=goal, block="rep", by=by)
    fit = smf.ols(f"y ~ {terms} + rep", unbalanced).fit()
    names = ["a", "b", "x", "rep"]
    grid = pd.DataFrame(product(*(unbalanced[name].unique() for name in names)), columns=names)
    expected = grid.assign(mean=fit.predict(grid)).groupby(by)["mean"].mean()
    analysis = lb.analyze(study)
    found = analysis.table.astype({name: unbalanced[name].dtype for name in by}).set_index(by)
    assert found.estimate[expected.index].to_numpy() == pytest.approx(expected.to_numpy())
    if len(by) == 1:
        effects = analysis.effects.set_index(["factor", "level"]).loc[by[0]]
        assert effects["mean"].to_numpy() == pytest.approx(expected.to_numpy())
    assert analysis.residuals.residual.to_numpy() == pytest.approx(fit.resid.to_numpy())


def test_a_marginal_means_standard_error(pilot):
    study = lb.from_table(pilot, "y ~ variety + dose", goal="max", by="VARIETY")
    errors = lb.analyze(study).table.standard_error
    assert errors.to_numpy() == pytest.approx(study.problem.noise_sd / 6**0.5)


def test_by_never_builds_the_full_factorial():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice([0, 1], (90, 40)), columns=[f"f{at}" for at in range(40)])
    study = lb.from_table(table.assign(y=rng.normal(size=90)), "y ~ .", goal="max", by="f3")
    theta, levels = study.fit.params, study.target_settings.f3.to_numpy()
    others = theta.drop(["Intercept", "f3"]).sum() / 2
    assert study.instance.target_means == pytest.approx(
        theta["Intercept"] + others + theta.f3 * levels
    )


def test_by_with_a_missing_combination(unbalanced):
    table = unbalanced[(unbalanced.a != "C") | (unbalanced.b != "v")]
    study = lb.from_table(table, "y ~ a * b + x", goal="max", by="x")
    assert "the combinations that occur" in " ".join(str(study).split())
    assert np.ptp(study.instance.target_means) == pytest.approx(4 * study.fit.params["x"])
    with pytest.warns(lb.StudyWarning, match="Left out of the choice, as unknown: a=C"):
        rest = lb.from_table(table, "y ~ a * b + x", goal="max", by="a")
    assert sorted(rest.problem.labels) == ["a=A", "a=B"]
    with pytest.raises(ValueError, match=r"a=C.* cannot be compared on average"):
        lb.from_table(table[table.a != "B"], "y ~ a * b + x", goal="max", by="a")
    with pytest.raises(ValueError, match="factors of the formula, which are a, x, not 'rep'"):
        lb.from_table(table, "y ~ a + x", goal="max", by="rep", block="rep")


@pytest.mark.parametrize(
    ("question", "mirrored"),
    [
        (Best(0.5), Best(0.5)),
        (Top(3), Top(3)),
        (Threshold(12, 0.2), Threshold(-12, 0.2)),
        (BeatsControl("cy, 1.5"), BeatsControl(7)),
    ],
    ids=repr,
)
def test_minimising_mirrors_maximising(pilot, study, question, mirrored):
    negated = lb.from_table(pilot.assign(y=-pilot.y), study.formula, goal="min")
    up, down = lb.analyze(study, question=question), lb.analyze(negated, question=mirrored)
    assert up.table.verdict.equals(down.table.verdict)
    assert 0 < len(up.contenders) < 9
    assert down.table[["estimate", "difference", "high", "low"]].to_numpy() == pytest.approx(
        -up.table[["estimate", "difference", "low", "high"]].to_numpy()
    )


@pytest.mark.parametrize("question", [Best(), Top(3), Threshold(12), BeatsControl(7)], ids=repr)
def test_eps_widens_only_what_is_confirmed(study, question):
    exact, wide = (lb.analyze(study, question=question.with_eps(eps)) for eps in (0, 5))
    assert exact.contenders.tolist() == wide.contenders.tolist() == wide.confirmed.tolist()
    assert set(exact.confirmed) <= set(wide.confirmed)
    assert (wide.settled, wide.command) == (True, None)


def test_a_setting_that_the_table_cannot_estimate_stays_a_contender():
    table = pd.DataFrame({"a": list("AABB"), "y": [1, 1.1, 9, 9.1]})
    study = lb.from_table(table, "y ~ a", goal="max", candidates=pd.DataFrame({"a": list("ABC")}))
    analysis = lb.analyze(study)
    assert (analysis.contenders.tolist(), analysis.confirmed.tolist()) == ([1, 2], [])
    assert "unknown" in str(analysis)
    assert lb.analyze(study, question=Threshold(5)).table.verdict.tolist() == [
        "ruled out",
        "confirmed",
        "contender",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [(), ("--top", 2), ("--threshold", -1e-7), ("--control", "-Åsa $(x), 2.5")], ids=str
)
def test_it_ends_with_a_command_that_runs(cli, pilot, options):
    noisy = pilot.assign(y=np.random.default_rng(1).normal(size=18).round(2))
    noisy.replace("Åsa", "-Åsa $(x)").to_csv("-my pilot.csv", index=False)
    table = ("./-my pilot.csv", "--formula", "y ~ variety + dose", "--minimize", "--block", "rep")
    options = [f"{options[0]}={options[1]}"] if options else []
    lines = cli("analyze", *table, *options, "--confidence", 0.8).out.splitlines()
    assert lines[0].startswith("With 80% confidence")
    program, *arguments = shlex.split(lines[-1])
    plan = json.loads(cli(*arguments, "--json").out)
    asked = json.loads(cli("analyze", *table, *options, "--json").out)["question"]["question"]
    assert (program, plan["question"]["question"], plan["confidence"]) == ("linbai", asked, 0.8)
    assert plan["guaranteed_budget"] > 0


def test_a_dataframe_ends_with_python_that_runs(study):
    analysis = lb.analyze(study, question=Top(2), confidence=0.9)
    assert str(analysis).endswith(analysis.command)
    assert eval(analysis.command, {"lb": lb, "study": study}).question.m == 2
    assert str(pickle.loads(pickle.dumps(analysis))) == str(analysis)


@pytest.mark.slow
def test_json_table_and_report(cli, pilot, tmp_path):
    hostile = "=1+1<script>$a$"
    pilot.replace("Bea", hostile).to_csv("pilot.csv", index=False)
    outputs = ("-o", "all.csv", "--report", "page.html", "--json")
    result = json.loads(cli("analyze", *TABLE, "--by", "variety", *outputs).out)
    assert result["contenders"] == result["confirmed"] == [1]
    assert [row["variety"] for row in result["table"]] == ["Åsa", hostile, "Cy"]
    assert pd.read_csv("all.csv").variety[1] == f"'{hostile}"
    page = BeautifulSoup((tmp_path / "page.html").read_text("utf-8"), "html.parser")
    assert not page.find("script")
    assert result["answer"] in page.text
    assert [image["src"][:10] for image in page.find_all("img")] == ["data:image"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("command", ["analyze", "plan", "simulate", "start"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--top", 0), "from 1 to one less"),
        (("--top", 9), "from 1 to 8"),
        (("--control", "Bae", "--by", "variety"), "The nearest are 'variety=Bea'"),
        (("--control", "Bea"), "fits 3 targets"),
        (("--top", 2, "--threshold", 1), "one question at a time"),
        (("--threshold", "nan"), "finite number"),
    ],
)
def test_bad_questions_get_one_message(cli, pilot, tmp_path, command, options, message):
    pilot.to_csv("pilot.csv", index=False)
    journal = ["trial.jsonl"] * (command == "start")
    result = cli(command, *journal, *TABLE, *options, "--eps", 1)
    assert (result.status, result.err.count("Error")) == (2, 1)
    assert message in result.err
    assert not (tmp_path / "trial.jsonl").exists()


def test_what_cannot_be_analysed(cli, pilot):
    with pytest.raises(ValueError, match="needs a Study"):
        lb.analyze(lb.instances.soare(3, 0.1))
    with pytest.raises(ValueError, match="no outcomes to analyse"):
        lb.analyze(lb.from_table(pilot, "~ variety", goal="max", noise_sd=1))
    with pytest.raises(ValueError, match="Fill in the column 'y'"):
        lb.analyze(lb.from_table(pilot.assign(y=None), "y ~ variety", goal="max"))
    pilot.drop_duplicates("variety").to_csv("pilot.csv", index=False)
    result = cli("analyze", "pilot.csv", "--formula", "y ~ variety", "--maximize")
    assert result.status == 2
    assert "nothing to estimate the noise from" in result.err


@pytest.mark.parametrize("candidates", [None, "factorial"])
def test_blocks_weigh_equally_whatever_else_is_unknown(candidates):
    cells = pd.DataFrame(
        {"a": list("AAB") * 6, "b": list("uvu") * 6, "day": ["1"] * 15 + ["2"] * 3}
    )
    table = cells.assign(y=10.0 * (cells.day == "2"))
    options = {"block": "day", "noise_sd": 0.1, "candidates": candidates}
    study = lb.from_table(table, "y ~ a * b", goal="max", **options)
    assert lb.analyze(study).table.estimate.dropna().to_numpy() == pytest.approx([5, 5, 5])
