"""The Airflow plugin, which registers the timetables, pages and listeners. Every process loads it."""

from __future__ import annotations

import sys
from typing import Any

from airflow.configuration import conf
from airflow.plugins_manager import AirflowPlugin

from airflow_maxcompute.scheduling.metadb.events.components import join_api_server, set_up_when_jobs_start
from airflow_maxcompute.timetables import GraphTimetable, TaskTimetable, WatchedTimetable


def _preload() -> None:
    if conf.getboolean("maxcompute", "preload", fallback=True):
        from airflow_maxcompute.scheduling.preload import preload

        preload()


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
    from airflow_maxcompute.ui.subscriber_review import start_reviewing

    join_api_server()
    start_reviewing()
    return app


def _icon(colour: str) -> str:
    shape = "<ellipse cx='12' cy='5' rx='9' ry='3'/><path d='M3 5v14c0 4 18 4 18 0V5M3 12c0 4 18 4 18 0'/>"
    frame = "xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24'"
    pen = f"fill='none' stroke='{colour}' stroke-width='2'"
    return f"data:image/svg+xml,<svg {frame} {pen}>{shape}</svg>"


class MaxComputePlugin(AirflowPlugin):
    name = "maxcompute"
    timetables = [GraphTimetable, TaskTimetable, WatchedTimetable]  # noqa: RUF012 - Airflow declares a list
    fastapi_apps = [{"app": _LazyPages(), "url_prefix": "/maxcompute", "name": "MaxCompute"}]  # noqa: RUF012
    fastapi_root_middlewares = [{"middleware": _start_with_api_server, "name": "MaxCompute"}]  # noqa: RUF012
    # No leading slash: Airflow resolves these against its base_url.
    external_views = [  # noqa: RUF012
        {
            "name": "MaxCompute",
            "href": "maxcompute/",
            "destination": "nav",
            "url_route": "maxcompute",
            "icon": _icon("%232a3b5b"),
            "icon_dark_mode": _icon("%23dfe6f3"),
            "nav_top_level": True,
        },
        {
            "name": "MaxCompute",
            "href": "maxcompute/dags/{DAG_ID}",
            "destination": "dag",
            "url_route": "maxcompute-task",
        },
    ]

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        set_up_when_jobs_start(_preload)
        if _emits_lineage():
            from airflow_maxcompute.openlineage import mask_run_conf

            mask_run_conf()
        # A Celery worker has no Airflow job for `set_up_when_jobs_start` to see, so it is recognised by its
        # command line. If it is launched another way, nothing is preloaded and its tasks only start slower.
        if sys.argv[1:2] == ["celery"]:
            _preload()
