import os

import pytest

from airflow_maxcompute.cli.up.edit_watch import EditWatch
from airflow_maxcompute.tasks.loading.pending_edits import AppliedEdits


@pytest.fixture
def edits(write_files, tmp_path):
    return AppliedEdits(write_files({"a.sql": "SELECT 1"}, "dags/tasks"), tmp_path / "applied")


@pytest.fixture
def watch(edits):
    return EditWatch(edits, edits.folder.parent)


def test_each_of_two_saves_within_a_second_is_noticed(edits, watch):
    file = edits.folder / "a.sql"
    for nanoseconds in (10**18, 10**18 + 10**6):
        os.utime(file, ns=(nanoseconds, nanoseconds))
        assert watch.poll() == {str(file)}
    assert watch.poll() == set()


def test_a_save_that_keeps_the_size_and_the_time_is_noticed(edits, watch):
    file = edits.folder / "a.sql"
    before = file.stat()
    # A file system's clock moves in steps of some milliseconds.
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text("SELECT 2")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert watch.poll() == {str(file)}


def test_files_that_come_move_and_go_are_edits_unless_hidden_or_of_another_kind(edits, watch, write_files):
    dags = write_files(
        {"loader.py": "", "notes.txt": "", "tasks/.a.sql": "", "tasks/f/flow.toml": ""}, "dags"
    )
    assert watch.poll() == {str(dags / "loader.py"), str(dags / "tasks/f/flow.toml")}
    (dags / "tasks/f").rename(dags / "tasks/g")
    (dags / "tasks/a.sql").unlink()
    assert watch.poll() == {str(edits.folder / name) for name in ("f/flow.toml", "g/flow.toml", "a.sql")}


def test_a_save_that_comes_while_an_edit_is_applied_still_holds_the_loaders(edits, watch):
    assert not edits.is_behind()
    watch.release_loaders()
    (edits.folder / "b.sql").write_text("SELECT 2")
    assert edits.is_behind()
    watch.poll()
    (edits.folder / "c.sql").write_text("SELECT 3")
    watch.release_loaders()
    assert edits.is_behind()
    watch.poll()
    watch.release_loaders()
    assert not edits.is_behind()
