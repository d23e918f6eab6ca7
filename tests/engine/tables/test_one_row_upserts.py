"""An upsert of one row is not staged, and must store what a staged one does."""

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.errors import DataError

DELTA = "TBLPROPERTIES ('transactional'='true')"
CELLS = {
    "DOUBLE": "0.1 + 0.2",
    "FLOAT": "CAST(1 / 3 AS FLOAT)",
    "DECIMAL(38, 18)": "12345678901234567890.123456789012345678BD",
    "STRING": r"concat('it\'s \\ ', chr(0), 'NULL 中')",
    "BINARY": "unhex('00ff5c27')",
    "DATE": "CAST('0001-01-01' AS DATE)",
    "DATETIME": "getdate()",
    "TIMESTAMP": "CAST('2024-02-29 01:02:03.123456789' AS TIMESTAMP)",
    "BOOLEAN": "1 > 2",
    "BIGINT": "nullif(1, 1)",
}


@pytest.mark.parametrize("cells", [CELLS, {"ARRAY<STRING>": "array('NULL', NULL, ' [,')"}])
def test_computed_cells_are_stored_exactly(db, cells):
    columns = ", ".join(f"c{n} {of}" for n, of in enumerate(cells))
    row = ", ".join(cells.values())
    db.run(f"""
        CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY, {columns}) {DELTA};
        INSERT INTO t SELECT 1, {row};
        INSERT INTO t SELECT id, {row} FROM VALUES (2) AS given(id)
    """)
    assert db.rows("SELECT count(*) FROM t") == [(2,)]
    assert db.rows("SELECT count(*) FROM (SELECT DISTINCT * EXCEPT (id) FROM t)") == [(1,)]


def test_the_rules_of_a_staged_write_hold(db):
    db.run(f"CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY, name STRING) {DELTA}")
    for rows in ("VALUES (NULL, 'a')", "SELECT nullif(1, 1), 'a'"):
        assert "not-null column id" in str(db.error(f"INSERT INTO t {rows}"))
    db.run("INSERT INTO t SELECT explode(map(1, 'a', 2, 'b')); INSERT INTO t SELECT 1 + 1, 'c'")
    db.run("SET odps.sql.cfile2.field.maxsize=1")
    assert "over 1 KB" in str(db.error(f"INSERT INTO t VALUES (1, '{'x' * 1025}')"))
    assert db.rows("SELECT * FROM t") == [(1, "a"), (2, "c")]


def test_a_variable_over_the_usual_limit_is_not_written(db):
    db.run(f"CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY, name STRING) {DELTA}")
    script = "@v := repeat('😀', 500000); @w := concat(@v, @v, @v, @v, @v); INSERT INTO t VALUES (1, @w);"
    with pytest.raises(DataError, match="over 8192 KB"):
        run_job(db.emulator, Job(script, {"odps.sql.submit.mode": "script"}))
    assert db.rows("SELECT id FROM t") == []
