"""Nothing that was meant as a parameter is sent as typed, and nothing else is touched.

DataWorks documents only `${name}` in code, and its own formats in values. Refusing the rest is our choice.
"""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_maxcompute.sql.near_misses import near_miss_in_sql
from airflow_maxcompute.sql.tokens import quote_string
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.loading.given_parameters import checked_parameters
from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS, expand
from airflow_maxcompute.tasks.model.date_fields import fields_read
from airflow_maxcompute.tasks.running.plan import Plan

TICK = datetime(2026, 3, 1, 15, 7, tzinfo=UTC)
NAMES = {*BUILT_INS, "city", "dd", "workflow.name"}


@pytest.fixture
def read(write_files):
    def read_task(body, properties=None, **options):
        pairs = {"timezone": "UTC", **(properties or {})}.items()
        written = ", ".join(f"'{key}'={quote_string(text)}" for key, text in pairs)
        sql = f"CREATE TASK t SCHEDULE='daily at 15:07'\nTASKPROPERTIES({written})\n{body}"
        return read_folder(write_files({"t.sql": sql}), Path(), **options)

    return read_task


def job(folder, conf=None, name="t"):
    assert not folder.errors
    return Plan(*folder.graphs, name, TICK, conf or {}).steps()[-1].job


def error(folder):
    (found,) = folder.errors
    return str(found)


@pytest.mark.parametrize("place", ["'{}'", '"a {}"', "R'({})'", "{}", "tmp_{}", "`tmp_{}`"])
@pytest.mark.parametrize(
    ("text", "fix"),
    [
        *(
            (text, "write ${bizdate}")
            for text in (
                *("$bizdate", "$bizdate$", "$$bizdate", "$bizdat", "$BIZDATE", "$(bizdate)", "$[bizdate]"),
                *("${ bizdate }", "${bizdate }", "$ {bizdate}", "${bizdate", "${{bizdate}}", "{bizdate}"),
                *("$\uff5bbizdate\uff5d", "\uff04{bizdate}", "\uffe5{bizdate}", "${bizdate\uff5d"),
            )
        ),
        ("$city", "write ${city}"),
        ("$workflow.name", "write ${workflow.name}"),
        ("$nowdate$", "write ${nowdate}, and give it a value"),
        ("${ region }", "write ${region}, and give it a value"),
        ("$[yyyymmdd-7]", "only as a parameter's value"),
        ("$[hh24-1/24]", "only as a parameter's value"),
        ("$[add_months(yyyymm,-1)]", "only as a parameter's value"),
        ("${yyyy-mm-dd - 1}", "only as a parameter's value"),
        ("$jobid", "have no value here"),
    ],
)
def test_a_near_miss_is_found_wherever_it_stands(place, text, fix):
    miss = near_miss_in_sql(f"SELECT\n{place.format(text)}", NAMES)
    assert fix in miss.fix
    assert (miss.location.line, miss.location.column) == (2, place.index("{}") + 1)


def test_lookalikes_go_out_untouched(read):
    sql = r"""SELECT '$.a', '$[0]', '$[*].d', '$["dd"]', '$[\'dd\']', '$.p.$city', '$.ts.$date', '^a$', '$1',
        '^a$|^b$', '\\$[a-z]+', '\\$\\{x\\}', 'a{2}$', '$100', 'US$', '$', '${', '$AppStart', '$SEP$',
        'com.x.Outer$Inner', '{"bizdate": 1}', '{city}', '{{ ds }}', '{{bizdate}}', -- $bizdate
        /* $[yyyymmdd] */ '\$bizdate', '\$[yyyymmdd]', '\${ bizdate }', '\{bizdate}'"""
    assert job(read(f"AS {sql}", {"param.city": "x", "param.dd": "${dd}"})).sql == sql


@pytest.mark.parametrize(
    "sql",
    [
        "#CODE ('lang'='PYTHON')\nx = f'{bizdate} $bizdate'\n#END CODE",
        "CREATE TABLE t (ds STRING COMMENT 'from $[yyyymmdd]')",
        "GRANT r TO RAM$someone",
        "SELECT '$${city}', '$[${city}]', '\uffe5${city}', '^${city}$', '{${city}}'",
    ],
)
def test_these_hold_no_near_miss(sql):
    assert near_miss_in_sql(sql, NAMES) is None


@pytest.mark.parametrize(
    ("body", "properties", "place", "fix"),
    [
        ("AS SELECT '$bizdate'", {}, "3:12", r"write ${bizdate} (to keep it as text, write \$bizdate)"),
        ("AS SELECT * FROM t_$region", {}, "3:20", "write ${region}, and give it a value"),
        ("AS SELECT '${yyyymmdd-1}'", {}, "3:12", "write ${day} and give it to 'param.day'"),
        ("AS SELECT '${BIZDATE}'", {}, "3:12", "did you mean ${bizdate}?"),
        ("WHEN ${ bizdate } > 1 AS SELECT 1", {}, "3:6", "write ${bizdate}"),
        ("AS SELECT 1; CREATE VIEW v AS SELECT '$bizdate' a", {}, "3:39", "write ${bizdate}"),
        ("AS SELECT 1", {"wait_until": "partition_exists('t', '$bizdate')"}, "2:", "in 'wait_until', $biz"),
        ("AS SELECT 1", {"assert.a": "SELECT 1 FROM t WHERE ds='$bizdate'"}, "2:", "in 'assert.a', $biz"),
        ("AS SELECT 1", {"output_table": "t_$bizdate"}, "2:", "write ${bizdate}"),
        ("AS SELECT 1", {"my.path": "oss://b/$[yyyymmdd]"}, "2:", "in 'my.path', $[yyyymmdd] would be"),
        *(
            ("AS SELECT '${a}'", {"param.a": value, "param.b": "1"}, "2:", fix)
            for value, fix in [
                ("$bizdat", "did you mean ${bizdate}?"),
                ("$BIZDATE", "did you mean ${bizdate}?"),
                ("$bizdate$", "did you mean ${bizdate}?"),
                ("t_$bizdate_x", "did you mean ${bizdate}?"),
                ("$jobid", "have no value here"),
                ("run_$taskid", "have no value here"),
                ("$today", "a plain dollar sign is ${$}"),
                ("$yyyymmdd", "write a date as"),
                ("{yyyymmdd}", "write a date as"),
                ("$\u3010yyyymmdd-1\u3011", "write a date as"),
                ("${b}", "cannot name another parameter"),
                ("${b2}", "cannot name another parameter"),
                ("x_$b", "no other parameter"),
            ]
        ),
    ],
)
def test_a_load_names_the_place_and_the_fix(read, body, properties, place, fix):
    found = error(read(body, properties))
    assert f"t.sql:{place}" in found
    assert fix in found


def test_the_loaders_values_are_checked_too():
    with pytest.raises(ValueError, match="did you mean"):
        checked_parameters({"day": "$bizdat"})


def test_a_value_can_hold_a_dollar_sign_on_purpose(read):
    folder = read("AS SELECT '${a}'", {"param.a": "${$}bizdate ${$}[yyyy]", "my.flag": "${a}"})
    assert job(folder).sql == "SELECT '$bizdate $[yyyy]'"
    assert job(folder).hints["my.flag"] == "$bizdate $[yyyy]"
    assert not folder.tasks[0].date_references
    assert [each[1:] for each in fields_read("${$}$[hh24]", "$07")] == [("hour", 7)]


def test_a_flow_takes_dotted_names_and_lists(write_files):
    files = {
        "f/flow.toml": 'schedule = "daily at 15:07"\ntimezone = "UTC"\n'
        '[params]\n"workflow.name" = "shop"\nworkflow.day = "$bizdate"\nlist = "a\',\'b"',
        "f/a.sql": "INSERT INTO ${workflow.name}.t SELECT '${workflow.day}' WHERE 'a' IN ('${list}')",
        "f/b.sql": "SELECT * FROM shop.t",
    }
    folder = read_folder(write_files(files), Path())
    assert job(folder, name="a").sql == "INSERT INTO shop.t SELECT '20260228' WHERE 'a' IN ('a','b')"
    assert list(folder.graphs[0].tasks["b"].after) == ["a"]


@pytest.mark.parametrize(
    ("expression", "fix"),
    [
        ("$[yyyyMMddHHmmss]", "$[yyyymmddhh24miss]"),
        ("$[yyyy-MM-dd HH:mm:ss-1/24]", "$[yyyy-mm-dd hh24:mi:ss-1/24]"),
        ("$[hh]", "$[hh24]: the hour is hh24 (or hh12)"),
        ("$[yyyymmddhh24mm-15/24/60]", "$[yyyymmddhh24mi-15/24/60]"),
        ("$[mm:ss]", "$[mi:ss]"),
        ("$[add_months(yyyyMMddHH,-1)]", "$[add_months(yyyymmddhh24,-1)]"),
        ("$[hh24]:$[mm]", "mi for the minute"),
        ("${yyyyMMddHHmmss}", "a time needs $[…]"),
        ("$[dd MMMM]", "a format made of"),
        ("${yyyy-mm-01}", "${yyyy-mm}-01"),
    ],
)
def test_a_format_that_would_show_the_wrong_time_is_refused(read, expression, fix):
    assert fix in error(read("AS SELECT '${a}'", {"param.a": expression}))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("$[yyyyMMdd]", "20260301"),
        ("$[YYYYMMDDHH24MISS]", "20260301150700"),
        ("$[hh24 mm/dd]", "15 03/01"),
        ("$[hh12:mi]", "03:07"),
        ("$bizdate$[hh24]", "2026022815"),
        ("$bizdate$cyctime", "2026022820260301150700"),
    ],
)
def test_a_format_with_one_meaning_is_shown(expression, value):
    assert expand(expression, TICK.replace(tzinfo=None)) == value


@pytest.mark.parametrize(
    ("value", "place", "sent"),
    [
        ("a','b", "'${v}'", "'a','b'"),
        ("a', 'b;c', '", "'${v}'", r"'a', 'b\;c', ''"),
        ('a","b', '"${v}"', '"a","b"'),
        ("a' || 'b", "'${v}'", "'a' || 'b'"),
        (r"O\'Brien','b", "'${v}'", r"'O\'Brien','b'"),
        ("O'Brien", '"${v}"', '"O\'Brien"'),
        ('{"a": 1}', "'${v}'", "'{\"a\": 1}'"),
        ("O'Brien", "R'(${v})'", r"'O\'Brien'"),
        (r"\d+", "R'(${v})'", r"'\\d+'"),
    ],
)
def test_an_authors_value_is_plain_text(read, value, place, sent):
    assert job(read(f"AS SELECT {place}", {"param.v": value})).sql == f"SELECT {sent}"


@pytest.mark.parametrize(
    "value", ["O'Brien", "it''s", "rock 'n' roll", "'a','b'", "a' 'b", "a'; DROP TABLE t; SELECT 'b", r"\d+"]
)
def test_a_value_whose_meaning_is_in_doubt_is_refused(read, value):
    found = error(read("AS SELECT 'x ${v}'", {"param.v": value}))
    assert "t.sql:3:14" in found
    assert "write R'(${v})'" in found
    assert value not in found


def test_only_the_author_and_the_loader_can_give_a_list(read):
    body, one_literal = "AS SELECT '${v}'", r"SELECT 'a\',\'b'"
    assert job(read(body, params={"v": "a','b"})).sql == "SELECT 'a','b'"
    assert job(read(body, {"param.v": "x"}), {"v": "a','b"}).sql == one_literal
    assert job(read(body, {"param.v": "a','b", "template": "q"})).sql == one_literal


def test_secrets_and_hints_take_any_value_as_it_is(read):
    body = "AS BEGIN CREATE TABLE x (a INT) TBLPROPERTIES ('my.password'='${p}', 'b'='${token}'); END"
    sent = job(read(body, {"my.flag": "${h}"}, params={"p": "a'b\\c", "token": "$ecret','!", "h": "it's \\"}))
    assert sent.sql.endswith(r"('my.password'='a\'b\\c', 'b'='$ecret\',\'!')")
    assert sent.hints["my.flag"] == "it's \\"


def test_a_near_miss_inside_a_secret_is_not_quoted(read):
    found = error(read("AS BEGIN CREATE TABLE x (a INT) TBLPROPERTIES ('my.password'='ab${hunter2'); END"))
    assert "this secret seems to hold a parameter" in found
    assert "hunter2" not in found
