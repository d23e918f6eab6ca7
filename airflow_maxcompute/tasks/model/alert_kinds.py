"""The kinds of alert, and those that a task or a user can ask for."""

from __future__ import annotations

from enum import StrEnum


class AlertKind(StrEnum):
    START = "start"
    SUCCESS = "success"
    FAILED = "failed"
    QUARANTINE = "quarantine"
    DELAY = "delay"
    DEADLINE = "deadline"
    WARN = "warn"
    RECOVERED = "recovered"
    UNKNOWN = "unknown"
    MISSING = "missing"
    HELD = "held"
    RETENTION = "retention"


SUBSCRIBABLE = (
    AlertKind.START,
    AlertKind.SUCCESS,
    AlertKind.FAILED,
    AlertKind.QUARANTINE,
    AlertKind.DELAY,
    AlertKind.DEADLINE,
    AlertKind.WARN,
)
