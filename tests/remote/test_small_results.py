"""Results that come from `?result`. The CSV written out here has the service's known forms."""

import base64
from datetime import date, datetime
from decimal import Decimal

import pytest

from airflow_maxcompute.backend import Job, NotAllowedError, run_job, wait_for
from airflow_maxcompute.errors import START, ProgrammingError
from airflow_maxcompute.sql.flags import WHEN_CHECK
from airflow_maxcompute.tasks.running.streams import read_backlog
from airflow_maxcompute.tasks.running.when import condition_step, evaluate_condition
from airflow_maxcompute.wire import documents
from airflow_maxcompute.wire.result_csv import exact_rows, read_csv
from tests.faults import Reply

PROJECT = "/api/projects/local"
THREE = "FROM VALUES (1), (2), (3) t(n)"
LONG = "FROM (SELECT explode(sequence(1, 101)) AS a) t LATERAL VIEW explode(sequence(1, 100)) u AS b"


def kinds(proxy):
    return {call.kind for call in proxy.calls}


def answer(proxy, text, form="csv"):
    result = f'<Result Format="{form}"><![CDATA[{text}]]></Result>'
    reply = f'<Instance><Tasks><Task Type="SQL"><Status>Success</Status>{result}</Task></Tasks></Instance>'
    proxy.inject("result", lambda _: Reply(200, {}, reply.encode()))


def sent(remote, proxy, sql):
    """Return the task element that the server gives for a statement."""
    remote.result(wait_for(remote, remote.submit(Job(sql))).id)
    call = next(call for call in reversed(proxy.calls) if call.kind == "result")
    return documents.parse(proxy.forward(call).body).find("Tasks/Task")


def same(wired, local):
    return (list(wired.columns), repr(list(wired.rows))) == (list(local.columns), repr(list(local.rows)))


@pytest.mark.parametrize(
    ("values", "line"),
    [
        ("-7, true, 2.0, 1e300, 2.5e-7, CAST(NULL AS INT)", r'-7,true,2.0,1e300,2.5e-7,"\N"'),
        ("CAST(1.1 AS FLOAT), CAST(3.4028234e38 AS FLOAT), 1.25BD", '1.1,3.402823e+38,"1.25"'),
        (r"""'say "hi", Li', '', '\\N', CAST('ab' AS CHAR(4))""", r'"say ""hi"", Li","",""\N"","ab  "'),
        ("unhex('41FE00'), JSON '[1]'", '"A=FE=00","[1]"'),
        ("DATE '2024-02-29', DATETIME '2024-02-29 01:02:03'", '"2024-02-29",2024-02-29 01:02:03'),
        (
            "TIMESTAMP '2024-02-29 01:02:03.000000007', TIMESTAMP_NTZ '2024-02-29 01:02:03'",
            '"2024-02-29 01:02:03.000000007","2024-02-29 01:02:03"',
        ),
        (
            "ARRAY('a,b', NULL), MAP('k', CAST(NULL AS INT)), NAMED_STRUCT('x', 1)",
            '"[a,b, NULL]","{k:NULL}","{x:1}"',
        ),
        ("INTERVAL '3-4' YEAR TO MONTH, INTERVAL '3 04:05:06' DAY TO SECOND", '"3-4","3 04:05:06.000000000"'),
    ],
)
def test_the_server_writes_each_cell_as_the_service_does(remote, proxy, values, line):
    result = sent(remote, proxy, f"SELECT {values}").find("Result")
    assert (result.attrib, result.text.split("\r\n")[1:]) == ({"Format": "csv"}, [line, ""])


def test_the_server_sends_nothing_extra_and_base64_only_when_needed(remote, proxy):
    task = sent(remote, proxy, "SELECT '中' AS b, 1 AS b")
    assert [child.tag for child in task] == ["Name", "Status", "Result"]
    assert task.find("Result").attrib == {"Transform": "Base64", "Format": "csv"}
    assert base64.b64decode(task.findtext("Result")).decode() == '"b","b2"\r\n"中",1\r\n'
    assert sent(remote, proxy, "DROP TABLE IF EXISTS absent").find("Result").attrib == {"Format": "text"}


def test_the_csv_is_cut_silently_and_the_result_is_not(remote, proxy):
    sql = f"SELECT a > b {LONG}"
    assert sent(remote, proxy, sql).findtext("Result").count("\n") == 1 + 10_000
    assert len(run_job(remote, Job(sql)).rows) == 10_100


def test_a_batch_of_checks_asks_for_nothing_but_its_output(remote, proxy):
    conditions = ["(1 < 2)", "(1 > 2)", "(NULL)", "('true')", "(1)"] * 50
    result = run_job(remote, Job(f"SELECT {', '.join(conditions)}", {WHEN_CHECK: "true"}))
    assert repr(result.rows) == repr([(True, False, None, "true", 1) * 50])
    assert kinds(proxy) <= {"submit", "status", "taskstatus", "result"}


@pytest.mark.parametrize("cell", ['"true"', "1", "1.0", r'""\N""', "2024-01-01 00:00:00"])
def test_a_condition_that_is_not_boolean_is_an_error(remote, proxy, cell):
    answer(proxy, f'"_c0"\r\n{cell}\r\n')
    with pytest.raises(ProgrammingError, match="must be true or false"):
        evaluate_condition(remote, condition_step("true", START, {}))
    assert "downloads" not in kinds(proxy)


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT count(*) {THREE}",
        f"SELECT count(DISTINCT n) AS kinds, count(*) > 0 has_rows, CAST(avg(n) AS DOUBLE) `mean` {THREE}",
        f"WITH w AS (SELECT n {THREE} UNION ALL SELECT 4) SELECT 'total', count_if(n > 1) FROM w",
        f"SELECT CAST(n AS INT), n = 2 {THREE} ORDER BY n LIMIT 3",
        f"SELECT CAST(n AS STRING) {THREE} WHERE n > 3",
        r"""SELECT '\\N', '"\\N"', '', 'a,"中"', CAST(NULL AS STRING), table_exists('absent')""",
        "SELECT CAST('2024-02-29' AS DATE), CAST('1969-12-31 23:59:59.999999999' AS TIMESTAMP)",
    ],
)
def test_a_result_whose_types_are_certain_opens_no_session(remote, emulator, proxy, sql):
    assert same(run_job(remote, Job(sql)), run_job(emulator, Job(sql)))
    assert ("downloads" in kinds(proxy), len(proxy.submissions)) == (False, 1)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT CAST(1 AS FLOAT)",
        "SELECT CAST(1 AS INT) + 1L",
        "SELECT CAST(1 AS INT) AS n UNION ALL SELECT CAST(1 AS BIGINT) AS n LIMIT 1",
        f"SELECT count(*) / 3 {THREE}",
        f"SELECT t.*, CAST(n AS STRING) {THREE} LIMIT 1",
        "SELECT CAST(TIMESTAMP '2024-02-29 01:02:03.456' AS DATETIME)",
        "SELECT CAST(ARRAY(1) AS ARRAY<BIGINT>)",
        r"SELECT 'a\r\nb'",
        "SELECT IF(false, 1, NULL)",
    ],
)
def test_any_other_result_comes_through_the_tunnel(remote, emulator, proxy, sql):
    assert same(run_job(remote, Job(sql)), run_job(emulator, Job(sql)))
    assert "downloads" in kinds(proxy)


def test_a_result_at_the_projects_own_limit_may_be_cut(remote, proxy):
    limit = "<Property><Name>READ_TABLE_MAX_ROW</Name><Value>2</Value></Property>"
    proxy.inject(
        PROJECT, lambda _: Reply(200, {}, f"<Project><Properties>{limit}</Properties></Project>".encode())
    )
    answer(proxy, '"_c0"\r\n1\r\n1\r\n')
    assert list(run_job(remote, Job(f"SELECT count(*) {THREE} GROUP BY n")).rows) == [(1,)] * 3


def test_a_backlog_opens_no_session(remote, proxy):
    for sql in (
        "CREATE TABLE source (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true')",
        "CREATE STREAM changes ON TABLE source STRMPROPERTIES ('read_mode'='append')",
        "INSERT INTO source VALUES (1)",
    ):
        run_job(remote, Job(sql))
    backlog = read_backlog(remote, "changes")
    assert (backlog.table, backlog.offset, backlog.latest) == ("local.source", 1, 2)
    assert "downloads" not in kinds(proxy)


@pytest.mark.parametrize("text", ["", "+---+\n| n |\n+---+\n"])
def test_a_query_that_prints_no_csv_comes_through_the_tunnel(remote, proxy, text):
    answer(proxy, text, "text")
    assert list(run_job(remote, Job(f"SELECT count(*) {THREE}")).rows) == [(3,)]


def test_ddl_that_prints_a_line_break_has_no_result(remote, proxy):
    answer(proxy, "\n", "text")
    assert run_job(remote, Job("DROP TABLE IF EXISTS gone")) is None


@pytest.mark.parametrize("drawn", [None, "+---+\n| n |\n+---+\n| 7 |\n+---+\n"])
def test_a_query_inside_a_script_gives_rows(remote, proxy, drawn):
    if drawn:
        answer(proxy, drawn, "text")
    script = Job("IF (1 < 2) SELECT 7L AS n;", {"odps.sql.submit.mode": "script"})
    assert list(run_job(remote, script).rows) == [(7,)]


@pytest.mark.parametrize("refusals", [1, 2], ids=["first rows only", "no tunnel at all"])
@pytest.mark.parametrize("sql", ["SELECT 1", f"SELECT n, n * 1.5BD {THREE} ORDER BY n LIMIT 9"])
def test_an_account_that_may_neither_download_nor_describe_gets_a_small_result(
    remote, emulator, proxy, sql, refusals
):
    proxy.refuse(PROJECT, 403, "NoPermission")
    proxy.refuse("downloads", 403, "NoPermission", times=refusals)
    assert same(run_job(remote, Job(sql)), run_job(emulator, Job(sql)))


@pytest.mark.parametrize("sql", [f"SELECT a {LONG}", "SELECT ARRAY('a, b')"])
def test_such_an_account_never_gets_a_cut_or_guessed_result(remote, proxy, sql):
    proxy.refuse(PROJECT, 403, "NoPermission")
    proxy.refuse("downloads", 403, "NoPermission", times=2)
    with pytest.raises(NotAllowedError):
        run_job(remote, Job(sql))


def test_a_lower_limit_is_found_without_describing_the_project(remote, proxy):
    proxy.refuse(PROJECT, 403, "NoPermission")
    proxy.refuse("downloads", 403, "NoPermission", times=2)
    answer(proxy, '"n"\r\n1\r\n2\r\n')
    answer(proxy, '"col"\r\n""\r\n"x"\r\n')
    with pytest.raises(NotAllowedError):
        run_job(remote, Job(f"SELECT n {THREE}"))


@pytest.mark.parametrize(
    ("kind", "status", "code"),
    [
        ("downloads", 429, "FlowExceeded"),
        ("downloads", 400, "InvalidArgument"),
        ("service", 404, "NoSuchObject"),
    ],
)
def test_a_small_result_does_not_need_the_tunnel(remote, proxy, kind, status, code):
    proxy.refuse(kind, status, code)
    result = run_job(remote, Job(f"SELECT max(n), 0.5 {THREE}"))
    assert ([column.type for column in result.columns], result.rows) == (["INT", "DOUBLE"], [(3, 0.5)])
    assert "data" not in kinds(proxy)


@pytest.mark.parametrize("kind", ["service", "downloads"])
def test_a_small_result_gets_past_a_gateway_that_blocks_the_tunnel(remote, proxy, kind):
    proxy.inject(kind, lambda _: Reply(404, {}, b"<html>Not Found</html>"))
    assert run_job(remote, Job(f"SELECT max(n) {THREE}")).rows == [(3,)]
    assert (kind in kinds(proxy), "data" in kinds(proxy)) == (True, False)


def test_cells_are_read_by_their_types():
    line = r'"POINT (3 4)","-1.50","0001-01-01","9999-12-31 23:59:59.999999999",1.5e-7,""\N"","\N"'
    types = ["GEOGRAPHY", "DECIMAL(3,2)", "DATE", "TIMESTAMP", "DOUBLE", "STRING", "STRING"]
    assert exact_rows(read_csv(",".join(['"c"'] * 7) + f"\n{line}\n"), types) == [
        ("POINT (3 4)", Decimal("-1.50"), date.min, datetime.max, 1.5e-7, r"\N", None)
    ]


@pytest.mark.parametrize(
    "text", ["", '"a"', '"a"\n1', '"a"\n"cut\n', '"a","b"\n1\n', '"a"\n1,', '"a"\n"x"y\n']
)
def test_damaged_csv_is_not_read(text):
    assert read_csv(text) is None
