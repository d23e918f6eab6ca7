"""Reads the private Airflow's `airflow.cfg`, which its user may have written."""

from __future__ import annotations

import configparser
from pathlib import Path

from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.tasks.loading.pending_edits import MAX_WAIT_SECONDS

_PARSE_TIMEOUTS = {("core", "dagbag_import_timeout"): 30, ("dag_processor", "dag_file_processor_timeout"): 50}
"""The settings that limit the time of a parse, each with Airflow's default in seconds."""


def configured(airflow_home: Path, section: str, key: str) -> str:
    """Return a setting's value in `airflow.cfg`, or "" if it is not there."""
    file, settings = airflow_home / "airflow.cfg", configparser.ConfigParser(interpolation=None, strict=False)
    try:
        # In the locale's encoding and with no BOM, since Airflow reads it so.
        settings.read(file)
    except (configparser.Error, UnicodeDecodeError) as error:
        raise InterfaceError(
            f"Airflow cannot read {file}; save it as UTF-8 without a BOM, with each `key = value` below "
            f"a [section]. {error}"
        ) from None
    return settings.get(section, key, fallback="")


def parse_timeouts(airflow_home: Path) -> dict[str, str]:
    """Return Airflow's parse timeouts as environment variables.

    Each is lengthened by the time that a loader may wait for `up` to apply an edit.
    """
    timeouts = {}
    for (section, key), default in _PARSE_TIMEOUTS.items():
        text = configured(airflow_home, section, key)
        try:
            seconds = round(float(text or default))
        except (ValueError, OverflowError):
            place = f"[{section}] {key} in {airflow_home / 'airflow.cfg'}"
            raise InterfaceError(f"{place} is {text!r}; give a number of seconds") from None
        # Zero or less turns the timeout off, so such a setting is left alone.
        if seconds > 0:
            timeouts[f"AIRFLOW__{section}__{key}".upper()] = str(seconds + MAX_WAIT_SECONDS)
    return timeouts
