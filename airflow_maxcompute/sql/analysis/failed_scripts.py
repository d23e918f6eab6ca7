"""What a script that fails leaves behind, and whether it may be sent again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from airflow_maxcompute.backend import Job, NotAllowedError
from airflow_maxcompute.errors import Error, NotSupportedError, ProgrammingError, ddl_failed
from airflow_maxcompute.sql.analysis.lineage import may_be_among
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use, table_uses
from airflow_maxcompute.sql.flags import STEP_MODE, is_on, is_script_mode
from airflow_maxcompute.sql.jobs import assignments
from airflow_maxcompute.sql.split import Statement, split

_DDL_VERBS = ("ALTER", "CLONE", "DROP", "SET", "TRUNCATE")
_EMPTYING = (Action.RESET, Action.DROP)
_CHANGES = (*_EMPTYING, Action.CLEAR, Action.WRITE)
_EXISTENCE_TESTS = ("PARTITION_EXISTS", "TABLE_EXISTS")


def runs_in_steps(job: Job, statements: Sequence[Statement]) -> bool:
    return is_on({**job.hints, **assignments(statements)}, STEP_MODE)


def kept_after_failure(job: Job, statements: Sequence[Statement]) -> Sequence[Statement]:
    """Return the statements that may stay in effect: a script's DDL or, in step mode, all but its last."""
    if not is_script_mode(job.hints):
        return []
    kept = statements if runs_in_steps(job, statements) else [*takewhile(_is_ddl, statements)]
    ends_in_block = bool(kept) and kept[-1].tokens[0].key in ("IF", "BEGIN")
    return kept if ends_in_block else kept[: len(statements) - 1]


def _is_ddl(statement: Statement) -> bool:
    if statement.starts_with("CREATE"):
        return all(use.action not in WRITES for use in table_uses([statement]))
    return statement.tokens[0].key in _DDL_VERBS


def uses_for_rerun(statements: Iterable[Statement]) -> Iterator[Use]:
    """Yield the statements' table uses, for judging whether it is safe to run them again.

    The reads of ALTER MATERIALIZED VIEW, and of a DELETE that reads only its own table, are left out: such a
    statement has the same effect however often it runs.
    """
    for statement in statements:
        uses = [*table_uses([statement])]
        is_plain_delete = (
            statement.starts_with("DELETE") and sum(use.action is Action.READ for use in uses) == 1
        )
        is_idempotent = is_plain_delete or statement.starts_with("ALTER", "MATERIALIZED", "VIEW")
        yield from (use for use in uses if not (is_idempotent and use.action is Action.READ))


def first_unrepeatable(uses: Iterable[Use]) -> Use | None:
    """Return a change that would lose or double rows if these uses were made a second time.

    Such a change alters a table that was read earlier, as by RENAME, or appends to a table not emptied first.
    """
    read, rebuilt = set[str](), set[str]()
    for use in uses:
        # Only the same spelling is surely the same table: `backup.t` need not be `t`.
        if use.table in rebuilt:
            continue
        if use.action is Action.READ:
            read.add(use.table)
        elif use.action is Action.APPEND or (use.action in _CHANGES and may_be_among(use.table, read)):
            return use
        elif use.action in _EMPTYING:
            rebuilt.add(use.table)
    return None


def harm_of_resending(job: Job, error: Error, may_read_stream: bool) -> str | None:
    """Say why a job that has failed with this error must not be sent again, if it must not."""
    kept = _kept_despite(job, error)
    uses = [*uses_for_rerun(kept)]
    # Outside step mode only DDL stays, and that consumes no stream.
    may_consume = (
        may_read_stream and runs_in_steps(job, kept) and any(use.action is Action.READ for use in uses)
    )
    consuming = (use for use in uses if may_consume and use.action in WRITES)
    if change := first_unrepeatable(uses) or next(consuming, None):
        return f"The script may have changed {change.table}, so sending it again could lose or double rows."
    return None


def may_change_answer(job: Job, error: Error, query: str) -> bool:
    """Tell whether a query may give another answer because of what a failed job has left behind."""
    statements = split(query)
    tables = {use.table for use in table_uses(statements)}
    sees_empty_ones = any(token.key in _EXISTENCE_TESTS for each in statements for token in each.tokens)
    changes = (*_CHANGES, Action.APPEND, *([Action.DEFINE] if sees_empty_ones else []))
    uses = table_uses(_kept_despite(job, error))
    return any(use.action in changes and may_be_among(use.table, tables) for use in uses)


def _kept_despite(job: Job, error: Error) -> Sequence[Statement]:
    if not is_script_mode(job.hints):
        return []
    statements = split(job.sql)
    # An atomic script is compiled whole before it runs, so a refusal leaves nothing behind. In step mode a
    # statement is compiled only after the earlier ones have run.
    is_refused = isinstance(error, ProgrammingError | NotSupportedError | NotAllowedError)
    if is_refused and error.code != ddl_failed.code and not runs_in_steps(job, statements):
        return []
    return kept_after_failure(job, statements)
