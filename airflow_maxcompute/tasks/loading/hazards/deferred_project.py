"""An empty project that runs a statement only if its verdict is new, or a new one needs what it creates."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import takewhile

from airflow_maxcompute.backend import Backend, Job, run_job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.analysis.lineage import short_name
from airflow_maxcompute.sql.analysis.table_uses import Action, Use
from airflow_maxcompute.sql.jobs import sets_a_flag
from airflow_maxcompute.sql.openers import QUERY_OR_DML_OPENERS
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import quote_dotted, quote_name
from airflow_maxcompute.tasks.loading.hazards.survey import Submission
from airflow_maxcompute.tasks.loading.hazards.verdicts import Verdict, Verdicts, digest

# The tables are empty, so only a query that generates its own rows runs long, and by then it has compiled.
_PATIENCE_SECONDS = 10
# The types that can be declared just as they are printed, under any flags.
_PLAIN_TYPE = re.compile(
    r"(?:ARRAY|MAP|\w*INT|FLOAT|DOUBLE|DECIMAL|STRING|\w*CHAR|BOOLEAN|DATE(?:TIME)?|TIMESTAMP|[<>(), \d])+"
)
_KEEPING_DEFINITIONS = QUERY_OR_DML_OPENERS | {"TRUNCATE"}


class DeferredProject:
    """A statement's verdict depends on its text, its flags, and the definitions of the objects that it names.

    :param judge: Gives the verdict for a statement's error, or None for a fault, which is never remembered.
    """

    def __init__(
        self,
        backend: Backend,
        verdicts: Verdicts,
        judge: Callable[[Submission, Error | None], Verdict | None],
    ) -> None:
        self._backend, self._verdicts, self._judge = backend, verdicts, judge
        self._everything = backend.project
        """A digest of the statements whose effect may be on anything, as CREATE FUNCTION's is."""
        self._definitions: dict[str, str] = {}
        """A digest of the statements that made each object what it is, by its short name."""
        self._sources: dict[str, set[str]] = defaultdict(set)
        self._deferred: dict[int, tuple[Job, Collection[str]]] = {}
        self._deferred_by_name: dict[str, list[int]] = defaultdict(list)
        self._count = 0

    def compile(self, submission: Submission, job: Job) -> Verdict | None:
        statements = [each for each in submission.statements if not sets_a_flag(each)]
        kinds = [_object_kind(each) for each in statements if each.tokens[0].key not in _KEEPING_DEFINITIONS]
        is_local = all(kinds)
        names = self._names(submission, is_local)
        state = sorted((name, self._definitions.get(name)) for name in names)
        key = digest(job.sql, sorted(job.hints.items()), state, self._everything)
        table = _table_from_query(statements, submission.uses)
        verdict = recalled = self._verdicts.recall(key) if is_local else None
        if not recalled:
            self._catch_up(names)
            verdict = self._judge(submission, error := self._run(job))
            if verdict and table and not error:
                verdict = verdict._replace(columns=self._columns(table, job))
            if verdict:
                self._verdicts.note(key, verdict)
        if not is_local:
            self._everything = digest(self._everything, job.sql)
        if table and verdict and verdict.columns:
            # An edit of the query that leaves its columns as they were is no news to the table's readers.
            sql = f"CREATE TABLE IF NOT EXISTS {quote_dotted(table)} ({verdict.columns})"
            job = replace(job, sql=sql, hints={**job.hints, "odps.sql.type.system.odps2": "true"})
            names = {short_name(table)}
            key = digest(job.sql, self._definitions.get(short_name(table)))
        if kinds:
            self._note_change(submission.uses, key, names, makes_views=not {*kinds} <= {"TABLE", None})
        if kinds and recalled:
            self._defer(job, names)
        return verdict

    def _names(self, submission: Submission, is_local: bool) -> set[str]:
        """Return the objects that a submission uses, also through views and streams."""
        names = [short_name(use.table) for use in submission.uses]
        if not is_local:  # Such as DESC, or the body of a function.
            words = {token.text.strip("`").lower() for each in submission.statements for token in each.tokens}
            names += words & self._definitions.keys()
        for name in names:
            names += self._sources.get(name, set()).difference(names)
        return set(names)

    def _note_change(self, uses: Sequence[Use], key: str, names: set[str], makes_views: bool) -> None:
        for use in uses:
            if use.action is Action.DEFINE and makes_views:
                self._sources[short_name(use.table)] |= names
            if use.action is not Action.READ:
                self._definitions[short_name(use.table)] = key

    def _defer(self, job: Job, names: Collection[str]) -> None:
        self._count += 1
        self._deferred[self._count] = job, names
        for name in names:
            self._deferred_by_name[name].append(self._count)

    def _catch_up(self, names: Collection[str]) -> None:
        """Run, in their order, the deferred statements that bear on these objects."""
        due, waiting = dict[int, Job](), list(names)
        while waiting:
            for number in self._deferred_by_name.pop(waiting.pop(), ()):
                if number in self._deferred:
                    due[number], others = self._deferred.pop(number)
                    waiting += others
        for number in sorted(due):
            self._run(due[number])

    def _run(self, job: Job) -> Error | None:
        instance_id = self._backend.submit(job)
        error = self._backend.poll(instance_id, _PATIENCE_SECONDS).error
        self._backend.stop(instance_id)
        return error

    def _columns(self, table: str, job: Job) -> str | None:
        try:
            result = run_job(self._backend, replace(job, sql=f"SELECT * FROM {quote_dotted(table)} LIMIT 0"))
        except Error:
            return None
        if not result or not all(_PLAIN_TYPE.fullmatch(kind) for _, kind in result.columns):
            return None
        return ", ".join(f"{quote_name(name)} {kind}" for name, kind in result.columns)


def _object_kind(statement: Statement) -> str | None:
    """Return the kind of object that a statement creates, alters or drops, if it is one that has rows."""
    verb, *keys = (token.key for token in statement.tokens[:5])
    kinds = (key for key in keys if key in ("TABLE", "VIEW", "STREAM"))
    return next(kinds, None) if verb in ("CREATE", "ALTER", "DROP") and "FUNCTION" not in keys else None


def _table_from_query(statements: Sequence[Statement], uses: Sequence[Use]) -> str | None:
    """Return the table of a lone CREATE TABLE … AS that gives it nothing but columns and a lifecycle."""
    if len(statements) != 1 or not statements[0].starts_with("CREATE", "TABLE"):
        return None
    head = takewhile(lambda token: token.key != "AS", statements[0].tokens)
    is_plain = {"(", "BY", "CLONE", "STORED"}.isdisjoint(token.key for token in head)
    return next((use.table for use in uses if use.action is Action.WRITE and is_plain), None)
