"""A step runs once, or its task stops and says so, wherever its worker dies."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from airflow_maxcompute.backend import Job, Outcome, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.engine.jobs.delays import DelayedJob
from airflow_maxcompute.errors import Error
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.server import Server
from airflow_maxcompute.tasks.admin.waivers import waive_statement
from airflow_maxcompute.tasks.model.definition import PYODPS, Program
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.signatures import renames, signatures
from airflow_maxcompute.tasks.running.runner import OutcomeUnknownError
from airflow_maxcompute.tasks.running.steps.binding import StepError
from airflow_maxcompute.tasks.running.steps.functions import FunctionBinding, PyodpsBinding
from airflow_maxcompute.tasks.state.status import Status, status_journal
from tests.tries import Tries, WorkerDied, graph_with_step


@pytest.fixture(scope="module")
def emulator():
    with Emulator() as emulator:
        yield emulator


class Worker:
    """Stands before the stores, and dies at its nth write or step."""

    def __init__(self, calls, dies_at=None, fails=False):
        self._calls, self._dies_at, self._fails = calls, dies_at, fails
        self._moves, self.is_dead = count(), False

    def move(self):
        self.is_dead = self.is_dead or next(self._moves) == self._dies_at
        if self.is_dead:
            raise WorkerDied

    def step(self):
        self._calls.append(1)
        self.is_dead = self.is_dead or self._dies_at == "step"
        self.move()
        assert not self._fails

    def wrap(self, store):
        worker = self

        class Mortal:
            get = store.get

            def set(self, key, value):
                worker.move()
                store.set(key, value)

        return Mortal()

    def run(self, tries, graph, **more):
        with suppress(WorkerDied):
            return tries.tick(
                graph, "s", wrap=self.wrap, binding=FunctionBinding(self.step, None), **more
            ).run()


@pytest.mark.parametrize("fails", [False, True])
def test_without_retries_no_death_runs_a_step_twice(emulator, fails):
    graph, endings = graph_with_step(), set()
    for dies_at in range(9):
        tries, calls = Tries(emulator), []
        with suppress(StepError):
            Worker(calls, dies_at, fails).run(tries, graph)
        try:
            endings.add((Worker(calls, None, fails).run(tries, graph, number=2).kind, len(calls)))
        except Error as error:
            endings.add((type(error).__name__, len(calls)))
    known = {("StepError", 1), ("FinalStepError", 1)} if fails else {("ran", 1)}
    assert endings == {("OutcomeUnknownError", 0), ("OutcomeUnknownError", 1), *known}


def test_a_lost_step_stops_its_task_until_someone_resumes_and_clears_it(emulator):
    graph, tries, calls = graph_with_step(), Tries(emulator), []
    Worker(calls, "step").run(tries, graph)
    with pytest.raises(OutcomeUnknownError, match=r"a worker died while the step .* ALTER TASK s RESUME"):
        Worker(calls).run(tries, graph, number=2)
    with status_journal(tries.graph_store, "s") as status:
        assert (status.status, tries.alerts[-1], calls) == (Status.SUSPENDED, "unknown", [1])
        status.resume()
    assert (Worker(calls).run(tries, graph, number=3, round=1).kind, calls) == ("ran", [1, 1])


def test_each_lost_step_uses_a_retry(emulator):
    graph, tries, calls = graph_with_step("'schedule_strategy'='1'"), Tries(emulator), []
    for number in (1, 2):
        Worker(calls, "step").run(tries, graph, number=number)
    with pytest.raises(StepError, match="no retry left"):
        Worker(calls).run(tries, graph, number=3)
    assert (calls, tries.alerts[-1]) == ([1, 1], "failed")


def test_a_step_that_is_killed_has_used_its_try(emulator):
    def step():
        task_try.runner.cancel()
        raise OSError("terminated")

    task_try = Tries(emulator).tick(graph_with_step(), "s", binding=FunctionBinding(step, None))
    with pytest.raises(StepError, match="terminated"):
        task_try.run()
    assert task_try.has_failed


def test_a_node_that_is_cut_short_stops_its_instances():
    started = []

    class Slow(Emulator):
        def submit(self, job):
            started.append(super().submit(DelayedJob(**vars(job), seconds=60)))
            return started[-1]

    graph, code = graph_with_step(), "o.run_sql('SELECT 1'); raise KeyboardInterrupt"
    graph = replace(
        graph, tasks={**graph.tasks, "s": replace(graph.tasks["s"], program=Program(PYODPS, code))}
    )
    with Slow() as emulator, Server(emulator, timezone=emulator.timezone) as server:
        binding = PyodpsBinding(lambda: RemoteBackend(server.address))
        with pytest.raises(KeyboardInterrupt):
            Tries(emulator).tick(graph, "s", binding=binding).run()
        assert [emulator.poll(each).outcome for each in started] == [Outcome.CANCELLED]


def test_a_later_run_does_not_repeat_a_step_that_an_unfinished_run_lost(emulator):
    for sql in (
        "CREATE TABLE t (id BIGINT NOT NULL, PRIMARY KEY (id)) TBLPROPERTIES ('transactional'='true')",
        "CREATE STREAM changes ON TABLE t VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append')",
    ):
        run_job(emulator, Job(sql))
    graph, tries, calls = graph_with_step(root="SELECT * FROM changes"), Tries(emulator), []
    tries.tick(graph).run()
    Worker(calls, "step").run(tries, graph)
    tries.tick(graph, run="b").run()
    with pytest.raises(OutcomeUnknownError, match="WAIVE STATEMENT"):
        Worker(calls).run(tries, graph, run="b")
    assert waive_statement(tries.graph_store, graph, "s")
    with status_journal(tries.graph_store, "s") as status:
        status.resume()
    tries.tick(graph, run="c").run()
    assert (Worker(calls).run(tries, graph, run="c").kind, calls) == ("ran", [1])


def test_a_step_is_recognised_without_its_code():
    def with_step(name, file):
        graph = graph_with_step()
        step = graph.tasks["s"]
        step = replace(
            step, name=name, location=replace(step.location, file=file), program=Program("DI", "key")
        )
        return replace(graph, tasks={"root": graph.root, name: step})

    graph = with_step("a", "f/sync.json")
    assert signatures(graph) == signatures(replace(graph, tasks=masked_tasks(graph.tasks)))
    assert renames(signatures(graph), signatures(with_step("b", "g/sync.json"))) == {"a": "b"}
    assert renames(signatures(with_step("a", "f/flow.toml")), signatures(with_step("b", "f/flow.toml"))) == {}
