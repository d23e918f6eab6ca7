"""An unfinished run follows its tasks to another graph, or to their return."""

import pytest

from airflow_maxcompute.tasks.admin.memory_scheduler import MemoryScheduler
from tests.tasks.staging import (
    CHILD,
    COPY,
    MENDED,
    ONE_TASK,
    PUBLISH,
    STAGE,
    TABLES,
    Pipeline,
    child_task,
    one_task,
)

pytestmark = pytest.mark.slow

OTHER_STREAM = """
    CREATE STREAM s2 ON TABLE src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');
    CREATE TABLE stage2 (id BIGINT); CREATE TABLE facts2 (id BIGINT);
"""
EMPTY_ROOT = one_task("SELECT 1", name="u")
UNDER_U = child_task("t", STAGE, COPY, PUBLISH, after="u")


@pytest.fixture
def pipeline(maxcompute, write_files):
    return Pipeline(maxcompute, write_files)


@pytest.mark.parametrize(
    "versions",
    [
        [ONE_TASK, one_task(STAGE, COPY, PUBLISH, name="u")],
        [ONE_TASK, one_task(STAGE, COPY, MENDED, name="u")],
        [ONE_TASK, "", one_task(STAGE, COPY, PUBLISH, name="u")],
        [ONE_TASK, "", one_task(STAGE, COPY, MENDED)],
        [ONE_TASK, one_task(STAGE, COPY, PUBLISH, name="u"), ONE_TASK],
        [ONE_TASK, EMPTY_ROOT + UNDER_U],
        [EMPTY_ROOT + UNDER_U, ONE_TASK],
    ],
    ids=[
        "renamed",
        "renamed and mended",
        "renamed while away",
        "mended while away",
        "renamed back",
        "under a new root",
        "out from under its root",
    ],
)
def test_no_staged_row_is_lost_or_doubled(pipeline, versions):
    pipeline.load(versions[0])
    pipeline.fail_on_row_1()
    for tasks in versions[1:]:
        pipeline.load(tasks)
    pipeline.feed(2)
    pipeline.mend()
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1, 2]


@pytest.mark.parametrize("publish", [MENDED, PUBLISH], ids=["finished", "unfinished too"])
def test_it_joins_a_graph_that_has_a_run_of_its_own(pipeline, publish):
    stage, publish = (each.replace("stage", "stage2").replace("facts", "facts2") for each in (STAGE, publish))
    other = OTHER_STREAM + one_task(f"{stage}2", publish, name="u", clauses="SCHEDULE='10 seconds'")
    pipeline.load(other + ONE_TASK)
    pipeline.fail_on_row_1()
    pipeline.load(other + UNDER_U)
    pipeline.feed(2)
    pipeline.mend("1 minute")
    assert pipeline.rows("facts") == pipeline.rows("copies") == pipeline.rows("facts2") == [1, 2]


def test_it_follows_a_flow_whose_folder_is_renamed(pipeline, maxcompute, write_files):
    maxcompute.sql(TABLES)
    folder = write_files(
        {"a/flow.toml": 'schedule = "10 seconds"', "a/take.sql": STAGE, "a/give.sql": PUBLISH}
    )
    maxcompute.load(folder)
    pipeline.fail_on_row_1()
    (folder / "a").rename(folder / "b")
    maxcompute.load(folder)
    pipeline.feed(2)
    pipeline.mend()
    assert pipeline.rows("facts") == [1, 2]


@pytest.mark.parametrize(
    ("body", "facts"),
    [([STAGE, COPY, MENDED], [1, 2]), (["TRUNCATE TABLE stage", "INSERT INTO facts SELECT id FROM s"], [2])],
    ids=["mended", "other SQL"],
)
def test_a_root_that_is_dropped_and_made_again_goes_on_if_it_has_the_same_sql(
    pipeline, maxcompute, body, facts
):
    maxcompute.sql(TABLES + ONE_TASK)
    pipeline.fail_on_row_1()
    maxcompute.sql(f"DROP TASK t; {one_task(*body)}")
    pipeline.feed(2)
    assert pipeline.rows("facts") == facts


def test_a_root_that_writes_nothing_is_not_taken_for_another(pipeline):
    pipeline.load(EMPTY_ROOT + UNDER_U)
    pipeline.feed(1)
    pipeline.load(
        one_task("SELECT 1", name="v") + child_task("w", "INSERT INTO facts SELECT -id FROM s", after="v")
    )
    pipeline.feed(2)
    assert pipeline.rows("facts") == [-2, 1]


def test_a_finished_run_is_not_handed_to_a_task_that_comes_later(pipeline):
    pipeline.load(one_task(STAGE) + CHILD)
    pipeline.feed(1)
    pipeline.load("")
    pipeline.load(one_task(STAGE, MENDED, name="u"))
    pipeline.feed(2)
    assert pipeline.rows("facts") == [1, 2]


def test_a_root_that_is_renamed_as_its_child_goes_missing_takes_no_changes(pipeline):
    pipeline.load(one_task(STAGE) + CHILD)
    pipeline.feed(1)
    pipeline.load(one_task(STAGE, name="u"))
    pipeline.feed(2)
    assert (pipeline.rows("s"), "task publish is missing" in pipeline.describe("u")["LastError"]) == (
        [2],
        True,
    )


def test_a_run_whose_when_was_false_is_not_handed_over(pipeline):
    root = one_task("SELECT 1", name="u", clauses="SCHEDULE='USING CRON * * * * *' WHEN stream_has_data('s')")
    pipeline.load(root + UNDER_U + child_task("other", "SELECT 2", after="u"))
    pipeline.mend("2 minutes")
    pipeline.load(ONE_TASK)
    pipeline.feed(1)
    assert pipeline.rows("facts") == [1]


def test_a_tick_that_has_to_wait_for_the_handover_is_made_up(pipeline, maxcompute, monkeypatch):
    body = (STAGE, "INSERT INTO facts SELECT CAST(substr('${cyctime}', 9, 2) AS BIGINT)")
    pipeline.load(one_task(*body, clauses="SCHEDULE='hourly'"))
    maxcompute.advance("1 hour")
    with monkeypatch.context() as patch:  # As on Airflow, while a task of the old graph still runs.
        patch.setattr(MemoryScheduler, "_take_over_stream_runs", lambda *_: None)
        pipeline.load(one_task(*body, name="u", clauses="SCHEDULE='hourly'"))
        maxcompute.advance("1 hour")
    maxcompute.advance("1 hour")
    assert (pipeline.rows("facts"), maxcompute.alerts) == ([13, 14, 15], [])
