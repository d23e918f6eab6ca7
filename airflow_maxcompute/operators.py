"""Operators that run SQL on MaxCompute, each statement at most once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from airflow.sdk import BaseOperator, conf
from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout, TaskDeferralTimeout

from airflow_maxcompute.errors import Error, ProgrammingError
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.links import LogviewLink
from airflow_maxcompute.provider_info import DEFAULT_CONN_ID
from airflow_maxcompute.sql.flags import SUBMIT_MODE, parse_priority
from airflow_maxcompute.sql.jobs import Step, as_hints
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.admin.session import plan_session
from airflow_maxcompute.tasks.model.priority import priority_of_baseline, weight_of_priority
from airflow_maxcompute.tasks.running.runner import (
    CHECK_AND_CLEAR,
    Body,
    OutcomeUnknownError,
    Runner,
    Try,
    is_final,
)
from airflow_maxcompute.tasks.state.journal import PROGRESS_KEY, Journal
from airflow_maxcompute.tasks.state.progress import Phase, Progress
from airflow_maxcompute.template_fields import MasksTemplateFields, unmasked
from airflow_maxcompute.triggers import InstanceTrigger

if TYPE_CHECKING:
    from airflow.providers.openlineage.extractors import OperatorLineage
    from airflow.sdk import Context

# A statement that ends within this time is waited for on the worker: the task neither defers nor publishes a
# Logview link while it runs.
_BRIEF_SECONDS = 1
# The trigger itself fires at the deadline. Airflow's timeout for the deferral is set this much later, so that
# it applies only if the triggerer is down.
_DEFERRAL_MARGIN = timedelta(seconds=10)


@contextmanager
def no_useless_retry() -> Iterator[None]:
    """Tell Airflow not to retry what a retry cannot mend."""
    try:
        yield
    except OutcomeUnknownError as error:
        raise AirflowFailException(f"{error} {CHECK_AND_CLEAR}") from error
    except Error as error:
        if is_final(error):
            raise AirflowFailException(str(error)) from error
        raise


class BaseMaxComputeOperator(BaseOperator):
    """Connects a Runner to Airflow: its state store, its kill signal and its lineage."""

    ui_color = "#ffe4cc"

    def __init__(self, *, conn_id: str = DEFAULT_CONN_ID, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id

    @property
    def runner(self) -> Runner | None:
        """The runner that is sending statements, or that sent the last ones. None before there is one."""
        raise NotImplementedError

    @cached_property
    def hook(self) -> MaxComputeHook:
        return MaxComputeHook(self.conn_id)

    def this_try(self, context: Context) -> Try:
        instance = context["ti"]
        return Try(
            number=instance.try_number,
            # Clearing a task raises its max_tries, and a retry does not.
            round=instance.max_tries,
            resend_window=timedelta(seconds=conf.getint("maxcompute", "resend_window")),
        )

    def new_deadline(self) -> datetime | None:
        """Return when a try that starts now must end.

        The operator keeps this deadline itself, because Airflow restarts execution_timeout after each
        deferral.
        """
        return datetime.now(UTC) + self.execution_timeout if self.execution_timeout else None

    def wait_in_triggerer(
        self, instance_id: str, until: datetime | None, deadline: datetime | None
    ) -> NoReturn:
        """Free the worker. `execute_complete` is called when the instance has ended, or at `until`."""
        self.defer(
            trigger=InstanceTrigger(self.conn_id, instance_id, until),
            method_name="execute_complete",
            kwargs={"deadline": deadline},
            timeout=until - datetime.now(UTC) + _DEFERRAL_MARGIN if until else None,
        )

    def get_openlineage_facets_on_complete(self, task_instance: object) -> OperatorLineage[Any, Any] | None:
        """Return the tables read and written.

        Only the OpenLineage provider calls this, so it is installed.
        """
        from airflow_maxcompute.openlineage import lineage_of

        body = self.runner and self.runner.body
        return lineage_of(body.steps, self.hook.address, body.secrets) if body else None

    def on_kill(self) -> None:
        if self.runner:
            self.runner.cancel()


class MaxComputeOperator(MasksTemplateFields, BaseMaxComputeOperator):
    """Runs SQL statements in order, and returns the id of the last instance.

    A retry reattaches to a statement that is still running, and resumes at the one that failed.

    :param sql: Statements, the path of a ``.sql`` file, or a list of either. Templated.
    :param conn_id: The connection to the project. Templated.
    :param hints: Flags for every statement. A SET in the SQL wins over them. Templated.
    :param priority: MaxCompute's priority, from 0 (first) to 9 (last). Also sets ``priority_weight``.
    :param baseline: DataWorks' baseline (1, 3, 5, 7 or 8), which gives the priority ``9 - baseline``.
    :param script: Submit the SQL whole, in script mode.
    :param deferrable: Wait in the triggerer, and free the worker.
    """

    operator_extra_links = (LogviewLink(),)
    template_fields: Sequence[str] = ("sql", "conn_id", "hints")
    template_ext: Sequence[str] = (".sql", ".SQL")
    template_fields_renderers: ClassVar[dict[str, str]] = {"sql": "sql", "hints": "json"}
    progress_key = PROGRESS_KEY

    def __init__(
        self,
        *,
        sql: str | Sequence[str],
        conn_id: str = DEFAULT_CONN_ID,
        hints: Mapping[str, object] | None = None,
        priority: int | None = None,
        baseline: int | None = None,
        script: bool = False,
        deferrable: bool = conf.getboolean("operators", "default_deferrable", fallback=False),
        **kwargs: Any,
    ) -> None:
        if priority is not None:
            priority = parse_priority(str(priority))
        elif baseline is not None:
            priority = priority_of_baseline(baseline)
        if priority is not None:
            kwargs = {"priority_weight": weight_of_priority(priority), "weight_rule": "absolute", **kwargs}
        super().__init__(conn_id=conn_id, **kwargs)
        self.sql = sql
        self.hints = hints
        self.priority = priority
        self.baseline = baseline
        self.script = script
        self.deferrable = deferrable
        self._runner: Runner | None = None

    @property
    def runner(self) -> Runner | None:
        return self._runner

    @property
    def last_instance_id(self) -> str | None:
        attempts = self.runner.progress.attempts if self.runner else []
        return attempts[-1].instance_id if attempts else None

    def execute(self, context: Context) -> str | None:
        return self._run(context, self.new_deadline())

    def execute_complete(self, context: Context, event: object, deadline: datetime | None) -> str | None:
        """Resume after a deferral. The event is ignored, since the progress is in the task state store."""
        return self._run(context, deadline)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except TaskDeferralTimeout:
            self._start(context).abandon()
            raise

    def _run(self, context: Context, deadline: datetime | None) -> str | None:
        with no_useless_retry():
            runner = self._start(context)
            with runner.abandoning():
                slow_instance = self._run_until_slow(runner, deadline)
                while slow_instance and not self.deferrable:
                    self._push_link(context["ti"])
                    runner.settle()
                    slow_instance = self._run_until_slow(runner, deadline)
        if slow_instance:
            self.wait_in_triggerer(slow_instance, deadline, deadline)
        return self.last_instance_id

    def _push_link(self, instance: Any) -> None:
        link = LogviewLink()
        instance.xcom_push(link.xcom_key, link.get_link(self, ti_key=instance))

    def _run_until_slow(self, runner: Runner, deadline: datetime | None) -> str | None:
        """Run statements until one outlasts `_BRIEF_SECONDS`, and return its instance id.

        Return None once all the statements have ended.
        """
        while runner.progress.phase is not Phase.FINISHED:
            if deadline and datetime.now(UTC) >= deadline:
                raise AirflowTaskTimeout(f"The statements took longer than {self.execution_timeout}")
            if instance_id := runner.step_patiently(_BRIEF_SECONDS):
                return instance_id
        return None

    def _start(self, context: Context) -> Runner:
        # A template may render differently on every try, so a changed statement must not fail the run.
        body, this_try = Body(self._steps(), follows_edits=True), self.this_try(context)
        journal = Journal(context["task_state_store"], self.progress_key, Progress)
        progress = journal.record
        progress.begin_round(this_try.round)
        if progress.is_cleared:
            progress.rewind(body.digests)
        self._runner = Runner(self.hook.backend, body, progress, journal.save, this_try)
        return self._runner

    def _steps(self) -> list[Step]:
        texts, own_hints = unmasked(self.sql), as_hints(unmasked(self.hints))
        hints = self.hook.hints | own_hints | ({SUBMIT_MODE: "script"} if self.script else {})
        # A text may end in a `--` comment, so the semicolon goes on a line of its own.
        sql = texts if isinstance(texts, str) else "\n;\n".join(texts)
        if steps := plan_session(split(sql), hints, {}, self.priority):
            return steps
        raise ProgrammingError("sql holds no statement to run")
