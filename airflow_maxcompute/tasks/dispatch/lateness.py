"""The alerts that no run can raise, as their task is not running: `deadline` and `delay`."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from airflow_maxcompute.tasks.dependencies.pairing import DAY, ticks_on
from airflow_maxcompute.tasks.dependencies.warehouse import Node
from airflow_maxcompute.tasks.dispatch.blockers import broken_files
from airflow_maxcompute.tasks.dispatch.explanations import cause_of_wait
from airflow_maxcompute.tasks.dispatch.forecasts import Forecast, Forecaster, Instance
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.alert_kinds import AlertKind
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.properties import USUAL_ALERT_AFTER, spell_duration
from airflow_maxcompute.tasks.model.schedules import INSTANT
from airflow_maxcompute.tasks.model.timing import Timing
from airflow_maxcompute.tasks.state.alerts import Alert
from airflow_maxcompute.tasks.state.deadlines import Deadlines, deadline_journal
from airflow_maxcompute.tasks.state.ledger import SETTLED, TickState, ledger_journal
from airflow_maxcompute.tasks.state.status import status_journal

_SHORTEST_PAUSE = timedelta(minutes=1)
_NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass
class Lateness:
    alerts: list[Alert] = field(default_factory=list)
    wakes: list[datetime] = field(default_factory=list)
    is_in_cycle: bool = False
    """A deadline's cycle has begun, so that any change upstream may bring its warning."""
    is_at_risk: bool = False
    """A deadline is expected to be missed, and its warning waits only for its cycle to begin."""

    @property
    def wake(self) -> datetime | None:
        """When to look again, even if no ledger has changed."""
        return min(self.wakes, default=None)


def has_deadline(graph: TaskGraph) -> bool:
    return any(task.properties.deadline is not None for task in graph.tasks.values())


def may_be_late(graph: TaskGraph) -> bool:
    """Tell whether `find_lateness` may ever have an alert for this graph. A user may subscribe to any."""
    return graph.timing.keeps_ledger


def deadline_on(day: date, at: time, zone: tzinfo) -> datetime:
    return datetime.combine(day, at, zone).astimezone(UTC)


def ticks_between(timing: Timing, start: datetime, end: datetime) -> list[datetime]:
    """Return the ticks that the deadline `end` covers, given the one of the day before."""
    days = {timing.grid.day(start), timing.grid.day(end)}
    start, end = (
        max(start, timing.start or start),
        min(end, timing.end + _SHORTEST_PAUSE if timing.end else end),
    )
    return sorted(tick for day in days for tick in ticks_on(timing.grid, day) if start <= tick < end)


def next_deadline(timing: Timing, at: time, zone: tzinfo, now: datetime) -> tuple[datetime, date] | None:
    """Return the next deadline that covers a tick, and the business date of the last tick that it covers."""

    def around(moment: datetime) -> tuple[datetime, datetime]:
        day = moment.astimezone(zone).date()
        day += DAY if deadline_on(day, at, zone) <= moment else 0 * DAY
        return deadline_on(day - DAY, at, zone), deadline_on(day, at, zone)

    passed, _ = around(now)
    if (first := next(timing.ticks_after(passed - INSTANT), None)) is None:
        return None
    before, due = around(first)
    return due, timing.grid.business_date(max(ticks_between(timing, before, due), default=first))


def find_lateness(snapshot: Snapshot, graph: TaskGraph) -> Lateness:
    """Return the alerts that are due, and record them as raised."""
    found = Lateness()
    for name, task in graph.main_tasks.items():
        node = Node(graph.name, name)
        _find_delay(snapshot, node, found)
        if task.properties.deadline is not None:
            with deadline_journal(snapshot.store_of(graph.name), name) as record:
                _Deadline(snapshot, node, task.properties.deadline, found).judge(record)
    return found


def _find_delay(snapshot: Snapshot, node: Node, found: Lateness) -> None:
    graph, now = snapshot.warehouse.graphs[node.root], snapshot.now
    threshold = graph.tasks[node.name].properties.alert_after or USUAL_ALERT_AFTER
    if not (spans := [span for span in snapshot.ledger(node).spans if span.state is TickState.WAITING]):
        return
    with status_journal(snapshot.store_of(node.root), node.name) as status:
        wishes = (wish.kinds for wish in status.subscribers.values())
        if AlertKind.DELAY not in graph.tasks[node.name].properties.wanted_alerts.union(*wishes):
            return
        # As in a run, a tick that was already due at the last alert is late for the same reason.
        ticks = (tick for span in spans for tick in span.ticks())
        if tick := next((tick for tick in ticks if status.delayed is None or tick > status.delayed), None):
            if (due := snapshot.waiting(node).since(tick) + threshold) > now:
                found.wakes.append(due)
            elif not status.failures:
                status.delayed, cause = now, cause_of_wait(snapshot, node, tick) or "a task before it"
                detail = f"It was due more than {spell_duration(threshold)} ago, and waits for {cause}."
                found.alerts.append(
                    Alert(AlertKind.DELAY, node.name, graph.timing.grid.local(tick), detail, now)
                )


class _Deadline:
    """One task's deadline. Each day's covers the ticks since that of the day before."""

    def __init__(self, snapshot: Snapshot, node: Node, at: time, found: Lateness) -> None:
        self._snapshot, self._node, self._at, self._found = snapshot, node, at, found
        self._graph = snapshot.warehouse.graphs[node.root]
        self._zone = self._graph.zone(node.name)
        self._forecaster = Forecaster(snapshot)

    def judge(self, record: Deadlines) -> None:
        now = self._snapshot.now
        today = now.astimezone(self._zone).date()
        moments = [deadline_on(today + days * DAY, self._at, self._zone) for days in range(-2, 2)]
        before, passed, coming = moments[1:] if moments[2] <= now else moments[:3]
        if record.judged != passed:
            record.judged = passed
            record.is_missed = bool(worst := self._worst(before, passed))
            if worst:
                self._alert(*worst, f"It had not succeeded by its deadline of {self._at:%R}.")
        self._found.wakes.append(coming)
        self._forecaster = Forecaster(self._snapshot)
        if record.warned != coming and self._warn(passed, coming, record.is_missed):
            record.warned = coming

    def _warn(self, passed: datetime, coming: datetime, follows_miss: bool) -> bool:
        if not (worst := self._worst(passed, coming)):
            return False
        now, end = self._snapshot.now, worst[1].end
        # Say nothing before the cycle's first tick, or each miss would bring a warning for the next day.
        upstream = (each.tick for each in self._forecaster.forecasts if each.tick >= passed)
        begins = min(
            [ticks_between(self._graph.timing, passed, coming)[0], *(() if follows_miss else upstream)]
        )
        is_in_time = end is not None and end <= coming
        if begins > now or is_in_time:
            pause = max(coming - end, _SHORTEST_PAUSE) if end else _SHORTEST_PAUSE
            self._found.is_in_cycle |= begins <= now
            self._found.is_at_risk |= not is_in_time
            self._found.wakes.append(begins if begins > now else now + pause)
            return False
        outlook = f"is expected to end at {end.astimezone(self._zone):%R}" if end else "cannot run"
        self._alert(*worst, f"Its deadline is {coming.astimezone(self._zone):%F %R}, and it {outlook}.")
        return True

    def _worst(self, start: datetime, end: datetime) -> tuple[Instance, Forecast] | None:
        """Return the open tick in this stretch that will end last, if there is one."""
        ticks = ticks_between(self._graph.timing, start, end)
        if not self._graph.timing.is_dated:
            ticks = ticks[-1:]  # Its run does the work of all.
        if broken := self._first_broken(ticks):
            return broken, Forecast(broken.tick, broken.tick, broken, frozenset([broken]), is_sure=False)
        instances = (
            Instance(each, tick) for each in self._snapshot.warehouse.members(self._node) for tick in ticks
        )
        forecasts = [
            (each, self._forecaster.forecast(each)) for each in instances if self._forecaster.is_open(each)
        ]
        return max(forecasts, key=lambda pair: pair[1].end or _NEVER, default=None)

    def _first_broken(self, ticks: list[datetime]) -> Instance | None:
        """A flow is not done without its broken files, though its graph lacks them."""
        root, now, own = self._node.root, self._snapshot.now, self._snapshot.ledger(self._node)
        for name in broken_files(self._snapshot, self._node):
            ledger = ledger_journal(self._snapshot.store_of(root), name).record
            since_made = (tick for tick in ticks if tick > now or own.state_of(tick))
            if undone := [tick for tick in since_made if ledger.state_of(tick) not in SETTLED]:
                return Instance(Node(root, name), undone[0])
        return None

    def _alert(self, instance: Instance, forecast: Forecast, outlook: str) -> None:
        detail = f"{outlook} It is held up by {self._forecaster.describe(forecast.culprit)}."
        tick = instance.tick.astimezone(self._zone)
        self._found.alerts.append(
            Alert(AlertKind.DEADLINE, self._node.name, tick, detail, self._snapshot.now)
        )
