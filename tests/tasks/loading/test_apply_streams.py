"""`apply` and streams whose past it cannot see. What a dropped table does to its stream is a guess."""

import re

import pytest

from airflow_maxcompute import connect
from airflow_maxcompute.cli.up.applier import Applier
from airflow_maxcompute.tasks.loading.folder import read_folder

pytestmark = pytest.mark.slow

TABLE = "CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');"
STREAM = "CREATE STREAM s ON TABLE t VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');"
TASK = "CREATE TASK copy SCHEDULE='1 minute' AS {};".format
CONSUME = "INSERT INTO facts SELECT id FROM s"
FILES = {"t.sql": TABLE + "CREATE TABLE facts (id BIGINT)", "s.sql": STREAM, "copy.sql": TASK(CONSUME)}


@pytest.fixture
def sql(home):
    def execute(text):
        with connect(home) as connection:
            cursor = connection.cursor().execute(text)
            return sorted(row[0] for row in cursor) if cursor.description else None

    return execute


@pytest.fixture
def apply(run, write_files):
    return lambda files, *options: run("apply", write_files(files), *options)


def offered(done):
    return re.findall(r"^ +((?:CREATE|ALTER) STREAM .*)", done.out, re.MULTILINE)


@pytest.mark.parametrize("remade", ["", TABLE], ids=["by apply", "by hand"])
def test_a_stream_that_outlived_its_table_is_reported_with_its_repair(apply, sql, remade):
    apply(FILES)
    sql(f"INSERT INTO t VALUES (1); {CONSUME}; DROP TABLE t; {remade}")
    for done in (apply(FILES, "--dry-run"), apply(FILES), apply(FILES)):
        assert (done.status, "cannot be read: stream s" in done.out) == (1, True)
    (repair,) = offered(done)
    assert sql(f"INSERT INTO t VALUES (2); {repair} {CONSUME}; SELECT id FROM facts") == [1, 2]
    assert apply(FILES).status == 0


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"copy.sql": ""},
        {"s.sql": STREAM.replace("VERSION AS OF 1", "")},
        {"copy.sql": "CREATE VIEW v AS SELECT id FROM s;" + TASK("INSERT INTO facts SELECT id FROM v")},
        {"copy.sql": TASK("SELECT id FROM s").replace(" AS", " TASKPROPERTIES ('output_table'='facts') AS")},
        {
            "copy.sql": "CREATE TABLE stage (id BIGINT);"
            + TASK("INSERT OVERWRITE TABLE stage SELECT id FROM s")
            + "CREATE TASK publish AFTER copy AS BEGIN INSERT INTO facts SELECT id FROM stage; "
            "TRUNCATE TABLE stage; END"
        },
    ],
)
def test_a_dropped_stream_is_not_made_again_until_someone_gives_its_offset(apply, sql, changes):
    files = FILES | changes
    assert apply(files).status == 0
    sql(f"INSERT INTO t VALUES (1); {CONSUME}; DROP STREAM s")
    for done in (apply(files, "--dry-run"), apply(files)):
        assert (done.status, "doubled or lost: stream s" in done.out, sql("SHOW STREAMS")) == (1, True, [])
    resume, _ = offered(done)
    assert sql(f"{resume} INSERT INTO t VALUES (2); {CONSUME}; SELECT id FROM facts") == [1, 2]
    assert apply(files).status == 0


def test_a_new_stream_gives_a_new_consumer_the_rows_of_an_old_table(apply, sql):
    sql(f"{TABLE} INSERT INTO t VALUES (1)")
    assert "Would create stream s" in apply(FILES, "--dry-run").out
    assert apply(FILES).status == 0
    assert sql(f"{CONSUME}; SELECT id FROM facts") == [1]


def test_a_new_stream_that_feeds_a_table_with_rows_is_offered_as_written(apply, sql):
    sql(f"{FILES['t.sql']}; INSERT INTO t VALUES (1); INSERT INTO facts VALUES (9)")
    _, as_written = offered(apply(FILES))
    assert sql(f"{as_written} {CONSUME}; SELECT id FROM facts") == [1, 9]


@pytest.mark.parametrize(("rows", "version"), [("", 1), ("INSERT INTO t VALUES (1)", 2)])
def test_a_stream_that_starts_at_the_present_version_is_created(apply, sql, rows, version):
    sql(f"{FILES['t.sql']}; INSERT INTO facts VALUES (9); {rows}")
    assert "Created stream s" in apply(FILES | {"s.sql": STREAM.replace("OF 1", f"OF {version}")}).out


@pytest.mark.parametrize(
    ("damage", "edited", "verdict"),
    [
        ("DROP TABLE t", "t.sql", "BROKEN"),
        (f"DROP TABLE t; {TABLE}", "copy.sql", "BROKEN"),
        ("DROP STREAM s", "copy.sql", "WITHHELD"),
        ("SELECT 1", "copy.sql", None),
    ],
)
def test_up_notices_whichever_file_is_saved(write_files, cursor, damage, edited, verdict):
    folder, applier = read_folder(path := write_files(FILES)), Applier()

    def apply():
        findings = applier.apply(cursor.connection, folder.declarations, {str(path / edited)}, folder.tasks)
        return {str(finding.declaration): finding.verdict.name for finding in findings}.get("stream s")

    assert apply() == "CREATED"
    cursor.execute(f"INSERT INTO t VALUES (1); {CONSUME}; {damage}")
    assert apply() == verdict


def test_a_table_that_two_files_declare_is_created_once(apply):
    _, out, _ = apply({"a.sql": TABLE, "b.sql": TABLE})
    assert [line.split()[0] for line in out.splitlines()] == ["Created", "Unchanged"]
