"""Steps, frozen and dry-run tasks, and manual schedules, as a test on the fixture meets them."""

from argparse import Namespace
from datetime import datetime

import pytest
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_maxcompute.cli.render import render
from airflow_maxcompute.errors import Error

DAILY = 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\n'
SYNC = '[tasks.sync]\nstep = "DI"\nwrites = ["ods"]\n'
NODE = '[tasks.node]\nstep = "pyodps"\nfile = "node.py"\nwrites = ["ods"]\n'
REPORT = "INSERT OVERWRITE TABLE report PARTITION (ds='${bizdate}') SELECT id FROM ods WHERE ds='${bizdate}';"
FILL = "INSERT OVERWRITE TABLE ods PARTITION (ds='${bizdate}') SELECT 1;"


@pytest.fixture
def load(maxcompute, write_files):
    for table in ("ods", "report"):
        maxcompute.sql(f"CREATE TABLE {table} (id BIGINT) PARTITIONED BY (ds STRING)")

    def load(settings, files=None, top=DAILY, **steps):
        folder = write_files({"flow.toml": top + settings, "report.sql": REPORT, **(files or {})}, "flow")
        maxcompute.load(folder, steps=steps)

    return load


def outcomes(maxcompute, task):
    return [run.outcome for run in maxcompute.runs(task)]


def dates(maxcompute, task):
    return sorted(row[:2] for row in maxcompute.sql(f"SHOW DATES FOR TASK {task}"))


def failing(error, calls):
    def step():
        calls.append(error)
        raise error

    return step


def test_a_function_gets_what_it_names_and_runs_before_the_readers_of_its_tables(maxcompute, load):
    seen = []

    def sync(bizdate, region, args, code, tick, unknown=3):
        seen.append((region, args, code, tick.isoformat(), unknown))
        maxcompute.insert("ods", [(7, bizdate)])

    load(SYNC + 'file = "sync.json"\nparams = { region = "cn" }', {"sync.json": '{"a": "${b}"}'}, sync=sync)
    maxcompute.advance("1 day")
    args = {"bizdate": "20251231", "region": "cn"}
    assert seen == [("cn", args, '{"a": "${b}"}', "2026-01-01T02:00:00+08:00", 3)]
    assert maxcompute.sql("SELECT * FROM report WHERE ds > '0'") == [(7, "20251231")]
    assert maxcompute.records("DESC TASK sync")[0]["TaskType"] == "DI"
    assert [row["Outcome"] for row in maxcompute.records("SHOW HISTORY FOR TASK sync")] == ["Success"]


def test_what_cannot_be_called_as_a_step_is_refused(maxcompute, load):
    def yielding():
        yield

    with pytest.raises(AssertionError, match="sync"):
        load(SYNC)
    for wrong, fault in [(yielding, "yields"), (dict, "is the class dict"), ("ls", "is a str")]:
        with pytest.raises(TypeError, match=fault):
            load(SYNC, sync=wrong)
    load(SYNC + "schedule_strategy = 2", sync=lambda bizdat: None)
    with pytest.raises(AssertionError, match="takes 'bizdat', which is none of args, code, tick, bizdate"):
        maxcompute.advance("1 day")
    assert len(maxcompute.runs("sync")[0].tries) == 1


@pytest.mark.parametrize(
    ("error", "tries", "own", "child"),
    [
        (ValueError("no"), 3, "failed", "upstream_failed"),
        (SystemExit(2), 3, "failed", "upstream_failed"),
        (AirflowFailException("no"), 1, "failed", "upstream_failed"),
        (AirflowSkipException("no"), 1, "skipped", "skipped"),
        (SystemExit(0), 1, "success", "success"),
    ],
)
def test_an_exception_decides_the_outcome(maxcompute, load, error, tries, own, child):
    load(SYNC + "schedule_strategy = 2", sync=failing(error, calls := []))
    maxcompute.advance("1 day", may_fail=True)
    assert (len(calls), outcomes(maxcompute, "sync"), outcomes(maxcompute, "report")) == (
        tries,
        [own],
        [child],
    )
    assert [alert.kind for alert in maxcompute.alerts] == ["failed"] * (own == "failed")


def test_a_failed_assertion_does_not_run_the_step_again(maxcompute, load):
    calls = []
    load(SYNC + 'schedule_strategy = 2\nassert.some = "SELECT 1"', sync=lambda: calls.append(1))
    maxcompute.advance("1 day", may_fail=True)
    (run,) = maxcompute.runs("sync")
    assert (calls, len(run.tries), run.outcome) == ([1], 3, "failed")


def test_when_is_asked_before_a_step_and_not_again_once_it_has_begun(maxcompute, load):
    calls = []

    async def sync(bizdate):
        calls.append(bizdate)
        maxcompute.sql("DROP TABLE IF EXISTS flag")
        assert len(calls) > 1

    load(SYNC + "schedule_strategy = 1\nwhen = \"table_exists('flag')\"", sync=sync)
    maxcompute.advance("1 day")
    maxcompute.sql("CREATE TABLE flag (id BIGINT)")
    maxcompute.advance("1 day")
    assert (calls, outcomes(maxcompute, "sync")) == (["20260101"] * 2, ["skipped", "success"])


def test_owed_and_backfilled_dates_reach_a_step(maxcompute, load):
    calls = []
    load(SYNC, sync=lambda **args: calls.append(args["bizdate"]))
    maxcompute.sql("ALTER TASK sync SUSPEND")
    maxcompute.advance("2 days")
    maxcompute.sql("ALTER TASK sync RESUME")
    maxcompute.advance("1 minute")
    maxcompute.sql("BACKFILL TASK sync FROM '20251201' TO '20251202'")
    maxcompute.advance("1 minute")
    assert calls == ["20251231", "20260101", "20251201", "20251202"]


def test_a_reader_s_owed_date_is_missing_once_a_step_may_have_replaced_its_input(maxcompute, load):
    load(SYNC, sync=lambda: None)
    maxcompute.sql("ALTER TASK report SUSPEND")
    maxcompute.advance("2 days")
    maxcompute.sql("ALTER TASK report RESUME")
    maxcompute.advance("1 minute")
    assert dates(maxcompute, "report") == [("20251231", "MISSING"), ("20260101", "SUCCEEDED")]
    maxcompute.sql("BACKFILL TASK sync FROM '20251231' TO '20251231'")
    maxcompute.advance("1 minute")
    assert dates(maxcompute, "report")[0] == ("20251231", "SUCCEEDED")


def test_render_shows_a_step_s_parameters_and_no_sql_of_a_frozen_file(write_files, capsys):
    settings = f"{DAILY}{SYNC}[tasks.report]\nfrozen = true"
    folder = write_files({"flow.toml": settings, "report.sql": REPORT}, "flow")
    for task in ("sync", "report"):
        render(Namespace(folder=folder, timezone=None, params=[], task=task, at=None))
    shown = capsys.readouterr()
    assert "--   bizdate = '20" in shown.out
    assert ("INSERT" in shown.out, "report is frozen" in shown.err) == (False, True)


def test_a_pyodps_node_runs_as_it_is_and_its_options_end_with_it(maxcompute, load):
    from odps import options

    node = """
import sys
from concurrent.futures import ThreadPoolExecutor
from odps import ODPS
assert __name__ == "__main__" and o is odps and not options.tunnel.use_instance_tunnel
assert options.sql.settings is None and ODPS("id", "secret", "other").endpoint == o.endpoint
options.sql.settings = {"odps.sql.type.system.odps2": "true"}
sql = "INSERT INTO ods PARTITION (ds='%s') VALUES (%d)" % (args["bizdate"], len("${bizdate}"))
with ThreadPoolExecutor() as pool:
    instance = pool.submit(o.execute_sql, sql).result()
assert instance.priority == 2 and "own.flag" in instance.get_tasks()[0].properties["settings"]
with o.execute_sql("SELECT DATETIME '2026-01-01 08:00:00'").open_reader(tunnel=True) as reader:
    assert reader[0][0].hour == 8
sys.exit(0)
"""
    load(NODE + 'baseline = 7\nhints = { "own.flag" = "1" }', {"node.py": node})
    maxcompute.advance("2 days")
    assert sorted(maxcompute.sql("SELECT * FROM report WHERE ds > '0'")) == [
        (10, "20251231"),
        (10, "20260101"),
    ]
    assert (options.sql.settings, options.priority, options.tunnel.use_instance_tunnel) == (None, None, True)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f():\n    1 / 0\nf()", r"failed at \S*node.py:2: ZeroDivisionError"),
        ("raise ValueError(args['db_password'])", r"ValueError: \*\*\*"),
    ],
)
def test_a_failure_of_a_node_names_its_line_and_no_secret(maxcompute, load, code, message):
    load(NODE + 'params = { db_password = "hunter2hunter2" }', {"node.py": code})
    with pytest.raises(AssertionError, match=message) as failure:
        maxcompute.advance("1 day")
    assert "hunter2" not in f"{failure.value} {failure.value.__cause__}"


BROKEN = """schedule_strategy = 2
when = "table_exists('a')"
wait_until = "table_exists('b')"
assert.a = "SELECT 1"
"""


def test_a_frozen_file_fails_each_date_and_thawing_runs_none_of_them(maxcompute, load):
    load(f"[tasks.fill]\nfrozen = true\nquarantine = 1\n{BROKEN}", {"fill.sql": FILL})
    maxcompute.advance("2 days", may_fail="fill")
    assert [len(run.tries) for run in maxcompute.runs("fill")] == [1, 1]
    assert "to thaw it, remove frozen = true" in str(maxcompute.runs("fill")[0].error)
    assert outcomes(maxcompute, "report") == ["upstream_failed"] * 2
    described = maxcompute.records("DESC EXTENDED TASK fill")[0]
    assert (described["Checks"], described["Instances"], described["Now"][:19]) == (
        "0",
        "0",
        "Task fill is frozen",
    )
    load("", {"fill.sql": FILL})
    maxcompute.advance("1 day")
    assert maxcompute.sql("SELECT ds FROM report WHERE ds > '0'") == [("20260102",)]
    assert dates(maxcompute, "fill")[:2] == [("20251231", "FAILED"), ("20260101", "FAILED")]


def test_a_dry_run_succeeds_with_nothing_done(maxcompute, load):
    load(
        f"{SYNC}dry_run = true\n[tasks.fill]\ndry_run = true\n{BROKEN}", {"fill.sql": FILL}, sync=pytest.fail
    )
    maxcompute.advance("1 day")
    assert [outcomes(maxcompute, name) for name in ("sync", "fill", "report")] == [["success"]] * 3
    assert maxcompute.sql("SELECT * FROM ods WHERE ds > '0'") == []


def test_a_dry_run_overwrites_nothing_that_an_owed_date_needs(maxcompute, load):
    files = {"fill.sql": "INSERT OVERWRITE TABLE scratch SELECT '${bizdate}';"}
    files["report.sql"] = "INSERT OVERWRITE TABLE report PARTITION (ds='${bizdate}') SELECT id FROM scratch;"
    maxcompute.sql("CREATE TABLE scratch (id BIGINT)")
    load("[tasks.fill]\ndry_run = true", files)
    maxcompute.sql("ALTER TASK report SUSPEND")
    maxcompute.advance("2 days")
    maxcompute.sql("ALTER TASK report RESUME")
    maxcompute.advance("1 minute")
    assert dates(maxcompute, "report") == [("20251231", "SUCCEEDED"), ("20260101", "SUCCEEDED")]


def test_a_task_made_by_sql_thaws_as_its_error_says(maxcompute):
    maxcompute.sql("CREATE TASK a SCHEDULE='manual' TASKPROPERTIES ('frozen'='true') AS SELECT 1")
    with pytest.raises(Error, match="frozen") as failure:
        maxcompute.sql("EXECUTE TASK a")
    maxcompute.sql(str(failure.value).rpartition("run ")[2] + "; EXECUTE TASK a")
    assert outcomes(maxcompute, "a") == ["failed", "success"]


def test_a_manual_flow_runs_only_when_it_is_executed(maxcompute, load):
    calls = []
    load(
        SYNC,
        top='schedule = "manual"\ntimezone = "Asia/Shanghai"\n',
        sync=lambda bizdate: calls.append(bizdate),
    )
    maxcompute.advance(to=datetime(2026, 3, 2, 12))
    assert maxcompute.runs() == []
    maxcompute.sql("EXECUTE TASK flow")
    assert (calls, outcomes(maxcompute, "report")) == (["20260301"], ["success"])
    described = maxcompute.records("DESC EXTENDED TASK flow")[0]
    assert (described["ScheduleText"], described["NextTick"]) == ("'manual'", "")
    assert described["Now"] == "It has no ticks. EXECUTE TASK flow runs it."
    for statement in ("BACKFILL TASK flow FROM '20260101' TO '20260102'", "SHOW DATES FOR TASK flow"):
        with pytest.raises(Error, match="has no business dates"):
            maxcompute.sql(statement)
