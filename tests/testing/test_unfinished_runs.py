"""A run that has taken changes from a stream is finished before the next one takes more."""

import pytest

from airflow_maxcompute import Error

TABLES = """
    CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
    CREATE STREAM s ON TABLE src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');
    CREATE TABLE stage (id BIGINT); CREATE TABLE facts (id BIGINT); CREATE TABLE copies (id BIGINT);
    CREATE TABLE broken (flag BIGINT);
"""
WATCHED = "SCHEDULE='10 seconds' WHEN stream_has_data('s')"
STAGE = "INSERT OVERWRITE TABLE stage SELECT id FROM s"
COPY = "INSERT INTO copies SELECT id FROM stage"
PUBLISH = """INSERT INTO facts SELECT id FROM stage
    WHERE failif(id > 0 AND (SELECT count(*) FROM broken) > 0, 'it is broken')"""

ONE_TASK = f"CREATE TASK t {WATCHED} AS BEGIN {STAGE}; {COPY}; {PUBLISH}; END;"
ROOT = f"CREATE TASK t {WATCHED} AS {STAGE}; CREATE TASK copy AFTER t AS {COPY};"
CHILD = f"CREATE TASK publish AFTER t AS {PUBLISH};"


class Pipeline:
    def __init__(self, maxcompute, write_files):
        self.maxcompute, self._write_files = maxcompute, write_files
        maxcompute.advance(to="2026-03-01 12:00")

    def load(self, tasks, child=None):
        folder = self._write_files({"tables.sql": TABLES, "t.sql": tasks, "child.sql": child or ""})
        self.maxcompute.load(folder, timezone="Asia/Shanghai")

    def feed(self, row, then="30 seconds"):
        self.maxcompute.insert("src", [(row,)])
        self.maxcompute.advance(then, may_fail=True)

    def fail_on_row_1(self, then="30 seconds"):
        self.maxcompute.insert("broken", [(1,)])
        self.feed(1, then)

    def mend(self, then="30 seconds"):
        self.maxcompute.sql("TRUNCATE TABLE broken")
        self.maxcompute.advance(then)

    def rows(self, table):
        return sorted(row for (row,) in self.maxcompute.sql(f"SELECT id FROM {table}"))

    def describe(self, task="t"):
        return self.maxcompute.records(f"DESC EXTENDED TASK {task}")[0]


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
    ],
    ids=["the failing statement", "a done one too", "a new one before it"],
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


@pytest.mark.parametrize(
    "tasks",
    [
        ONE_TASK.replace("TASK t", "TASK u"),
        f"CREATE TASK u {WATCHED} AS SELECT 1;" + ONE_TASK.replace(WATCHED, "AFTER u"),
    ],
    ids=["renamed", "under a new root"],
)
def test_it_follows_its_root_to_another_graph(pipeline, tasks):
    pipeline.load(ONE_TASK)
    pipeline.fail_on_row_1()
    pipeline.load(tasks)
    pipeline.feed(2)
    pipeline.mend()
    assert pipeline.rows("facts") == pipeline.rows("copies") == [1, 2]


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
