"""What the real service does and the emulator never would, going by Alibaba's SDKs and manual."""

import json
import socket
from dataclasses import replace
from xml.sax.saxutils import escape

import pytest
from odps.errors import InvalidArgument

from airflow_maxcompute.backend import (
    InstanceNotFoundError,
    Job,
    NotAllowedError,
    NotSentError,
    Outcome,
    PartialCommitError,
    RejectedError,
    UnreachableError,
    run_job,
    wait_for,
)
from airflow_maxcompute.errors import DatabaseError, InterfaceError, OperationalError, ProgrammingError
from airflow_maxcompute.remote import transport
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.remote.failures import of_instance
from airflow_maxcompute.tasks.running.runner import is_final
from airflow_maxcompute.watcher.batching import is_outage
from tests.faults import Reply, refusal

PROJECT = "/api/projects/local"
ONE = Job("SELECT 1")
TWO_ROWS = Job("SELECT n FROM VALUES (1), (2) t(n)")
THROTTLES = [
    (429, "QPSExceeded", "slow down"),
    (403, "SlotExceeded", "Your slot quota is exceeded."),
    (400, "InvalidArgument", "Request rejected by flow control."),
]


def task_reply(status, text=""):
    task = f"<Task Type='SQL'><Status>{status}</Status><Result>{escape(text)}</Result></Task>"
    return lambda _: Reply(200, {}, f"<Instance><Tasks>{task}</Tasks></Instance>".encode())


@pytest.mark.parametrize("kind", ["submit", "status", "downloads", "data"])
@pytest.mark.parametrize("throttle", THROTTLES)
def test_throttling_is_waited_out(remote, proxy, pauses, kind, throttle):
    proxy.refuse(kind, *throttle, times=2)
    assert list(run_job(remote, Job("SELECT array(1)")).rows) == [([1],)]
    assert [sent.sql for sent in proxy.submissions].count("SELECT array(1);") == 1


@pytest.mark.parametrize("status", [409, 429])
def test_a_submission_waits_as_long_as_it_is_asked_to(remote, proxy, pauses, status):
    proxy.inject("submit", lambda _: refusal(status, "Busy", headers={"Retry-After": "7"}))
    remote.submit(Job("SELECT 1", key=f"asked-{status}"))
    assert 7 <= max(pauses) < 8


def test_only_a_submission_that_was_turned_away_is_known_not_to_have_run(proxy):
    remote = RemoteBackend(proxy.address, patience=0)
    proxy.refuse("submit", 429, "QPSExceeded")
    proxy.refuse("submit", 503, "ServiceUnavailable", "Request rejected by flow control.")
    with pytest.raises(NotSentError, match="throttling"):
        remote.submit(ONE)
    with pytest.raises(UnreachableError) as raised:
        remote.submit(Job("SELECT 1", key="maybe"))
    assert not isinstance(raised.value, NotSentError)


def test_a_key_that_the_service_was_working_on_stays_in_doubt(remote, proxy, pauses):
    proxy.inject("submit", lambda _: refusal(409, "Conflict", headers={"Retry-After": "1"}))
    proxy.refuse("submit", 403, "NoPermission")
    with pytest.raises(UnreachableError) as raised:
        remote.submit(Job("SELECT 1", key="pending"))
    assert not isinstance(raised.value, NotSentError)


def test_a_connection_that_times_out_sent_nothing(proxy, monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_SECONDS", 0.05)
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        address = replace(proxy.address, endpoint=f"http://127.0.0.1:{full.getsockname()[1]}/api")
        with pytest.raises(NotSentError, match="timed out"):
            RemoteBackend(address).submit(ONE)


@pytest.mark.parametrize("kind", ["submit", "status", "downloads", "data", PROJECT])
@pytest.mark.parametrize(
    "expiry",
    [
        (401, "Unauthorized"),
        (403, "NoPermission", "The security token you provided has expired."),
        (403, "AccessKeyIdNotFound", "ODPS-0410051:Invalid credentials - accessKeyId not found: STS.old"),
        (400, "InvalidParameter", "ODPS-0410051:Invalid credentials - AccessKeyId 'STS.old' is invalid."),
    ],
)
def test_expired_keys_are_read_again_and_nothing_is_resubmitted(proxy, kind, expiry):
    old, new = (replace(proxy.address, sts_token=token) for token in ("old", "new"))
    proxy.refuse(kind, *expiry)
    assert list(run_job(RemoteBackend(old, reread=lambda: new), ONE).rows) == [(1,)]
    assert len(proxy.submissions) == 1
    assert proxy.calls[-1].headers["authorization-sts-token"] == "new"


@pytest.mark.parametrize("change", [{}, {"sts_token": "new", "endpoint": "http://127.0.0.1:1/api"}])
def test_keys_that_are_unchanged_or_for_another_endpoint_are_not_tried(proxy, change):
    proxy.refuse("submit", 401, "Unauthorized")
    with pytest.raises(InterfaceError, match="STS token") as raised:
        RemoteBackend(proxy.address, reread=lambda: replace(proxy.address, **change)).submit(ONE)
    assert (len(proxy.calls), is_final(raised.value)) == (1, False)


@pytest.mark.parametrize(
    ("text", "error_class", "final"),
    [
        ("ODPS-0130013:Authorization exception - no privilege 'odps:Select'", NotAllowedError, True),
        ('Exceed Cost Limit : \n{"Limit":"100"}', NotAllowedError, True),
        ("ODPS-0110999:Critical! rollback failed", PartialCommitError, True),
        ("ODPS-0130181:[1,8] Window function exception", ProgrammingError, True),
        ("FAILED: ODPS-0140081:Unsupported join type", ProgrammingError, True),
        (
            "<Error><Code>X</Code><Message>ODPS-0130131:Table not found</Message></Error>",
            ProgrammingError,
            True,
        ),
        ("ODPS-0140181:Sql plan exception", DatabaseError, False),
        ("ODPS-0130025:Failed to I/O", DatabaseError, False),
        ("ODPS-0110061:Failed to run ddltask - SimpleLock conflict failure", OperationalError, False),
        ("ODPS-0110061: Failed to run ddltask - Project p doesn't support schema", ProgrammingError, True),
        ("ODPS-0110061: Failed to run ddltask - Project ots_dw has no retry_count", ProgrammingError, True),
        ("ODPS-0110061:Failed to run ddltask - ConcurrentModificationException", OperationalError, False),
        ("ODPS-0424171: Instance is cancelled - 1", OperationalError, False),
        ("Request rejected by flow control.", OperationalError, False),
    ],
)
def test_a_failure_says_whether_a_retry_can_help(remote, proxy, text, error_class, final):
    proxy.inject("taskstatus", task_reply("Failed"))
    proxy.inject("result", task_reply("Failed", text))
    error = remote.poll(remote.submit(ONE), wait=10).error
    assert (type(error), is_final(error)) == (error_class, final)


def test_an_account_that_may_run_nothing_is_no_fault_of_one_condition(remote, proxy):
    proxy.refuse("submit", 403, "NoPermission", "You have NO privilege 'odps:CreateInstance'")
    with pytest.raises(NotAllowedError) as raised:
        remote.submit(ONE)
    assert is_outage(raised.value)


def test_an_end_without_an_outcome_is_not_taken_for_a_failure(remote, proxy):
    instance_id = remote.submit(ONE)
    proxy.inject("taskstatus", task_reply(""), times=2)
    assert remote.poll(instance_id, wait=10).outcome is Outcome.SUCCESS
    proxy.inject("result", task_reply(""))
    with pytest.raises(InstanceNotFoundError, match="does not say how"):
        remote.poll(instance_id)


def test_an_expired_token_is_no_reason_to_guess_the_zone(remote, proxy):
    proxy.refuse(PROJECT, 403, "AuthenticationRequestExpired", times=10)
    with pytest.raises(InterfaceError, match="renew the STS token"):
        run_job(remote, ONE)


def test_a_querys_csv_does_not_pass_for_its_rows(remote, proxy):
    proxy.refuse("downloads", 400, "InstanceTypeNotSupported")
    with pytest.raises(DatabaseError, match="does not serve the rows"):
        run_job(remote, TWO_ROWS)


def test_a_session_that_is_not_ready_is_not_an_empty_result(remote, proxy, pauses):
    def unready(call):
        session = json.loads(proxy.forward(call).body) | {"Status": "initiating", "RecordCount": 0}
        return Reply(200, {}, json.dumps(session).encode())

    proxy.inject("downloads", unready)
    assert len(run_job(remote, TWO_ROWS).rows) == 2


@pytest.mark.parametrize(
    "sql",
    [
        "FROM (SELECT 1 AS n) t INSERT INTO written SELECT n",
        "WITH w AS (SELECT 1 AS n) INSERT INTO written SELECT n FROM w",
        "WITH w AS (SELECT 1 AS n) UPDATE written SET n = 2 WHERE n IN (SELECT n FROM w)",
        "WITH w AS (SELECT 1 AS n) DELETE FROM written WHERE n IN (SELECT n FROM w)",
        "WITH w AS (SELECT 1 AS n) MERGE INTO written t USING w ON t.n = w.n WHEN MATCHED THEN DELETE",
    ],
)
def test_a_write_that_starts_like_a_query_needs_no_tunnel(remote, proxy, sql):
    run_job(
        remote, Job("CREATE TABLE IF NOT EXISTS written (n BIGINT) TBLPROPERTIES ('transactional'='true')")
    )
    assert run_job(remote, Job(sql)) is None
    assert "downloads" not in [call.kind for call in proxy.calls]


def test_a_job_that_ended_within_its_submission_is_not_stopped(remote, proxy):
    remote.stop(remote.submit(Job("SHOW TABLES")))
    assert [call.kind for call in proxy.calls] == ["submit"]


def test_a_summary_that_keeps_failing_is_not_waited_for(remote, proxy, pauses):
    instance_id = wait_for(remote, remote.submit(ONE)).id
    proxy.inject(
        "status", lambda _: refusal(503, "ServiceUnavailable", headers={"Retry-After": "30"}), times=2
    )
    assert (remote.compute_seconds(instance_id), pauses) == (None, [])


@pytest.mark.parametrize(
    ("action", "body", "seconds"),
    [
        ("summary", {"mapReduce": {"jsonSummary": '{"cost_cpu": 250}'}}, 2.5),
        ("instancesummary", {"mapReduce": {"jsonSummary": '{"cost_cpu": 250}'}}, 2.5),
        ("instancesummary", {"Instance": {"JsonSummary": '{"Cost": {"CPU": 250}}'}}, 2.5),
        ("neither", None, None),
    ],
)
def test_the_cost_is_read_from_whichever_summary_is_served(remote, proxy, action, body, seconds):
    instance_id = wait_for(remote, remote.submit(ONE)).id
    served = Reply(200, {}, json.dumps(body).encode())
    proxy.inject("status", lambda call: served if call.has(action) else refusal(403, "NoPermission"), times=2)
    assert remote.compute_seconds(instance_id) == seconds


@pytest.mark.parametrize("code", ["AccessKeyIdNotFound", "MissingArgument", "SignatureNotMatch"])
def test_refused_keys_are_no_fault_of_one_condition(remote, proxy, code):
    proxy.refuse("submit", 403, code)
    with pytest.raises(InterfaceError) as raised:
        remote.submit(ONE)
    assert is_outage(raised.value)


@pytest.mark.parametrize("quoted", ["rejected by flow control", "project not found", "ODPS-0410051"])
def test_a_syntax_error_is_not_mistaken_for_what_it_quotes(remote, proxy, quoted):
    proxy.refuse(
        "submit", 400, "ParseError", f"ODPS-0130161:[1,8] Parse exception - invalid token '{quoted}'"
    )
    with pytest.raises(RejectedError):
        remote.submit(ONE)


def test_a_fault_without_a_place_is_given_none():
    assert of_instance("ODPS-0130071:[0,0] Semantic analysis exception - no plan").location is None


@pytest.mark.parametrize("sql", ["SETPROJECT odps.sql.allow.fullscan=true", "ADD PY udf.py"])
def test_a_command_of_odpscmd_is_explained(remote, sql):
    with pytest.raises(ProgrammingError, match="is a command of odpscmd"):
        run_job(remote, Job(sql))


def test_an_archive_task_is_not_taken_for_a_merge(remote):
    with pytest.raises(InvalidArgument, match="archives a table"):
        remote.odps.execute_sql("ALTER TABLE files ARCHIVE")


def test_a_failure_keeps_what_stands_before_its_code():
    text = "task t failed: tasks/t.sql:3:7: ODPS-0130131:Table not found - table x cannot be resolved"
    assert str(of_instance(text)) == text
