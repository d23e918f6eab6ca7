"""Checks what a loader binds to its steps, and takes from an operator the settings that place its task."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from airflow.sdk import BaseOperator, XComArg

from airflow_maxcompute.tasks.running.steps.functions import fault_of_function

StepCode = BaseOperator | Callable[..., object]

_CARRIED = (
    *("owner", "queue", "executor", "executor_config", "run_as_user", "resources", "pool", "pool_slots"),
    *(f"on_{event}_callback" for event in ("execute", "success", "failure", "retry", "skipped")),
)
# What the graph decides, each with the key of flow.toml that stands for it.
_OF_THE_GRAPH = {
    "retries": "schedule_strategy",
    "retry_policy": "schedule_strategy",
    "retry_delay": "retry_delay",
    "execution_timeout": "timeout",
    "trigger_rule": "after",
    "depends_on_past": "wait_for_previous",
}


def sound_steps(steps: Mapping[str, StepCode]) -> tuple[dict[str, StepCode], list[str]]:
    """Return the bindings that can run, by their steps' names, and what is wrong with each of the others."""
    faults = {name: fault for name, code in steps.items() if (fault := _fault(code))}
    sound = {name.lower(): code for name, code in steps.items() if name not in faults}
    return sound, [f"steps[{name!r}] {fault}" for name, fault in faults.items()]


def task_settings(code: StepCode | None) -> dict[str, Any]:
    """Return the settings that an operator's author gave it, and that its task must have."""
    if not isinstance(code, BaseOperator):
        return {}
    return {name: getattr(code, name) for name in _CARRIED if _is_set(code, name)}


def _fault(code: object) -> str | None:
    if isinstance(code, BaseOperator):
        return _fault_of_operator(code)
    if isinstance(code, XComArg) or (hasattr(code, "operator_class") and not isinstance(code, type)):
        return "is a mapped operator or a @task, but a step is one task; give an operator or a plain function"
    return fault_of_function(code)


def _fault_of_operator(operator: BaseOperator) -> str | None:
    kinds = {kind.__name__ for kind in type(operator).__mro__}
    if operator.has_dag():
        return f"belongs to the DAG {operator.dag_id}; make it outside any DAG"
    if operator.inherits_from_skipmixin:
        return "branches, but the flow decides which tasks run; use 'when', or raise AirflowSkipException"
    # Airflow acts for it after the task's own code has ended, so the step's end would never be recorded.
    if "TriggerDagRunOperator" in kinds:
        return "leaves its work to Airflow; schedule that DAG on the table_asset of a table instead"
    for name, key in _OF_THE_GRAPH.items():
        if _is_set(operator, name):
            return f"sets {name}, which the flow decides; remove it, and see '{key}' for flow.toml"
    return None


def _is_set(operator: BaseOperator, name: str) -> bool:
    return bool(getattr(operator, name) != _defaults()[name])


@cache
def _defaults() -> dict[str, Any]:
    # Some come from Airflow's configuration. `sound_steps` asks first, outside any DAG of ours.
    blank = BaseOperator(task_id="blank")
    return {name: getattr(blank, name) for name in (*_CARRIED, *_OF_THE_GRAPH)}
