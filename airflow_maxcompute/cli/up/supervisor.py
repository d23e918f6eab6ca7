"""Starts the parts of `up`, starts again those that die, and leaves no process behind."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from airflow_maxcompute.cli.up import process_trees
from airflow_maxcompute.errors import OperationalError

_MAX_LOG_BYTES = 20 * 2**20
_GRACE_SECONDS = 5
_MIN_SECONDS_BETWEEN_STARTS = 3


@dataclass
class _Part:
    command: Sequence[str]
    settings: Mapping[str, str]
    process: subprocess.Popen[bytes]
    started: float


class Supervisor:
    """Runs the processes of `up`.

    Each leads its own session, so that Ctrl-C reaches only `up`, which then chooses the order of stopping.
    """

    def __init__(self, environment: Mapping[str, str], logs: Path) -> None:
        self._environment = dict(environment)
        self._logs = logs
        self._parts: dict[str, _Part] = {}
        logs.mkdir(mode=0o700, exist_ok=True)
        self._orphan_killer = subprocess.Popen(
            [sys.executable, "-P", "-m", process_trees.__name__],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Stop every process.

        The last one started, the scheduler, stops first, as it gives the others work.
        """
        parts = list(self._parts.values())
        everyone = process_trees.members([part.process.pid for part in parts])
        for group in (parts[-1:], parts[:-1]):
            self._stop(group)
        process_trees.kill(everyone + process_trees.members([part.process.pid for part in parts]))
        for part in parts:
            part.process.wait()
        self._parts.clear()
        self._orphan_killer.communicate(b"\n")

    def start(self, name: str, command: Sequence[str], settings: Mapping[str, str] | None = None) -> None:
        if name not in self._parts:
            self._log(name).unlink(missing_ok=True)
        with self._log(name).open("ab") as log:
            process = subprocess.Popen(
                command,
                env={**self._environment, **(settings or {})},
                cwd=self._logs,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._parts[name] = _Part(command, settings or {}, process, time.monotonic())
        if pipe := self._orphan_killer.stdin:
            pipe.write(f"{' '.join(str(part.process.pid) for part in self._parts.values())}\n".encode())
            pipe.flush()

    def require_all_running(self) -> None:
        for name, part in self._parts.items():
            if part.process.poll() is not None:
                tail = self._log(name).read_text(encoding="utf-8", errors="replace").splitlines()[-15:]
                raise OperationalError(
                    "\n".join([f"the {name} did not start; {self._log(name)} ends with:", *tail])
                )

    def restart_dead(self) -> None:
        for name, part in self._parts.items():
            if (
                part.process.poll() is not None
                and time.monotonic() > part.started + _MIN_SECONDS_BETWEEN_STARTS
            ):
                print(f"The {name} has stopped, and is being started again. Its log is {self._log(name)}")
                process_trees.kill(process_trees.members([part.process.pid]))
                self.start(name, part.command, part.settings)

    def trim_logs(self) -> None:
        """Start a full log afresh, and keep one copy of it."""
        for log in map(self._log, self._parts):
            with suppress(FileNotFoundError):
                if log.stat().st_size > _MAX_LOG_BYTES:
                    shutil.copyfile(log, log.with_suffix(".old.log"))
                    os.truncate(log, 0)

    def _log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    @staticmethod
    def _stop(parts: Sequence[_Part]) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        for part in parts:
            part.process.terminate()
        for part in parts:
            with suppress(subprocess.TimeoutExpired):
                part.process.wait(max(0, deadline - time.monotonic()))
