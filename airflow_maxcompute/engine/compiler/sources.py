"""The items of FROM: tables, views, streams, subqueries and VALUES."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from sqlglot import exp

from airflow_maxcompute.engine.compiler.calls import table_call
from airflow_maxcompute.engine.compiler.joins import join_all
from airflow_maxcompute.engine.compiler.partition_filters import check_partition_filter
from airflow_maxcompute.engine.compiler.provided import provided_table
from airflow_maxcompute.engine.compiler.pruning import allowing_full_scans, scan_of
from airflow_maxcompute.engine.compiler.queries import renamed
from airflow_maxcompute.engine.compiler.scope import (
    SOURCES,
    Relation,
    Scope,
    allow_only,
    relation_of,
    unsupported,
)
from airflow_maxcompute.engine.compiler.time_travel import past_rows
from airflow_maxcompute.engine.compiler.unnest import elements, is_unnest, named_elements
from airflow_maxcompute.engine.compiler.value_rows import values_query
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics import zones
from airflow_maxcompute.engine.semantics.conversions import convert_for_column
from airflow_maxcompute.engine.semantics.faults import within_cell_limit
from airflow_maxcompute.engine.store.catalog import MaterializedView, Name, Stream, Table, View
from airflow_maxcompute.engine.tables import storage
from airflow_maxcompute.engine.tables.freshness import AUTO_SUBSTITUTE, check_not_overdue
from airflow_maxcompute.engine.tables.partitions import Partitions, with_keys_as_read
from airflow_maxcompute.engine.tables.versions import Versions
from airflow_maxcompute.engine.values import Output, Query, comma_separated
from airflow_maxcompute.errors import Error, semantic_error
from airflow_maxcompute.sql.flags import SCHEMA, USES_SCHEMAS
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.split import Statement, split


@SOURCES.handles(exp.Table, "this", "db", "catalog", "alias", "joins", "version")
def _table(scope: Scope, node: exp.Table) -> Relation:
    if is_unnest(node):
        allow_only(node, "this", "alias", "joins")
        relation = named_elements(scope, elements(scope.enter([]), node), node)
        return join_all(scope, relation, node.args.get("joins") or [])
    if query := _unstored(scope, node):
        if node.args.get("version"):
            raise semantic_error("only a Delta table has versions to read")
        return _aliased(scope, query, node)
    name = scope.context.qualify(name_parts(node))
    found = scope.context.catalog.find(name)
    hidden: list[str] = []
    if isinstance(found, Table):
        hidden = [column.name for column in found.generated_columns]
        check_partition_filter(scope, found, node)
    return _aliased(scope, _rows_of(scope, name, node.args.get("version")), node, hidden)


def _rows_of(scope: Scope, name: Name, version: exp.Version | None) -> Query:
    context = scope.context
    found = None if version else context.catalog.find(name)
    if isinstance(found, View):
        return _read_view(context, found)
    if isinstance(found, Stream):
        return _consumed(context, found)
    table = context.get(name, Table)
    query = past_rows(scope, table, version) if version else storage.current_rows(table)
    if isinstance(table, MaterializedView):
        query = _read_materialized(context, table, query)
    # A filter on the column that a key is generated from prunes too.
    source = table.auto_partitioning and table.auto_partitioning.column
    keys = [
        index for index, column in enumerate(table.columns) if column.is_partition or column.name == source
    ]
    return scan_of(as_read(context, table, query), str(table.name), keys)


def _consumed(context: Context, stream: Stream) -> Query:
    """Read a stream in a fragment of SQL that a later job can write anew, with its own offset and version."""
    table, name = context.table_of(stream), stream.name
    # The comment tells apart two streams that are at the same place in one table.
    comment = f" /* {str(name).encode().hex()} */"

    def fragment(later: Context) -> str:
        found = later.get(name, Stream)
        return _stored_changes(later, found, readable_version(later, found)).sql + comment

    with context.transaction.recording():
        until = context.streams_read[name] = readable_version(context, stream)
        stored = _stored_changes(context, stream, until)
    context.transaction.basis.fragments[stored.sql + comment] = fragment
    return as_read(context, table, replace(stored, sql=stored.sql + comment))


def _read_materialized(context: Context, view: MaterializedView, stored: Query) -> Query:
    check_not_overdue(context, view)
    if not (view.partition_keys and view.has(AUTO_SUBSTITUTE)):
        return stored
    built = Partitions(context, view).those_in(storage.partitions(view))
    return replace(stored, sql=f"{stored.sql} UNION ALL FROM {as_stored(context, view)} WHERE NOT {built}")


def as_stored(context: Context, view: MaterializedView) -> str:
    """Return an item for FROM with the rows that the view's query gives now, in their stored form."""
    query = defining_query(allowing_full_scans(context), view)
    source, values = query.aliased(context.new_alias())
    pairs = zip(view.positions, view.columns, strict=True)
    row = [convert_for_column(context, values[n], c.type, f"the column {c.name}") for n, c in pairs]
    rows = Query(f"SELECT {comma_separated(row)} FROM {source}", storage.outputs_of(view.columns))
    sql = within_cell_limit(context, zones.written_to(context, rows, view.timezone)).sql
    return f"({sql}) AS fresh({storage.stored_names(view.columns)})"


def _unstored(scope: Scope, node: exp.Table) -> Query | None:
    """Return the rows of an item that is not in the catalog."""
    if provided := provided_table(scope, node):
        return provided
    if isinstance(node.this, exp.Anonymous) and not node.db:
        return table_call(scope.enter([]), node.this)
    parts = name_parts(node)
    if len(parts) == 1 and (common := scope.common_tables.get(parts[0])):
        scope.context.streams_read.update(common.streams_read)
        return common.query
    return None


@SOURCES.handles(exp.Subquery, "this", "alias", "joins")
def _subquery(scope: Scope, node: exp.Subquery) -> Relation:
    if isinstance(node.this, exp.Table) or node.this.alias:
        if node.alias:
            raise unsupported(node)
        inner = scope.source(node.this)
        sql = f"({inner.sql})" if node.this.args.get("joins") else inner.sql
        return join_all(scope, Relation(sql, inner.fields), node.args.get("joins") or [])
    return _aliased(scope, scope.subquery(node.this), node)


@SOURCES.handles(exp.Values, "expressions", "alias", "joins")
def _values(scope: Scope, node: exp.Values) -> Relation:
    return _aliased(scope, values_query(scope, node), node)


def _aliased(scope: Scope, query: Query, node: exp.Expr, hidden: Collection[str] = ()) -> Relation:
    """Name an item of FROM, and join it to those that follow. `*` passes over the columns in `hidden`."""
    name = node.alias or (node.this.name.removeprefix("@") if isinstance(node, exp.Table) else "")
    relation = relation_of(scope.context, renamed(query, node), name.lower() or None)
    if hidden:
        fields = [field._replace(is_starred=field.name not in hidden) for field in relation.fields]
        relation = relation._replace(fields=fields)
    return join_all(scope, relation, node.args.get("joins") or [])


def name_parts(node: exp.Expr) -> list[str]:
    if not isinstance(node, exp.Table) or not all(isinstance(part, exp.Identifier) for part in node.parts):
        raise unsupported(node)
    return [part.name.lower() for part in node.parts]


def readable_version(context: Context, stream: Stream) -> int:
    """Return the version of its table up to which a stream can be read now."""
    table = context.table_of(stream)
    context.catalog.pin(stream.name)
    context.catalog.pin(table.name)
    return (
        max(Versions(context, table).built(), stream.offset) if stream.read_mode == "cdc" else table.version
    )


def read_stream(context: Context, stream: Stream, until: int) -> Query:
    return as_read(context, context.table_of(stream), _stored_changes(context, stream, until))


def _stored_changes(context: Context, stream: Stream, until: int) -> Query:
    read = storage.changes if stream.read_mode == "cdc" else storage.rows_written
    return read(context.table_of(stream), stream.offset, until)


def as_read(context: Context, table: Table, stored: Query) -> Query:
    """Return a table's stored rows as a statement sees them under its flags."""
    return with_keys_as_read(context, table, zones.read_from(context, stored, table.timezone))


def compile_view(context: Context, name: Name, text: Statement) -> Query:
    if name in context.open_views:
        raise semantic_error(f"the view {name} cannot read itself")
    # The names in a view's text mean what they do where the view is.
    inner = replace(
        context,
        flags={**context.flags, SCHEMA: name.schema},
        statement=text,
        open_views=(*context.open_views, name),
    )
    return Scope(inner).subquery(dialect.parse(text))


def _read_view(context: Context, view: View) -> Query:
    query = defining_query(context, view)
    columns = zip(view.columns, query.outputs, strict=True)
    return replace(query, outputs=[Output(column.name, output.type) for column, output in columns])


def defining_query(context: Context, view: View | MaterializedView) -> Query:
    context = replace(context, flags={**context.flags, USES_SCHEMAS: str(view.uses_schemas).lower()})
    try:
        query = compile_view(context, view.name, split(view.query)[0])
    except Error as error:
        # A place in the view's text would be taken for one in the user's statement.
        raise type(error)(f"{error.message} (in the view {view.name})", code=error.code) from error
    return _as_created(context, view, query)


def _as_created(context: Context, view: View | MaterializedView, query: Query) -> Query:
    """Keep to the columns that a view's `*` stood for when the view was made."""
    names = [output.name for output in query.outputs]
    if names == list(view.selected):
        return query
    if any(names.count(name) != 1 for name in view.selected):
        raise semantic_error(f"the tables under the view {view.name} have changed; create the view again")
    source, columns = query.aliased(context.new_alias())
    positions = [names.index(name) for name in view.selected]
    sql = f"SELECT {comma_separated([columns[index] for index in positions])} FROM {source}"
    scans = frozenset(
        scan._replace(columns=frozenset(new for new, old in enumerate(positions) if old in scan.columns))
        for scan in query.scans
    )
    return Query(sql, [query.outputs[index] for index in positions], scans=scans)
