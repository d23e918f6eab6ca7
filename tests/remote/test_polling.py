import time
from datetime import UTC, timedelta

import pytest

from airflow_maxcompute.backend import (
    InstanceNotFoundError,
    Job,
    Outcome,
    RejectedError,
    UnreachableError,
    run_job,
    wait_for,
)
from airflow_maxcompute.errors import InterfaceError, ProgrammingError, cancelled
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.server import Server
from tests.faults import Reply


def kinds(proxy):
    return [call.kind for call in proxy.calls]


def test_ddl_is_answered_by_its_submission(remote, proxy):
    assert run_job(remote, Job("CREATE TABLE at_once (n BIGINT)")) is None
    with pytest.raises(ProgrammingError, match="already exists"):
        run_job(remote, Job("CREATE TABLE at_once (n BIGINT)"))
    assert kinds(proxy) == ["submit", "submit"]


def test_a_quick_job_takes_three_requests(remote, proxy):
    assert wait_for(remote, remote.submit(Job("SELECT 1"))).outcome is Outcome.SUCCESS
    assert kinds(proxy) == ["submit", "status", "taskstatus"]


@pytest.mark.parametrize(
    "sql", ["\n  SELECT *\n FROM missing", "SET a=b; SET c=d;\n  SELECT x", "SELECT nope(1)"]
)
def test_an_error_survives_the_wire(remote, emulator, sql):
    local = emulator.poll(emulator.submit(Job(sql)), wait=10).error
    instance = remote.poll(remote.submit(Job(sql)), wait=10)
    assert instance.outcome is Outcome.FAILED
    assert (type(instance.error), vars(instance.error)) == (type(local), vars(local))


@pytest.mark.parametrize("sql", ["SELECT 1 +", "\n SELECT (1", "SET a=b; SELEC 1", "CREATE TABLE t (a)"])
def test_a_syntax_error_is_the_same_at_submission(remote, emulator, sql):
    local = emulator.poll(emulator.submit(Job(sql)), wait=10).error
    with pytest.raises(RejectedError) as raised:
        remote.submit(Job(sql))
    assert vars(raised.value) == vars(local)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Shanghai", "America/St_Johns"])
def test_times_are_the_same_in_any_host_zone(remote, emulator, set_host_zone, zone):
    set_host_zone(zone)
    seen = wait_for(remote, remote.submit(Job("SELECT 1")))
    true = emulator.poll(seen.id)
    assert max(abs(seen.created - true.created), abs(seen.ended - true.ended)) <= timedelta(milliseconds=1)
    assert seen.created.tzinfo is UTC


@pytest.mark.parametrize("wait", [0, 0.2])
def test_a_poll_keeps_to_its_wait(remote, proxy, wait):
    proxy.hold("slow")
    instance_id = remote.submit(Job("SELECT 'slow'"))
    started = time.monotonic()
    instance = remote.poll(instance_id, wait)
    assert wait <= time.monotonic() - started < wait + 0.7
    assert (instance.outcome, instance.ended) == (Outcome.RUNNING, None)


@pytest.mark.parametrize(("long_polls", "most"), [(True, 2), (False, 7)])
def test_waiting_takes_few_requests(remote, proxy, long_polls, most):
    proxy.long_polls = long_polls
    proxy.hold("slow", seconds=0.7)
    assert remote.poll(remote.submit(Job("SELECT 'slow'")), wait=10).outcome is Outcome.SUCCESS
    assert kinds(proxy).count("status") <= most


def test_resets_and_server_errors_are_ridden_out(remote, proxy):
    proxy.reset_polls(2)
    proxy.refuse("status", 500, "InternalServerError")
    proxy.inject("taskstatus", lambda _: Reply(200, {}, b"<Insta"))
    assert wait_for(remote, remote.submit(Job("SELECT 1"))).outcome is Outcome.SUCCESS
    assert len(proxy.submissions) == 1


def test_patience_ends(emulator):
    with Server(emulator, timezone="UTC") as server:
        remote = RemoteBackend(server.address, patience=0.3)
        instance_id = remote.submit(Job("SELECT 1"))
    for call in (remote.poll, remote.result, remote.stop, lambda _: remote.submit(Job("SELECT 1"))):
        with pytest.raises(UnreachableError, match=r"no answer from http://127\.0\.0\.1.*refused"):
            call(instance_id)


def test_stop_cancels_despite_a_reset(remote, proxy):
    proxy.hold("slow")
    proxy.inject("stop", lambda _: None)
    instance_id = remote.submit(Job("SELECT 'slow'"))

    remote.stop(instance_id)

    instance = remote.poll(instance_id)
    assert (instance.outcome, instance.error.code) == (Outcome.CANCELLED, cancelled.code)
    assert proxy.stops == [instance_id]


def test_stop_leaves_a_terminated_instance_alone(remote, proxy):
    instance_id = wait_for(remote, remote.submit(Job("SELECT 1"))).id
    remote.stop(instance_id)
    proxy.refuse("stop", 409, "Conflict")
    remote.stop(instance_id)
    assert kinds(proxy).count("stop") == 2
    assert remote.poll(instance_id).outcome is Outcome.SUCCESS


@pytest.mark.parametrize("method", ["poll", "result", "stop"])
def test_an_unknown_id_is_not_found(remote, method):
    with pytest.raises(InstanceNotFoundError, match="20240101gmissing"):
        getattr(remote, method)("20240101gmissing")


def test_another_servers_404_does_not_mean_that_the_instance_is_gone(remote, proxy):
    proxy.inject("status", lambda _: Reply(404, {}, b"<html>Not found</html>"))
    with pytest.raises(InterfaceError, match="check the endpoint"):
        remote.poll("20240101gmissing")
