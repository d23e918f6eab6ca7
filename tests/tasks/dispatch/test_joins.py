"""A join changes no result: dates are owed, failed and repaired as with an edge from each writer."""

import pytest

from airflow_maxcompute.tasks.loading.flows import order

PLACE = "PARTITION (ds = '${bizdate}', part = '%d')"
DATE = "FROM '20260301' TO '20260301'"


@pytest.fixture
def load(maxcompute, write_files, monkeypatch):
    """Load this many writers and readers of a log. From three on they have a join."""
    monkeypatch.setattr(order, "_EDGES_WORTH_A_JOIN", 0)
    maxcompute.advance(to="2026-03-01 12:00")
    for table in ("log", "counts"):
        maxcompute.sql(f"CREATE TABLE {table} (n BIGINT) PARTITIONED BY (ds STRING, part STRING)")
    maxcompute.sql("CREATE TABLE source0 AS SELECT 1L n; CREATE TABLE source1 AS SELECT 1L n")

    def load(count):
        files = {"f/flow.toml": 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"'}
        for n in range(count):
            files[f"f/w{n}.sql"] = f"INSERT OVERWRITE TABLE log {PLACE % n} SELECT n FROM source{min(n, 1)}"
            total = "SELECT sum(n) FROM log WHERE ds = '${bizdate}'"
            files[f"f/r{n}.sql"] = f"INSERT OVERWRITE TABLE counts {PLACE % n} {total}"
        maxcompute.load(write_files(files))
        assert ("f_log_ready" in {row[0] for row in maxcompute.sql("SHOW TASKS")}) == (count > 2)

    return load


def counted(maxcompute):
    return maxcompute.sql("SELECT n FROM counts WHERE ds = '20260301' AND part = '0'")


def test_a_failed_writer_holds_the_readers_until_each_is_repaired_by_itself(maxcompute, load):
    load(3)
    maxcompute.sql("ALTER TABLE source0 RENAME TO away")
    maxcompute.advance("1 day", may_fail="w0")
    assert counted(maxcompute) == []
    maxcompute.sql("ALTER TABLE away RENAME TO source0")
    for name in ("w0", "r0", "r1", "r2"):
        maxcompute.sql(f"BACKFILL TASK {name} {DATE} ONLY")
        maxcompute.advance("1 minute")
    assert counted(maxcompute) == [(3,)]
    assert [row["State"] for row in maxcompute.records("SHOW DATES FOR TASK f")] == ["SUCCEEDED"]


def test_a_date_from_before_the_join_is_made_up_and_backfilled_in_order(maxcompute, load):
    load(2)
    maxcompute.sql("ALTER TASK w0 SUSPEND")
    maxcompute.advance("1 day")
    load(3)
    maxcompute.sql("ALTER TASK w0 RESUME")
    maxcompute.advance("1 minute")
    assert counted(maxcompute) == [(2,)]
    maxcompute.sql(f"INSERT INTO source0 VALUES (10); BACKFILL TASK w0 {DATE}")
    maxcompute.advance("1 minute")
    assert counted(maxcompute) == [(12,)]
