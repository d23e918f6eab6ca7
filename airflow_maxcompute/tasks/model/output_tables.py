"""Sends the rows of a task's query to its `output_table`."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_maxcompute.errors import semantic_error
from airflow_maxcompute.sql.analysis.lineage import tables_written
from airflow_maxcompute.sql.openers import SELECT_WORDS
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import quote_dotted, quote_string


def check_query_body(statements: Sequence[Statement]) -> None:
    for statement in statements:
        if tables_written([statement]):
            detail = "a task with an 'output_table' cannot write tables itself; keep only the query"
            raise semantic_error(detail, statement.location)
    if not statements or statements[-1].tokens[0].key not in {*SELECT_WORDS, "("}:
        detail = "a task with an 'output_table' must end with the SELECT whose rows go there"
        raise semantic_error(detail, statements[-1].location if statements else None)


def appending(query: Statement, table: str) -> str:
    """Return the query's whole source, with the query made an INSERT."""
    reader = TokenReader(query)
    # MaxCompute wants the INSERT after the common table expressions.
    more = reader.accept("WITH")
    while more:
        reader.until(("AS",), "a name")
        reader.expect("AS", "(")
        reader.until((")",), "a query")
        reader.expect(")")
        more = reader.accept(",")
    return _insert_before(
        (reader.current or query.tokens[0]).start, f"INSERT INTO TABLE {quote_dotted(table)} ", query
    )


def creating(query: Statement, table: str, comment: str) -> str:
    """Return the query's whole source, with the query made a CREATE TABLE … AS."""
    described = f" COMMENT {quote_string(comment)}" if comment else ""
    return _insert_before(query.tokens[0].start, f"CREATE TABLE {quote_dotted(table)}{described} AS ", query)


def _insert_before(offset: int, words: str, query: Statement) -> str:
    text = query.source.text
    return text[:offset] + words + text[offset:]
