"""The pages of one task: what it is doing, its history, and each of its instances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from airflow_maxcompute.errors import Error
from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.scheduling.metadb.runs import read_run, recent_runs
from airflow_maxcompute.scheduling.metadb.subscriptions import pop_ups, read_clearance
from airflow_maxcompute.tasks.admin.protocol import Entry, Task, instances_of
from airflow_maxcompute.tasks.admin.summary import summarize
from airflow_maxcompute.tasks.model.alert_kinds import SUBSCRIBABLE
from airflow_maxcompute.ui.access import CurrentVisitor, Visitor
from airflow_maxcompute.ui.projects import Project
from airflow_maxcompute.ui.rendering import render, url
from airflow_maxcompute.ui.saved_queries import templates_folder
from airflow_maxcompute.ui.sent_sql import masked_sent_sql

PAGE_SIZE = 50
STRIP_LENGTH = 30

router = APIRouter()


def _heading(task: Task, visitor: Visitor) -> dict[str, Any]:
    rights = {right for right in ("edit", "run", "delete") if visitor.may(right, task)}
    return {"task": task, "project": Project.of(task.conn_id), "rights": rights}


@router.get("/dags/{dag_id}")
def dag_tab(request: Request, visitor: CurrentVisitor, dag_id: str) -> Response:
    """Show the root task's page in a DAG's MaxCompute tab.

    Airflow shows the tab on every DAG, ours or not.
    """
    try:
        task = visitor.task(dag_id)
    except HTTPException:
        task = None
    if task is None or task.graph.name != dag_id:
        return render(request, "message.html", message="This DAG was not made from a MaxCompute task.")
    return task_page(request, visitor, dag_id)


@router.get("/tasks/{name}")
def task_page(request: Request, visitor: CurrentVisitor, name: str) -> Response:
    task = visitor.task(name)
    heading, scheduler = _heading(task, visitor), AirflowScheduler()
    activity, reports = scheduler.activity(task), heading["project"].reports
    description = reports.describe(task, activity)
    return render(
        request,
        "task.html",
        **heading,
        fields=dict(zip((column.name for column in description.columns), description.rows[0], strict=True)),
        summary=summarize(task, activity, reports.time),
        strip=recent_runs([task], STRIP_LENGTH)[task.name],
        latest=next(iter(scheduler.history(task, 1, 0)), None),
        alert_kinds=SUBSCRIBABLE,
        subscribers=activity.status_record.subscribers,
        clearance=read_clearance(task) if activity.status_record.subscribers else None,
        can_edit=bool(task.definition.properties.template and templates_folder() and visitor.may_schedule),
    )


@router.get("/tasks/{name}/history")
def history(
    request: Request,
    visitor: CurrentVisitor,
    name: str,
    until: datetime | None = None,
    skip: Annotated[int, Query(ge=0, le=100_000)] = 0,
) -> Response:
    task = visitor.task(name)
    if until and not MINYEAR < until.year < MAXYEAR:
        raise HTTPException(422, "until: this is no time at which a task ran")
    until = until and until.replace(tzinfo=until.tzinfo or UTC)
    entries = AirflowScheduler().history(task, PAGE_SIZE + 1, skip, until)
    older = _older_page(task, entries, until, skip) if len(entries) > PAGE_SIZE else None
    return render(
        request,
        "history.html",
        **_heading(task, visitor),
        entries=entries[:PAGE_SIZE],
        older=older,
        is_newest=until is None,
    )


def _older_page(task: Task, entries: Sequence[Entry], until: datetime | None, skip: int) -> str:
    """Return the URL of the next page of history.

    It gives the time of the run that the page starts at, and how many of that run's instances were already
    shown.
    """
    start = entries[PAGE_SIZE].run.recorded
    shown = sum(entry.run.recorded == start for entry in entries[:PAGE_SIZE]) + (
        skip if start == until else 0
    )
    return url("tasks", task.name, "history", until=start and start.isoformat(), skip=shown)


def _entry(task: Task, run_id: str, instance_id: str) -> Entry:
    for entry in instances_of([read_run(task, run_id)]):
        if entry.attempt.instance_id == instance_id:
            return entry
    raise HTTPException(404, f"Task {task.name} has no instance {instance_id} in that run.")


@router.get("/tasks/{name}/instances/{instance_id}")
def instance(request: Request, visitor: CurrentVisitor, name: str, instance_id: str, run: str) -> Response:
    task = visitor.task(name)
    return render(request, "instance.html", **_heading(task, visitor), entry=_entry(task, run, instance_id))


@router.get("/tasks/{name}/instances/{instance_id}/sql")
def sql_as_sent(request: Request, visitor: CurrentVisitor, name: str, instance_id: str, run: str) -> Response:
    """Show the SQL of an instance.

    It loads apart from the instance's page, since the project must be asked.
    """
    task = visitor.task(name)
    entry = _entry(task, run, instance_id)
    try:
        job = Project.of(task.conn_id).backend.job(instance_id)
    except Error as error:
        return render(request, "sent.html", job=None, fault=error)
    sql = masked_sent_sql(job, task, entry.run)
    return render(request, "sent.html", job=replace(job, sql=sql))


@router.get("/alerts")
def alerts(visitor: CurrentVisitor) -> list[dict[str, object]]:
    return [
        {
            "at": alert.raised.timestamp(),
            "kind": alert.kind,
            "subject": alert.subject,
            "detail": alert.detail,
            "url": url("tasks", alert.task),
        }
        for alert in pop_ups(visitor.id, visitor.readable_dags)
    ]
