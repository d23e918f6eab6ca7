from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_maxcompute import ProgrammingError
from airflow_maxcompute.sql.parameters import Value, substitute
from airflow_maxcompute.sql.tokens import Kind, Source, string_value, tokenize, tokens_with_parameters
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.date_expressions import expand
from airflow_maxcompute.tasks.running.plan import Plan

NIGHT_IN_SHANGHAI = datetime(2026, 2, 28, 18, tzinfo=UTC)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("$bizdate", "20260330"),
        ("${bizdate}", "20260330"),
        ("$cyctime", "20260331001505"),
        ("$gmtdate", "20260331"),
        ("$bizmonth", "202602"),
        ("${yyyy-mm-dd}", "2026-03-30"),
        ("${yyyy-mm-dd-1}", "2026-03-29"),
        ("${yyyymmdd-7*2}", "20260316"),
        ("${yyyymm-3}01", "20251201"),
        ("${yy+1}", "27"),
        ("$[yyyy/mm/dd hh24:mi:ss]", "2026/03/31 00:15:05"),
        ("$[hh24-1/24]|$[hh12]", "23|12"),
        ("$[mi-20/24/60]", "55"),
        ("$[yyyymmdd-1-1/24]", "20260329"),
        ("$[add_months(yyyymmdd,-1)]", "20260228"),
        ("$[add_months(yyyymm, -12*2)]", "202403"),
        ("costs $5", "costs $5"),
    ],
)
def test_date_expressions(expression, value):
    assert expand(expression, datetime(2026, 3, 31, 0, 15, 5)) == value


@pytest.fixture
def read(write_files):
    def read_task(body, properties="'timezone'='Asia/Shanghai'", **options):
        sql = f"CREATE TASK t SCHEDULE='daily at 02:00' TASKPROPERTIES({properties})\n{body}"
        return read_folder(write_files({"t.sql": sql}), Path(), **options)

    return read_task


def test_the_business_date_is_the_day_before_the_tick_in_the_tasks_zone(read):
    folder = read(
        "WHEN '${bizdate}' > '' AS BEGIN -- ${nope}\n"
        "DROP TABLE tmp_${bizdate}; SELECT ${cyctime}, '\\${x}'; END"
    )
    plan = Plan(*folder.graphs, "t", NIGHT_IN_SHANGHAI)
    assert plan.condition().job.sql == "SELECT '20260228' > ''"
    assert [step.job.sql for step in plan.steps()] == [
        "DROP TABLE tmp_20260228",
        "SELECT 20260301020000, '\\${x}'",
    ]


def test_an_authors_value_may_be_a_list(read):
    folder = read("AS SELECT R'(${who})' WHERE 1 IN (${ids})", "'param.ids'='1, 2', 'param.who'=\"O'Neil\"")
    assert (
        Plan(*folder.graphs, "t", NIGHT_IN_SHANGHAI).steps()[0].job.sql
        == "SELECT 'O\\'Neil' WHERE 1 IN (1, 2)"
    )


@pytest.mark.parametrize(
    ("body", "properties", "problem"),
    [
        (
            "AS SELECT '${bizdat}'",
            "'timezone'='UTC'",
            "t.sql:2:12: error: ${bizdat} has no value; did you mean ${bizdate}?",
        ),
        ("AS SELECT '${bizdate}'", "'param.a'='1'", "${bizdate} depends on the time zone, and none is named"),
        ("AS SELECT 1", "'param.a'='${hh24}'", "a format made of yyyy, yy, mm, dd"),
        ("AS SELECT 1", "'param.a'='${yyyymmdd-1/2}'", "a whole offset"),
        ("AS SELECT 1", "'param.a'='$[mi-1/0]'", "a real date"),
        ("AS SELECT 1", "'param.a'='$[yyyy'", "the closing bracket"),
        ("AS SELECT * FROM t_${a}", "'param.a'='x-y'", "t.sql:2:18: error: ${a} is part of a name"),
        ("AS SELECT ${a}", "'param.a'=\"it's\"", "string is never closed"),
        ("AS SELECT ${a}", "'param.a'='1; DROP TABLE t'", "would end the statement"),
    ],
)
def test_a_bad_parameter_is_found_before_any_run(read, body, properties, problem):
    (found,) = read(body, properties).errors
    assert problem in str(found).replace("Semantic analysis exception - ", "")


def test_the_loader_may_name_the_zone(read):
    folder = read("AS SELECT ${bizdate}", "'param.a'='1'", timezone="Asia/Shanghai")
    assert Plan(*folder.graphs, "t", NIGHT_IN_SHANGHAI).values == {"bizdate": Value("20260228")}


def test_a_run_may_override_values_but_only_those_that_exist(read):
    (graph,) = read("AS SELECT ${bizdate}, ${cyctime}").graphs
    plan = Plan(graph, "t", NIGHT_IN_SHANGHAI, {"bizdate": 20250101, "cyctime": None})
    assert plan.steps()[0].job.sql == "SELECT 20250101, 20250102020000"
    with pytest.raises(ProgrammingError, match="did you mean bizdate"):
        Plan(graph, "t", NIGHT_IN_SHANGHAI, {"biz_date": "1"}).steps()


def test_an_override_may_be_a_flags_value(read):
    (graph,) = read("AS BEGIN SET odps.sql.timezone=${zone}; SELECT 1; END", "'param.zone'='UTC'").graphs
    for zone in ("UTC", "Asia/Tokyo"):
        assert Plan(graph, "t", NIGHT_IN_SHANGHAI, {"zone": zone}).steps()[0].job.hints == {
            "odps.sql.timezone": zone
        }


PIECES = [
    "${a}",
    "${a}",
    "'${b}'",
    "`${c}`",
    "--",
    "/*",
    "*/",
    "#CODE(",
    "#END CODE",
    *"'\"`\\${}@#-/.;1e \n",
]


@settings(derandomize=True, max_examples=500)
@given(st.lists(st.sampled_from(PIECES)).map(lambda pieces: Source("".join(["${a} ", *pieces]))))
def test_the_quick_search_for_parameters_agrees_with_the_tokenizer(source):
    def outcome(find):
        try:
            return [token for token in find(source) if "${" in token.text]
        except ProgrammingError as error:
            return str(error)

    assert outcome(tokens_with_parameters) == outcome(tokenize)


@settings(derandomize=True, max_examples=300)
@given(st.text("'\"`\\;-/* \n${}a1") | st.sampled_from(["1 OR 1=1", "DISTINCT", "x UNION SELECT 1", "ON"]))
def test_an_override_never_adds_sql(text):
    def tokens(sql):
        return tokenize(Source(substitute(sql, {"x": Value(text, trusted=False)})))

    assert [string_value(token.text) for token in tokens("""'a${x}' "${x}\\\\" """)] == [
        f"a{text}",
        f"{text}\\",
    ]
    alone = [token for token in tokens("${x}") if token.key not in "()-"]
    assert [token.kind for token in alone] in ([Kind.STRING], [Kind.NUMBER], [Kind.QUOTED_NAME])
    try:
        assert [token.kind for token in tokens("UNI${x}")] == [Kind.QUOTED_NAME]
    except ProgrammingError:
        assert not text.isalnum()


def test_a_manual_value_leaves_embedded_code_as_code():
    code = "#CODE ('lang'='PYTHON') day = '{}' #END CODE".format
    assert substitute(code("${day}"), {"day": Value("20260101", trusted=False)}) == code("20260101")


@pytest.mark.parametrize(
    ("parameters", "conf", "values"),
    [
        ("a=$bizdate b=${yyyymmdd-1}", {"a": "20261205"}, "20261205 20261204"),
        ("a=${yyyy-mm-dd} b=$[yyyymmddhh24]", {"a": "2026-12-05"}, "2026-12-05 2026120602"),
        ("a=${yyyymmdd-1} b=${yyyymm}", {"bizdate": "20261205"}, "20261204 202612"),
        ("a=$cyctime b=$bizdate", {"a": "20261205070000"}, "20261205070000 20261204"),
        ("a=$bizdate b=${yyyymmdd-6}", {"b": "20260101"}, "20260228 20260101"),
        ("a=$bizdate b=${yyyymmdd-1}", {"a": "any", "b": "text"}, "any text"),
        ("a=${dd/mm/yy} b=$bizdate", {"a": "05/12/26"}, "05/12/26 20261205"),
        ("a=${yyyy-mm-dd}T00:00 b=$bizdate", {"a": "2026-12-05T00:00"}, "2026-12-05T00:00 20261205"),
        ("a=$[hh24] b=$cyctime", {"a": "07"}, "07 20260301070000"),
        ("a=$[yyyymmddhh24-1/24] b=$gmtdate", {"a": "2026120523"}, "2026120523 20261206"),
        ("a=$[yyyymmdd-3/24] b=$cyctime", {"a": "20261205"}, "20261205 20261206020000"),
        ("a=$[yyyymmddhh24-6/24] b=$cyctime", {"a": "2026010100"}, "2026010100 20260301020000"),
        ("a=${yyyymm}01 b=$bizdate", {"a": "20260101"}, "20260101 20260228"),
        ("a=${yyyymm} b=$bizdate", {"a": "202602"}, "202602 20260228"),
        ("a=${yyyymm} b=$bizdate", {"a": "202511"}, None),
        ("a=$[hh24] b=$cyctime", {"a": "25"}, None),
        ("a=$bizdate b=${yyyymmdd-1}", {"a": "20261305"}, None),
        ("a=$bizmonth b=${yyyymm-2}", {"a": "202510"}, None),
        ("a=${yyyymmdd-1} b=${yyyymmdd-2}", {"a": "20251205"}, None),
    ],
)
def test_an_override_moves_every_date_or_is_refused(read, parameters, conf, values):
    properties = ", ".join("'param.{}'='{}'".format(*each.split("=")) for each in parameters.split())
    (graph,) = read("AS SELECT '${a} ${b}'", properties, timezone="Asia/Shanghai").graphs
    plan = Plan(graph, "t", NIGHT_IN_SHANGHAI, conf)
    if values is None:
        with pytest.raises(ProgrammingError, match="no date for b follows from that"):
            plan.steps()
    else:
        assert plan.steps()[0].job.sql == f"SELECT '{values}'"


@pytest.mark.parametrize(
    ("expressions", "conf", "last"),
    [
        ("$[yyyymmdd-1/24] $[hh24-1/24] $[yyyymmddhh24-1/24]", {"a": "20261205", "b": "23"}, "2026120523"),
        ("$bizdate $[hh24] $cyctime", {"a": "20261205", "b": "07"}, "20261206070000"),
        ("${yyyymm} ${dd} $gmtdate", {"a": "202612", "b": "31"}, "20270101"),
        ("$bizdate ${yyyymmdd-6} $gmtdate", {"a": "20261205", "b": "20260101"}, "20261206"),
        ("$bizdate ${yyyymm} $gmtdate", {"a": "20261205", "b": "202611"}, None),
        ("$bizdate ${yyyymmdd-6} ${yyyy-mm-dd-6}", {"b": "20260101"}, None),
    ],
)
def test_overrides_are_read_together(read, expressions, conf, last):
    properties = ", ".join(f"'param.{k}'='{v}'" for k, v in zip("abc", expressions.split(), strict=True))
    (graph,) = read("AS SELECT '${a} ${b} ${c}'", properties, timezone="Asia/Shanghai").graphs
    plan = Plan(graph, "t", NIGHT_IN_SHANGHAI, conf)
    if last is None:
        with pytest.raises(ProgrammingError, match=r"set only bizdate, .* or set (a, )?c too"):
            plan.steps()
    else:
        assert plan.texts["c"] == last
