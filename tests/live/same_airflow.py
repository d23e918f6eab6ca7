"""More processes on the database of a running `up`: commands, and API servers with other settings."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx

from airflow_maxcompute.cli.up.private_airflow import PrivateAirflow, airflow_command
from tests.live.rehearsal import eventually


class SameAirflow:
    def __init__(self, up, dags):
        self._home = up.home
        private = PrivateAirflow(
            up.home,
            dags / "tasks",
            dags,
            "maxcompute_default",
            port=0,
            execution_port=0,
            templates=dags / "templates",
        )
        self.environment = private.environment

    def run(self, *arguments, **settings):
        done = subprocess.run(
            airflow_command(*arguments), env=self.environment | settings, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def api_server(self, prefix="", **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        url = f"http://127.0.0.1:{port}{prefix}"
        environment = (
            self.environment | settings | {"AIRFLOW__API__PORT": str(port), "AIRFLOW__API__BASE_URL": url}
        )

        def is_up():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/api/v2/version", trust_env=False).is_success

        with (self._home / "logs" / f"api-server-{port}.log").open("wb") as log:
            server = subprocess.Popen(
                airflow_command("api-server", "--apps=core"), env=environment, stdout=log, stderr=log
            )
        try:
            eventually(is_up)
            yield url
        finally:
            server.terminate()
            server.wait(30)
