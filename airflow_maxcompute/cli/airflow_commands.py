"""`airflow maxcompute`: the same commands, on a connection of an existing Airflow."""

from __future__ import annotations

from argparse import Namespace

from airflow.cli.cli_config import ActionCommand, Arg, GroupCommand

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

_COMMANDS = (
    Command("sql", SQL_HELP, "on_connection:sql", [*SQL_OPTIONS, CONN_ID]),
    Command("apply", APPLY_HELP, "on_connection:apply", [FOLDER, PARAM, DRY_RUN, CONN_ID]),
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
    return [GroupCommand("maxcompute", "Run SQL and manage tasks on MaxCompute", [*map(_action, _COMMANDS)])]


def _action(command: Command) -> ActionCommand:
    def run(arguments: Namespace) -> None:
        raise SystemExit(command.run(arguments))

    options = [Arg(option.flags, **option.settings) for option in command.options]
    return ActionCommand(command.name, command.help, run, options)
