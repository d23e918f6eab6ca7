"""`airflow maxcompute`: the same commands, on a connection of an existing Airflow."""

from __future__ import annotations

from argparse import ArgumentTypeError, Namespace

from airflow.cli.cli_config import ActionCommand, Arg, GroupCommand

from airflow_maxcompute.backend import ROW_LIMIT
from airflow_maxcompute.cli.commands import (
    APPLY_HELP,
    CONN_ID,
    DRY_RUN,
    FOLDER,
    KEEP_HELP,
    PARAM,
    SQL_HELP,
    SQL_OPTIONS,
    VERIFY_HELP,
    VERIFY_OPTIONS,
    Command,
    Option,
    duration,
)
from airflow_maxcompute.scheduling.before_forking import preload_when_celery_starts


def _row_count(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= ROW_LIMIT):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 to {ROW_LIMIT}")
    return int(text)


_ROWS = Option(
    "--rows",
    metavar="N",
    type=_row_count,
    default=0,
    help=f"also copy up to N rows of each table that is read (at most {ROW_LIMIT})",
)
_COMMANDS = (
    Command("sql", SQL_HELP, "on_connection:sql", [*SQL_OPTIONS, CONN_ID]),
    Command("apply", APPLY_HELP, "on_connection:apply", [FOLDER, PARAM, DRY_RUN, CONN_ID]),
    Command(
        "pull",
        "save the project's flags, and the DDL of the tables that a folder lacks, for rehearsals",
        "on_connection:pull",
        [FOLDER, PARAM, _ROWS, CONN_ID],
    ),
    Command("verify", VERIFY_HELP, "on_connection:verify", [*VERIFY_OPTIONS, CONN_ID]),
    Command(
        "clean",
        "remove old runs of tasks, with their logs",
        "maintenance:clean",
        [Option("--keep", metavar="DURATION", type=duration, required=True, help=KEEP_HELP)],
    ),
    Command("health", "fail if something keeps tasks from running", "maintenance:health", []),
)


def get_commands() -> list[GroupCommand]:
    preload_when_celery_starts()
    return [GroupCommand("maxcompute", "Run SQL and manage tasks on MaxCompute", [*map(_action, _COMMANDS)])]


def _action(command: Command) -> ActionCommand:
    def run(arguments: Namespace) -> None:
        raise SystemExit(command.run(arguments))

    options = [Arg(option.flags, **option.settings) for option in command.options]
    return ActionCommand(command.name, command.help, run, options)
