"""When a run takes its watcher's answer, and when it asks WHEN again."""

from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.answers import Answer, question_digest, takes_answers
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.journal import TaskJournal
from tests.tries import Tries, graph_of

ROOT = "CREATE TASK t SCHEDULE='10 seconds' WHEN stream_has_data('s') AS"
COPY = "INSERT INTO ids SELECT id FROM s"
GRAPH = graph_of(f"{ROOT} {COPY}")


@pytest.fixture
def tries(tmp_path):
    tries = Tries(None)
    emulator = tries.backend = Emulator(tmp_path, clock=tries.now)
    for sql in (
        "CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true')",
        "CREATE STREAM s ON TABLE src STRMPROPERTIES ('read_mode'='append')",
        "CREATE TABLE ids (id BIGINT)",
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
    assert list(run_job(tries.backend, Job("SELECT id FROM ids ORDER BY id LIMIT 9")).rows) == [(1,), (2,)]


def test_a_child_that_reads_the_stream_outdates_the_answer(tries):
    graph = graph_of(f"{ROOT} SELECT id FROM s; CREATE TASK child AFTER t AS {COPY}")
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
        {"graph": graph_of(f"{ROOT.replace('stream_has', 'STREAM_HAS')} {COPY}")},
        {"graph": graph_of(f"{ROOT} INSERT OVERWRITE TABLE ids SELECT id FROM s")},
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
    assert run(tries, replace(answer_now(tries), asked=ended), run="b") == (
        "skipped",
        2,
    )


@pytest.mark.parametrize(
    ("condition", "body", "takes"),
    [
        ("stream_has_data('a') OR (stream_has_data('s'))", COPY, True),
        ("stream_has_data('a') AND stream_has_data('s')", COPY, False),
        ("NOT stream_has_data('s')", COPY, False),
        ("stream_has_data('s') = false", COPY, False),
        ("stream_has_data('s') AND hour(getdate()) < 5", COPY, False),
        ("partition_exists('t', '1')", COPY, False),
    ],
)
def test_which_conditions_last(condition, body, takes):
    assert takes_answers(graph_of(f"CREATE TASK t SCHEDULE='10 seconds' WHEN {condition} AS {body}")) is takes


MERGE = "MERGE INTO d USING {} ON d.id = s.id WHEN {}"


@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO a SELECT 1, `id`, to_millis(getdate()) FROM s",
        "INSERT INTO a SELECT s.id AS k, sum(n) FROM s WHERE n > 0 GROUP BY s.id",
        "WITH c AS (SELECT DISTINCT * FROM s) INSERT INTO a SELECT c.* FROM c",
        "FROM s INSERT INTO a SELECT id INSERT INTO b SELECT id WHERE id > 0",
        f"BEGIN SET odps.sql.allow.fullscan=true; {COPY}; END",
        MERGE.format("s", "MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id)"),
        MERGE.format("(SELECT id, max(n) n FROM s GROUP BY id) s", "MATCHED THEN UPDATE SET d.n = s.n"),
    ],
)
def test_a_graph_that_writes_nothing_from_an_empty_stream_takes_answers(body):
    assert takes_answers(graph_of(f"{ROOT} {body}"))


@pytest.mark.parametrize(
    "body",
    [
        MERGE.format("s", "NOT MATCHED BY SOURCE THEN DELETE"),
        MERGE.format("(SELECT id FROM d WHERE id NOT IN (SELECT id FROM s)) s", "MATCHED THEN DELETE"),
        MERGE.format("(SELECT 1 id, count(*) n FROM s) s", "MATCHED THEN UPDATE SET d.n = s.n"),
        "INSERT INTO a SELECT count(*) FROM s",
        "INSERT INTO a SELECT NULL, 1.5, 2L, current_date, my_udaf(id, n) AS total FROM s",
        "INSERT INTO a SELECT n FROM (SELECT count(*) n FROM s) totals",
        "INSERT INTO a SELECT id, count(*) FROM s GROUP BY ROLLUP (id)",
        "INSERT INTO a SELECT 1, 2 UNION ALL SELECT id, n FROM s",
        "INSERT INTO a SELECT id FROM s UNION ALL SELECT id FROM VALUES (1) v (id)",
        "INSERT INTO a SELECT id FROM other",
        "INSERT INTO a VALUES (1)",
        "FROM s INSERT INTO a SELECT id INSERT INTO b SELECT count(*)",
        "FROM s INSERT INTO a SELECT id INSERT OVERWRITE TABLE b SELECT id",
        "WITH c AS (SELECT id FROM s) DELETE FROM a WHERE id NOT IN (SELECT id FROM c)",
        f"BEGIN TRUNCATE TABLE ids; {COPY}; END",
        f"{COPY}; CREATE TASK c AFTER t AS INSERT INTO history SELECT id FROM ids",
    ],
)
def test_any_other_graph_asks_again(body):
    assert not takes_answers(graph_of(f"{ROOT} {body}"))
