from datetime import datetime

import pytest

from airflow_maxcompute.backend import Job, run_job, wait_for
from airflow_maxcompute.errors import DatabaseError, ProgrammingError
from airflow_maxcompute.remote import download
from airflow_maxcompute.remote.backend import RemoteBackend
from tests.faults import Reply

QUERIES = [
    "SELECT 1Y, -2S, 3, -9223372036854775807L, CAST(0.1 AS FLOAT), 1e300, true, false",
    r"SELECT '', '\\N', '中\001\r\n', CAST('ab' AS VARCHAR(5)), CAST('ab' AS CHAR(3)), CAST('é' AS BINARY)",
    "SELECT 1.50BD, CAST(0 AS DECIMAL), CAST('-99999999999999999999.999999999999999999' AS DECIMAL(38,18))",
    "SELECT DATE '0001-01-01', DATE '1899-12-31', DATE '9999-12-31'",
    "SELECT DATETIME '0001-01-01 00:00:00', DATETIME '1899-12-31 23:59:59', DATETIME '9999-12-31 23:59:59'",
    "SELECT TIMESTAMP '1969-12-31 23:59:59.999999', TIMESTAMP_NTZ '1890-01-01 01:02:03.000004'",
    "SELECT TIMESTAMP '2024-01-01 00:00:00.123456789'",
    "SELECT CAST(NULL AS BIGINT), CAST(NULL AS STRING), CAST(NULL AS TIMESTAMP), CAST(NULL AS ARRAY<INT>)",
    "SELECT ARRAY(ARRAY(1, NULL), NULL), MAP('a', DATETIME '2024-01-01 00:00:00', 'b', NULL)",
    "SELECT NAMED_STRUCT('price', 1.5BD, 'tags', ARRAY('x'), 'at', CAST(NULL AS DATE))",
    "SELECT n FROM (SELECT 1 AS n) t WHERE n = 2",
    "SELECT NULL, ARRAY()",
]
TEN = Job(f"SELECT n FROM VALUES {', '.join(f'({n})' for n in range(10))} t(n) ORDER BY n LIMIT 10")
TEN_ROWS = [(n,) for n in range(10)]


def count(proxy, kind):
    return sum(call.kind == kind for call in proxy.calls)


@pytest.mark.parametrize("sql", QUERIES)
def test_a_result_equals_the_emulators_in_any_host_zone(remote, emulator, set_host_zone, sql):
    set_host_zone("America/St_Johns")
    local, wired = run_job(emulator, Job(sql)), run_job(remote, Job(sql))
    assert (list(wired.columns), wired.timezone) == (list(local.columns), local.timezone)
    assert repr(list(wired.rows)) == repr(list(local.rows))


@pytest.mark.parametrize("reattached", [False, True])
def test_times_are_naive_in_the_jobs_zone(remote, proxy, reattached):
    job = Job("SET odps.sql.timezone=America/New_York; SELECT DATETIME '2024-07-01 12:00:00'")
    instance_id = wait_for(remote, remote.submit(job)).id
    result = (RemoteBackend(proxy.address) if reattached else remote).result(instance_id)
    assert (list(result.rows), result.timezone) == ([(datetime(2024, 7, 1, 12),)], "America/New_York")


def test_a_project_that_may_not_be_described_is_read_in_the_default_zone(remote, proxy):
    proxy.refuse("/api/projects/local", 403, "NoPermission")
    assert run_job(remote, TEN).timezone == "Asia/Shanghai"


def test_a_later_query_takes_six_requests(remote, proxy):
    list(run_job(remote, TEN).rows)
    proxy.calls.clear()
    list(run_job(remote, TEN).rows)
    kinds = ["submit", "status", "taskstatus", "result", "downloads", "data"]
    assert [call.kind for call in proxy.calls] == kinds


def test_rows_load_lazily_by_page(remote, proxy, monkeypatch):
    monkeypatch.setattr(download, "PAGE_ROWS", 4)
    rows = run_job(remote, TEN).rows
    assert (len(rows), count(proxy, "data")) == (10, 0)
    assert (list(rows), count(proxy, "data")) == (TEN_ROWS, 3)
    assert (rows[-1], rows[3:6], rows[::-3], rows[20:]) == ((9,), TEN_ROWS[3:6], TEN_ROWS[::-3], [])
    with pytest.raises(IndexError):
        rows[10]


def test_a_page_of_wide_rows_ends_early(remote, proxy, monkeypatch):
    monkeypatch.setattr(download, "PAGE_BYTES", 30)
    assert list(run_job(remote, TEN).rows) == TEN_ROWS
    assert count(proxy, "data") > 1


@pytest.mark.parametrize(
    "damage", [lambda body: body[:25], lambda body: b"", lambda body: body[:1] + b"\x7e" + body[2:]]
)
def test_damaged_rows_are_read_again(remote, proxy, damage):
    proxy.inject("data", lambda _: None)
    proxy.inject("data", lambda call: Reply(200, {}, damage(proxy.forward(call).body)))
    assert list(run_job(remote, TEN).rows) == TEN_ROWS
    assert count(proxy, "data") == 3


def test_a_protected_project_gives_short_results(remote, proxy):
    proxy.refuse("downloads", 403, "NoPermission")
    assert list(run_job(remote, TEN).rows) == TEN_ROWS


def test_a_protected_project_never_truncates_silently(remote, proxy):
    limit = "<Property><Name>READ_TABLE_MAX_ROW</Name><Value>10</Value></Property>"
    project = f"<Project><Properties>{limit}</Properties></Project>"
    proxy.inject("/api/projects/local", lambda _: Reply(200, {}, project.encode()))
    proxy.refuse("downloads", 403, "NoPermission")
    with pytest.raises(DatabaseError, match="only the first 10 rows"):
        run_job(remote, TEN)


@pytest.mark.parametrize("sql", ["SELECT * FROM missing", "INSERT INTO missing SELECT 1"])
def test_the_result_of_a_failed_instance_is_its_error(remote, sql):
    instance = remote.poll(remote.submit(Job(sql)), wait=10)
    with pytest.raises(ProgrammingError, match="Table not found"):
        remote.result(instance.id)
