"""Functions that ask about tables and streams. They are answered while the statement compiles."""

from __future__ import annotations

from airflow_maxcompute.engine.compiler.sources import as_read, read_stream, readable_version
from airflow_maxcompute.engine.compiler.time_travel import version_at, version_range
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.functions.registry import Call, scalar, table
from airflow_maxcompute.engine.store.catalog import FIRST_VERSION, Commit, Name, Stream, Table, View
from airflow_maxcompute.engine.tables import storage
from airflow_maxcompute.engine.tables.partitions import Partitions
from airflow_maxcompute.engine.tables.versions import CDC, CDC_RETENTION, Versions
from airflow_maxcompute.engine.types import BIGINT, BOOLEAN, STRING, TIMESTAMP
from airflow_maxcompute.engine.values import Query, Value, literal
from airflow_maxcompute.errors import invalid_argument_count, semantic_error


@scalar("table_exists", "STRING")
def _table_exists(call: Call) -> Value:
    return literal(isinstance(call.context.catalog.find(_name(call)), Table | View), BOOLEAN)


@scalar("partition_exists", "STRING, STRING...")
def _partition_exists(call: Call) -> Value:
    partitions = Partitions(call.context, _table(call))
    values = [call.constant(index) for index in range(1, len(call.arguments))]
    if len(values) != len(partitions.keys):
        levels = ", ".join(key.name for key in partitions.keys)
        raise invalid_argument_count(
            f"{call.name} takes the table's name, and a value for each of ({levels})"
        )
    tests = (
        f"{storage.stored_name(key)}::VARCHAR = {literal(value, STRING).sql}"
        for key, value in zip(partitions.keys, values, strict=True)
    )
    return literal(bool(partitions.find(" AND ".join(tests))), BOOLEAN)


@scalar("max_pt", "const STRING")
def _max_pt(call: Call) -> Value:
    partitions = Partitions(call.context, _table(call))
    # From the rows rather than the list of partitions, because an empty partition does not count.
    top_level, rows = storage.stored_name(partitions.keys[0]), storage.current(partitions.table)
    [(greatest,)] = call.context.transaction.execute(f"SELECT max({top_level}::VARCHAR) FROM {rows}")
    if greatest is None:
        raise semantic_error(f"{partitions.table.name} has no partition that holds data")
    return literal(greatest, STRING)


@scalar("stream_has_data", "STRING")
def _stream_has_data(call: Call) -> Value:
    context = call.context
    stream = context.get(_name(call), Stream)
    until = readable_version(context, stream)
    return literal(until > stream.offset and _shows_rows(context, stream, until), BOOLEAN)


def _shows_rows(context: Context, stream: Stream, until: int) -> bool:
    """Tell whether a stream has rows up to the version `until`. A new version may have written none."""
    source = context.table_of(stream)
    if source.has_new_rows and until == source.version:
        return True
    # A job that has written may yet be rolled back, so it neither uses nor fills the shared cache.
    answers = {} if context.footprint.written else context.project.stream_answers
    state = (stream, source, until)
    known, has_rows = answers.get(stream.name, (None, False))
    if known != state:
        rows = read_stream(context, stream, until)
        has_rows = bool(context.transaction.execute(f"SELECT 1 FROM ({rows.sql}) LIMIT 1"))
        answers[stream.name] = state, has_rows
    return has_rows


@scalar("table_need_cdc_build", "STRING")
def _table_need_cdc_build(call: Call) -> Value:
    found = _table(call)
    return literal(found.is_delta and Versions(call.context, found).built() < found.version, BOOLEAN)


@scalar("get_latest_version", "STRING, BIGINT=1")
def _get_latest_version(call: Call) -> Value:
    return literal(_latest_commit(call).version, BIGINT)


@scalar("get_latest_timestamp", "STRING, BIGINT=1")
def _get_latest_timestamp(call: Call) -> Value:
    return literal(call.context.wall_clock(_latest_commit(call).time), TIMESTAMP)


def _latest_commit(call: Call) -> Commit:
    found, nth = _table(call), call.constant(1)
    versions, count = Versions(call.context, found), found.version - found.oldest_version + 1
    if nth is None or not 1 <= nth <= count:
        raise semantic_error(f"{found.name} has {count} versions, so count back from 1 to {count}")
    version = found.version - nth + 1
    return versions.commits(version, version)[0]


@table("table_changes", "STRING, ANY, ANY")
@table("table_changes", "STRING, ANY")
def _table_changes(call: Call) -> Query:
    found = _table(call)
    if not found.has(CDC):
        raise semantic_error(f"{call.name} needs a table that was created with '{CDC}'='true'")
    versions = Versions(call.context, found)
    unit, built = "VERSION" if call.arguments[1].type.is_integer else "TIMESTAMP", versions.built()
    if len(call.nodes) > 2:
        after, until = version_range(call.scope, versions, unit, call.nodes[1], call.nodes[2])
    else:
        after, until = max(version_at(call.scope, versions, unit, call.nodes[1]), FIRST_VERSION), built
    versions.check_retained(after, CDC_RETENTION)
    return as_read(call.context, found, storage.changes(found, after, min(until, built)))


def _table(call: Call) -> Table:
    return call.context.get(_name(call), Table)


def _name(call: Call) -> Name:
    written = call.constant(0)
    if not written:
        raise semantic_error(f"{call.name} needs a name")
    return call.context.qualify([part.strip("` ") for part in written.split(".")])
