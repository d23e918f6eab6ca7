import subprocess
import sys

import pytest

import airflow_maxcompute
from airflow_maxcompute import InterfaceError, ProgrammingError, connect


def test_a_cursor_fetches_typed_rows_in_every_way(cursor):
    cursor.execute(
        "SELECT n, CAST(n AS STRING) AS s FROM VALUES (1), (2), (3), (4) AS t (n) ORDER BY n LIMIT 9"
    )
    assert [column[:2] for column in cursor.description] == [("n", "INT"), ("s", "STRING")]
    assert [column[1] for column in cursor.description] == [
        airflow_maxcompute.NUMBER,
        airflow_maxcompute.STRING,
    ]
    assert (cursor.rowcount, cursor.fetchone(), cursor.fetchmany(2)) == (4, (1, "1"), [(2, "2"), (3, "3")])
    assert (cursor.fetchall(), cursor.fetchone()) == ([(4, "4")], None)


def test_several_statements_run_in_order_and_the_last_gives_the_rows(cursor):
    cursor.execute(
        "CREATE TABLE t (n BIGINT); INSERT INTO t VALUES (1); SELECT n FROM t; SELECT n + 1 FROM t"
    )
    assert cursor.fetchall() == [(2,)]
    assert cursor.executemany("INSERT INTO t VALUES (?)", [[2], [3]]).description is None
    assert cursor.execute("SELECT sum(n) FROM t").fetchone() == (6,)


def test_an_error_is_placed_in_the_whole_text(cursor):
    with pytest.raises(ProgrammingError, match=r"ODPS-0130131:\[3,19\]"):
        cursor.execute("SELECT 1;\n\n    SELECT * FROM nope")


def test_set_lasts_for_one_connection_and_hints_for_one_call():
    def hour(cursor, **options):
        return cursor.execute("SELECT from_unixtime(0)", **options).fetchone()[0].hour

    with connect() as first, connect() as second:
        first.cursor().execute("SET odps.sql.timezone=UTC")
        assert (hour(first.cursor()), hour(second.cursor())) == (0, 8)
        assert hour(first.cursor(), hints={"odps.sql.timezone": "Asia/Tokyo"}) == 9
        assert hour(first.cursor()) == 0


def test_only_the_sets_before_a_failure_take_effect(cursor):
    with pytest.raises(ProgrammingError):
        cursor.execute("SET a.b=1; SELECT * FROM nope; SET a.b=2")
    assert cursor.connection.flags == {"a.b": "1"}


def test_a_home_keeps_its_data(tmp_path):
    with connect(tmp_path) as connection:
        connection.cursor().execute("CREATE TABLE t AS SELECT 1 AS n")
    with connect(str(tmp_path)) as connection:
        assert connection.cursor().execute("SELECT n FROM t").fetchall() == [(1,)]
    with pytest.raises(InterfaceError, match="closed"):
        connection.cursor().execute("SELECT 1")


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import airflow_maxcompute.provider_info", {"airflow", "duckdb", "odps", "sqlglot"}),
        ("import airflow_maxcompute as m; m.connect().cursor().execute('SELECT 1')", {"airflow", "odps"}),
        (
            "import airflow_maxcompute.scheduling.loader, airflow_maxcompute.sensors",
            {"duckdb", "odps", "sqlglot"},
        ),
    ],
)
def test_heavy_packages_load_only_where_they_are_needed(code, unwanted):
    program = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not unwanted & set(loaded.split())
