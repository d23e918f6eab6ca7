"""CREATE FUNCTION, DROP FUNCTION, and the ADD of their resources.

No code or resource is ever read. A call runs the function's stand-in, or is refused.
"""

from __future__ import annotations

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.statements.create_and_drop import check_name
from airflow_maxcompute.engine.statements.registry import statement
from airflow_maxcompute.engine.store.catalog import CatalogObject, Name, UserFunction
from airflow_maxcompute.errors import semantic_error
from airflow_maxcompute.sql.reader import TokenReader


@statement("CREATE FUNCTION", "CREATE OR REPLACE FUNCTION")
def _create_function(context: Context, reader: TokenReader) -> None:
    if_not_exists = reader.accept("IF", "NOT", "EXISTS")
    name, found = _claim(context, reader)
    reader.expect("AS")
    implementation = reader.string("a quoted class")
    reader.expect("USING")
    reader.string("a quoted list of resources")
    replaces = reader.accept("-", "F") or context.statement.starts_with("CREATE", "OR")
    reader.expect_end()
    if replaces or found is None or found.implementation is None:
        _save(context, name, implementation)
    elif not if_not_exists:
        raise semantic_error(f"the function {name} already exists; drop it first")


@statement("DROP FUNCTION")
def _drop_function(context: Context, reader: TokenReader) -> None:
    if_exists = reader.accept("IF", "EXISTS")
    name, found = _claim(context, reader)
    reader.expect_end()
    # A stand-in may be for a function that was registered in the console, and that no SQL creates.
    exists = found.implementation is not None if found else name.name.upper() in context.project.stand_ins
    if exists:
        _save(context, name, None)
    elif not if_exists:
        raise semantic_error(f"the function {name} does not exist")


@statement(*(f"ADD {kind}" for kind in ("ARCHIVE", "FILE", "JAR", "PY")))
def _add_file(context: Context, reader: TokenReader) -> None:
    reader.rest("a file's name")


@statement("ADD TABLE")
def _add_table(context: Context, reader: TokenReader) -> None:
    with context.at(reader.location):
        context.get(context.qualify(reader.dotted_name("a table name")), CatalogObject)


def _claim(context: Context, reader: TokenReader) -> tuple[Name, UserFunction | None]:
    with context.at(reader.location):
        name = context.qualify(reader.dotted_name("a function name"))
        check_name(name.name)
    context.transaction.claim(UserFunction.filed_under(name))
    found = context.catalog.find(UserFunction.filed_under(name))
    return name, found if isinstance(found, UserFunction) else None


def _save(context: Context, name: Name, implementation: str | None) -> None:
    place, now = UserFunction.filed_under(name), context.now
    context.catalog.save(UserFunction(name=place, created=now, modified=now, implementation=implementation))
