"""What may go wrong when a backfill runs a task's past ticks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from airflow_maxcompute.backend import Backend, Job, run_job
from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.sql.analysis.appends import accumulations, uncleared_appends
from airflow_maxcompute.sql.analysis.clock_calls import calls_that_ignore_the_tick
from airflow_maxcompute.sql.analysis.lineage import is_query, tables_read
from airflow_maxcompute.sql.analysis.table_uses import table_uses
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.tokens import quote_dotted
from airflow_maxcompute.tasks.dependencies.warehouse import Node, Rule
from airflow_maxcompute.tasks.dispatch.backfill_plans import Ticks
from airflow_maxcompute.tasks.dispatch.blockers import blockers_of, parents_in_the_way, spell_blockers
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.reruns import tables_of_one_date
from airflow_maxcompute.tasks.running.streams import StreamFinders, naming_hints
from airflow_maxcompute.tasks.state.journal import TaskJournal
from airflow_maxcompute.tasks.state.ledger import NEEDING_REPAIR, TickState


class Hazard(NamedTuple):
    text: str
    needs_force: bool = False


class HazardFinder:
    """Asks the project what the SQL alone does not show: which names are streams, and which have a key."""

    def __init__(self, snapshot: Snapshot, backend: Backend) -> None:
        self._snapshot, self._backend = snapshot, backend
        self._streams = StreamFinders(backend)

    def find(self, node: Node, plan: Ticks) -> list[Hazard]:
        graph, ticks = self._snapshot.warehouse.graphs[node.root], plan[node]
        steps = Plan(graph, node.name, ticks[0]).steps()
        hazards = [*(self._streams_read(steps) or self._doublings(node, ticks, steps))]
        for _, advice in calls_that_ignore_the_tick(each for step in steps for each in split(step.job.sql)):
            hazards.append(Hazard(advice))
        for table in tables_of_one_date(graph.tasks[node.name]):
            hazards.append(
                Hazard(f"each date replaces all of {table}, so its readers see past dates meanwhile")
            )
        hazards += self._of_its_kind(node, ticks)
        if not self._snapshot.is_active(node):
            hazards.append(Hazard("it is not active, so its dates wait until it is resumed"))
        return list(dict.fromkeys([*hazards, *self._inputs_left_out(node, plan)]))

    def _of_its_kind(self, node: Node, ticks: Sequence[datetime]) -> Iterator[Hazard]:
        task = self._snapshot.warehouse.task(node)
        if task.properties.frozen:
            yield Hazard("it is frozen, so each date will fail, and the tasks after it will not run")
        elif task.properties.dry_run:
            yield Hazard("it is a dry run, so each date will succeed with nothing done")
        elif task.program and TickState.SUCCEEDED in map(self._snapshot.ledger(node).state_of, ticks):
            yield Hazard("it is a step, and nothing shows whether it can safely do a date twice")

    def _inputs_left_out(self, node: Node, plan: Ticks) -> Iterator[Hazard]:
        """Yield what the planned ticks need and the plan does not bring."""
        snapshot, first = self._snapshot, plan[node][0]
        parents = (each for tick in plan[node] for each in parents_in_the_way(snapshot, node, tick))
        blockers = [*parents, *blockers_of(snapshot, node, first, plan[node][-1])]
        broken = [
            each
            for each in blockers
            if each.ticks and each.node not in plan and each.ticks.state in NEEDING_REPAIR
        ]
        if broken:
            yield Hazard(f"it will wait for a repair of {spell_blockers(broken)}")
        for wait in snapshot.warehouse.waits(node):
            window = snapshot.warehouse.window(node, wait, first)
            if (
                window
                and wait.upstream
                and wait.rule in (Rule.PAIRED, Rule.READ)
                and wait.upstream not in plan
            ):
                has_run = snapshot.progress(wait.upstream).parts(*window, list(TickState))
                yield from [] if has_run else [Hazard(f"{wait.name} has never run for its first date")]

    def _streams_read(self, steps: Sequence[Step]) -> list[Hazard]:
        return [
            Hazard(f"it reads the stream {stream}, whose present changes would go to a past date", True)
            for step in steps
            if not is_query(statements := split(step.job.sql))
            for table in tables_read(statements)
            for stream in self._streams[step.job.hints].streams_behind(table)
        ]

    def _doublings(self, node: Node, ticks: Sequence[datetime], steps: Sequence[Step]) -> Iterator[Hazard]:
        statements = [statement for step in steps for statement in split(step.job.sql)]
        causes = [
            *(
                f"INSERT INTO {use.table} would add its rows again"
                for use in uncleared_appends(table_uses(statements))
                if not self._has_key(use.table, steps[-1])
            ),
            *(
                f"it builds {use.table} on that table's own rows, which would count twice"
                for use in accumulations(statements)
            ),
        ]
        if not causes:
            return
        # A single statement that failed has written nothing.
        may_stop_halfway = len(statements) > 1 or bool(
            self._snapshot.warehouse.task(node).properties.assertions
        )
        written = {TickState.SUCCEEDED, *([TickState.FAILED] if may_stop_halfway else [])}
        ledger = self._snapshot.ledger(node)
        states = {ledger.state_of(tick) for tick in ticks}
        if states & written or self._is_under_way(node, ticks):
            yield from (Hazard(cause, needs_force=True) for cause in causes)
        elif None in states:
            yield from (Hazard(f"{cause}, if something else has filled these dates") for cause in causes)

    def _is_under_way(self, node: Node, ticks: Sequence[datetime]) -> bool:
        """Tell whether a run that began before the backfill is about to write one of these ticks."""
        progress = TaskJournal(self._snapshot.store_of(node.root), node.root).record.progress
        if not (progress and progress.tick and progress.tick in ticks and self._snapshot.is_active(node)):
            return False
        return self._snapshot.ledger(node).state_of(progress.tick) is TickState.OWED

    def _has_key(self, table: str, step: Step) -> bool:
        """Tell whether a table has a primary key, by which an INSERT INTO replaces rows."""
        with suppress(ProgrammingError):
            job = Job(f"SHOW CREATE TABLE {quote_dotted(table)}", naming_hints(step.job.hints))
            result = run_job(self._backend, job)
            definition = split("\n".join(text for text, *_ in result.rows)) if result else []
            return ("PRIMARY", "KEY") in pairwise(token.key for each in definition for token in each.tokens)
        return False
