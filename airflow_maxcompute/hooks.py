"""The hook: an Airflow connection becomes a MaxCompute project."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.providers.common.sql.hooks.lineage import send_sql_hook_lineage
from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.sdk import conf
from airflow.sdk.exceptions import AirflowNotFoundException

from airflow_maxcompute.backend import Job, NotSentError, Row
from airflow_maxcompute.dbapi import Connection, Cursor
from airflow_maxcompute.errors import START, Error, InterfaceError
from airflow_maxcompute.home import project_in
from airflow_maxcompute.provider_info import CONNECTION_TYPE, DEFAULT_CONN_ID
from airflow_maxcompute.sql.flags import SCHEMA, TIMEZONE, USES_SCHEMAS
from airflow_maxcompute.sql.inserts import insert_statements
from airflow_maxcompute.sql.jobs import as_hints
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.model.masking import Secrets
from airflow_maxcompute.tasks.running.when import condition_step, evaluate_condition
from airflow_maxcompute.wire.address import Address, find_server

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from airflow_maxcompute.remote.backend import RemoteBackend

LOCAL_HOST = "local"


def _local_home() -> Path:
    return Path(conf.get_mandatory_value("maxcompute", "home")).expanduser()


class MaxComputeHook(DbApiHook):
    """Runs SQL on a MaxCompute project, or on the emulator through the connection ``odps://local``.

    :param conn_id: An ``odps`` connection, or a ``maxcompute`` connection of the Alibaba provider.
    :param hints: Flags for every statement. They win over the connection's.
    :param schema: The project, in place of the connection's. The SQL operators set it from ``database``.
    """

    conn_name_attr = "conn_id"
    default_conn_name = DEFAULT_CONN_ID
    conn_type = CONNECTION_TYPE
    hook_name = "MaxCompute (ODPS)"

    def __init__(
        self,
        conn_id: str = DEFAULT_CONN_ID,
        *,
        hints: Mapping[str, object] | None = None,
        schema: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(conn_id, schema=schema, **kwargs)
        self.schema = schema
        self._hints = as_hints(hints)

    @cached_property
    def _extras(self) -> dict[str, Any]:
        try:
            return {key: value for key, value in self.connection_extra.items() if value}
        except AirflowNotFoundException as error:
            conn_id = self.get_conn_id()
            raise InterfaceError(
                f"Airflow has no connection {conn_id}. Add one of type {CONNECTION_TYPE}; for the emulator: "
                f"`airflow connections add {conn_id} --conn-uri {CONNECTION_TYPE}://{LOCAL_HOST}`"
            ) from error

    @property
    def hints(self) -> dict[str, str]:
        """The flags that apply where the SQL sets none."""
        defaults = self._extras.get("hints", {})
        if not isinstance(defaults, Mapping):
            raise InterfaceError(
                f'the hints of connection {self.get_conn_id()} must be like {{"flag": "value"}}'
            )
        zone = {TIMEZONE: self._extras["timezone"]} if "timezone" in self._extras else {}
        # The backend adds these flags to each job anyway. They are repeated here so that this package
        # resolves table names as the project will.
        schema = self._extras.get("default_schema")
        naming = {USES_SCHEMAS: "true", SCHEMA: schema} if schema else {}
        return as_hints({**zone, **naming, **defaults, **self._hints})

    @property
    def address(self) -> Address:
        extras, connection = self._extras, self.connection
        if connection.host == LOCAL_HOST:
            return self._local_address()
        # The Alibaba provider keeps everything in the extras, under these names.
        endpoint = connection.host or extras.get("endpoint", "")
        if endpoint and "://" not in endpoint:
            endpoint = f"https://{endpoint}{f':{connection.port}' if connection.port else ''}"
            endpoint += "" if endpoint.endswith("/api") else "/api"
        try:
            return Address(
                endpoint=endpoint,
                project=self.project,
                access_id=connection.login or extras.get("access_key_id", ""),
                secret=connection.password or extras.get("access_key_secret", ""),
                sts_token=extras.get("sts_token"),
                region=extras.get("region"),
                tunnel_endpoint=extras.get("tunnel_endpoint"),
                quota_name=extras.get("quota_name"),
                schema=extras.get("default_schema"),
                credentials=extras.get("credentials"),
            )
        except InterfaceError as error:
            raise InterfaceError(f"connection {self.get_conn_id()}: {error}") from None

    @property
    def project(self) -> str:
        """The project's name. No server is asked, so it is also known while the emulator is down."""
        extras, connection = self._extras, self.connection
        default = project_in(_local_home()) if connection.host == LOCAL_HOST else ""
        return str(self.schema or connection.schema or extras.get("project", default))

    def _local_address(self) -> Address:
        home = _local_home()
        address = find_server(home)
        if address is None:
            raise NotSentError(
                f"connection {self.get_conn_id()} names the emulator, but none serves {home}; "
                f"start it with `airflow-maxcompute serve --home {home}`"
            )
        return replace(address, project=self.project)

    @cached_property
    def backend(self) -> RemoteBackend:
        """The project. Its ``odps`` attribute is the PyODPS entry, for what this hook does not cover."""
        # Imported late, so that parsing a DAG does not load PyODPS.
        from airflow_maxcompute.remote.backend import RemoteBackend

        return RemoteBackend(self.address, reread=self._reread_address)

    def fail_fast_backend(self) -> RemoteBackend:
        """Return a backend that retries for only two seconds, so that an outage is reported quickly."""
        from airflow_maxcompute.remote.backend import RemoteBackend

        return RemoteBackend(self.address, patience=2, reread=self._reread_address)

    def _reread_address(self) -> Address:
        """Read the connection again, for renewed keys.

        That takes a new hook, as each caches its connection.
        """
        return MaxComputeHook(self.get_conn_id(), schema=self.schema).address

    def get_conn(self) -> Connection:
        """Return a PEP 249 connection to the project, with this hook's hints."""
        return Connection(self.backend, self.hints)

    def is_true(self, condition: str) -> bool:
        """Evaluate a Boolean expression on the project. NULL counts as false.

        :param condition: Such as ``table_exists('sales')``.
        """
        return evaluate_condition(self.backend, condition_step(condition, START, self.hints))

    @staticmethod
    def split_sql_string(sql: str, strip_semicolon: bool = False) -> list[str]:
        """Split as MaxCompute does. A SET gives no result, so it stays with the statement after it."""
        parts, settings = [], ""
        for statement in split(sql):
            if statement.starts_with("SET"):
                settings += f"{statement.text};\n"
            else:
                parts.append(settings + statement.text + ("" if strip_semicolon else ";"))
                settings = ""
        return parts

    def insert_rows(
        self,
        table: str,
        rows: Iterable[Sequence[Any]],
        target_fields: Sequence[str] | None = None,
        commit_every: int = 1000,
        replace: bool = False,
        *,
        partition: Mapping[str, object] | None = None,
        **kwargs: Any,
    ) -> None:
        """Insert rows as typed literals, in one job for every ``commit_every`` rows (0: as many as fit).

        :param table: The table to insert into.
        :param rows: The values of each row.
        :param target_fields: The columns that the values are for. Without it, all of them in order.
        :param commit_every: The most rows in one job.
        :param replace: Changes nothing: INSERT INTO already replaces the rows of a table with a primary key.
        :param partition: The partition to write, such as ``{"ds": "20260101"}``.
        """
        with closing(self.get_conn()) as connection:
            for statement in insert_statements(table, rows, target_fields, partition, commit_every):
                connection.cursor().execute(statement)

    def _run_command(self, cur: Cursor, sql_statement: str, parameters: Any) -> None:
        """Run a statement, hiding its secrets from the log, from OpenLineage and in errors.

        Airflow's own method logs the statement as it is, and hands it to OpenLineage.
        """
        named = parameters if isinstance(parameters, Mapping) else dict(enumerate(parameters or ()))
        secrets = Secrets.of(
            [Job(sql_statement, cur.connection.flags)],
            {str(name): str(value) for name, value in named.items()},
        )
        if not secrets:
            super()._run_command(cur, sql_statement, parameters)
            return
        shown = secrets.hide(sql_statement)
        if self.log_sql:
            self.log.info("Running statement: %s", shown)
        try:
            cur.execute(sql_statement, parameters or None)
        except Error as error:
            raise secrets.hide_error(error) from None
        send_sql_hook_lineage(context=self, sql=shown, cur=cur)

    def _query(self, sql: str | list[str], parameters: Any) -> Cursor:
        cursor = self.get_conn().cursor()
        for text in [sql] if isinstance(sql, str) else sql:
            self._run_command(cursor, text, parameters)
        return cursor

    def _get_pandas_df(self, sql: str | list[str], parameters: Any = None, **kwargs: Any) -> pd.DataFrame:
        cursor = self._query(sql, parameters)
        return _pandas_frame(cursor, cursor.fetchall(), **kwargs)

    def _get_pandas_df_by_chunks(
        self, sql: str | list[str], parameters: Any = None, *, chunksize: int, **kwargs: Any
    ) -> Generator[pd.DataFrame, None, None]:
        cursor = self._query(sql, parameters)
        while rows := cursor.fetchmany(chunksize):
            yield _pandas_frame(cursor, rows, **kwargs)

    def _get_polars_df(self, sql: str | list[str], parameters: Any = None, **kwargs: Any) -> pl.DataFrame:
        cursor = self._query(sql, parameters)
        return _polars_frame(cursor, cursor.fetchall(), **kwargs)

    def _get_polars_df_by_chunks(
        self, sql: str | list[str], parameters: Any = None, *, chunksize: int, **kwargs: Any
    ) -> Generator[pl.DataFrame, None, None]:
        cursor = self._query(sql, parameters)
        while rows := cursor.fetchmany(chunksize):
            yield _polars_frame(cursor, rows, **kwargs)


def _column_names(cursor: Cursor) -> list[str]:
    return [column[0] for column in cursor.description or []]


def _pandas_frame(cursor: Cursor, rows: list[Row], index_col: Any = None, **kwargs: Any) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame.from_records(rows, columns=_column_names(cursor), index=index_col, **kwargs)


def _polars_frame(cursor: Cursor, rows: list[Row], **kwargs: Any) -> pl.DataFrame:
    import polars as pl

    return pl.DataFrame(rows, schema=_column_names(cursor), orient="row", infer_schema_length=None, **kwargs)
