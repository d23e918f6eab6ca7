"""A long VALUES goes in bulk, with the rows, types and errors that its rows have when compiled one by one.

For a longer hunt, set FUZZ_SCALE to a multiple of the usual rounds, and FUZZ_SEED to any number.
"""

import os
import random

import pytest

from airflow_maxcompute.engine.store.transaction import Transaction
from airflow_maxcompute.errors import Error, Location
from airflow_maxcompute.sql.constant_rows import MAX_UNFOLDED
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.tokens import Kind

ROUNDS = int(40 * float(os.environ.get("FUZZ_SCALE", "1")))
PADDING = " " * MAX_UNFOLDED

# Of each kind, cells that are usual, and those that are at an edge, wrong, or no plain constant.
CELLS = {
    "whole": (
        "0|1|-7|42|(-5)|- 3|007|100L|5Y|-6s",
        "128Y|-128Y|32768|2147483648|-9223372036854775808|9223372036854775807|9223372036854775808|-0|1.5L|"
        "1 + 1|+4|9007199254740993",
    ),
    "fraction": (
        "1.5|-0.25|.5|3.|1e3|2.50BD|-10.125bd|1.5F|2D|0.1",
        "1e400|1e-400|-0.0|0.0BD|1E3BD|123456789012.345|1e21|1e99999BD|3.4e39F|1 / 0|0.1234567890123456789BD",
    ),
    "digits": (
        "'1'|'-20'|' 3 '|'4.5'|\"6\"|'1e2'",
        "''|'x'|'0x10'|'1e999'|'nan'|'99999999999999999999'|'7a'|'\v1'|'\\u000b1'|'1' '2'|'１'|'1e-400'",
    ),
    "text": (
        "'a'|'it\\'s'|\"say \\\"hi\\\"\"|'杭州'|'a, (b); -- c'|'$5'|'\\\\'|'😀\\n'|'NULL'|'error('",
        "'\\01'|'\\000'|'\\u0000'|'\\ud83d'|R'(a\\b)'|'${x}'|'a\\%'|upper('a')|nothing|'a' 'b'|X'61'",
    ),
    "written time": (
        "'2024-02-29 01:02:03'|'1999-12-31 23:59:59'",
        "'2024-02-30 01:02:03'|'2024-01-01'|'2024-01-01T01:02:03'|'2024-01-01 01:02:03.123456789'|'soon'",
    ),
    "time": (
        "DATE '2024-02-29'|datetime'2024-01-01 01:02:03'|TIMESTAMP '2024-01-01 01:02:03.123456789'|"
        "TIMESTAMP_NTZ '2024-01-01 01:02:03'",
        "DATE '2023-02-29'|DATETIME '2024-01-01'|TIMESTAMP '2024-01-01 01:02:03Z'|getdate()|0|"
        "TIMESTAMP '2024-01-01 01:02:03+01:00'|TIMESTAMP_NTZ '2024-01-01 01:02:03Z'",
    ),
    "truth": ("true|FALSE", "(true)|1, 2|"),
}
NUMBERS = ["BIGINT", "INT", "TINYINT", "DOUBLE", "FLOAT", "DECIMAL(10,2)", "DECIMAL(4, 1)", "DECIMAL"]
TEXTS = ["STRING", "VARCHAR(3)", "CHAR(4)"]
TIMES = ["DATE", "DATETIME", "TIMESTAMP", "TIMESTAMP_NTZ"]
TYPES = {
    **dict.fromkeys(["whole", "fraction", "digits"], (*NUMBERS, "STRING")),
    **dict.fromkeys(["written time", "time"], (*TIMES, "STRING")),
    "text": TEXTS,
    "truth": ["BOOLEAN"],
}
ANY_TYPE = [*NUMBERS, *TEXTS, *TIMES, "BOOLEAN", "BINARY", "JSON"]
FLAGS = [
    *[{}] * 3,
    *[{"odps.sql.hive.compatible": "true"}] * 2,
    {"odps.sql.udf.strict.mode": "false"},
    {"odps.function.strictmode": "false"},
    {"odps.sql.type.system.odps2": "false"},
    {"odps.sql.decimal.odps2": "false"},
]


def random_column(chance, length):
    kind = chance.choice(list(CELLS))
    usual, odd = (cells.split("|") for cells in CELLS[kind])
    declared = chance.choice(ANY_TYPE if chance.random() < 0.1 else TYPES[kind])
    wrap = chance.choice(
        ["{}", *[f"cast({{}} as {declared})"] * 2, f"CAST({{}} AS {chance.choice(TYPES[kind])})"]
    )
    choices = [*usual, "NULL", *chance.sample(odd, chance.choice([0, 1, 2]))]
    return declared, ["NULL", *(wrap.format(chance.choice(choices)) for _ in range(length))]


def outcome(db, sql):
    try:
        result = db.run(sql)
        return result.columns, repr(list(result.rows))
    except Error as error:
        return type(error), error.code, error.message, error.location


def test_rows_in_bulk_are_as_rows_one_by_one(db):
    chance = random.Random(int(os.environ.get("FUZZ_SEED", "0")))
    for _ in range(ROUNDS):
        declared, columns = zip(*(random_column(chance, 6) for _ in range(chance.randint(1, 3))), strict=True)
        names = [f"c{index}" for index in range(len(columns))]
        rows = f"VALUES {PADDING}" + ",\n".join(
            f"(/**/{', '.join(row)})" for row in zip(*columns, strict=True)
        )
        sql = f"SELECT * FROM {rows} t({', '.join(names)})"
        db.flags = {}
        if chance.random() < 0.7:
            db.run(
                f"CREATE OR REPLACE TABLE t ({', '.join(map(' '.join, zip(names, declared, strict=True)))})"
            )
            sql = f"INSERT OVERWRITE TABLE t {rows}; SELECT * FROM t"
        db.flags = dict(chance.choice(FLAGS))
        # A comment keeps a row out of a run.
        assert outcome(db, sql.replace("/**/", "    ")) == outcome(db, sql), (db.flags, declared, sql)


def numbered(count, row):
    return "VALUES " + ",\n".join(row.format(n) for n in range(count))


def test_duckdb_gets_no_more_expressions_for_more_rows(db, monkeypatch):
    db.run("CREATE TABLE t (id BIGINT, amount DECIMAL(9,2), name STRING, day DATE)")
    sent, execute = [], Transaction.execute
    monkeypatch.setattr(Transaction, "execute", lambda *given: sent.append(given[1]) or execute(*given))
    casts = []
    for count in (100, 1000):
        sent.clear()
        db.run("INSERT INTO t " + numbered(count, "({0}, -{0}.5, 'n{0}', cast('2024-01-02' as date))"))
        casts.append("".join(sent).count("CAST("))
    assert 0 < casts[0] == casts[1]


def test_rows_keep_their_order_around_those_that_are_not_constant(db):
    rows = numbered(5000, "({})").replace("(2500)", "(2499 + 1)").replace("(4000),", "(4000), -- note")
    assert db.ordered(f"SELECT * FROM {rows} t(n)") == [(n,) for n in range(5000)]


def test_defaults_and_partitions_are_filled_in(db):
    db.run("CREATE TABLE t (id BIGINT, kind STRING DEFAULT 'k', n INT) PARTITIONED BY (a STRING, b STRING)")
    db.run("INSERT INTO t PARTITION (a = 'x', b) (n, b, id) " + numbered(300, "(-{0}, 7, {0})"))
    assert db.rows("SELECT * FROM t WHERE a = 'x'") == [(n, "k", -n, "x", "7") for n in range(300)]


@pytest.mark.parametrize("query", ["SELECT count(*) FROM {}", "SELECT a FROM {} LIMIT 1"])
def test_the_first_bad_cell_fails_the_query_though_its_column_is_not_read(db, query):
    rows = numbered(5000, "(cast('{0}' as int), cast('{0}.0' as double))")
    rows = rows.replace("'4500.0'", "'first'").replace("'4501'", "'second'") + " t(a, b)"
    assert db.error(query.format(rows)).message.endswith("first")
    db.run(f"CREATE VIEW v AS {query.format(rows)}")


def test_an_error_has_the_place_of_its_cell(db):
    rows = numbered(300, "({}, DATE '2024-01-31')").replace("(250, DATE '2024-01", "(250, DATE '2024-02")
    assert db.error(f"SELECT * FROM {rows} t(a, b)").location == Location(251, 12)


def test_a_column_may_have_any_number_of_forms(db):
    rows = numbered(400, "(cast('abc' as varchar(1{})))")
    assert db.ordered(f"SELECT * FROM {rows} t(a)") == [("abc",)] * 400


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT values, {PADDING} (1), (2) FROM t",
        f"SELECT 1 FROM VALUES (1, 2) t(a, b) WHERE (a, b) IN ((1, 2), {PADDING} (3, 4), (5, 6))",
        f"INSERT INTO t VALUES (array((1), {PADDING} (2), (3)))",
        f"INSERT INTO t VALUES (1), {PADDING} ('${{bizdate}}'), (${{n}}), ((SELECT 1)), (?), (1,)",
    ],
)
def test_only_constant_rows_make_a_run(sql):
    assert Kind.ROWS not in [token.kind for token in split(sql)[0].tokens]
