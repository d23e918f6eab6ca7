"""The trigger that checks one task's WHEN on each tick, and starts a run when there is work."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, cast

from airflow.sdk import conf
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import START, Error
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.sql.parameters import Value
from airflow_maxcompute.tasks.model.definition import Fragment, TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.registration import Registration
from airflow_maxcompute.tasks.model.stored import to_stored
from airflow_maxcompute.tasks.running.answers import ANSWER_LIFE, Answer, StreamWatchers, takes_answers
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.runner import MAX_STORED_ERROR
from airflow_maxcompute.tasks.state.checks import Check
from airflow_maxcompute.tasks.state.stream_runs import can_stop_halfway
from airflow_maxcompute.watcher.batching import Batcher, BusyError, SlowConditionError, is_outage
from airflow_maxcompute.watcher.pacing import sleep_until
from airflow_maxcompute.watcher.root_state import RootState
from airflow_maxcompute.watcher.runner_loop import runner_loop
from airflow_maxcompute.watcher.stored_checks import AsyncStore, CheckWriter
from airflow_maxcompute.watcher.unfinished_poll import UnfinishedPoll

_OUTAGE_PAUSE = timedelta(seconds=5)
_OUTAGE_GRACE = timedelta(seconds=15)
_BUSY_PAUSE = timedelta(seconds=10)
_BUSY_GRACE = timedelta(minutes=5)
_BETWEEN_OUTAGE_RUNS = timedelta(minutes=5)
_LATELY = timedelta(minutes=5)
_PROPERTIES_THAT_AFFECT_WHEN = ("timezone", "start_date", "end_date", "template", "frozen", "dry_run")

_watchers = StreamWatchers()


@cache
def batcher_of(conn_id: str, loop: asyncio.AbstractEventLoop) -> Batcher:
    def connect() -> tuple[Backend, Mapping[str, str]]:
        hook = MaxComputeHook(conn_id)
        return hook.fail_fast_backend(), hook.hints

    return Batcher(connect, conf.getint("maxcompute", "when_timeout"))


def _without_secrets(graph: TaskGraph) -> TaskDefinition:
    """Return the root without any part that holds a secret, since a trigger's arguments are serialized.

    If WHEN itself holds one, it is left out. Every tick then starts a run, which checks WHEN.
    """
    root, shown = graph.root, masked_tasks(graph.tasks)[graph.name]
    if shown == root:
        return root
    hidden = [name for name, text in root.parameters.items() if shown.parameters[name] != text]

    def is_public(text: str, shown_text: str) -> bool:
        return text == shown_text and not any(f"${{{name}}}" in text for name in hidden)

    def public(texts: Mapping[str, str], shown_texts: Mapping[str, str]) -> dict[str, str]:
        return {key: text for key, text in texts.items() if is_public(text, shown_texts[key])}

    keeps_when = root.condition and shown.condition and is_public(root.condition.text, shown.condition.text)
    return replace(
        root,
        condition=root.condition if keeps_when else None,
        flags=public(root.flags, shown.flags),
        property_texts=public(root.property_texts, shown.property_texts),
    )


class WhenWatcher(BaseEventTrigger):
    """Fires on each tick on which WHEN is true or fails, or a run is unfinished."""

    def __init__(
        self, task: str, priority: int, can_stop_halfway: bool = False, takes_answers: bool = False
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.registration = task
        self.priority = priority
        self.can_stop_halfway = can_stop_halfway
        self.takes_answers = takes_answers
        self._last_outage_run = datetime.min.replace(tzinfo=UTC)
        self._fired: datetime | None = None
        self._last_condition: tuple[dict[str, Value], Step | None] | None = None

    @classmethod
    def of(cls, graph: TaskGraph, conn_id: str) -> WhenWatcher:
        """Make the watcher of a graph, from only those parts of its root that affect WHEN.

        Other edits then leave the watcher running.
        """
        root = _without_secrets(graph)
        task = replace(
            root,
            location=START,
            body=Fragment("SELECT 1", START),
            condition=root.condition and Fragment(root.condition.text, START),
            comment="",
            property_texts={
                key: text
                for key, text in root.property_texts.items()
                if "." in key or key in _PROPERTIES_THAT_AFFECT_WHEN
            },
        )
        registration = Registration(task, conn_id, timezone=graph.default_timezone)
        return cls(
            registration.to_json(), graph.priority(root.name), can_stop_halfway(graph), takes_answers(graph)
        )

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {
            "task": self.registration,
            "priority": self.priority,
            "can_stop_halfway": self.can_stop_halfway,
            "takes_answers": self.takes_answers,
        }
        # Airflow stores this path, so it is the package's and not this module's.
        return f"{__package__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        task = Registration.from_json(self.registration)
        graph = TaskGraph({task.definition.name: task.definition}, task.timezone)
        batcher = batcher_of(task.conn_id, asyncio.get_running_loop())
        store = cast(AsyncStore, self.asset_state_store)
        writer, unfinished = (
            CheckWriter(store, graph.name),
            UnfinishedPoll(store, graph.name, self.can_stop_halfway),
        )
        writer.check.follow(graph.root)
        state, runner = RootState(store, graph.name), runner_loop()
        with closing(writer), closing(unfinished), closing(state), _watchers.joined_by(graph):
            following = next(graph.ticks_after(datetime.now(UTC)), None)
            while tick := following:
                event = await self._ask(batcher, Plan(graph, graph.name, tick), writer.check)
                if isinstance(event, Answer):
                    is_taken = self.takes_answers and _watchers.is_alone(graph)
                    event = (
                        await _event_with(event, graph, state, self._fired, datetime.now(UTC))
                        if is_taken
                        else {}
                    )
                if event is not None:
                    self._fired = tick
                    yield TriggerEvent({"tick": tick.isoformat(), **event})
                    runner.hand_over_event(self.trigger_id)
                writer.keep()
                following = next(graph.ticks_after(datetime.now(UTC)), None)
                if following and event and "answer" in event:
                    state.read_ahead_of(following)
                if event is None and await unfinished.ask(until=following or graph.schedule.next_tick(tick)):
                    yield TriggerEvent({"tick": tick.isoformat()})
            # The schedule has no more ticks. Wait for ever, since Airflow would at once restart a trigger
            # that ends.
            await asyncio.Event().wait()

    async def _ask(self, batcher: Batcher, plan: Plan, check: Check) -> Answer | dict[str, Any] | None:
        """Check WHEN once a tick has come, and return what should follow.

        That is the Answer if WHEN is true, None if no run is needed, or a dict for the event of a run that
        must start without an answer. While the project is busy or out of reach, keep asking until the next
        tick.
        """
        while True:
            try:
                answer = await self._answer(batcher, plan, check)
            except Error as error:
                # WHEN may have failed ahead of the tick, as its parameters were filled in.
                await sleep_until(plan.tick.timestamp())
                now, is_busy = datetime.now(UTC), isinstance(error, BusyError)
                check.at = plan.tick
                check.note(now, None, error.message[:MAX_STORED_ERROR])
                pause, grace = (_BUSY_PAUSE, _BUSY_GRACE) if is_busy else (_OUTAGE_PAUSE, _OUTAGE_GRACE)
                if not (is_busy or is_outage(error)) or self._outage_needs_a_run(now, check, grace):
                    # Start a run, so that the failure is counted. After a slow or busy check, hand it the
                    # error: a second check would take as long, or add to the project's load.
                    return (
                        {"error": error.message} if isinstance(error, SlowConditionError | BusyError) else {}
                    )
                following = next(plan.graph.ticks_after(now), None)
                if following and now + pause >= following:
                    return None
                await asyncio.sleep(pause.total_seconds())
            else:
                check.at = plan.tick
                check.note(datetime.now(UTC), answer is None or answer.holds)
                if answer is None:
                    return {}
                return answer if answer.holds else None

    async def _answer(self, batcher: Batcher, plan: Plan, check: Check) -> Answer | None:
        """Wait for the tick, and return what WHEN then gives, or None if there is none to send."""
        if (step := self._condition(plan)) is None:
            await sleep_until(plan.tick.timestamp())
            return None
        is_likely = self._fired is not None and plan.tick - self._fired <= _LATELY
        return await batcher.ask(plan.name, step, check.count_query, plan.tick, is_likely)

    def _condition(self, plan: Plan) -> Step | None:
        """Return the query of WHEN. From tick to tick, only the values of its parameters can change it."""
        values = plan.values if plan.definition.parameters else {}
        if self._last_condition is None or self._last_condition[0] != values:
            step = plan.condition()
            step = step and replace(step, job=replace(step.job, priority=self.priority))
            self._last_condition = (values, step)
        return self._last_condition[1]

    def _outage_needs_a_run(self, now: datetime, check: Check, grace: timedelta) -> bool:
        """Tell whether to start a run during an outage: only after `grace`, and then at intervals.

        Only a run raises alerts, but a run for every task on every tick would overload Airflow.
        """
        lasting = now - (check.since or now) > grace
        if due := lasting and now - self._last_outage_run > _BETWEEN_OUTAGE_RUNS:
            self._last_outage_run = now
        return due


async def _event_with(
    answer: Answer, graph: TaskGraph, state: RootState, fired: datetime | None, now: datetime
) -> dict[str, Any] | None:
    """Return the event that hands a true answer to a run, or None to leave the work to the next tick.

    It is None while the run for the tick `fired` is still at work, since a run queued then would have to
    check WHEN again. That lasts at most `ANSWER_LIFE`, since the run for `fired` may never start.
    """
    following = next(graph.ticks_after(now), None)
    is_recent = fired and following and following - fired <= ANSWER_LIFE
    if fired and is_recent and await state.is_still_at_work(fired, answer):
        return None
    return {"answer": to_stored(answer)}
