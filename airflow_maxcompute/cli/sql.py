"""`sql`: statements from an argument, a file, a pipe or a prompt."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module

from airflow_maxcompute.cli.output import print_result
from airflow_maxcompute.cli.tunnel_splitting import Command, is_ready, separate
from airflow_maxcompute.dbapi import Connection, connect
from airflow_maxcompute.errors import Error, InterfaceError
from airflow_maxcompute.sql.flags import SUBMIT_MODE, is_script_mode
from airflow_maxcompute.sql.jobs import assignments
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.loading.sql_files import read_sql_file

_QUIT = re.compile(r"\s*(quit|exit|q)\s*;?\s*", re.IGNORECASE)


def sql_on_emulator(arguments: Namespace) -> int:
    return run_sql(arguments, lambda: connect(arguments.home))


def run_sql(arguments: Namespace, open_connection: Callable[[], Connection]) -> int:
    if sum(given is not None for given in (arguments.execute, arguments.file, arguments.script)) > 1:
        raise InterfaceError("give only one of -e, -f and -s")
    path = arguments.file or arguments.script
    text = read_sql_file(path) if path else arguments.execute
    with open_connection() as connection:
        connection.priority = arguments.instance_priority
        session = _Session(connection, arguments.format)
        if text is not None:
            session.run(text, {SUBMIT_MODE: "script"} if arguments.script else {}, path and str(path))
        elif sys.stdin.isatty():
            session.converse()
        else:
            session.read_pipe()
    return 0


@dataclass(frozen=True)
class _Session:
    connection: Connection
    format: str

    def run(self, text: str, hints: Mapping[str, str] | None = None, file: str | None = None) -> None:
        pieces = separate(text, file)
        self._refuse_commands_in_scripts(pieces, hints or {}, file)
        for piece in pieces:
            if isinstance(piece, Command):
                # Imported late: Arrow is slow to load.
                from airflow_maxcompute.cli.tunnel_commands import run_command

                run_command(piece, self.connection.backend, self.connection.flags)
            else:
                self._run_sql(piece, hints, file)

    def _refuse_commands_in_scripts(
        self, pieces: Sequence[str | Command], hints: Mapping[str, str], file: str | None
    ) -> None:
        """Refuse a tunnel command in script mode: it would cut the script into two jobs that commit apart."""
        flags = {**self.connection.flags, **hints}
        for piece in pieces[:-1]:
            if isinstance(piece, str):
                flags |= assignments(split(piece, file))
            elif is_script_mode(flags):
                raise InterfaceError(
                    "a tunnel command cannot run in script mode; use -f", location=piece.location
                )

    def _run_sql(self, text: str, hints: Mapping[str, str] | None, file: str | None) -> None:
        for step, result in self.connection.run(text, hints, file):
            if result is not None:
                print_result(result, self.format, step.job.sql, self.connection.backend.project)
            elif self.format == "table":
                print("OK", file=sys.stderr)

    def read_pipe(self) -> None:
        """Run each statement as it arrives, and stop at the first that fails."""
        lines_read = 0
        for text in _entries(lambda continuing: input()):
            # Put blank lines in front, so that errors give line numbers in the whole input.
            self.run("\n" * lines_read + text)
            lines_read += text.count("\n") + 1

    def converse(self) -> None:
        with suppress(ImportError):
            import_module("readline")
        prompt = f"odps@ {self.connection.backend.project}> "
        print("End statements with ; and leave with quit or Ctrl-D.", file=sys.stderr)
        while True:
            try:
                for text in _entries(
                    lambda continuing: input("> ".rjust(len(prompt)) if continuing else prompt)
                ):
                    self.run(text)
                return
            except KeyboardInterrupt:
                print(file=sys.stderr)
            except Error as error:
                print(f"FAILED: {error}", file=sys.stderr)


def _entries(read_line: Callable[[bool], str]) -> Iterator[str]:
    """Join lines until they end a statement. What is left at the end of input counts as ended."""
    lines: list[str] = []
    while True:
        try:
            line = read_line(bool(lines))
        except EOFError:
            break
        if not lines and _QUIT.fullmatch(line):
            return
        lines.append(line)
        if (";" in line or len(lines) == 1) and is_ready("\n".join(lines)):
            yield "\n".join(lines)
            lines = []
    if lines:
        yield "\n".join(lines)
