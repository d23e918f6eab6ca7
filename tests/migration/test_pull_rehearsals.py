# ruff: noqa: F401, F811 - the fixtures are imported
from datetime import datetime

import pytest

from tests.migration.pull_project import DAILY, emulator, production

COPY = "INSERT OVERWRITE TABLE shop.report SELECT sum(n), from_unixtime(0) FROM orders"


@pytest.fixture
def folder(production, write_files):
    production.run("""SETPROJECT odps.sql.allow.fullscan=true; SETPROJECT odps.sql.timezone=UTC;
        CREATE TABLE orders (n BIGINT) PARTITIONED BY (ds STRING);
        CREATE TABLE report (n BIGINT, epoch DATETIME);
        INSERT INTO orders PARTITION (ds='20260301') VALUES (5)""")
    folder = write_files({"daily/flow.toml": DAILY, "daily/copy.sql": COPY})
    production.pull(folder, rows=10)
    return folder


def test_check_compiles_against_the_pulled_tables_under_the_pulled_flags(folder, run):
    for checked in (folder, folder / "daily"):
        done = run("check", checked, "--strict", "--project", "shop")
        assert (done.status, "Not compiled" in done.out) == (0, False)
    file = folder / "pulled.ddl"
    file.write_text(file.read_text().replace("fullscan=true", "fullscan=false"))
    assert "does not compile" in run("check", folder).out
    file.write_text("DROP TABLE orders")
    done = run("check", folder)
    assert (done.status, "pulled.ddl:1:1: error: " in done.out) == (1, True)


def test_check_knows_from_the_flags_that_a_name_has_a_schema(write_files, run):
    pulled = """SETPROJECT odps.namespace.schema=true; CREATE SCHEMA IF NOT EXISTS sales;
        CREATE TABLE sales.t (n BIGINT)"""
    folder = write_files(
        {"flow.toml": DAILY, "a.sql": "INSERT OVERWRITE TABLE sales.t SELECT 1", "pulled.ddl": pulled}
    )
    done = run("check", folder, "--strict")
    assert (done.status, "Not compiled" in done.out) == (0, False)


@pytest.mark.parametrize(("pulled_rows", "total"), [(False, 1), (True, 6)])
def test_the_fixture_gets_the_rows_only_on_request(folder, maxcompute, pulled_rows, total):
    maxcompute.load(folder, at="2026-03-02 00:00", pulled_rows=pulled_rows)
    assert maxcompute.now == datetime(2026, 3, 2)
    maxcompute.insert("shop.orders", [(1, "20260302")])
    maxcompute.advance("1 day")
    assert maxcompute.sql("SELECT * FROM report") == [(total, datetime(1970, 1, 1))]


def test_asking_for_rows_that_were_never_sampled_fails(maxcompute, write_files):
    with pytest.raises(AssertionError, match="no sampled rows"):
        maxcompute.load(write_files({"t.sql": "CREATE TABLE t (n BIGINT)"}), pulled_rows=True)
