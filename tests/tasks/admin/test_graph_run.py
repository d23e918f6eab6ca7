"""A run in memory keeps track of which tasks are free. That must agree with a look at every task."""

import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from airflow_maxcompute.errors import Location
from airflow_maxcompute.tasks.admin.graph_run import DueTry, GraphRun
from airflow_maxcompute.tasks.model.definition import Fragment, TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import Admission, RunRequest

START = datetime(2026, 3, 1, tzinfo=UTC)
HERE = Location(1, 1)


def random_graph(draw):
    tasks = {"root": TaskDefinition("root", HERE, Fragment("SELECT 1", HERE), "daily at 00:00")}
    for number in range(draw.randrange(9)):
        after = dict.fromkeys(draw.choices([*tasks], k=draw.randint(1, 3)), HERE)
        texts = {"odps.instance.priority": str(draw.randrange(3))}
        tasks[f"t{number}"] = replace(tasks["root"], name=f"t{number}", after=after, property_texts=texts)
    tasks["last"] = replace(tasks["root"], name="last", after={"root": HERE}, is_finalizer=True)
    return TaskGraph(tasks)


def free_tries(run, now):
    graph = run.graph
    for name in (name for name in run.tasks if not run.outcome_of(name)):
        before = graph.main_tasks if name == "last" else graph.tasks[name].after
        outcomes = set(map(run.outcome_of, before))
        if name != "last":
            assert outcomes.isdisjoint(["failed", "upstream_failed"])
            assert outcomes != {"skipped"}
        if None not in outcomes:
            tries = run.tasks[name].tries
            due = max(now, tries[-1] + graph.retry_delay(name)) if tries else now
            yield DueTry(due, graph.priority(name), name)


@pytest.mark.parametrize("seed", range(3))
def test_the_next_try_is_the_first_of_all_that_are_free(seed):
    draw = random.Random(seed)
    for _ in range(100):
        graph, now = random_graph(draw), START
        only = tuple(name for name in graph.tasks if draw.random() < 0.7) if draw.random() < 0.3 else ()
        run = GraphRun(graph, RunRequest("1", now, now, only=only))
        while due := run.next_try(now):
            assert due == min(free_tries(run, now))
            now, task, chance = due.time, run.tasks[due.task], draw.random()
            if chance < 0.1:
                run.hold(due.task)
            elif chance < 0.2:
                run.admit(Admission(), [*run.waiting])
            elif chance < 0.25:
                run.graph = replace(graph)
            else:
                task.tries.append(now)
                task.outcome = draw.choice([None, "failed", "skipped", *["success"] * 5])
        assert all(run.outcomes.values())
