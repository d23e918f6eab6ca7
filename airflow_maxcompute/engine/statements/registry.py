"""The statement registry, which finds a statement's handler by its first words and runs it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from sys import getsizeof
from typing import Protocol

from airflow_maxcompute.backend import Result
from airflow_maxcompute.engine.compiler.reuse import Reusable
from airflow_maxcompute.engine.compiler.scope import Registry, Scope
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.statements.flag_rules import check_settings
from airflow_maxcompute.engine.statements.unsupported import refusal
from airflow_maxcompute.errors import Error, parse_error, semantic_error
from airflow_maxcompute.sql.exports import COMMAND_VERBS
from airflow_maxcompute.sql.flags import STEP_MODE, SUBMIT_MODE, is_security_setting
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.statements.forms import form_of, variant_of
from airflow_maxcompute.sql.statements.sql_functions import creates_sql_function
from airflow_maxcompute.sql.statements.tasks import is_task_statement
from airflow_maxcompute.sql.tokens import Kind

Handler = Callable[[Context, TokenReader], Result | None]


class Compiled(Protocol):
    """A query or DML that is ready to run."""

    @property
    def size(self) -> int:
        """About how many bytes it holds."""

    def run(self, context: Context, refresh: Callable[[str], str] | None) -> Result | None:
        """Run it. If it was compiled for an earlier job, `refresh` brings its SQL up to date."""


PARSED: Registry[Compiled] = Registry()
"""Handlers for queries and DML, which sqlglot parses."""

_HANDLERS: dict[tuple[str, ...], Handler] = {}
_LONGEST_OPENING = 4
_LONGEST_KEPT_TEXT = 2**16
_BYTES_AN_ENTRY = 2**12


def statement(*openings: str) -> Callable[[Handler], Handler]:
    """Register a handler that reads a statement's tokens. Its reader starts after the opening words."""

    def register(handler: Handler) -> Handler:
        for opening in openings:
            if _HANDLERS.setdefault(tuple(opening.split()), handler) is not handler:
                raise ValueError(f"{opening} already has a handler")
        return handler

    return register


def execute_statement(context: Context) -> Result | None:
    with locating_errors(context):
        return _dispatch(context)


@contextmanager
def locating_errors(context: Context) -> Iterator[None]:
    """Give the statement's location to any error that is raised inside without one."""
    with context.at(context.statement.location):
        try:
            yield
        except RecursionError:
            raise parse_error("the statement is nested too deeply; flatten it") from None


def _dispatch(context: Context) -> Result | None:
    text = context.statement
    if is_task_statement(text):
        raise semantic_error(
            "no scheduler is attached to answer task statements; `airflow-maxcompute up FOLDER`, "
            "`airflow-maxcompute serve --airflow` or `airflow maxcompute sql` attaches one"
        )
    if not text.starts_with("SETPROJECT"):
        check_settings(context.flags, text)
    if is_command(text):
        handler, reader = find_handler(text)
        return handler(context, reader)
    if text.tokens[0].kind is Kind.VARIABLE or text.tokens[0].key in ("IF", "BEGIN"):
        raise parse_error(f"variables, IF and BEGIN need script mode; set {SUBMIT_MODE}=script")
    return _run_parsed(context)


def _run_parsed(context: Context) -> Result | None:
    """Run a query or DML, as it was compiled for an earlier job if that still holds."""
    tree, key = None, _cache_key(context)
    kept: Reusable[Compiled] | None = context.project.compiled.get(key) if key else None
    try:
        if kept and kept.holds(context):
            return kept.product.run(context, kept.replay(context))
        tree = dialect.parse(context.statement)
        fresh = Reusable.of(context, partial(PARSED.compile, Scope(context), tree))
        # It runs before it is shared: another job would bring its conditions up to date for another snapshot.
        result = fresh.product.run(context, None)
        if key and fresh.basis.is_repeatable:
            size = _BYTES_AN_ENTRY + getsizeof(context.statement.source.text) + fresh.product.size
            context.project.compiled.put(key, fresh, size)
        return result
    except Error as error:
        # Trees are large, and compiling changes them, so they are not kept.
        if error.location is None and (tree or kept):
            context.place(error, tree or dialect.parse(context.statement))
        raise


def _cache_key(context: Context) -> Hashable | None:
    """Return all that compiling may use without noting it in its basis, or None if it is not to be kept."""
    text, project = context.statement.source.text, context.project
    if context.variables or len(text) > _LONGEST_KEPT_TEXT:
        return None
    return (
        text,
        frozenset(context.flags.items()),
        frozenset(project.flags.items()),
        frozenset(project.stand_ins),
    )


def is_command(text: Statement) -> bool:
    """Tell whether a statement is one for a handler, rather than a query, DML or a part of a script."""
    return text.tokens[0].key in COMMAND_VERBS.split() or is_security_setting(text)


def find_handler(text: Statement) -> tuple[Handler, TokenReader]:
    """Return a command's handler and a reader for it, or raise why there is none."""
    reader = TokenReader(text)
    if variant := variant_of(text):
        raise refusal(text, variant)
    if creates_sql_function(text):
        return _HANDLERS["CREATE", "SQL", "FUNCTION"], reader
    keys = tuple(token.key for token in text.tokens[:_LONGEST_OPENING])
    for length in range(len(keys), 0, -1):
        if handler := _HANDLERS.get(keys[:length]):
            reader.expect(*keys[:length])
            return handler, reader
    raise refusal(text, form_of(text))


@statement("FUNCTION")
def _function_outside_script(context: Context, reader: TokenReader) -> None:
    raise parse_error(f"a temporary function needs script mode; set {SUBMIT_MODE}=script")


@statement("CREATE TEMPORARY TABLE")
def _table_outside_steps(context: Context, reader: TokenReader) -> None:
    raise semantic_error(f"a temporary table needs a script with {STEP_MODE}=true")
