"""Converts between a `RunRequest` and a DAG run. Our keys in a run's conf have a slash, as Airflow's do."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.time_zones import in_zone

if TYPE_CHECKING:
    from airflow.models.dagrun import DagRun
    from airflow.sdk.types import DagRunProtocol

FOLLOWS = "maxcompute/follows"
"""In a follow-up run, the id of the run that had to finish an earlier one and left its own work to this."""

_ONLY = "maxcompute/only"
_OWED = "maxcompute/owed"
_TICK = "maxcompute/tick"


def request_of(run: DagRun | DagRunProtocol, watcher_tick: datetime | None = None) -> RunRequest:
    conf = run.conf or {}
    is_unasked = run.run_type in ("scheduled", "asset_triggered") or bool(conf.get(_OWED))
    given = datetime.fromisoformat(conf[_TICK]) if _TICK in conf else None
    # A run that was started by hand may have no logical date.
    tick = watcher_tick or given or run.logical_date or run.run_after
    return RunRequest(
        run.run_id,
        in_zone(tick),
        in_zone(run.start_date or run.run_after),
        is_scheduled=is_unasked and not getattr(run, "clear_number", 0),
        overrides={key: value for key, value in conf.items() if "/" not in key},
        only=tuple(conf.get(_ONLY, ())),
        is_follow_up=given is not None,
    )


def conf_of(request: RunRequest) -> dict[str, Any]:
    own = {
        _TICK: request.is_follow_up and request.tick.isoformat(),
        _OWED: request.is_scheduled,
        _ONLY: list(request.only),
        FOLLOWS: request.id,
    }
    return request.overrides | {key: value for key, value in own.items() if value}
