"""Alerts the tasks that read a stream when it nears its table's retention, and again when it is past."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.jobs import assignments
from airflow_maxcompute.sql.parameters import substitute
from airflow_maxcompute.sql.tokens import quote_string, string_value
from airflow_maxcompute.tasks.model.alert_kinds import AlertKind
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.running.streams import (
    NEARLY_EXPIRED,
    Backlog,
    Earlier,
    Stage,
    StreamFinder,
    full_name,
    naming_hints,
    read_backlog,
    sources_of,
)
from airflow_maxcompute.tasks.state.alerts import Alert
from airflow_maxcompute.tasks.state.journal import Journal, Store

SHORT_PAUSE = timedelta(minutes=15)
# The longest time between looks, since someone may shorten a retention, rewind a stream or replace a view.
LONG_PAUSE = timedelta(hours=6)

# How long to keep an entry that no task reads, so that a task whose file was broken for a while is not
# alerted again.
_KEEP_UNREAD_FOR = timedelta(days=7)
# The entries are spread over this many records. A single record for a thousand streams would be over
# Airflow's size limit, and a record for each stream would take too many requests.
_SHARDS = 16
_JOBS_AT_ONCE = 8

T = TypeVar("T")


class Source(NamedTuple):
    """A name in a task's SQL, with the flags that decide what it means."""

    name: str
    hints: tuple[tuple[str, str], ...] = ()

    @property
    def key(self) -> str:
        return " ".join([self.name, *(value for _, value in self.hints)])


@dataclass
class Resolution:
    """The streams behind a source, and when to look them up again."""

    due: datetime
    streams: list[str] = field(default_factory=list)


@dataclass
class StreamState:
    due: datetime
    offset: int | None = None
    oldest_change: datetime | None = None
    told: dict[str, Stage] = field(default_factory=dict)
    """The stage of which each reading task has been alerted, at this offset."""
    empty_until: int = 0


@dataclass
class RetentionShard:
    """What is known of some sources and streams, and when each needs another look."""

    sources: dict[str, Resolution] = field(default_factory=dict)
    streams: dict[str, StreamState] = field(default_factory=dict)


def sources_at(task: TaskDefinition, moment: datetime, default_hints: Mapping[str, str]) -> list[Source]:
    """Return what a task reads, with the values that its parameters have at a moment in its zone."""
    values = task.values(moment.replace(tzinfo=None))
    filled = replace(
        task,
        body=replace(task.body, text=task.body.fill(values)),
        condition=task.condition and replace(task.condition, text=task.condition.fill(values)),
    )
    own = {
        flag: string_value(substitute(quote_string(text), values))
        for flag, text in naming_hints(task.hints).items()
    }
    hints = naming_hints({**default_hints, **own, **assignments(filled.statements)})
    return [Source(name, tuple(hints.items())) for name in sorted(sources_of(filled))]


class RetentionCheck:
    """One round over the streams of one project. It looks only at what may have changed stage by now.

    :param prefix: Keeps this project's records apart from others in the store.
    :param notify: Delivers an alert, and tells whether that is settled. If not, a later round tries again.
    :param everything: Look at every stream, due or not.
    :param observe: Hears what each look found, with the stream's full name: None if there is no such stream.
    """

    def __init__(
        self,
        backend: Backend,
        store: Store,
        prefix: str,
        notify: Callable[[Alert], bool],
        clock: Callable[[], datetime],
        everything: bool = False,
        observe: Callable[[str, Backlog | Error | None], None] = lambda name, found: None,
    ) -> None:
        self.backlogs: dict[str, Backlog] = {}
        """The backlog of each stream that was looked at, by full name."""
        self.faults: dict[str, Error] = {}
        """The error for each name that could not be looked at."""
        self._backend = backend
        self._store = store
        self._prefix = prefix
        self._notify = notify
        self._clock = clock
        self._everything = everything
        self._observe = observe
        self._journals: dict[int, Journal[RetentionShard]] = {}

    def run(self, readers: Mapping[Source, Collection[str]]) -> None:
        """`readers` are the names of the tasks that read each source."""
        try:
            self._resolve(readers)
            self._read(readers)
            self._forget_unread()
        finally:
            for journal in self._journals.values():
                journal.save()

    def _resolve(self, sources: Collection[Source]) -> None:
        now = self._clock()
        known = {
            source: self._journal(source.key).record.sources.setdefault(source.key, Resolution(now))
            for source in sources
        }
        due = [source for source in sources if self._everything or known[source].due <= now]
        finders = {source.hints: StreamFinder(self._backend, dict(source.hints)) for source in due}
        for source, streams in self._ask(lambda each: finders[each.hints].streams_behind(each.name), due):
            pause = LONG_PAUSE if finders[source.hints].took_own_job(source.name) else SHORT_PAUSE
            known[source].due, known[source].streams = now + pause, streams

    def _read(self, readers: Mapping[Source, Collection[str]]) -> None:
        now = self._clock()
        spellings: dict[str, Source] = {}
        tasks: dict[str, set[str]] = defaultdict(set)
        for source, names in readers.items():
            for stream in self._journal(source.key).record.sources[source.key].streams:
                key = full_name(stream, self._backend.project, dict(source.hints))
                spellings.setdefault(key, source._replace(name=stream))
                tasks[key].update(names)
        due = {}
        for key, stream_source in spellings.items():
            state = self._journal(key).record.streams.setdefault(key, StreamState(now))
            if self._everything or state.due <= now or not tasks[key] <= state.told.keys():
                due[stream_source] = key, state
        # A round over thousands of streams is long, and may be cut short. So those that had unread changes go
        # first, and each look is reported at once.
        in_turn = sorted(due, key=lambda source: due[source][1].oldest_change is None)
        for source, backlog in self._ask(lambda each: self._backlog(each, due[each][1]), in_turn):
            key, state = due.pop(source)
            # Count from the start of the round, which may be long, so that the next look is not late.
            state.due = now + self._alert_readers(key, state, backlog, tasks[key])
            self._observe(key, backlog)
        for source, (key, _) in due.items():
            self._observe(key, self.faults[source.name])

    def _backlog(self, stream: Source, state: StreamState) -> Backlog | None:
        age = self._clock() - state.oldest_change if state.oldest_change else None
        earlier = Earlier(state.offset, state.empty_until, age)
        return read_backlog(self._backend, stream.name, dict(stream.hints), earlier)

    def _alert_readers(
        self, name: str, state: StreamState, backlog: Backlog | None, tasks: set[str]
    ) -> timedelta:
        """Alert the tasks that have not been told of the stream's stage. Return the time to the next look."""
        if backlog is None:
            state.told = dict.fromkeys(tasks, Stage.SAFE)
            return SHORT_PAUSE
        self.backlogs[name] = backlog
        if backlog.offset != state.offset or backlog.stage is Stage.SAFE:
            state.offset, state.told = backlog.offset, {}
        state.empty_until = backlog.empty_until
        state.oldest_change = None if backlog.age is None else self._clock() - backlog.age
        # With no stage ahead, wait as long as a change written now would take to near the retention.
        pause = backlog.until_next_stage or max(backlog.retention * NEARLY_EXPIRED, SHORT_PAUSE)
        for task in sorted(tasks):
            if state.told.setdefault(task, Stage.SAFE) >= backlog.stage:
                continue
            if self._notify(Alert(AlertKind.RETENTION, task, self._clock(), _detail(name, backlog))):
                state.told[task] = backlog.stage
                self._journal(name).save()
            else:
                pause = min(pause, SHORT_PAUSE)
        return min(pause, LONG_PAUSE)

    def _ask(self, ask: Callable[[Source], T], sources: Collection[Source]) -> Iterator[tuple[Source, T]]:
        """Call `ask` for the sources in parallel, and yield the answers. A failure goes into `faults`."""
        pool = ThreadPoolExecutor(_JOBS_AT_ONCE)
        try:
            for source, future in [(source, pool.submit(ask, source)) for source in sources]:
                try:
                    yield source, future.result()
                except Error as error:
                    self.faults[source.name] = error
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _journal(self, key: str) -> Journal[RetentionShard]:
        number = zlib.crc32(key.encode()) % _SHARDS
        if number not in self._journals:
            self._journals[number] = Journal(self._store, f"{self._prefix}.{number}", RetentionShard)
        return self._journals[number]

    def _forget_unread(self) -> None:
        """Drop the entries that are long overdue, which no task reads any more.

        After a fault drop none, since an entry that is still read may not have been given a new due time.
        """
        limit = self._clock() - _KEEP_UNREAD_FOR
        for shard in (journal.record for journal in self._journals.values() if not self.faults):
            shard.sources = {key: each for key, each in shard.sources.items() if each.due > limit}
            shard.streams = {key: each for key, each in shard.streams.items() if each.due > limit}


def _detail(name: str, backlog: Backlog) -> str:
    assert backlog.age is not None
    hours = f"{backlog.age / timedelta(hours=1):.1f} hours old"
    kept = f"{backlog.table} keeps changes for {backlog.retention / timedelta(hours=1):g} hours"
    facts = f"its oldest unread change, after version {backlog.offset}, is {hours}, and {kept}"
    if backlog.stage is Stage.NEAR:
        return f"Stream {name} is near its retention: {facts}. Consume it soon, or raise the retention."
    return f"Stream {name} is past its retention: {facts}. Changes may be lost; compare with the table."
