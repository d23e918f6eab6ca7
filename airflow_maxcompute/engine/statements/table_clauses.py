"""Reading the parts of a table's definition, which CREATE TABLE and ALTER TABLE share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from airflow_maxcompute.engine.compiler.literals import declared_type
from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.conversions import convert_for_column
from airflow_maxcompute.engine.store.catalog import Clustering, TableColumn
from airflow_maxcompute.engine.types import DataType
from airflow_maxcompute.errors import parse_error, semantic_error
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind

T = TypeVar("T")

_AFTER_DEFAULT = (",", ")", "NOT", "COMMENT", "PRIMARY")
# The manual lists many more, but MaxCompute's grammar takes the others as names.
_RESERVED_WORDS = """
    AND CASE CAST CHAR COLUMN CROSS CURRENT DISTINCT ELSE END EXTENDED FROM HAVING IF JOIN NOT ON OR PRESERVE
    SELECT THEN VARCHAR WHEN WHERE
"""
_RESERVED = frozenset(_RESERVED_WORDS.split())


def read_list(reader: TokenReader, read_item: Callable[[], T]) -> list[T]:
    items = [read_item()]
    while reader.accept(","):
        items.append(read_item())
    return items


def read_bracketed(reader: TokenReader, read_item: Callable[[], T]) -> list[T]:
    reader.expect("(")
    items = read_list(reader, read_item)
    if not reader.accept(")"):
        raise reader.expected(", or )")
    return items


def read_column(context: Context, reader: TokenReader) -> TableColumn:
    """Read a column's definition. The caller gives it its id."""
    if (token := reader.current) and token.key in _RESERVED:
        raise parse_error(f"{token.text} is a reserved word; as a name, it needs backquotes", reader.location)
    column = TableColumn(0, reader.name("a column name"), read_type(context, reader))
    while True:
        if reader.accept("NOT", "NULL"):
            column = replace(column, nullable=False)
        elif reader.accept("PRIMARY", "KEY"):
            column = replace(column, is_key=True)
        elif reader.accept("COMMENT"):
            column = replace(column, comment=reader.comment())
        elif reader.accept("DEFAULT"):
            default = reader.until(_AFTER_DEFAULT, "a default value")
            value = Scope(context).value(dialect.parse_expression(default))
            convert_for_column(context, value, column.type, f"the default of {column.name}")
            column = replace(column, default=default.text)
        elif not reader.accept("NULL"):
            return column


def read_type(context: Context, reader: TokenReader) -> DataType:
    place = reader.location
    tokens = [reader.take((Kind.WORD,), "a type")]
    depth = 0
    while depth or reader.at("(") or reader.at("<"):
        tokens.append(reader.take(list(Kind), "the rest of the type"))
        depth += (tokens[-1].key in ("(", "<")) - (tokens[-1].key in (")", ">"))
    with context.at(place):
        return declared_type(context, dialect.parse_type(Statement(context.statement.source, tokens)))


def read_properties(reader: TokenReader) -> dict[str, str]:
    return {key.lower(): given.value for key, given in reader.properties().items()}


def read_lifecycle(reader: TokenReader) -> int:
    return _positive(reader, "LIFECYCLE", "days")


def read_clustering(reader: TokenReader, by_range: bool) -> Clustering:
    """Read what follows CLUSTERED BY."""
    columns = read_bracketed(reader, reader.name)
    order = read_bracketed(reader, lambda: _read_sort_key(reader)) if reader.accept("SORTED", "BY") else []
    if by_range and not reader.at("INTO"):
        return Clustering(by_range, columns, order, None)
    reader.expect("INTO")
    buckets = _positive(reader, "INTO", "buckets")
    reader.expect("BUCKETS")
    return Clustering(by_range, columns, order, buckets)


def _read_sort_key(reader: TokenReader) -> tuple[str, str]:
    return reader.name("a column name"), next(filter(reader.accept, ("ASC", "DESC")), "ASC")


def _positive(reader: TokenReader, clause: str, unit: str) -> int:
    place = reader.location
    number = reader.integer(f"a number of {unit}")
    if number < 1:
        raise semantic_error(f"{clause} takes a number of {unit} from 1 up", place)
    return number
