"""How a table, stream or view differs from its declaration."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import compress

from airflow_maxcompute.backend import Backend, Job, Result, Row, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.sql.flags import SCHEMA, WHEN_CHECK, without_script_mode
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.statements.streams import parse_create_stream
from airflow_maxcompute.sql.tokens import quote_name, quote_string
from airflow_maxcompute.tasks.model.declarations import Declaration
from airflow_maxcompute.tasks.model.masking import Secrets, masked_properties
from airflow_maxcompute.tasks.running.streams import stream_fields

Facts = dict[str, str]

# The properties on which a valid list of columns depends.
_SHAPING = ("transactional", "table.format.version")


class ScratchProject:
    """A project in memory in which tables can be tried out. It is opened at its first use."""

    def __init__(self) -> None:
        self._emulator: Emulator | None = None

    def describe(self, columns: str, hints: Mapping[str, str]) -> Sequence[Row]:
        """Make a table from the text that follows its name, and return the rows of its DESC EXTENDED."""
        self._emulator = self._emulator or Emulator()
        # This project has none of the real one's schemas.
        hints = {**without_script_mode(hints), SCHEMA: "default"}
        for sql in (
            "DROP TABLE IF EXISTS scratch",
            f"CREATE TABLE scratch {columns}",
            "DESC EXTENDED scratch",
        ):
            result = run_job(self._emulator, Job(sql, hints))
        return result.rows if result else []

    def close(self) -> None:
        if self._emulator:
            self._emulator.close()


def stored_definition(backend: Backend, declaration: Declaration) -> Result | None:
    """Return the project's own description of a declared object, or None if it has no such object."""
    name, hints = ".".join(map(quote_name, declaration.name)), declaration.step.job.hints
    if declaration.kind == "stream":
        try:
            return run_job(backend, Job(f"DESC STREAM {name}", hints))
        except ProgrammingError:
            return None  # If the stream exists after all, CREATE STREAM fails and changes nothing.
    exists = run_job(backend, Job(f"SELECT table_exists({quote_string('.'.join(declaration.name))})", hints))
    return run_job(backend, Job(f"SHOW CREATE TABLE {name}", hints)) if exists and exists.rows[0][0] else None


def differences(declaration: Declaration, stored: Result, scratch: ScratchProject) -> list[str]:
    job = declaration.step.job
    if declaration.kind == "stream":
        declared, actual = _declared_stream(job.sql), _stored_stream(stored)
    else:
        declared, actual = (_facts(ddl, job.hints, scratch) for ddl in (job.sql, stored.rows[0][0]))
    # MaxCompute adds properties of its own, so only those in the file count.
    subjects = [*declared, *(subject for subject in actual if subject.startswith("column "))]
    in_file, in_project = masked_properties(declared), masked_properties(actual)
    return [
        f"{subject}: {in_file.get(subject, 'none')} in the file, "
        f"{in_project.get(subject, 'none')} in the project"
        for subject in dict.fromkeys(subjects)
        if declared.get(subject) != actual.get(subject)
    ]


def secrets_of_object(declaration: Declaration, stored: Result | None) -> Secrets:
    """Find the secrets in the file's definition of an object, and in the project's."""
    definitions = [Job(str(row[0])) for row in stored.rows] if stored else []
    return Secrets.of([declaration.step.job, *definitions]).including(declaration.secrets.values)


def unreadable_stream(
    backend: Backend, declaration: Declaration, created: Collection[tuple[str, ...]]
) -> list[str]:
    """Return what is wrong with a stream that has outlived its table, and what to do; or nothing.

    :param created: The tables that were missing a moment ago.
    """
    table = parse_create_stream(split(declaration.step.job.sql)[0]).table
    if table in created:
        cause = f"It is older than the table {'.'.join(table)}, so it gets none of its rows."
    elif error := probe_streams(backend, [declaration], declaration.step.job.hints):
        cause = error.message
    else:
        return []
    return [
        cause,
        f"To give its consumer every row of the present {'.'.join(table)}, run this with `sql`. "
        "A later version leaves out the rows that were loaded again:",
        f"  ALTER STREAM {'.'.join(declaration.name)} ON TABLE {'.'.join(table)} VERSION AS OF 1;",
    ]


def probe_streams(
    backend: Backend, streams: Sequence[Declaration], hints: Mapping[str, str]
) -> ProgrammingError | None:
    """Return the error if one of the streams cannot be read. This consumes nothing."""
    calls = ", ".join(f"stream_has_data({quote_string('.'.join(each.name))})" for each in streams)
    try:
        run_job(backend, Job(f"SELECT {calls}", {**hints, WHEN_CHECK: "true"}))
    except ProgrammingError as error:
        return error
    return None


def _reader_at(ddl: str, *keywords: str) -> TokenReader:
    reader = TokenReader(split(ddl)[0])
    reader.until(keywords, "a definition")
    return reader


def _properties(ddl: str, keyword: str) -> Facts:
    reader = _reader_at(ddl, keyword)
    properties = reader.properties() if reader.accept(keyword) else {}
    return {key.lower(): given.value.lower() for key, given in properties.items()}


def _facts(ddl: str, hints: Mapping[str, str], scratch: ScratchProject) -> Facts:
    reader = _reader_at(ddl, "TABLE", "VIEW")
    if reader.accept("VIEW"):
        is_materialized = split(ddl)[0].starts_with("CREATE", "MATERIALIZED")
        query = _reader_at(ddl, "AS").rest("a query")
        return {
            "kind": "materialized view" if is_materialized else "view",
            "query": " ".join(query.keys[1:]),
        }
    reader.expect("TABLE")
    reader.accept("IF", "NOT", "EXISTS")
    reader.dotted_name()
    facts = {
        "kind": "table",
        **_columns(_without_notes(reader), hints, scratch),
        **_properties(ddl, "TBLPROPERTIES"),
    }
    if (reader := _reader_at(ddl, "LIFECYCLE")).accept("LIFECYCLE") and reader.current:
        facts["lifecycle"] = reader.current.text
    return facts


def _without_notes(reader: TokenReader) -> str:
    """Return the rest of a CREATE TABLE, less the properties that only the service may know."""
    definition = reader.until(["TBLPROPERTIES"], "columns").text
    given = reader.properties() if reader.accept("TBLPROPERTIES") else {}
    kept = [f"{quote_string(k)}={quote_string(v.value)}" for k, v in given.items() if k.lower() in _SHAPING]
    return f"{definition} TBLPROPERTIES ({', '.join(kept)})" if kept else definition


def _columns(definition: str, hints: Mapping[str, str], scratch: ScratchProject) -> Facts:
    """Describe a table's columns by creating it in the scratch project, since DESC spells them uniformly."""
    rows, columns = scratch.describe(definition, hints), {}
    for number, (name, data_type, nullable, _, is_key, is_partition, *_) in enumerate(rows, 1):
        traits = compress(
            ("NOT NULL", "PRIMARY KEY", "(partition)"), (nullable is False, is_key, is_partition)
        )
        columns[f"column {number}"] = " ".join([name, data_type, *traits])
    return columns


def _declared_stream(ddl: str) -> Facts:
    return {"table": parse_create_stream(split(ddl)[0]).table[-1], **_properties(ddl, "STRMPROPERTIES")}


def _stored_stream(description: Result) -> Facts:
    fields = stream_fields(description)
    if not (fields.get("reftablename") and fields.get("readmode")):
        raise ProgrammingError("the project describes streams in an unknown layout; compare with DESC STREAM")
    return {"table": fields["reftablename"], "read_mode": fields["readmode"]}
