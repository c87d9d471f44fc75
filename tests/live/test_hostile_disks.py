"""Read-only folders, other users' lock files, editors and full disks."""

import errno
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from lineup import LIVE_INSTANCE, finish, outcomes

import linbai as lb
from linbai.support import storage

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX permissions and limits")


def create(path, budget=20):
    return lb.Experiment.create(path, LIVE_INSTANCE, lb.algorithms.TrackBudget(budget), rng=0)


@contextmanager
def without_privileges():
    """Permissions do not bind root."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.fixture
def shared_folder():
    with tempfile.TemporaryDirectory() as folder:
        # Everything is imported first, since the other user may not be able to read the code.
        finish(create(Path(folder, "warm-up.jsonl"))).status()
        yield Path(folder)
        Path(folder).chmod(0o700)


@posix_only
def test_a_read_only_journal_can_be_read(shared_folder):
    experiment = create(shared_folder / "trial.jsonl")
    experiment.tell((runs := experiment.ask()).index, outcomes(runs))
    expected = experiment.status().intervals
    # Without its last line, the next step is still to be decided.
    experiment.path.write_text("".join(experiment.path.read_text().splitlines(keepends=True)[:-1]))
    experiment.path.chmod(0o444)
    shared_folder.chmod(0o555)
    with without_privileges():
        reader = lb.Experiment.open(experiment.path)
        assert reader.status().intervals.equals(expected)
        assert not reader.done
        with pytest.raises(PermissionError, match=r"trial\.jsonl"):
            reader.ask()
    experiment.path.chmod(0o644)
    assert finish(reader).done
    assert lb.Experiment.open(experiment.path).done


@posix_only
def test_a_colleague_can_write_past_a_lock_file_that_is_not_theirs(shared_folder):
    experiment = create(shared_folder / "trial.jsonl")
    (lock := Path(f"{experiment.path}.lock")).touch()
    for path, mode in [(lock, 0o444), (experiment.path, 0o666), (shared_folder, 0o777)]:
        path.chmod(mode)
    with without_privileges():
        assert finish(lb.Experiment.open(experiment.path)).done
        with storage.locked(experiment.path), pytest.raises(ValueError, match="in use"):  # noqa: SIM117
            with storage.locked(experiment.path, wait=0.05):
                pass


def test_of_two_who_make_a_file_at_once_one_is_refused(tmp_path, monkeypatch):
    path, append = tmp_path / "trial.jsonl", storage.append

    def overtaken(draft, records):
        path.write_text("theirs")
        append(draft, records)

    monkeypatch.setattr(storage, "append", overtaken)
    with pytest.raises(FileExistsError, match=r"trial\.jsonl"):
        create(path)
    assert path.read_text() == "theirs"


@pytest.mark.parametrize("ending", ["\n", "\r\n\r\n", "  "])
def test_blank_lines_after_a_journal_are_no_damage(tmp_path, recwarn, ending):
    experiment = create(tmp_path / "trial.jsonl")
    experiment.path.write_bytes(experiment.path.read_bytes() + ending.encode())
    assert finish(lb.Experiment.open(experiment.path)).done
    assert len(lb.Experiment.open(experiment.path).observations()) == 20
    assert not recwarn.list


@posix_only
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_full_disk_names_the_file_and_leaves_no_part_of_it(tmp_path, suffix):
    import resource

    experiment = create(tmp_path / "trial.jsonl", 2000)
    runs, before = experiment.ask(), experiment.path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room, write, name in [
        (len(before) + 9, lambda: experiment.tell(runs.index, outcomes(runs)), "trial.jsonl"),
        (2000, lambda: experiment.write_sheet(tmp_path / f"sheet.{suffix}"), f"sheet.{suffix}"),
    ]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match=name) as failure:
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert failure.value.errno == errno.EFBIG
    assert experiment.path.read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"trial.jsonl"}


@pytest.mark.parametrize("budget", [8_000_000, 100_000_000])
def test_a_budget_whose_batches_could_not_be_issued_is_never_written(tmp_path, budget):
    with pytest.raises(ValueError, match="size limit of 1,000,000"):
        create(tmp_path / "huge.jsonl", budget)
    assert not list(tmp_path.iterdir())
    experiment = finish(create(tmp_path / "trial.jsonl"))
    before = experiment.path.read_bytes()
    with pytest.raises(ValueError, match="smaller budget"):
        experiment.raise_budget(budget)
    assert experiment.path.read_bytes() == before
    experiment.raise_budget(2_000_000)  # its batches are a sixth of that
    assert not experiment.done


def test_a_locked_journal_is_used_through_one_descriptor_as_smb_needs(study, tmp_path, monkeypatch):
    """flock(2): on such a mount, I/O through any other descriptor fails with EACCES."""
    lb.Experiment.create(path := tmp_path / "a.jsonl", study, lb.algorithms.Static(12), rng=0)
    opened, plain = [], Path.open

    def only_once(self, *arguments, **options):
        if self == path and any(not file.closed for file in opened):
            raise PermissionError(errno.EACCES, "Permission denied")
        file = plain(self, *arguments, **options)
        opened.extend([file] * (self == path))
        return file

    monkeypatch.setattr(Path, "open", only_once)
    experiment = lb.Experiment.open(path)
    runs = experiment.ask()
    assert experiment.tell(runs.index, runs.arm) == 12
    assert lb.Experiment.open(path).done


def test_a_draft_is_an_ordinary_file_and_an_abandoned_one_is_removed(tmp_path):
    with storage.whole_or_nothing(tmp_path / "a.csv") as draft:
        draft.write_text("whole")
        assert (draft.parent, draft.suffix) == (tmp_path, ".csv")
    draft.write_text("left by a command that was killed")
    storage.write_text(tmp_path / "b.csv", "")
    assert draft.exists()  # it could be another command's, still at work
    os.utime(draft, (0, 0))
    storage.write_text(tmp_path / "b.csv", "")
    assert sorted(own.name for own in tmp_path.iterdir()) == ["a.csv", "b.csv"]
