"""The Airflow task behind a flow's step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from airflow_maxcompute.scheduling.steps.bound_steps import StepCode, task_settings
from airflow_maxcompute.scheduling.steps.operator_binding import OperatorBinding, Resumption
from airflow_maxcompute.scheduling.task_operator import TaskOperator
from airflow_maxcompute.tasks.running.steps.binding import Binding
from airflow_maxcompute.tasks.running.steps.functions import FunctionBinding, PyodpsBinding

if TYPE_CHECKING:
    from airflow.sdk import Context


class StepOperator(TaskOperator):
    """Runs one tick as any task does, with the step's code in place of SQL.

    :param code: What the loader has bound to the step. None for a PyODPS node.
    """

    custom_operator_name = "MaxCompute step"

    def __init__(self, *, code: StepCode | None, **kwargs: Any) -> None:
        super().__init__(**kwargs | task_settings(code))
        self._code = code
        self._resumption: Resumption | None = None
        if isinstance(code, BaseOperator) and not self.registration.definition.properties.is_inert:
            self.inlets, self.outlets = [*self.inlets, *code.inlets], [*self.outlets, *code.outlets]

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        """Go on after a deferral. The progress tells whether that was the operator's, or for a query."""
        self._resumption = Resumption(next_method, next_kwargs)
        self._advance(context, self._deadline_of_resumed(context))

    def _binding(self, context: Context) -> Binding:
        if isinstance(self._code, BaseOperator):
            return OperatorBinding(self._code, context, self._resumption)
        if self._code is None:
            return PyodpsBinding(lambda: self.hook.backend)
        return FunctionBinding(self._code, lambda: self.hook.backend)
