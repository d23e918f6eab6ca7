"""`assert.NAME` and `warn.NAME`: queries that follow the body, and must give no rows."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from airflow_maxcompute import IntegrityError, ProgrammingError
from airflow_maxcompute.backend import Job, Outcome, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.sql.analysis.reruns import can_run_again
from airflow_maxcompute.sql.assertion_queries import limited
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.task_try import Waiting
from tests.tries import Tries, WorkerDied, graph_of

TABLES = "CREATE TABLE src (id BIGINT); CREATE TABLE dst (id BIGINT);"
NEGATIVE = "SELECT id FROM dst WHERE id < 0"
OVERWRITE = "INSERT OVERWRITE TABLE dst SELECT id FROM src"
APPEND = "INSERT INTO dst SELECT id FROM src"


def task(properties, body=OVERWRITE, clauses="SCHEDULE='daily at 02:00'"):
    listed = ", ".join(f"'{key}'=\"{text}\"" for key, text in properties.items())
    return f"CREATE TASK t {clauses} TASKPROPERTIES ({listed}) AS {body};"


def alerts(maxcompute):
    return [str(alert.kind) for alert in maxcompute.alerts]


class Project:
    """A backend that lists its jobs, and can make assertions look slow."""

    def __init__(self, backend):
        self._backend, self.jobs, self.is_slow = backend, {}, False

    def __getattr__(self, name):
        return getattr(self._backend, name)

    def submit(self, job):
        self.jobs[instance_id := self._backend.submit(job)] = job
        return instance_id

    def poll(self, instance_id, wait=0):
        instance = self._backend.poll(instance_id, 5)
        is_held = self.is_slow and NEGATIVE in self.jobs[instance_id].sql
        return replace(instance, outcome=Outcome.RUNNING) if is_held else instance

    def sql(self, text):
        results = [run_job(self._backend, Job(statement.text)) for statement in split(text)]
        return results[-1] and list(results[-1].rows)


@pytest.fixture
def project():
    with Emulator() as emulator:
        project = Project(emulator)
        project.sql(f"{TABLES} INSERT INTO src VALUES (1), (-2)")
        yield project


def test_every_failing_assertion_is_shown_and_children_do_not_run(maxcompute, load):
    properties = {
        "assert.typo": "SELECT nope FROM dst",
        "ASSERT.Positive": NEGATIVE,
        "assert.holds": "SELECT id FROM dst WHERE id > 9;",
        "warn.small": "SELECT id, '${bizdate}' AS ds FROM dst WHERE id = 1",
    }
    load(f"{TABLES} {task(properties)} CREATE TASK child AFTER t AS SELECT 1;", timezone="Asia/Shanghai")
    maxcompute.insert("src", [(1,), (-2,)])
    maxcompute.advance("1 day", may_fail=True)
    assert [run.outcome for run in maxcompute.runs()] == ["failed", "upstream_failed"]
    assert maxcompute.sql("SHOW DATES FOR TASK t")[0][:2] == ("20260301", "FAILED")
    failed, warned = (alert.detail for alert in maxcompute.alerts)
    assert "assert.positive gave 1 row:\n  id=-2" in failed
    assert "assert.typo could not be evaluated" in failed
    assert "assert.holds" not in failed
    assert warned == "warn.small gave 1 row:\n  id=1, ds=20260301"


def test_a_warning_only_alerts_and_an_interval_repeats_it_hourly(maxcompute, load):
    properties = {"warn.positive": NEGATIVE, "warn.typo": "SELECT nope", "alerts": "failed"}
    load(TABLES + task(properties, clauses="SCHEDULE='20 minutes'"))
    maxcompute.insert("src", [(-2,)])
    maxcompute.advance("80 minutes")
    assert [run.outcome for run in maxcompute.runs()] == ["success"] * 4
    assert alerts(maxcompute) == ["warn", "warn"]


@pytest.mark.parametrize("again", [{"number": 2}, {"number": 2, "round": 1}], ids=["retry", "clear"])
def test_a_body_that_overwrites_runs_again_though_it_has_made_when_false(project, again):
    project.sql("CREATE TABLE marks (id BIGINT) PARTITIONED BY (ds STRING)")
    body = f"BEGIN {OVERWRITE}; INSERT OVERWRITE TABLE marks PARTITION (ds='1') SELECT 1; END"
    clauses = "SCHEDULE='hourly' WHEN NOT partition_exists('marks', '1')"
    graph, tries = graph_of(task({"assert.positive": NEGATIVE}, body, clauses)), Tries(project)
    with pytest.raises(IntegrityError, match="runs the body again"):
        tries.tick(graph).run()
    project.sql("INSERT OVERWRITE TABLE src VALUES (1), (2)")
    assert tries.tick(graph, **again).run().kind == "ran"
    assert sorted(project.sql("SELECT id FROM dst")) == [(1,), (2,)]


@pytest.mark.parametrize("body", [APPEND, "INSERT OVERWRITE TABLE dst SELECT id FROM everything"])
def test_a_body_that_adds_rows_is_not_sent_again(project, body):
    project.sql("CREATE VIEW everything AS SELECT id FROM src UNION ALL SELECT id FROM dst")
    graph, tries = graph_of(task({"assert.positive": NEGATIVE}, body)), Tries(project)
    for more in [{}, {"number": 2}, {"number": 3, "round": 1}]:
        with pytest.raises(IntegrityError, match="without running the body"):
            tries.tick(graph, **more).run()
    assert len(project.sql("SELECT id FROM dst")) == 2
    project.sql("INSERT OVERWRITE TABLE dst SELECT id FROM dst WHERE id > 0")
    assert tries.tick(graph, number=4, round=2).run().kind == "ran"
    assert project.sql("SELECT id FROM dst") == [(1,)]


def test_a_slow_assertion_is_waited_for_without_a_worker(project):
    graph, tries = (
        graph_of(task({"warn.positive": NEGATIVE, "odps.sql.submit.mode": "script"})),
        Tries(project),
    )
    project.is_slow = True
    waiting = tries.tick(graph).advance(0.01)
    assert isinstance(waiting, Waiting)
    assert project.jobs[waiting.instance_id].sql == f"{NEGATIVE} LIMIT 6"
    project.is_slow, sent = False, len(project.jobs)
    assert tries.tick(graph).advance(5).kind == "ran"
    assert (len(project.jobs), tries.alerts.count("warn")) == (sent, 1)
    assert not [flag for job in project.jobs.values() for flag in job.hints if "positive" in flag]


@pytest.mark.parametrize("writes", range(16))
def test_a_dead_worker_neither_doubles_rows_nor_passes_an_assertion(project, writes):
    graph, tries, left = graph_of(task({"assert.positive": NEGATIVE}, APPEND)), Tries(project), [writes]

    class Dying:
        def __init__(self, store):
            self.get, self._store = store.get, store

        def set(self, key, value):
            left[0] -= 1
            if left[0] < 0:
                raise WorkerDied
            self._store.set(key, value)

    with pytest.raises((WorkerDied, IntegrityError)):
        tries.tick(graph, wrap=Dying).run()
    with pytest.raises(IntegrityError):
        tries.tick(graph, number=2).run()
    assert len(project.sql("SELECT id FROM dst")) == 2


def test_a_failed_assertion_holds_a_stream_until_it_is_waived(maxcompute, load):
    reader = task(
        {"assert.positive": NEGATIVE}, OVERWRITE.replace("src", "news"), "WHEN stream_has_data('news')"
    )
    load(f"""{TABLES}
        CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM news ON TABLE events STRMPROPERTIES ('read_mode'='append');
        {reader}
    """)
    for value in (-1, 2):
        maxcompute.insert("events", [(value,)])
        maxcompute.advance("10 seconds", may_fail=True)
        assert maxcompute.sql("SELECT id FROM dst") == [(-1,)]
    maxcompute.sql("ALTER TASK t WAIVE STATEMENT")
    maxcompute.advance("20 seconds")
    assert maxcompute.sql("SELECT id FROM dst") == [(2,)]


def test_what_is_shown_is_small_and_has_no_secret(project):
    project.sql(f"INSERT INTO src VALUES {', '.join(['(-3)'] * 50)}")
    query = "SELECT 'x${password}' AS a, 'hunter2' AS passwd, repeat('y', 9999) AS b FROM dst"
    properties = {"param.password": "swordfish9", **{f"assert.n{number}": query for number in range(4)}}
    graph = graph_of(task(properties))
    with pytest.raises(IntegrityError) as caught:
        Tries(project).tick(graph).run()
    text = str(caught.value)
    assert len(text) < 1000
    assert "assert.n3 gave more than 5 rows" in text
    assert "swordfish9" not in text
    assert "hunter2" not in text


def test_an_assertion_about_passwords_is_no_secret_itself():
    graph = graph_of(task({"assert.no_password": NEGATIVE, "param.password": "swordfish9"}))
    assert masked_tasks(graph.tasks)["t"].properties.assertions == {"assert.no_password": NEGATIVE}


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("assert.a", "DELETE FROM dst", "must be one query"),
        ("assert.a", "SELECT 1; SELECT 2", "must be one query"),
        ("warn.a", "WITH c AS (SELECT 1) INSERT INTO dst SELECT * FROM c", "must be one query"),
        ("warn.a", "id > 0", "must be one query"),
        ("warn.a", "SELECT 'a", "cannot be read as SQL"),
        ("assert", "SELECT 1", "needs a name"),
        ("assert.a.b", "SELECT 1", "needs a name"),
        ("assert.a", "SELECT ${nope}", "has no value"),
    ],
)
def test_a_bad_assertion_is_refused_with_its_place(key, text, message):
    with pytest.raises(ProgrammingError, match=message) as caught:
        graph_of("\n" + task({key: text}))
    assert caught.value.location.line == 2


def test_alter_task_removes_an_assertion(maxcompute):
    maxcompute.sql(f"SET odps.sql.periodic.task.enabled=true; {TABLES} {task({'assert.a': 'SELECT 1'})}")
    with pytest.raises(IntegrityError, match=r"assert\.a gave 1 row"):
        maxcompute.sql("EXECUTE TASK t")
    maxcompute.sql("ALTER TASK t SET TASKPROPERTIES ('assert.a'=''); EXECUTE TASK t")
    assert maxcompute.records("DESC EXTENDED TASK t")[0]["TaskProperties"] == ""


def test_an_assertion_has_the_flags_that_the_body_has_set():
    graph = graph_of(task({"assert.a": NEGATIVE}, f"BEGIN SET odps.sql.allow.fullscan=true; {APPEND}; END"))
    (step,) = Plan(graph, "t", datetime.now(UTC)).assertions().values()
    assert step.job.hints == {"odps.sql.allow.fullscan": "true"}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, id FROM src ORDER BY 1 -- why",
        "SELECT id FROM src LIMIT 1000",
        "SELECT id FROM src ORDER BY id LIMIT 3 OFFSET 1",
        "WITH a (n) AS (SELECT id FROM src), b AS (SELECT 1) SELECT n FROM a UNION ALL SELECT * FROM b",
        "(SELECT id FROM src LIMIT 9)",
    ],
)
def test_a_query_is_held_to_a_few_rows(project, query):
    assert len(project.sql(limited(split(query)[0], 1))) == 1


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "CREATE TABLE IF NOT EXISTS t (a INT); INSERT OVERWRITE TABLE t PARTITION (ds) SELECT * FROM s",
            True,
        ),
        ("TRUNCATE TABLE t; INSERT INTO t SELECT * FROM s; UPDATE t SET a = a + 1", True),
        ("CREATE TABLE x AS SELECT * FROM s; INSERT OVERWRITE TABLE t SELECT * FROM x; DROP TABLE x", True),
        (
            "INSERT OVERWRITE TABLE t PARTITION (ds='1') SELECT 1; INSERT INTO t PARTITION (ds='1') SELECT 2",
            True,
        ),
        (
            "INSERT OVERWRITE TABLE t PARTITION (ds='1') SELECT 1; INSERT INTO t PARTITION (ds='2') SELECT 2",
            False,
        ),
        ("INSERT OVERWRITE TABLE t SELECT a + 1 FROM t", False),
        ("INSERT OVERWRITE TABLE t SELECT * FROM inbox; TRUNCATE TABLE inbox", False),
        ("UPDATE t SET a = a + 1", False),
        ("CREATE TABLE t AS SELECT 1", False),
        ("ALTER TABLE t ADD COLUMNS (b INT)", False),
    ],
)
def test_which_bodies_can_run_again(sql, expected):
    assert can_run_again(split(sql), {}) is expected


def test_assertions_work_over_the_rest_api(proxy):
    project = Project(RemoteBackend(proxy.address))
    project.sql(f"{TABLES} INSERT INTO src VALUES (-2)")
    graph = graph_of(task({"assert.syntax": "SELECT FROM", "assert.positive": NEGATIVE}))
    with pytest.raises(
        IntegrityError, match=r"(?s)syntax could not be evaluated.*id=-2.*runs the body again"
    ):
        Tries(project).tick(graph).run()
