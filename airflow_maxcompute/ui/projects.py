"""What the pages know of the project behind a connection."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from airflow_maxcompute.backend import DEFAULT_PROJECT, DEFAULT_TIMEZONE, Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.hooks import LOCAL_HOST, MaxComputeHook
from airflow_maxcompute.provider_info import DEFAULT_CONN_ID
from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.sql.flags import PERIODIC_TASKS, TIMEZONE
from airflow_maxcompute.tasks.admin.reports import Reports
from airflow_maxcompute.tasks.admin.statements import TaskCommands
from airflow_maxcompute.tasks.model.calendars import parse_zone


@dataclass(frozen=True)
class Project:
    """The project behind a connection, as the pages show it. Only `backend` contacts MaxCompute."""

    conn_id: str
    name: str = ""
    kind: str = "no connection"
    timezone: str = DEFAULT_TIMEZONE

    @classmethod
    def of(cls, conn_id: str | None) -> Project:
        hook = MaxComputeHook(conn_id := conn_id or DEFAULT_CONN_ID)
        with suppress(Error):
            kind = "emulator" if _is_emulator(hook) else "real project"
            return cls(conn_id, hook.project, kind, _shown_zone(hook))
        return cls(conn_id)

    @cached_property
    def reports(self) -> Reports:
        return Reports(self.name, self.timezone)

    @cached_property
    def backend(self) -> Backend:
        return MaxComputeHook(self.conn_id).fail_fast_backend()

    @cached_property
    def hints(self) -> dict[str, str]:
        return MaxComputeHook(self.conn_id).hints

    def commands(self, user: str) -> TaskCommands:
        """Return the executor of task statements, so that the pages change tasks by the same rules as SQL."""
        return TaskCommands(
            AirflowScheduler(self.conn_id, self.name, user),
            self.reports,
            {PERIODIC_TASKS: "true"},
            lambda: self.backend,
        )


def _shown_zone(hook: MaxComputeHook) -> str:
    """Return the zone in which to show times: the connection's, or the default if Python lacks that one.

    Times are shown with their offset, so they are right in either.
    """
    try:
        return parse_zone(hook.hints.get(TIMEZONE, DEFAULT_TIMEZONE)).key
    except ValueError:
        return DEFAULT_TIMEZONE


def _is_emulator(hook: MaxComputeHook) -> bool:
    """Tell whether the connection leads to the emulator.

    When in doubt, say no: nobody should mistake production for a rehearsal.
    """
    project = hook.project
    if hook.connection.host == LOCAL_HOST:
        return True
    return project == DEFAULT_PROJECT and urlsplit(hook.address.endpoint).scheme == "http"
