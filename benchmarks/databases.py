"""Airflow's database under a benchmark: queries, and the bytes that each table holds."""

import secrets
import socket
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import psycopg

from airflow_maxcompute.cli.up.supervisor import Supervisor
from tests.cluster import postgres
from tests.live.rehearsal import eventually

# Both count the bytes in use, indexes included. Files grow by whole pages, which would hide a hundred runs.
_SQLITE_BYTES = """
SELECT tbl_name, sum(pgsize - unused) FROM dbstat JOIN sqlite_schema USING (name) GROUP BY tbl_name"""
_POSTGRES_BYTES = """
WITH tables AS (
    SELECT relname, unnest(ARRAY[oid, reltoastrelid]) AS part FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
), parts AS (
    SELECT * FROM tables WHERE part <> 0
    UNION ALL SELECT relname, indexrelid FROM tables JOIN pg_index ON indrelid = part
)
SELECT relname, sum(tuple_len + 4 * tuple_count)::bigint FROM parts, pgstattuple(part::regclass) GROUP BY 1"""


@dataclass
class Sqlite:
    file: Path

    def query(self, sql: str, *parameters: object) -> list[tuple]:
        with closing(sqlite3.connect(self.file, timeout=60)) as database, database:
            return database.execute(sql, parameters).fetchall()

    def bytes_by_table(self) -> Counter[str]:
        return Counter(dict(self.query(_SQLITE_BYTES)))

    def processes(self) -> list[psutil.Process]:
        return []


@dataclass
class Postgres:
    url: str
    connection: psycopg.Connection
    """One for all queries, since a new one would cost the server more than most of them."""

    def query(self, sql: str, *parameters: object) -> list[tuple]:
        cursor = self.connection.execute(sql.replace("%", "%%").replace("?", "%s"), parameters)
        return cursor.fetchall() if cursor.description else []

    def bytes_by_table(self) -> Counter[str]:
        self.query("CREATE EXTENSION IF NOT EXISTS pgstattuple")
        # Until then, an index has entries for each version of a row.
        self.query("VACUUM (INDEX_CLEANUP ON)")
        return Counter(dict(self.query(_POSTGRES_BYTES)))

    def processes(self) -> list[psutil.Process]:
        server = psutil.Process(self.connection.info.backend_pid).parent()
        return [server, *server.children()]


@contextmanager
def own_postgres() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="postgres-") as scratch:
        folder = Path(scratch)
        folder.chmod(0o711)
        (folder / "data").mkdir()
        (folder / "password").write_text(password := secrets.token_hex())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        environment = {"PATH": postgres.PATH, "LANG": "C.UTF-8"}
        command = postgres.prepare_server(folder / "data", "airflow", folder / "password", port, environment)
        place = f"airflow:{password}@127.0.0.1:{port}/airflow"
        with Supervisor(environment, folder / "logs") as supervisor:
            supervisor.start("postgres", command)

            def connect() -> psycopg.Connection | None:
                supervisor.require_all_running()
                with suppress(psycopg.OperationalError):
                    return psycopg.connect(f"postgresql://{place}", autocommit=True)
                return None

            with eventually(connect) as connection:
                yield Postgres(f"postgresql+psycopg://{place}", connection)
