"""Forms that MaxCompute reads otherwise than sqlglot does."""

import pytest

from airflow_maxcompute import connect
from airflow_maxcompute.errors import NotSupportedError, ProgrammingError
from airflow_maxcompute.sql.parameters import Value, substitute

T = "VALUES (1, 'a'), (2, 'a'), (3, 'b'), (4, 'c') t(n, s)"
U = "VALUES (1), (3) u(k)"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("4 | 2 & 1", 4),
        ("(4 | 2) & 1", 0),
        ("2 * 3 ^ 1", 4),
        ("1 + 2 ^ 3 * 5", 6),
        ("8 - 2 - 1 | 0", 5),
        ("7 & 1 + 2", 3),
        ("abs(4 | 2 & 1) | 8 & (1 | 8 & 8)", 12),
        ("'n' || 6 ^ 3", "n5"),
        ("4 | 2 & 1 = 4", True),
    ],
)
def test_operators_bind_in_maxcomputes_order(calc, expression, value):
    assert calc.value(expression) == value


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        (
            f"FROM {T} WHERE n < 4 GROUP BY s HAVING sum(n) = 3 SELECT s, max(n) ORDER BY s DESC LIMIT 1",
            [("b", 3)],
        ),
        (f"FROM {T} WHERE n IN (FROM {U} WHERE k > 1 SELECT k) SELECT * EXCEPT (n)", [("b",)]),
        (f"FROM {T} WHERE n = 4 SELECT s, (FROM {U} WHERE k > 1 SELECT count(*))", [("c", 1)]),
        (f"FROM {T} WHERE n = 4 SELECT n UNION ALL FROM {U} WHERE k = 1 SELECT k", [(1,), (4,)]),
    ],
)
def test_a_query_may_be_written_in_the_order_in_which_it_runs(calc, sql, rows):
    assert calc.rows(sql) == rows


@pytest.mark.parametrize("first", ["SELECT a FROM t WHERE a = 1", "DELETE FROM t WHERE a = 1"])
def test_a_missing_semicolon_is_not_such_a_query(calc, first):
    assert "Parse exception" in str(calc.error(f"{first} SELECT 1"))


@pytest.mark.parametrize(
    ("subquery", "words"),
    [
        (f"SELECT t.n + count(*) FROM {U}", "cannot select the outer column n"),
        (
            f"SELECT count(*) FROM {U} WHERE (SELECT count(*) FROM VALUES (1) v(x) WHERE x = t.n) = 1",
            "only the query just around it",
        ),
    ],
)
def test_what_a_scalar_subquery_cannot_reach(calc, subquery, words):
    error = calc.error(f"SELECT s FROM {T} WHERE ({subquery}) = 2")
    assert isinstance(error, ProgrammingError)
    assert words in str(error)


def test_a_dot_after_a_variable():
    with connect() as connection:
        cursor, script = connection.cursor(), {"odps.sql.submit.mode": "script"}
        cursor.execute("@s := named_struct('a', named_struct('b', 2)); SELECT @s.a.b + 1;", hints=script)
        assert cursor.fetchall() == [(3,)]
        with pytest.raises(ProgrammingError, match="write its alias rows"):
            cursor.execute("@rows := SELECT 1 AS a; SELECT @rows.a FROM @rows;", hints=script)


def test_use_schema_lasts_for_the_connection():
    with connect() as connection:
        cursor = connection.cursor()
        cursor.execute("SET odps.namespace.schema=true; CREATE SCHEMA sales; USE SCHEMA sales")
        cursor.execute("CREATE TABLE t AS SELECT 1 AS a")
        assert cursor.execute("USE SCHEMA default; SELECT a FROM sales.t").fetchall() == [(1,)]
        with pytest.raises(ProgrammingError, match="Table not found"):
            cursor.execute("SELECT a FROM t")
        with pytest.raises(ProgrammingError, match="schema gone does not exist"):
            cursor.execute("USE SCHEMA gone; CREATE TABLE t (a BIGINT)")


@pytest.mark.parametrize("clause", ["ORDER BY n LIMIT 1", "DISTRIBUTE BY n", "SORT BY n + 1"])
def test_a_repeated_name_cannot_be_a_key(calc, clause):
    assert "n is ambiguous" in str(calc.error(f"SELECT n, s AS n FROM {T} {clause}"))


def test_an_octal_escape_has_three_digits(calc):
    assert r"as in \001" in str(calc.error(r"SELECT split('a', '\01')"))
    assert r"0007; write three octal digits each, as in \000\067" in str(calc.error(r"SELECT 'a\0007'"))
    assert calc.value(r"'\001\011\\01'") == "\x01\t\\01"


def test_a_raw_string_has_no_escapes(calc):
    assert calc.value(r"""R"(a\n"; --)" || r'(\01')'""") == r"""a\n"; --\01'"""
    assert "never closed" in str(calc.error("SELECT R'(a'"))


def test_two_zeros_are_one_terminator(calc):
    assert calc.value(r"'a\00b'") == "a\0b"


def test_a_value_stays_inside_a_raw_string(calc):
    hostile = r")' || 'x\ "
    sql = substitute(r"R'(\d ${p})'", {"p": Value(hostile, trusted=False)})
    assert calc.value(sql) == rf"\d {hostile}"


def test_bigquery_mode_is_refused_and_can_be_turned_off(db):
    db.run("SETPROJECT odps.sql.bigquery.compatible=true")
    assert type(db.error("SELECT 1")) is NotSupportedError
    db.run("SETPROJECT odps.sql.bigquery.compatible=false")
    assert db.value("1") == 1
