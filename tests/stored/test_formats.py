"""What each format stored must open, say the same, and go on working."""

import json
import tarfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from pkgutil import resolve_name

import msgspec
import pytest

from airflow_maxcompute import home
from airflow_maxcompute.backend import Job, Outcome, run_job
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.errors import InterfaceError, Location
from airflow_maxcompute.scheduling.names import state_asset_name, variable_key
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.model import stored
from airflow_maxcompute.tasks.model.registration import Registration, registered_graphs
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.alerts import clearance_journal, inbox_journal
from airflow_maxcompute.tasks.state.checks import check_journal
from airflow_maxcompute.tasks.state.journal import PROGRESS_KEY, Journal, MemoryStore, TaskJournal
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.run_queue import runs_ahead
from airflow_maxcompute.tasks.state.status import status_journal
from tests.stored.samples import KEYED_FAILURE, KEYED_INSERT, MADE, PRESENT, make_samples, shapes
from tests.tries import Tries

TASK = "note_thrice"
NOTES = [("first 20260228",), ("keyed",), ("second",)]


def clock():
    return MADE + timedelta(minutes=1)


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name)
def fixtures(request):
    return request.param


@pytest.fixture
def emulator(fixtures, tmp_path):
    with tarfile.open(fixtures / "home.tar.xz") as archive:
        for member in archive:
            (tmp_path / member.name).write_bytes(archive.extractfile(member).read())
    with Emulator(tmp_path, clock) as emulator:
        yield emulator


@pytest.fixture
def rows(emulator):
    cursor = Connection(emulator).cursor()
    return lambda sql: sorted(cursor.execute(sql), key=repr)


@pytest.fixture
def airflow(fixtures):
    return json.loads((fixtures / "airflow.json").read_bytes())


def graph_of(documents):
    [registered], errors = registered_graphs(Registration.from_json(json.dumps(each)) for each in documents)
    assert not errors
    return registered.graph


def assert_kept(written, again):
    """All that was written is still there. A later version may add to it."""
    if isinstance(written, dict):
        for key in written.keys() - {"format"}:
            assert_kept(written[key], again[key])
    elif isinstance(written, list):
        for pair in zip(written, again, strict=True):
            assert_kept(*pair)
    else:
        assert again == written


def test_what_is_stored_has_the_shape_that_its_format_number_stands_for(tmp_path):
    assert stored.FORMAT_VERSION == home.FORMAT_VERSION
    present = json.loads(json.dumps(shapes(tmp_path / "home", make_samples(tmp_path))))
    advice = "a stored shape has changed; see 'Stored formats' in docs/development.md"
    assert present == json.loads((PRESENT / "shapes.json").read_bytes()), advice


def test_tables_keep_their_rows(emulator, rows):
    assert (emulator.project, emulator.timezone) == ("shop", "Asia/Tokyo")
    assert rows("SELECT * FROM notes") == NOTES
    blank, full = rows("SELECT * FROM every_type")
    assert blank == (False, *[None] * 19)
    assert full[:12] == (True, 1, 2, 3, 4, 0.5, 0.25, Decimal("12.3456"), "杭州", "abc", "xy", b"\x00\xff")
    assert full[12:16] == (
        date(2026, 2, 28),
        datetime(2026, 2, 28, 1, 2, 3),
        datetime(2026, 2, 28, 1, 2, 3, 123456),
        datetime(2026, 2, 28, 4, 5, 6, 500000),
    )
    assert full[16:] == ('{"k":1}', [1, None], {"half": 0.5}, {"x": 7, "y": ["z"]})
    assert rows("SELECT CAST(o AS STRING) FROM every_type WHERE a") == [("2026-02-28 01:02:03.123456789",)]
    assert rows("SELECT * FROM sales WHERE ds > ''") == [(10, "20260227"), (20, "20260228")]
    assert rows("SHOW PARTITIONS sales") == [("ds=20260227",), ("ds=20260228",), ("ds=20260301",)]
    assert rows("SELECT * FROM seen") == [(1,), (2,)]
    assert rows("SET odps.namespace.schema=true; SELECT * FROM archive.old") == [(1,)]


def test_definitions_are_kept(emulator, rows):
    def definition(name):
        return " ".join(rows(f"SHOW CREATE TABLE {name}")[0][0].split())

    names = ["buckets", "every_type", "notes", "orders", "paid", "sales", "seen"]
    assert [name for (name,) in rows("SHOW TABLES")] == names
    assert "DEFAULT 'none' COMMENT '备注'" in definition("notes")
    assert "COMMENT 'Plain'" in definition("notes")
    assert "LIFECYCLE 7" in definition("notes")
    assert "INTO 4 BUCKETS" in definition("buckets")
    assert " ".join(column.type for column in run_job(emulator, Job("SELECT * FROM every_type")).columns) == (
        "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL(20,4) STRING VARCHAR(5) CHAR(2) BINARY "
        "DATE DATETIME TIMESTAMP TIMESTAMP_NTZ JSON ARRAY<BIGINT> MAP<STRING,DOUBLE> "
        "STRUCT<x:INT,y:ARRAY<STRING>>"
    )
    assert rows("SELECT * FROM paid") == [(1,)]
    assert ("odps.instance.priority.enable", "true") in rows("SETPROJECT")
    assert "words.Shout" in str(emulator.poll(emulator.submit(Job("SELECT shout('a')")), wait=60).error)


def test_history_and_streams_go_on(rows):
    assert [rows(f"SELECT * FROM orders VERSION AS OF {version}") for version in range(1, 6)] == [
        [],
        [(1, "new"), (2, "new")],
        [(1, "paid"), (2, "new")],
        [(1, "paid")],
        [(1, "paid"), (3, "new")],
    ]
    changes = "SELECT id, state, __meta_op_type, __meta_is_update FROM order_changes"
    unread = [(1, "new", 0, 1), (1, "paid", 1, 1), (2, "new", 0, 0), (3, "new", 1, 0)]
    assert rows(changes) == unread
    assert rows(f"CREATE TABLE audit AS {changes}; SELECT * FROM audit") == unread
    assert rows(f"INSERT INTO orders VALUES (4, 'new'); {changes}") == [(4, "new", 1, 0)]
    assert rows("SELECT id FROM new_orders") == [(1,), (3,), (4,)]
    assert rows("INSERT INTO seen SELECT id FROM new_orders; SELECT * FROM new_orders") == []


def test_a_key_still_finds_its_instance(emulator, rows):
    done, failed = (emulator.poll(emulator.submit(job)) for job in (KEYED_INSERT, KEYED_FAILURE))
    assert (done.outcome, done.created, done.ended) == (Outcome.SUCCESS, MADE, MADE)
    assert emulator.job(done.id) == KEYED_INSERT
    assert (failed.outcome, failed.error.code, failed.error.location) == (
        Outcome.FAILED,
        "ODPS-0130071",
        Location(1, 8),
    )
    assert rows("SELECT * FROM notes") == NOTES


def test_every_record_is_read_whole(airflow):
    for written in (airflow["variables"][variable_key(TASK, TASK)], *airflow["flow"].values()):
        assert_kept(written, json.loads(Registration.from_json(json.dumps(written)).to_json()))
    state = MemoryStore(airflow["asset_state"][state_asset_name(TASK)])
    journals = {
        PROGRESS_KEY: Journal(airflow["run_state"], PROGRESS_KEY, Progress),
        f"{TASK}.health": status_journal(state, TASK),
        f"{TASK}.when": check_journal(state, TASK),
        f"{TASK}.alerts": inbox_journal(state, TASK),
    }
    for key, journal in journals.items():
        assert_kept((airflow["run_state"] | state)[key], stored.to_stored(journal.record))
    task = TaskJournal(state, TASK).record
    assert (task.last_run, task.instances) == ("interrupted", 1)
    assert task.progress.attempts[-1].job.sql == "INSERT INTO notes VALUES ('second')"
    assert runs_ahead(state, "new", is_running=lambda _: True) == ["interrupted", "waiting"]
    problems = msgspec.convert(airflow["problems"], list[Problem])
    assert [*map(str, problems)] == ["tasks/bad.sql:2:3: error: it is bad"]


def test_an_interrupted_run_resumes_and_repeats_nothing(airflow, emulator, rows):
    graph = graph_of(airflow["variables"].values())
    tries, alerts = Tries(emulator), []
    tries.graph_store = MemoryStore(airflow["asset_state"][state_asset_name(TASK)])
    tries.runs["interrupted", TASK] = MemoryStore(airflow["run_state"])
    tries.started, tries.now = MADE, clock
    tries.notify = lambda alert, to: alerts.append((alert.kind, to))
    with clearance_journal(tries.graph_store, TASK) as clearance:
        clearance.checked["7"] = datetime.now(UTC)
    assert tries.tick(graph, run="interrupted", number=2).run().kind == "ran"
    assert rows("SELECT * FROM notes") == [*NOTES, ("third",)]
    assert alerts == [("recovered", ["li@example.com"])]


def test_a_flow_fires_and_renders_as_it_did(airflow):
    graph = graph_of(airflow["flow"].values())
    tick = next(graph.ticks_after(MADE))
    assert tick == datetime(2026, 3, 1, 18, tzinfo=UTC)
    [step] = Plan(graph, "total", tick).steps()
    assert step.job.sql == "INSERT INTO notes SELECT sum(amount) FROM sales WHERE ds = '20260301'"


def test_airflow_can_rebuild_its_triggers_and_timetables(airflow):
    for path, arguments in airflow["triggers"].items():
        assert_kept(arguments, resolve_name(path)(**arguments).serialize()[1])
    watched = airflow["triggers"]["airflow_maxcompute.watcher.WhenWatcher"]["task"]
    assert graph_of([json.loads(watched)]).is_watched
    summaries = []
    for path, arguments in airflow["timetables"].items():
        timetable = resolve_name(path).deserialize(arguments)
        assert_kept(arguments, timetable.serialize())
        summaries.append(timetable.summary)
    assert summaries[:2] == ["every 3 days at 02:00 Asia/Shanghai", "every 10 seconds, if WHEN holds"]


def test_a_record_from_a_newer_release_is_refused():
    with pytest.raises(InterfaceError, match="upgrade airflow-maxcompute"):
        stored.from_stored(Progress, {"format": stored.FORMAT_VERSION + 1})


@pytest.mark.parametrize(
    "value", [{}, [], "", 0, {"path": "x"}, {"format": "json"}, {"format": True}, {"format": 1, "path": "x"}]
)
def test_a_value_that_we_did_not_write_is_not_an_empty_record(value):
    with pytest.raises(InterfaceError, match="a stored Progress is damaged"):
        stored.from_stored(Progress, value)


def test_a_reference_that_a_worker_stored_names_the_setting():
    from airflow.sdk.execution_time.context import _wrap_external_ref

    with pytest.raises(InterfaceError, match=r"\[workers\] state_store_backend"):
        stored.from_stored(Progress, _wrap_external_ref("s3://state/a"))
