"""Loading, inserting and the plugin itself."""

import re
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from airflow_maxcompute import Error
from airflow_maxcompute.testing.rehearsal import RehearsalWarning

NEWCOMERS_TESTS = """
import sys

def loaded():
    return {"airflow", "duckdb", "odps", "pyarrow", "sqlglot"} & set(sys.modules)

def test_the_plugin_is_light():
    assert loaded() == set()

def test_a_folder(maxcompute):
    maxcompute.load("tasks")
    maxcompute.advance("1 minute")
    assert maxcompute.sql("SELECT n FROM t") == [(1,)]
    assert loaded().isdisjoint({"airflow", "odps"})

def test_a_failure(maxcompute):
    maxcompute.load("tasks")
    maxcompute.sql("DROP TABLE t")
    maxcompute.advance("1 minute")
"""


def test_an_installed_plugin_needs_no_setup_and_no_airflow(write_files):
    root = write_files(
        {
            "pytest.ini": "[pytest]\nmaxcompute_project = shop",
            "tasks/t.sql": """CREATE TABLE t (n INT);
                CREATE TASK t SCHEDULE='1 minute' AS INSERT INTO shop.t SELECT 1""",
            "tests/test_it.py": NEWCOMERS_TESTS,
        },
        "newcomer",
    )
    output = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=root / "tests", capture_output=True, text=True
    )
    assert "1 failed, 2 passed" in output.stdout
    assert re.search(r"E +tasks/t.sql:2:\d+: ODPS-0130131", output.stdout)
    assert "rehearsal.py" not in output.stdout


def test_the_demo_counts_every_order(maxcompute):
    maxcompute.load("dags/tasks")
    maxcompute.advance("1 minute")
    assert maxcompute.sql("SELECT sum(orders) FROM revenue") == [(15,)]


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("CREATE TASK t SCHEDULE='ten seconds' AS SELECT 1", r"tasks.sql:2:\d+: error: 'ten seconds'"),
        ("CREATE VIEW v AS\nSELECT x FROM log", r"view v cannot be created: .*tasks.sql:3:8"),
    ],
)
def test_a_bad_file_fails_the_test(load, sql, fault):
    with pytest.raises(AssertionError, match=fault):
        load(sql)


def test_folders_that_are_missing_empty_or_at_odds(maxcompute, write_files):
    with pytest.raises(AssertionError, match="not a folder"):
        maxcompute.load("no/such/folder")
    with pytest.warns(RehearsalWarning, match="no .sql file"):
        maxcompute.load(write_files({}, "empty"))
    files = {"t.sql": "CREATE TABLE t (n INT); CREATE TASK t SCHEDULE='hourly' AS SELECT 1"}
    for _ in range(2):
        maxcompute.load(write_files(files, "first"))
    with pytest.raises(AssertionError, match=r"second/t.sql.*already defined at .*first/t.sql"):
        maxcompute.load(write_files(files, "second"))


def test_the_clock_starts_fixed_and_goes_back_only_at_first(maxcompute):
    assert maxcompute.now == datetime(2026, 1, 1)
    maxcompute.advance(to=datetime(2020, 1, 1, tzinfo=UTC))
    assert maxcompute.sql("SELECT getdate()") == [(datetime(2020, 1, 1, 8),)]
    with pytest.raises(ValueError, match="cannot go back"):
        maxcompute.advance(to="2019-01-01")
    with pytest.raises(ValueError, match="such as '90 seconds'"):
        maxcompute.advance("a while")
    with pytest.raises(ValueError, match="no task typo"):
        maxcompute.advance("1 day", may_fail="typo")


def test_a_task_reads_another_project_through_stand_ins(maxcompute, load):
    maxcompute.sql("CREATE TABLE ods.visits (pages STRING) PARTITIONED BY (ds STRING, hh BIGINT)")
    maxcompute.sql("ADD PY title.py -f")
    maxcompute.udtf("each_page", str.split, returns="STRING")
    maxcompute.udf("title", lambda page: page.title(), returns="STRING")
    maxcompute.udaf("joined", lambda pages: "+".join(sorted(pages)), returns="STRING")
    load("""
        CREATE TASK t SCHEDULE='hourly' AS BEGIN
          CREATE FUNCTION title AS 'title.Title' USING 'title.py';
          INSERT INTO log SELECT joined(title(page)), getdate()
          FROM ods.visits LATERAL VIEW each_page(pages) p AS page WHERE ds = max_pt('ods.visits');
        END;
    """)
    maxcompute.insert("ods.visits", [("old", "1", 0), {"DS": 2, "hh": 0, "pages": "home cart"}])
    maxcompute.advance("1 hour")
    assert maxcompute.sql("SELECT name FROM log") == [("Cart+Home",)]


@pytest.mark.parametrize(
    ("column", "given", "stored"),
    [
        ("STRING", text := "'); DROP TABLE t; -- \\ ${bizdate} ? %s\n杭州", text),
        ("TINYINT", -3, -3),
        ("BIGINT", float("nan"), Error),
        ("BIGINT", 1.5, Error),
        ("BIGINT", "many", Error),
        ("TINYINT", 300, Error),
        ("VARCHAR(2)", "long", Error),
        ("STRING", object(), Error),
        ("DECIMAL(9,2)", 19.99, Decimal("19.99")),
        ("DATE", "2026-03-01", date(2026, 3, 1)),
        ("DATETIME", "2026-03-01 08:00", datetime(2026, 3, 1, 8)),
        ("DATETIME", datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 1, 8)),
        ("ARRAY<DOUBLE>", [], []),
        ("MAP<STRING,ARRAY<BIGINT>>", {"a": [1, None], "b": None}, {"a": [1, None], "b": None}),
        ("STRUCT<`from`:STRING,n:INT>", {"n": 1}, {"from": None, "n": 1}),
        ("STRUCT<`from`:STRING,n:INT>", None, None),
        ("JSON", {"a": [1]}, '{"a":[1]}'),
    ],
)
def test_values_stay_values(maxcompute, column, given, stored):
    maxcompute.sql(f"CREATE TABLE t (c {column}, other INT DEFAULT 7)")
    if stored is Error:
        with pytest.raises(Error, match="cannot insert into t: "):
            maxcompute.insert("t", [{"c": given}])
    else:
        maxcompute.insert("t", [{"c": given}])
        assert maxcompute.sql("SELECT * FROM t") == [(stored, 7)]


def test_a_row_of_the_wrong_shape_is_named_and_nothing_is_inserted(maxcompute):
    maxcompute.sql("CREATE TABLE t (city STRING) PARTITIONED BY (ds STRING)")
    for row, fault in [
        ({"citi": "x"}, "did you mean city"),
        ({"city": "x"}, "partition column ds needs a value"),
        (("x",), r"each of \(city, ds\)"),
        ("xy", "not a dict or a tuple"),
    ]:
        with pytest.raises(Error, match=f"row 2: .*{fault}"):
            maxcompute.insert("t", [("x", "1"), row])
    maxcompute.insert("t", [])
    assert maxcompute.sql("SHOW PARTITIONS t") == []


def test_a_stand_in_answers_for_the_function_of_another_project(maxcompute):
    maxcompute.udf("twice", lambda n: n * 2, returns="BIGINT")
    sql = "SELECT shared:twice(2), CAST(NULL AS STRUCT<a:DECIMAL(4,1)>)"
    assert maxcompute.sql(sql) == [(4, None)]


def test_loading_again_replaces_a_view_and_reports_a_broken_edit(maxcompute, write_files):
    def load(column):
        view = f"CREATE TABLE t (a BIGINT);\nCREATE OR REPLACE VIEW v AS SELECT {column} AS a"
        maxcompute.load(write_files({"a.sql": view}))

    load(1)
    load(2)
    assert maxcompute.sql("SELECT a FROM v") == [(2,)]
    with pytest.raises(AssertionError, match=r"view v cannot be created: .*a\.sql:2:"):
        load("nope")


def test_a_stream_is_not_made_again_though_its_first_load_failed(maxcompute, write_files):
    stream = """
        CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional' = 'true');
        CREATE STREAM s ON TABLE t VERSION AS OF 1 STRMPROPERTIES ('read_mode' = 'append');
    """
    with pytest.raises(AssertionError, match="view v cannot be created"):
        maxcompute.load(write_files({"a.sql": stream + "CREATE VIEW v AS SELECT nope FROM s"}))
    maxcompute.sql("INSERT INTO t VALUES (1); DROP STREAM s")
    with pytest.raises(AssertionError, match="stream s was dropped"):
        maxcompute.load(write_files({"a.sql": stream}))
