"""A statement that was compiled for an earlier job gives just what compiling it again would."""

import random
from datetime import timedelta

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.engine import compiled_cache
from airflow_maxcompute.engine.compiler import partition_limits
from airflow_maxcompute.engine.store.transaction import Transaction
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.parser import dialect
from tests.engine.conftest import Session

DELTA = "TBLPROPERTIES ('transactional'='true')"
CDC = "TBLPROPERTIES ('transactional'='true', 'acid.cdc.mode.enable'='true', 'acid.cdc.build.async'='true')"
OBJECTS = {
    "TABLE src": [
        f"(id BIGINT NOT NULL PRIMARY KEY, v BIGINT) {DELTA}",
        f"(id BIGINT NOT NULL PRIMARY KEY, v STRING) {CDC}",
    ],
    "TABLE copy": ["(id BIGINT, v STRING)", f"(id BIGINT NOT NULL PRIMARY KEY, v BIGINT) {DELTA}"],
    "TABLE days": ["(v BIGINT) PARTITIONED BY (ds STRING)"],
    "STREAM a": [f"ON TABLE src STRMPROPERTIES ('read_mode'='{mode}')" for mode in ("append", "cdc")],
    "STREAM b": ["ON TABLE src STRMPROPERTIES ('read_mode'='append')"],
    "VIEW shown": ["AS SELECT id, v FROM src", "AS SELECT id + 1 AS id FROM a"],
    "MATERIALIZED VIEW kept": ["AS SELECT id FROM copy"],
    "FUNCTION f": ["(@x BIGINT) AS @x + 1", "(@x BIGINT) AS concat(@x, '!')"],
}
CHANGES = [
    "ALTER TABLE src ADD COLUMNS (extra STRING)",
    "ALTER TABLE copy CHANGE COLUMN v RENAME TO w",
    "ALTER TABLE copy CHANGE COLUMN w RENAME TO v",
    "ALTER STREAM a ON TABLE src VERSION AS OF 1",
    "ALTER STREAM b ON TABLE src VERSION AS OF 1",
    "ALTER TABLE days ADD IF NOT EXISTS PARTITION (ds='bad')",
    "TRUNCATE TABLE src",
    "ALTER MATERIALIZED VIEW kept REBUILD",
    "SETPROJECT odps.sql.timezone=UTC",
    "SETPROJECT odps.sql.timezone=Asia/Tokyo",
]
WRITES = [
    "INSERT INTO src (id, v) VALUES (1, 1)",
    "INSERT INTO src (id, v) SELECT count(*) + 2, 2 FROM src",
    "INSERT INTO src (id, v) SELECT unix_timestamp(), 3",
    "INSERT INTO copy VALUES (1, 1)",
    "DELETE FROM src WHERE id = 1",
    "UPDATE src SET v = v + 1",
]
REPEATED = [
    "INSERT INTO copy SELECT id, v FROM a",
    "INSERT OVERWRITE TABLE copy SELECT a.id, b.v FROM a JOIN b ON a.id = b.id",
    "WITH unused AS (SELECT id FROM a) INSERT INTO copy SELECT id, v FROM b",
    "FROM b INSERT INTO copy SELECT id, v INSERT INTO days PARTITION (ds='1') SELECT id",
    "INSERT OVERWRITE TABLE days PARTITION (ds='{day}') SELECT id FROM src",
    "SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)",
    "SELECT * FROM shown",
    "SELECT * FROM copy",
    "SELECT * FROM src VERSION AS OF 2",
    "SELECT v FROM days WHERE ds = '{day}'",
    "SELECT v FROM days WHERE ds > 1",
    "SELECT count(*) FROM days",
    "SELECT max_pt('days'), partition_exists('days', 'bad')",
    "SELECT get_latest_version('src'), get_latest_timestamp('src'), table_need_cdc_build('src')",
    "SELECT table_exists('copy'), current_timezone(), 1, f(1)",
    "SELECT materialized_view_is_valid('kept'), count(*) FROM kept",
    "SELECT getdate()",
    "SELECT rand(1), abs(-1)",
    "SELECT abs(-2)",
    "SELECT\n  to_date('{day}', 'yyyymmdd') FROM src",
    "\n  SELECT 1 / (v - 2) FROM src",
    "SELECT count(*) FROM information_schema.tables",
    "SELECT stream_has_data('a'), count(*) FROM copy",
    "SELECT\n(stream_has_data('a')),\n(stream_has_data('b') AND hour(getdate()) % 2 = 0) AS even",
    "SELECT stream_has_data('b') OR abs(-1) = 1, table_exists('shown'), NOT stream_has_data('a')",
]
FLAGS = [
    *[{}] * 8,
    {"odps.sql.type.system.odps2": "false"},
    {"odps.sql.allow.fullscan": "true"},
    {"odps.sql.timezone": "America/Lima"},
]
HISTORY = "SELECT operation_text, input_tables, output_tables FROM information_schema.tasks_history"


def create(name, definition):
    return f"CREATE {name.replace('FUNCTION', 'SQL FUNCTION')} {definition}"


def outcome(session, sql, flags):
    try:
        result = run_job(session.emulator, Job(sql, flags))
    except Error as error:
        return type(error), str(error), error.location
    return result and (result.columns, sorted(result.rows, key=repr), result.timezone)


@pytest.fixture
def parsed(monkeypatch):
    """The statements that were parsed."""
    texts, parse = [], dialect.parse
    monkeypatch.setattr(dialect, "parse", lambda statement: texts.append(statement.text) or parse(statement))
    return texts


@pytest.fixture
def uncached(monkeypatch):
    session = Session()
    monkeypatch.setattr(session.emulator._project.compiled, "put", lambda *entry: None)
    with session.emulator:
        yield session


def random_jobs(chance, statements):
    """Yield the jobs of one step, each with its flags."""
    if (draw := chance.random()) < 0.07:
        name = chance.choice([*OBJECTS])
        yield f"DROP {name}", {}
        yield chance.choice(statements), {}
        for each in (name, "STREAM a", "STREAM b") if name == "TABLE src" else (name,):
            yield f"DROP {each}", {}
            yield create(each, chance.choice(OBJECTS[each])), {}
    elif draw < 0.35:
        yield chance.choice(CHANGES if draw < 0.14 else WRITES), {}
    else:
        day = chance.choice(["20240101", "20240101", "20240229", "20230229"])
        yield chance.choice(statements).format(day=day), chance.choice(FLAGS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_random_history_is_the_same_with_and_without_the_cache(db, uncached, parsed, seed):
    chance, hits = random.Random(seed), []

    def both(sql, flags):
        parsed.clear()
        expected = outcome(uncached, sql, flags)
        parses = len(parsed)
        assert outcome(db, sql, flags) == expected, sql
        hits.append(0 < parses == len(parsed))

    for name, definitions in OBJECTS.items():
        both(create(name, definitions[0]), {})
    # A few at a time, so that each comes again with little changed.
    shuffled = chance.sample(REPEATED, len(REPEATED))
    for start in range(0, len(shuffled), 3):
        for step in range(45):
            db.now = uncached.now = db.now + timedelta(minutes=chance.choice([0, 1, 70]))
            for job in random_jobs(chance, shuffled[start : start + 3]):
                both(*job)
            for session in (db, uncached) if step == 30 else ():
                session.emulator.stand_in("abs", lambda number, answer=start: answer, "BIGINT")
    for sql in ("SELECT * FROM copy", "SELECT * FROM src", "SELECT * FROM a", "SELECT * FROM b", HISTORY):
        both(sql, {})
    assert sum(hits) > 50


@pytest.fixture
def streams(db):
    db.run(";".join(create(name, definitions[0]) for name, definitions in OBJECTS.items()))
    return db


def test_a_busy_tick_is_compiled_once_and_takes_each_row_once(streams, parsed):
    for n in range(3):
        streams.run("INSERT INTO src SELECT count(*), 0 FROM src")
        assert streams.value("stream_has_data('a')") is True
        streams.run("INSERT INTO copy SELECT id, v FROM a")
        assert streams.value("stream_has_data('a')") is False
        streams.run(f"CREATE TABLE other_{n} (id BIGINT)")
    assert len(parsed) == 3
    assert streams.rows("SELECT id FROM copy") == [(0,), (1,), (2,)]


def test_a_statement_on_partitions_is_compiled_once_and_stamps_them_anew(streams, parsed):
    shown = []
    for _ in range(2):
        streams.now += timedelta(hours=1)
        streams.run("INSERT OVERWRITE TABLE days PARTITION (ds='2') SELECT v FROM days WHERE ds = '1'")
        shown.append(streams.run("DESC days PARTITION (ds='2')").text)
    assert len(parsed) == 1
    assert shown[0] != shown[1]


def test_two_streams_at_one_offset_can_move_apart(streams):
    counts = "SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)"
    assert streams.rows(counts) == [(0, 0)]
    streams.run("INSERT INTO src VALUES (1, 1); INSERT INTO copy SELECT id, v FROM a")
    assert streams.rows(counts) == [(0, 1)]


@pytest.mark.parametrize("query", ["SELECT abs(-1) = 1", "SELECT abs(-1) = 1, stream_has_data('a')"])
def test_a_stand_in_takes_over_from_what_was_compiled(streams, query):
    answers = [streams.rows(query)[0][0]]
    for compute in (lambda number: 7, lambda number: 1):
        streams.emulator.stand_in("abs", compute, "BIGINT")
        answers.append(streams.rows(query)[0][0])
    assert answers == [True, False, True]


def test_the_limit_on_partitions_is_checked_each_time(streams, monkeypatch):
    monkeypatch.setattr(partition_limits, "MAX_PARTITIONS_READ", 1)
    query = "SELECT v FROM days WHERE ds > '0'"
    assert streams.rows(query) == []
    streams.run("ALTER TABLE days ADD PARTITION (ds='1') PARTITION (ds='2')")
    assert "reads 2 partitions" in str(streams.error(query))


def test_conditions_ask_duckdb_only_what_compiling_left_open(streams, monkeypatch):
    streams.run("INSERT INTO src VALUES (1, 1); INSERT INTO copy SELECT id, v FROM b")
    sent, execute = [], Transaction.execute
    monkeypatch.setattr(Transaction, "execute", lambda self, sql: sent.append(sql) or execute(self, sql))
    assert (streams.rows("SELECT stream_has_data('a'), stream_has_data('b')"), sent) == ([(True, False)], [])
    timed = "SELECT " + ", ".join(f"stream_has_data('{name}') AND hour(getdate()) = 9" for name in "ab" * 20)
    assert streams.rows(timed) == [(True, False) * 20]
    streams.now += timedelta(hours=1)
    assert streams.rows(timed) == [(False, False) * 20]
    assert sent[-1].count(" AND ") == 2


@pytest.mark.parametrize(
    "conditions",
    [
        "stream_has_data('a') AND NULL, stream_has_data('b') OR NULL, CAST(NULL AS BOOLEAN)",
        "stream_has_data('a') AS x, (stream_has_data('a')) AS x, 'a' = 'A', 'a' = 'a'",
        "(stream_has_data('a') OR 1 > 2) AND (1 < 2 OR NOT stream_has_data('b')), 1 + 1",
        "stream_has_data('a'),\nstream_has_data('gone')",
        "stream_has_data('a'),\nfalse AND 1 / 0 > 1",
        "stream_has_data('a') AND 'text'",
    ],
)
def test_conditions_give_what_an_ordinary_query_does(streams, conditions):
    ordinary = outcome(streams, f"SELECT {conditions} LIMIT 1", {})
    assert [outcome(streams, f"SELECT {conditions}", {}) for _ in range(2)] == [ordinary] * 2


def test_the_cache_is_bounded(monkeypatch, parsed):
    monkeypatch.setattr(compiled_cache, "MAX_BYTES", 50_000)
    session = Session()
    with session.emulator:
        assert [session.value(n) for n in (*range(20), 19, 0)] == [*range(20), 19, 0]
    assert (parsed.count("SELECT 19"), parsed.count("SELECT 0")) == (1, 2)


def test_conditions_answer_from_their_own_snapshot_though_another_job_shares_them(streams, monkeypatch):
    cache, answers = streams.emulator._project.compiled, []
    put = cache.put

    def put_and_be_overtaken(*entry):
        monkeypatch.setattr(cache, "put", put)
        put(*entry)
        streams.run("INSERT INTO src VALUES (1, 1)")
        answers.append(streams.value("stream_has_data('a')"))

    monkeypatch.setattr(cache, "put", put_and_be_overtaken)
    assert streams.value("stream_has_data('a')") is False
    assert answers == [True]
