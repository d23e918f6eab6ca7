"""Runs a user's operator inside a step's task, as Airflow's task runner would have run it by itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import pendulum
from airflow.sdk import BaseOperator
from airflow.sdk.bases.operator import ExecutorSafeguard
from airflow.sdk.exceptions import (
    AirflowRescheduleException,
    AirflowSkipException,
    TaskAwaitingInput,
    TaskDeferred,
)
from airflow.sdk.log import mask_secret

from airflow_maxcompute.operators import MaxComputeOperator
from airflow_maxcompute.scheduling.steps.trigger import ENDED, StepTrigger
from airflow_maxcompute.tasks.running.steps.binding import StepCall, StepPaused

if TYPE_CHECKING:
    from airflow.sdk import Context


class Resumption(NamedTuple):
    """What Airflow hands to a task whose deferral has ended."""

    method: str
    arguments: dict[str, Any] | None


class OperatorBinding:
    def __init__(self, operator: BaseOperator, context: Context, resumption: Resumption | None) -> None:
        # A copy, since one operator may be bound to several steps.
        self._operator = operator.prepare_for_execution()
        self._context, self._resumption = context, resumption
        self._operator.task_id = context["ti"].task_id
        # Setting `dag` would add it to the DAG as a second task.
        vars(self._operator)["_dag"] = context["dag"]
        if isinstance(self._operator, MaxComputeOperator):
            self._operator.progress_key += ".step"  # The task keeps its own progress in the same store.

    def run(self, call: StepCall) -> None:
        for secret in call.secrets.values:
            mask_secret(secret)  # Operators log their rendered fields.
        with self._context_of(call) as context:
            try:
                self._push(copy_context().run(self._execute, call, context))
            except (TaskDeferred, TaskAwaitingInput) as pause:
                # Airflow's execution_timeout does not run while a task has no worker.
                left = call.deadline and call.deadline - datetime.now(UTC)
                pause.timeout = min(filter(None, (pause.timeout, left)), default=None)
                if isinstance(pause, TaskDeferred):
                    pause.trigger = StepTrigger.of(pause.trigger)
                raise StepPaused(pause) from None
            except AirflowRescheduleException as pause:
                if call.deadline and datetime.now(UTC) >= call.deadline:
                    raise TimeoutError("the try took longer than its timeout") from None
                pause.reschedule_date = min(pause.reschedule_date, call.deadline or pause.reschedule_date)
                raise StepPaused(pause) from None

    def kill(self) -> None:
        self._operator.on_kill()

    def _execute(self, call: StepCall, context: Context) -> object:
        operator = self._operator
        ExecutorSafeguard.tracker.set(operator)
        operator.resolve_template_files()
        operator.render_template_fields(context)
        if operator._pre_execute_hook:
            operator._pre_execute_hook(context)
        operator.pre_execute(context)
        # A task that has not yet begun its step was deferred for WHEN or `wait_until`.
        if call.is_resumed and self._resumption:
            result = self._resume(self._resumption, context)
        else:
            result = operator.execute(context)
        if operator._post_execute_hook:
            operator._post_execute_hook(context, result)
        operator.post_execute(context, result)
        return result

    def _resume(self, resumption: Resumption, context: Context) -> object:
        event = (resumption.arguments or {}).get("event")
        if not (isinstance(event, dict) and ENDED in event):
            return self._operator.resume_execution(*resumption, context)
        for key, value in event["xcoms"].items():
            context["ti"].xcom_push(key, value)
        if event[ENDED] == "skipped":
            raise AirflowSkipException("its trigger has skipped it")
        if event[ENDED] != "success":
            raise RuntimeError("its trigger has failed it")
        return None

    def _push(self, result: Any) -> None:
        if result is not None and self._operator.do_xcom_push:
            parts = result if self._operator.multiple_outputs else {}
            for key, value in {**parts, "return_value": result}.items():
                self._context["ti"].xcom_push(key, value)

    @contextmanager
    def _context_of(self, call: StepCall) -> Iterator[Context]:
        """Change the task's context in place, since `get_current_context` returns that very object."""
        context = cast("dict[str, Any]", self._context)
        before = dict(context)
        params = {**self._operator.params, **call.args}
        context.update(_dates(call.tick), task=self._operator, params=params, code=call.code, tick=call.tick)
        try:
            yield self._context
        finally:
            context.clear()
            context.update(before)


def _dates(tick: datetime) -> dict[str, object]:
    """Return Airflow's dates as a scheduled run of this tick has them.

    A run that makes up a date, or is given a `bizdate`, has another logical date or none.
    """
    moment = pendulum.instance(tick).in_timezone("UTC")
    return {
        **dict.fromkeys(("logical_date", "data_interval_start", "data_interval_end"), moment),
        "ds": f"{moment:%Y-%m-%d}",
        "ds_nodash": f"{moment:%Y%m%d}",
        "ts": moment.isoformat(),
        "ts_nodash": f"{moment:%Y%m%dT%H%M%S}",
        "ts_nodash_with_tz": f"{moment:%Y%m%dT%H%M%S%z}",
    }
