"""Lets a parse skip the files and graphs that have not changed since the DAG processor's last one.

Each parse is a fork of the DAG processor. So it inherits what the processor knows, and reports back with its
result. Anywhere else there is no memory, and a loader does all its work.
"""

from __future__ import annotations

import pickle
from collections import UserList, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from airflow.sdk import DAG
from cryptography.fernet import Fernet

from airflow_maxcompute.tasks.loading.task_files import ParsedFiles
from airflow_maxcompute.tasks.model.registration import RegisteredGraph
from airflow_maxcompute.tasks.model.stored import digest_of

# About five seconds of building and serializing, which leaves room within Airflow's timeouts.
_TASKS_PER_PARSE = 2000

# The parsed files hold secrets, and Airflow logs a result that it cannot decode.
_cipher = Fernet(Fernet.generate_key())

_running: ContextVar[Parse | None] = ContextVar("parse", default=None)


@dataclass
class Report:
    """What a parse tells the DAG processor beside its DAGs."""

    digests: dict[str, str] = field(default_factory=dict)
    """Of all that a graph's DAG is made from. One that may depend on more has none."""
    unbuilt: list[str] = field(default_factory=list)
    """The graphs whose digests are those of the last report."""
    is_partial: bool = False
    """Whether changed graphs were left for the next parse."""
    files: bytes = b""
    """The parsed files, which only a parse reads."""


class Parse:
    def __init__(self, last: Report, begun: Collection[str]) -> None:
        """:param begun: The graphs of partial parses. They are never put off, so that the parses end."""
        self._last, self._begun = last, begun
        self._digests: dict[str, str] = {}
        self._unbuilt: set[str] = set()
        self._put_off: set[str] = set()
        self._room = _TASKS_PER_PARSE
        self._files: dict[str, ParsedFiles] = {}

    def files_of(self, loader: str) -> ParsedFiles:
        return self._files.setdefault(loader, self._last_files[loader])

    @cached_property
    def _last_files(self) -> dict[str, ParsedFiles]:
        files = self._last.files
        return defaultdict(ParsedFiles, pickle.loads(_cipher.decrypt(files)) if files else {})

    def build_changed(
        self,
        graphs: Iterable[RegisteredGraph],
        build: Callable[[RegisteredGraph], DAG],
        settings: object,
    ) -> Callable[[], list[DAG]]:
        """Build the DAGs that the processor lacks, and return a function that gives them all.

        :param settings: All else that `build` puts into a DAG.
        """
        by_name, shared = {each.graph.name: each for each in graphs}, _digest(settings)
        built = {name: build(graph) for name, graph in by_name.items() if self._needs(graph, shared)}

        def all_dags() -> list[DAG]:
            # Whoever asks may change them, which no digest would show.
            for name in by_name:
                self._digests.pop(name, None)
            self._unbuilt -= by_name.keys()
            self._put_off -= by_name.keys()
            return [built.get(name) or build(graph) for name, graph in by_name.items()]

        return all_dags

    def _needs(self, registered: RegisteredGraph, shared: str | None) -> bool:
        graph, tasks = registered
        has_code = any(task.program for task in graph.tasks.values())
        if (
            not shared
            or has_code
            or not (digest := _digest([shared, graph.assigned_priorities, *tasks.values()]))
        ):
            return True
        if is_known := self._last.digests.get(graph.name) == digest:
            self._unbuilt.add(graph.name)
        elif self._room <= 0 and graph.name not in self._begun:
            self._put_off.add(graph.name)
            return False
        elif graph.name not in self._begun:
            self._room -= len(tasks)
        self._digests[graph.name] = digest
        return not is_known

    def report(self) -> Report | None:
        if not (self._files or self._digests):
            return None
        files = _cipher.encrypt(pickle.dumps(self._files))
        return Report(self._digests, sorted(self._unbuilt), bool(self._put_off), files)


def _digest(value: object) -> str | None:
    """Return None for what is not plain data, such as a callback."""
    try:
        return digest_of(msgspec.json.encode(value).decode())
    except (TypeError, ValueError):
        return None


@contextmanager
def remembering(parse: Parse) -> Iterator[None]:
    token = _running.set(parse)
    try:
        yield
    finally:
        _running.reset(token)


def running_parse() -> Parse | None:
    return _running.get()


class LoadedDags(UserList[DAG]):
    """A loader's result. Most DAG files never look at it, and then unchanged DAGs need not be built."""

    @classmethod
    def on_demand(cls, make: Callable[[], list[DAG]]) -> LoadedDags:
        dags = cls.__new__(cls)
        dags._make = make
        return dags

    _make: Callable[[], list[DAG]]

    @cached_property
    def data(self) -> list[DAG]:  # type: ignore[override]
        return self._make()

    def __copy__(self) -> LoadedDags:
        return type(self)(self.data)
