"""The Airflow plugin, which registers the timetables, pages and listeners. Every process loads it."""

from __future__ import annotations

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from airflow_maxcompute.scheduling.before_forking import preload_if_enabled
from airflow_maxcompute.scheduling.metadb.events.components import join_api_server, set_up_when_jobs_start
from airflow_maxcompute.timetables import GraphTimetable, TaskTimetable, WatchedTimetable

# It has its own background, since Airflow shows it on a light bar, a dark one, and a chosen item's blue.
_ICON = (
    "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'>"
    "<rect width='24' height='24' rx='5' fill='%23ea6a0c'/>"
    "<path d='M6 17V7l6 7 6-7v10' fill='none' stroke='white' stroke-width='2.6' stroke-linecap='round' "
    "stroke-linejoin='round'/></svg>"
)


def _emits_lineage() -> bool:
    try:
        from airflow.providers.openlineage.conf import is_disabled
    except ImportError:
        return False
    return not is_disabled()


class _LazyPages:
    """Builds the web app at its first request, since workers load plugins too and must not pay for it."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from airflow_maxcompute.ui.app import app

        await app(scope, receive, send)


def _start_with_api_server(app: Any) -> Any:
    """Start the API server's listener and its review of subscribers, and return the app unchanged.

    It poses as middleware because that is the only plugin code that each process of an API server calls as it
    starts.
    """
    from airflow_maxcompute.ui.tasks.subscriber_review import start_reviewing

    join_api_server()
    start_reviewing()
    return app


class MaxComputePlugin(AirflowPlugin):
    name = "maxcompute"
    timetables = [GraphTimetable, TaskTimetable, WatchedTimetable]  # noqa: RUF012 - Airflow declares a list
    fastapi_apps = [{"app": _LazyPages(), "url_prefix": "/maxcompute", "name": "MaxCompute"}]  # noqa: RUF012
    fastapi_root_middlewares = [{"middleware": _start_with_api_server, "name": "MaxCompute"}]  # noqa: RUF012
    # No leading slash: Airflow resolves these against its base_url.
    external_views = [  # noqa: RUF012
        {
            "name": "ODPS",  # Airflow cuts a label of over eight letters or so.
            "href": "maxcompute/",
            "destination": "nav",
            "url_route": "maxcompute",
            "icon": _ICON,
            "nav_top_level": True,
        },
        {
            "name": "MaxCompute",
            "href": "maxcompute/dags/{DAG_ID}",
            "destination": "dag",
            "url_route": "maxcompute-task",
            "icon": _ICON,
        },
    ]

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        set_up_when_jobs_start(preload_if_enabled)
        if _emits_lineage():
            from airflow_maxcompute.openlineage import mask_run_conf

            mask_run_conf()
