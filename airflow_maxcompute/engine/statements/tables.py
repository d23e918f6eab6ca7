"""CREATE TABLE, from a list of columns, from a query, or like another table."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial

from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.statements.auto_partitions import read_auto_partitioning
from airflow_maxcompute.engine.statements.create_and_drop import columns_for, is_new, ordinary_table
from airflow_maxcompute.engine.statements.registry import statement
from airflow_maxcompute.engine.statements.table_clauses import (
    read_bracketed,
    read_clustering,
    read_column,
    read_lifecycle,
    read_partition_key,
    read_primary_key,
    read_properties,
)
from airflow_maxcompute.engine.statements.table_rules import check_new_columns, check_table
from airflow_maxcompute.engine.statements.writes import Operation, Write, evaluated
from airflow_maxcompute.engine.store.catalog import (
    FORMAT_VERSION,
    AutoPartitioning,
    Clustering,
    MaterializedView,
    Name,
    Table,
    TableColumn,
    View,
)
from airflow_maxcompute.engine.tables import storage
from airflow_maxcompute.engine.tables.versions import Versions
from airflow_maxcompute.engine.values import Query
from airflow_maxcompute.errors import not_emulated, parse_error, semantic_error
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind

_NOT_EMULATED = {
    **dict.fromkeys(("ROW", "LOCATION", "WITH", "USING"), "external tables"),
    **dict.fromkeys(("INTO", "HUBLIFECYCLE"), "tables with SHARDS"),
    "CHANGELOGS": "CHANGELOGS",
    "CLONE": "CREATE TABLE … CLONE; use CLONE TABLE",
    "SKEWED": "SKEWED BY",
}
_OTHER_CONSTRAINTS = (("PRIMARY", "KEY"), ("FOREIGN", "KEY"), ("UNIQUE", "("), ("CHECK", "("))


@dataclass
class Definition:
    """A CREATE TABLE, as far as it has been read."""

    context: Context
    columns: list[TableColumn] = field(default_factory=list)
    partition_keys: list[TableColumn] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    comment: str = ""
    properties: dict[str, str] = field(default_factory=dict)
    lifecycle: int | None = None
    clustering: Clustering | None = None
    auto_partitioning: AutoPartitioning | None = None
    query: Statement | None = None

    def read_element(self, reader: TokenReader) -> None:
        place = reader.location
        if self.columns and _at_primary_key(reader):
            key = read_primary_key(reader)
        elif any(reader.at(*words) for words in _OTHER_CONSTRAINTS):
            raise parse_error("the only constraint is one PRIMARY KEY, after the columns", place)
        else:
            column = read_column(self.context, reader)
            self.columns.append(column)
            key = [column.name] if column.is_key else []
        if key and self.key:
            detail = "a table has one primary key; for several columns write PRIMARY KEY (a, b)"
            raise semantic_error(detail, place)
        self.key += key

    def read_like(self, reader: TokenReader) -> None:
        with self.context.at(reader.location):
            name = self.context.qualify(reader.dotted_name("a table name"))
            found = self.context.catalog.find(name)
            if isinstance(found, MaterializedView):
                raise not_emulated("CREATE TABLE LIKE a materialized view")
            self.copy(found if isinstance(found, View) else self.context.get(name, Table))

    def copy(self, model: Table | View) -> None:
        """Take over everything but the data and the lifecycle."""
        self.columns, self.comment = list(model.columns), model.comment
        if isinstance(model, Table):
            self.properties, self.clustering = dict(model.properties), model.clustering
            self.auto_partitioning = model.auto_partitioning

    def read_comment(self, reader: TokenReader) -> None:
        self.comment = reader.comment()

    def read_partition_keys(self, reader: TokenReader) -> None:
        self.partition_keys = read_bracketed(reader, lambda: read_partition_key(self.context, reader))

    def read_auto_partitioning(self, reader: TokenReader) -> None:
        if self.partition_keys:
            raise parse_error("a table takes PARTITIONED BY or AUTO PARTITIONED BY, not both")
        self.auto_partitioning, key = read_auto_partitioning(reader, {column.name for column in self.columns})
        self.partition_keys = [key]

    def read_clustering(self, reader: TokenReader, by_range: bool) -> None:
        self.clustering = read_clustering(reader, by_range)

    def read_properties(self, reader: TokenReader) -> None:
        self.properties |= (given := read_properties(self.context, reader))
        self.comment = given.get("comment", self.comment)
        self.lifecycle = int(given["lifecycle"]) if "lifecycle" in given else None

    def read_lifecycle(self, reader: TokenReader) -> None:
        self.lifecycle = read_lifecycle(reader)

    def read_storage(self, reader: TokenReader) -> None:
        if not (reader.accept("AS", "ALIORC") or reader.accept("AS", "CFILE")):
            raise not_emulated("external tables, or storage other than STORED AS ALIORC", reader.location)

    def read_query(self, reader: TokenReader) -> None:
        self.query = reader.rest("a query")

    def compile_query(self) -> Query | None:
        return Scope(self.context).query(dialect.parse(self.query)) if self.query else None

    def create(self, name: Name, query: Query | None = None) -> Table:
        """Create the table: empty, or with the columns and rows of a query."""
        if query:
            self.columns = list(columns_for(query.outputs))
        context, columns = self.context, [*self.columns, *self.partition_keys]
        if missing := set(self.key) - {column.name for column in columns}:
            raise semantic_error(f"the primary key needs {min(missing)} to be a column")
        table = Table(
            name=name,
            created=context.now,
            modified=context.now,
            comment=self.comment,
            columns=tuple(
                replace(column, id=index, is_key=column.is_key or column.name in self.key)
                for index, column in enumerate(columns)
            ),
            properties=self.properties,
            lifecycle=self.lifecycle,
            clustering=self.clustering,
            auto_partitioning=self.auto_partitioning,
            timezone=context.project.timezone,
        )
        if not (table.has("transactional") or table.properties.get(FORMAT_VERSION) == "2"):
            # PyODPS's tests create a plain table with a key. Only a Delta table enforces one.
            table = replace(table, columns=tuple(replace(column, is_key=False) for column in table.columns))
        check_table(table)
        check_new_columns(table, columns)
        if table.is_delta:
            table = Versions(context, table).record("CREATE")
        storage.create(context, table)
        if query:
            Write(Operation.INSERT, table, query).run(context)
        return table


_CLAUSES: dict[tuple[str, ...], Callable[[Definition, TokenReader], None]] = {
    ("COMMENT",): Definition.read_comment,
    ("PARTITIONED", "BY"): Definition.read_partition_keys,
    ("AUTO", "PARTITIONED", "BY"): Definition.read_auto_partitioning,
    ("CLUSTERED", "BY"): partial(Definition.read_clustering, by_range=False),
    ("RANGE", "CLUSTERED", "BY"): partial(Definition.read_clustering, by_range=True),
    ("STORED",): Definition.read_storage,
    ("TBLPROPERTIES",): Definition.read_properties,
    ("LIFECYCLE",): Definition.read_lifecycle,
    ("AS",): Definition.read_query,
}
"""In the order in which they must be written."""


@statement("CREATE OR REPLACE TABLE")
def _replace_table(context: Context, reader: TokenReader) -> None:
    if reader.at("IF", "NOT", "EXISTS"):
        raise semantic_error("OR REPLACE cannot be used with IF NOT EXISTS", reader.location)
    name = context.claim(reader.dotted_name("a table name"))
    definition = _read_definition(context, reader)
    query = definition.compile_query()
    if not is_new(context, name, if_not_exists=True):
        # The query may read the table that it replaces.
        query = query and evaluated(context, query)
        storage.drop(context, ordinary_table(context, name))
    definition.create(name, query)


@statement("CREATE TABLE")
def create_table(context: Context, reader: TokenReader) -> None:
    if_not_exists = reader.accept("IF", "NOT", "EXISTS")
    name = context.claim(reader.dotted_name("a table name"))
    definition = _read_definition(context, reader)
    is_wanted = is_new(context, name, if_not_exists)
    # MaxCompute checks the query even when it will not run.
    query = definition.compile_query()
    if is_wanted:
        definition.create(name, query)


def _at_primary_key(reader: TokenReader) -> bool:
    """Tell a constraint from a column that is named `primary` or `constraint`."""
    ahead = copy(reader)
    if ahead.accept("CONSTRAINT"):
        ahead.take(list(Kind), "a name or a type")
    return ahead.at("PRIMARY", "KEY", "(") or ahead.at("PRIMARY", "(")


def _read_definition(context: Context, reader: TokenReader) -> Definition:
    definition, unread = Definition(context), dict(_CLAUSES)
    if reader.accept("LIKE"):
        definition.read_like(reader)
        unread = {words: unread[words] for words in (("STORED",), ("TBLPROPERTIES",), ("LIFECYCLE",))}
    elif reader.at("("):
        read_bracketed(reader, lambda: definition.read_element(reader))
    latest: tuple[str, ...] = ()
    for words, read in unread.items():
        if reader.accept(*words):
            read(definition, reader)
            latest = words
    if late := next((words for words in unread if words != latest and reader.at(*words)), None):
        raise parse_error(f"{' '.join(late)} must come before {' '.join(latest)}", reader.location)
    if (token := reader.current) and token.key in _NOT_EMULATED:
        raise not_emulated(_NOT_EMULATED[token.key], reader.location)
    reader.expect_end()
    if definition.query and (definition.columns or definition.partition_keys):
        raise not_emulated("a column list or PARTITIONED BY in CREATE TABLE … AS")
    if not definition.columns and not definition.query:
        raise reader.expected("a column list, LIKE and a table, or AS and a query")
    return definition
