"""Declaring variables and giving them values."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.compiler.variable_reads import table_variable, variable
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.conversions import convert
from airflow_maxcompute.engine.statements.table_clauses import read_type
from airflow_maxcompute.engine.types import DataType
from airflow_maxcompute.engine.values import Output, Query, Value, comma_separated
from airflow_maxcompute.engine.variables import Declared, TableType, TableValue, Variables
from airflow_maxcompute.errors import ProgrammingError, semantic_error
from airflow_maxcompute.sql.openers import QUERY_WORDS
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind


def declare_or_assign(context: Context, variables: Variables) -> str | None:
    """Compile `@v TYPE`, `@v := …` or both at once. Return the variable's name if it was assigned."""
    reader = TokenReader(context.statement)
    if context.statement.starts_with(context.statement.tokens[0].key, ":="):
        name = reader.take((Kind.VARIABLE,), "a variable").text.lower()
    else:
        name = read_declaration(context, reader, variables)
    if not reader.accept(":="):
        reader.expect_end()
        return None
    # CACHE ON changes only how MaxCompute keeps the rows, so it is ignored.
    reader.accept("CACHE", "ON")
    declared = variables.declared.get(name)
    node = _parse_value(reader.rest("a query or a value"), name, declared)
    bind(context, variables, name, compile_value(Scope(context), node, isinstance(declared, DataType)))
    return name


def read_declaration(context: Context, reader: TokenReader, variables: Variables) -> str:
    place = reader.location
    name = reader.take((Kind.VARIABLE,), "a variable such as @a").text.lower()
    if name in variables.declared or name in variables.values:
        raise semantic_error(f"the variable {name} is already defined", place)
    if reader.current is None or reader.current.kind is not Kind.WORD:
        raise reader.expected(":= or a type")
    is_table = reader.accept("TABLE")
    variables.declared[name] = _read_table_type(context, reader) if is_table else _read_type(context, reader)
    return name


def _read_type(context: Context, reader: TokenReader) -> DataType | None:
    return None if reader.accept("ANY") else read_type(context, reader)


def _read_table_type(context: Context, reader: TokenReader) -> TableType:
    columns: dict[str, DataType | None] = {}
    reader.expect("(")
    while not reader.accept("*"):
        place, name = reader.location, reader.name("a column name")
        if name in columns:
            raise semantic_error(f"the column {name} is repeated; give each column its own name", place)
        columns[name] = _read_type(context, reader)
        if reader.accept("COMMENT"):
            reader.comment()
        if not reader.accept(","):
            reader.expect(")")
            return TableType(list(columns.items()))
    rest = None if reader.at(")") else _read_type(context, reader)
    reader.expect(")")
    return TableType(list(columns.items()), is_open=True, rest=rest)


def _parse_value(text: Statement, name: str, declared: Declared) -> exp.Expr:
    if text.tokens[0].key in QUERY_WORDS:
        if isinstance(declared, DataType):
            raise _table_for_scalar(name, declared)
        return dialect.parse(text)
    try:
        return dialect.parse_expression(text)
    except ProgrammingError:
        if not text.starts_with("("):
            raise
        return dialect.parse(text)


def compile_value(scope: Scope, node: exp.Expr, wants_scalar: bool) -> TableValue | Value:
    """Compile a variable's value. A query in brackets is a table, unless a scalar is wanted."""
    context = replace(scope.context, streams_read={})
    scope = replace(scope, context=context)
    if isinstance(node, exp.Parameter) and isinstance(variable(context, node.name), TableValue):
        return TableValue(table_variable(context, node.name), context.streams_read)
    if isinstance(node, exp.Query | exp.Values | exp.DML) and not wants_scalar:
        return TableValue(scope.subquery(node), context.streams_read)
    return scope.value(node)


def bind(context: Context, variables: Variables, name: str, value: TableValue | Value) -> None:
    """Give a variable a value, converted to its declared type."""
    declared = variables.declared.get(name)
    if isinstance(declared, TableType):
        if not isinstance(value, TableValue):
            raise semantic_error(f"{name} is a table, so it takes a query, not a {value.type}")
        value = value._replace(query=_conformed(context, value.query, declared, name))
    elif declared:
        if isinstance(value, TableValue):
            raise _table_for_scalar(name, declared)
        value = convert(context, value, declared, f"the variable {name}")
    variables.values[name] = value


def _table_for_scalar(name: str, declared: DataType) -> Exception:
    return semantic_error(f"{name} is a {declared}, so a table cannot be assigned to it")


def _conformed(context: Context, query: Query, declared: TableType, name: str) -> Query:
    """Rename and convert a query's columns, by position."""
    wanted, given = len(declared.columns), len(query.outputs)
    if given < wanted or (given > wanted and not declared.is_open):
        raise semantic_error(f"{name} has {wanted} columns, but is given {given}")
    targets = [*declared.columns, *((output.name, declared.rest) for output in query.outputs[wanted:])]
    source, columns = query.aliased(context.new_alias())
    values = [
        convert(context, value, data_type or value.type, f"the column {column} of {name}")
        for (column, data_type), value in zip(targets, columns, strict=True)
    ]
    outputs = [Output(column, value.type) for (column, _), value in zip(targets, values, strict=True)]
    return replace(query, sql=f"SELECT {comma_separated(values)} FROM {source}", outputs=outputs)
