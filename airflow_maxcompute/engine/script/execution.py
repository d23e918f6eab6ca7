"""Running a script, in one transaction.

An atomic script is one plan over one snapshot: it cannot read what it has written, and its streams move only
at its end. Only its writes are atomic: once it has compiled, its DDL stays whatever becomes of them.
In step mode each statement sees the ones before it, and a failure leaves their work in place.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import islice, takewhile

from airflow_maxcompute.backend import Result
from airflow_maxcompute.engine.context import Context, read_after_write
from airflow_maxcompute.engine.script.bindings import declare_or_assign
from airflow_maxcompute.engine.script.flow import check_statement, statements_taken
from airflow_maxcompute.engine.script.function_definitions import define_temporary_function
from airflow_maxcompute.engine.script.syntax import Item, Role, check_order, read_items, role_of
from airflow_maxcompute.engine.statements.flag_rules import check_settings
from airflow_maxcompute.engine.statements.parameterised_views import (
    create_parameterised_view,
    creates_parameterised_view,
)
from airflow_maxcompute.engine.statements.registry import execute_statement, locating_errors
from airflow_maxcompute.engine.statements.tables import create_table
from airflow_maxcompute.engine.statements.writes import evaluated
from airflow_maxcompute.engine.store.catalog import Catalog, CatalogObject, Name, Stream, Table
from airflow_maxcompute.engine.store.transaction import Transaction
from airflow_maxcompute.engine.tables import storage
from airflow_maxcompute.engine.values import Value, literal
from airflow_maxcompute.engine.variables import TableValue, Variables
from airflow_maxcompute.errors import DataError, Error, IntegrityError, cancelled, ddl_failed, semantic_error
from airflow_maxcompute.sql.brackets import outer_keys
from airflow_maxcompute.sql.flags import STEP_MODE
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement

# The types whose values come back from DuckDB as they went in.
_LITERAL_TYPES = ("BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "DOUBLE", "DECIMAL", "STRING")


def execute_script(context: Context, statements: Sequence[Statement]) -> Result | Error | None:
    """Return the script's rows, or its error if some of its work is to be kept."""
    in_steps = context.flag(STEP_MODE)
    check_order(statements, in_steps)
    items = read_items(statements)
    if in_steps:
        return _run_in_steps(context, items)
    script = _Script(context)
    try:
        return script.run(items)
    except Error as error:
        done = (each for each in statements[: script.steps_done] if role_of(each) is not Role.FUNCTION)
        ddl = [*takewhile(lambda each: role_of(each) is Role.DDL, done)]
        if ddl and error.code == cancelled.code:
            context.transaction.ignore_cancel()
        elif ddl and _arises_at_run_time(error):
            _check_that_it_compiles(context, items)
        else:
            raise
        _start_over(context)
        _Script(context).run(ddl)
        return error


def _run_in_steps(context: Context, items: Sequence[Item]) -> Result | Error | None:
    failure, limit = None, None
    while True:
        script = _Script(context, in_steps=True)
        try:
            result = script.run(items, limit)
        except Error as error:
            if script.steps_done in (0, limit) or error.code == cancelled.code:
                raise
            _start_over(context)
            failure, limit = error, script.steps_done
        else:
            return failure or result


def _arises_at_run_time(error: Error) -> bool:
    """Tell whether MaxCompute would meet this error while running a script, and so keep the script's DDL.

    The emulator's own faults, such as a full disk, do not count: they leave nothing behind.
    """
    return isinstance(error, DataError | IntegrityError) or error.code == ddl_failed.code


def _check_that_it_compiles(context: Context, items: Sequence[Item]) -> None:
    """Raise any compile error in the script. MaxCompute compiles all of it first, so such an error wins."""
    _start_over(context)
    try:
        _Script(context, compiles_only=True).run(items)
    except Error as error:
        if not _arises_at_run_time(error):
            raise


def _start_over(context: Context) -> None:
    """Roll the whole job back. DuckDB has no savepoints, so the caller runs again what is to be kept."""
    context.transaction.start_over()
    context.footprint.written.clear()
    context.footprint.unreadable.clear()
    context.footprint.read.clear()
    context.footprint.function_calls = 0


class _ScriptCatalog(Catalog):
    """Can hold back the offsets that DML moves, so that every statement finds the same rows in a stream."""

    def __init__(self, transaction: Transaction) -> None:
        super().__init__(transaction)
        self.holds_offsets = False
        self.looked_up: set[Name] = set()
        self._consumed: dict[Name, Stream] = {}

    def find(self, name: Name) -> CatalogObject | None:
        self.looked_up.add(name)
        return super().find(name)

    def save(self, definition: CatalogObject) -> None:
        if self.holds_offsets and isinstance(definition, Stream):
            self._transaction.claim(definition.name)
            self._consumed[definition.name] = definition
        else:
            super().save(definition)

    def move_offsets(self) -> None:
        while self._consumed:
            name, stream = self._consumed.popitem()
            # Never move an offset back: a variable may have read the stream before a later step consumed
            # more.
            if isinstance(stored := self.find(name), Stream) and stored.offset <= stream.offset:
                super().save(stream)


class _Script:
    def __init__(self, context: Context, *, in_steps: bool = False, compiles_only: bool = False) -> None:
        self._catalog = _ScriptCatalog(context.transaction)
        self._variables = Variables()
        self._context = replace(context, catalog=self._catalog, variables=self._variables)
        self._in_steps = in_steps
        self._compiles_only = compiles_only
        self._has_query = False
        self._result: Result | None = None
        self._insert_modes: dict[Name, str] = {}
        self._written_kinds: dict[bool, Name] = {}
        self._temporary: set[str] = set()
        self.steps_done = 0

    def run(self, items: Sequence[Item], limit: int | None = None) -> Result | None:
        for statement in islice(statements_taken(self._context, self._variables, items), limit):
            now = self._context.project.clock() if self._in_steps else self._context.now
            context = replace(self._context, statement=statement, started=now, streams_read={})
            with locating_errors(context):
                self._step(context)
            self.steps_done += 1
        self._catalog.move_offsets()
        self._drop_temporary_tables()
        return self._result

    def _step(self, context: Context) -> None:
        role, footprint = role_of(context.statement), context.footprint
        before = len(footprint.written)
        self._catalog.holds_offsets = role is not Role.DDL
        if role is Role.DDL:
            # What DDL stores outlives the script's own functions.
            context = replace(context, variables=replace(self._variables, functions={}))
        check_settings(context.flags, context.statement)
        self._execute(context, role)
        if self._in_steps:
            self._catalog.move_offsets()
        elif role is not Role.DDL:
            self._check_writes(context, role, set(footprint.written[before:]))
        self._catalog.looked_up.clear()

    def _execute(self, context: Context, role: Role) -> None:
        if role is Role.QUERY:
            if self._has_query:
                raise semantic_error("a script can show the rows of only one query")
            self._has_query = True
        if role is Role.VARIABLE:
            self._assign(context)
        elif role is Role.FUNCTION:
            define_temporary_function(context, self._variables)
        elif self._compiles_only and role not in (Role.DDL, Role.CREATE_AS):
            check_statement(context)
        elif self._in_steps and context.statement.starts_with("CREATE", "TEMPORARY", "TABLE"):
            self._create_temporary_table(context)
        elif creates_parameterised_view(context.statement):
            create_parameterised_view(context)
        elif role is Role.QUERY:
            self._result = execute_statement(context)
        else:
            execute_statement(context)

    def _assign(self, context: Context) -> None:
        if name := declare_or_assign(context, self._variables):
            value = self._variables.values[name]
            # A scalar may be needed to compile what follows, as in LIMIT.
            if not (self._compiles_only and isinstance(value, TableValue)):
                self._variables.values[name] = _evaluated(context, value)

    def _check_writes(self, context: Context, role: Role, written: set[Name]) -> None:
        """Refuse what an atomic script cannot do with a table that it has already written.

        It cannot both INSERT INTO and OVERWRITE the table, nor read it. A read in FROM is refused as it
        compiles, so this finds the others: through a stream, a function or UPDATE.
        """
        read = self._catalog.looked_up - (written if role is Role.INSERT else set())
        if stale := read & context.footprint.unreadable:
            raise read_after_write(min(stale))
        context.footprint.unreadable.update(written)
        if role is not Role.CREATE_AS:
            self._check_kinds(written)
        modes = {"INTO", "OVERWRITE"}.intersection(outer_keys(context.statement.tokens))
        if role is Role.INSERT and len(modes) == 1:
            [mode] = modes
            for name in written:
                if self._insert_modes.setdefault(name, mode) != mode:
                    raise semantic_error(f"a script cannot both INSERT INTO and INSERT OVERWRITE {name}")

    def _check_kinds(self, written: set[Name]) -> None:
        for name in sorted(written):
            if isinstance(table := self._catalog.find(name), Table):
                self._written_kinds.setdefault(table.is_transactional, name)
        if len(self._written_kinds) > 1:
            raise semantic_error(
                f"a script cannot write both the transactional table {self._written_kinds[True]} and the "
                f"standard table {self._written_kinds[False]}; split it, or set {STEP_MODE}=true"
            )

    def _create_temporary_table(self, context: Context) -> None:
        """Create an ordinary table that is dropped before the commit, so that no other job ever sees it."""
        reader = TokenReader(context.statement)
        reader.expect("CREATE", "TEMPORARY", "TABLE")
        ahead = copy(reader)
        ahead.accept("IF", "NOT", "EXISTS")
        name = context.qualify(ahead.dotted_name("a table name"))
        existed = self._catalog.find(name)
        create_table(context, reader)
        if not existed:
            self._temporary.add(context.get(name, Table).id)

    def _drop_temporary_tables(self) -> None:
        if self._temporary:
            # By id, as a table may have been renamed, or dropped and made again as a lasting one.
            places = {(name.project, name.schema) for name in self._context.footprint.written}
            for table in [table for place in places for table in self._catalog.all(Table, *place)]:
                if table.id in self._temporary:
                    storage.drop(self._context, table)


def _evaluated(context: Context, value: TableValue | Value) -> TableValue | Value:
    """Compute a variable now, so that every use sees the same rows whatever is written in between."""
    if isinstance(value, TableValue):
        return value._replace(query=replace(value.query, sql=evaluated(context, value.query).sql))
    if value.is_literal:
        return value
    name, execute = f"variable_{context.new_alias()}", context.transaction.execute
    if value.type.name in _LITERAL_TYPES:
        return literal(execute(f"SELECT {value.sql}")[0][0], value.type)
    execute(f"SET VARIABLE {name} = (SELECT {value.sql})")
    return Value(f"CAST(getvariable('{name}') AS {value.type.duckdb})", value.type)
