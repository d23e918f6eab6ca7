"""Task statements, on the in-memory scheduler."""

from datetime import UTC, datetime

import pytest

from airflow_maxcompute import DataError, Error, ProgrammingError, connect


@pytest.fixture
def sql(cursor):
    cursor.execute("SET odps.sql.periodic.task.enabled=true; CREATE TABLE log (n BIGINT)")

    def run(text):
        cursor.execute(text)
        names = [column[0] for column in cursor.description or []]
        return [dict(zip(names, row, strict=True)) for row in cursor] if names else None

    return run


def test_a_tick_consumes_its_stream_once(sql):
    sql("""
        CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM s ON TABLE src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');
        CREATE TASK copy SCHEDULE='10 seconds' WHEN stream_has_data('s') AS INSERT INTO log SELECT id FROM s;
        EXECUTE TASK copy; INSERT INTO src VALUES (7); EXECUTE TASK copy; EXECUTE TASK copy""")
    assert sql("SELECT n FROM log") == [{"n": 7}]
    assert len(sql("SHOW HISTORY FOR TASK copy")) == 1
    assert sql("DESC EXTENDED TASK copy")[0]["LastOutcome"] == "skipped"


def test_alter_changes_only_what_it_names(sql):
    sql("""
        CREATE TASK T SCHEDULE='5 minutes' TASKPROPERTIES('baseline'='3') COMMENT 'one' WHEN 1=2 AS SELECT 1;
        ALTER TASK t SUSPEND; ALTER TASK t SET TASKPROPERTIES('a.b'='c'); ALTER TASK t MODIFY WHEN 2=2""")
    (task,) = sql("DESC EXTENDED TASK t")
    expected = {
        "ScheduleText": "'5 minute'",
        "Comment": "one",
        "Condition": "2=2",
        "Query": "SELECT 1;",
        "Status": "SUSPENDED",
        "TaskProperties": "'a.b'='c', 'baseline'='3'",
        "Priority": "6",
    }
    assert {name: task[name] for name in expected} == expected


def test_a_refused_alter_changes_nothing(sql):
    sql("CREATE TASK t SCHEDULE='5 minutes' AS SELECT 1")
    before = sql("DESC TASK t")
    with pytest.raises(ProgrammingError, match="not a task property"):
        sql("ALTER TASK t SET SCHEDULE='1 minute' TASKPROPERTIES('nope'='1')")
    assert sql("DESC TASK t") == before


def test_replace_keeps_status_and_history(sql):
    sql("""
        CREATE TASK t SCHEDULE='1 minute' AS SELECT 1; EXECUTE TASK t; ALTER TASK t SUSPEND;
        CREATE OR REPLACE TASK t SCHEDULE='2 minutes' AS SELECT 2""")
    assert [(task["Name"], task["Status"]) for task in sql("SHOW TASKS")] == [("t", "SUSPENDED")]
    assert len(sql("SHOW HISTORY FOR TASK t")) == 1
    with pytest.raises(ProgrammingError, match="ALTER TASK t RESUME"):
        sql("EXECUTE TASK t")


def test_create_and_drop_need_the_flag(cursor):
    with pytest.raises(ProgrammingError, match=r"SET odps\.sql\.periodic\.task\.enabled=true"):
        cursor.execute("CREATE TASK t SCHEDULE='1 minute' AS SELECT 1")


def test_history_pages_from_the_newest_and_wait_finds_each_instance(sql):
    sql("CREATE TASK t SCHEDULE='1 minute' AS SELECT 1;" + "EXECUTE TASK t;" * 4)
    history = sql("SHOW HISTORY FOR TASK t")
    ids = [row["InstanceId"] for row in history]
    assert ids == sorted(set(ids), reverse=True)
    assert sql("SHOW HISTORY FOR TASK t LIMIT 2 OFFSET 1") == history[1:3]
    assert sql("SHOW HISTORY FOR TASK t LIMIT 1") == history[:1]
    assert sql("SHOW HISTORY FOR TASK t OFFSET 3") == history[3:]
    assert abs(datetime.fromisoformat(history[0]["CreateTime"]) - datetime.now(UTC)).total_seconds() < 60
    assert sql(f"WAIT {ids[0]}")[0]["Outcome"] == "Success"


def test_a_retry_resumes_at_the_statement_that_failed(sql):
    sql("""
        CREATE TABLE words (w STRING); INSERT INTO words VALUES ('x');
        CREATE TASK t SCHEDULE='1 minute' TASKPROPERTIES('schedule_strategy'='2') AS BEGIN
          INSERT INTO log VALUES (1);
          INSERT INTO log SELECT CAST(w AS BIGINT) FROM words;
        END""")
    with pytest.raises(DataError):
        sql("EXECUTE TASK t")
    assert sql("SELECT n FROM log") == [{"n": 1}]
    assert len(sql("SHOW HISTORY FOR TASK t")) == 1 + 3


def test_a_compile_error_is_not_retried(sql):
    sql("CREATE TASK t SCHEDULE='1 minute' TASKPROPERTIES('schedule_strategy'='2') AS SELECT * FROM nope")
    with pytest.raises(ProgrammingError, match="ODPS-0130131"):
        sql("EXECUTE TASK t")
    assert len(sql("SHOW HISTORY FOR TASK t")) == 1


def test_a_condition_that_fails_is_a_failure_and_not_false(sql):
    sql("CREATE TASK t SCHEDULE='1 minute' WHEN stream_has_data('nope') AS SELECT 1")
    with pytest.raises(ProgrammingError, match="nope"):
        sql("EXECUTE TASK t")


def test_a_table_may_be_named_task(sql):
    sql("CREATE TABLE task (a BIGINT)")
    assert sql("DESC task")


def test_a_stored_project_without_a_scheduler_says_how_to_attach_one(tmp_path):
    with connect(tmp_path) as connection, pytest.raises(Error, match="airflow-maxcompute up"):
        connection.cursor().execute("SHOW TASKS")


def test_without_a_clock_a_backfill_runs_at_once(sql):
    dated = "SCHEDULE='daily at 02:00' TASKPROPERTIES ('timezone'='UTC'"
    sql(f"""
        CREATE TASK first {dated}) AS INSERT INTO log VALUES (${{bizdate}});
        CREATE TASK second {dated}, 'wait_for'='first') AS INSERT INTO log VALUES (-${{bizdate}});
        BACKFILL TASK first FROM '20260301' TO '20260302'""")
    assert sorted(row["n"] for row in sql("SELECT n FROM log")) == [-20260302, -20260301, 20260301, 20260302]
    assert sql("SHOW BACKFILLS")[0]["State"] == "SUCCEEDED"
