"""By default a command prints one screen, and --details has the rest."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

import linbai as lb

SCREEN = 30


def lines(result):
    assert result.status == 0, result.err
    return len((result.out + result.err).splitlines())


@pytest.mark.slow
def test_the_rice_plan(data):
    study = data / "gomez.splitsplit.txt", "--formula", "yield ~ gen + C(nitro) + management"
    # A process of its own, so that the count has all that a user sees and nothing of other tests.
    command = [sys.executable, "-m", "linbai", "plan", *study, "--maximize", "--eps", "0.5"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    shown = result.stdout + result.stderr
    assert len(shown.splitlines()) <= SCREEN, shown
    assert "were exact, 270 runs" in " ".join(result.stdout.split())
    assert "Lack of fit" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "detail"),
    [
        ("plan --example stackloss --no-estimates", "Theorem 3"),
        ("analyze --example stackloss", "AIRFLOW=80"),
        ("complexity --example sphere --solver newton", "H1,lin"),
        ("design --example sphere --criterion D --runs 40", "arm"),
        ("verify --list", "Hypotheses"),
    ],
)
def test_details_have_the_rest(cli, command, detail):
    brief, full = cli(*command.split()), cli(*command.split(), "--details")
    assert lines(brief) <= SCREEN < lines(full)
    assert full.out.count(detail) > brief.out.count(detail)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "--eps 0.4 --top 2 --looks 2 --seed 3",
        "--budget 24 --block-size 4",
        "--eps 0.3 --reuse-pilot",
    ],
)
def test_a_plan_ends_with_the_command_that_runs_it(cli, pilot, options):
    pilot.to_csv("my pilot.csv", index=False)
    asked = (
        "plan",
        "my pilot.csv",
        "--formula",
        "y ~ variety + dose",
        "--minimize",
        *options.split(),
    )
    planned = json.loads(cli(*asked, "--json", "--no-estimates").out)["allocation"]
    assert cli(*shlex.split(cli(*asked).out.splitlines()[-1])[1:]).status == 0
    issued = lb.Experiment.open("trial.jsonl").ask()["arm"]
    looks = 2 if "--looks" in options else 1
    assert (looks * np.bincount(issued, minlength=len(planned))).tolist() == planned


@pytest.mark.slow
def test_a_printed_plan_is_short_and_simulates_nothing(study):
    plan = lb.plan(study, eps=0.5, rng=0)
    assert len(str(plan).splitlines()) <= SCREEN
    assert "estimates" not in vars(plan)
    assert "Theorem" not in str(plan)


@pytest.mark.slow
def test_a_report_opens_with_its_warnings_and_shows_the_effects(pilot, tmp_path):
    bent = pilot.assign(y=pilot.y + 9 * (pilot.dose == 1.5))
    with pytest.warns(lb.StudyWarning):
        plan = lb.plan(
            lb.from_table(bent, "y ~ variety + dose", goal="max"), eps=5, estimates=False
        )
    plan.report(tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert page.index("Lack of fit") < page.index("<h2>") < page.index("Effects of each factor")
