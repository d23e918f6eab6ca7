"""`up`: starts the emulator and Airflow in order, then applies edits until it is stopped."""

from __future__ import annotations

import math
import os
import socket
import sys
import sysconfig
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from http.client import HTTPConnection
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from airflow_maxcompute.backend import UnreachableError
from airflow_maxcompute.cli.signals import stop_on_signal
from airflow_maxcompute.cli.up.applier import Applier
from airflow_maxcompute.cli.up.edit_watch import EditWatch
from airflow_maxcompute.cli.up.private_airflow import POOL, POOL_SLOTS, USER, PrivateAirflow, airflow_command
from airflow_maxcompute.cli.up.supervisor import Supervisor
from airflow_maxcompute.dbapi import connect
from airflow_maxcompute.errors import Error, InterfaceError, OperationalError, ProgrammingError
from airflow_maxcompute.home import check_format, name_project, project_in
from airflow_maxcompute.tasks.loading.findings import Verdict
from airflow_maxcompute.tasks.loading.folder import TaskFolder, read_folder
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.loading.pulled import read_pulled
from airflow_maxcompute.tasks.loading.task_files import ParsedFiles
from airflow_maxcompute.wire.address import find_server

if TYPE_CHECKING:
    from airflow_maxcompute.cli.up.housekeeping import Housekeeping

# For the execution API and the DAG processor, which would log several lines for every task on every tick or
# parse.
_QUIET = {"AIRFLOW__LOGGING__LOGGING_LEVEL": "WARNING"}
_USUAL_PORT = 8080
_START_SECONDS = 180
_FIRST_PARSE_SECONDS = 30
_FIRST_PARSE_SECONDS_PER_TASK = 0.03
_POLL_SECONDS = 1


class _StoppedError(Exception):
    """A signal came before everything had started."""


def up(arguments: Namespace) -> int:
    for folder in filter(None, (arguments.folder, arguments.dags, arguments.templates)):
        if not folder.is_dir():
            raise InterfaceError(f"{folder} is not a folder")
    read_pulled(arguments.folder)  # A fault in it should show before Airflow's slow start.
    home: Path = arguments.home.resolve()
    check_format(home)
    home.mkdir(parents=True, exist_ok=True)
    name_project(home, arguments.project)
    stop = stop_on_signal()
    try:
        with FileLock(home / "up.lock", blocking=False), suppress(_StoppedError):
            if find_server(home):
                raise OperationalError(f"a server already runs on {home}; stop it, or choose another --home")
            own_dags = arguments.dags and arguments.dags.resolve()
            port = _choose_port(arguments.port)
            airflow = PrivateAirflow(
                home,
                arguments.folder.resolve(),
                own_dags,
                arguments.conn_id,
                port,
                _free_port(),
                arguments.timezone,
                arguments.templates and arguments.templates.resolve(),
                dict(arguments.params),
            )
            airflow.prepare()
            with Supervisor(airflow.environment, home / "logs") as supervisor:
                _Rehearsal(airflow, supervisor, stop).run(arguments.keep, arguments.service_conditions)
                print("Stopping")
    except Timeout:
        raise OperationalError(f"`up` already runs on {home}; stop it, or choose another --home") from None
    return 0


def _free_port(port: int = 0) -> int:
    with socket.create_server(("127.0.0.1", port)) as listener:
        return int(listener.getsockname()[1])


def _choose_port(wanted: int | None) -> int:
    try:
        return _free_port(_USUAL_PORT if wanted is None else wanted)
    except OSError as error:
        if wanted is None:
            return _free_port()
        raise OperationalError(
            f"cannot listen on port {wanted}: {error.strerror}; choose another --port"
        ) from None


def _responds(port: int, path: str) -> bool:
    with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection, suppress(OSError):
        connection.request("GET", path)
        return connection.getresponse().status == HTTPStatus.OK
    return False


class _Rehearsal:
    def __init__(self, airflow: PrivateAirflow, supervisor: Supervisor, stop: threading.Event) -> None:
        self._airflow = airflow
        self._supervisor = supervisor
        self._stop = stop
        # The user's own loader may give a time zone that `up` cannot see, so assume one here. If the loader
        # gives none, it reports that itself.
        self._timezone = airflow.timezone or ("UTC" if airflow.own_dags else None)
        self._began = datetime.now(UTC)
        self._applier = Applier()
        self._files = ParsedFiles()
        self._edits = EditWatch(airflow.edits, airflow.dags)
        self._unapplied: set[str] = set()
        self._printed: set[str] = set()

    def run(self, keep: timedelta | None, service_conditions: bool) -> None:
        airflow = self._airflow
        password = airflow.password
        print("Starting Airflow and the emulator")
        folder = self._start(service_conditions)
        from airflow_maxcompute.cli.up.housekeeping import Housekeeping

        housekeeping = Housekeeping(keep)
        # Tasks may tick from here on, so edits cannot wait for the rest of the start.
        self._await_tasks(folder)
        print(f"Ready: {airflow.url}")
        print(f"Login: {USER} / {password}")
        print(f"Tasks: {airflow.url}/plugin/maxcompute")
        print(f"SQL:   {Path(sysconfig.get_path('scripts'), 'airflow-maxcompute')} sql --home {airflow.home}")
        print("Edits take effect as you save them. Ctrl-C stops everything.")
        self._follow_edits(housekeeping)

    def _start(self, service_conditions: bool) -> TaskFolder:
        airflow, supervisor = self._airflow, self._supervisor
        # One port for the whole of `up`, so that a worker finds the emulator again after a restart.
        serve = ["serve", "--airflow", f"--conn-id={airflow.conn_id}", f"--port={_free_port()}"]
        serve.append(f"--udfs={airflow.folder}")
        if service_conditions:
            serve.append("--service-conditions")
        supervisor.start("emulator", [sys.executable, "-P", "-m", "airflow_maxcompute", *serve])
        # The UI and the execution API get a process each. In a shared one, a UI action can block the event
        # loop on a lock that a worker's request holds.
        supervisor.start("api-server", airflow_command("api-server", "--apps=core"))
        execution = airflow_command("api-server", "--apps=execution", f"--port={airflow.execution_port}")
        supervisor.start("execution-api", execution, _QUIET)
        supervisor.start("dag-processor", airflow_command("dag-processor"), _QUIET)
        self._await("the emulator", lambda: find_server(airflow.home) is not None)
        self._join_airflow()
        folder = self._apply()
        self._edits.release_loaders()
        # The triggerer starts after the streams exist, so that a WHEN finds them. Without --skip-serve-logs,
        # a log server would listen on every interface.
        supervisor.start("triggerer", airflow_command("triggerer", "--skip-serve-logs"))
        self._await("Airflow's API server", lambda: _responds(airflow.port, "/api/v2/version"))
        # The execution API's first reply takes seconds. Wait for it here, so that the first tick need not.
        self._await("Airflow's execution API", lambda: _responds(airflow.execution_port, "/execution/health"))
        supervisor.start("scheduler", airflow_command("scheduler", "--skip-serve-logs"))
        return folder

    def _join_airflow(self) -> None:
        """Point this process at the private Airflow. That must come before its first import of Airflow."""
        environment = self._airflow.environment | {"AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR"}
        os.environ.clear()
        os.environ.update(environment)
        from airflow_maxcompute.scheduling.metadb.pools import ensure_pool

        ensure_pool(POOL, POOL_SLOTS, "MaxCompute tasks. While it is full, they start in order of priority.")

    def _await_tasks(self, folder: TaskFolder) -> None:
        from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
        from airflow_maxcompute.scheduling.metadb.health import has_started_since
        from airflow_maxcompute.scheduling.metadb.parsing import active_dags

        meanwhile = self._apply_edits
        self._await("Airflow's scheduler", lambda: has_started_since("scheduler", self._began), meanwhile)
        self._await("Airflow's triggerer", lambda: has_started_since("triggerer", self._began), meanwhile)
        scheduler = AirflowScheduler(self._airflow.conn_id, project_in(self._airflow.home))
        names, roots = {task.name for task in folder.tasks}, {graph.name for graph in folder.graphs}

        def missing() -> set[str]:
            return names - {task.definition.name for task in scheduler.tasks() if not task.problem}

        def is_parsed() -> bool:
            # The DAGs' ids first, since reading the tasks over and over would slow a large parse.
            return (roots <= active_dags() and not missing()) or time.monotonic() > deadline

        deadline = time.monotonic() + _FIRST_PARSE_SECONDS + len(names) * _FIRST_PARSE_SECONDS_PER_TASK
        self._await("the first parse", is_parsed, meanwhile, seconds=math.inf, pause=_POLL_SECONDS)
        if unloaded := missing():
            print(f"No file in {self._airflow.dags} has loaded: {', '.join(sorted(unloaded))}")

    def _await(
        self,
        what: str,
        is_ready: Callable[[], bool],
        meanwhile: Callable[[], None] = lambda: None,
        seconds: float = _START_SECONDS,
        pause: float = 0.2,
    ) -> None:
        deadline = time.monotonic() + seconds
        while not is_ready():
            self._supervisor.require_all_running()
            meanwhile()
            if time.monotonic() > deadline:
                raise OperationalError(f"{what} did not start in time; see {self._airflow.home / 'logs'}")
            if self._stop.wait(pause):
                raise _StoppedError

    def _apply(self, edited: Collection[str] = ()) -> TaskFolder:
        """Create what the folder declares, and print the findings that the last call did not print."""
        from airflow_maxcompute.scheduling.metadb.pools import pool_faults

        folder = read_folder(
            self._airflow.folder, timezone=self._timezone, params=self._airflow.params, earlier=self._files
        )
        faults = []
        with connect(self._airflow.home) as connection:
            try:
                self._applier.adopt(connection, read_pulled(self._airflow.folder))
            except ProgrammingError as error:
                # At the start, stop: tables that were made without its flags would keep the wrong types.
                if not edited:
                    raise
                faults.append(Problem.of(error, str(self._airflow.folder)))
            applied = self._applier.apply(
                connection, folder.declarations, edited, [*folder.tasks, *folder.held]
            )
            until_stopped = takewhile(lambda _: not self._stop.is_set(), applied)
            findings = [finding for finding in until_stopped if finding.verdict is not Verdict.SAME]
        lines = [str(item) for item in (*faults, *folder.problems, *findings, *pool_faults(folder.tasks))]
        for line in lines:
            if line not in self._printed:
                print(line)
        self._printed = set(lines)
        return folder

    def _follow_edits(self, housekeeping: Housekeeping) -> None:
        while not self._stop.wait(_POLL_SECONDS):
            self._supervisor.restart_dead()
            self._supervisor.trim_logs()
            housekeeping.tend()
            self._apply_edits()

    def _apply_edits(self) -> None:
        from airflow_maxcompute.scheduling.metadb.parsing import request_parse

        if edited := self._edits.poll():
            # At once, so that the loader reads the folder while this does. It then waits to be released.
            request_parse()
        self._unapplied |= edited
        if not (self._unapplied and find_server(self._airflow.home)):
            return
        try:
            self._apply(self._unapplied)
            self._unapplied.clear()
        except Error as error:
            print(f"The edit is not applied yet: {error}")
            # After an outage, keep the loaders waiting and try again. Any other error may last, so release
            # them rather than hold up every task.
            if isinstance(error, UnreachableError):
                return
        self._edits.release_loaders()
