"""The commands and their options. Each names its function as text, so that `--help` need not import it."""

from __future__ import annotations

import os
import re
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from airflow_maxcompute.backend import DEFAULT_SLOTS
from airflow_maxcompute.errors import Error
from airflow_maxcompute.provider_info import DEFAULT_CONN_ID


class Option:
    def __init__(self, *flags: str, **settings: Any) -> None:
        self.flags = flags
        self.settings = settings


class Command(NamedTuple):
    name: str
    help: str
    function: str
    options: Sequence[Option]

    def run(self, arguments: Namespace) -> int:
        """Run the command and return its exit status.

        This package's errors print one line, with no traceback.
        """
        try:
            return int(resolve_name(f"airflow_maxcompute.cli.{self.function}")(arguments))
        except Error as error:
            print(f"FAILED: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            # A reader such as `head` has closed the pipe. Redirect the output, or Python would report the
            # error again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2026-03-01T02:00:00+08:00") from None
    if not 1970 <= moment.year < 9000:
        raise ArgumentTypeError(f"{text!r} is not in the years 1970 to 8999")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _zone(text: str) -> str:
    from airflow_maxcompute.tasks.model.calendars import require_zone

    try:
        return require_zone(text).key
    except ValueError as error:
        raise ArgumentTypeError(error) from None


def _parameter(text: str) -> tuple[str, str]:
    from airflow_maxcompute.tasks.loading.given_parameters import checked_parameters

    name, sign, value = text.partition("=")
    if not sign:
        raise ArgumentTypeError("write NAME=VALUE, such as project=shop_dev")
    try:
        checked_parameters({name: value})
    except ValueError as error:
        raise ArgumentTypeError(error) from None
    return name, value


def _project(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", text, re.ASCII):
        raise ArgumentTypeError(f"{text!r} is not a project's name, such as shop_dev")
    return text.lower()


def duration(text: str) -> timedelta:
    from airflow_maxcompute.scheduling.keep import parse_keep

    try:
        return parse_keep(text)
    except ValueError as wanted:
        raise ArgumentTypeError(f"give {wanted}") from None


def _slots(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def _default_home() -> str:
    airflow_home = os.environ.get("AIRFLOW_HOME") or "~/airflow"
    return os.environ.get("AIRFLOW__MAXCOMPUTE__HOME") or f"{airflow_home}/maxcompute"


FOLDER = Option("folder", metavar="FOLDER", type=_path, help="a folder of task files, or a flow")
CONN_ID = Option(
    "--conn-id", metavar="ID", default=DEFAULT_CONN_ID, help="the Airflow connection of the project"
)
TIMEZONE = Option("--timezone", metavar="ZONE", type=_zone, help="as the loader's: for tasks that name none")
PARAM = Option(
    "--param",
    metavar="NAME=VALUE",
    dest="params",
    type=_parameter,
    action="append",
    default=[],
    help="as the loader's params: a value that wins over the files'; may be repeated",
)
PROJECT = Option("--project", metavar="NAME", help="the name of a new home's project (default: local)")
SERVICE_CONDITIONS = Option(
    "--service-conditions",
    action="store_true",
    help="add real MaxCompute's latencies and quotas, and reset a connection now and then",
)
DRY_RUN = Option("--dry-run", action="store_true", help="report, but create nothing")
SQL_OPTIONS = (
    Option("-e", dest="execute", metavar="SQL", help="run these statements"),
    Option("-f", dest="file", metavar="FILE", type=_path, help="run the statements in a file, one by one"),
    Option("-s", dest="script", metavar="SCRIPT", type=_path, help="submit a file whole, in script mode"),
    Option("--instance-priority", metavar="N", type=int, choices=range(10), help="0 (first) to 9 (last)"),
    Option("--format", choices=("table", "csv", "json"), default="table", help="how rows are printed"),
)
VERIFY_OPTIONS = (
    Option("--yes", action="store_true", help="do not ask before running jobs, which may cost money"),
    Option("--only", metavar="TEXT", default="", help="run only the cases with this in their name"),
)
VERIFY_HELP = "compare the project's answers with the emulator's, in scratch tables"
SQL_HELP = "run SQL and task statements, or open a prompt"
APPLY_HELP = "create the missing tables, streams and views of a folder"
KEEP_HELP = "remove the runs of tasks, and their logs, after this long, such as '1 day'"
_TIME_HELP = "an ISO time, in UTC unless it has an offset"


def standalone_commands() -> list[Command]:
    home = Option(
        "--home", type=_path, default=_default_home(), help="the emulator's data (default: %(default)s)"
    )
    return [
        Command(
            "up",
            "run a folder of task files on a private Airflow and the emulator",
            "up.command:up",
            [
                FOLDER,
                TIMEZONE,
                PARAM,
                Option("--dags", metavar="DIR", type=_path, help="a dags folder that has its own loader"),
                Option("--keep", metavar="DURATION", type=duration, help=KEEP_HELP),
                Option(
                    "--templates", metavar="DIR", type=_path, help="saved queries to schedule from the pages"
                ),
                Option(
                    "--port",
                    metavar="N",
                    type=_port,
                    help="for Airflow (default: 8080, or any if that is busy)",
                ),
                SERVICE_CONDITIONS,
                PROJECT,
                CONN_ID,
                home,
            ],
        ),
        Command("sql", SQL_HELP, "sql:sql_on_emulator", [*SQL_OPTIONS, home]),
        Command(
            "import",
            "turn a DataWorks export into a folder of flows",
            "importing:import_folder",
            [
                Option("export", metavar="EXPORT", type=_path, help="a zip, a folder, or one document"),
                Option("folder", metavar="FOLDER", type=_path, help="a new or empty folder for the flows"),
            ],
        ),
        Command(
            "check",
            "find the faults and hazards in a folder of task files, offline",
            "check:check",
            [
                FOLDER,
                TIMEZONE,
                PARAM,
                Option(
                    "--project", metavar="NAME", type=_project, help="warn of writes to any other project"
                ),
                Option("--at", metavar="TIME", type=_moment, help=f"list the runs after {_TIME_HELP}"),
                Option("--format", choices=("text", "json"), default="text"),
                Option("--strict", action="store_true", help="exit with 1 on warnings too"),
            ],
        ),
        Command(
            "render",
            "print the SQL that a tick would send",
            "render:render",
            [
                FOLDER,
                TIMEZONE,
                PARAM,
                Option("task", metavar="TASK"),
                Option("--at", metavar="TIME", type=_moment, help=f"the tick: {_TIME_HELP} (default: now)"),
            ],
        ),
        Command("apply", APPLY_HELP, "apply:apply_on_emulator", [FOLDER, PARAM, DRY_RUN, home]),
        Command("verify", VERIFY_HELP, "verify.command:verify_emulator", [*VERIFY_OPTIONS, home]),
        Command(
            "serve",
            "serve the emulator alone, through MaxCompute's REST API",
            "serve:serve",
            [
                Option(
                    "--host", metavar="H", default="127.0.0.1", help="where to listen (default: %(default)s)"
                ),
                Option("--port", metavar="N", type=_port, default=0, help="default: any free port"),
                Option(
                    "--keys", metavar="FILE", type=_path, help="JSON with the access_id and secret to accept"
                ),
                Option(
                    "--slots",
                    metavar="N",
                    type=_slots,
                    default=DEFAULT_SLOTS,
                    help="how many jobs compute at once (default: %(default)s)",
                ),
                Option(
                    "--quota-priority",
                    action="store_true",
                    help="start waiting jobs by priority, whatever the project's setting",
                ),
                Option(
                    "--airflow",
                    action="store_true",
                    help="let this environment's Airflow answer task statements",
                ),
                Option(
                    "--udfs",
                    metavar="FOLDER",
                    type=_path,
                    help="run the Python UDFs that this folder declares",
                ),
                SERVICE_CONDITIONS,
                PROJECT,
                CONN_ID,
                home,
            ],
        ),
    ]
