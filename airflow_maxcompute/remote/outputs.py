"""Reads what an instance printed, from the REST API's `?result`."""

from __future__ import annotations

import base64
from typing import NamedTuple

from airflow_maxcompute.remote.project import Project


class Output(NamedTuple):
    """What an instance printed: its error, the answer to DESC or SHOW, or a query's first rows as CSV."""

    status: str
    text: str
    is_rows: bool


def read_output(project: Project, instance_id: str) -> Output:
    reply = project.ask_instance(instance_id, "result")
    text = reply.findtext("Tasks/Task/Result", "")
    if reply.find("Tasks/Task/Result[@Transform='Base64']") is not None:
        text = project.rest.once(lambda: base64.b64decode(text).decode(errors="replace"))
    is_rows = reply.find("Tasks/Task/Result[@Format='csv']") is not None
    return Output(reply.findtext("Tasks/Task/Status", "").capitalize(), text, is_rows)
