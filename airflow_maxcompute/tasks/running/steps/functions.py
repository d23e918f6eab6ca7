"""Python behind a step: a function that names what it needs, or a PyODPS node's file."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.tasks.running.steps.binding import StepCall

if TYPE_CHECKING:
    from airflow_maxcompute.remote.backend import RemoteBackend
    from airflow_maxcompute.remote.pyodps_sessions import PyodpsSession

_ENTRY = ("o", "odps")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def fault_of_function(function: object) -> str | None:
    """Say why something cannot be a step's function, if it cannot."""
    if isinstance(function, type):
        return f"is the class {function.__name__}; give an instance of it, or a function"
    if not callable(function):
        return f"is a {type(function).__name__}, which cannot be called; give a function"
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return "yields, so calling it would do nothing; give a function that returns"
    return None


class _WithEntry:
    """:param project: Returns the project. It is called only for a step that needs PyODPS."""

    def __init__(self, project: Callable[[], RemoteBackend]) -> None:
        self._project = project
        self._session: PyodpsSession | None = None

    def kill(self) -> None:
        if self._session:
            self._session.stop_instances()

    @contextmanager
    def _opened(self, call: StepCall) -> Iterator[PyodpsSession]:
        # Imported late, so that parsing a DAG does not load PyODPS.
        from airflow_maxcompute.remote.pyodps_sessions import pyodps_session

        with pyodps_session(self._project(), call.hints, call.priority) as self._session:
            yield self._session


class FunctionBinding(_WithEntry):
    """Calls a function with the arguments that it names. A parameter of the step wins over our own names."""

    def __init__(self, function: Callable[..., object], project: Callable[[], RemoteBackend]) -> None:
        super().__init__(project)
        self._function = function

    def run(self, call: StepCall) -> None:
        wanted = inspect.signature(self._function).parameters
        offered = {"args": dict(call.args), "code": call.code, "tick": call.tick, **call.args}
        named = [name for name, each in wanted.items() if each.kind not in _VARIADIC]
        for name in named:
            if name not in (*offered, *_ENTRY) and wanted[name].default is inspect.Parameter.empty:
                raise ProgrammingError(
                    f"its function takes {name!r}, which is none of {', '.join([*offered, *_ENTRY])}; "
                    f"rename that, or define {name} in the step's params"
                )
        takes_all = any(each.kind is inspect.Parameter.VAR_KEYWORD for each in wanted.values())
        given: dict[str, Any] = dict(call.args) if takes_all else {}
        given |= {name: offered[name] for name in named if name in offered}
        if entries := [name for name in named if name in _ENTRY and name not in offered]:
            with self._opened(call) as session:
                self._call(given | dict.fromkeys(entries, session.entry))
        else:
            self._call(given)

    def _call(self, arguments: dict[str, Any]) -> None:
        if inspect.iscoroutine(result := self._function(**arguments)):
            asyncio.run(result)


class PyodpsBinding(_WithEntry):
    """Runs a step's file as DataWorks runs a PyODPS 3 node. `${…}` in its code is not filled in."""

    def run(self, call: StepCall) -> None:
        code = compile(call.code, call.file, "exec", dont_inherit=True)
        with self._opened(call) as session:
            # DataWorks' default, under which a reader needs no right to download.
            session.options.tunnel.use_instance_tunnel = False
            given = {
                "args": dict(call.args),
                "options": session.options,
                **dict.fromkeys(_ENTRY, session.entry),
            }
            exec(code, {"__name__": "__main__", "__file__": call.file, **given})
