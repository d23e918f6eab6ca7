"""Warns of streams that fall behind their table's retention, since the emulator keeps their changes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_maxcompute.engine.store.catalog import MaterializedView, Stream, View
from airflow_maxcompute.sql.analysis.lineage import short_name
from airflow_maxcompute.tasks.running.retention_alerts import RetentionCheck, Source, sources_at
from airflow_maxcompute.tasks.running.streams import (
    NEARLY_EXPIRED,
    Backlog,
    Earlier,
    Stage,
    full_name,
    read_backlog,
    stream_names,
)
from airflow_maxcompute.tasks.state.alerts import Alert
from airflow_maxcompute.tasks.state.journal import MemoryStore
from airflow_maxcompute.testing.in_process import InProcess
from airflow_maxcompute.testing.timeline import Clock, Timeline

# Retention is set in whole hours, so a change that is yet to be written cannot near it sooner than this.
_LONGEST_PAUSE = timedelta(hours=1) * NEARLY_EXPIRED


class RetentionWatch:
    """Raises the retention alerts that Airflow would, and gathers warnings of streams past retention."""

    def __init__(self, backend: InProcess, clock: Clock, timeline: Timeline) -> None:
        self.declared: set[str] = set()
        """Streams to watch beside those that SHOW STREAMS lists, which are only the project's own."""
        self._backend = backend
        self._clock = clock
        self._timeline = timeline
        self._store = MemoryStore()
        self._last_move = self._due = clock.now
        self._readers: dict[Source, list[str]] | None = None
        self._expired: dict[str, int] = {}
        self._news: list[str] = []
        self._earlier: dict[str, Earlier] = {}

    def forget(self) -> None:
        """Call this when a task, a stream or its retention may have been altered."""
        self._last_move = self._due = self._clock.now
        self._readers = None

    def look(self) -> None:
        """Call this when the clock has moved, before a task can consume what has expired.

        Nothing was written on the way, so the clock is set back to each moment when a stream changed stage.
        """
        now = self._clock.now
        moment: datetime | None = max(self._due, self._last_move)
        try:
            while moment and moment <= now:
                self._clock.now = moment
                pause = self._check()
                self._due = moment + min(pause or _LONGEST_PAUSE, _LONGEST_PAUSE)
                moment = moment + pause if pause else None
        finally:
            self._clock.now = self._last_move = now

    def backlog(self, stream: str) -> Backlog | None:
        earlier = self._earlier.get(full_name(stream, self._backend.project, {}))
        return read_backlog(self._backend, stream, earlier=earlier)

    def take_news(self) -> list[str]:
        news, self._news = self._news, []
        return news

    def _check(self) -> timedelta | None:
        """Look at every stream, raise what is due, and return the time until one next changes stage."""
        # A lookup of each table that a warehouse reads would take more jobs than its tasks send.
        if not (streams := self._backend.short_names(Stream)):
            return None
        readers = self._readers_of(streams | self._backend.short_names(View, MaterializedView))
        others = map(Source, sorted(self.declared | stream_names(self._backend)))
        # `check.faults` is ignored: a stream whose table was dropped fails its reader, which is report
        # enough.
        check = RetentionCheck(self._backend, self._store, "streams", self._notify, self._clock, True)
        check.run({source: [] for source in others} | readers)
        for name, backlog in check.backlogs.items():
            self._earlier[name] = Earlier(backlog.offset, backlog.empty_until)
            if backlog.stage is Stage.PAST and self._expired.get(name) != backlog.offset:
                self._expired[name] = backlog.offset
                shown = name.removeprefix(f"{self._backend.project}.")
                self._news.append(
                    f"Stream {shown} is behind {backlog.table} by more than {backlog.retention}. "
                    f"{backlog.warning}"
                )
        return min(filter(None, (each.until_next_stage for each in check.backlogs.values())), default=None)

    def _readers_of(self, names: set[str]) -> dict[Source, list[str]]:
        if self._readers is None:
            self._readers = self._find_readers()
        return {
            source: tasks
            for source, tasks in self._readers.items()
            if short_name(source.name).strip("`") in names
        }

    def _find_readers(self) -> dict[Source, list[str]]:
        readers = defaultdict(list)
        for task in self._timeline.tasks():
            local_now = self._clock.now.astimezone(task.graph.zone(task.name))
            for source in sources_at(task.definition, local_now, {}):
                readers[source].append(task.name)
        return readers

    def _notify(self, alert: Alert) -> bool:
        task = self._timeline.find(alert.task)
        if task and alert.is_among(task.definition.properties.wanted_alerts):
            self._timeline.alerts.append(replace(alert, raised=alert.tick))
        return True
