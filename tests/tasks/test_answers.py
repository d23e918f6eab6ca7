"""When a run takes its watcher's answer, and when it asks WHEN again."""

from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.tasks.answers import Answer, question_digest, takes_answers
from airflow_maxcompute.tasks.journal import TaskJournal
from airflow_maxcompute.tasks.plan import Plan
from airflow_maxcompute.tasks.run_requests import RunRequest
from tests.tries import Tries, graph_of

ROOT = "CREATE TASK t SCHEDULE='10 seconds' WHEN stream_has_data('s') AS"
COUNT = "INSERT INTO counts SELECT count(*) FROM s"
GRAPH = graph_of(f"{ROOT} {COUNT}")


@pytest.fixture
def tries(tmp_path):
    tries = Tries(None)
    emulator = tries.backend = Emulator(tmp_path, clock=tries.now)
    for sql in (
        "CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true')",
        "CREATE STREAM s ON TABLE src STRMPROPERTIES ('read_mode'='append')",
        "CREATE TABLE counts (n BIGINT)",
        "INSERT INTO src VALUES (1)",
    ):
        run_job(emulator, Job(sql))
    yield tries
    emulator.close()


def answer_now(tries, graph=GRAPH):
    check = Plan(graph, "t", tries.started).condition().job
    return Answer(True, question_digest(tries.backend.project, check, {}), tries.now())


def run(tries, answer, graph=GRAPH, run="a", name="t", is_scheduled=True, is_first=True, **more):
    """Return how a run ended, and how many checks the task's runs have sent."""
    request = RunRequest(run, tries.started, tries.started, is_scheduled)
    ending = tries.tick(
        graph, name, run, request=request, is_first=is_first, watcher_answer=answer, **more
    ).run()
    return ending.kind, TaskJournal(tries.graph_store, name).record.checks


def test_an_answer_stands_until_the_graph_has_run(tries):
    answer = answer_now(tries)
    assert run(tries, answer) == ("ran", 0)
    assert run(tries, answer, run="queued") == ("skipped", 1)
    run_job(tries.backend, Job("INSERT INTO src VALUES (2)"))
    tries.late += timedelta(seconds=10)
    assert run(tries, answer_now(tries), run="next") == ("ran", 1)
    assert list(run_job(tries.backend, Job("SELECT n FROM counts")).rows) == [(1,), (1,)]


def test_a_child_that_reads_the_stream_outdates_the_answer(tries):
    graph = graph_of(f"{ROOT} SELECT 1; CREATE TASK child AFTER t AS {COUNT}")
    run(tries, None, graph)
    tries.late += timedelta(seconds=10)
    answer = answer_now(tries, graph)
    run(tries, None, graph, name="child")
    assert run(tries, answer, graph, run="queued") == ("skipped", 2)


@pytest.mark.parametrize(
    "how",
    [
        {"is_first": False, "number": 2},
        {"is_scheduled": False},
        {"hints": {"odps.sql.timezone": "UTC"}},
        {"graph": graph_of(f"{ROOT.replace('WHEN', 'WHEN true AND')} {COUNT}")},
        {"graph": graph_of(f"{ROOT} INSERT OVERWRITE TABLE counts SELECT id FROM s")},
    ],
    ids=["retried", "cleared", "other hints", "edited", "overwriting"],
)
def test_a_run_that_cannot_be_sure_asks_again(tries, how):
    assert run(tries, answer_now(tries), **how) == ("ran", 1)


def test_a_late_run_asks_again(tries):
    answer = answer_now(tries)
    tries.late += timedelta(minutes=2)
    assert run(tries, answer) == ("ran", 1)


def test_only_the_projects_clock_orders_a_check_and_a_statement(tries):
    run(tries, None)
    ended = TaskJournal(tries.graph_store, "t").record.last_ended
    tries.late += timedelta(seconds=30)
    assert run(tries, replace(answer_now(tries), asked=ended + timedelta(seconds=1)), run="b") == (
        "skipped",
        2,
    )


@pytest.mark.parametrize(
    ("condition", "body", "takes"),
    [
        ("stream_has_data('a') OR (stream_has_data('b') AND true)", COUNT, True),
        ("stream_has_data('s')", "MERGE INTO d USING s ON d.k = s.k WHEN MATCHED THEN DELETE", True),
        ("NOT stream_has_data('s')", COUNT, False),
        ("stream_has_data('s') = false", COUNT, False),
        ("stream_has_data('s') AND hour(getdate()) < 5", COUNT, False),
        ("partition_exists('t', '1')", COUNT, False),
        ("stream_has_data('s')", f"BEGIN TRUNCATE TABLE counts; {COUNT}; END", False),
        ("stream_has_data('s')", f"BEGIN DELETE FROM counts; {COUNT}; END", False),
        ("stream_has_data('s')", "FROM s INSERT INTO a SELECT id INSERT OVERWRITE TABLE b SELECT id", False),
        ("stream_has_data('s')", f"{COUNT}; CREATE TASK c AFTER t AS UPDATE counts SET n = 0", False),
    ],
)
def test_which_graphs_take_answers(condition, body, takes):
    assert takes_answers(graph_of(f"CREATE TASK t SCHEDULE='10 seconds' WHEN {condition} AS {body}")) is takes
