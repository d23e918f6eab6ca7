"""Binds a rehearsal's steps. PyODPS reaches its emulator through a server that starts when first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.tasks.model.definition import PYODPS, TaskDefinition
from airflow_maxcompute.tasks.running.steps.binding import Binding
from airflow_maxcompute.tasks.running.steps.functions import FunctionBinding, PyodpsBinding, fault_of_function

if TYPE_CHECKING:
    from airflow_maxcompute.remote.backend import RemoteBackend
    from airflow_maxcompute.wire.address import Address

Functions = Mapping[str, Callable[..., object]]


def checked_functions(steps: Functions) -> Functions:
    for name, function in steps.items():
        if fault := fault_of_function(function):
            raise TypeError(f"steps[{name!r}] {fault}")
    return {name.lower(): function for name, function in steps.items()}


class StepBinder:
    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator
        self._server = ExitStack()

    def close(self) -> None:
        self._server.close()

    def bind(self, tasks: Iterable[TaskDefinition], functions: Functions) -> dict[str, Binding]:
        nodes = [task.name for task in tasks if task.program and task.program.kind == PYODPS]
        return {
            **{name: PyodpsBinding(self._project) for name in nodes},
            **{name: FunctionBinding(function, self._project) for name, function in functions.items()},
        }

    def _project(self) -> RemoteBackend:
        # Imported late, as is the server: most tests need neither.
        from airflow_maxcompute.remote.backend import RemoteBackend

        return RemoteBackend(self._address)

    @cached_property
    def _address(self) -> Address:
        from airflow_maxcompute.server import Server

        server = Server(self._emulator, timezone=lambda: self._emulator.timezone)
        return self._server.enter_context(server).address
