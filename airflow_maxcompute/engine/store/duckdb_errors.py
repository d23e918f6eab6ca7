"""DuckDB's exceptions in MaxCompute's words."""

from __future__ import annotations

import errno
import logging
import os
import re

import duckdb

from airflow_maxcompute.engine.store.database import MEMORY_VARIABLE
from airflow_maxcompute.errors import (
    DatabaseError,
    OperationalError,
    cancelled,
    data_overflow,
    error_from_text,
    illegal_cast,
    internal_error,
    invalid_value,
    not_emulated,
    semantic_error,
)

log = logging.getLogger(__name__)

_OUR_OWN = re.compile(
    r"[\w ]*Error: (?:Python exception [^\n]*?: )?(ODPS-\d{7}:.*?)(?:\n\n(?:At:|LINE ).*)?", re.DOTALL
)
_FAULT_OF_A_FILE = re.compile(
    r"(?:FATAL|TransactionContext) Error: .*(?:Could not \w+ file|checkpoint)", re.DOTALL
)

# The first match decides. DuckDB's own text is never shown: it names generated tables and columns.
_TRANSLATIONS = (
    (r"More than one row returned", invalid_value, "a scalar subquery returned more than one row"),
    (r"(?i)division by zero|modulo by zero", invalid_value, "divide by zero"),
    (r"(?i)max expression depth", semantic_error, "the statement is nested too deeply; flatten it"),
    (r"Failure in decode", not_emulated, "a STRING that is not valid UTF-8; keep the value as BINARY"),
    (r"Out of Range Error|Conversion Error.*range", data_overflow, "a value is out of range for its type"),
    (r"Conversion Error.*DECIMAL", data_overflow, "a value has too many digits for its DECIMAL type"),
    (r"Conversion Error", illegal_cast, "a value cannot be converted to the type that is needed"),
    (r"Invalid Input Error|Syntax Error", invalid_value, "a function or operator cannot take this value"),
    (r"Binder Error|Not implemented Error", not_emulated, "this combination of clauses"),
)


class OutOfMemoryError(OperationalError):
    """DuckDB reached its limit in work that it cannot spill."""


def translate(error: duckdb.Error) -> DatabaseError:
    text = str(error)
    if isinstance(error, duckdb.InterruptException):
        return cancelled("it was stopped")
    if ours := _OUR_OWN.fullmatch(text):
        return error_from_text(ours[1])
    log.debug("DuckDB failed", exc_info=error)
    if isinstance(error, duckdb.OutOfMemoryException):
        return OutOfMemoryError(f"the emulator ran out of memory; use less data, or raise {MEMORY_VARIABLE}")
    # A commit or a checkpoint passes a fault of the disk on as text.
    if isinstance(error, duckdb.IOException) or _FAULT_OF_A_FILE.match(text):
        log.error("DuckDB cannot use its files: %s", text)
        reasons = [reason for reason in map(os.strerror, errno.errorcode) if reason in text]
        reason = max(reasons, key=len, default="its log has the details")
        return OperationalError(f"the emulator cannot use its files: {reason}")
    for pattern, failure, detail in _TRANSLATIONS:
        if re.search(pattern, text):
            return failure(detail)
    log.error("DuckDB failed unexpectedly", exc_info=error)
    return internal_error("the emulator could not run this statement; its log has the details")
