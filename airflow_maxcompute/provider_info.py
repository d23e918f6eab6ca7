"""What Airflow reads to discover the provider. It is imported by every `airflow` command, so stays light."""

from __future__ import annotations

from typing import Any

CONNECTION_TYPE = "odps"
DEFAULT_CONN_ID = "maxcompute_default"


def _field(label: str, description: str, **schema: object) -> dict[str, Any]:
    return {"label": label, "description": description, "schema": {"type": ["string", "null"], **schema}}


def _option(description: str, kind: str, default: str, example: str | None = None) -> dict[str, Any]:
    return {
        "description": description,
        "version_added": "0.1.0",
        "type": kind,
        "default": default,
        "example": example,
    }


_CONNECTION = {
    "connection-type": CONNECTION_TYPE,
    "hook-class-name": "airflow_maxcompute.hooks.MaxComputeHook",
    "hook-name": "MaxCompute (ODPS)",
    "ui-field-behaviour": {
        "hidden-fields": ["port"],
        "relabeling": {
            "host": "Endpoint",
            "schema": "Project",
            "login": "AccessKey ID",
            "password": "AccessKey secret",
        },
        "placeholders": {
            "host": "https://service.REGION.maxcompute.aliyun.com/api, or local for the emulator"
        },
    },
    "conn-fields": {
        "sts_token": _field("STS token", "Only for temporary keys.", format="password"),
        "credentials": _field(
            "RAM role",
            'In place of fixed keys: a JSON object such as {"type": "ecs_ram_role"}.',
            type=["object", "null"],
        ),
        "region": _field("Region", "Such as cn-hangzhou, for version 4 signatures."),
        "tunnel_endpoint": _field("Tunnel endpoint", "Leave empty to ask the service."),
        "quota_name": _field("Quota", "Leave empty for the project's default."),
        "default_schema": _field("Schema", "For projects that have schemas enabled."),
        "timezone": _field("Time zone", "The default for odps.sql.timezone, such as Asia/Shanghai."),
        "hints": _field("Hints", "Default flags for every job, as a JSON object.", type=["object", "null"]),
    },
}

_OPTIONS = {
    "home": _option(
        "The folder of the emulator's data, where the connection odps://local looks for its server.",
        "string",
        "{AIRFLOW_HOME}/maxcompute",
    ),
    "pool": _option(
        "The pool of the tasks that name none. Priorities order tasks only while their pool is full.",
        "string",
        "default_pool",
    ),
    "templates_folder": _option(
        "A folder of saved queries that people may schedule from the pages. Without it there is no form.",
        "string",
        "",
        example="/opt/airflow/dags/templates",
    ),
    "templates_conn_id": _option(
        "The connection of the tasks made from saved queries.", "string", DEFAULT_CONN_ID
    ),
    "preload": _option(
        "Import what a tick needs in the scheduler and in Celery workers, before they fork. It costs memory.",
        "boolean",
        "True",
    ),
    "when_timeout": _option(
        "After how many seconds a watched WHEN with no answer has failed.", "integer", "120"
    ),
    "resend_window": _option(
        "For how many seconds a submission that got no reply may be sent again under the same key. "
        "After that its outcome is UNKNOWN, and the task stops until someone resumes it.",
        "integer",
        "600",
    ),
}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-maxcompute",
        "name": "MaxCompute",
        "description": "Run MaxCompute CREATE TASK files: on a local emulator, or on the real service.",
        "connection-types": [_CONNECTION],
        "config": {"maxcompute": {"description": "The MaxCompute provider.", "options": _OPTIONS}},
        "cli": ["airflow_maxcompute.cli.airflow_commands.get_commands"],
        "extra-links": ["airflow_maxcompute.links.LogviewLink"],
    }
