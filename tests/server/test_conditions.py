"""The server under service conditions. A job that must not end is given an hour's latency."""

import statistics
import threading
from contextlib import ExitStack
from dataclasses import replace
from random import Random

import pyarrow as pa
import pytest
import requests
from odps.errors import FlowExceeded

from airflow_maxcompute.backend import Job, Outcome, ThrottledError, run_job, wait_for
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.engine.jobs.delays import DelayedJob
from airflow_maxcompute.engine.jobs.plans import plan_job
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.server import Server, ServiceConditions
from airflow_maxcompute.server.conditions.latencies import Latency, latency_of
from airflow_maxcompute.server.conditions.limits import Quota, QuotaKind
from airflow_maxcompute.sql.flags import WHEN_CHECK
from airflow_maxcompute.tunnel import Target
from tests.server.clients import read_counts, send_signed

pytestmark = pytest.mark.slow

HOUR = 3600
MILD = ServiceConditions(seed=1, latency_scale=0, reset_rate=0)
INSERT = "INSERT INTO plain VALUES (1)"
KEYED = "CREATE TABLE keyed (n BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true')"


@pytest.fixture
def emulator():
    with Emulator() as emulator:
        run_job(emulator, Job("CREATE TABLE plain (n BIGINT)"))
        yield emulator


@pytest.fixture
def serve(emulator):
    with ExitStack() as servers:
        yield lambda **changes: servers.enter_context(
            Server(emulator, timezone=emulator.timezone, conditions=replace(MILD, **changes))
        )


def rows(emulator):
    return sorted(n for (n,) in run_job(emulator, Job("SELECT n FROM plain")).rows)


@pytest.mark.parametrize("latency", Latency)
def test_draws_have_the_recorded_least_median_and_most(latency):
    chance = Random(1)
    draws = [latency.draw(chance) * 1000 for _ in range(4000)]
    least, median, most = latency.value
    assert least <= min(draws) < max(draws) <= most
    assert (min(draws), statistics.median(draws), max(draws)) == pytest.approx(latency.value, rel=0.05)
    assert latency.median == median


def test_each_job_has_the_latency_of_its_kind(emulator):
    run_job(emulator, Job(KEYED))
    script = "SET odps.sql.submit.mode=script;"
    expected = {
        "SELECT 1": Latency.QUERY_OF_NO_TABLE,
        "SELECT table_exists('missing')": Latency.QUERY_OF_NO_TABLE,
        "WITH c AS (SELECT n FROM plain) SELECT * FROM c": Latency.QUERY,
        "SELECT * FROM information_schema.tasks": Latency.QUERY,
        "INSERT INTO plain SELECT n FROM keyed": Latency.PLAIN_WRITE,
        "CREATE TABLE copy AS SELECT n FROM plain": Latency.PLAIN_WRITE,
        "INSERT OVERWRITE TABLE keyed SELECT n FROM plain": Latency.KEYED_WRITE,
        "DELETE FROM local.keyed WHERE n = 1": Latency.KEYED_WRITE,
        "DROP TABLE plain": Latency.DDL,
        "DESC plain": Latency.DDL,
        "CREATE TASK t SCHEDULE='10 seconds' AS INSERT INTO keyed VALUES (1)": Latency.DDL,
        "INSERT INTO keyed SELECT n FROM missing": Latency.COMPILE_FAILURE,
        "SELECT 'open": Latency.COMPILE_FAILURE,
        f"{script} CREATE TABLE new (n BIGINT); INSERT INTO new VALUES (1)": Latency.PLAIN_WRITE,
        f"{script} {INSERT}; INSERT INTO keyed VALUES (1)": Latency.KEYED_WRITE,
    }
    found = emulator.tunnel.direct.run(
        lambda context: {sql: latency_of(plan_job(Job(sql)), context) for sql in expected}
    )
    assert found == expected


def test_a_job_takes_at_least_its_latency(serve, emulator):
    instance_id = RemoteBackend(serve(latency_scale=0.1).address).submit(Job(INSERT))
    instance = wait_for(emulator, instance_id)
    assert (instance.ended - instance.created).total_seconds() >= 0.1054
    times = (
        f"SELECT start_time, end_time FROM information_schema.tasks_history WHERE inst_id = '{instance_id}'"
    )
    [(started, ended)] = run_job(emulator, Job(times)).rows
    assert (ended - started).total_seconds() >= 0.1
    assert rows(emulator) == [1]


def test_a_write_has_no_effect_while_it_runs_and_a_stop_cancels_it(serve, emulator):
    backend = RemoteBackend(serve(latency_scale=HOUR).address)
    instance_id = backend.submit(Job(INSERT, key="k"))
    assert backend.submit(Job(INSERT, key="k")) == instance_id
    assert (backend.poll(instance_id).outcome, rows(emulator)) == (Outcome.RUNNING, [])
    backend.stop(instance_id)
    assert (backend.poll(instance_id, wait=20).outcome, rows(emulator)) == (Outcome.CANCELLED, [])


def test_jobs_wait_without_a_thread_or_a_slot(emulator):
    before = threading.active_count()
    waiting = [emulator.submit(DelayedJob(INSERT, seconds=HOUR)) for _ in range(200)]
    assert threading.active_count() <= before + 1
    wait_for(emulator, emulator.submit(DelayedJob("INSERT INTO plain VALUES (2)", seconds=0.01)))
    assert rows(emulator) == [2]
    assert {emulator.poll(each).outcome for each in waiting} == {Outcome.RUNNING}


def test_a_waiting_job_and_its_key_outlast_the_emulator(tmp_path):
    job = DelayedJob("CREATE TABLE t (n BIGINT)", key="k", seconds=HOUR)
    with Emulator(tmp_path) as first:
        instance_id = first.submit(job)
    with Emulator(tmp_path) as second:
        assert second.submit(job) == instance_id
        assert second.poll(instance_id).outcome is Outcome.CANCELLED


def test_only_so_many_jobs_may_be_in_flight(serve, emulator):
    server = serve(latency_scale=HOUR, concurrent_jobs=2)
    backend = RemoteBackend(server.address, patience=0)
    first, _ = backend.submit(Job(INSERT)), backend.submit(Job(INSERT))
    with pytest.raises(ThrottledError, match="flow control"):
        backend.submit(Job(INSERT))
    backend.stop(first)
    emulator.poll(first, wait=20)
    backend.submit(Job(INSERT))
    assert server.counts.read().items() >= {"jobs": 3, "refusals": 1}.items()


def test_a_project_gets_200_instance_download_sessions(serve, emulator):
    server = serve()
    instance_id = wait_for(emulator, emulator.submit(Job("SELECT 1"))).id
    stranger = replace(server.address, secret="wrong")
    replies = [
        send_signed(address, "POST", f"/instances/{instance_id}?downloads", tunnel=True)
        for address in [stranger, *[server.address] * 201]
    ]
    assert [reply.status_code for reply in replies] == [403, *[200] * 200, 429]
    # The status and the code of this quota's refusal are guesses.
    assert replies[-1].json()["Code"] == FlowExceeded.__name__
    assert server.counts.read().items() >= {"download_sessions": 200, "refusals": 1}.items()


@pytest.mark.parametrize("kind", sorted({*QuotaKind} - {QuotaKind.INSTANCE_DOWNLOAD_SESSION}, key=str))
def test_each_table_has_its_own_quotas(serve, emulator, kind):
    run_job(emulator, Job("CREATE TABLE other (n BIGINT)"))
    tunnel = RemoteBackend(serve(tunnel_quotas={kind: Quota(1, HOUR)}).address, patience=0).tunnel

    def load_and_read(table):
        tunnel.open_upload(Target(table)).load([pa.record_batch({"n": [1]})])
        tunnel.open_download(Target(table))

    load_and_read("plain")
    load_and_read("other")
    with pytest.raises(ThrottledError):
        load_and_read("plain")


def test_a_quota_comes_back(serve):
    server = serve(tunnel_quotas={QuotaKind.TABLE_DOWNLOAD_SESSION: Quota(1, 0.2)})
    tunnel = RemoteBackend(server.address).tunnel
    assert [tunnel.open_download(Target("plain")).row_count for _ in range(2)] == [0, 0]


def test_connections_are_reset_both_before_and_after_a_request_is_acted_on(serve, caplog):
    server = serve(reset_rate=1)
    for _ in range(20):
        with pytest.raises(requests.ConnectionError, match="ConnectionResetError"):
            send_signed(server.address, "GET", "")
    counts = read_counts(server.address)
    assert 0 < counts["requests"] < counts["resets"] == 20
    assert not caplog.records


@pytest.mark.parametrize("path", ["/health", "/api/logview/host", "/api/catalogapi"])
def test_what_is_no_part_of_a_project_is_never_reset(serve, path):
    assert requests.get(serve(reset_rate=1).address.endpoint.removesuffix("/api") + path).ok


def test_the_tunnel_carries_each_row_once_through_resets(serve, emulator):
    server = serve(reset_rate=0.2)
    tunnel = RemoteBackend(server.address).tunnel
    for number in range(12):
        tunnel.open_upload(Target("plain")).load([pa.record_batch({"n": [number]})])
    read = pa.Table.from_batches(tunnel.open_download(Target("plain")).batches(range(12)))
    assert sorted(read["n"].to_pylist()) == rows(emulator) == [*range(12)]
    assert server.counts.read()["resets"] > 5


def test_a_logview_link_comes_through_resets(serve, emulator):
    server = serve(reset_rate=0.1)
    backend, instance_id = RemoteBackend(server.address), emulator.submit(Job("SELECT 1"))
    assert all(backend.logview(instance_id) for _ in range(10))
    assert server.counts.read()["resets"]


def test_the_bare_server_counts_too_for_those_who_have_its_keys(emulator):
    with Server(emulator, timezone=emulator.timezone) as server:
        backend = RemoteBackend(server.address)
        for job in (Job(INSERT, key="k"), Job(INSERT, key="k"), Job("SELECT true", {WHEN_CHECK: "true"})):
            backend.submit(job)
        expected = {"jobs": 2, "check_jobs": 1, "download_sessions": 0, "refusals": 0, "resets": 0}
        assert read_counts(server.address).items() >= expected.items()
        assert not requests.get(server.address.endpoint.removesuffix("/api") + "/counts").ok
