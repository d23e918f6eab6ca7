"""Opens the project behind an Airflow connection, for the commands of `airflow maxcompute`."""

from __future__ import annotations

import logging
import os
from argparse import Namespace

from airflow_maxcompute.backend import DEFAULT_TIMEZONE
from airflow_maxcompute.cli.apply import apply_folder
from airflow_maxcompute.cli.sql import run_sql
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.hooks import LOCAL_HOST, MaxComputeHook
from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.sql.flags import TIMEZONE
from airflow_maxcompute.tasks.admin.routing import SchedulingBackend


def sql(arguments: Namespace) -> int:
    return run_sql(arguments, lambda: _connect(_hook(arguments.conn_id)))


def apply(arguments: Namespace) -> int:
    hook = _hook(arguments.conn_id)
    with _connect(hook) as connection:
        # Only this host proves that it is the emulator: a loopback address may be a tunnel to the service.
        return apply_folder(arguments, connection, is_emulator=hook.connection.host == LOCAL_HOST)


def pull(arguments: Namespace) -> int:
    from airflow_maxcompute.cli.pull import pull_folder

    hook = _hook(arguments.conn_id)
    return pull_folder(arguments, hook.backend, hook.hints)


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


def _connect(hook: MaxComputeHook) -> Connection:
    scheduler = AirflowScheduler(hook.get_conn_id(), hook.backend.project)
    timezone = hook.hints.get(TIMEZONE, DEFAULT_TIMEZONE)
    return Connection(SchedulingBackend(hook.backend, scheduler, timezone), hook.hints)
