"""How long MaxCompute takes over each kind of job, by the recordings of one small project."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from random import Random

from airflow_maxcompute.engine.context import INFORMATION_SCHEMA, Context
from airflow_maxcompute.engine.jobs.plans import Plan
from airflow_maxcompute.engine.script.syntax import Role, role_of
from airflow_maxcompute.engine.store.catalog import Table
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, table_uses


class Latency(Enum):
    """The least, the median and the most milliseconds from an instance's start to its end."""

    COMPILE_FAILURE = (101, 124, 140)
    DDL = (113, 189, 241)
    QUERY_OF_NO_TABLE = (721, 1197, 1915)
    PLAIN_WRITE = (1054, 1383, 1857)
    QUERY = (1282, 1850, 2598)
    KEYED_WRITE = (2656, 2729, 7753)

    @property
    def median(self) -> int:
        return self.value[1]

    def draw(self, chance: Random) -> float:
        """Return seconds. Half of the draws fall on each side of the median, and thin out towards the end."""
        least, median, most = self.value
        low, high = chance.choice([(least, median), (median, most)])
        return chance.triangular(low, high, median) / 1000


def latency_of(plan: Plan, context: Context) -> Latency:
    """Choose a job's latency. No script was recorded, so a script takes that of its slowest statement."""
    if plan.fault:
        return Latency.COMPILE_FAILURE
    roles = {role_of(statement) for statement in plan.statements}
    if roles <= {Role.SET, Role.DDL, Role.COMMAND}:
        return Latency.DDL
    try:
        found = set(_by_table(plan, replace(context, flags={**context.flags, **plan.flags})))
    except Error:
        return Latency.COMPILE_FAILURE
    if Latency.COMPILE_FAILURE in found:
        return Latency.COMPILE_FAILURE
    if Role.CREATE_AS in roles:
        found.add(Latency.PLAIN_WRITE)
    if found & {Latency.PLAIN_WRITE, Latency.KEYED_WRITE} and Role.QUERY not in roles:
        found.discard(Latency.QUERY)
    return max(found, key=lambda latency: latency.median, default=Latency.QUERY_OF_NO_TABLE)


def _by_table(plan: Plan, context: Context) -> Iterator[Latency]:
    """Yield a latency for each table that is read or written.

    A missing table gives COMPILE_FAILURE. Other compile errors cannot be seen without compiling.
    """
    defined = set()
    for use in table_uses(plan.statements):
        if use.action is Action.DEFINE:
            defined.add(use.table)
        elif use.action in (Action.READ, *WRITES):
            name = context.qualify(use.table.split("."))
            found = context.catalog.find(name)
            if not (found or use.table in defined or INFORMATION_SCHEMA in (name.project, name.schema)):
                yield Latency.COMPILE_FAILURE
            elif use.action is Action.READ:
                yield Latency.QUERY
            else:
                yield Latency.KEYED_WRITE if isinstance(found, Table) and found.key else Latency.PLAIN_WRITE
