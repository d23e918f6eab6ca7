"""A run that has taken changes from a stream is finished before the next one takes more."""

import pytest

from airflow_maxcompute import Error
from tests.tasks.staging import (
    CHILD,
    COPY,
    MENDED,
    ONE_TASK,
    PUBLISH,
    ROOT,
    STAGE,
    TABLES,
    WATCHED,
    Pipeline,
    child_task,
    one_task,
)


@pytest.fixture
def pipeline(maxcompute, write_files):
    return Pipeline(maxcompute, write_files)


@pytest.mark.parametrize(
    "tasks",
    [ONE_TASK, ROOT + CHILD, ONE_TASK.replace("WHEN stream_has_data('s')", "")],
    ids=["statements", "children", "no WHEN"],
)
def test_no_further_changes_are_taken_until_it_has_finished(pipeline, tasks):
    pipeline.load(tasks)
    pipeline.fail_on_row_1()
    pipeline.feed(2)
    assert (pipeline.rows("s"), pipeline.rows("facts")) == ([2], [])
    assert "is unfinished, so no further changes are taken" in pipeline.describe()["Now"]
    assert "it is broken" in pipeline.describe()["Unfinished"]
    pipeline.mend()
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1, 2]
    assert pipeline.describe()["Unfinished"] == ""
    assert [alert.kind for alert in pipeline.maxcompute.alerts] == ["failed", "recovered"]


def test_it_is_finished_without_new_rows_and_then_the_task_is_idle(pipeline, maxcompute):
    pipeline.load(ONE_TASK)
    pipeline.fail_on_row_1("20 seconds")
    pipeline.mend("1 hour")
    assert pipeline.rows("facts") == [1]
    assert [run.outcome for run in maxcompute.runs()] == ["failed", "failed", "success"]


def test_its_failures_count_towards_quarantine(pipeline, maxcompute):
    pipeline.load(ONE_TASK.replace("WHEN", "TASKPROPERTIES ('quarantine'='3') WHEN"))
    pipeline.fail_on_row_1("5 minutes")
    assert (pipeline.describe()["Status"], len(maxcompute.runs())) == ("QUARANTINED", 3)
    maxcompute.sql("ALTER TASK t RESUME")
    pipeline.mend()
    assert pipeline.rows("facts") == [1]


def test_a_suspended_child_holds_the_graph(pipeline, maxcompute):
    pipeline.load(ROOT + CHILD)
    maxcompute.sql("ALTER TASK publish SUSPEND")
    pipeline.feed(1)
    pipeline.feed(2)
    assert pipeline.describe()["Unfinished"].endswith("task publish is SUSPENDED")
    with pytest.raises(Error, match="unfinished, because task publish is SUSPENDED"):
        maxcompute.sql("EXECUTE TASK t")
    maxcompute.sql("ALTER TASK publish RESUME")
    maxcompute.advance("30 seconds")
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1, 2]
    assert [(alert.task, alert.kind, alert.detail) for alert in maxcompute.alerts] == [
        ("t", "held", "A run is unfinished, because task publish is SUSPENDED.")
    ]


@pytest.mark.parametrize("before", ["a run", "a failed run", "no run", "a sibling's run"])
def test_a_missing_child_holds_the_graph(pipeline, maxcompute, before):
    pipeline.load(ROOT, CHILD)
    if before == "a sibling's run":
        maxcompute.sql("EXECUTE TASK copy")
    if before == "a failed run":
        pipeline.fail_on_row_1()
    else:
        pipeline.feed(1, "30 seconds" if before == "a run" else "1 second")
    pipeline.load(ROOT)
    pipeline.feed(2)
    assert "task publish is missing from the graph" in pipeline.describe()["LastError"]
    pipeline.load(ROOT, CHILD)
    pipeline.mend()
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1, 2]


def test_a_child_that_is_removed_on_purpose_is_waived(pipeline, maxcompute):
    pipeline.load(ROOT, CHILD)
    pipeline.feed(1)
    pipeline.load(ROOT)
    maxcompute.sql("ALTER TASK t WAIVE")
    maxcompute.insert("src", [(2,)])
    maxcompute.advance("30 seconds")
    assert (pipeline.rows("facts"), pipeline.rows("copies")) == ([1], [1, 2])


def test_a_renamed_child_goes_on_and_repeats_nothing(pipeline):
    pipeline.load(ROOT + CHILD)
    pipeline.fail_on_row_1()
    pipeline.load((ROOT + CHILD).replace("TASK publish", "TASK p").replace("TASK copy", "TASK c"))
    pipeline.mend()
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1]


@pytest.mark.parametrize(
    "body",
    [
        [STAGE, COPY, "INSERT INTO facts SELECT id FROM stage"],
        [f"{STAGE} WHERE true", COPY, "INSERT INTO facts SELECT id FROM stage"],
        [STAGE, COPY, "TRUNCATE TABLE broken", PUBLISH],
        [f"{STAGE} WHERE true", COPY, MENDED, "INSERT OVERWRITE TABLE stage SELECT 0"],
    ],
    ids=["the failing statement", "a done one too", "a new one before it", "a new one after it"],
)
def test_an_edit_lets_it_go_on(pipeline, maxcompute, body):
    pipeline.load(ONE_TASK)
    pipeline.fail_on_row_1()
    pipeline.feed(2)
    pipeline.load(f"CREATE TASK t {WATCHED} AS BEGIN {';'.join(body)}; END;")
    maxcompute.advance("30 seconds")
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1, 2]


def test_an_edit_that_hides_where_it_stopped_is_refused(pipeline, maxcompute):
    pipeline.load(ONE_TASK)
    pipeline.fail_on_row_1()
    pipeline.load(f"CREATE TASK t {WATCHED} AS INSERT INTO facts SELECT id FROM s;")
    pipeline.feed(2)
    assert "were edited; undo that, or WAIVE" in pipeline.describe()["Unfinished"]
    maxcompute.sql("ALTER TASK t WAIVE")
    maxcompute.advance("30 seconds")
    assert (pipeline.rows("facts"), pipeline.rows("stage")) == ([2], [1])


def test_one_statement_can_be_waived(pipeline, maxcompute):
    pipeline.load(f"CREATE TASK t {WATCHED} AS BEGIN {STAGE}; {PUBLISH}; {COPY}; END;")
    pipeline.fail_on_row_1()
    maxcompute.sql("ALTER TASK t WAIVE STATEMENT")
    maxcompute.advance("30 seconds")
    assert (pipeline.rows("facts"), pipeline.rows("copies")) == ([], [1])
    for waiver in ("WAIVE", "WAIVE STATEMENT"):
        with pytest.raises(Error, match="an unfinished run"):
            maxcompute.sql(f"ALTER TASK t {waiver}")


def test_execute_finishes_it_and_then_does_its_own_run(pipeline, maxcompute):
    pipeline.load(ONE_TASK.replace("10 seconds", "daily at 02:00"))
    pipeline.fail_on_row_1("1 day")
    maxcompute.sql("TRUNCATE TABLE broken; INSERT INTO src VALUES (2); EXECUTE TASK t")
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1, 2]


def test_a_child_that_is_executed_alone_does_its_part_once_and_in_order(pipeline, maxcompute):
    pipeline.load(
        ROOT + CHILD + "CREATE TASK last AFTER publish AS INSERT INTO copies SELECT -id FROM facts;"
    )
    pipeline.fail_on_row_1()
    for child in ("last", "copy"):
        with pytest.raises(Error, match="unfinished, because task publish failed"):
            maxcompute.sql(f"EXECUTE TASK {child}")
    with pytest.raises(Error, match="unfinished, because task last"):
        maxcompute.sql("TRUNCATE TABLE broken; EXECUTE TASK publish")
    maxcompute.advance("30 seconds")
    assert (pipeline.rows("facts"), pipeline.rows("copies")) == ([1], [-1, 1])


@pytest.mark.filterwarnings("ignore:Stream s is behind")
def test_it_keeps_its_date_and_the_dates_that_it_held_up_follow(pipeline, maxcompute):
    stamp = "INSERT INTO copies SELECT ${bizdate} % 100 * 10 + count(*) FROM stage"
    pipeline.load(f"CREATE TASK t SCHEDULE='daily at 02:00' AS BEGIN {STAGE}; {PUBLISH}; {stamp}; END;")
    pipeline.fail_on_row_1("1 day")
    pipeline.feed(2, "2 days")
    pipeline.mend("1 day")
    assert (pipeline.rows("facts"), pipeline.rows("copies")) == ([1, 2], [11, 21, 30, 40])
    assert {day["State"] for day in maxcompute.records("SHOW DATES FOR TASK t")} == {"SUCCEEDED"}


def test_a_graph_that_reads_no_stream_starts_anew(pipeline):
    fill = "INSERT OVERWRITE TABLE stage SELECT id FROM src"
    pipeline.load(f"CREATE TASK t SCHEDULE='10 seconds' AS BEGIN {fill}; {PUBLISH}; END;")
    pipeline.fail_on_row_1()
    pipeline.feed(2)
    assert (pipeline.rows("stage"), pipeline.describe()["Unfinished"]) == ([1, 2], "")


def test_an_edit_that_moves_the_failing_statement_does_not_pass_over_it(pipeline):
    pipeline.load(ONE_TASK)
    pipeline.fail_on_row_1()
    pipeline.load(f"CREATE TASK t {WATCHED} AS BEGIN {STAGE}; {PUBLISH}; TRUNCATE TABLE stage; END;")
    pipeline.mend()
    assert pipeline.rows("facts") == [1]


def test_an_edit_that_drops_a_done_statement_and_adds_one_does_not_pass_over_the_mended(pipeline):
    pipeline.load(ONE_TASK)
    pipeline.fail_on_row_1()
    pipeline.load(one_task(STAGE, MENDED, "TRUNCATE TABLE broken"))
    pipeline.feed(2)
    assert pipeline.rows("facts") == [1, 2]


@pytest.mark.parametrize(
    ("before", "after", "refusal"),
    [
        (ONE_TASK, one_task(STAGE, MENDED, f"{COPY} WHERE true"), "were edited"),
        (
            one_task(STAGE) + child_task("publish", COPY, PUBLISH),
            ROOT + CHILD,
            "moved into task copy while a run is unfinished, and would run twice",
        ),
        (
            one_task(STAGE) + child_task("publish", PUBLISH, COPY),
            one_task(STAGE, PUBLISH) + child_task("publish", COPY),
            "moved into task t while a run is unfinished, and might never run",
        ),
    ],
    ids=["reordered", "a done one moved", "an owed one moved"],
)
def test_an_edit_that_would_repeat_or_lose_a_statement_is_refused(pipeline, before, after, refusal):
    pipeline.load(before)
    pipeline.fail_on_row_1()
    pipeline.load(after)
    pipeline.feed(2)
    assert refusal in pipeline.describe()["LastError"]
    assert (pipeline.rows("s"), pipeline.rows("stage"), pipeline.rows("facts")) == ([2], [1], [])
    assert pipeline.rows("copies") in ([], [1])


@pytest.mark.parametrize(
    "after",
    [
        one_task(STAGE, COPY) + child_task("publish", MENDED),
        one_task(STAGE, COPY) + CHILD + child_task("new", "SELECT 1"),
    ],
    ids=["mended", "a new sibling"],
)
def test_a_finished_task_may_grow_while_another_is_edited(pipeline, after):
    pipeline.load(one_task(STAGE) + CHILD)
    pipeline.fail_on_row_1()
    pipeline.load(after)
    pipeline.mend()
    assert pipeline.rows("facts") == [1]


def test_the_failing_statement_may_move_to_a_new_child(pipeline):
    pipeline.load(ONE_TASK)
    pipeline.fail_on_row_1()
    pipeline.load(one_task(STAGE, COPY) + child_task("publish", MENDED))
    pipeline.feed(2)
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1, 2]


def test_children_that_differ_only_in_a_parameter_are_not_taken_for_each_other(pipeline):
    def twin(table):
        target = f"TASKPROPERTIES ('param.target'='{table}')"
        return f"CREATE TASK to_{table} AFTER t {target} AS INSERT INTO ${{target}} SELECT id FROM stage;"

    pipeline.load(one_task(STAGE), twin("facts"))
    pipeline.load(one_task(STAGE), twin("copies"))
    pipeline.feed(1)
    assert "task to_facts is missing" in pipeline.describe()["LastError"]
    pipeline.load(one_task(STAGE), twin("facts") + twin("copies"))
    pipeline.mend()
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1]


def test_waiving_a_missing_child_does_not_give_up_its_sibling(pipeline, maxcompute):
    pipeline.load(ROOT + CHILD)
    pipeline.fail_on_row_1()
    pipeline.load(f"CREATE TASK t {WATCHED} AS {STAGE};" + CHILD)
    maxcompute.sql("ALTER TASK t WAIVE")
    pipeline.mend()
    assert pipeline.rows("facts") == [1]


def test_a_child_that_is_dropped_and_made_again_keeps_its_place(pipeline, maxcompute):
    child = f"CREATE TASK c AFTER t AS BEGIN {COPY}; {PUBLISH}; END"
    maxcompute.sql(f"{TABLES} CREATE TASK t {WATCHED} AS {STAGE}; {child}")
    pipeline.fail_on_row_1()
    maxcompute.sql(f"DROP TASK c; {child}")
    pipeline.mend()
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1]
