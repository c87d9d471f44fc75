"""Imports are most of a command's time, so each loads only what it uses."""

import json
import subprocess
import sys

import pandas as pd
import pytest

SLOW = {"cvxpy", "hypothesis", "joblib", "matplotlib", "scipy.stats", "statsmodels", "xarray"}
ONLY_FOR_TABLES = {"formulaic", "linbai.planning.planner", "linbai.simulation"}
OTHER_ALGORITHMS = {"linbai.algorithms.papers", "linbai.algorithms.rivals"}
PROGRAM = """
import json, sys
from linbai.cli import main
try:
    main(sys.argv[1:])
except SystemExit as end:
    assert not end.code
print(json.dumps(list(sys.modules)))
"""
TABLE = "pilot.csv", "--formula", "height ~ flour + oven", "--maximize"


def loaded_by(folder, *arguments):
    command = [sys.executable, "-c", PROGRAM, *arguments]
    printed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    return set(json.loads(printed.splitlines()[-1]))


@pytest.fixture
def folder(tmp_path):
    heights = [7.9, 8.8, 9.4, 9.7, 9.3, 10.4, 8.3, 8.6, 9.1, 10.3, 9.8, 10.1]
    flours = ["rye", "rye", "spelt", "spelt", "wheat", "wheat"] * 2
    pilot = pd.DataFrame({"flour": flours, "oven": [200, 230] * 6, "height": heights})
    pilot.to_csv(tmp_path / "pilot.csv", index=False)
    return tmp_path


def test_help_loads_no_numerical_library(folder):
    assert not loaded_by(folder, "--help") & {"numpy", "pandas", "scipy"}


def test_an_analysis_loads_no_slow_library(folder):
    loaded = loaded_by(folder, "analyze", *TABLE)
    assert "formulaic" in loaded
    assert not loaded & SLOW


@pytest.mark.slow
def test_a_live_experiments_commands_load_no_slow_library(folder):
    loaded_by(folder, "start", "trial.jsonl", *TABLE, "--budget", "40", "--solver", "newton")
    assert not loaded_by(folder, "next", "trial.jsonl", "-o", "sheet.csv") & (
        SLOW | ONLY_FOR_TABLES
    )
    sheet = pd.read_csv(folder / "sheet.csv")
    sheet.assign(height=sheet.index % 5 + 7.5).to_csv(folder / "sheet.csv", index=False)
    for command in (["record", "trial.jsonl", "sheet.csv"], ["status", "trial.jsonl"]):
        assert not loaded_by(folder, *command) & (SLOW | ONLY_FOR_TABLES | OTHER_ALGORITHMS)
