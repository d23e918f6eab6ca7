"""The task that ends each run of a graph."""

import pytest

from airflow_maxcompute import ProgrammingError

DAILY = "SCHEDULE='daily at 02:00' TASKPROPERTIES ('timezone'='Asia/Shanghai'{})"
FAILING = " WHERE failif(true, 'no')"


def task(name, clauses, rest="", logged=""):
    return f"CREATE TASK {name} {clauses} AS INSERT INTO log SELECT '{name}{logged}', getdate(){rest};\n"


def log(maxcompute):
    return [name for (name,) in maxcompute.sql("SELECT name FROM log")]


@pytest.mark.parametrize(
    ("clauses", "rest", "expected"),
    [("", "", ["a", "b", "c"]), ("", FAILING, ["a"]), ("WHEN false", "", ["a"])],
)
def test_it_runs_last_however_the_run_ended(maxcompute, load, clauses, rest, expected):
    retrying = "TASKPROPERTIES ('schedule_strategy'='1')"
    load(
        task("last", "FINALIZE a TASKPROPERTIES ('baseline'='8')")
        + task("a", DAILY.format(""))
        + task("b", f"AFTER a {retrying} {clauses}", rest)
        + task("c", "AFTER b")
    )
    maxcompute.advance("2 days", may_fail="b")
    assert log(maxcompute) == [*expected, "last"] * 2


def test_it_runs_after_the_failure_that_quarantines_the_root(maxcompute, load):
    load(task("a", DAILY.format(", 'quarantine'='1'"), FAILING) + task("last", "FINALIZE a"))
    maxcompute.advance("3 days", may_fail="a")
    assert log(maxcompute) == ["last"]


def test_its_failure_alerts_and_leaves_no_date_owed(maxcompute, load):
    load(task("a", DAILY.format(""), logged="${bizdate}") + task("last", "FINALIZE a", FAILING))
    maxcompute.advance("1 day", may_fail="last")
    maxcompute.sql("ALTER TASK last SUSPEND")
    maxcompute.advance("2 days")
    maxcompute.sql("ALTER TASK last RESUME")
    maxcompute.advance("1 hour")
    assert [run.outcome for run in maxcompute.runs("last")] == ["failed", "skipped", "skipped"]
    assert [(alert.task, alert.kind) for alert in maxcompute.alerts] == [("last", "failed")]
    (described,) = maxcompute.records("DESC EXTENDED TASK last")
    assert (described["ScheduleText"], described["MissingDates"]) == ("FINALIZE a", "")
    with pytest.raises(ProgrammingError, match="is a finalizer"):
        maxcompute.sql("SHOW DATES FOR TASK last")


def test_an_owed_run_is_finalized_and_a_child_run_by_hand_is_not(maxcompute, load):
    dated = "${bizdate}"
    load(
        task("a", DAILY.format(""))
        + task("b", "AFTER a", logged=dated)
        + task("last", "FINALIZE a", "", dated)
    )
    maxcompute.sql("ALTER TASK b SUSPEND")
    maxcompute.advance("1 day")
    maxcompute.sql("ALTER TASK b RESUME")
    maxcompute.advance("1 minute")
    maxcompute.sql("EXECUTE TASK b")
    assert log(maxcompute) == ["a", "last20260301", "b20260301", "last20260301", "b20260301"]


def test_it_neither_holds_a_stream_nor_waits_for_an_unfinished_run(maxcompute, load):
    graph = """
        CREATE TABLE events (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM news ON TABLE events STRMPROPERTIES ('read_mode'='append');
        CREATE TASK a WHEN stream_has_data('news') AS INSERT INTO log SELECT 'a', getdate() FROM news;
    """ + task("b", "AFTER a", " WHERE failif(getdate() < DATETIME '2026-03-01 12:00:20', 'no')")
    load(graph + task("last", "FINALIZE a", " WHERE failif(second(getdate()) = 20, 'no')"))
    maxcompute.insert("events", [(1,)])
    maxcompute.advance("1 minute", may_fail=True)
    assert [run.outcome for run in maxcompute.runs("last")] == ["success", "failed"]
    assert maxcompute.records("DESC TASK a")[0]["ScheduleText"] == "'10 second'"
    maxcompute.insert("events", [(2,)])
    maxcompute.advance("10 seconds")
    assert log(maxcompute) == ["a", "last", "b", "a", "b", "last"]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (task("x", "FINALIZE a"), "both .* finalize a"),
        (task("x", "FINALIZE b"), "which is no root"),
        (task("x", "FINALIZE nope"), "finalizes nope, which is not a task"),
        (task("x", "FINALIZE a, b"), "belongs to one graph"),
        (task("x", "FINALIZE a AFTER b"), "remove AFTER"),
        (task("x", "FINALIZE a SCHEDULE='hourly'"), "cannot have a SCHEDULE"),
        (task("x", "FINALIZE a TASKPROPERTIES ('deadline'='08:00')"), "takes no 'deadline'"),
        (task("x", "AFTER last"), "last is a finalizer"),
        ("ALTER TASK last SET SCHEDULE='hourly'", "cannot have a SCHEDULE"),
        ("DROP TASK b; DROP TASK a", "nothing to finalize"),
    ],
)
def test_what_is_refused(maxcompute, sql, message):
    graph = task("a", DAILY.format("")) + task("last", "FINALIZE a") + task("b", "AFTER a")
    maxcompute.sql(f"SET odps.sql.periodic.task.enabled=true; {graph}")
    assert maxcompute.records("DESC EXTENDED TASK a")[0]["Children"] == "b"
    with pytest.raises(ProgrammingError, match=message) as caught:
        maxcompute.sql(sql)
    assert caught.value.location
