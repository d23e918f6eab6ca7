"""Makes DAGs of tasks. Loading writes nothing, contacts no MaxCompute, and never raises for a bad file."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, MutableSequence, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from airflow.sdk import DAG, BaseOperator, get_parsing_context
from airflow.sdk.exceptions import AirflowFailException

from airflow_maxcompute.errors import START, Location
from airflow_maxcompute.provider_info import DEFAULT_CONN_ID
from airflow_maxcompute.scheduling.keep import keep_tags
from airflow_maxcompute.scheduling.names import (
    ALERTS_DAG_PREFIX,
    LOADER_DAG_PREFIX,
    PROBLEMS_DAG_PREFIX,
    RETENTION_DAG_PREFIX,
    TAG,
    VARIABLE_PREFIX,
    WAITS_DAG_PREFIX,
    task_of_key,
)
from airflow_maxcompute.scheduling.old_logs import with_log_removal
from airflow_maxcompute.scheduling.parse_memory import LoadedDags, running_parse
from airflow_maxcompute.scheduling.retention_dag import retention_dag
from airflow_maxcompute.scheduling.service_dags import register_service_dags
from airflow_maxcompute.scheduling.steps.bound_steps import StepCode, sound_steps
from airflow_maxcompute.scheduling.stored_tasks import (
    load_stored_tasks,
    stored_excerpts,
    stored_keys,
    stored_sources,
)
from airflow_maxcompute.scheduling.task_dag import as_code, single_task_dag, task_dag
from airflow_maxcompute.scheduling.unsupported_settings import setup_fault
from airflow_maxcompute.tasks.loading.folder import TaskFolder, read_folder
from airflow_maxcompute.tasks.loading.pending_edits import await_applied_edits
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.loading.single_graph import Sources, read_single_graph
from airflow_maxcompute.tasks.loading.single_task import read_single_task
from airflow_maxcompute.tasks.model.calendars import require_zone
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.registration import RegisteredGraph, Registration, registered_graphs
from airflow_maxcompute.tasks.running.streams import may_read_stream
from airflow_maxcompute.tasks.state.excerpts import Excerpt, Outline

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_maxcompute.scheduling.notifications import Notifier

_OWN_DAG_PREFIXES = (PROBLEMS_DAG_PREFIX, RETENTION_DAG_PREFIX, WAITS_DAG_PREFIX, ALERTS_DAG_PREFIX)


@dataclass
class _LoaderMemory:
    """What the calls of one DAG file share during one parse."""

    loaded: dict[str, Location] = field(default_factory=dict)
    began: float = field(default_factory=time.monotonic)
    has_wanted_dag: bool = False
    """A worker has found its task, so the later calls have nothing to read."""

    @cached_property
    def excerpts(self) -> tuple[Outline, Excerpt] | None:
        return stored_excerpts()

    @cached_property
    def sources(self) -> Sources | None:
        return stored_sources()

    @cached_property
    def stored_keys(self) -> list[str]:
        return stored_keys()

    def is_made_by_sql(self, root: str) -> bool:
        """Tell whether the worker's graph is, and so spare it the search of folders."""
        was_so = self.sources is not None and not self.sources.files
        return was_so and root in map(task_of_key, self.stored_keys)


class _Reading(NamedTuple):
    """How one call reads its folder."""

    loader: str
    path: Path
    shown_as: Path
    timezone: str | None
    params: Mapping[str, object] | None


def load_task_dags(
    folder: str | PathLike[str] | None = None,
    *,
    conn_id: str = DEFAULT_CONN_ID,
    timezone: str | None = None,
    params: Mapping[str, str | int | float] | None = None,
    steps: Mapping[str, BaseOperator | Callable[..., object]] | None = None,
    notifiers: Sequence[Notifier] = (),
    tags: Collection[str] = (),
    default_args: Mapping[str, Any] | None = None,
    keep: str | timedelta | None = None,
) -> MutableSequence[DAG]:
    """Make a DAG of each task graph, register the DAGs with Airflow, and return them.

    If any file is bad there is one more DAG, which fails with each file and line. The DAGs that watch the
    retention of streams, check ``wait_until`` and alert on deadlines are registered too, and not returned.
    Under a setting of Airflow that tasks do not support, the only DAG is one that fails with its name.
    The DAG processor builds the DAGs of unchanged graphs only if the caller looks at the result.

    :param folder: A folder of task files, relative to the calling file. Without it, the tasks made by SQL.
    :param conn_id: The connection for the folder's tasks. A task made by SQL keeps its own.
    :param timezone: The zone of the folder's graphs that name none.
    :param params: Values for ``${NAME}`` in the folder, which win over those that its files define.
    :param steps: An operator or a function for each step of the folder's flows, by the step's name.
    :param notifiers: Airflow notifiers that get every task's alerts, as ``{{ alert.text }}``.
    :param tags: More tags for every DAG.
    :param default_args: Such as ``owner`` or ``queue``. A task's own properties win.
    :param keep: How long ended runs and their logs stay, such as ``"7 days"``. By default, for ever.
    """
    if folder is None:
        _refuse_without_folder(params=params, steps=steps)
    bound, faults = sound_steps(steps or {})
    caller = sys._getframe(1).f_globals
    loader = Path(caller.get("__file__", "loader.py")).absolute()
    # A worker parses the file again for every task instance, and needs only its own DAG.
    wanted = get_parsing_context().dag_id
    wants_no_graph = (wanted or "").startswith(tuple(f"{prefix}." for prefix in _OWN_DAG_PREFIXES))
    only = None if wants_no_graph else wanted
    memory = caller.setdefault("_maxcompute_loader", _LoaderMemory())
    common: dict[str, Any] = {
        "tags": {TAG, *tags, *keep_tags(keep)},
        "default_args": (with_log_removal if keep else dict)(default_args or {}),
        # All the runs of a graph share its stored state, so a cleared run must not go back to the SQL of an
        # earlier commit.
        "disable_bundle_versioning": True,
    }
    name, parse = _loader_name(loader, folder), running_parse()
    problems_id = f"{PROBLEMS_DAG_PREFIX}.{name}"
    # An unsupported setting replaces all the DAGs with the problems DAG. But a worker must still find the DAG
    # that it was sent to run, so that its task can fail with the reason.
    if wanted in (None, problems_id) and (fault := setup_fault()):
        return LoadedDags([_problems_dag(problems_id, [Problem(START, fault)], common)])
    if memory.has_wanted_dag:
        return LoadedDags()
    if folder is None:
        graphs, problems = _load_stored(only, memory)
    else:
        zone, path = timezone and require_zone(timezone).key, loader.parent / folder
        reading = _Reading(name, path, Path(folder), zone, params)
        if only and (dag := _unchanged_dag(only, reading, memory, conn_id, notifiers, common, bound)):
            memory.has_wanted_dag = True
            return LoadedDags([dag])
        if only and memory.is_made_by_sql(only):
            return LoadedDags()
        elsewhere = () if only else {*memory.loaded, *map(task_of_key, memory.stored_keys)}
        earlier = parse.files_of(name) if parse else None
        content = read_folder(path, Path(folder), zone, only, params, elsewhere, bound, earlier)
        await_applied_edits(memory.began)
        graphs, problems = _register(content, conn_id, memory)
        problems[:0] = [Problem(Location(1, 1, loader.name), fault) for fault in faults]
    build = partial(task_dag, loader=name, notifiers=notifiers, common=common, steps=bound)
    reports = [_problems_dag(problems_id, problems, common)] if problems else []
    if folder is None and not (wanted or graphs or problems or memory.loaded):
        _register_empty_loader(f"{LOADER_DAG_PREFIX}.{name}", common)
    if not only:
        _register_own_dags(name, graphs, notifiers, common)
    if parse:
        settings = [name, str(loader), sorted(common["tags"]), dict(default_args or {})]
        all_dags = parse.build_changed(graphs, build, settings)
        return LoadedDags.on_demand(lambda: all_dags() + reports)
    return LoadedDags(([] if wants_no_graph else [*map(build, graphs)]) + reports)


def _register_own_dags(
    loader: str, graphs: Sequence[RegisteredGraph], notifiers: Sequence[Notifier], common: Mapping[str, Any]
) -> None:
    if any(may_read_stream(task) for graph, _ in graphs for task in graph.tasks.values()):
        retention_dag(f"{RETENTION_DAG_PREFIX}.{loader}", graphs, notifiers, common)
    register_service_dags(loader, graphs, notifiers, common)


def _refuse_without_folder(**arguments: object) -> None:
    for given in filter(arguments.get, arguments):
        raise ValueError(f"{given} apply to a folder's tasks; give a folder, or leave them out")


def _unchanged_dag(
    root: str,
    reading: _Reading,
    memory: _LoaderMemory,
    conn_id: str,
    notifiers: Sequence[Notifier],
    common: Mapping[str, Any],
    bound: Mapping[str, StepCode],
) -> DAG | None:
    """Build a worker's DAG from just its own files, if they are as the last parse found them.

    That parse has looked for clashes of names, and has waited for `up` to apply the files.
    """
    loader, path, shown_as, zone, params = reading
    if stored := memory.excerpts:
        if not (part := read_single_task(*stored, path, shown_as, zone, params, bound)):
            return None
        registration = Registration(part.tasks[part.excerpt.task.name], conn_id, timezone=zone)
        return single_task_dag(part, registration, notifiers, common, bound)
    if not (graph := memory.sources and read_single_graph(memory.sources, root, *reading)):
        return None
    return task_dag(_registered(graph, conn_id), loader, notifiers, common, bound, is_for_worker=True)


def _load_stored(only: str | None, memory: _LoaderMemory) -> tuple[list[RegisteredGraph], list[Problem]]:
    registrations, problems = load_stored_tasks(only, lambda: memory.stored_keys)
    graphs, errors = registered_graphs(registrations)
    problems += [Problem(Location(1, 1, f"{VARIABLE_PREFIX}*"), error.message) for error in errors]
    return [graph for graph in graphs if only in (None, graph.graph.name)], problems


def _register(
    content: TaskFolder, conn_id: str, memory: _LoaderMemory
) -> tuple[list[RegisteredGraph], list[Problem]]:
    loaded = memory.loaded
    made_by_sql = {task_of_key(key) for key in memory.stored_keys} if content.graphs else set()
    graphs, problems = [], list(content.problems)
    for graph in content.graphs:
        clashes = [
            Problem(task.location, f"task {name} is already loaded from {loaded[name]}; rename this one")
            if name in loaded
            else Problem(
                task.location, f"task {name} was made by SQL too; run DROP TASK {name}, or rename this one"
            )
            for name, task in graph.tasks.items()
            if name in loaded or name in made_by_sql
        ]
        problems += [replace(clash, tasks=tuple(graph.tasks)) for clash in clashes]
        if not clashes:
            loaded |= {name: task.location for name, task in graph.tasks.items()}
            graphs.append(_registered(graph, conn_id))
    return graphs, problems


def _registered(graph: TaskGraph, conn_id: str) -> RegisteredGraph:
    zone = graph.default_timezone
    tasks = {name: Registration(task, conn_id, timezone=zone) for name, task in graph.tasks.items()}
    return RegisteredGraph(graph, tasks)


class ProblemsOperator(BaseOperator):
    """Fails with what is wrong in the task files."""

    def __init__(self, *, report: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.report = report

    def execute(self, context: Context) -> None:
        raise AirflowFailException(self.report)


def _problems_dag(dag_id: str, problems: Sequence[Problem], common: Mapping[str, Any]) -> DAG:
    report = "\n".join(map(str, problems))
    with DAG(
        dag_id,
        description=report[:500],
        schedule=timedelta(minutes=10),
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        doc_md=as_code(report),
        **common,
    ) as dag:
        ProblemsOperator(
            task_id="report", report=report, retries=0, doc_json=msgspec.json.encode(problems).decode()
        )
    return dag


def _register_empty_loader(dag_id: str, common: Mapping[str, Any]) -> None:
    """Register a placeholder DAG for a loader that has no tasks yet.

    Airflow knows a file only by its DAGs, and CREATE TASK must find the loader's file to have it parsed.
    """
    description = "Stands for the MaxCompute tasks made by SQL, until there is one"
    with DAG(dag_id, description=description, schedule=None, **common):
        pass


def _loader_name(loader: Path, folder: str | PathLike[str] | None) -> str:
    # Airflow puts the bundle on sys.path. Relative to it, a loader has one name on every machine.
    roots = [Path(entry) for entry in sys.path if entry and loader.is_relative_to(entry)]
    name = loader.relative_to(max(roots, key=lambda root: len(root.parts), default=loader.parent))
    parts = [*name.with_suffix("").parts, *(Path(folder).parts if folder is not None else ["made-by-sql"])]
    return _dotted(parts)[-200:].strip(".")


def _dotted(parts: Iterable[str]) -> str:
    return ".".join(filter(None, (re.sub(r"[^\w-]+", "_", part).strip("_") for part in parts)))
