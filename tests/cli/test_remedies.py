"""Flags are used or refused, and the commands that messages print can be run."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from linbai import cli as command_module
from linbai.support.shell import command_line

pytestmark = pytest.mark.slow


@pytest.fixture
def run(cli, fault, pilot, tmp_path):
    """A line as it would be typed, in a folder with the small tables."""
    shutil.copytree(fault.folder, tmp_path, dirs_exist_ok=True)
    pilot.to_csv("pilot.csv", index=False)
    pilot.rename(columns={"dose": "dose (mg)"}).to_csv("-my pilot's.csv", index=False)
    return lambda line: cli(*shlex.split(line))


def said(result):
    return " ".join(f"{result.out} {result.err}".split())


PILOT = "pilot.csv --formula 'y ~ variety + dose' --maximize"
VISITS = "visits.csv --formula 'orders ~ page' --maximize --family binomial --out-of visitors"


@pytest.mark.parametrize(
    "line",
    [
        "analyze dead.csv --formula 'y ~ variety' --maximize",
        "analyze tail.csv --formula 'events ~ dose + I(dose**2) + offset(log(hours))' --maximize "
        "--family poisson",
        "analyze two.csv --formula 'cbind(yld, imp) ~ solvent' --maximize",
        "analyze hidden.xlsx --formula 'y ~ v' --maximize --sheet 1",
        "analyze sites.csv --formula 'y ~ gen*site' --block site:rep --by gen --maximize "
        "--confidence 0.999",
        "analyze zero_dose.csv --formula 'y ~ product + dose' --by product --maximize "
        "--threshold 13",
        "analyze \"./-my pilot's.csv\" --formula 'y ~ variety + `dose (mg)`' --minimize --top 2 "
        "--forbid 'variety=Cy, dose (mg)>2' --confidence 0.9999",
        "analyze pilot.csv --formula 'y ~ variety' --maximize --covariates 'log(dose)' "
        "--control Cy --confidence 0.9999",
        f"analyze {VISITS} --control old --confidence 0.9999",
        f"plan {PILOT} --eps 0.5 --block rep",
        f"plan {VISITS} --eps 0.003 --looks 3",
        f"design {PILOT} --criterion A --proof 'my proof.json'",
    ],
)
def test_each_command_that_is_printed_runs_and_so_do_those_that_it_prints(run, line):
    seen, waiting = [], [line]
    while waiting and len(seen) < 5:
        seen.append(line := waiting.pop(0))
        result = run(line)
        assert result.status == 0, (line, result.err)
        printed = re.findall(r"(?:^|: |  )linbai (\w+ .*)$", f"{result.out}\n{result.err}", re.M)
        waiting += [own for own in printed[:1] if own not in seen and not own.startswith("record")]
    assert len(seen) > 1


@pytest.mark.parametrize(
    ("line", "replaced"),
    [
        ("analyze traits.csv --formula 'value ~ accession' --maximize", ""),
        (
            "analyze sites.csv --formula 'y ~ gen*site' --maximize --block site:rep",
            "--block site:rep",
        ),
        ("analyze control.csv --formula 'y ~ product + dose' --maximize --by product", ""),
    ],
)
def test_each_flag_that_a_refusal_offers_works(run, line, replaced):
    table = pd.read_csv("zero_dose.csv")
    table.loc[len(table)] = ["P", 0, 8.0]
    table.to_csv("control.csv", index=False)
    refusal = run(line)
    offered = re.findall(r"\((--[\w-]+ [^)]+)\)", refusal.err)
    assert (refusal.status, bool(offered)) == (2, True)
    for flag in offered:
        result = run(f"{line.replace(replaced, '')} {flag}")
        assert result.status == 0, (flag, result.err)


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        *((f"design {PILOT} --criterion {name} --by variety", "--by") for name in "DAEG"),
        (
            "design doses.csv --formula '~ x' --maximize --targets one_target.csv --criterion D",
            "--t",
        ),
        (f"design {PILOT} --misfit any", "--misfit"),
        (f"complexity {PILOT} --cost dose", "--cost"),
        (f"verify {PILOT} --misfit any", "--misfit"),
        ("verify --example soare --examples 5", "--examples"),
        ("verify --list --exact", "--exact"),
        (f"plan {PILOT} --eps 1 --no-estimates --algorithm RAGE", "--algorithm"),
        ("plan pilot.csv --formula '~ variety' --maximize --noise-sd 1 --eps 1 --block rep", "--b"),
        ("simulate --example soare -a RAGE --budget 100", "--budget"),
        ("simulate --example soare -a Static --budget 100 --confidence 0.9", "--confidence"),
        (f"simulate {PILOT} --budget 50 --cost dose", "--cost"),
        ("analyze hidden.xlsx --formula 'y ~ v' --maximize --encoding cp1251", "--encoding"),
        (f"start a.jsonl {PILOT} --algorithm Hierarchical --budget 9 --misfit any", "--misfit"),
    ],
)
def test_a_flag_that_would_be_ignored_is_refused(run, line, flag):
    result = run(line)
    assert result.status == 2
    assert re.search(rf"{flag}.*(has no effect|would be ignored)", result.err)


@pytest.mark.parametrize(
    "line",
    [
        f"design {PILOT} --criterion D --misfit auto",
        f"design {PILOT} --criterion XY --by variety",
        "simulate --example soare -a Static --budget 100 --confidence 0.95 --trials 2",
    ],
)
def test_a_flag_that_restates_a_default_or_is_used_is_accepted(run, line):
    assert run(line).status == 0


def test_designs_from_tables(run):
    def design(line):
        return json.loads(run(f"design {line} --maximize --json").out)

    for criterion in "AE":
        found = design(f"varieties.csv --formula '~ gen' --criterion {criterion} --runs 36")
        assert found["allocation"] == [3] * 12
    one = "doses.csv --formula '~ x' --targets one_target.csv"
    assert design(f"{one} --criterion I")["value"] == pytest.approx(4)
    assert "at least two targets" in run(f"plan {one} --maximize --noise-sd 1 --eps 1").err
    cube = "cube.csv --formula '~ (a+b+c)^2+I(a^2)+I(b^2)+I(c^2)' --candidates factorial"
    classic = design(f"{cube} --criterion I --score cube_ccd.csv")["efficiency"]
    assert classic == pytest.approx(0.969, abs=1e-3)
    assert design(f"{cube} --criterion I --runs 14")["efficiency"] >= classic - 1e-9


def test_a_threshold_is_refused_of_a_journal_with_batch_effects(run):
    assert not run(f"start a.jsonl {PILOT} --budget 36 --batch-size 12 --batch-effects").status
    run("next a.jsonl -o runs.csv")
    sheet = pd.read_csv("runs.csv")
    sheet.assign(y=sheet.arm + sheet.run / 10).to_csv("runs.csv", index=False)
    run("record a.jsonl runs.csv")
    assert "leaves only differences known" in said(run("analyze a.jsonl --threshold 5"))
    assert "--seed has no effect" in run("analyze a.jsonl --seed 3").err


def test_windows_leaves_a_formulas_tilde_alone(monkeypatch):
    given = {}
    monkeypatch.setattr(command_module, "app", lambda *_, **options: given.update(options))
    command_module.main([])
    assert given["windows_expand_args"] is False


@pytest.mark.parametrize(
    ("word", "in_cmd", "in_powershell"),
    [
        (r"C:\data\a.csv", r"C:\data\a.csv", r"C:\data\a.csv"),
        ("y ~ (a+b)^2", '"y ~ (a+b)^2"', '"y ~ (a+b)^2"'),
        ("dose>5", '"dose>5"', '"dose>5"'),
        ("my folder\\", r'"my folder\\"', r'"my folder\\"'),
        ("y ~ `Ann's dose`", '"y ~ `Ann\'s dose`"', "'y ~ `Ann''s dose`'"),
    ],
)
def test_windows_quoting(monkeypatch, word, in_cmd, in_powershell):
    if " " in word:  # Python's own rule for what a Windows program receives
        assert in_cmd == subprocess.list2cmdline([word])
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.delenv("PROMPT", raising=False)
    assert command_line([word]) == in_powershell
    monkeypatch.setenv("PROMPT", "$P$G")
    assert command_line([word]) == in_cmd
