"""The emulator as a rehearsal's tasks reach it, with no server between."""

from __future__ import annotations

from dataclasses import replace

from airflow_maxcompute.backend import Job, RejectedError
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.engine.store.catalog import CatalogObject
from airflow_maxcompute.errors import parse_error
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.statements.console_commands import console_advice, console_command


class InProcess(Emulator):
    def submit(self, job: Job) -> str:
        # Only a task's statements have idempotency keys. A test's own SQL may use odpscmd's commands.
        if job.key and (command := console_command(split(job.sql)[0])):
            raise RejectedError(console_advice(command), code=parse_error.code)
        # No reply can be lost here, and storing idempotency keys would take a fifth of a busy tick.
        return super().submit(replace(job, key=None))

    def short_names(self, *kinds: type[CatalogObject]) -> set[str]:
        """Name the objects of these kinds, whatever their project and schema. No statement lists them all."""
        return self._direct.run(lambda context: set().union(*map(context.catalog.short_names, kinds)))
