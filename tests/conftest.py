import gc
import json
import os
import shutil
import socket
import tempfile
from typing import NamedTuple

import pytest

# Before anything imports Airflow: the tests must not see the developer's own.
for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
    del os.environ[name]
AIRFLOW_HOME = os.environ["AIRFLOW_HOME"] = tempfile.mkdtemp(prefix="airflow-maxcompute-tests-")
os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "False"
os.environ["XDG_CACHE_HOME"] = f"{AIRFLOW_HOME}/cache"


def pytest_collection_finish():
    # Otherwise every full garbage collection walks all of Airflow's and sqlglot's modules.
    gc.freeze()


def pytest_unconfigure():
    shutil.rmtree(AIRFLOW_HOME, ignore_errors=True)


@pytest.fixture
def cursor():
    """On a fresh in-memory project."""
    from airflow_maxcompute import connect

    with connect() as connection:
        yield connection.cursor()


@pytest.fixture
def emulator():
    from airflow_maxcompute.engine import Emulator

    with Emulator() as emulator:
        yield emulator


@pytest.fixture
def server(emulator):
    from airflow_maxcompute.server import Server

    with Server(emulator, timezone=emulator.timezone) as server:
        yield server


@pytest.fixture
def proxy(server):
    from tests.faults import FaultProxy

    with FaultProxy(server.address) as proxy:
        yield proxy


@pytest.fixture
def write_files(tmp_path):
    """Write {relative path: text or bytes} below a folder, and return the folder."""

    def write(files, folder="tasks"):
        root = tmp_path / folder
        root.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return write


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def add_connection(monkeypatch):
    def add(conn_id="maxcompute_default", **fields):
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps({"conn_type": "odps", **fields}))

    return add


@pytest.fixture
def connect_airflow(add_connection, proxy):
    """Point the default connection at the emulator, through the proxy."""

    def connect(**extra):
        address = proxy.address
        keys = {"login": address.access_id, "password": address.secret}
        add_connection(host=address.endpoint, schema=address.project, extra=extra, **keys)

    return connect


@pytest.fixture
def hook(connect_airflow):
    from airflow_maxcompute.hooks import MaxComputeHook

    connect_airflow()
    return MaxComputeHook()


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__MAXCOMPUTE__HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def run(capsys, home):
    """Run a command of `airflow-maxcompute` in this process."""
    from airflow_maxcompute.cli.main import main

    def run_command(*arguments):
        return Done(main([*map(str, arguments)]), *capsys.readouterr())

    return run_command


@pytest.fixture
def load(maxcompute, write_files):
    """Load one file at noon, below a table `log` on its first line."""

    def load(sql, **options):
        folder = write_files({"tasks.sql": f"CREATE TABLE log (name STRING, at DATETIME);\n{sql}"})
        maxcompute.load(folder, at="2026-03-01 12:00", **options)

    return load
