import json

import numpy as np
import pandas as pd
import pytest

import linbai as lb

STUDY = "settings.csv", "--formula", "~ oven + heat + I(heat**2)", "--maximize"


@pytest.fixture
def design(cli):
    rows = pd.MultiIndex.from_product([["A", "B"], [-1, 0, 1]], names=["oven", "heat"]).to_frame()
    rows.assign(price=[1, 1, 1, 4, 4, 4]).to_csv("settings.csv", index=False)

    def run(*options, text=False):
        result = cli("design", *STUDY, *options, *[] if text else ["--json"])
        return result if text or result.status else json.loads(result.out)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["D", "a", "I", "E", "g", "xy"])
def test_whole_runs_come_with_their_efficiency(design, criterion):
    found = design("--criterion", criterion, "--runs", 12, "-o", "runs.csv")
    assert sum(found["allocation"]) == 12
    assert 0.9 < found["efficiency"] <= 1
    assert design("--criterion", criterion, "--score", "runs.csv")["efficiency"] == pytest.approx(
        found["efficiency"]
    )


def test_the_text_gives_the_efficiency(design):
    out = design("--criterion", "D", "--runs", 12, "--block-size", 6, text=True).out
    assert "12 runs in 2 blocks have an efficiency of at least 100%" in out


def test_limits_in_the_users_labels(design):
    limits = "--caps", "heat=0: 1 run", "--constraints", "oven=B <= 25%"
    runs = design("--criterion", "D", "--runs", 12, *limits)["allocation"]
    assert (runs[1], runs[4], sum(runs[3:]), sum(runs)) == (1, 1, 3, 12)


def test_costs_by_column_or_by_rule(design):
    found = design("--criterion", "A", "--budget", 30, "--cost", "price")
    assert found == design("--criterion", "A", "--budget", 30, "--costs", "oven=B: 4")
    assert found["cost"] == sum(found["allocation"][:3]) + 4 * sum(found["allocation"][3:]) == 30


def test_runs_made_and_forbidden_settings(design):
    pd.DataFrame({"oven": "A", "heat": [-1, 0, 1]}).to_csv("made.csv", index=False)
    assert design("--criterion", "D", "--runs", 3, "--made", "made.csv")["allocation"] == [
        *[0] * 3,
        *[1] * 3,
    ]
    assert len(design("--criterion", "D", "--forbid", "oven=B, heat=1")["weights"]) == 5


def test_a_design_that_cannot_estimate_the_model_scores_zero(design):
    pd.DataFrame({"oven": list("ABAB"), "heat": [-1, -1, 1, 1]}).to_csv("own.csv", index=False)
    assert "efficiency of 0" in design("--criterion", "D", "--score", "own.csv", text=True).out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--constraints", "oven=A <= 10%", "--constraints", "oven=B <= 10%"], "infeasible"),
        (["--costs", "oven=A: 0"], "must be a positive number"),
        (["--caps", "heat=0: 0%"], "caps leave the model inestimable"),
        (["--caps", "oven=C: 10%"], "none of the 6 settings"),
        (["--caps", "2 runs"], "needs --runs"),
        (["--block-size", 3], "needs --runs"),
    ],
)
def test_bad_limits_name_their_cause(design, options, message):
    result = design("--criterion", "D", *options)
    assert (result.status, message in result.err) == (2, True)


def test_blocks_beside_shares_get_a_warning(design):
    mine = pd.read_csv("settings.csv").assign(share=1, block=[1, 2] * 3)
    mine.to_csv("mine.csv", index=False)
    assert "'block' is ignored" in design("--score", "mine.csv", text=True).err


def test_a_reused_pilot_is_topped_up_to_equal_replication(cli):
    pilot = pd.DataFrame({"feed": list("AAAAAABBC"), "gain": [1, 2, 1, 2, 1, 3, 2, 4, 3]})
    pilot.to_csv("pilot.csv", index=False)
    study = "pilot.csv", "--formula", "gain ~ feed", "--maximize"
    result = cli("design", *study, "--reuse-pilot", "--runs", 9, "--json")
    assert json.loads(result.out)["allocation"] == [0, 4, 5]
    rows = (study := lb.from_table(pilot, "gain ~ feed", goal="max")).pilot_information()
    arms = study.problem.arms
    np.testing.assert_allclose(rows.T @ rows, (arms.T * [6, 2, 1]) @ arms)
