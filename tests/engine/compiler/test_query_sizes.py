"""Large queries: they run, with a sound plan, or are refused at once."""

import json
from pathlib import Path

import pytest

from airflow_maxcompute.engine.store.transaction import Transaction
from airflow_maxcompute.sql.split import split

pytestmark = pytest.mark.slow

TPCH_TABLES = Path(__file__).with_name("tpch_tables.sql")
TPCH_QUERIES = Path(__file__).parents[3] / "benchmarks" / "tpch.sql"


def operators(plan):
    for step in plan:
        yield step["name"].strip()
        yield from operators(step["children"])


def test_tpch_joins_by_hashing(request, monkeypatch):
    # Otherwise DuckDB would see that the tables are empty, and plan nothing.
    blind = "SET disabled_optimizers = 'statistics_propagation'"
    monkeypatch.setattr("airflow_maxcompute.engine.store.database._LOCK_DOWN", blind)
    db = request.getfixturevalue("db")
    statements = split(TPCH_TABLES.read_text() + TPCH_QUERIES.read_text())
    db.run("SET odps.sql.validate.orderby.limit=false")
    plans, batches = [], Transaction.batches

    def explain_too(transaction, sql, rows):
        plans.append(json.loads(transaction.execute(f"EXPLAIN (FORMAT JSON) {sql}")[0][1]))
        return batches(transaction, sql, rows)

    monkeypatch.setattr(Transaction, "batches", explain_too)
    for statement in statements:
        db.run(statement.text)
    assert len(plans) == 22
    loops = {"CROSS_PRODUCT", "NESTED_LOOP_JOIN", "BLOCKWISE_NL_JOIN"}
    looping = {number for number, plan in enumerate(plans, 1) if loops.intersection(operators(plan))}
    # In these, one side is the single row of an aggregate.
    assert looping <= {11, 17, 22}


def chain(separator, template, count):
    return separator.join(template.format(n) for n in range(count))


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT 1 FROM VALUES (7) t(a) WHERE {chain(' OR ', 'a = {}', 3000)}",
        f"SELECT 1 FROM VALUES (7) t(a) WHERE a IN ({chain(', ', '{}', 5000)})",
        f"SELECT 1 FROM VALUES (7) t(a) WHERE (a, 1) IN ({chain(', ', '({}, 1)', 1000)})",
        f"SELECT 1 FROM VALUES {chain(', ', '({})', 5000)} t(a) WHERE a = 7",
        f"SELECT CASE {chain(' ', 'WHEN a = {} THEN 1', 1000)} END FROM VALUES (7) t(a)",
        "SELECT * FROM (" * 30 + "SELECT 1" + ")" * 30,
    ],
    ids=lambda query: query[:45],
)
def test_long_chains_run(calc, query):
    assert calc.rows(query) == [(1,)]


@pytest.mark.parametrize(
    "query",
    [
        chain(" UNION ALL ", "SELECT {}", 3000),
        "SELECT 1" + " UNION SELECT 1 EXCEPT SELECT 2" * 1000,
        "SELECT * FROM (" * 1000 + "SELECT 1" + ")" * 1000,
        "SELECT " + "NOT " * 3000 + "true",
        "SELECT " + "decimal(" * 30 + "a" + ")" * 30,
        "SELECT 1 FROM " + chain(" JOIN ", "t{}", 40),
        "SELECT 1 FROM " + chain(", ", "(SELECT 1) t{}", 1000),
        f"SELECT 1 FROM VALUES (1) t(a) GROUP BY CUBE ({chain(', ', 'a + {}', 40)})",
        f"SELECT `(.*)*(.*)*(a|aa)+(.*)*\\1x` FROM (SELECT 1 AS {'a' * 100})",
    ],
    ids=lambda query: query[:45],
)
def test_the_rest_is_refused_with_a_place(calc, query):
    error = calc.error(query)
    assert error.location
    assert error.code != "ODPS-0010000"
