"""How the server answers a submission. The expected values are recorded ones, except where noted."""

import json
from xml.sax.saxutils import escape

import pytest
from odps import errors

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.server import Server
from airflow_maxcompute.wire import documents
from tests.server.clients import SlowEmulator, send_signed

STOP = "<Instance><Status>Terminated</Status></Instance>"


@pytest.fixture(scope="module", autouse=True)
def tables(emulator):
    run_job(emulator, Job("CREATE TABLE t (n BIGINT) PARTITIONED BY (ds STRING)"))
    run_job(emulator, Job("CREATE TABLE plain (n BIGINT)"))


def submit(server, sql, script=False, name="AnonymousSQLTask"):
    settings = json.dumps({"odps.sql.submit.mode": "script"} if script else {})
    config = f"<Config><Property><Name>settings</Name><Value>{settings}</Value></Property></Config>"
    return post(server, f"<Tasks><SQL><Name>{name}</Name>{config}<Query>{escape(sql)}</Query></SQL></Tasks>")


def post(server, job):
    return send_signed(server.address, "POST", "/instances", data=f"<Instance><Job>{job}</Job></Instance>")


def ask(server, submitted, query, method="GET", **request):
    instance_id = submitted.headers["Location"].rsplit("/", 1)[1]
    return send_signed(server.address, method, f"/instances/{instance_id}?{query}", **request)


def refusal_of(reply):
    return reply.status_code, errors.parse_response(reply).code


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1;",
        "SELECT * FROM missing;",
        "INSERT INTO plain SELECT 1;",
        "CREATE TABLE copy AS SELECT 1 AS n;",
        "DROP TABLE IF EXISTS gone;",
        "TRUNCATE TABLE plain;",
        "ALTER TABLE gone RENAME TO elsewhere;",
        "EXPLAIN SELECT 1;",
        "EXPLAIN OUTPUT INSERT INTO plain SELECT 1;",
    ],
)
def test_work_gets_an_empty_201(server, sql):
    reply = submit(server, sql)
    assert (reply.status_code, reply.content, "Location" in reply.headers) == (201, b"", True)


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("CREATE TABLE fresh (n BIGINT);", "Success"),
        ("CREATE TABLE t (n BIGINT);", "Failed"),
        ("ALTER TABLE t ADD PARTITION (ds = '1');", "Success"),
        ("DROP SCHEMA gone;", "Failed"),
        ("DESC t;", "Success"),
        ("SHOW TABLES;", "Success"),
        ("SHOW PARTITIONS t;", "Success"),
    ],
)
def test_ddl_gets_200_with_its_result(server, sql, status):
    reply = submit(server, sql)
    assert (reply.status_code, reply.content) == (200, ask(server, reply, "result").content)
    assert documents.parse(reply.content).findtext("Tasks/Task/Status") == status
    assert {"x-odps-start-time", "x-odps-end-time"} <= reply.headers.keys()


@pytest.mark.parametrize(
    ("sql", "script"),
    [
        ("SELEC 1;", False),
        ("SELECT 1 +;", False),
        ("SELECT 'never closed;", False),
        ("INSERT INTO plain SELECT FROM;", False),
        ("CREATE TABLE bad AS SELECT (1;", False),
        ("CREATE TABLE fk (a BIGINT, FOREIGN KEY (a) REFERENCES t (n));", False),
        ("DROP TABLE;", False),
        ("INSERT INTO plain SELECT 1; SELEC 1;", True),
        ("@a := SELECT 1 +; SELECT * FROM @a;", True),
        ("IF (true) BEGIN SELECT 1 +; END;", True),
        # Guesses: every Alibaba client turns these into something else than SQL.
        ("SETPROJECT odps.sql.allow.fullscan=true;", False),
        ("ADD PY udf.py;", False),
        ("USE local;", False),
        ("ALTER TABLE t COMPACT MAJOR;", False),
    ],
)
def test_bad_syntax_gets_400_and_makes_no_instance(server, odps, sql, script):
    before = {instance.id for instance in odps.list_instances()}
    reply = submit(server, sql, script)
    assert refusal_of(reply) == (400, "ParseError")
    assert "ODPS-0130161:[1," in reply.text
    assert {instance.id for instance in odps.list_instances()} == before


@pytest.mark.parametrize(
    "sql", ["SELECT 1; SELECT 2;", "SET a=b; SELECT 1;", "SET odps.sql.submit.mode=script; SELECT 1;"]
)
def test_two_statements_need_script_mode_among_the_settings(server, sql):
    reply = submit(server, sql)
    assert (refusal_of(reply), "ODPS-" in reply.text) == ((400, "ParseError"), False)
    assert submit(server, sql, script=True).status_code == 201


@pytest.mark.parametrize("sql", ["SELECT 1", "SELECT 1; -- a guess"])
def test_the_query_must_end_with_a_semicolon(server, sql):
    assert refusal_of(submit(server, sql)) == (400, "InvalidParameter")


@pytest.mark.parametrize(
    "job",
    [
        "<Tasks><Task Type='SQL'><Query>SELECT 1;</Query></Task></Tasks>",
        # The rest are reported, and not recorded.
        "<Tasks><SQL><Query>SELECT 1;</Query><Config/></SQL></Tasks>",
        "<DAG><RunMode>Sequence</RunMode></DAG><Tasks><SQL><Query>SELECT 1;</Query></SQL></Tasks>",
        "<Guid>g</Guid><Priority>1</Priority><Tasks><SQL><Query>SELECT 1;</Query></SQL></Tasks>",
        "<Unknown/><Tasks><SQL><Query>SELECT 1;</Query></SQL></Tasks>",
    ],
)
def test_elements_must_stand_in_order(server, job):
    reply = post(server, job)
    assert (refusal_of(reply), "ODPS-0420031" in reply.text) == ((400, "SchemaParseError"), True)


@pytest.mark.parametrize(("view", "path"), [("taskstatus", "Task"), ("result", "Task"), ("source", "SQL")])
def test_a_task_keeps_the_name_that_its_client_gave(server, view, path):
    reply = ask(server, submit(server, "SELECT 1;", name="console_query_task_1"), view)
    assert documents.parse(reply.content).findtext(f"Tasks/{path}/Name") == "console_query_task_1"


def test_the_summary_and_times_are_as_recorded(server):
    submitted = submit(server, "SELECT 1;")
    ask(server, submitted, "instancestatus")
    reply = ask(server, submitted, "taskname=AnonymousSQLTask&summary")
    assert json.loads(reply.json()["mapReduce"]["jsonSummary"]).keys() == {"cost_cpu"}
    assert int(reply.headers["x-odps-start-time-ms"]) <= int(reply.headers["x-odps-end-time-ms"])


def test_a_running_instance_has_an_empty_end_time():
    with SlowEmulator() as slow, Server(slow, timezone="UTC") as server:
        submitted = submit(server, "SELECT 1;")
        reply = ask(server, submitted, "taskstatus")
        ask(server, submitted, "", "PUT", data=STOP)
    end_time = documents.parse(reply.content).findtext("Tasks/Task/EndTime")
    assert (reply.headers["x-odps-end-time"], end_time) == ("", "")


def test_a_stop_gets_202_and_reportedly_a_late_one_409():
    with SlowEmulator() as slow, Server(slow, timezone="UTC") as server:
        submitted = submit(server, "SELECT 1;")
        assert [ask(server, submitted, "", "PUT", data=STOP).status_code for _ in range(2)] == [202, 409]
