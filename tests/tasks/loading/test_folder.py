import codecs
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.running.plan import Plan

GOOD = "CREATE TASK good SCHEDULE = '10 seconds' AS SELECT 1;"


@pytest.fixture
def read(write_files):
    return lambda files: read_folder(write_files(files), shown_as=Path())


def steps_of(folder, name):
    (graph,) = [graph for graph in folder.graphs if name in graph.tasks]
    return Plan(graph, name, datetime.now(UTC)).steps()


def test_a_block_body_is_not_cut_at_its_semicolons(read):
    folder = read(
        {
            "a.sql": """
            CREATE TASK t SCHEDULE='1 minute' AS BEGIN
              INSERT INTO a SELECT CASE WHEN 1=1 THEN 1 END; INSERT INTO b SELECT 2;
            END;
            CREATE TASK u SCHEDULE='1 minute' AS SELECT 3"""
        }
    )
    assert [step.job.sql for step in steps_of(folder, "t")] == [
        "INSERT INTO a SELECT CASE WHEN 1=1 THEN 1 END",
        "INSERT INTO b SELECT 2",
    ]
    assert [step.job.sql for step in steps_of(folder, "u")] == ["SELECT 3"]


def test_set_applies_to_the_tasks_below_it_and_properties_win(read):
    before, after = read(
        {
            "a.sql": """
            SET odps.sql.periodic.task.enabled=true;
            CREATE TASK before SCHEDULE='1 minute' AS SELECT 1;
            SET odps.sql.timezone=Asia/Shanghai; set odps.stage.mapper.mem = 1024;
            CREATE TASK after SCHEDULE='1 minute' TASKPROPERTIES('odps.stage.mapper.mem'='2048')
            AS SELECT 1;"""
        }
    ).tasks
    assert before.hints == {}
    assert after.hints == {"odps.sql.timezone": "Asia/Shanghai", "odps.stage.mapper.mem": "2048"}


@pytest.mark.parametrize(
    ("properties", "priority"),
    [
        ("'schedule_strategy'='1'", 8),
        ("'baseline'='3'", 6),
        ("'BASELINE'='8'", 1),
        ("'baseline'='8', 'odps.instance.priority'='7'", 7),
        ("'odps.instance.priority'='0'", 0),
    ],
)
def test_priority_follows_the_baseline_unless_it_is_given(read, properties, priority):
    sql = f"CREATE TASK t SCHEDULE='1 minute' TASKPROPERTIES({properties}) WHEN true AS SELECT 1"
    plan = Plan(*read({"a.sql": sql}).graphs, "t", datetime.now(UTC))
    assert plan.steps()[0].job.priority == plan.condition().job.priority == priority


@pytest.mark.parametrize(
    ("sql", "culprit", "advice"),
    [
        ("CREATE TASK t SCHEDULE='ten seconds' AS SELECT 1", "'ten", "is not a schedule; write '10 seconds'"),
        ("CREATE TASK t SCHEDULE='9 seconds' AS SELECT 1", "'9", "'10 seconds' to '59 seconds'"),
        ("CREATE TASK t SCHEDULE='60 minutes' AS SELECT 1", "'60", "'1 minute' to '59 minutes'"),
        ("CREATE TASK t SCHEDULE=10 seconds AS SELECT 1", "10", "a quoted schedule"),
        ("CREATE TASK t SCHEDULE=‘1 minute’ AS SELECT 1", "‘", "type the plain '"),
        ("CREATE TASK t AS SELECT 1", "t AS", "add one such as SCHEDULE"),
        ("CREATE TASK SCHEDULE='1 minute' AS SELECT 1", "SCHEDULE", "the task's name"),
        ("CREATE TASK `a b` SCHEDULE='1 minute' AS SELECT 1", "`a", "letters, digits and underscores"),
        ("CREATE TASK t SCHEDULE='1 minute' SELECT 1", "SELECT", "or AS and the task's statement"),
        ("CREATE TASK t SCHEDULE='1 minute' COMMENT 'a' comment 'b' AS SELECT 1", "comment", "keep one"),
        (
            f"CREATE TASK t SCHEDULE='1 minute' COMMENT '{'汉' * 342}' AS SELECT 1",
            "'汉",
            "shorten it to 1024",
        ),
        ("CREATE TASK t SCHEDULE='1 minute' AS DROP TABLE a", "DROP", "between BEGIN and END"),
        ("CREATE TASK t SCHEDULE='1 minute' AS BEGIN END", "BEGIN", "put a statement"),
        ("CREATE TASK t SCHEDULE='1 minute' AS BEGIN DROP TASK u; END", "DROP", "move it after END"),
        (
            "CREATE TASK t SCHEDULE='1 minute' AS SELECT 1 create task u",
            "create",
            "end the one before it with ;",
        ),
        ("CREATE TABLE a (b INT) create task u SCHEDULE='1 minute' AS SELECT 1", "create", "with ;"),
        (
            "CREATE TASK t SCHEDULE='1 minute' TASKPROPERTIES('baselin'='1') AS SELECT 1",
            "'base",
            "'baseline'?",
        ),
        (
            "CREATE TASK t SCHEDULE='1 minute' TASKPROPERTIES('baseline'='2') AS SELECT 1",
            "'base",
            "1, 3, 5, 7, 8",
        ),
        (
            "CREATE TASK t SCHEDULE='1 minute' TASKPROPERTIES('timeout'='9') AS SELECT 1",
            "'time",
            "'90 seconds'",
        ),
        (
            "CREATE TASK t SCHEDULE='1 minute' WHEN 1=1 AND md5('a')='' AS SELECT 1",
            "md5",
            "not on the whitelist",
        ),
        (
            "CREATE TASK t SCHEDULE='1 minute' WHEN stream_hasdata('a') AS SELECT 1",
            "stream",
            "STREAM_HAS_DATA?",
        ),
        ("CREATE TASK t SCHEDULE='1 minute' WHEN stream_has_data(sx) AS SELECT 1", "sx", "write 'sx'"),
        ("CREATE TASK t SCHEDULE='1 minute' WHEN 0 < (select 1) AS SELECT 1", "select", "subquery"),
        ("CREATE TASK t SCHEDULE='1 minute' WHEN if(true, 1, 0) AS SELECT 1", "if", "true or false"),
        ("SET odps.instance.priority=10", "10", "0 (first) to 9 (last)"),
        ("SET odps.instance.priority='high'", "'high", "0 (first) to 9 (last)"),
        ("CREATE TASK t SCHEDULE='1 minute' AS SELECT 1 set odps.a=1", "set", "with ;"),
        (
            "CREATE TASK t SCHEDULE='1 minute' TASKPROPERTIES('pool'='a','Pool'='b') AS SELECT 1",
            "'Pool",
            "keep one",
        ),
        ("INSERT INTO a VALUES (1)", "INSERT", "put it in a task's body"),
        ("DROP TASK t", "DROP", "cannot stand in a task file"),
        ("CREATE TABLE a AS SELECT 1", "CREATE", "list the columns"),
    ],
    ids=lambda value: value[:50],
)
def test_a_fault_names_its_file_line_column_and_fix(read, sql, culprit, advice):
    folder = read(
        {"bad.sql": f"CREATE TASK sibling SCHEDULE='1 minute' AS SELECT 1;\n\n{sql}", "good.sql": GOOD}
    )
    (problem,) = folder.errors
    assert str(problem.location) == f"bad.sql:3:{sql.index(culprit) + 1}"
    assert advice in problem.message
    assert [task.name for task in folder.tasks] == ["good"]


@pytest.mark.parametrize(
    "condition",
    [
        "weekday(getdate()) < 5 AND NOT table_exists('a')",
        "hour(current_timestamp()) BETWEEN 9 AND 17 OR max_pt('t') IN ('a', 'b')",
        "CASE WHEN 1 = 1 THEN isdate('a', 'b') ELSE false END",
        "coalesce(partition_exists('t', '1'), false)",
        "substr('abc', 1, 1) RLIKE 'a' AND CAST('1' AS DECIMAL(3, 1)) IS NOT NULL",
        "(size(split('a,b', ',')) > 1)",
    ],
)
def test_whitelisted_conditions_are_kept_as_written(read, condition):
    (task,) = read({"a.sql": f"CREATE TASK t SCHEDULE='1 minute' WHEN {condition} AS SELECT 1"}).tasks
    assert task.condition.text == condition


def test_a_name_in_two_files_stops_both_and_names_both(read):
    folder = read({"a.sql": GOOD, "sub/b.sql": "\n" + GOOD.upper()})
    (problem,) = folder.errors
    assert folder.tasks == []
    assert str(problem).startswith("sub/b.sql:2:13: error: task good is also defined at a.sql:1:13")


CHINESE = "-- 订单\nCREATE TASK 汇总 SCHEDULE='1 minute'\nCOMMENT '每分钟' AS\nSELECT '甲\n乙'\nFROM t;\n"


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CHINESE.encode(),
        CHINESE.replace("\n", "\r\n").encode(),
        CHINESE.rstrip(";\n").encode(),
    ],
    ids=["bom", "crlf", "no last semicolon"],
)
def test_how_a_file_is_saved_changes_nothing(read, saved):
    clean = read({"订单.SQL": CHINESE}).tasks
    assert [(task.name, task.comment) for task in clean] == [("汇总", "每分钟")]
    assert read({"订单.SQL": saved}).tasks == clean


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_is_refused_by_name(read, encoding):
    (problem,) = read({"订单.sql": CHINESE.encode(encoding)}).errors
    assert problem.location.file == "订单.sql"
    assert "save the file as UTF-8" in problem.message


def test_hidden_files_and_links_back_up_are_passed_over(write_files):
    root = write_files({"a.sql": GOOD, "._a.sql": b"\x00\x05\xff", ".history/a.sql": GOOD, "notes.txt": "x"})
    (root / "loop").symlink_to(root)
    folder = read_folder(root)
    assert ([task.name for task in folder.tasks], folder.problems) == (["good"], [])


def test_an_empty_folder_warns_and_a_missing_one_fails(tmp_path):
    assert [problem.severity for problem in read_folder(tmp_path).problems] == ["warning"]
    assert "not a folder" in read_folder(tmp_path / "nope").errors[0].message


def test_a_file_name_in_another_encoding_is_still_text(read):
    (task,) = read({os.fsdecode("订单.sql".encode("gbk")): GOOD}).tasks
    assert task.location.file == r"\xb6\xa9\xb5\xa5.sql"


def test_one_table_declared_in_two_ways_is_an_error(read):
    files = {
        "a.sql": "CREATE TABLE t (a INT)",
        "b.sql": "create table T (A int)",
        "c.sql": "CREATE TABLE t (b INT)",
    }
    (problem,) = read(files).errors
    assert str(problem) == "c.sql:1:1: error: table t is declared differently at a.sql:1:1; keep one"
