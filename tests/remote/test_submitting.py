import logging
from contextlib import suppress
from dataclasses import replace

import pytest
import requests
from odps import options
from odps.config import option_context

from airflow_maxcompute.backend import Job, NotSentError, RejectedError, UnreachableError, run_job
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.errors import START, InterfaceError, ProgrammingError
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.server import Server
from airflow_maxcompute.sql.flags import PERIODIC_TASKS
from airflow_maxcompute.tasks.admin.memory_scheduler import MemoryScheduler
from airflow_maxcompute.tasks.admin.routing import SchedulingBackend
from airflow_maxcompute.tasks.running.when import condition_step, evaluate_condition
from airflow_maxcompute.wire import documents
from tests.faults import Reply

ZONE = "odps.sql.timezone"


@pytest.mark.parametrize(
    ("sql", "sent"),
    [
        ("\n  -- why\nSELECT 1;\n", "-- why\nSELECT 1;"),
        ("SELECT ']]>', '&amp;<',\r\n'中';", None),
        ("SELECT 1; -- done", "SELECT 1;"),
        ("SET a=b;\nUSE SCHEMA default; SELECT 1", "SELECT 1;"),
        ("SELECT 1", "SELECT 1;"),
        ("SELECT 1 -- done;", "SELECT 1;"),
        ("SELECT 'never closed", "SELECT 'never closed;"),
        ("ALTER TABLE t ARCHIVE;", None),
    ],
)
def test_sql_goes_out_as_written_with_its_last_semicolon(remote, proxy, sql, sent):
    with suppress(RejectedError):
        remote.submit(Job(sql))
    assert documents.parse(proxy.calls[0].body).findtext("Job/Tasks/SQL/Query") == (sent or sql)


def test_characters_that_xml_cannot_carry_keep_their_meaning(remote, emulator):
    job = Job("SELECT 'a\x011', '\\\\\x02', '\\\x03', '\x00\uffff'")
    assert list(run_job(remote, job).rows) == list(run_job(emulator, job).rows)


def test_pyodps_adds_no_hints_of_its_own(remote, proxy):
    with option_context({"local_timezone": True, "priority": 4}):
        instance_id = remote.submit(Job("SELECT 1;", {"a_b": "c"}, key="k"))
    assert proxy.submissions == [("SELECT 1;", {"a_b": "c"}, 9, "k", instance_id)]


def test_sets_win_over_hints_and_hints_over_the_address(proxy):
    remote = RemoteBackend(replace(proxy.address, schema="sales", quota_name="night"))
    remote.submit(Job(f"SET {ZONE}=Asia/Tokyo; SELECT 1", {ZONE: "UTC", "odps.task.wlm.quota": "day"}))
    hints = proxy.submissions[0].hints
    assert (hints[ZONE], hints["odps.task.wlm.quota"]) == ("Asia/Tokyo", "day")
    assert (hints["odps.default.schema"], hints["odps.namespace.schema"]) == ("sales", "true")


@pytest.mark.parametrize(
    ("job", "priority"),
    [(Job("SELECT 1", priority=0), 0), (Job("SET odps.instance.priority=0; SELECT 1"), 0)],
)
def test_priority_zero_is_sent(remote, proxy, job, priority):
    remote.submit(job)
    assert proxy.submissions[0].priority == priority


def test_a_lost_reply_is_in_doubt_and_the_key_mends_it(remote, proxy):
    run_job(remote, Job("CREATE TABLE once (n BIGINT)"))
    job = Job("INSERT INTO once SELECT 1", key="once")
    proxy.drop_submit_reply()

    with pytest.raises(UnreachableError):
        remote.submit(job)
    assert len(proxy.submissions) == 2
    run_job(remote, job)

    assert list(run_job(remote, Job("SELECT n FROM once")).rows) == [(1,)]


@pytest.mark.parametrize("status", [201, 408, 409, 500, 502, 503])
def test_an_unclear_reply_is_in_doubt(remote, proxy, status):
    proxy.inject("submit", lambda _: Reply(status, {}, b""))
    with pytest.raises(UnreachableError):
        remote.submit(Job("SELECT 1", key="unclear"))
    assert len(proxy.calls) == 1


def test_a_job_without_a_key_survives_resets_and_runs_once(remote, proxy, pauses):
    run_job(remote, Job("CREATE TABLE unkeyed (n BIGINT)"))
    proxy.inject("submit", lambda _: None)
    proxy.drop_submit_reply()
    run_job(remote, Job("INSERT INTO unkeyed SELECT 1"))
    assert list(run_job(remote, Job("SELECT n FROM unkeyed")).rows) == [(1,)]


def test_a_condition_survives_a_reset(remote, proxy, pauses):
    proxy.drop_submit_reply()
    assert evaluate_condition(remote, condition_step("1 = 1", START, {}))


@pytest.mark.parametrize("answer", [(403, "NoPermission"), (429, "QPSExceeded")])
def test_a_refusal_after_a_lost_reply_does_not_say_that_nothing_ran(proxy, pauses, answer):
    proxy.drop_submit_reply()
    proxy.refuse("submit", *answer, times=9)
    with pytest.raises(UnreachableError, match="may or may not have started") as raised:
        RemoteBackend(proxy.address, patience=0).submit(Job("SELECT 1"))
    assert not isinstance(raised.value, NotSentError)


def test_create_task_keeps_its_sets_and_no_other_hints(emulator):
    scheduler = MemoryScheduler(emulator)
    with Server(SchedulingBackend(emulator, scheduler), timezone="UTC") as server:
        sql = f"SET {PERIODIC_TASKS}=true; SET {ZONE}=UTC; CREATE TASK kept SCHEDULE='1 minute' AS SELECT 1"
        run_job(RemoteBackend(server.address), Job(sql, {"odps.of.the.connection": "1"}))
    [task] = scheduler.tasks()
    assert task.definition.flags.keys() - {PERIODIC_TASKS} == {ZONE}


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"secret": "wrong"}, "signature.*check the access id and the secret"),
        ({"access_id": "gone"}, r"not found: \*\*\*\); check the access id, and renew the STS token"),
        ({"project": "other"}, "no project 'other'; check the project"),
        ({"access_id": "中"}, "check it and the keys"),
    ],
)
def test_a_refusal_says_what_to_check(server, change, advice):
    with pytest.raises(InterfaceError, match=advice):
        RemoteBackend(replace(server.address, **change)).submit(Job("SELECT 1"))


def test_an_expired_token_is_not_replaced_from_the_environment(proxy, monkeypatch):
    monkeypatch.setenv("ODPS_STS_ACCESS_KEY_ID", "someone-else")
    proxy.refuse("submit", 403, "AuthenticationRequestExpired", times=2)
    with pytest.raises(InterfaceError, match="renew the STS token"):
        RemoteBackend(replace(proxy.address, sts_token="old")).submit(Job("SELECT 1"))
    assert all(proxy.address.access_id in call.headers["Authorization"] for call in proxy.calls)


def test_sql_refused_at_submission_keeps_its_class(remote, proxy):
    proxy.refuse("submit", 400, "ParseError", "ODPS-0130161:[1,8] Parse exception - invalid token")
    with pytest.raises(ProgrammingError, match=r"\[1,8\]"):
        remote.submit(Job("SELECT ?"))


def test_a_fault_past_the_end_of_the_text_is_placed_at_its_end(remote, proxy):
    proxy.refuse("submit", 400, "ParseError", "ODPS-0130161:[2,2] Parse exception - invalid token '<EOF>'")
    with pytest.raises(ProgrammingError) as raised:
        list(Connection(remote).run("\n\n  SELECT (1;\nSELECT 2;", file="load.sql"))
    assert str(raised.value.location) == "load.sql:3:12"


def test_sts_tokens_and_regions_sign(proxy):
    remote = RemoteBackend(replace(proxy.address, sts_token="temporary", region="cn-hangzhou"))
    assert list(run_job(remote, Job("SELECT 1")).rows) == [(1,)]
    assert "/cn-hangzhou/odps/" in proxy.calls[0].headers["Authorization"]
    assert {call.headers["authorization-sts-token"] for call in proxy.calls} == {"temporary"}


def test_the_entry_leaves_pyodps_globals_alone(remote):
    before = (options.endpoint, options.default_project, options.account)
    assert next(remote.odps.execute_sql("SELECT 1").open_reader())[0] == 1
    assert (options.endpoint, options.default_project, options.account) == before


def test_loopback_ignores_the_environments_proxy(emulator, proxy, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", proxy.address.endpoint.removesuffix("/api"))
    with Server(emulator, timezone=emulator.timezone) as server:
        remote = RemoteBackend(server.address)
        assert next(remote.odps.execute_sql("SELECT 1").open_reader())[0] == 1
        assert list(run_job(remote, Job("SELECT 1")).rows) == [(1,)]
    assert proxy.calls == []


def test_the_logview_link_opens_and_is_never_logged(remote, caplog):
    with caplog.at_level(logging.DEBUG), caplog.at_level(logging.DEBUG, "odps"):
        link = remote.logview(remote.submit(Job("SELECT 12345")))
    assert link.partition("token=")[2] not in caplog.text
    assert "SELECT 12345" in requests.get(link).text


def test_a_refused_token_means_no_link(remote, proxy):
    proxy.refuse("sign_bearer_token", 403, "NoPermission")
    assert remote.logview(remote.submit(Job("SELECT 1"))) is None
