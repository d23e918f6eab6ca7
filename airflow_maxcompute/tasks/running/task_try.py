"""One try of one task: settle what earlier runs left in flight, do the work that is due, record the end.

A try can be deferred while it waits for an instance. Everything that it needs to go on is in the stores.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_maxcompute.backend import Backend, UnreachableError
from airflow_maxcompute.errors import Error, OperationalError, ProgrammingError, instance_lost
from airflow_maxcompute.tasks.model.alert_kinds import AlertKind
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masking import MASK, Secrets, masked_properties
from airflow_maxcompute.tasks.model.properties import USUAL_ALERT_AFTER, Properties
from airflow_maxcompute.tasks.model.run_requests import Admission, RunRequest
from airflow_maxcompute.tasks.running.answers import ANSWER_LIFE, Answer, question_digest
from airflow_maxcompute.tasks.running.assignment import Assigner, Ending, Work
from airflow_maxcompute.tasks.running.holds import frozen_advice, hold_on
from airflow_maxcompute.tasks.running.monitor import Monitor
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.predecessors import advice_to_resume, is_in_doubt, runner_of_predecessor
from airflow_maxcompute.tasks.running.runner import (
    CHECK_AND_CLEAR,
    MAX_STORED_ERROR,
    Body,
    OutcomeUnknownError,
    Runner,
    Try,
    is_final,
)
from airflow_maxcompute.tasks.running.scratch_tables import place_after_other_runs
from airflow_maxcompute.tasks.running.steps.binding import Binding, StepError, StepPaused
from airflow_maxcompute.tasks.running.steps.step_runner import StepRunner
from airflow_maxcompute.tasks.running.waiting import end_wait, follows_waiting_task, wait_for_condition
from airflow_maxcompute.tasks.state.alerts import Notify
from airflow_maxcompute.tasks.state.checks import check_journal
from airflow_maxcompute.tasks.state.dates import (
    business_date_of,
    dates_needing_repair,
    ledger_until_now,
    record_tick,
)
from airflow_maxcompute.tasks.state.journal import Store, TaskJournal
from airflow_maxcompute.tasks.state.ledger import DateRanges, TickState
from airflow_maxcompute.tasks.state.progress import ENDED, IN_FLIGHT, Phase, Progress
from airflow_maxcompute.tasks.state.routine_runs import is_still_routine
from airflow_maxcompute.tasks.state.run_journal import RunJournal

SPARE_TRIES = 3
"""How many tries of a run may be lost with their workers, beyond the retries that the task asks for."""

_ASKING = (Phase.UNCHECKED, Phase.CHECKING)
_WORKING = (Phase.READY, *IN_FLIGHT, Phase.STEPPING, Phase.ASSERTING, Phase.UNKNOWN)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TryContext:
    """What a try needs from whoever schedules it."""

    request: RunRequest
    this_try: Try
    run_store: Store
    graph_store: Store
    connect: Callable[[], tuple[Backend, Mapping[str, str]]]
    """Returns the backend and its default hints. If it raises, the try fails."""
    notify: Notify
    dag_is_paused: Callable[[], bool] = lambda: False
    parents_succeeded: Callable[[], bool] = lambda: False
    is_first: bool = False
    """Nothing can be in the run's store yet, which saves a round trip."""
    is_last_try: bool = False
    """The scheduler has no try left, not even a spare one."""
    deadline: datetime | None = None
    has_watcher: bool = False
    """A watcher checks this task's WHEN too, and keeps the record of its answers."""
    watcher_error: str | None = None
    """The error of the watcher's check, if a second check would take as long. The try fails with it."""
    watcher_answer: Answer | None = None
    """What the watcher's check gave on this run's tick."""
    admission: Admission = field(default_factory=Admission)
    binding: Binding | None = None
    """The code behind a flow's step."""


class Waiting(NamedTuple):
    """Take the try up again when this instance has ended, or at `until` if that comes first."""

    instance_id: str
    until: datetime | None


class TaskTry:
    def __init__(self, graph: TaskGraph, name: str, context: TryContext) -> None:
        self.runner: Runner | None = None
        """The runner that is waiting or working at present."""
        self.has_failed = False
        """The run has failed for good, and that has been counted."""
        priorities = context.admission.priorities
        is_assigned = not priorities or priorities == graph.assigned_priorities
        self._graph = graph if is_assigned else replace(graph, assigned_priorities=priorities)
        self._name = name
        self._context = context
        self._clock = context.this_try.clock
        self._store = context.graph_store
        self._request = context.request
        """The run's own request, replaced by an unfinished run's if this try goes on with one."""
        self._task = TaskJournal(self._store, name)
        self._journal = RunJournal(context.run_store, self._request, self._task, context.is_first)
        self._progress = self._journal.progress
        self._progress.begin_round(context.this_try.round)
        self._follows_other_run = self._task.record.last_run not in (None, self._request.id)
        self._is_routine = (
            context.is_first
            and context.admission.is_routine
            and is_still_routine(graph, self._request, self._task.record, self._clock())
        )
        plan = Plan(graph, name, self._request.tick)
        self._monitor = Monitor(
            plan, self._request.id, self._store, context.notify, context.dag_is_paused, self._is_routine
        )

    def run(self) -> Ending:
        """Go on to the end, however long that takes."""
        while isinstance(result := self.advance(math.inf), Waiting):
            pass
        return result

    def advance(self, patience: float) -> Ending | Waiting:
        """Go on to the end, or until an instance has taken more than `patience` seconds."""
        try:
            result = self._advance(patience)
            if isinstance(result, Waiting) or result.kind == "ran":
                self._journal.copy_to_history()
            return result
        except StepPaused as pause:
            raise pause.signal from None
        except OutcomeUnknownError as error:
            explained = self._suspend_for_unknown(error)
            self._fail(explained)
            raise explained from None
        except BaseException as error:
            self._fail(error)
            raise

    def _advance(self, patience: float) -> Ending | Waiting:
        if stopped := self._skip_if_stopped():
            return stopped
        if follows_waiting_task(self._store, self._graph, self._name, self._request):
            return Ending("waiting", "a task before it is waiting")
        backend, hints = self._context.connect()
        others = [*self._graph.tasks][1:] if self._name == self._graph.name else []
        journals = [self._task, *(TaskJournal(self._store, name) for name in others)]
        for journal in journals:
            if waiting := self._settle_predecessor(journal, backend, hints, patience):
                return waiting
        assigner = Assigner(
            graph=self._graph,
            name=self._name,
            request=self._request,
            progress=self._progress,
            graph_store=self._store,
            backend=backend,
            hints=hints,
            tasks=journals,
        )
        assigned = Work(self._request) if self._is_routine else assigner.assign()
        if isinstance(assigned, Ending):
            return self._pass_over(assigned)
        if outcome := self._await_input(assigned, backend, hints, patience):
            return outcome
        runner = self._start(assigned, backend, hints)
        return self._work(runner, backend, journals, patience)

    def _work(
        self, runner: Runner, backend: Backend, journals: Collection[TaskJournal], patience: float
    ) -> Ending | Waiting:
        if self._properties.frozen:
            # What went out before it was frozen is followed to its end, so that no later run overlaps it.
            if waiting := self._drive(runner, IN_FLIGHT, patience):
                return waiting
            if not self._progress.finished:
                raise ProgrammingError(frozen_advice(self._graph.tasks[self._name]))
        if self._name in self._context.admission.skipped and self._progress.phase is Phase.UNCHECKED:
            log.info("WHEN has skipped every task that this one waited for")
            self._progress.when = False
        elif self._is_answered(runner, backend, journals):
            log.debug("WHEN is true: nothing of this graph has run since the watcher asked")
            self._progress.when = True
        # A loop, since a retry first settles what was in flight, and checks WHEN again if that has failed.
        while self._progress.phase not in ENDED:
            if waiting := self._ask_condition(runner, patience) or self._run_body(runner, patience):
                return waiting
        return self._end()

    def _skip_if_stopped(self) -> Ending | None:
        """Skip the try if the task or an ancestor is suspended or quarantined.

        A run that has sent a statement is not skipped: it goes on to its end or its next failure.
        """
        progress = self._progress
        has_begun = progress.has_sent and not (progress.failure or progress.is_cleared)
        if (
            has_begun
            or progress.phase is Phase.UNKNOWN
            or not (obstacle := self._monitor.obstacle(self._context.parents_succeeded))
        ):
            return None
        self._record(TickState.FAILED if progress.failure else self._state_if_missed)
        return Ending("skipped", obstacle)

    def _settle_predecessor(
        self, journal: TaskJournal, backend: Backend, hints: Mapping[str, str], patience: float
    ) -> Waiting | None:
        earlier = journal.record.progress
        if earlier is None or earlier is self._progress:
            return None
        if earlier.phase in IN_FLIGHT:
            runner = runner_of_predecessor(
                self._graph, journal, earlier, backend, hints, self._context.this_try
            )
            try:
                if waiting := self._drive(runner, IN_FLIGHT, patience):
                    return waiting
            except Error:
                if earlier.phase in IN_FLIGHT or self._is_out_of_time():
                    raise
            if journal is self._task:
                self._progress.keep_in_history(earlier.attempts[-1])
                self._journal.save()
        if journal is self._task and is_in_doubt(earlier):
            raise OutcomeUnknownError(earlier.attempts[-1].error or "")
        return None

    def _pass_over(self, ending: Ending) -> Ending:
        if ending.kind == "postponed":
            self._record(self._state_if_missed)
        elif ending.kind == "too_old":
            self._record(TickState.MISSING)
            ledger = ledger_until_now(self._store, self._graph, self._name, self._request.started)
            self._monitor.announce_missing(dates_needing_repair(self._graph, ledger))
        hold = hold_on(self._store, self._graph) if self._name == self._graph.name else None
        if hold and hold.is_by_suspension:
            self._monitor.announce_hold(hold.tick, hold.cause)
        return ending

    def _await_input(
        self, work: Work, backend: Backend, hints: Mapping[str, str], patience: float
    ) -> Ending | Waiting | None:
        """Fail a task whose wait has timed out, and check `wait_until`. Return None if the task may start."""
        progress, admission, self._request = self._progress, self._context.admission, work.request
        if fault := admission.faults.get(self._name):
            raise ProgrammingError(fault)
        earlier = self._journal.predecessor
        has_begun = work.stream_run and earlier and earlier.stream_run == work.stream_run and earlier.has_sent
        plan = Plan(self._graph, self._name, work.request.tick, work.request.overrides, hints)
        if progress.has_arrived or has_begun or plan.is_inert or not self._properties.wait_until:
            return None
        check, progress.wait_check = Progress(check=progress.wait_check), None
        body = Body(condition=plan.awaited_condition(), filled_secrets=plan.filled_secrets)
        if waiting := self._drive(
            Runner(backend, body, check, lambda: None, self._context.this_try), _ASKING, patience
        ):
            progress.wait_check = check.check
            self._journal.save()
            return waiting
        if check.when:
            progress.has_arrived = True
            end_wait(self._store, self._graph, self._name, work.request)
            return None
        if progress.revision:
            self._journal.save()
        wait_for_condition(self._store, self._graph, self._name, work.request, self._clock())
        return Ending("waiting", "wait_until is false; the run goes on once it is true")

    def _start(self, work: Work, backend: Backend, hints: Mapping[str, str]) -> Runner:
        progress, self._request = self._progress, work.request
        plan = Plan(self._graph, self._name, work.request.tick, work.request.overrides, hints)
        body = plan.body(backend, follows_edits=work.stream_run is not None)
        if work.stream_run:
            earlier = self._journal.predecessor
            progress.join(work.stream_run, earlier if earlier and earlier.run else None, body.digests)
        elif progress.is_cleared:
            progress.rewind(body.digests)
            if self._follows_other_run:
                progress.done = place_after_other_runs(plan, backend, progress.done)
        if (other := self._journal.predecessor) and other.finished and other.statements == body.digests:
            progress.when_stands = False  # Another run has since done the same work.
        self._journal.take_over()
        progress.tick, progress.started, progress.failure = plan.tick, progress.started or self._clock(), None
        self._log_start(plan)
        given = (backend, body, progress, self._journal.save, self._context.this_try)
        if call := plan.step_call():
            return StepRunner(*given, call=call, binding=self._context.binding, properties=self._properties)
        if progress.phase is Phase.STEPPING:
            progress.abandon_step()  # It has since been frozen, made a dry run or rewritten in SQL.
        return Runner(*given)

    def _log_start(self, plan: Plan) -> None:
        """Log one record for all, since Airflow stores 400 bytes of context with each."""
        secret, late = self._graph.secret_parameters, (self._clock() - plan.tick).total_seconds()
        values = (
            f"\n${{{name}}} is {MASK if name in secret else text!r}"
            for name, text in masked_properties(plan.texts).items()
        )
        log.info("The tick of %s starts %.1f s late%s", plan.local_tick, late, "".join(values))

    def _is_answered(self, runner: Runner, backend: Backend, journals: Collection[TaskJournal]) -> bool:
        """Tell whether the watcher's answer spares the run's check. Never for a retried or late run."""
        answer, condition, request = self._context.watcher_answer, runner.body.condition, self._request
        if not (answer and condition and self._context.is_first and self._progress.phase is Phase.UNCHECKED):
            return False
        is_own_tick = request == self._context.request and request.is_scheduled
        if not is_own_tick or self._clock() - request.tick > ANSWER_LIFE:
            return False
        question = question_digest(backend.project, condition.job, {})
        return answer.settles(question, self._graph, (journal.record for journal in journals))

    def _ask_condition(self, runner: Runner, patience: float) -> Waiting | None:
        if self._progress.phase not in _ASKING:
            return None
        if self._context.watcher_error:
            raise OperationalError(self._context.watcher_error)
        if runner.body.condition and self._progress.phase is Phase.UNCHECKED:
            self._task.record.checks += 1
        if runner.body.condition is None or self._context.has_watcher:
            return self._drive(runner, _ASKING, patience)
        with check_journal(self._store, self._name) as check:
            check.follow(self._graph.tasks[self._name])
            try:
                if waiting := self._drive(runner, _ASKING, patience):
                    return waiting
            except Error as error:
                check.note(self._clock(), None, str(error)[:MAX_STORED_ERROR])
                raise
            check.note(self._clock(), self._progress.when)
        return None

    def _run_body(self, runner: Runner, patience: float) -> Waiting | None:
        if self._progress.phase is Phase.READY and self._note_first_alert(AlertKind.START):
            self._monitor.announce_start()
        return self._drive(runner, _WORKING, patience)

    def _drive(self, runner: Runner, phases: Collection[Phase], patience: float) -> Waiting | None:
        """Step a runner while it is in one of these phases, enforcing the timeout and raising `delay`."""
        self.runner = runner
        while runner.progress.phase in phases:
            # A step that has paused is told its deadline, so that it can end what it has started.
            if self._is_out_of_time() and runner.progress.phase is not Phase.STEPPING:
                runner.abandon()
                raise OperationalError(f"the try took longer than its timeout, {self._properties.timeout}")
            alarm = min(filter(None, (self._context.deadline, self._announce_delay())), default=None)
            seconds = (alarm - self._clock()).total_seconds() if alarm else math.inf
            if (instance_id := runner.step_patiently(max(0, min(patience, seconds)))) and patience <= seconds:
                return Waiting(instance_id, alarm)
        return None

    def _is_out_of_time(self) -> bool:
        return self._context.deadline is not None and self._clock() >= self._context.deadline

    def _announce_delay(self) -> datetime | None:
        """Raise the delay alert if it is due, and otherwise return when it will be."""
        due, threshold = self._context.request.due, self._properties.alert_after or USUAL_ALERT_AFTER
        if self._clock() < due + threshold:
            return due + threshold
        if self._note_first_alert(AlertKind.DELAY):
            self._monitor.announce_delay(due, self._clock(), f"It was due more than {threshold} ago.")
        return None

    def _note_first_alert(self, kind: AlertKind) -> bool:
        """Note that this run raises an alert of a kind, and tell whether it is the first time."""
        if is_new := kind not in self._progress.announced:
            self._progress.announced.append(kind)
        return is_new

    def _end(self) -> Ending:
        if self._progress.phase is Phase.FINISHED:
            self._announce_warnings()
            duration = self._clock() - (self._progress.started or self._clock())
            self._monitor.count_success(self._record(TickState.SUCCEEDED, duration))
            return Ending("ran")
        self._task.record.last_idle = self._request.tick
        # An idle tick stores no progress, unless the rest of a stream run has to know.
        if self._progress.revision or (self._progress.stream_run and self._name != self._graph.name):
            self._journal.save()
        else:
            self._journal.undo_take_over()
        self._record(TickState.SKIPPED)
        return Ending("skipped", "the step skipped itself" if self._progress.is_step else "WHEN is false")

    def _announce_warnings(self) -> None:
        if self._progress.warnings:
            self._monitor.announce_warnings(self._progress.warnings, self._context.request, self._clock())
            self._progress.warnings = {}
            self._journal.save()

    def _suspend_for_unknown(self, error: OutcomeUnknownError) -> OutcomeUnknownError:
        earlier = self._journal.predecessor
        doubtful = earlier if earlier and self._progress.phase is not Phase.UNKNOWN else self._progress
        if (
            doubtful is self._progress
            and self._follows_other_run
            and self._task.record.last_run != doubtful.run
        ):
            advice = CHECK_AND_CLEAR  # A later run has settled it, so the task goes on.
        else:
            advice = advice_to_resume(self._name, doubtful)
            self._monitor.suspend_for_unknown(f"{error} {advice}")
        doubtful.attempts[-1].reported = True
        return OutcomeUnknownError(f"{error} {advice}")

    def _fail(self, error: BaseException) -> None:
        progress, is_spared = self._progress, self._costs_no_try(error)
        if self.runner and not isinstance(error, Exception):
            self.runner.abandon()  # Airflow's timeout, or Ctrl-C.
        secrets = self.runner.body.secrets if self.runner else Secrets()
        progress.failure = secrets.hide(str(error))[:MAX_STORED_ERROR]
        progress.failed_tries += not is_spared
        # A retry checks WHEN again, except in a stream run: a false answer could strand its staged rows.
        progress.check, progress.when = None, progress.when if progress.stream_run else None
        progress.findings = None  # The tables may have changed by the next try.
        self._journal.save()
        self._journal.copy_to_history()
        is_out_of_retries = progress.failed_tries > self._properties.schedule_strategy
        if self._context.is_last_try or is_final(error) or is_out_of_retries:
            self.has_failed = True
            self._record(TickState.FAILED)
            self._monitor.count_failure(progress.failure, business_date_of(self._graph, self._request))
            self._announce_warnings()

    def _costs_no_try(self, error: BaseException) -> bool:
        """Tell whether a try failed through no fault of the task, and so uses up no retry."""
        if isinstance(error, StepError):
            return False
        if not isinstance(error, Error):
            return isinstance(error, Exception)  # Such as a failed call to Airflow's API.
        if self.runner and self.runner.is_cancelled and not self._is_out_of_time():
            return True  # Its worker is being shut down.
        is_outage = isinstance(error, UnreachableError) or error.code == instance_lost.code
        return is_outage and self._graph.timing.owes_ticks

    def _record(self, state: TickState, duration: timedelta | None = None) -> DateRanges:
        return record_tick(self._store, self._graph, self._name, self._request, state, duration)

    @property
    def _state_if_missed(self) -> TickState:
        return TickState.OWED if self._graph.timing.owes_ticks else TickState.DROPPED

    @property
    def _properties(self) -> Properties:
        return self._graph.tasks[self._name].properties
