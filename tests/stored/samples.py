"""One of everything that we store, as this version writes it.

`python -m tests.stored.samples` saves it all as the fixtures of the present format.
"""

import json
import re
import tarfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import msgspec
from airflow.sdk import Asset

from airflow_maxcompute.backend import Job, run_job, wait_for
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.engine.store.catalog import CatalogObject, MaterializedView
from airflow_maxcompute.engine.store.database import FILE_NAME
from airflow_maxcompute.errors import Error, Location
from airflow_maxcompute.home import FORMAT_VERSION, name_project
from airflow_maxcompute.scheduling.graph_pools import UncountingPools, uncounting_pools_journal
from airflow_maxcompute.scheduling.names import state_asset_name, variable_key
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.statements.tasks import parse_task_statement
from airflow_maxcompute.tasks.admin.backlog_logs import BacklogLog
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.model.alert_kinds import AlertKind
from airflow_maxcompute.tasks.model.definition import define
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.registration import Origin, Registration
from airflow_maxcompute.tasks.model.run_requests import Admission, RunRequest
from airflow_maxcompute.tasks.model.timing import Grid, Timing
from airflow_maxcompute.tasks.running.missing_writers import Writers
from airflow_maxcompute.tasks.running.retention_alerts import RetentionShard
from airflow_maxcompute.tasks.state.absences import Absences, Breakage, BrokenTask, absences_journal
from airflow_maxcompute.tasks.state.alerts import Alert, Clearance, Inbox, Subscription, inbox_journal
from airflow_maxcompute.tasks.state.backfills import Backfill, Backfills, Share, backfills_journal
from airflow_maxcompute.tasks.state.checks import Check
from airflow_maxcompute.tasks.state.deadlines import Deadlines
from airflow_maxcompute.tasks.state.deliveries import Delivery
from airflow_maxcompute.tasks.state.excerpts import Excerpt, Outline
from airflow_maxcompute.tasks.state.journal import PROGRESS_KEY, TaskState
from airflow_maxcompute.tasks.state.ledger import Ledger, Span, TickState, ledger_journal
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.roster import Roster, roster_journal
from airflow_maxcompute.tasks.state.run_journal import Orphans
from airflow_maxcompute.tasks.state.run_queue import RunQueue, runs_ahead
from airflow_maxcompute.tasks.state.status import StatusRecord, status_journal
from airflow_maxcompute.tasks.state.stream_runs import StreamRun
from airflow_maxcompute.tasks.state.upstream_writers import UpstreamWriters
from airflow_maxcompute.tasks.state.waiting import WaitingTicks, waiting_journal
from airflow_maxcompute.timetables import GraphTimetable, TaskTimetable, WatchedTimetable
from airflow_maxcompute.triggers import ConditionTrigger, InstanceTrigger
from airflow_maxcompute.watcher import WhenWatcher
from tests.tries import Tries

PRESENT = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
MADE = datetime(2026, 3, 1, 12, tzinfo=UTC)
TIMING = Timing(Grid("daily at 20:00", "Asia/Shanghai"), expressions=(("Asia/Shanghai", "${yyyymmdd}"),))
KEYED_INSERT = Job("INSERT INTO notes VALUES ('keyed')", {"odps.sql.allow.fullscan": "true"}, 3, "first-key")
KEYED_FAILURE = Job("SELECT missing FROM notes", key="second-key")

PROJECT_SQL = """
SETPROJECT odps.instance.priority.enable=true;
SETPROJECT odps.sql.timezone=Asia/Tokyo;

CREATE TABLE notes (note STRING DEFAULT 'none' COMMENT '备注') COMMENT 'Plain' LIFECYCLE 7;
CREATE TABLE every_type (
    a BOOLEAN, b TINYINT, c SMALLINT, d INT, e BIGINT, f FLOAT, g DOUBLE, h DECIMAL(20, 4), i STRING,
    j VARCHAR(5), k CHAR(2), l BINARY, m DATE, n DATETIME, o TIMESTAMP, p TIMESTAMP_NTZ, q JSON,
    r ARRAY<BIGINT>, s MAP<STRING, DOUBLE>, t STRUCT<x:INT, y:ARRAY<STRING>>
);
INSERT INTO every_type SELECT
    true, 1Y, 2S, 3, 4L, CAST(0.5 AS FLOAT), 0.25, 12.3456BD, '杭州', CAST('abc' AS VARCHAR(5)),
    CAST('xy' AS CHAR(2)), unhex('00ff'), DATE '2026-02-28', DATETIME '2026-02-28 01:02:03',
    TIMESTAMP '2026-02-28 01:02:03.123456789', TIMESTAMP_NTZ '2026-02-28 04:05:06.5', JSON '{"k":1}',
    array(1L, NULL), map('half', 0.5), named_struct('x', 7, 'y', array('z'));
INSERT INTO every_type (a) VALUES (false);

CREATE TABLE buckets (n BIGINT) CLUSTERED BY (n) SORTED BY (n) INTO 4 BUCKETS;
CREATE TABLE sales (amount BIGINT) PARTITIONED BY (ds STRING);
INSERT INTO sales PARTITION (ds) VALUES (10, '20260227'), (20, '20260228');
ALTER TABLE sales ADD PARTITION (ds='20260301');

CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, state STRING) TBLPROPERTIES ('transactional'='true');
CREATE STREAM new_orders ON TABLE orders STRMPROPERTIES ('read_mode'='append');
INSERT INTO orders VALUES (1, 'new'), (2, 'new');
CREATE STREAM order_changes ON TABLE orders STRMPROPERTIES ('read_mode'='cdc');
CREATE TABLE seen AS SELECT id FROM new_orders;
UPDATE orders SET state = 'paid' WHERE id = 1;
DELETE FROM orders WHERE id = 2;
INSERT INTO orders VALUES (3, 'new');

CREATE VIEW paid AS SELECT id FROM orders WHERE state = 'paid';
ADD PY words.py;
CREATE FUNCTION shout AS 'words.Shout' USING 'words.py';

SET odps.namespace.schema=true;
CREATE SCHEMA archive;
CREATE TABLE archive.events (seen TIMESTAMP) AUTO PARTITIONED BY (trunc_time(seen, 'day') AS ds);
INSERT INTO archive.events VALUES (TIMESTAMP '9999-12-31 12:00:00');
CREATE TABLE archive.old AS SELECT 1L AS n;
CREATE MATERIALIZED VIEW archive.old_count AS SELECT count(*) AS n FROM archive.old;
"""

TASK_SQL = """CREATE TASK note_thrice SCHEDULE = '10 seconds'
TASKPROPERTIES ('timezone'='Asia/Shanghai', 'baseline'='7',
    'param.day'='${yyyymmdd}', 'odps.sql.allow.fullscan'='true')
COMMENT '三次' WHEN stream_has_data('new_orders') AS BEGIN
INSERT INTO notes VALUES ('first ${day}'); INSERT INTO notes VALUES ('second');
INSERT INTO notes VALUES ('third');
END"""

FLOW = {
    "flow.toml": 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\n',
    "total.sql": "INSERT INTO notes SELECT sum(amount) FROM sales WHERE ds = '${bizdate}';\n",
}


class _WorkerDiedError(Exception):
    pass


class _DyingWorker:
    """The project as a worker sees it that dies just after its second INSERT is accepted."""

    def __init__(self, emulator):
        self._emulator = emulator

    def __getattr__(self, name):
        return getattr(self._emulator, name)

    def submit(self, job):
        instance_id = self._emulator.submit(job)
        if "'second'" in job.sql:
            wait_for(self._emulator, instance_id)
            raise _WorkerDiedError
        return instance_id


def make_samples(folder):
    """Fill `folder / "home"`, and return what Airflow would hold beside it."""
    name_project(folder / "home", "shop")
    task = define(parse_task_statement(*split(TASK_SQL)))
    graph = TaskGraph({task.name: task})
    with Emulator(folder / "home", clock=lambda: MADE) as emulator:
        Connection(emulator).cursor().execute(PROJECT_SQL)
        run_job(emulator, KEYED_INSERT)
        with suppress(Error):
            run_job(emulator, KEYED_FAILURE)
        run_state, graph_state = _interrupted_run(emulator, graph)
    made_by_sql = Registration(task, "maxcompute_default", Origin("shop", "li", MADE, MADE))
    asset = state_asset_name(task.name)
    timetables = (
        TaskTimetable("every 3 days at 02:00", "Asia/Shanghai", "2026-03-01"),
        WatchedTimetable(Asset(asset), "every 10 seconds, if WHEN holds"),
        GraphTimetable("nightly", TIMING),
    )
    triggers = (
        WhenWatcher.of(graph, "maxcompute_default"),
        InstanceTrigger("maxcompute_default", "20260301120000000gabcdefghij"),
        ConditionTrigger("maxcompute_default", "table_exists('notes')", {"a.b": "c"}, 5.0),
    )
    return {
        "variables": {variable_key(task.name, task.name): json.loads(made_by_sql.to_json())},
        "flow": {task.name: json.loads(Registration(task, "odps").to_json()) for task in _flow(folder)},
        "problems": msgspec.to_builtins([Problem(Location(2, 3, "tasks/bad.sql"), "it is bad")]),
        "run_state": run_state,
        "asset_state": {asset: graph_state},
        "triggers": dict(trigger.serialize() for trigger in triggers),
        "timetables": {
            f"{type(each).__module__}.{type(each).__name__}": each.serialize() for each in timetables
        },
    }


def _interrupted_run(emulator, graph):
    tries = Tries(_DyingWorker(emulator))
    tries.started, tries.now = MADE, lambda: MADE
    graph_state = tries.graph_store
    for run_id in ("interrupted", "waiting"):
        runs_ahead(graph_state, run_id, is_running=lambda _: True)
    with suppress(_WorkerDiedError):
        tries.tick(graph, run="interrupted").run()
    run_state = tries.runs["interrupted", graph.name]
    run_state[PROGRESS_KEY]["failure"] = graph_state[graph.name]["progress"]["failure"] = None
    with ledger_journal(graph_state, graph.name) as ledger:
        ledger.enter(TIMING, RunRequest("earlier", MADE, MADE, is_scheduled=True), MADE, TickState.FAILED)
    with roster_journal(graph_state, graph.name) as roster:
        roster.follow_members(graph, MADE)
        roster.follow_timing(graph, None, MADE)
    with backfills_journal(graph_state, graph.name) as backfills:
        backfill = Backfill("0a1b2c3d", graph.name, MADE.date(), MADE.date(), False, "li", MADE)
        backfills.add(
            Share(backfill, {graph.name: Ledger([Span(MADE, MADE, TickState.FAILED, TIMING.grid)])})
        )
    with waiting_journal(graph_state, graph.name) as waiting:
        waiting.begin(MADE - timedelta(days=1), MADE)
        waiting.note_check(MADE, [MADE])
    with absences_journal(graph_state, graph.name) as absences:
        breakage = Breakage(Location(2, 3, "tasks/bad.sql"), "it is bad", "maxcompute_problems.loader.tasks")
        absences.broken["bad"] = BrokenTask("{}", "tasks/bad.sql", (graph.name,), breakage)
    with uncounting_pools_journal(graph_state) as pools:
        pools.names = ["narrow"]
    with status_journal(graph_state, graph.name) as record:
        record.failures, record.counted_run, record.alerted = 2, "earlier", True
        record.subscribers["7"] = Subscription(frozenset([AlertKind.FAILED]), "li@example.com", pop_up=True)
    with inbox_journal(graph_state, graph.name) as inbox:
        inbox.add(Alert(AlertKind.FAILED, graph.name, MADE - timedelta(seconds=10), "it broke", MADE))
    return run_state, graph_state


def _flow(folder):
    (folder / "nightly").mkdir()
    for name, text in FLOW.items():
        (folder / "nightly" / name).write_text(text)
    return read_folder(folder / "nightly", shown_as=Path("nightly")).tasks


def shapes(home, airflow):
    """Describe the layout of the samples, without their values."""
    records = [Registration, Problem, Progress, TaskState, StatusRecord, Check, Inbox, Delivery, RunQueue]
    records += [
        Absences,
        Admission,
        Backfills,
        BacklogLog,
        Clearance,
        Deadlines,
        Ledger,
        Orphans,
        RetentionShard,
        Excerpt,
        Outline,
        Roster,
        StreamRun,
        Timing,
        UncountingPools,
        UpstreamWriters,
        WaitingTicks,
        Writers,
    ]
    _, schemas = msgspec.json.schema_components([*records, *CatalogObject.__subclasses__(), MaterializedView])
    with duckdb.connect(home / FILE_NAME, read_only=True) as database:
        tables = database.execute("""
            SELECT table_name, string_agg(column_name || ' ' || data_type, ', ' ORDER BY column_index)
            FROM duckdb_columns() WHERE NOT internal GROUP BY table_name
        """).fetchall()
    return {
        "records": {
            name: {key: part for key, part in schema.items() if key not in ("title", "description")}
            for name, schema in schemas.items()
        },
        "tables": sorted(f"{re.sub('[0-9a-f]{32}', 'ID', name)}({columns})" for name, columns in tables),
        "keys": {place: sorted(_keys(stored)) for place, stored in airflow.items()},
    }


def _keys(stored):
    """Name what is filed in one of Airflow's stores, and one level below."""
    entries = stored.items() if isinstance(stored, dict) else []
    return [f"{key}: {', '.join(sorted(entry))}" for key, entry in entries]


def save():
    PRESENT.mkdir(exist_ok=True)
    with TemporaryDirectory() as scratch:
        airflow, home = make_samples(Path(scratch)), Path(scratch, "home")
        with tarfile.open(PRESENT / "home.tar.xz", "w:xz") as archive:
            for file in sorted(file for file in home.iterdir() if file.suffix != ".lock"):
                member = tarfile.TarInfo(file.name)
                member.size = file.stat().st_size
                with file.open("rb") as content:
                    archive.addfile(member, content)
        for name, content in {"airflow.json": airflow, "shapes.json": shapes(home, airflow)}.items():
            text = json.dumps(content, ensure_ascii=False, indent=1)
            (PRESENT / name).write_text(f"{text}\n", encoding="utf-8")


if __name__ == "__main__":
    save()
