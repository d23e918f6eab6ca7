import asyncio
import inspect
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from airflow.dag_processing.manager import DagFileInfo, DagFileProcessorManager
from airflow.dag_processing.processor import DagFileParsingResult

from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.registration import Registration
from airflow_maxcompute.tasks.model.stored import to_stored
from airflow_maxcompute.tasks.running.answers import Answer
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.checks import Check
from airflow_maxcompute.tasks.state.journal import TaskState
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.watcher import trigger as watcher
from airflow_maxcompute.watcher.root_state import RootState
from airflow_maxcompute.watcher.stored_checks import CheckWriter
from tests.tries import graph_of

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
SECOND = timedelta(seconds=1)


class Store(list):
    """Every value that was written."""

    async def aget(self, key):
        return self[-1] if self else None

    async def aset(self, key, value):
        self.append(value)


@pytest.mark.slow
def test_a_tick_outlives_a_brief_outage(hook, proxy, write_files, monkeypatch):
    monkeypatch.setattr(watcher, "_OUTAGE_PAUSE", timedelta(seconds=0.1))
    text = "CREATE TASK t SCHEDULE='10 seconds' WHEN true AS SELECT 1"
    (graph,) = read_folder(write_files({"t.sql": text}), Path()).graphs
    trigger = watcher.WhenWatcher.of(graph, "maxcompute_default")
    trigger.asset_state_store = Store()
    dropped = []
    proxy.inject("submit", lambda call: dropped.append(datetime.now(UTC)), times=2)

    async def first_event():
        async with aclosing(trigger.run()) as events:
            return await anext(events)

    tick = datetime.fromisoformat(asyncio.run(first_event()).payload["tick"])
    assert [tick <= moment for moment in dropped] == [True, True]


def test_the_query_of_when_is_kept_only_while_its_parameters_keep_their_values():
    graph = graph_of("""CREATE TASK t TASKPROPERTIES ('timezone'='Asia/Shanghai')
        WHEN table_exists('t_${bizdate}') AS SELECT 1""")
    trigger = watcher.WhenWatcher.of(graph, "maxcompute_default")
    midnight = NOON + timedelta(hours=4)
    steps = [trigger._condition(Plan(graph, "t", midnight + each * SECOND)) for each in (-20, -10, 0, -10)]
    assert [step.job.sql[-10:-2] for step in steps] == ["20260228", "20260228", "20260301", "20260228"]
    assert steps[0] is steps[1]


@pytest.mark.parametrize(
    ("properties", "is_failure"),
    [("'param.x'='1', 'frozen'='true'", False), ("'param.x'='${yyyy+7990}'", True)],
)
def test_a_tick_that_needs_no_query_is_waited_for_too(properties, is_failure):
    graph = graph_of(f"""CREATE TASK t TASKPROPERTIES ('timezone'='UTC', {properties})
        WHEN 1 = a${{x}} AS SELECT 1""")
    tick, check = datetime.now(UTC) + SECOND / 20, Check()
    event = asyncio.run(watcher.WhenWatcher.of(graph, "c")._ask(None, Plan(graph, "t", tick), check))
    assert (event, check.at, check.error is not None) == ({}, tick, is_failure)
    assert check.since >= tick


@pytest.mark.parametrize(
    ("state", "seconds_since_event", "fires"),
    [
        (TaskState(), 10, False),
        (TaskState(progress=Progress(tick=NOON, when=True)), 10, False),
        (TaskState(progress=Progress(tick=NOON, finished=True), last_ended=NOON + 11 * SECOND), 10, False),
        (TaskState(progress=Progress(tick=NOON, finished=True), last_ended=NOON + 8 * SECOND), 10, True),
        (TaskState(progress=Progress(tick=NOON, failure="no such table")), 10, True),
        (TaskState(last_idle=NOON), 10, True),
        (TaskState(), 60, True),
    ],
    ids=["queued", "running", "ended after the check", "ended", "failed", "found WHEN false", "never came"],
)
def test_a_watcher_leaves_a_tick_to_its_last_run_for_a_while(state, seconds_since_event, fires):
    tick = NOON + seconds_since_event * SECOND
    graph = graph_of("CREATE TASK t SCHEDULE='10 seconds' WHEN stream_has_data('s') AS SELECT 1")
    event = watcher._event_with(
        Answer(True, "", tick), graph, RootState(Store([to_stored(state)]), "t"), NOON, tick
    )
    assert (asyncio.run(event) is not None) is fires


@pytest.mark.parametrize(
    ("ahead", "later", "is_at_work"),
    [(NOON, None, False), (None, NOON, False), (None, None, True)],
    ids=["ended before the tick, so not read again", "ended during the check", "not ended"],
)
def test_a_state_that_was_read_ahead_counts_only_if_the_run_had_ended(ahead, later, is_at_work):
    store = Store([to_stored(TaskState(last_idle=ahead))])
    state, answer = RootState(store, "t"), Answer(True, "", NOON + 10 * SECOND)

    async def ask_twice():
        state.read_ahead_of(answer.asked)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        store.append(to_stored(TaskState(last_idle=later)))
        return [await state.is_still_at_work(NOON, answer) for _ in range(2)]

    assert asyncio.run(ask_twice()) == [is_at_work, later is None]


@pytest.mark.parametrize(("seconds_before_end", "fires"), [(19, False), (8, True)])
def test_a_watcher_leaves_nothing_to_a_last_tick_that_passed_during_the_check(seconds_before_end, fires):
    graph = graph_of("""CREATE TASK t SCHEDULE='10 seconds' TASKPROPERTIES ('end_date'='2026-03-01')
        WHEN stream_has_data('s') AS SELECT id FROM s""")
    asked, answered = graph.end - 19 * SECOND, graph.end - seconds_before_end * SECOND
    event = watcher._event_with(
        Answer(True, "", asked), graph, RootState(Store(), "t"), asked - 10 * SECOND, answered
    )
    assert (asyncio.run(event) is not None) is fires


def test_a_check_is_stored_when_it_changes_or_once_a_minute_and_survives_a_restart():
    store = Store([to_stored(Check(False, None, NOON - timedelta(days=1), sent=100))])

    async def check(answers):
        writer = CheckWriter(store, "t")
        for number, holds in enumerate(answers):
            writer.check.at = NOON + timedelta(seconds=10 * number)
            writer.check.count_query()
            writer.check.note(writer.check.at, holds)
            writer.keep()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(check([False] * 8 + [True]))
    assert [(value["at"][11:19], value["holds"], value["since"][:10]) for value in store[1:]] == [
        ("12:00:00", False, "2026-02-28"),
        ("12:01:00", False, "2026-02-28"),
        ("12:01:20", True, "2026-03-01"),
    ]
    assert [value["sent"] for value in store[1:]] == [101, 107, 109]


@pytest.mark.parametrize(
    ("change", "writes"), [({}, 0), ({"holds": True}, 1), ({"error": "x"}, 1), ({"digest": 2}, 1)]
)
def test_after_a_restart_only_another_result_is_stored_at_once(change, writes):
    check = Check(False, None, NOON, NOON, digest=1)
    store = Store([to_stored(check)])

    async def restart():
        writer = CheckWriter(store, "t")
        writer.check = replace(check, at=NOON + 10 * SECOND, **change)
        writer.keep()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    asyncio.run(restart())
    assert len(store) == 1 + writes


def test_the_dag_processor_still_calls_the_methods_that_we_wrap():
    parameters = inspect.signature(DagFileProcessorManager.persist_parsing_result).parameters
    for name in ("bundle_name", "relative_fileloc", "parsing_result"):
        assert parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
    assert "serialized_dags" in DagFileParsingResult.model_fields
    assert "self.persist_parsing_result(" in inspect.getsource(DagFileProcessorManager.handle_parsing_result)
    assert "self.prepare_file_queue(known_files=known_files)" in inspect.getsource(DagFileProcessorManager)
    assert DagFileInfo(Path("a.py"), "bundle", Path("/dags")).absolute_path == Path("/dags/a.py")


@pytest.mark.parametrize("key", ["frozen", "dry_run"])
def test_the_watcher_of_a_task_that_sends_nothing_has_no_condition_to_ask(key):
    graph = graph_of(f"CREATE TASK t TASKPROPERTIES ('{key}'='true') WHEN table_exists('a') AS SELECT 1")
    task = Registration.from_json(watcher.WhenWatcher.of(graph, "maxcompute_default").registration).definition
    assert Plan(TaskGraph({"t": task}), "t", NOON).condition() is None
