"""What a task printed, as `?result` gives it."""

from __future__ import annotations

import base64
import json
from typing import NamedTuple

from airflow_maxcompute.remote.project import Project


class Output(NamedTuple):
    """What a task printed: its error, the answer to DESC or SHOW, or a query's first rows as CSV."""

    status: str
    text: str
    is_rows: bool
    is_whole: bool | None
    """None where the service sends no descriptor, as its older versions do."""


def read_output(project: Project, instance_id: str) -> Output:
    reply = project.ask_instance(instance_id, "result")
    text = reply.findtext("Tasks/Task/Result", "")
    if reply.find("Tasks/Task/Result[@Transform='Base64']") is not None:
        text = project.rest.once(lambda: base64.b64decode(text).decode(errors="replace"))
    descriptor = project.rest.once(lambda: json.loads(reply.findtext("Tasks/Task/ResultDescriptor") or "{}"))
    extent = str(descriptor.get("SelectResultStatus")).upper()
    return Output(
        reply.findtext("Tasks/Task/Status", "").capitalize(),
        text,
        bool(descriptor.get("IsSelect")),
        {"FULL": True, "TRUNCATED": False}.get(extent),
    )
