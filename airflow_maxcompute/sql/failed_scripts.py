"""What a script that fails leaves behind, and whether it may be sent again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import takewhile

from airflow_maxcompute.backend import Job, NotAllowedError
from airflow_maxcompute.errors import Error, NotSupportedError, ProgrammingError, ddl_failed
from airflow_maxcompute.sql.flags import STEP_MODE, is_on, is_script_mode
from airflow_maxcompute.sql.jobs import assignments
from airflow_maxcompute.sql.lineage import short_name
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.sql.table_uses import WRITES, Action, Use, table_uses

_DDL_VERBS = ("ALTER", "CLONE", "DROP", "SET", "TRUNCATE")
_EMPTYING = (Action.RESET, Action.DROP)
_CHANGES = (*_EMPTYING, Action.CLEAR, Action.WRITE)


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


def first_unrepeatable(uses: Iterable[Use]) -> Use | None:
    """Return a change that would lose or double rows if these uses were made a second time.

    That is one to a table whose rows were read, as by RENAME, or an append to rows that were there before.
    """
    read, rebuilt = set[str](), set[str]()
    for use in uses:
        if (name := short_name(use.table)) in rebuilt:
            continue
        if use.action is Action.READ:
            read.add(name)
        elif use.action is Action.APPEND or (name in read and use.action in _CHANGES):
            return use
        elif use.action in _EMPTYING:
            rebuilt.add(name)
    return None


def harm_of_resending(job: Job, error: Error, may_read_stream: bool) -> str | None:
    """Say why a job that has failed with this error must not be sent again, if it must not."""
    if not is_script_mode(job.hints):
        return None
    statements = split(job.sql)
    # One plan is compiled before anything runs, but each step only in its turn.
    is_refused = isinstance(error, ProgrammingError | NotSupportedError | NotAllowedError)
    if is_refused and error.code != ddl_failed.code and not runs_in_steps(job, statements):
        return None
    uses = [*table_uses(kept_after_failure(job, statements))]
    consuming = (use for use in uses if may_read_stream and use.action in WRITES)
    if change := first_unrepeatable(uses) or next(consuming, None):
        return f"The script may have changed {change.table}, so sending it again could lose or double rows."
    return None
