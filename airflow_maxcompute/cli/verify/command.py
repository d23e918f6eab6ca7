"""Asks for consent, runs the cases, and prints a report that is fit to publish."""

from __future__ import annotations

import re
import secrets
import signal
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from textwrap import indent
from typing import NamedTuple

from airflow_maxcompute import __version__
from airflow_maxcompute.backend import DEFAULT_TIMEZONE, Backend, Job, run_job
from airflow_maxcompute.cli.signals import on_signals
from airflow_maxcompute.cli.verify.cases import Case, sql_cases
from airflow_maxcompute.cli.verify.probes import PROBES
from airflow_maxcompute.cli.verify.redaction import private_text
from airflow_maxcompute.cli.verify.scratch import Scratch
from airflow_maxcompute.cli.verify.wire_probes import WIRE_PROBES
from airflow_maxcompute.dbapi import connect
from airflow_maxcompute.errors import Error, InterfaceError
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.sql.flags import TIMEZONE, without_script_mode
from airflow_maxcompute.tasks.model.masking import MASK

# The expected answers hold under these, whatever the project's own settings are.
_FLAGS = {
    "odps.sql.type.system.odps2": "true",
    "odps.sql.decimal.odps2": "true",
    "odps.function.strictmode": "true",
    "odps.sql.hive.compatible": "false",
    TIMEZONE: DEFAULT_TIMEZONE,
}
_VERDICTS = ("same", "noted", "different", "refused")
_LONGEST_DETAIL = 600
_NOTICE = """\
This runs {count} cases on the project {project}, a few small jobs each. Jobs on real MaxCompute cost money.
It creates tables with LIFECYCLE 1, and streams, all named {prefix}_*, and drops them again.
It touches nothing else."""


class _Finding(NamedTuple):
    verdict: str
    details: Mapping[str, str]


def verify_emulator(arguments: Namespace) -> int:
    with connect(arguments.home) as connection:
        return verify(arguments, connection.backend, {})


def verify(arguments: Namespace, backend: Backend, hints: Mapping[str, str]) -> int:
    cases = _chosen_cases(arguments.only, backend)
    prefix = f"amc_verify_{secrets.token_hex(6)}"
    print(_NOTICE.format(count=len(cases), project=backend.project, prefix=prefix), file=sys.stderr)
    if not arguments.yes:
        _ask_for_consent()
    flags = without_script_mode({**hints, **_FLAGS})
    # Try the connection first, so that a bad one gives one error rather than one for each case.
    run_job(backend, Job("SELECT 1", flags))
    scratches = [Scratch(backend, flags, f"{prefix}_{number}") for number in range(len(cases))]
    try:
        with on_signals(signal.default_int_handler):
            all_same = _report(cases, scratches, private_text(backend, hints))
    finally:
        with on_signals(signal.SIG_IGN):
            is_clean = _clean_up(scratches)
    return int(not (all_same and is_clean))


def _chosen_cases(only: str, backend: Backend) -> list[Case]:
    cases = [*sql_cases(), *PROBES, *(WIRE_PROBES if isinstance(backend, RemoteBackend) else ())]
    if chosen := [case for case in cases if only.lower() in case.name.lower()]:
        return chosen
    areas = ", ".join(dict.fromkeys(case.name.partition(":")[0] for case in cases))
    raise InterfaceError(f"no case has {only!r} in its name; give --only one of {areas}")


def _ask_for_consent() -> None:
    if not sys.stdin.isatty():
        raise InterfaceError("nothing was run, since there is no terminal to ask on; add --yes to go ahead")
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InterfaceError("nothing was run")


def _report(cases: Sequence[Case], scratches: Sequence[Scratch], private: re.Pattern[str]) -> bool:
    """Run the cases and print each finding as it comes. Return False if any was different or refused."""
    print(f"airflow-maxcompute {__version__}, PyODPS {version('pyodps')}")
    counts: Counter[str] = Counter()
    for case, scratch in zip(cases, scratches, strict=True):
        verdict, details = _examine(case, scratch)
        counts[verdict] += 1
        print(f"{verdict:<10}{case.name}", flush=True)
        for label, text in details.items():
            print(f"  {label}: {private.sub(MASK, text)[:_LONGEST_DETAIL]}")
        if details and case.sql:
            print(indent(case.sql, "    "))
        scratch.drop_all()
    print(", ".join(f"{counts[verdict]} {verdict}" for verdict in _VERDICTS))
    return counts["same"] + counts["noted"] == len(cases)


def _examine(case: Case, scratch: Scratch) -> _Finding:
    try:
        got = case.observe(scratch)
    except InterfaceError:
        raise  # The keys or the endpoint are at fault, so no later case can do better.
    except Error as error:
        return _Finding("refused", {"expected": case.expected or "any answer", "error": str(error)})
    if case.expected is None:
        return _Finding("noted", {"got": got})
    if got == case.expected:
        return _Finding("same", {})
    return _Finding("different", {"expected": case.expected, "got": got})


def _clean_up(scratches: Sequence[Scratch]) -> bool:
    for scratch in scratches:
        scratch.drop_all()
    left = [f"  DROP {kind} IF EXISTS {name};" for each in scratches for name, kind in each.objects.items()]
    if left:
        print("These could not be dropped, and may still exist. Run:", *left, sep="\n", file=sys.stderr)
    return not left
