"""Runs docker-compose.yaml without Docker: each service is a local process, with folders of its own."""

import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from graphlib import TopologicalSorter
from pathlib import Path

import yaml

from airflow_maxcompute.cli.up import process_trees
from airflow_maxcompute.cli.up.supervisor import Supervisor
from tests.cluster import postgres
from tests.live.rehearsal import eventually

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yaml").read_text())["services"]

_PORTS = ("5432", "6379", "8080", "8900")
_HOME = "/opt/airflow"
_COPIED = {"/usr/local/bin/make_secrets.py": ROOT / "docker" / "make_secrets.py"}


class LocalCompose:
    """Starts the services in their order, and starts again any that dies, as `restart:` would."""

    def __init__(self, dags, output, settings=None):
        self.output = output
        """Holds what each service prints."""
        self._dags = dags
        self._settings = settings or {}
        with ExitStack() as probes:
            sockets = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
            self.ports = {
                port: str(probe.getsockname()[1]) for port, probe in zip(_PORTS, sockets, strict=True)
            }
        self._stopping = threading.Event()
        self._restarts = threading.Thread(target=self._restart_dead)

    def __enter__(self):
        with ExitStack() as resources:
            # Not pytest's folder, which the user postgres cannot enter.
            self.folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="cluster-")))
            self.folder.chmod(0o711)
            resources.push(self._show_output)
            self._supervisor = resources.enter_context(Supervisor({}, self.output))
            self._start_all()
            self._restarts.start()
            resources.callback(self._restarts.join)
            resources.callback(self._stopping.set)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception):
        return self._resources.__exit__(*exception)

    def path(self, service, inside):
        return Path(self._localise(service, inside))

    def execute(self, service, command, check=True):
        """As `docker compose exec`."""
        done = subprocess.run(
            ["sh", "-c", self._localise(service, command)],
            env=self._environment(service),
            cwd=self.path(service, _HOME),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 or not check, f"{service}: {done.stdout[-3000:]}{done.stderr[-3000:]}"
        return done

    def is_healthy(self, service):
        return self.execute(service, SERVICES[service]["healthcheck"]["test"], check=False).returncode == 0

    def pid(self, service):
        return self._supervisor._parts[service].process.pid

    def processes(self, service):
        return process_trees.members([self.pid(service)])

    def restart_with(self, service, *arguments):
        """Kill a service, and give it more arguments from now on."""
        part = self._supervisor._parts[service]
        part.command = [*part.command, *arguments]
        process_trees.kill(self.processes(service))
        eventually(lambda: self._supervisor._parts[service] is not part and self.is_healthy(service))

    def _start_all(self):
        needs = {name: service.get("depends_on", {}) for name, service in SERVICES.items()}
        for name in TopologicalSorter(needs).static_order():
            for needed, wish in needs[name].items():
                if wish["condition"] == "service_healthy":
                    eventually(lambda needed=needed: self._has_started(needed), seconds=180)
            if SERVICES[name].get("restart", "no") == "no":
                self.execute(name, SERVICES[name]["command"])
            else:
                command = SERVICES[name].get("command")
                words = shlex.split(self._localise(name, command)) if command else self._postgres()
                self._supervisor.start(name, words, self._environment(name))

    def _has_started(self, service):
        self._supervisor.require_all_running()
        return self.is_healthy(service)

    def _postgres(self):
        """Do what the image's entry point does."""
        data, variables = self.path("postgres", "/var/lib/postgresql/data"), self._environment("postgres")
        user, password = variables["POSTGRES_USER"], variables["POSTGRES_PASSWORD_FILE"]
        return postgres.prepare_server(data, user, password, self.ports["5432"], variables)

    def _environment(self, service):
        given = {"AIRFLOW_HOME": _HOME, "HOME": _HOME, **SERVICES[service].get("environment", {})}
        return {
            **{name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONPATH") if name in os.environ},
            **{name: self._localise(service, value) for name, value in given.items()},
            "LANG": "C.UTF-8",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), postgres.PATH]),
            "PYTHONUNBUFFERED": "1",
            **self._settings,
        }

    def _localise(self, service, text):
        """Put this machine's folders, ports and loopback address in place of the containers'."""
        folders = {_HOME: self.folder / "homes" / service, "/logs": self.folder / "homes" / service / "logs"}
        for volume in SERVICES[service].get("volumes", []):
            source, target = volume.split(":")[:2]
            folders[target] = self._dags if source == "./dags" else self.folder / "volumes" / source
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        names = {**folders, **_COPIED, **self.ports, "0.0.0.0": "127.0.0.1", "$$": "$"}
        text = re.sub(rf"\b(?:{'|'.join(SERVICES)})(?=:\d{{4}}\b)", "127.0.0.1", text)
        return re.sub(rf"(?<![\w/])(?:{'|'.join(map(re.escape, names))})", lambda m: str(names[m[0]]), text)

    def _restart_dead(self):
        while not self._stopping.wait(0.2):
            self._supervisor.restart_dead()

    def _show_output(self, kind, *exception):
        for log in sorted(self.output.glob("*.log")) if kind else []:
            print(f"--- {log.stem}", *log.read_text(errors="replace").splitlines()[-20:], sep="\n")
