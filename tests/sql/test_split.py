import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_maxcompute import ProgrammingError
from airflow_maxcompute.sql.split import is_complete, split
from airflow_maxcompute.sql.tokens import quote_string, string_value


def texts(sql):
    return [statement.text for statement in split(sql)]


def test_semicolons_in_comments_and_strings_end_nothing():
    sql = "SELECT 'a;b', '--c' -- don't; stop\n/* ; */ FROM t\n;"
    assert texts(sql) == ["SELECT 'a;b', '--c' -- don't; stop\n/* ; */ FROM t"]


@pytest.mark.parametrize(
    "statements",
    [
        [r"SELECT 'it\'s; fine'", r'SELECT "a\";b"', r"SELECT 'c:\\'", r"SELECT 'a\;b'"],
        ["SELECT `a;b` FROM `it's`", "SELECT 2"],
        ["SELECT 'two  \nlines;'", "SELECT 2"],
        ["SELECT a AS begin FROM t", "SELECT t.end FROM t", "SELECT if(a, 1, 2)"],
        ["CREATE TABLE t AS SELECT a AS begin FROM s", "SELECT 2"],
        ["CREATE TABLE IF NOT EXISTS tmp_${bizdate} (a INT)", "SELECT 2"],
        [
            "CREATE TASK t SCHEDULE='1 minute' AS BEGIN SELECT CASE WHEN 1=1 THEN 1 END; SELECT 2; END",
            "SELECT 3",
        ],
        [
            "CREATE TASK t SCHEDULE='1 minute' WHEN CAST(1 AS INT) = 1 AS BEGIN SELECT 1; SELECT 2 END",
            "SELECT 3",
        ],
        ["IF (a) BEGIN SELECT 1; END ELSE IF (b) SELECT 2; ELSE BEGIN SELECT 3; END", "SELECT 4"],
    ],
)
@pytest.mark.parametrize("ending", ["", ";", ";;\n", "; -- the end", "\n-- it's the end"])
def test_statements_come_back_as_written(statements, ending):
    assert texts("\ufeff-- header; 'x\n" + ";\r\n".join(statements) + ending) == statements


def test_a_text_that_comes_again_keeps_its_own_file_and_list():
    split("SELECT 1; SELECT 2", "a.sql").pop()
    assert len(split("SELECT 1; SELECT 2", "a.sql")) == 2
    assert split("SELECT 1; SELECT 2", "b.sql")[1].location.file == "b.sql"


@pytest.mark.parametrize(("length", "is_kept"), [(10, True), (100_000, False)])
def test_only_a_short_text_is_remembered(length, is_kept):
    statement = weakref.ref(split(f"SELECT '{'x' * length}'")[0])
    assert (statement() is not None) == is_kept


def test_the_keys_of_a_long_values_do_not_depend_on_its_layout():
    tight, loose = (
        split("SELECT * FROM VALUES " + ",".join([row] * 500))[0] for row in ("(1,null)", " (1, NULL)")
    )
    assert tight.keys == loose.keys


def test_a_block_needs_no_semicolon_after_it():
    assert texts("IF (a) BEGIN SELECT 1; END\nSELECT 2") == ["IF (a) BEGIN SELECT 1; END", "SELECT 2"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1;\n  SELECT 'oops;", "f.sql:2:10: .*string is never closed; end it with '"),
        ("SELECT 1 /* oops", r"f.sql:1:10: .*comment is never closed; end it with \*/"),
        ("CREATE TASK t SCHEDULE='1 minute' AS\nBEGIN SELECT 1;", "f.sql:2:1: .*end the block with END"),
        ("BEGIN " * 5000, "nested more than"),
    ],
)
def test_errors_name_the_place_and_the_fix(sql, message):
    with pytest.raises(ProgrammingError, match=message):
        split(sql, "f.sql")


@pytest.mark.parametrize(
    ("typed", "complete"),
    [
        ("SELECT 1", False),
        ("SELECT 1; -- done", True),
        ("SELECT ';", False),
        ("SELECT 1 -- ;", False),
        ("CREATE TASK t SCHEDULE='1 minute' AS BEGIN SELECT 1;", False),
        ("CREATE TASK t SCHEDULE='1 minute' AS BEGIN SELECT 1; END;", True),
    ],
)
def test_a_prompt_knows_when_to_read_on(typed, complete):
    assert is_complete(typed) is complete


@settings(derandomize=True, max_examples=300)
@given(st.text() | st.text("'\"\\;-/*\n\0017u"))
def test_quoted_text_stays_one_literal(text):
    (statement,) = split(quote_string(text))
    (token,) = statement.tokens
    assert string_value(token.text) == text
