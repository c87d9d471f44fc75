import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import linbai as lb
from linbai.cli.examples import EXAMPLES

TABLE = ("pilot.csv", "--formula", "y ~ variety + dose", "--maximize")


@pytest.fixture(autouse=True)
def _pilot_file(pilot, tmp_path):
    pilot.to_csv(tmp_path / "pilot.csv", index=False)


def python(code, folder):
    return subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_plan_prints_json_alone_with_the_attribute_names(cli, study):
    result = cli("plan", *TABLE, "--eps", 0.5, "--json", "--no-estimates", "-o", "runs.csv")
    printed, expected = json.loads(result.out), lb.plan(study, eps=0.5, rng=0)
    assert (printed["guaranteed_budget"], printed["allocation"]) == (
        expected.guaranteed_budget,
        expected.allocation.tolist(),
    )
    assert pd.read_csv("runs.csv").runs.sum() == expected.guaranteed_budget


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_has_a_certified_design(cli, name):
    printed = json.loads(cli("design", "--example", name, "--runs", 60, "--json").out)
    assert printed["value"] == pytest.approx(printed["lower_bound"], rel=1e-6)
    assert sum(printed["allocation"]) == 60


def test_complexity_of_a_tie_is_valid_json(cli):
    Path("tie.json").write_text('{"arms": [[1, 0], [0, 1]], "theta": [1, 1]}')
    printed = json.loads(cli("complexity", "--instance", "tie.json", "--eps", 0.5, "--json").out)
    assert printed["rho_star"] == ["inf", "inf"]
    assert printed["rho_star_eps"][1] == pytest.approx(16, rel=1e-6)


@pytest.mark.slow
def test_simulate_writes_what_it_prints(cli):
    result = cli(
        "simulate",
        "--example",
        "soare",
        "-a",
        "gse",
        "-a",
        "Static(design='g')",
        "--budget",
        50,
        "--budget",
        99,
        "--trials",
        9,
        "-o",
        "all.nc",
        "-o",
        "table.tex",
        "--plot",
        "plot.png",
        "--json",
    )
    rows = json.loads(result.out)["table"]
    assert [row["success"] for row in rows] == pytest.approx(
        xr.load_dataset("all.nc").correct.mean("trial").values.ravel()
    )
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_verify_fails_only_for_a_claim_that_should_hold(cli, monkeypatch):
    result = cli("verify", "--claim", "h2_le_h1,eq21_as_printed", "--examples", 5, "--json")
    assert (result.status, list(json.loads(result.out)["verdicts"].values())) == (
        0,
        ["holds", "violated"],
    )
    monkeypatch.setattr(
        "linbai.verification.verify.CLAIMS", {"h2_le_h1": lb.CLAIMS["h2_le_h1"].strengthened(2)}
    )
    result = cli("verify", "--example", "soare")
    assert result.status == 1
    assert "lb.Instance(" in result.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "method"),
    [
        (("--budget", 12), "TrackBudget"),
        (("--confidence", 0.9, "--eps", 1), "TrackConfidence"),
        (("--plan", "--eps", 1), "Static"),
        (("--algorithm", "ODLinBAI", "--budget", 30), "ODLinBAI"),
    ],
)
def test_a_whole_experiment(cli, options, method):
    assert method in cli("start", "trial.jsonl", *TABLE, *options).out
    for number in range(20):
        if "finished" in cli("next", "trial.jsonl", "-o", f"{number}.csv").err:
            break
        sheet = pd.read_csv(f"{number}.csv")
        sheet.assign(y=sheet.dose + 3 * (sheet.variety == "Åsa")).to_csv(
            f"{number}.csv", index=False
        )
        assert cli("record", "trial.jsonl", f"{number}.csv").status == 0
    status = json.loads(cli("status", "trial.jsonl", "--json", "--export", "all.csv").out)
    assert (status["done"], status["leader"]) == (True, "variety=Åsa, dose=2.5")
    assert len(pd.read_csv("all.csv")) == status["results"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("plan", *TABLE[:3], "--eps", 1), "--maximize and --minimize"),
        (("plan", "absent.csv", *TABLE[1:], "--eps", 1), "no file absent.csv"),
        (("plan", *TABLE), "exactly one of eps"),
        (("plan", *TABLE, "--eps", 1, "-o", "pilot.csv"), "already exists"),
        (("plan", *TABLE, "--eps", 1, "--report", "no/plan.html"), "does not exist"),
        (("plan",), "Give a TABLE"),
        (("design", "--example", "nope"), "stackloss"),
        (("design", "--example", "soare", "--runs", 2), "or more works"),
        (("complexity", "--example", "soare", "--dim", 9), "from 1 to 5"),
        (("simulate", "--example", "soare", "-a", "AdaptiveGEMS"), "needs a horizon"),
        (("simulate", "--example", "soare", "-a", "GEMSc"), "'rounds' and 'selection_budget'"),
        (("simulate", "--example", "soare", "-a", "RAGE(open('x'))"), "cannot be read"),
        (("verify", "--claim", "prop9"), "no claim 'prop9'"),
        (("reproduce", "table9"), "no experiment"),
        (("start", "pilot.csv", *TABLE, "--budget", 9), "never overwritten"),
        (("start", "trial.jsonl", *TABLE), "either --budget"),
        (("status", "pilot.csv"), "not a linbai journal"),
        (("plan", *TABLE, "--eps", 1e300), "too large"),
        (("plan", *TABLE, "--eps", 1, "--noise-sd", 1e-300), "size limits"),
        (("simulate", "--example", "soare", "-a", "RAGE(1e-320)"), "size limit"),
        (("simulate", "--example", "soare", "-a", f"GSE({10**400})"), "whole number"),
        (("simulate", "--example", "soare", "-a", "RAGE(zeta=5e-324)"), "size limits"),
        (("complexity", *TABLE, "--eps", 5e-324), "size limits"),
        (("complexity", "--instance", "huge.json"), "size limit"),
        (("complexity", "--instance", "deep.json"), "nested too deeply"),
        (("status", "deep.json"), "not a linbai journal"),
        (("start", "trial.jsonl", *TABLE, "--budget", 10**8), "size limit"),
        (("next", "absent.jsonl"), "no journal"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, arguments, message):
    Path("huge.json").write_text('{"arms": [[1, 0], [0, 1]], "theta": [1e308, -1e308]}')
    Path("deep.json").write_text("[" * 100_000)
    result = cli(*arguments)
    assert (result.status, result.out, result.err.count("Error: ")) == (2, "", 1)
    assert message in result.err


def test_help_loads_no_heavy_library(tmp_path):
    code = "import atexit, sys, linbai.cli; atexit.register(lambda: print(*sys.modules));"
    code += "linbai.cli.main(['plan', '--help'])"
    printed = python(code, tmp_path).stdout
    assert "--formula" in printed
    assert not {"numpy", "pandas", "cvxpy", "statsmodels", "matplotlib"} & set(printed.split())


@pytest.mark.parametrize("name", ["theory", "designs"])
def test_a_shadowing_file_is_named_and_not_run(tmp_path, name):
    (tmp_path / f"{name}.py").write_text("print('ran')")
    result = python("import linbai", tmp_path)
    assert f"{name}.py hides linbai's own package" in result.stderr
    assert result.stdout == ""


def test_every_public_name_loads():
    assert [name for name in lb.__all__ if getattr(lb, name) is None] == []
