"""Every release's checkpoints give back their trials and finish, and its results can be read."""

import json
import shutil
import warnings
from pathlib import Path

import pytest
import xarray as xr
from released_checkpoints import COMMAND, sweeps
from released_subjects import OWN

import linbai as lb

HERE = Path(__file__).parent
RESULTS = sorted(HERE.glob("*/checkpoints/*.nc"))
# The start of a trial's row in a checkpoint. No second run would take the same seconds.
ROW = ("recommended", "correct", "regret", "samples", "stopped", "settled_at", "seconds")


def release_and_name(path):
    return f"{path.parents[1].name}-{path.stem}"


@pytest.fixture(params=RESULTS, ids=release_and_name)
def saved(request):
    return request.param


def arguments_of(saved):
    """The sweep as that release ran it, without the algorithms that came later."""
    arguments, labels = sweeps()[saved.stem], xr.load_dataset(saved).algorithm.values
    return arguments | {"algorithms": {label: arguments["algorithms"][label] for label in labels}}


def resumed(checkpoint, arguments, folder):
    path = Path(shutil.copy(checkpoint, folder))
    results = lb.sweep(**arguments, checkpoint=path, timed=True)
    assert path.read_bytes().startswith(checkpoint.read_bytes())
    return results


def has_trials(results, chunk):
    cell = results.isel(algorithm=chunk["cell"]).to_dataframe()[list(ROW)]
    rows = cell.astype(object).where(cell.notna(), None).to_numpy().tolist()
    saved = [row[: len(ROW)] for row in chunk["outcomes"]]
    return rows[chunk["first"] :][: len(saved)] == saved


def test_results_can_be_summarised(saved):
    results = xr.load_dataset(saved)
    table = lb.summarize(results).table
    assert table.success.tolist() == pytest.approx(results.correct.mean("trial").values)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:These algorithms are scored", "ignore:.*too old to confirm")
def test_a_finished_checkpoint_gives_back_every_trial(saved, tmp_path):
    checkpoint = saved.with_name(f"{saved.stem}-finished.jsonl")
    results, then = resumed(checkpoint, arguments_of(saved), tmp_path), xr.load_dataset(saved)
    xr.testing.assert_allclose(results[list(then)], then)
    _, *chunks = map(json.loads, checkpoint.read_text().splitlines())
    assert all(has_trials(results, chunk) for chunk in chunks)


@pytest.mark.slow
def test_a_half_finished_checkpoint_keeps_its_trials_and_finishes(saved, tmp_path):
    """Only a cell that was begun under another rule may be run afresh, and never silently."""
    checkpoint, arguments = saved.with_suffix(".jsonl"), arguments_of(saved)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "These algorithms are scored")
        results = resumed(checkpoint, arguments, tmp_path)
    assert results.sizes == xr.load_dataset(saved).sizes
    assert (results.samples > 0).all()

    header, *chunks = map(json.loads, checkpoint.read_text().splitlines())
    algorithms = list(arguments["algorithms"].items())
    for cell in {chunk["cell"] for chunk in chunks if not has_trials(results, chunk)}:
        label, algorithm = algorithms[cell]
        assert label in OWN or algorithm.revision != header["algorithms"][cell]["revision"], label
        assert said


@pytest.mark.parametrize(
    "checkpoint", sorted(HERE.glob("*/checkpoints/eps.jsonl")), ids=release_and_name
)
def test_a_checkpoint_of_the_command_line_finishes(cli, tmp_path, checkpoint):
    path = Path(shutil.copy(checkpoint, tmp_path))
    first, again = (cli(*COMMAND, path) for _ in range(2))
    assert [row["trials"] for row in json.loads(first.out)["table"]] == [10, 10]
    assert (again.out, "Warning" in again.err) == (first.out, False)
    assert path.read_bytes().startswith(checkpoint.read_bytes())
