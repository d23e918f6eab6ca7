"""How many queries the checks of many tasks take, on a project whose delays and faults are made up."""

import asyncio
import math
import random
import selectors
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from airflow_maxcompute.backend import Instance, Outcome, Result, ThrottledError, UnreachableError
from airflow_maxcompute.errors import START, Error, Location, OperationalError, internal_error, semantic_error
from airflow_maxcompute.tasks.running.when import condition_step
from airflow_maxcompute.watcher import batching, pacing
from airflow_maxcompute.watcher.batching import Batcher
from airflow_maxcompute.watcher.pacing import now

TICK = 10
TICKS = 30
FLOW_CONTROL = "Request rejected by flow control"


class VirtualTime(asyncio.SelectorEventLoop):
    """Jumps to the next timer instead of waiting for it, and so runs no threads."""

    def __init__(self):
        self.seconds = 0
        selector = selectors.DefaultSelector()
        selector.select = self._jump
        super().__init__(selector)

    def _jump(self, seconds):
        self.seconds += seconds
        return []

    def time(self):
        return self.seconds

    def run_in_executor(self, executor, work):
        async def call():
            return work()

        return call()


class Project:
    """Every condition is false. `fate` gives a query's seconds or its error, or raises to refuse it."""

    project = "p"

    def __init__(self, fate):
        self.jobs = []
        self._fate = fate
        self._random = random.Random(1)
        self._instances = {}

    def submit(self, job):
        self.jobs.append(job)
        self._instances[str(len(self.jobs))] = (job, now(), self._fate(self._random, job.sql))
        return str(len(self.jobs))

    def poll(self, instance_id):
        _, sent, fate = self._instances[instance_id]
        if isinstance(fate, Error):
            return Instance(instance_id, Outcome.FAILED, datetime.now(UTC), error=fate)
        outcome = Outcome.RUNNING if now() < sent + fate else Outcome.SUCCESS
        return Instance(instance_id, outcome, datetime.now(UTC))

    def result(self, instance_id):
        return Result([], [(False,) * (self._instances[instance_id][0].sql.count(",") + 1)])

    def stop(self, instance_id):
        pass


@pytest.fixture(autouse=True)
def wall_clock(monkeypatch):
    clock = SimpleNamespace(time=now)
    for module in (batching, pacing):
        monkeypatch.setattr(module, "time", clock)
    return clock


def run(main):
    with asyncio.Runner(loop_factory=VirtualTime) as runner:
        return runner.run(main)


def ask(batcher, number, tick, is_likely=False, hints=None):
    step = condition_step(f"stream_has_data('s{number}')", START, hints or {}, number % 10)
    return batcher.ask(str(number), step, tick=datetime.fromtimestamp(tick, UTC), is_likely=is_likely)


def watch(fate, tasks=50, ticks=TICKS, spread=0, hints=lambda number: {}):
    """Ask about each tick that finds no question open. Return the jobs, and each task's outcomes.

    :param spread: If given, the questions come after their tick, over this many seconds.
    """
    project, outcomes = Project(fate), [Counter() for _ in range(tasks)]
    random.seed(1)

    async def watcher(batcher, number):
        while (tick := (now() // TICK + 1) * TICK) <= ticks * TICK:
            if spread:
                await asyncio.sleep(tick - now() + spread * number / tasks)
            try:
                outcomes[number][(await ask(batcher, number, tick, hints=hints(number))).holds] += 1
            except Error as error:
                outcomes[number][type(error).__name__] += 1

    async def main():
        batcher = Batcher(lambda: (project, {}), 120)
        await asyncio.gather(*(watcher(batcher, number) for number in range(tasks)))

    run(main())
    return project.jobs, outcomes


def sending_times(ticks, likely=(), meanwhile=lambda questions: None):
    """Ask about each of these ticks for a task of its own. Return when each query went, and its SQL."""
    sent = []
    project = Project(lambda chance, sql: sent.append((now(), sql)) or 1)

    async def main():
        batcher = Batcher(lambda: (project, {}), 120)
        questions = [
            asyncio.create_task(ask(batcher, number, tick, number in likely))
            for number, tick in enumerate(ticks)
        ]
        await asyncio.sleep(1)
        meanwhile(questions)
        await asyncio.wait(questions)
        await asyncio.sleep(TICK)

    run(main())
    return sent


def test_questions_go_out_the_moment_that_their_own_tick_comes():
    sent = sending_times([10, 20, 10, 20, 20, 15])
    assert [(moment, sql.count("stream_has_data")) for moment, sql in sent] == [(10, 2), (15, 1), (20, 3)]


def test_a_question_waits_for_its_tick_although_the_clock_is_set_back(wall_clock):
    def set_back(questions):
        wall_clock.time = lambda: now() - 7

    assert [moment for moment, _ in sending_times([10], meanwhile=set_back)] == [17]


def test_a_question_is_not_sent_once_its_watcher_has_stopped():
    def stop_two(questions):
        for question in questions[:2]:
            question.cancel()

    assert sending_times([5, 10, 10], meanwhile=stop_two) == [(10, "SELECT\n(stream_has_data('s2'))")]


def test_the_likely_conditions_go_in_the_first_query_and_add_none():
    moments, (first, *_) = zip(*sending_times([10] * 750, likely={99, 400, 749}), strict=True)
    assert all(f"'s{number}'" in first for number in (99, 400, 749))
    assert moments == pytest.approx([10, 10.1, 10.1])


def refuse(error):
    raise error


def sometimes(share, fault):
    return lambda chance, sql: fault() if chance.random() < share else chance.uniform(1, 3)


@pytest.mark.parametrize(
    ("fate", "most_jobs"),
    [
        pytest.param(lambda chance, sql: 2, TICKS, id="steady"),
        pytest.param(lambda chance, sql: chance.uniform(1, 10), TICKS, id="varying"),
        pytest.param(lambda chance, sql: chance.uniform(1, 60), TICKS, id="queueing"),
        pytest.param(lambda chance, sql: 40, TICKS, id="slow"),
        pytest.param(sometimes(0.5, lambda: refuse(ThrottledError(FLOW_CONTROL))), TICKS, id="throttled"),
        pytest.param(sometimes(0.5, lambda: OperationalError(FLOW_CONTROL)), TICKS, id="flow control"),
        pytest.param(sometimes(0.3, lambda: refuse(UnreachableError("reset"))), TICKS, id="resets"),
        # Several in a row look like a condition's fault, until the search for it finds none.
        pytest.param(sometimes(0.3, lambda: internal_error("lost")), 1.5 * TICKS, id="internal errors"),
    ],
)
def test_the_faults_of_a_project_do_not_multiply_jobs(fate, most_jobs):
    jobs, outcomes = watch(fate)
    assert len(jobs) <= most_jobs
    assert min(each[False] for each in outcomes) >= 5
    assert set(sum(outcomes, Counter())) <= {False, "BusyError", "UnreachableError"}


@pytest.mark.parametrize("fate", [OperationalError(FLOW_CONTROL), internal_error("down"), math.inf])
def test_a_project_that_stays_busy_is_asked_less_often_and_then_as_before(fate):
    jobs, outcomes = watch(lambda chance, sql: fate if now() < 600 else 2, ticks=90)
    answers = min(each[False] for each in outcomes)
    assert answers >= 18
    assert len(jobs) - answers <= 35


def test_an_error_that_any_query_gets_is_not_searched_for_a_culprit():
    jobs, outcomes = watch(lambda chance, sql: semantic_error("no such time zone"), ticks=1)
    assert (len(jobs), sum(outcomes, Counter())) == (2, {"ProgrammingError": 50})


def test_slow_waking_priorities_and_tuning_flags_do_not_divide_batches():
    def hints(number):
        return {"odps.instance.priority": str(number % 10), "odps.stage.mapper.split.size": str(number)}

    jobs, _ = watch(lambda chance, sql: chance.uniform(0.7, 2.6), tasks=520, ticks=3, spread=1.5, hints=hints)
    assert [job.priority for job in jobs] == [0] * 3 * 3


def test_a_flag_that_can_change_an_answer_does_divide_them():
    jobs, _ = watch(
        lambda chance, sql: 1, ticks=1, hints=lambda number: {"odps.default.schema": "ab"[number % 2]}
    )
    assert [job.hints["odps.default.schema"] for job in jobs] == ["a", "b"]


def at_its_line(sql):
    return semantic_error("no such stream", Location(sql[: sql.index("'s7'")].count("\n") + 1, 2))


@pytest.mark.parametrize(
    ("fault", "outcome", "most_jobs"),
    [
        (at_its_line, "ProgrammingError", 2),
        (lambda sql: semantic_error("no such stream"), "ProgrammingError", 17),
        (lambda sql: semantic_error("in a view", Location(2, 1)), "ProgrammingError", 25),
        (lambda sql: internal_error("a crash"), "InternalError", 26),
        (lambda sql: math.inf, "SlowConditionError", 17),
        (lambda sql: 50, False, 17),
    ],
)
def test_a_bad_condition_is_found_in_few_jobs_and_starves_no_other(fault, outcome, most_jobs):
    jobs, outcomes = watch(
        lambda chance, sql: fault(sql) if "'s7'" in sql else chance.uniform(1, 8), tasks=250
    )
    culprit = outcomes.pop(7)
    assert culprit[outcome] > 0
    assert min(each[False] for each in outcomes) >= TICKS - 8
    assert len(jobs) <= TICKS + culprit.total() + most_jobs
