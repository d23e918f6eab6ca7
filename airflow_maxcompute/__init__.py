"""MaxCompute tasks on Airflow, and a PEP 249 driver for the bundled emulator."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from airflow_maxcompute.errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    Warning,
)

if TYPE_CHECKING:
    from airflow_maxcompute.dbapi import connect
    from airflow_maxcompute.scheduling.loader import load_task_dags

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "DatabaseError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Warning",
    "connect",
    "load_task_dags",
]

_PEP_249_NAMES = """
    connect Connection Cursor apilevel threadsafety paramstyle STRING BINARY NUMBER DATETIME ROWID
    Date Time Timestamp Binary DateFromTicks TimeFromTicks TimestampFromTicks
"""
# Loaded on first use: every Airflow command imports this package to discover the provider.
_LAZY = {"load_task_dags": "scheduling.loader", **dict.fromkeys(_PEP_249_NAMES.split(), "dbapi")}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
