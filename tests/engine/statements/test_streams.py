from datetime import datetime

import pytest

CHANGES = "SELECT id, v, __meta_op_type, __meta_is_update FROM changes"


@pytest.fixture
def db(db):
    db.run("""
        CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY, v BIGINT) TBLPROPERTIES ('transactional'='true');
        CREATE TABLE sink (id BIGINT, v BIGINT);
        CREATE STREAM fresh ON TABLE src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append') COMMENT 'new';
        CREATE STREAM changes ON TABLE src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='cdc');
        INSERT INTO src VALUES (1, 10), (2, 20);
    """)
    return db


def test_only_a_write_consumes_and_only_its_own_stream(db):
    assert db.rows("SELECT * FROM fresh") == db.rows("SELECT * FROM fresh") == [(1, 10), (2, 20)]
    db.run("INSERT INTO sink SELECT * FROM fresh WHERE id = 1; INSERT INTO sink SELECT * FROM fresh")
    assert db.rows("SELECT * FROM sink") == [(1, 10)]
    assert db.ordered("SELECT stream_has_data('fresh'), stream_has_data('changes')") == [(False, True)]


@pytest.mark.parametrize(
    ("sql", "consumes"),
    [
        ("CREATE TABLE copy AS SELECT * FROM fresh", True),
        ("CREATE VIEW v AS SELECT * FROM fresh", False),
        ("CREATE VIEW v AS SELECT * FROM fresh; INSERT OVERWRITE TABLE sink SELECT * FROM v", True),
        ("WITH a AS (SELECT * FROM fresh), b AS (SELECT * FROM a) INSERT INTO sink SELECT * FROM b", True),
        ("WITH unused AS (SELECT * FROM fresh) INSERT INTO sink VALUES (0, 0)", False),
        ("INSERT INTO sink SELECT 0, 0 WHERE stream_has_data('fresh')", False),
        ("DELETE FROM src WHERE id IN (SELECT -id FROM fresh)", True),
    ],
)
def test_what_consumes(db, sql, consumes):
    db.run(sql)
    assert db.value("stream_has_data('fresh')") is not consumes


def test_a_failed_write_leaves_the_offset(db):
    db.error("INSERT INTO sink SELECT id, floor(1 / (v - 20)) FROM fresh")
    assert db.rows("SELECT * FROM sink") == []
    assert db.rows("SELECT id FROM fresh") == [(1,), (2,)]


def test_append_shows_the_last_state_of_rows_that_remain(db):
    db.run("UPDATE src SET v = 11 WHERE id = 1; DELETE FROM src WHERE id = 2")
    assert db.rows("SELECT * FROM fresh") == [(1, 11)]
    db.run("INSERT INTO sink SELECT * FROM fresh; DELETE FROM src")
    assert db.value("stream_has_data('fresh')") is False


def test_cdc_shows_every_change(db):
    db.run("INSERT INTO src VALUES (1, 11), (3, 30); DELETE FROM src WHERE id < 3")
    assert db.rows(CHANGES) == [
        (1, 10, 0, 1),
        (1, 10, 1, 0),
        (1, 11, 0, 0),
        (1, 11, 1, 1),
        (2, 20, 0, 0),
        (2, 20, 1, 0),
        (3, 30, 1, 0),
    ]
    assert db.rows("SELECT DISTINCT __meta_timestamp FROM changes") == [
        (datetime(2025, 3, 14, 9, 2, 3, 456000),)
    ]


def test_cdc_of_an_overwrite(db):
    db.run("INSERT INTO sink SELECT id, v FROM changes; INSERT OVERWRITE TABLE src VALUES (2, 21), (3, 30)")
    assert db.rows(CHANGES) == [(1, 10, 0, 0), (2, 20, 0, 1), (2, 21, 1, 1), (3, 30, 1, 0)]


def test_writing_to_the_streams_own_table_makes_new_data(db):
    db.run("INSERT INTO src SELECT id + 10, v FROM fresh")
    assert db.rows("SELECT id FROM fresh") == [(11,), (12,)]


@pytest.mark.parametrize("start", ["", "VERSION AS OF get_latest_version('src')"])
def test_a_stream_can_start_now(db, start):
    db.run(f"CREATE STREAM late ON TABLE src {start} STRMPROPERTIES ('read_mode'='append')")
    assert db.rows("INSERT INTO src VALUES (3, 30); SELECT id FROM late") == [(3,)]


def test_many_streams_in_one_query(db):
    for n in range(12):
        db.run(
            f"CREATE STREAM s{n} ON TABLE src VERSION AS OF {1 + n % 2} STRMPROPERTIES ('read_mode'='append')"
        )
    checks = ", ".join(f"stream_has_data('s{n}')" for n in range(12))
    assert db.ordered(f"SELECT {checks}") == [(True, False) * 6]


def test_desc_show_and_drop(db):
    result = db.run("DESC STREAM fresh")
    described = dict(zip((column.name for column in result.columns), result.rows[0], strict=True))
    expected = {"RefTableName": "src", "OffsetVersion": 1, "RefTableVersion": 2, "ReadMode": "append"}
    assert described.items() >= expected.items()
    assert db.ordered("DROP STREAM fresh; DROP STREAM IF EXISTS fresh; SHOW STREAMS") == [("changes",)]


def test_a_new_table_of_the_same_name_is_not_the_streams_table(db):
    db.run("DROP TABLE src; CREATE TABLE src (id BIGINT)")
    assert "was dropped" in str(db.error("SELECT stream_has_data('fresh')"))


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE STREAM s ON TABLE sink STRMPROPERTIES ('read_mode'='append')", "needs a Delta table"),
        (
            "CREATE STREAM s ON TABLE src VERSION AS OF 3 STRMPROPERTIES ('read_mode'='cdc')",
            "versions 1 to 2",
        ),
        ("CREATE STREAM s ON TABLE src STRMPROPERTIES ('read_mode'='all')", "give 'append' or 'cdc'"),
        ("CREATE STREAM s ON TABLE src VERSION AS OF 1", "expected STRMPROPERTIES"),
        ("INSERT INTO fresh VALUES (1, 1)", "is a stream, not a table"),
        ("SELECT stream_has_data('src')", "is a table, not a stream"),
        ("SELECT stream_has_data('nothing')", "stream local.nothing cannot be resolved"),
    ],
)
def test_mistakes(db, sql, words):
    assert words in str(db.error(sql))


def test_the_query_of_a_table_that_exists_is_checked_but_consumes_nothing(db):
    db.run("""
        CREATE TABLE feed (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM news ON TABLE feed STRMPROPERTIES ('read_mode'='append');
        INSERT INTO feed VALUES (1);
        CREATE TABLE kept (id BIGINT);
        CREATE TABLE IF NOT EXISTS kept AS SELECT id FROM news
    """)
    assert (db.rows("SELECT * FROM kept"), db.rows("SELECT * FROM news")) == ([], [(1,)])
    assert "Table not found" in str(db.error("CREATE TABLE IF NOT EXISTS kept AS SELECT * FROM missing"))
