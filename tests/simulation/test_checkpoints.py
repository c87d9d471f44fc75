"""What a checkpoint gives back after a rule has changed, and how it knows its instance."""

import json
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from released_checkpoints import sweeps
from released_subjects import PILOT, Wrapper, study

import linbai as lb
from linbai import algorithms as alg

pytestmark = pytest.mark.filterwarnings("error::linbai.StudyWarning")

SOARE = lb.instances.soare(3, 0.3)
RELEASED = Path(__file__).parents[1] / "released"
AFRESH = r"another revision of \w+\..*unfinished \(1\)"


@dataclass(frozen=True)
class Picks:
    """It recommends the target numbered as its revision, so a trial shows which rule ran it."""

    budget: int = 1
    revision: int = 1

    def run(self, problem, context):
        yield lb.Batch([0], 1)
        context.recommend(self.revision)


def keep_chunks(path, count):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[: 1 + count]))


def race(path, algorithm, instance=SOARE, **options):
    return lb.sweep(instance, {"it": algorithm}, trials=4, rng=1, checkpoint=path, **options)


def picks(results):
    return results.recommended.squeeze("algorithm").values.tolist()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sweep.jsonl"


def test_a_finished_cell_is_given_back_and_labelled_whatever_the_revision(path):
    first, before = race(path, Picks()), path.read_bytes()
    xr.testing.assert_identical(race(path, Picks(revision=2)), first)
    assert json.loads(first.settings)["algorithms"]["it"]["revision"] == 1
    assert path.read_bytes() == before


@pytest.mark.parametrize("hold", [lambda it: it, Wrapper], ids=["alone", "wrapped"])
def test_a_part_done_cell_is_run_afresh_once(path, hold):
    race(path, hold(Picks()))
    keep_chunks(path, 3)
    before = path.read_bytes()
    with pytest.warns(lb.StudyWarning, match=AFRESH) as said:
        assert picks(race(path, hold(Picks(revision=2)))) == [2] * 4
    assert said[0].filename == __file__
    after = path.read_bytes()
    assert after.startswith(before)
    for revision in (2, 1, 3):
        assert picks(race(path, hold(Picks(revision=revision)))) == [2] * 4
    assert path.read_bytes() == after


def test_chunks_of_two_rules_never_add_up_to_a_cell(path):
    race(path, Picks())
    keep_chunks(path, 3)
    with pytest.warns(lb.StudyWarning, match=AFRESH):
        race(path, Picks(revision=2))
    keep_chunks(path, 3 + 2)
    assert picks(race(path, Picks(revision=2))) == [2] * 4
    assert path.read_text().count("\n") == 1 + 3 + 4
    keep_chunks(path, 3 + 2)
    with pytest.warns(lb.StudyWarning, match=AFRESH):
        assert picks(race(path, Picks(revision=3))) == [3] * 4


def test_each_cell_keeps_to_one_rule_and_the_results_say_which(path):
    race(path, Picks(), budgets=[1, 2, 3])
    header, *lines = path.read_text().splitlines(keepends=True)
    cells = [[line for line in lines if json.loads(line)["cell"] == cell] for cell in range(3)]
    path.write_text("".join([header, *cells[0], *cells[1][:2]]))
    with pytest.warns(lb.StudyWarning, match=AFRESH):
        results = race(path, Picks(revision=2), budgets=[1, 2, 3])
    assert picks(results) == [[1] * 4, [2] * 4, [2] * 4]
    assert json.loads(results.settings)["revisions"] == [1, 2, 2]
    xr.testing.assert_identical(race(path, Picks(revision=3), budgets=[1, 2, 3]), results)


def test_a_new_rule_that_fails_at_once_supersedes_nothing(path):
    race(path, Picks())
    keep_chunks(path, 2)
    before = path.read_bytes()
    with pytest.warns(lb.StudyWarning, match=AFRESH), pytest.raises(ValueError, match="target"):
        race(path, Picks(revision=99))
    assert path.read_bytes() == before
    assert picks(race(path, Picks())) == [1] * 4


def test_the_oldest_format_knows_a_typed_instance_exactly(path):
    shutil.copy(Path(__file__).parent / "checkpoint-1.jsonl", path)
    with pytest.raises(ValueError, match="different settings"):
        race(path, alg.GSE(50), lb.Instance(SOARE.arms, SOARE.theta, noise_sd=1.001))
    with pytest.warns(lb.StudyWarning, match=AFRESH):
        results = race(path, alg.GSE(50), lb.Instance(SOARE.arms, SOARE.theta, noise_sd=1 - 3e-15))
    xr.testing.assert_identical(results, race(None, alg.GSE(50)))
    xr.testing.assert_identical(results, race(path, alg.GSE(50)))


def released(path, release, name):
    shutil.copy(RELEASED / release / "checkpoints" / f"{name}.jsonl", path)
    return sweeps()[name.removesuffix("-finished")] | {"checkpoint": path}


def test_the_oldest_format_knows_a_study_by_its_regrets_and_says_so(path):
    arguments = released(path, "022a841", "polynomial-finished")
    with pytest.warns(lb.StudyWarning, match="too old to confirm"):
        lb.sweep(**arguments)
    with pytest.warns(lb.StudyWarning, match="'dose' splits the outcome"):
        simpler = study("y ~ variety")
    for other in (study("y ~ variety + poly(dose, 2)", PILOT[1:], goal="min"), simpler):
        with pytest.raises(ValueError, match="different settings"):
            lb.sweep(**arguments | {"instances": other})


@pytest.mark.parametrize("release", ["022a841", "ed581b2"])
def test_later_trials_are_refused_to_a_study_with_the_same_regrets(path, release):
    arguments = released(path, release, "study")
    with warnings.catch_warnings(action="ignore"):
        lb.sweep(**arguments)
    with pytest.raises(ValueError, match="different settings"):
        lb.sweep(**arguments | {"instances": study(noise_sd=9)})


@pytest.mark.parametrize("rewards", ["gaussian", "bernoulli"])
def test_the_last_digits_of_theta_do_not_matter(path, rewards):
    # A draw flips at a rate of a half, and rounding to 24 bits flips at the second mean.
    theta, wobble = np.array([0.5, 0.25 + 2.0**-26, 0.0]), np.array([1e-15, 1e-15, 1e-17])
    first = race(path, Picks(), lb.Instance(np.eye(3), theta - wobble), rewards=rewards)
    moved = lb.Instance(np.eye(3), theta + wobble, noise_sd=1 + 2e-16)
    xr.testing.assert_identical(race(path, Picks(), moved, rewards=rewards), first)


@pytest.mark.parametrize(
    ("theta", "other"),
    [
        ([1, 2, 3], lb.Instance(np.eye(3), [1, 2.0001, 3])),
        ([1, 2, 3], lb.Instance(np.eye(3), [2, 1, 3])),
        ([1, 2, 3], lb.Instance(np.eye(3), [2, 3, 4])),
        ([1, 2, 3], lb.Instance(np.eye(3), [1, 2, 3], noise_sd=1.0001)),
        ([1, 2, 3], lb.Instance(np.eye(3), [1, 2, 3], dims=[2, 3])),
        ([1, 2, 3], lb.Instance(np.diag([1, 1, 2]), [1, 2, 1.5])),
        ([0, 1e-12, 0], lb.Instance(np.eye(3), [1e-12, 0, 0])),
        ([1e9, 1e9 + 1, 1e9], lb.Instance(np.eye(3), [1e9, 1e9 + 2, 1e9])),
    ],
)
def test_a_real_change_of_instance_is_refused(path, theta, other):
    race(path, Picks(), lb.Instance(np.eye(3), theta))
    with pytest.raises(ValueError, match="differ in: instances and rewards"):
        race(path, Picks(), other)
