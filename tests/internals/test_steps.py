"""Airflow's own operators inside a step, and a manual flow in its database."""

import asyncio
from datetime import UTC, datetime, timedelta
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, BaseOperator
from airflow.sdk.exceptions import AirflowRescheduleException, AirflowTaskTimeout, TaskDeferred
from airflow.triggers.base import TriggerEvent

from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.operators import MaxComputeOperator
from airflow_maxcompute.scheduling.steps.operator_binding import OperatorBinding, Resumption
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.steps.binding import StepError
from airflow_maxcompute.tasks.state.journal import MemoryStore
from tests.internals.idle_airflow import DATED, task
from tests.tries import Tries, graph_with_step

TICK = datetime(2026, 3, 1, 18, tzinfo=UTC)
TIMED = "'timeout'='1 minute'"


@pytest.fixture(scope="module")
def emulator():
    with Emulator() as emulator:
        yield emulator


class Worker:
    def __init__(self, emulator, operator, *properties):
        self.tries, self.xcoms, self.dag = Tries(emulator), {}, DAG("root")
        self._graph, self._operator = graph_with_step(*properties), operator
        self.store = self.tries.runs["a", "s"] = MemoryStore()

    def run(self, resumption=None, **overrides):
        instance = SimpleNamespace(
            task_id="s",
            try_number=1,
            max_tries=0,
            xcom_push=self.xcoms.__setitem__,
            get_first_reschedule_date=lambda context: None,
        )
        binding = OperatorBinding(
            self._operator, {"ti": instance, "dag": self.dag, "task_state_store": self.store}, resumption
        )
        request = RunRequest("a", TICK, self.tries.started, overrides=overrides)
        return self.tries.tick(self._graph, "s", request=request, binding=binding).run().kind


@pytest.mark.covers("steps.operator_binding ExecutorSafeguard")
def test_an_operator_is_rendered_for_the_date_that_its_run_is_given(emulator):
    hooked = []
    operator = PythonOperator(
        task_id="any",
        python_callable=lambda text, ds, task: {
            "text": text,
            "ds": ds,
            "of": f"{task.dag_id}.{task.task_id}",
        },
        op_args=["{{ params.bizdate }} {{ params.own }} {{ code }}"],
        params={"own": "x"},
        multiple_outputs=True,
        allow_nested_operators=False,
        pre_execute=lambda context: hooked.append("pre"),
        post_execute=lambda context, result: hooked.append(result["ds"]),
    )
    worker = Worker(emulator, operator)
    assert worker.run(bizdate="20250101") == "ran"
    # Airflow's dates are in UTC, where 02:00 on 2 January in Shanghai is still the 1st.
    result = {"text": "20250101 x the code", "ds": "2025-01-01", "of": "root.s"}
    assert (worker.xcoms, hooked) == ({**result, "return_value": result}, ["pre", "2025-01-01"])
    assert (worker.dag.tasks, operator.task_id, "{{" in operator.op_args[0]) == ([], "any", True)


def test_our_own_operator_keeps_its_progress_apart_from_the_step_s(emulator, hook):
    hook.run("CREATE TABLE by_operator (ds STRING)")
    sql = "INSERT INTO by_operator VALUES ('{{ params.bizdate }}')"
    worker = Worker(emulator, MaxComputeOperator(task_id="a", sql=sql))
    assert [worker.run(), worker.run()] == ["ran", "ran"]
    assert (len(worker.store), hook.get_records("SELECT * FROM by_operator")) == (2, [("20260301",)])


def test_a_command_s_exit_code_fails_or_skips_the_step(emulator):
    assert Worker(emulator, BashOperator(task_id="a", bash_command="exit 99")).run() == "skipped"
    with pytest.raises(StepError, match="exit code 3"):
        Worker(emulator, BashOperator(task_id="a", bash_command="exit 3")).run()


def test_a_deferral_ends_by_the_step_s_timeout_and_goes_on_in_the_operator(emulator):
    def deferred():
        worker = Worker(emulator, DateTimeSensorAsync(task_id="a", target_time="2999-01-01"), TIMED)
        with pytest.raises(TaskDeferred) as deferral:
            worker.run()
        assert deferral.value.timeout <= timedelta(minutes=1)
        return worker, deferral.value.method_name

    worker, method = deferred()
    assert worker.run(Resumption(method, {"event": None})) == "ran"
    with pytest.raises(StepError, match="AirflowSensorTimeout"):
        deferred()[0].run(Resumption("__fail__", {"error": "Trigger timeout"}))


def test_a_trigger_that_would_end_its_task_hands_it_back_to_a_worker(emulator):
    worker = Worker(
        emulator, DateTimeSensorAsync(task_id="a", target_time="2020-01-01", end_from_trigger=True)
    )
    with pytest.raises(TaskDeferred) as deferral:
        worker.run()
    classpath, kwargs = deferral.value.trigger.serialize()

    async def events():
        return [event async for event in resolve_name(classpath)(**kwargs).run()]

    (event,) = asyncio.run(events())
    assert type(event) is TriggerEvent
    assert worker.run(Resumption("no_such_method", {"event": event.payload})) == "ran"


def test_a_sensor_frees_its_worker_between_pokes_until_the_step_s_timeout(emulator):
    answers = [False, False, True, False]
    sensor = PythonSensor(
        task_id="a", python_callable=lambda: answers.pop(0), mode="reschedule", poke_interval=600
    )
    worker = Worker(emulator, sensor, TIMED)
    for _ in range(2):
        with pytest.raises(AirflowRescheduleException) as pause:
            worker.run()
        assert pause.value.reschedule_date <= datetime.now(UTC) + timedelta(minutes=1)
    assert worker.run() == "ran"
    late = Worker(emulator, sensor, TIMED)
    late.tries.late = timedelta(minutes=-2)
    with pytest.raises(StepError, match="longer than its timeout"):
        late.run()


def test_airflow_s_timeout_kills_the_operator_and_uses_the_try(emulator):
    kills = []

    class Slow(BaseOperator):
        def execute(self, context):
            raise AirflowTaskTimeout

        def on_kill(self):
            kills.append(1)

    worker = Worker(emulator, Slow(task_id="a"))
    with pytest.raises(AirflowTaskTimeout):
        worker.run()
    assert (kills, worker.tries.alerts[-1]) == ([1], "failed")


def test_a_manual_schedule_makes_no_run_whatever_came_before_or_follows(airflow):
    airflow.start()
    for schedule, is_due in [("manual", False), ("daily at 02:00", True), ("manual", False)]:
        airflow.parse(task("a", schedule, DATED))
        airflow.schedule()
        assert (airflow.dag("a").next_dagrun is not None, airflow.runs("a")) == (is_due, [])
    assert airflow.dag("a").timetable_summary == "manual"
