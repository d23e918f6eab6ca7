"""The query of an assertion: what it may be, and how it is held to a few rows."""

from __future__ import annotations

from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.sql.analysis.lineage import is_query
from airflow_maxcompute.sql.brackets import outer_tokens
from airflow_maxcompute.sql.openers import QUERY_OPENERS
from airflow_maxcompute.sql.split import Statement, split

_SET_OPERATORS = frozenset(["UNION", "INTERSECT", "EXCEPT", "MINUS"])


def parse_assertion(key: str, text: str, location: Location | None) -> Statement:
    """Return a property's query. Errors get the property's place, since quoting shifts those inside it."""
    try:
        statements = split(text)
    except Error as error:
        raise semantic_error(f"'{key}' cannot be read as SQL: {error.detail}", location) from None
    if len(statements) != 1 or statements[0].tokens[0].key not in QUERY_OPENERS or not is_query(statements):
        detail = f"'{key}' must be one query that gives the bad rows, as SELECT id FROM t WHERE id < 0 does"
        raise semantic_error(detail, location)
    return statements[0]


def limited(query: Statement, rows: int) -> str:
    """Return a query that gives at most so many of another's rows.

    A subquery is the last resort, since it may not repeat a column's name. WITH stays outside it.
    """
    text, start, outer = query.text, query.tokens[0].start, outer_tokens(query.tokens)
    keys = [token.key for token in outer]
    if _SET_OPERATORS.isdisjoint(keys):
        if "LIMIT" not in keys:
            return f"{text} LIMIT {rows}"
        if keys[-2] == "LIMIT" and keys[-1].isdecimal():
            return f"{text[: outer[-1].start - start]}{min(rows, int(keys[-1]))}"
    # The common tables end at the first closing bracket that neither AS nor a comma follows.
    ends = (at for at in range(1, len(keys)) if keys[at - 1] == ")" and keys[at] not in ("AS", ","))
    main = outer[next(ends, 0)].start - start if keys[0] == "WITH" else 0
    return f"{text[:main]}SELECT * FROM ({text[main:]}) bad_rows LIMIT {rows}"
