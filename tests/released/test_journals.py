"""Every release's journals open whole and run to their end, by whatever batches come next.

Beside each journal is what its release read from it. For 022a841, it is what ed581b2 read.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released_journals import CASES, go_on, own_algorithm, reading

import linbai as lb

JOURNALS = sorted(Path(__file__).parent.glob("*/journals/*.jsonl"))
# These never stop, or would take thousands of batches to.
ENDLESS = ("*/AdaptiveGEMS*", "*/RobustGEMS.*", "*/tied-Builder.*", "022a841/*/LinGapE.*")
# Their intervals were wider, since a GLM's known offset was counted as one more parameter.
WITH_AN_OFFSET = ("pilot-family", "poisson", "poisson-min")


@pytest.fixture(params=JOURNALS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def saved(request):
    return request.param


def read_then(journal):
    return json.loads(journal.with_suffix(".json").read_text())


def assert_same_runs(now, then):
    """A later release may add columns."""
    pd.testing.assert_frame_equal(now[then.columns], then, check_dtype=False, rtol=1e-12, atol=0)


@pytest.mark.slow
def test_a_journal_opens_whole_without_its_algorithm(saved, tmp_path):
    experiment = lb.Experiment.open(shutil.copy(saved, tmp_path))
    now, then = reading(experiment), read_then(saved)
    assert_same_runs(pd.DataFrame(now["observations"]), pd.DataFrame(then["observations"]))
    assert now["status"] == then["status"]
    if saved.stem in WITH_AN_OFFSET:
        assert (np.subtract(now["analysis"]["low"], then["analysis"].pop("low")) > -1e-8).all()
        assert (np.subtract(now["analysis"]["high"], then["analysis"].pop("high")) < 1e-8).all()
    for name, values in then.get("analysis", {}).items():
        np.testing.assert_allclose(now["analysis"][name], values, 1e-5, 1e-8, err_msg=name)
    assert experiment.path.read_bytes().startswith(saved.read_bytes())


@pytest.mark.slow
def test_a_journal_finishes_its_open_batch_and_runs_to_its_end(saved, tmp_path):
    path, tell = shutil.copy(saved, tmp_path), CASES[saved.stem].tell
    experiment = lb.Experiment.open(path, algorithm=own_algorithm(saved.stem))
    then = read_then(saved)
    issued = pd.DataFrame(then["observations"]).set_index("run")
    is_waiting = issued.state == "waiting"

    if is_waiting.any():
        runs = experiment.ask()
        assert_same_runs(runs, issued[is_waiting].filter(runs.columns))
        tell(experiment, runs)
        assert experiment.status().waiting == 0

    is_endless = any(map(saved.match, ENDLESS))
    go_on(experiment, tell, 3 if is_endless else 300)
    status, runs = experiment.status(), experiment.observations()
    assert status.done or is_endless
    assert status.recommendation in range(experiment.problem.n_targets)
    assert status.budget_left is None or status.budget_left >= 0
    assert {status.recommendation, *runs.arm[len(issued) :]}.isdisjoint(then["status"]["excluded"])
    assert_same_runs(runs.loc[issued.index[~is_waiting]], issued[~is_waiting])
    assert experiment.path.read_bytes().startswith(saved.read_bytes())


def test_a_journal_still_states_its_promise(tmp_path):
    saved = Path(__file__).parent / "ed581b2" / "journals" / "TrackConfidence.jsonl"
    experiment = lb.Experiment.open(shutil.copy(saved, tmp_path))
    go_on(experiment, CASES[saved.stem].tell, 300)
    assert "within 0.5 of the best with 95% confidence" in experiment.status().reason
