# ruff: noqa: F401, F811 - the fixtures are imported
from datetime import datetime
from decimal import Decimal

import pytest

from airflow_maxcompute.migration.pull import samples
from tests.migration.pull_project import DAILY, emulator, production, rehearse


@pytest.fixture
def folder(write_files):
    return write_files({"flow.toml": DAILY, "f.sql": "INSERT INTO target SELECT 1 FROM t"})


@pytest.mark.slow
def test_the_newest_partitions_with_rows_are_sampled_only_on_request(production, folder, rehearse):
    production.run("""CREATE TABLE target AS SELECT 1L AS n;
        CREATE TABLE t (n BIGINT) PARTITIONED BY (day BIGINT, city STRING);
        INSERT INTO t PARTITION (day, city) SELECT n, day, city
            FROM VALUES (1), (2), (3) a(n) LATERAL VIEW explode(array(8, 9, 10, 11)) b AS day
            LATERAL VIEW explode(array('hz', 'a.b c')) c AS city;
        ALTER TABLE t ADD PARTITION (day=12, city='x')""")
    production.pull(folder)
    assert not (folder / "pulled.rows").exists()
    assert production.pull(folder, rows=12).failures == []
    query = rehearse(folder)
    found = query("SELECT day, city, count(*) FROM t WHERE day > 0 GROUP BY day, city")
    assert sorted(found) == [(day, city, 2) for day in (9, 10, 11) for city in ("a.b c", "hz")]
    assert query("SELECT * FROM target") == []
    assert "*" in (folder / "pulled.rows" / ".gitignore").read_text().split()
    assert production.proxy.submissions == []


def test_values_arrive_as_they_are_and_only_in_a_new_table(production, folder, rehearse):
    production.run("""SETPROJECT odps.sql.timezone=America/Lima; CREATE TABLE target (n BIGINT);
        CREATE TABLE t AS SELECT DATETIME'2026-03-01 02:00:00' AS at, 1.50BD AS d, array('a', NULL) AS a""")
    production.pull(folder, rows=5)
    query = rehearse(folder)
    assert query("SELECT * FROM t") == [(datetime(2026, 3, 1, 2), Decimal("1.5"), ["a", None])]
    query("TRUNCATE TABLE t")
    assert rehearse(folder)("SELECT * FROM t") == []


@pytest.mark.slow
def test_wide_rows_stop_at_the_limit_in_bytes(production, folder, rehearse, monkeypatch):
    monkeypatch.setattr(samples, "MAX_TABLE_BYTES", 50_000)
    production.run(
        "CREATE TABLE t AS SELECT repeat('x', 1000) AS s FROM (SELECT explode(sequence(1, 500))) a"
    )
    assert any("what fits" in line for line in production.pull(folder, rows=500).done)
    assert 25 <= rehearse(folder)("SELECT count(*) FROM t")[0][0] <= 50


@pytest.mark.slow
def test_a_refused_download_keeps_the_earlier_sample(production, folder, rehearse):
    production.run("CREATE TABLE target (n BIGINT); CREATE TABLE t AS SELECT 1L AS n")
    production.pull(folder, rows=5)
    production.proxy.refuse("downloads", 403, "NoPermission", "no Download")
    assert production.pull(folder, rows=5).failures == ["Could not sample shop.t: no Download"]
    assert rehearse(folder)("SELECT * FROM t") == [(1,)]


@pytest.mark.slow
def test_rows_that_no_longer_fit_fail_the_table_until_that_is_mended(production, folder, rehearse):
    production.run("CREATE TABLE target (m BIGINT); CREATE TABLE t AS SELECT 1L AS n")
    production.pull(folder, rows=5)
    text = (file := folder / "pulled.ddl").read_text()
    file.write_text(text.replace("`n`", "`renamed`"))
    [failure] = rehearse(folder).failures
    assert "has the columns n, and the table has renamed; pull them again" in failure
    file.write_text(text)
    assert rehearse(folder)("SELECT * FROM t") == [(1,)]
