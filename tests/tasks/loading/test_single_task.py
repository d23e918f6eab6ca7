"""A worker reads its own file, and runs as it would have after reading the whole flow."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.tasks.loading import single_task
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.stored import to_stored
from airflow_maxcompute.tasks.state.excerpts import read_excerpt, read_outline
from airflow_maxcompute.tasks.state.ledger import TickState, ledger_journal
from airflow_maxcompute.tasks.versioning.excerpts import excerpts_of
from airflow_maxcompute.tasks.versioning.graph_versions import follow_tasks, follow_timing
from tests.tries import Tries

TICK = datetime(2026, 3, 10, 2, tzinfo=UTC)
SETTINGS = """
schedule = "daily at 02:00"
timezone = "UTC"

[tasks."dwd/Order-Lines.sql"]
when = "table_exists('t')"
baseline = 7
  [tasks."dwd/Order-Lines.sql".params]
  week = "${yyyymmdd-6}"

[tasks.report]
assert.any = "SELECT 1 FROM t WHERE false"

[tasks.sync]
step = "DI"
writes = ["ods/ds=${bizdate}"]

[tasks.score]
step = "pyodps"

[params]
key = "hunter2-hunter2"
"""
FILES = {
    "f/flow.toml": SETTINGS,
    "f/first.sql": "SET my.password=${key}; INSERT INTO t SELECT '${bizdate}'",
    "f/dwd/Order-Lines.sql": "INSERT INTO u SELECT concat('${week}', '${region}') FROM t",
    "f/report.sql": "INSERT INTO r SELECT /*+ MAPJOIN(u) */ concat(u.s, '/', t.s, '${key}') FROM t, u",
    "f/score.py": "print(args)",
}
PARAMS = {"region": "east", "unused": "x"}


class Flow:
    def __init__(self, path, backend):
        self.path, self.tries = path, Tries(backend)
        self.parse(TICK - timedelta(days=2, hours=1))

    def parse(self, now):
        [self.whole] = read_folder(self.path, Path("tasks"), params=PARAMS, bound=["sync"]).graphs
        store, masked = self.tries.graph_store, TaskGraph(masked_tasks(self.whole.tasks))
        follow_tasks(store, masked, now)
        follow_timing(store, masked, None, now)
        self.records = {key: to_stored(record) for key, record in excerpts_of(store, masked).items()}
        store |= self.records

    def single(self, name):
        records = read_outline(self.records, "f"), read_excerpt(self.records, name)
        return single_task.read_single_task(*records, self.path, Path("tasks"), None, PARAMS, ["sync"])


@pytest.fixture
def flow(write_files, emulator):
    for table in "tur":
        run_job(emulator, Job(f"CREATE TABLE {table} (s STRING)"))
    return Flow(write_files(FILES), emulator)


@pytest.mark.parametrize("name", ["first", "order_lines", "report", "sync", "score"])
def test_a_task_read_alone_is_the_one_that_a_whole_reading_gives(flow, name):
    assert flow.single(name).tasks[name] == flow.whole.tasks[name]


def test_the_records_hold_no_secret_and_no_sql(flow):
    assert not any(text in str(flow.records) for text in ("hunter2", "INSERT", "print"))


@pytest.mark.parametrize(
    ("overrides", "only", "row"),
    [
        ({}, (), "20260303east/20260309"),
        ({"bizdate": "20260308"}, (), "20260302east/20260308"),
        ({}, ("first", "order_lines", "report"), "20260303east/20260309"),
    ],
)
def test_an_ordinary_try_reads_no_other_file(flow, emulator, monkeypatch, caplog, overrides, only, row):
    request = RunRequest("a", TICK, TICK, is_scheduled=not overrides, overrides=overrides, only=only)
    caplog.set_level("INFO")
    # The first task of a run asks whether the graph reads a stream, and so needs all of it.
    first, *others = only or ("f", "first", "order_lines", "report")
    flow.tries.tick(flow.whole, first, request=request).run()
    monkeypatch.setattr(single_task, "read_folder", None)
    for name in others:
        ending = flow.tries.tick(
            flow.single(name), name, request=request, parents_succeeded=lambda: True
        ).run()
        assert ending.kind == "ran"
    assert [*run_job(emulator, Job("SELECT * FROM r")).rows] == [(row + "hunter2-hunter2",)]
    assert "hunter2" not in caplog.text
    ledger = ledger_journal(flow.tries.graph_store, "report").record
    if not overrides:
        states = [ledger.state_of(TICK - timedelta(days=days)) for days in (0, 1)]
        assert states == [TickState.SUCCEEDED, TickState.OWED]


def test_any_other_question_reads_the_whole_flow(flow):
    graph = replace(flow.single("report"), assigned_priorities={"report": 9})
    assert (graph.ancestors("report"), graph.priority("report")) == (flow.whole.ancestors("report"), 9)


@pytest.mark.parametrize(
    "edit",
    [
        {"f/report.sql": "SELECT 1"},
        {"f/report.sql": ""},
        {"f/report.sql": "not SQL"},
        {"f/flow.toml": SETTINGS.replace("[tasks.report]", "[tasks.report]\nfrozen = true")},
        {"f/flow.toml": "broken ="},
    ],
)
def test_a_task_that_has_changed_is_not_read_alone(flow, write_files, edit):
    write_files(edit)
    assert flow.single("report") is None


def test_a_reader_whose_writer_is_gone_gets_no_excerpt(flow):
    (flow.path / "f/first.sql").unlink()
    flow.parse(TICK)
    assert flow.records.keys() == {"f.outline", "score.excerpt", "sync.excerpt"}


def test_a_secret_comes_from_the_tasks_own_table_however_that_is_spelt(flow, write_files):
    write_files({"f/flow.toml": SETTINGS + '[tasks."\\u0066irst".params]\nkey = "its-own-secret"'})
    flow.parse(TICK)
    assert flow.single("first").tasks["first"].parameters["key"] == "its-own-secret"
