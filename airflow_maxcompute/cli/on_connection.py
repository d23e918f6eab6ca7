"""Opens the project behind an Airflow connection, for the commands of `airflow maxcompute`."""

from __future__ import annotations

import logging
import os
from argparse import Namespace

from airflow_maxcompute.backend import DEFAULT_TIMEZONE
from airflow_maxcompute.cli.apply import apply_folder
from airflow_maxcompute.cli.sql import run_sql
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.sql.flags import TIMEZONE
from airflow_maxcompute.tasks.admin.routing import SchedulingBackend


def sql(arguments: Namespace) -> int:
    return run_sql(arguments, lambda: _connect(arguments.conn_id))


def apply(arguments: Namespace) -> int:
    return apply_folder(arguments, lambda: _connect(arguments.conn_id))


def verify(arguments: Namespace) -> int:
    # Imported late: the other commands have no use for Arrow.
    from airflow_maxcompute.cli.verify import command

    hook = _hook(arguments.conn_id)
    return command.verify(arguments, hook.backend, hook.hints)


def _hook(conn_id: str) -> MaxComputeHook:
    # Airflow logs to standard output, where the rows go.
    logging.disable(logging.INFO)
    # As `airflow connections` does, so that connections are looked for in the database too.
    os.environ["_AIRFLOW_PROCESS_CONTEXT"] = "server"
    return MaxComputeHook(conn_id)


def _connect(conn_id: str) -> Connection:
    hook = _hook(conn_id)
    scheduler = AirflowScheduler(conn_id, hook.backend.project)
    timezone = hook.hints.get(TIMEZONE, DEFAULT_TIMEZONE)
    return Connection(SchedulingBackend(hook.backend, scheduler, timezone), hook.hints)
