"""What release 022a841 saved still opens and finishes, and what it offered still works.

The files were made by that release, through tests/support/released.py.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import released
import xarray as xr
from lineup import BUILT_IN

import linbai as lb

SAVED = Path(__file__).parent / "022a841"
ENDINGS = json.loads((SAVED / "journals" / "endings.json").read_text())


def reopened(name, folder):
    path = shutil.copy(SAVED / "journals" / f"{name}.jsonl", folder)
    algorithm = released.journals()[name][1]
    return lb.Experiment.open(
        path, algorithm=None if type(algorithm).__name__ in lb.algorithms.__all__ else algorithm
    )


def test_every_name_argument_flag_and_json_key_is_still_there(tmp_path):
    offered = (SAVED / "interface.txt").read_text().splitlines()
    assert sorted(set(offered) - set(released.interface(tmp_path))) == []


def test_the_public_namespaces_import_as_modules():
    from linbai.bounds import smallest_budget
    from linbai.instances import soare
    from linbai.plots import allocation

    assert (smallest_budget, soare, allocation) == (
        lb.bounds.smallest_budget,
        lb.instances.soare,
        lb.plots.allocation,
    )


@pytest.mark.parametrize("name", ENDINGS)
def test_a_journal_goes_on_as_it_would_have(tmp_path, name):
    experiment, tell = reopened(name, tmp_path), released.journals()[name][2]
    before = experiment.path.read_bytes()
    assert released.go_on(experiment, tell) == ENDINGS[name]
    assert experiment.path.read_bytes().startswith(before)
    # These never stop, or would take thousands of batches to.
    if not name.startswith(("AdaptiveGEMS", "RobustGEMS", "LinGapE", "tied-Builder")):
        assert released.go_on(experiment, tell, 100)["done"]


def test_a_journal_keeps_the_tie_rule_that_began_it(tmp_path):
    problem, algorithm, tell, _ = released.journals()["tied-TrackBudget"]

    def pick(algorithm, seed):
        path = tmp_path / f"{algorithm.revision}-{seed}.jsonl"
        lb.Experiment.create(path, problem, algorithm, rng=seed)
        assert json.loads(path.read_text().splitlines()[0])["algorithm"]["revision"] == (
            algorithm.revision
        )
        return released.go_on(lb.Experiment.open(path), tell)["recommendation"]

    assert len({pick(algorithm.at_revision(1), seed) for seed in range(12)}) == 1
    assert len({pick(algorithm, seed) for seed in range(12)}) > 2


def test_a_journal_keeps_the_rule_for_failed_runs_that_began_it(tmp_path):
    problem, algorithm, tell, _ = released.journals()["failed-GSE"]
    fresh = lb.Experiment.create(tmp_path / "fresh.jsonl", problem, algorithm, rng=0)
    assert released.go_on(fresh, tell)["pulls"][1][0] == 0
    assert released.go_on(reopened("failed-GSE", tmp_path), tell)["pulls"][1][0] > 0


def test_a_released_journal_still_states_its_promise(tmp_path):
    experiment = reopened("TrackConfidence", tmp_path)
    released.go_on(experiment, released.tell_noisy, 100)
    assert experiment.status().reason == (
        "Stopped: the leader is shown to be within 0.5 of the best with 95% confidence, if the "
        "model holds and the noise sd is at most 1."
    )


@pytest.mark.filterwarnings("ignore:These algorithms are scored")
@pytest.mark.parametrize("name", ["everyone", "tied", "study", "polynomial"])
def test_a_checkpoint_finishes_as_it_would_have(tmp_path, name):
    path = Path(shutil.copy(SAVED / "checkpoints" / f"{name}.jsonl", tmp_path))
    chunks = path.read_text().count("\n") - 1
    results = lb.sweep(**released.sweeps()[name], checkpoint=path)
    xr.testing.assert_allclose(results, xr.load_dataset(SAVED / "checkpoints" / f"{name}.nc"))
    assert path.read_text().count("\n") - 1 == 2 * chunks
    assert {one["revision"] for one in json.loads(results.settings)["algorithms"].values()} == {1}


@pytest.mark.filterwarnings("ignore:These algorithms are scored")
@pytest.mark.parametrize(("name", "same"), [("everyone", True), ("study", True), ("tied", False)])
def test_seeded_results_change_only_in_a_tie(name, same):
    stored = xr.load_dataset(SAVED / "checkpoints" / f"{name}.nc")
    sweep = released.sweeps()[name]
    sweep["algorithms"] = {  # later revisions change the rules themselves
        label: one.at_revision(2) if getattr(one, "revision", 1) > 2 else one
        for label, one in sweep["algorithms"].items()
    }
    results = lb.sweep(**sweep)
    assert results[["recommended", "samples"]].equals(stored[["recommended", "samples"]]) == same
    assert lb.summarize(stored).table.trials.min() == stored.sizes["trial"]


def test_a_checkpoint_of_the_command_line_with_eps_finishes(cli, tmp_path):
    path = shutil.copy(SAVED / "checkpoints" / "eps.jsonl", tmp_path)
    first, again = (cli(*released.EPS_COMMAND, path) for _ in range(2))
    assert "scored by another question" in " ".join(first.err.split())
    assert (again.out, "Warning" in again.err) == (first.out, False)
    then = json.loads((SAVED / "checkpoints" / "eps.json").read_text())["table"]
    assert [row["success"] for row in json.loads(first.out)["table"]] == [
        row["success"] for row in then
    ]


@pytest.mark.skipif(pd.__version__ < "3", reason="pandas cannot read the pickles of a later pandas")
def test_pickled_results_open_and_work():
    stored, fresh = pickle.loads((SAVED / "results.pickle").read_bytes()), released.results()
    assert stored["algorithms"] == {name: BUILT_IN[name] for name in stored["algorithms"]}
    for name in ("instance", "run", "summary"):
        assert str(stored[name]) == str(fresh[name])
    assert stored["design"].round(50).tolist() == fresh["design"].round(50).tolist()
    assert stored["plan"].answer == fresh["plan"].answer
    assert stored["plan"].question == lb.questions.Best(0.5)
    assert np.isfinite(stored["plan"].estimates.budget).all()
    instance, rows = stored["replay"]
    assert lb.run(instance, lb.algorithms.Static(600), rewards=rows, rng=0).recommended == 5
