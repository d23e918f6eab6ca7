import pytest

from tests.tasks.staging import PUBLISH, STAGE, WATCHED, Pipeline, one_task

SCRIPT = "'odps.sql.submit.mode'='script', 'schedule_strategy'='1'"
STEPS = f"{SCRIPT}, 'odps.sql.step.script.mode'='true'"
ROTATE = "DROP TABLE stage; ALTER TABLE copies RENAME TO stage; CREATE TABLE copies LIKE stage"


@pytest.fixture
def pipeline(maxcompute, write_files):
    return Pipeline(maxcompute, write_files)


@pytest.mark.parametrize(
    ("first", "clauses"),
    [
        (ROTATE, f"SCHEDULE='10 seconds' TASKPROPERTIES ({SCRIPT})"),
        (STAGE, f"{WATCHED} TASKPROPERTIES ({STEPS})"),
    ],
    ids=["a rename", "a stream in step mode"],
)
def test_a_script_that_has_moved_rows_is_not_sent_again(pipeline, maxcompute, first, clauses):
    pipeline.load(one_task(first, PUBLISH, clauses=clauses))
    maxcompute.insert("copies", [(1,)])
    pipeline.fail_on_row_1("10 minutes")
    assert (pipeline.rows("stage"), pipeline.describe()["Status"]) == ([1], "SUSPENDED")
    assert "could lose or double rows" in maxcompute.alerts[-1].text


def test_a_script_that_rebuilds_its_target_is_sent_again_and_loses_nothing(pipeline):
    rebuild = ("DROP TABLE facts", "CREATE TABLE facts (id BIGINT)", PUBLISH.replace("stage", "s"))
    pipeline.load(one_task(*rebuild, clauses=f"{WATCHED} TASKPROPERTIES ({SCRIPT})"))
    pipeline.fail_on_row_1()
    pipeline.mend("10 minutes")
    assert pipeline.rows("facts") == [1]


def test_a_retry_fills_the_table_that_its_failed_script_has_made(pipeline, maxcompute):
    body = ("CREATE TABLE IF NOT EXISTS made (id BIGINT)", PUBLISH.replace("facts", "made"))
    clauses = f"SCHEDULE='hourly' WHEN NOT table_exists('made') TASKPROPERTIES ({SCRIPT})"
    pipeline.load(one_task(*body, clauses=clauses))
    maxcompute.insert("stage", [(1,)])
    maxcompute.insert("broken", [(1,)])
    maxcompute.advance(to="2026-03-01 13:00", may_fail=True)
    assert pipeline.rows("made") == []
    pipeline.mend("90 minutes")
    assert pipeline.rows("made") == [1]
    assert [run.outcome for run in maxcompute.runs("t")] == ["success", "skipped"]
