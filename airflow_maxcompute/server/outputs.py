"""What a task printed, as `?result` gives it."""

from __future__ import annotations

import base64
import json
from xml.etree.ElementTree import Element

from airflow_maxcompute.backend import Backend, Instance, Outcome
from airflow_maxcompute.remote.documents import element
from airflow_maxcompute.server.csv_format import write_csv
from airflow_maxcompute.server.exchange import error_text
from airflow_maxcompute.tunnel.protocol import result_fields


def output_elements(backend: Backend, instance: Instance) -> list[Element]:
    if instance.outcome is not Outcome.SUCCESS:
        return [_encoded(error_text(instance.error) if instance.error else "")]
    result = backend.result(instance.id)
    if result is None:
        return [_encoded(""), element("ResultDescriptor", json.dumps({"IsSelect": False}))]
    columns = result_fields(result.columns)
    text, complete = write_csv(columns, result.rows)
    description = {
        "IsSelect": True,
        "SelectResultStatus": "FULL" if complete else "TRUNCATED",
        "Schema": {"Columns": [{"Name": column.name, "Type": str(column.type)} for column in columns]},
    }
    return [_encoded(text), element("ResultDescriptor", json.dumps(description))]


def _encoded(text: str) -> Element:
    """Base64 carries the characters that XML cannot."""
    encoded = base64.b64encode(text.encode(errors="replace")).decode()
    return element("Result", encoded, Transform="Base64", Format="text")
