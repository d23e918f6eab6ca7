"""The files and settings of the Airflow that `up` runs. It shares nothing with any other Airflow."""

from __future__ import annotations

import json
import os
import sqlite3
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from airflow_maxcompute.cli.secret_files import remembered_secrets
from airflow_maxcompute.cli.up import sqlite_connections
from airflow_maxcompute.cli.up.airflow_cfg import parse_timeouts
from airflow_maxcompute.cli.up.airflow_keys import key_settings, remember_fernet_key
from airflow_maxcompute.errors import OperationalError
from airflow_maxcompute.tasks.loading.pending_edits import AppliedEdits

USER = "admin"
POOL = "maxcompute"
POOL_SLOTS = 16

# The environment variables that the private Airflow inherits. This is an allow-list, because no list of those
# that hold connections, secrets backends and cloud keys could be complete.
_INHERITED = (
    "HOME", "LANG", "LANGUAGE", "LD_LIBRARY_PATH", "LOGNAME", "PATH", "PYTHONHOME", "PYTHONPATH",
    "PYTHONUTF8", "SSL_CERT_DIR", "SSL_CERT_FILE", "TMPDIR", "TZ", "USER", "VIRTUAL_ENV",
)  # fmt: skip
_INHERITED_PREFIXES = ("LC_", "AIRFLOW__MAXCOMPUTE__", "OPENBLAS_")

_SETTINGS: dict[str, dict[str, object]] = {
    "core": {
        "executor": "LocalExecutor",
        "load_examples": False,
        "dags_are_paused_at_creation": False,
        "parallelism": 24,
        # Otherwise a second edit within 30 seconds would not reach the scheduler.
        "min_serialized_dag_update_interval": 0,
        "simple_auth_manager_users": f"{USER}:admin",
    },
    "database": {"sql_alchemy_connect_args": f"{sqlite_connections.__name__}.CONNECT_ARGS"},
    "dag_processor": {
        # So that a task stops at the parse that finds it gone from its file.
        "stale_dag_threshold": 0,
        "refresh_interval": 30,
        # `up` asks for a parse when one is needed, and each reads all the files.
        "min_file_process_interval": 300,
    },
    "scheduler": {
        "scheduler_idle_sleep_time": 0.3,
        "max_dagruns_to_create_per_loop": 100,
        "max_dagruns_per_loop_to_schedule": 200,
        # A run that a restart cut short holds up its task until one of these notices.
        "task_instance_heartbeat_timeout": 30,
        "task_instance_heartbeat_timeout_detection_interval": 5,
        "orphaned_tasks_check_interval": 5,
    },
    "triggerer": {"capacity": 20_000, "max_trigger_to_select_per_loop": 500},
    # A worker may hold its slot for one heartbeat after its task has ended.
    "workers": {"min_heartbeat_interval": 1},
    "logging": {"colored_console_log": False},
}

_LOADER = """\
# Written by `airflow-maxcompute up` at every start.
import json
from pathlib import Path

from airflow_maxcompute import load_task_dags

params = json.loads(Path({params!a}).read_bytes())
load_task_dags({folder!a}, conn_id={conn_id!a}, timezone={timezone!a}, params=params)
load_task_dags()
"""


@dataclass(frozen=True)
class PrivateAirflow:
    """The paths and settings of `up`'s Airflow.

    All paths are absolute. Without `own_dags`, `prepare` writes a loader for `folder`.
    """

    home: Path
    folder: Path
    own_dags: Path | None
    conn_id: str
    port: int
    execution_port: int
    timezone: str | None = None
    templates: Path | None = None
    params: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def airflow_home(self) -> Path:
        return self.home / "airflow"

    @property
    def dags(self) -> Path:
        return self.own_dags or self.airflow_home / "dags"

    @property
    def edits(self) -> AppliedEdits:
        return AppliedEdits(self.folder, self.airflow_home / "applied")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def password(self) -> str:
        return remembered_secrets(self.airflow_home / "simple_auth_manager_passwords.json.generated", USER)[0]

    @property
    def environment(self) -> dict[str, str]:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name in _INHERITED or name.startswith(_INHERITED_PREFIXES)
        }
        settings = {
            f"AIRFLOW__{section}__{key}".upper(): str(value)
            for section, values in _SETTINGS.items()
            for key, value in values.items()
        }
        return {
            "AIRFLOW__MAXCOMPUTE__POOL": POOL,
            **inherited,
            **({"AIRFLOW__MAXCOMPUTE__TEMPLATES_FOLDER": str(self.templates)} if self.templates else {}),
            "AIRFLOW__MAXCOMPUTE__TEMPLATES_CONN_ID": self.conn_id,
            **settings,
            **key_settings(self.airflow_home),
            **parse_timeouts(self.airflow_home),
            **self.edits.environment,
            "AIRFLOW_HOME": str(self.airflow_home),
            "AIRFLOW__MAXCOMPUTE__HOME": str(self.home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.dags),
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self.airflow_home / 'airflow.db'}?timeout=20",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self.execution_port}/execution/",
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(self.port),
            "AIRFLOW__API__BASE_URL": self.url,
            f"AIRFLOW_CONN_{self.conn_id.upper()}": "odps://local",
            # macOS looks proxies up through a system call that is unsafe after fork.
            "NO_PROXY": "*",
            "PYTHONUNBUFFERED": "1",
        }

    def prepare(self) -> None:
        self.airflow_home.mkdir(exist_ok=True)
        # The user may have made the folder, with wider permissions, to put an airflow.cfg there.
        self.airflow_home.chmod(0o700)
        self.edits.record.unlink(missing_ok=True)
        remember_fernet_key(self.airflow_home)
        if self.own_dags is None:
            self.write_loader()
        stamp, database = self.airflow_home / "migrated", self.airflow_home / "airflow.db"
        installed = version("apache-airflow-core")
        if not (database.exists() and stamp.exists() and stamp.read_text() == installed):
            self._migrate(database)
            stamp.write_text(installed)
            # If there was no airflow.cfg, the migration has just written one, with a new key.
            remember_fernet_key(self.airflow_home)
        add_indexes(database)

    def write_loader(self) -> None:
        self.dags.mkdir(parents=True, exist_ok=True)
        # The values may be secret, and Airflow shows a loader's source to whoever may see its DAGs.
        params = self.airflow_home / "params.json"
        params.touch(mode=0o600)
        params.write_text(json.dumps(dict(self.params)), encoding="ascii")
        loader = _LOADER.format(
            folder=str(self.folder), conn_id=self.conn_id, timezone=self.timezone, params=str(params)
        )
        (self.dags / "loader.py").write_text(loader, encoding="ascii")

    def _migrate(self, database: Path) -> None:
        print("Setting up Airflow's database")
        migration = subprocess.run(
            airflow_command("db", "migrate"),
            env=self.environment,
            cwd=self.airflow_home,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        if migration.returncode:
            raise OperationalError(f"Airflow could not set up {database}:\n{migration.stdout[-2000:]}")
        # Many processes share this file. With a write-ahead log, readers and the writer never block.
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("PRAGMA journal_mode=WAL")


def add_indexes(database: Path) -> None:
    """Airflow finds a DAG's latest version and code by scanning those of all DAGs, at each parse and run."""
    with closing(sqlite3.connect(database)) as connection:
        tables = connection.execute(
            "SELECT name FROM sqlite_master WHERE name IN ('serialized_dag', 'dag_code')"
        )
        for (table,) in tables.fetchall():
            connection.execute(
                f"CREATE INDEX IF NOT EXISTS maxcompute_{table} ON {table} (dag_id, last_updated)"
            )


def airflow_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "airflow", *arguments]
