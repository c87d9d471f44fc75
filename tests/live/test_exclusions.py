"""What is left after an exclusion, where the targets are not the arms or the runs were planned."""

import numpy as np
import pandas as pd
import pytest

import linbai as lb
from linbai import algorithms as alg

LEVELS = {"flour": ["rye", "spelt", "wheat"], "oven": ["gas", "wood"]}
GAINS = {"rye": 9, "spelt": 5, "wheat": 0}


def finished(experiment):
    while len(runs := experiment.ask()):
        experiment.tell(runs.index, runs.flour.map(GAINS) + np.sin(runs.index) / 10)
    return experiment


def test_a_target_goes_with_the_arm_that_was_its_own(tmp_path):
    targets = pd.DataFrame({"flour": LEVELS["flour"], "oven": "gas"})
    study = lb.from_table(LEVELS, "~ flour + oven", goal="max", noise_sd=1, targets=targets)
    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", study, alg.TrackBudget(40), rng=0)
    experiment.exclude(["flour=rye, oven=gas", "flour=spelt, oven=wood"])
    assert finished(experiment).status().setting == {"flour": "spelt", "oven": "gas"}
    assert (experiment.analyze().table.verdict == "excluded").tolist() == [True, False, False]


@pytest.mark.parametrize(("ovens", "best"), [(["gas"], "rye"), (["gas", "wood"], "spelt")])
def test_an_average_goes_only_with_all_its_arms(tmp_path, ovens, best):
    study = lb.from_table(LEVELS, "~ .", goal="max", by="flour")
    experiment = lb.Experiment.create(
        tmp_path / "trial.jsonl", study, alg.Hierarchical(12, 6), rng=0
    )
    experiment.exclude([f"flour=rye, oven={oven}" for oven in ovens])
    assert finished(experiment).status().setting == {"flour": best}


@pytest.mark.parametrize("block_size", [None, 3])
def test_a_plan_goes_on_without_the_setting_and_says_what_that_costs(tmp_path, block_size):
    study = lb.from_table(LEVELS, "~ flour + oven", goal="max", noise_sd=1)
    plan = lb.plan(study, eps=1, block_size=block_size, rng=0)
    experiment = lb.Experiment.create(tmp_path / "trial.jsonl", study, plan, rng=0)
    experiment.exclude([0])
    counts = np.bincount(finished(experiment).observations().arm, minlength=6)
    assert counts[0] == 0
    assert (counts[1:] >= plan.allocation[1:]).all()
    assert experiment.status().setting == {"flour": "rye", "oven": "wood"}
    assert "Not all its runs were made as planned" in experiment.status().reason
    assert experiment.status().promise_met or block_size  # blocks may lose their links
    assert experiment.status().promise_met == (experiment.status().eps_reached <= 1)
