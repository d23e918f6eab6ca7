"""EXPLAIN: compile a statement without running it, and list what it would return or write."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_maxcompute.backend import Result
from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.statements.printing import printed, type_text
from airflow_maxcompute.engine.statements.registry import statement
from airflow_maxcompute.engine.statements.writes import DML, WRITES
from airflow_maxcompute.engine.tables.storage import outputs_of
from airflow_maxcompute.engine.values import Output
from airflow_maxcompute.errors import not_emulated
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.reader import TokenReader


@statement("EXPLAIN")
def _explain(context: Context, reader: TokenReader) -> Result:
    if reader.accept("CREATE", "TABLE"):
        reader.until(["AS"], "a table name")
        while reader.accept("AS", "ALIORC") and not reader.at("AS"):
            reader.until(["AS"], "a clause")
        if not reader.accept("AS"):
            raise not_emulated("EXPLAIN of a statement that has no query")
    tree, scope = dialect.parse(reader.rest("a query or a DML statement")), Scope(context)
    if isinstance(tree, DML):
        steps = [
            _step(f"{write.operation} {write.table.name}", outputs_of(write.table.columns))
            for write in WRITES.compile(scope, tree)
        ]
    else:
        steps = [_step("SELECT", scope.query(tree).outputs)]
    return printed(context, steps)


@statement("EXPLAIN OUTPUT")
def _explain_output(context: Context, reader: TokenReader) -> Result:
    if isinstance(tree := dialect.parse(reader.rest("a query")), DML):
        raise not_emulated("EXPLAIN OUTPUT of a statement that writes")
    lines = (f"{name}\t{type_text(data_type)}" for name, data_type in Scope(context).query(tree).outputs)
    return printed(context, ["name\ttype", "-" * 12, *lines])


def _step(action: str, outputs: Sequence[Output]) -> str:
    return f"{action} ({', '.join(f'{name} {data_type}' for name, data_type in outputs)})"
