import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import duckdb
import pytest

from airflow_maxcompute.backend import InstanceNotFoundError, Job, Outcome, run_job, wait_for
from airflow_maxcompute.engine import Emulator, arrow_rows
from airflow_maxcompute.engine.jobs.threads import MAX_IDLE, JobThreads
from airflow_maxcompute.engine.store.database import Database
from airflow_maxcompute.errors import Location, OperationalError, ProgrammingError

DIGITS = "VALUES " + ", ".join(f"({n}L)" for n in range(100))
ENDLESS = f"WITH d AS (SELECT * FROM {DIGITS} t(n)) SELECT /*+ MAPJOIN(a) */ sum(floor(a.n * rand())) AS n "
ENDLESS += "FROM d a, d b, d c, d e, d f, d g"


def rows(emulator, sql):
    return list(run_job(emulator, Job(sql)).rows)


def start_endless_insert(emulator, table):
    instance_id = emulator.submit(Job(f"INSERT INTO {table} {ENDLESS}"))
    assert emulator.poll(instance_id, wait=0.2).outcome is Outcome.RUNNING
    return instance_id


def test_set_overrides_hints_and_unknown_flags_pass(db):
    job = Job(
        "SET odps.sql.timezone=UTC; SET odps.stage.mapper.mem=1; SELECT 1;;",
        {"odps.sql.timezone": "Asia/Tokyo"},
    )
    instance_id = db.emulator.submit(job)
    assert wait_for(db.emulator, instance_id).ended == db.now
    assert db.emulator.result(instance_id).timezone == "UTC"
    assert db.emulator.job(instance_id) == job
    assert run_job(db.emulator, Job("SET a=b")) is None


def test_a_job_holds_one_statement(db):
    instance = db.emulator.poll(db.emulator.submit(Job("CREATE TABLE t (a INT);\n  SELECT 2")), wait=60)
    assert (instance.outcome, instance.error.location) == (Outcome.FAILED, Location(2, 3))
    assert db.value("table_exists('t')") is False


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SHOW TASKS", "no scheduler is attached"),
        ("SELECT '\ud800'", "not valid Unicode"),
        ("SELECT 1 -- " + "x" * 2**21, "limit is 2 MB"),
        ("COPY t TO '/tmp/t.csv'", "Parse exception"),
    ],
    ids=["task", "surrogate", "size", "duckdb"],
)
def test_refused_jobs(db, sql, words):
    with pytest.raises(ProgrammingError, match=words):
        run_job(db.emulator, Job(sql))


def test_duckdb_itself_is_locked_down(tmp_path):
    database = Database(None)
    for sql in (f"COPY objects TO '{tmp_path}/x'", "FROM glob('*')", "SET enable_external_access=true"):
        with pytest.raises(duckdb.Error), database.cursor() as cursor:
            cursor.execute(sql)
    database.close()


def test_rows_slice_like_a_list(calc):
    lazy = calc.run(
        f"SELECT /*+ MAPJOIN(a) */ a.n * 100 + b.n FROM {DIGITS} a(n), {DIGITS} b(n) ORDER BY 1 LIMIT 9999"
    ).rows
    expected = [(n,) for n in range(9999)]
    assert (list(lazy), lazy[-1]) == (expected, expected[-1])
    for part in (slice(4000, 4200), slice(9990, 20000), slice(5, 2), slice(9, None, -3)):
        assert list(lazy[part]) == expected[part]
    with pytest.raises(IndexError):
        lazy[9999]


def test_a_dropped_result_is_an_error(db, monkeypatch):
    monkeypatch.setattr(db.emulator, "_results", arrow_rows.ResultStore(max_bytes=1))
    first = db.emulator.submit(Job("SELECT 1"))
    wait_for(db.emulator, first)
    assert db.value("2") == 2
    with pytest.raises(OperationalError, match="no longer kept"):
        db.emulator.result(first)


def test_a_long_write_holds_up_only_writers_of_its_table(db):
    db.run("CREATE TABLE t (n BIGINT); CREATE TABLE other (n BIGINT)")
    endless = start_endless_insert(db.emulator, "t")
    waiting, abandoned = (db.emulator.submit(Job(f"INSERT INTO t VALUES ({n})")) for n in (1, 2))
    assert db.rows("INSERT INTO other VALUES (1); SELECT * FROM t") == []
    assert not db.emulator.poll(waiting).terminated
    for instance_id in (abandoned, endless):
        db.emulator.stop(instance_id)
        assert db.emulator.poll(instance_id, wait=60).outcome is Outcome.CANCELLED
    wait_for(db.emulator, waiting)
    db.emulator.stop(waiting)
    assert db.emulator.poll(waiting).outcome is Outcome.SUCCESS
    assert db.rows("SELECT * FROM t") == [(1,)]


def test_racing_consumers_take_each_row_once(db):
    db.run("""
        CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM s ON TABLE src STRMPROPERTIES ('read_mode'='append');
        CREATE TABLE sink0 (id BIGINT); CREATE TABLE sink1 (id BIGINT);
    """)

    def produce_and_consume(n):
        db.run(f"INSERT INTO src VALUES ({n}); INSERT INTO sink{n % 2} SELECT id FROM s")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(produce_and_consume, range(24)))
    assert db.rows("SELECT id FROM sink0 UNION ALL SELECT id FROM sink1") == [(n,) for n in range(24)]


def test_a_key_runs_once_even_when_sent_at_once(db):
    db.run("CREATE TABLE t (n BIGINT)")
    with ThreadPoolExecutor(4) as pool:
        [instance_id] = set(pool.map(db.emulator.submit, [Job("INSERT INTO t VALUES (1)", key="k")] * 8))
    wait_for(db.emulator, instance_id)
    assert db.rows("SELECT * FROM t") == [(1,)]


def test_old_instances_are_forgotten(db):
    first = db.emulator.submit(Job("SELECT 1", key="k"))
    wait_for(db.emulator, first)
    db.now += timedelta(days=13)
    assert db.emulator.submit(Job("SELECT 1", key="k")) == first
    db.now += timedelta(days=2)
    assert db.emulator.submit(Job("SELECT 1", key="k")) != first
    with pytest.raises(InstanceNotFoundError):
        db.emulator.poll("unknown")


def test_a_home_keeps_data_keys_and_outcomes(tmp_path):
    insert = Job("INSERT INTO t VALUES (1)", key="k")
    with Emulator(tmp_path) as emulator:
        run_job(emulator, Job("CREATE TABLE t (n BIGINT)"))
        ids = [emulator.submit(job) for job in (insert, Job("SELECT 1"), Job("SELECT nothing"))]
        before = [emulator.poll(instance_id, wait=60) for instance_id in ids]
        endless = start_endless_insert(emulator, "t")
        with pytest.raises(OperationalError, match="already open"):
            Emulator(tmp_path)
    with pytest.raises(OperationalError, match="closed"):
        emulator.submit(insert)
    with Emulator(tmp_path) as emulator:
        assert emulator.submit(insert) == ids[0]
        assert (emulator.poll(ids[0]), emulator.job(ids[0]), emulator.result(ids[0])) == (
            before[0],
            insert,
            None,
        )
        assert str(emulator.poll(ids[2]).error) == str(before[2].error)
        assert emulator.poll(endless).outcome is Outcome.CANCELLED
        assert rows(emulator, "SELECT * FROM t") == [(1,)]
        with pytest.raises(OperationalError, match="no longer kept"):
            emulator.result(ids[1])


_DOOMED = """
import sys, time
from pathlib import Path
from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.engine import Emulator

emulator = Emulator(Path(sys.argv[1]))
run_job(emulator, Job("CREATE TABLE t (n BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES('transactional'='true')"))
run_job(emulator, Job("CREATE STREAM s ON TABLE t STRMPROPERTIES ('read_mode'='append')"))
run_job(emulator, Job("INSERT INTO t VALUES (1)", key="done"))
endless = emulator.submit(Job(f"INSERT INTO t SELECT n FROM s UNION ALL ({sys.argv[2]})", key="lost"))
print(emulator.poll(endless, wait=0.3).outcome, flush=True)
time.sleep(60)
"""


def test_after_a_kill_an_instance_has_both_its_effects_and_its_success_or_neither(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", _DOOMED, tmp_path, ENDLESS], stdout=subprocess.PIPE
    ) as process:
        last_seen = process.stdout.readline()
        process.kill()
    assert last_seen == b"Running\n"
    with Emulator(tmp_path) as emulator:
        done, lost = (emulator.poll(emulator.submit(Job("", key=key))) for key in ("done", "lost"))
        assert (done.outcome, lost.outcome) == (Outcome.SUCCESS, Outcome.FAILED)
        assert type(lost.error) is OperationalError
        assert rows(emulator, "SELECT n, stream_has_data('s') FROM t") == [(1, True)]


_LATE = """
import threading
from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.engine import Emulator

def work():
    with Emulator() as emulator:
        threading.main_thread().join()
        print(*run_job(emulator, Job("SELECT 1")).rows)

threading.Thread(target=work).start()
"""


@pytest.mark.slow
def test_a_thread_can_run_jobs_after_the_main_thread_has_ended():
    assert subprocess.check_output([sys.executable, "-c", _LATE], timeout=60) == b"(1,)\n"


def test_each_job_has_a_thread_at_once_and_few_of_those_stay():
    threads, used = JobThreads(), []
    all_started = threading.Barrier(MAX_IDLE + 5, timeout=10)
    for _ in range(all_started.parties - 1):
        threads.start(lambda: (used.append(threading.current_thread()), all_started.wait()))
    all_started.wait()
    deadline = time.monotonic() + 10
    while sum(thread.is_alive() for thread in used) > MAX_IDLE and time.monotonic() < deadline:
        time.sleep(0.01)
    assert sum(thread.is_alive() for thread in used) == MAX_IDLE
    threads.close()
    assert not any(thread.is_alive() for thread in used)
