"""A task's SCHEDULE as an Airflow timetable."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.timetables.simple import AssetTriggeredTimetable

from airflow_maxcompute.tasks.model.calendars import require_zone
from airflow_maxcompute.tasks.model.schedules import INSTANT, Manual, parse_schedule
from airflow_maxcompute.tasks.model.stored import from_stored, to_stored
from airflow_maxcompute.tasks.model.timing import Timing
from airflow_maxcompute.time_zones import in_zone

if TYPE_CHECKING:
    from airflow.models.dagrun import DagRun

_SHORTEST_GRACE = timedelta(seconds=30)
_LONGEST_GRACE = timedelta(minutes=15)


class _BackfillInfo(DagRunInfo):
    """Marks the last run as a backfill, whose date does not tell which ticks the scheduler has missed."""


class TaskTimetable(Timetable):
    """Fires on a task's schedule. A run's logical date is its tick.

    :param schedule: What a task's SCHEDULE takes, such as ``"10 seconds"`` or ``"daily at 02:00"``.
    :param timezone: The zone of a calendar that names none.
    :param start_date: The day from which ``every N days`` counts, such as ``"2026-03-01"``.
    """

    def __init__(self, schedule: str, timezone: str = "UTC", start_date: date | str | None = None) -> None:
        self.timezone = timezone
        self.start_date = None if start_date is None else date.fromisoformat(str(start_date)[:10])
        self.schedule = parse_schedule(schedule, zone=require_zone(timezone), start=self.start_date)
        self.description = self.summary
        self.can_be_scheduled = self.periodic = not isinstance(self.schedule, Manual)

    @property
    def summary(self) -> str:
        return self.schedule.summary

    def serialize(self) -> dict[str, Any]:
        start_date = self.start_date and self.start_date.isoformat()
        return {"schedule": self.schedule.text, "timezone": self.timezone, "start_date": start_date}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> TaskTimetable:
        return cls(**data)

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def run_info_from_dag_run(self, *, dag_run: DagRun) -> DagRunInfo:
        info = super().run_info_from_dag_run(dag_run=dag_run)
        return _BackfillInfo(*info) if dag_run.run_type == "backfill" else info

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = last_dagrun_info and last_dagrun_info.data_interval
        return self._next(last, restriction, scheduled=not isinstance(last_dagrun_info, _BackfillInfo))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        return self._next(last_automated_data_interval, restriction, scheduled=True)

    def _next(
        self, last: DataInterval | None, restriction: TimeRestriction, scheduled: bool
    ) -> DagRunInfo | None:
        if not self.can_be_scheduled:
            return None
        candidates = [self.schedule.next_tick(last.end)] if last else []
        if restriction.earliest:
            candidates.append(self.schedule.next_tick(restriction.earliest - INSTANT))
        if not restriction.catchup or not candidates:
            # After a change of schedule the last run's date is not a tick of the new one, so no tick counts
            # as missed.
            under_way = scheduled and last is not None and self.schedule.latest_tick(last.end) == last.end
            candidates.append(self._current_tick(under_way))
        tick = max(candidates)
        if restriction.latest and tick > restriction.latest:
            return None
        return DagRunInfo.exact(pendulum.instance(tick))

    def _current_tick(self, under_way: bool) -> datetime:
        """Return the latest tick if it should still run, and otherwise the coming one.

        :param under_way: The last run was a scheduled one, on a tick of this schedule.
        """
        # Airflow calls the timetable at every parse, so a tick that is due but has not started must not be
        # skipped.
        now = pendulum.now("UTC")
        latest, coming = self.schedule.latest_tick(now), self.schedule.next_tick(now)
        # Without an earlier run, the latest tick may have been missed or may predate the DAG. It runs only if
        # it is recent.
        gap = coming - latest
        grace = min(max(gap / 96, _SHORTEST_GRACE), gap / 2, _LONGEST_GRACE)
        return latest if under_way or latest + grace > now else coming


class GraphTimetable(TaskTimetable):
    """The schedule of a task graph. It keeps the next tick that Airflow has stored, until that tick has run.

    So a new task starts with its first tick to come, and one that was down goes on where it stopped.
    After an edit of the timing, `scheduling.metadb.events.dag_versions` sets that tick anew.
    """

    def __init__(self, dag_id: str, timing: Timing) -> None:
        super().__init__(timing.grid.text, timing.grid.zone, timing.grid.first_day)
        self.dag_id = dag_id
        self.timing = timing

    def serialize(self) -> dict[str, Any]:
        return {"dag_id": self.dag_id, "timing": to_stored(self.timing)}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> GraphTimetable:
        return cls(data["dag_id"], from_stored(Timing, data["timing"]))

    def _next(
        self, last: DataInterval | None, restriction: TimeRestriction, scheduled: bool
    ) -> DagRunInfo | None:
        if not self.can_be_scheduled:
            return None
        tick = last and in_zone(last.end)
        # A backfill also sets `catchup`. It steps from one tick of the schedule to the next, so it always
        # takes this branch.
        if restriction.catchup and (tick is None or self.timing.grid.is_tick(tick)):
            return super()._next(last, restriction, scheduled)
        due = self._due(tick, scheduled)
        return DagRunInfo.exact(pendulum.instance(due)) if due else None

    def _due(self, last: datetime | None, scheduled: bool) -> datetime | None:
        # Imported late: a worker loads this module too, and has no database.
        from airflow_maxcompute.scheduling.metadb.next_runs import read_next_run

        now, timing = datetime.now(UTC), self.timing
        due = read_next_run(self.dag_id, self.type_name)
        if due is None or not timing.grid.is_tick(due):
            return timing.first_tick([], last, now)
        if last and (last == due or (scheduled and last > due)):
            return timing.after_run(last, now)
        return timing.still_due(due, now)


class WatchedTimetable(AssetTriggeredTimetable):
    """The schedule of a task whose watcher starts its runs, through the events of an asset."""

    description = "Checks WHEN on each tick, and starts a run only if there is work"

    def __init__(self, assets: Any, summary: str) -> None:
        super().__init__(assets)
        # One run does the work of all the waiting events. From Airflow 3.4 on, the default is one run for
        # each event.
        self.batch_asset_events = True
        self._summary = summary

    @property
    def summary(self) -> str:
        return self._summary

    def serialize(self) -> dict[str, Any]:
        return {**super().serialize(), "summary": self._summary}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> WatchedTimetable:
        return cls(AssetTriggeredTimetable.deserialize(data).asset_condition, data["summary"])
