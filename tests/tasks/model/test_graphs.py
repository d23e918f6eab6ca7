from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_maxcompute.tasks.loading.folder import read_folder


@pytest.fixture
def read(write_files):
    """Write each `name='clauses'` as a task in a file of its own."""

    def read_tasks(**tasks):
        files = {
            f"{name}.sql": f"CREATE TASK {name} {clauses} AS SELECT 1" for name, clauses in tasks.items()
        }
        return read_folder(write_files(files), Path())

    return read_tasks


ROOT = "SCHEDULE='daily at 02:00'"


def test_the_most_urgent_descendant_lifts_its_ancestors_but_not_its_siblings(read):
    (graph,) = read(
        z=ROOT,
        fixed="AFTER z TASKPROPERTIES('odps.instance.priority'='9')",
        urgent="AFTER fixed TASKPROPERTIES('baseline'='8')",
        sibling="AFTER Z",
        last="AFTER urgent, sibling TASKPROPERTIES('baseline'='3')",
    ).graphs
    assert {name: graph.priority(name) for name in graph.tasks} == {
        "z": 1,
        "fixed": 9,
        "sibling": 6,
        "urgent": 1,
        "last": 6,
    }
    assert (graph.name, graph.ancestors("urgent")) == ("z", ["z", "fixed"])


def test_a_child_takes_its_roots_zone_unless_it_names_one(read):
    (graph,) = read(
        a="SCHEDULE='USING CRON 0 2 * * * Asia/Tokyo'",
        b="AFTER a TASKPROPERTIES('timezone'='UTC')",
        c="AFTER b",
    ).graphs
    assert [graph.zone(name).key for name in "abc"] == ["Asia/Tokyo", "UTC", "Asia/Tokyo"]


def test_start_and_end_dates_are_whole_local_days(read):
    dates = "'timezone'='Asia/Shanghai', 'start_date'='2026-03-01', 'end_date'='2026-03-02'"
    (graph,) = read(a=f"{ROOT} TASKPROPERTIES({dates})").graphs
    ticks = [tick.isoformat() for tick in graph.ticks_after(datetime(2026, 1, 1, tzinfo=UTC))]
    assert ticks == ["2026-03-01T02:00:00+08:00", "2026-03-02T02:00:00+08:00"]


@pytest.mark.parametrize(
    ("tasks", "problems"),
    [
        ({"b": "AFTER god"}, ["b.sql:1:21", "AFTER god, which is not a task; did you mean good?"]),
        ({"b": "AFTER b"}, ["b AFTER b"]),
        (
            {"b": "AFTER good, c", "c": "AFTER b", "d": "AFTER c"},
            ["b AFTER c", "c AFTER b", "until its parent c is mended"],
        ),
        (
            {"b": "SCHEDULE='nope'", "c": "AFTER good, b"},
            ["is not a schedule", "until its parent b is mended"],
        ),
        ({"b": ROOT, "c": "AFTER b, good"}, ["different schedules, those of b and good"]),
        ({"b": f"{ROOT} AFTER good"}, ["cannot have a SCHEDULE too"]),
        ({"b": "AFTER good TASKPROPERTIES('catchup'='true')"}, ["holds for the whole graph"]),
        ({"b": f"{ROOT} TASKPROPERTIES('catchup'='true')"}, ["add 'start_date'"]),
        ({"b": "SCHEDULE='every 2 days'"}, ["counted from start_date"]),
        ({"b": f"{ROOT} TASKPROPERTIES('start_date'='2026-02-02', 'end_date'='2026-02-01')"}, ["swap them"]),
        ({"b": "SCHEDULE='USING CRON 0 2 * * * UTC' TASKPROPERTIES('timezone'='Asia/Tokyo')"}, ["keep one"]),
    ],
)
def test_a_fault_stops_its_task_and_descendants_and_no_other(read, tasks, problems):
    folder = read(good=ROOT, **tasks)
    report = "\n".join(map(str, folder.errors))
    assert [problem for problem in problems if problem not in report] == []
    assert "good" in [task.name for task in folder.tasks]
    assert max(tasks) not in [task.name for task in folder.tasks]


def test_a_priority_set_in_a_body_lifts_the_parent_too(write_files):
    sql = f"CREATE TASK a {ROOT} AS SELECT 1; "
    sql += "CREATE TASK b AFTER a AS BEGIN SET odps.instance.priority=0; SELECT 1; END"
    assert read_folder(write_files({"a.sql": sql})).graphs[0].priority("a") == 0


@pytest.mark.parametrize("length", [3, 30])
def test_a_worker_finds_its_whole_graph_from_the_root(write_files, length):
    files = {f"{n}.sql": f"CREATE TASK t{n}x AFTER t{n - 1}x AS SELECT 1" for n in range(1, length)}
    folder = write_files({**files, "0.sql": f"CREATE TASK t0x {ROOT} AS SELECT 1"})
    assert len(read_folder(folder, only="t0x").tasks) == length
