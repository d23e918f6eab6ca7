"""Sensors that wait for a SQL condition to be true, as a task waits for its WHEN."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.sdk import BaseSensorOperator, conf
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from airflow_maxcompute.errors import parse_error
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.operators import no_useless_retry
from airflow_maxcompute.provider_info import DEFAULT_CONN_ID
from airflow_maxcompute.sql.jobs import as_hints
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.tokens import quote_string
from airflow_maxcompute.tasks.model.masking import masked_sql
from airflow_maxcompute.template_fields import MasksTemplateFields, unmasked
from airflow_maxcompute.triggers import ConditionTrigger

if TYPE_CHECKING:
    from airflow.sdk import Context


class _ConditionSensor(MasksTemplateFields, BaseSensorOperator):
    ui_color = "#fff1e5"

    def __init__(
        self,
        *,
        conn_id: str = DEFAULT_CONN_ID,
        hints: Mapping[str, object] | None = None,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self.hints = hints
        self.deferrable = deferrable

    @cached_property
    def hook(self) -> MaxComputeHook:
        return MaxComputeHook(self.conn_id, hints=unmasked(self.hints))

    def expression(self) -> str:
        raise NotImplementedError

    def poke(self, context: Context) -> bool:
        with no_useless_retry():
            holds = self.hook.is_true(self.expression())
        self._log_answer(holds)
        return holds

    def execute(self, context: Context) -> Any:
        return self._defer() if self.deferrable else super().execute(context)

    def _defer(self) -> NoReturn:
        # The trigger makes even the first check, so that soft_fail and similar options apply to every check
        # alike.
        with no_useless_retry():
            condition = self.expression()
        self.defer(
            trigger=ConditionTrigger(
                self.conn_id, condition, as_hints(unmasked(self.hints)), self.poke_interval, self.silent_fail
            ),
            method_name="execute_complete",
            timeout=min(timedelta(seconds=self.timeout), self.execution_timeout or timedelta.max),
        )

    def execute_complete(self, context: Context, event: dict[str, Any]) -> None:
        if "error" in event:
            raise (AirflowFailException if event["final"] else AirflowException)(event["error"])
        self._log_answer(True)

    def _log_answer(self, holds: bool) -> None:
        self.log.info("%s is %s", masked_sql(self.expression(), as_hints(unmasked(self.hints))), holds)


class WhenSensor(_ConditionSensor):
    """Waits until a Boolean SQL expression is true. NULL counts as false.

    :param condition: Such as ``partition_exists('sales', '{{ ds_nodash }}')``. Unlike a task's WHEN,
        it may use any function, and subqueries. Templated.
    :param conn_id: The connection to the project. Templated.
    :param hints: Flags for the query. Templated.
    :param deferrable: Wait in the triggerer, and free the worker.
    """

    template_fields: Sequence[str] = ("condition", "conn_id", "hints")

    def __init__(self, *, condition: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.condition = condition

    def expression(self) -> str:
        statements = split(unmasked(self.condition))
        if len(statements) != 1:
            raise parse_error("condition must be one Boolean expression")
        return statements[0].text


class StreamHasDataSensor(_ConditionSensor):
    """Waits until a stream has changes that nothing has consumed. It consumes none itself.

    :param stream: The stream's name. Templated.
    :param conn_id: The connection to the project. Templated.
    :param hints: Flags for the query. Templated.
    :param deferrable: Wait in the triggerer, and free the worker.
    """

    template_fields: Sequence[str] = ("stream", "conn_id", "hints")

    def __init__(self, *, stream: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stream = stream

    def expression(self) -> str:
        return f"stream_has_data({quote_string(self.stream)})"
