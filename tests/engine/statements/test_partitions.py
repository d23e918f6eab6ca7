from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.errors import NotSupportedError

ROWS = [(1, "a", 1), (2, "a", 2), (3, "b", 1)]


@pytest.fixture
def db(db):
    db.run("""
        SET odps.sql.allow.fullscan=true;
        CREATE TABLE t (id BIGINT) PARTITIONED BY (ds STRING, hh INT);
        INSERT INTO t PARTITION (ds, hh) VALUES (1, 'a', 1), (2, 'a', 2), (3, 'b', 1);
    """)
    return db


def partitions(db, table="t"):
    return [label for (label,) in db.ordered(f"SHOW PARTITIONS {table}")]


def test_storage_clauses_are_accepted_and_lifecycle_never_deletes(db):
    db.run("DROP TABLE t; CREATE TABLE t (a BIGINT) PARTITIONED BY (ds STRING) STORED AS ALIORC LIFECYCLE 7")
    assert [(row[0], row[5]) for row in db.ordered("DESC t")] == [("a", False), ("ds", True)]
    db.run("INSERT INTO t PARTITION (ds=20250314) VALUES (1)")
    db.now += timedelta(days=30)
    assert db.rows("SELECT * FROM t") == [(1, "20250314")]
    assert db.ordered("SHOW CREATE TABLE t")[0][0].endswith("LIFECYCLE 7")


def test_racing_inserts_into_a_new_partition_each_land_once(db):
    inserts = [f"INSERT INTO t PARTITION (ds='new{n // 2}', hh=0) VALUES ({n})" for n in range(10)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(db.run, inserts))
    assert db.rows("SELECT id FROM t WHERE hh = 0") == [(n,) for n in range(10)]
    assert partitions(db, "t PARTITION (hh=0)") == [f"ds=new{n}/hh=0" for n in range(5)]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("INSERT INTO t PARTITION (HH='02', ds='a') VALUES (9)", [*ROWS, (9, "a", 2)]),
        ("INSERT INTO t PARTITION (ds='c', hh) (hh, id) SELECT '5', 9", [*ROWS, (9, "c", 5)]),
        ("INSERT OVERWRITE TABLE t PARTITION (ds='a', hh=1) SELECT 9 WHERE false", ROWS[1:]),
        ("INSERT OVERWRITE TABLE t PARTITION (ds='a', hh) SELECT 9, 1", [*ROWS[1:], (9, "a", 1)]),
        ("INSERT OVERWRITE TABLE t PARTITION (ds, hh) SELECT * FROM t WHERE false", ROWS),
        ("INSERT OVERWRITE TABLE t PARTITION (ds, hh) SELECT id, 'a', hh FROM t WHERE false", ROWS),
        ("INSERT OVERWRITE TABLE t PARTITION (ds, hh) SELECT id, 'a' ds, '1' FROM t WHERE false", ROWS[1:]),
        ("INSERT OVERWRITE TABLE t PARTITION (ds='b', hh) SELECT id, 1 FROM t WHERE false", ROWS[:2]),
        ("INSERT OVERWRITE TABLE t PARTITION (ds, hh) (SELECT 9, ('a'), CAST(1 AS INT) LIMIT 0)", ROWS[1:]),
        ("INSERT INTO t PARTITION (ds, hh) SELECT 9, 007, -2", [*ROWS, (9, "7", -2)]),
        ("TRUNCATE TABLE t PARTITION (ds='a')", ROWS[2:]),
        ("ALTER TABLE t DROP PARTITION (ds < 'b', hh > 1), PARTITION (ds RLIKE '^b') PURGE", ROWS[:1]),
        ("ALTER TABLE t DROP IF EXISTS PARTITION (ds=1)", ROWS),
        (
            "ALTER TABLE t PARTITION (ds='b', hh=1) RENAME TO PARTITION (ds='c', hh=-1)",
            [*ROWS[:2], (3, "c", -1)],
        ),
        (
            "ALTER TABLE t MERGE PARTITION (hh=1) OVERWRITE PARTITION (ds='a', hh=2)",
            [(1, "a", 2), (3, "a", 2)],
        ),
        ("ALTER TABLE t MERGE IF EXISTS PARTITION (hh=7) OVERWRITE PARTITION (ds='a', hh=2)", ROWS),
    ],
)
def test_changes(db, sql, rows):
    assert db.rows(f"{sql}; SELECT * FROM t") == rows


def test_an_empty_partition_exists_but_is_not_the_greatest(db):
    db.run("""
        ALTER TABLE t ADD IF NOT EXISTS PARTITION (ds='a', hh=1) PARTITION (ds='z', hh=0);
        TRUNCATE TABLE t PARTITION (ds='b', hh=1);
        ALTER TABLE t DROP PARTITION (hh=2);
    """)
    assert partitions(db) == ["ds=a/hh=1", "ds=b/hh=1", "ds=z/hh=0"]
    checks = "max_pt('local.t'), partition_exists('t', 'z', '0'), partition_exists('t', 'Z', 'x')"
    assert db.ordered(f"SELECT {checks}") == [("a", True, False)]


def test_constant_dynamic_keys_make_their_partition_without_rows(db):
    db.run("INSERT INTO t PARTITION (ds, hh) SELECT id, 'z', 4 FROM t WHERE id < 0")
    assert partitions(db)[-1] == "ds=z/hh=4"


def test_with_old_types_a_bigint_key_is_text(db):
    db.run("""
        CREATE TABLE b (id BIGINT NOT NULL PRIMARY KEY, v BIGINT) PARTITIONED BY (n BIGINT)
        TBLPROPERTIES ('transactional'='true', 'acid.cdc.mode.enable'='true');
        CREATE STREAM s ON TABLE b STRMPROPERTIES ('read_mode'='append');
        INSERT OVERWRITE TABLE b PARTITION (n) VALUES (1, 0, 9), (2, 0, 30), (3, 0, 100);
    """)
    assert db.rows("SELECT max(n) FROM b") == [(100,)]
    db.run("SET odps.sql.type.system.odps2=false")
    assert db.rows("SELECT max(n) FROM b") == db.rows("SELECT max(n) FROM s") == [("9",)]
    assert db.rows("SELECT max(n) FROM table_changes('b', 1)") == [("9",)]
    assert db.ordered("DESC b")[-1][:2] == ("n", "BIGINT")
    db.run("""
        UPDATE b SET v = 1 WHERE n > '4';
        MERGE INTO b USING (SELECT 4 AS k) x ON id = k WHEN NOT MATCHED THEN INSERT VALUES (k, 0, 5);
        ALTER TABLE b DROP PARTITION (n < '2');
    """)
    assert db.rows("SELECT * FROM b") == [(1, 1, "9"), (2, 0, "30"), (4, 0, "5")]


def test_a_variable_can_name_a_partition(db):
    script = "@day := concat('c', 'd'); INSERT INTO t PARTITION (ds=@day, hh=0) VALUES (9);"
    run_job(db.emulator, Job(script, {"odps.sql.submit.mode": "script"}))
    assert db.rows("SELECT ds FROM t WHERE id = 9") == [("cd",)]


def test_touch(db):
    db.now += timedelta(hours=1)
    [(text,)] = db.ordered("ALTER TABLE t TOUCH PARTITION (ds='a', hh=1); DESC t PARTITION (ds='a', hh=1)")
    assert "CreateTime:               2025-03-14 09:02:03" in text
    assert "LastModifiedTime:         2025-03-14 10:02:03" in text


def test_every_insert_of_a_statement_sees_the_tables_as_they_were(db):
    db.run("""
        CREATE TABLE counts (ds STRING, n BIGINT);
        WITH names AS (SELECT 'a' AS name)
        FROM t JOIN names ON ds = name
        INSERT OVERWRITE TABLE t PARTITION (ds='a', hh=1) SELECT id WHERE false
        INSERT OVERWRITE TABLE t PARTITION (ds='c', hh) SELECT x, hh LATERAL VIEW explode(array(7, 8)) e AS x
        INSERT INTO counts SELECT ds, count(*) GROUP BY ds;
    """)
    assert db.rows("SELECT * FROM counts") == [("a", 2)]
    assert db.rows("SELECT id FROM t") == [(2,), (3,), (7,), (7,), (8,), (8,)]


def test_the_inserts_of_a_statement_share_one_random_source(db):
    numbers = ", ".join(f"({n})" for n in range(64))
    db.run(f"""
        FROM (SELECT n, rand() AS r FROM VALUES {numbers} v(n)) s
        INSERT INTO t PARTITION (ds='train', hh=0) SELECT n WHERE r < 0.5
        INSERT INTO t PARTITION (ds='test', hh=0) SELECT s.n WHERE s.r >= 0.5
    """)
    assert db.rows("SELECT id FROM t WHERE hh = 0") == [(n,) for n in range(64)]


def test_clone(db):
    db.run("ALTER TABLE t ADD PARTITION (ds='c', hh=0); CLONE TABLE t PARTITION (ds='a') TO u")
    assert partitions(db, "u") == ["ds=a/hh=1", "ds=a/hh=2"]
    db.run("INSERT INTO u PARTITION (ds='c', hh=0) VALUES (9)")
    assert "already exists" in str(db.error("CLONE TABLE t TO u"))
    assert db.rows("CLONE TABLE t TO u IF EXISTS IGNORE; SELECT * FROM u") == [*ROWS, (9, "c", 0)]
    assert db.rows("CLONE TABLE t TO u IF EXISTS OVERWRITE; SELECT * FROM u") == ROWS
    assert partitions(db, "u") == partitions(db)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE TABLE n (a INT) PARTITIONED BY (a STRING)", "repeated"),
        ("CREATE TABLE n (a INT) PARTITIONED BY (d DATE)", "use STRING or an integer type"),
        ("INSERT INTO t PARTITION (ds, hh) SELECT id, 'a/b', 1 FROM t LIMIT 0", "invalid partition value"),
        ("INSERT INTO t VALUES (1, 'a', 1)", "add PARTITION (ds, hh)"),
        ("INSERT INTO t PARTITION (ds='a') VALUES (1)", "add hh"),
        ("INSERT INTO t PARTITION (ds, hh=1) VALUES (1, 'a')", "must be the last"),
        ("INSERT INTO t PARTITION (hh, ds) VALUES (1, 1, 1)", "in that order"),
        ("INSERT INTO t PARTITION (ds='a', id=1) VALUES (1)", "not a partition key"),
        ("INSERT INTO t PARTITION (ds=2025-01-01, hh=1) VALUES (1)", "must be a constant"),
        ("INSERT INTO t PARTITION (ds='a', hh='x') VALUES (1)", "takes INT"),
        ("INSERT INTO t PARTITION (ds='a/b', hh=1) VALUES (1)", "invalid partition value"),
        ("INSERT INTO t PARTITION (ds, hh) VALUES (1, 'ok', 1), (1, '杭州', 1)", "ODPS-0123031"),
        ("INSERT INTO t PARTITION (ds, hh) VALUES (1, 'a', NULL)", "value: ds=a/hh=NULL"),
        ("INSERT INTO t PARTITION (ds='a', hh) (id) VALUES (1)", "must be in the column list"),
        (
            "FROM t INSERT INTO t PARTITION (ds, hh) SELECT * INSERT INTO t PARTITION (ds, hh) SELECT *",
            "once",
        ),
        ("ALTER TABLE t ADD PARTITION (ds='c', hh=1) PARTITION (ds='a', hh=1)", "ODPS-0110061"),
        ("ALTER TABLE t ADD PARTITION (ds='c', hh)", "needs a value"),
        ("ALTER TABLE t DROP PARTITION (ds='a'), PARTITION (ds='c')", "ODPS-0130271"),
        ("ALTER TABLE t DROP PARTITION (ds='a' AND hh=1)", "one and only one column"),
        ("ALTER TABLE t DROP PARTITION (ds='a') junk", "Parse exception"),
        ("ALTER TABLE t PARTITION (ds='a', hh=1) RENAME TO PARTITION (ds='a', hh=2)", "already exists"),
        ("ALTER TABLE t CHANGE COLUMN ds RENAME TO day", "partition key ds"),
        ("TRUNCATE TABLE t", "add PARTITION"),
        ("SELECT partition_exists('t', 'a')", "a value for each"),
        ("CREATE TABLE n (a INT); SHOW PARTITIONS n", "is not partitioned"),
    ],
)
def test_mistakes_change_nothing(db, sql, words):
    error = db.error(sql)
    assert words in str(error)
    assert type(error) is not NotSupportedError
    assert db.rows("SELECT * FROM t") == ROWS
    assert len(partitions(db)) == 3
