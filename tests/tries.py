"""Tries of tasks, each started as a new process would start it: on nothing but the stores."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.statements.tasks import parse_task_statement
from airflow_maxcompute.tasks.model.definition import Program, define
from airflow_maxcompute.tasks.model.graph import build_graphs
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.runner import Try
from airflow_maxcompute.tasks.running.task_try import TaskTry, TryContext
from airflow_maxcompute.tasks.state.journal import MemoryStore


class WorkerDied(BaseException):
    """Stands for SIGKILL: the stores that raise it take no further write."""


class Mortal:
    """A store whose worker dies at a given write, just before or just after it."""

    def __init__(self, store, life):
        self._store, self._life = store, life

    def get(self, key):
        return self._store.get(key)

    def set(self, key, value):
        self._life["steps"] -= 2
        if self._life["steps"] >= -1:
            self._store.set(key, value)
        if self._life["steps"] < 0:
            raise WorkerDied


def graph_of(sql, flags=None):
    (graph,), _ = build_graphs(define(parse_task_statement(statement), flags) for statement in split(sql))
    return graph


def graph_with_step(properties="'baseline'='1'", root="SELECT 1"):
    """A root, and the step `s` after it."""
    graph = graph_of(
        f"CREATE TASK root SCHEDULE='manual' TASKPROPERTIES ('timezone'='Asia/Shanghai') AS {root};"
        f"CREATE TASK s AFTER root TASKPROPERTIES ({properties}) AS SELECT 1"
    )
    step = graph.tasks["s"]
    step = replace(step, body=replace(step.body, text=""), program=Program("DI", "the code"))
    return replace(graph, tasks={**graph.tasks, "s": step})


class Tries:
    """Keeps the stores, as Airflow would."""

    def __init__(self, backend):
        self.backend = backend
        self.graph_store = MemoryStore()
        self.runs = {}
        self.alerts = []
        self.late = timedelta()
        self.started = datetime.now(UTC)

    def now(self):
        return datetime.now(UTC) + self.late

    def tick(
        self, graph, name=None, run="a", number=1, round=0, hints=None, wrap=lambda store: store, **more
    ):
        name = name or graph.name
        context = TryContext(
            more.pop("request", RunRequest(run, self.started, self.started + timedelta(seconds=round))),
            Try(number, round, clock=self.now),
            wrap(self.runs.setdefault((run, name), MemoryStore())),
            wrap(self.graph_store),
            lambda: (self.backend, hints or {}),
            self.notify,
            **more,
        )
        return TaskTry(graph, name, context)

    def notify(self, alert, subscribers):
        self.alerts.append(alert.kind)
        return True
