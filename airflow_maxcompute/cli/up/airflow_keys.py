"""The keys that all parts of the private Airflow must share, whoever wrote its `airflow.cfg`.

Airflow stores them only when it writes that file itself. Otherwise each process makes up its own, and the
API server refuses the scheduler's tokens.
"""

from __future__ import annotations

from pathlib import Path

from airflow_maxcompute.cli.secret_files import remembered_secrets
from airflow_maxcompute.cli.up.airflow_cfg import configured

_SIGNING_KEYS = ("AIRFLOW__API_AUTH__JWT_SECRET", "AIRFLOW__API__SECRET_KEY")
_FERNET_FILE = "fernet_keys"


def key_settings(airflow_home: Path) -> dict[str, str]:
    """Return the keys as environment variables."""
    airflow_home.mkdir(mode=0o700, parents=True, exist_ok=True)
    values = remembered_secrets(airflow_home / "signing_keys.json", *_SIGNING_KEYS)
    settings = dict(zip(_SIGNING_KEYS, values, strict=True))
    if fernet_keys := _remembered_fernet_keys(airflow_home):
        settings["AIRFLOW__CORE__FERNET_KEY"] = ",".join(fernet_keys)
    return settings


def remember_fernet_key(airflow_home: Path) -> None:
    """Keep the key of `airflow.cfg`, so that what it encrypted can be read after the file is replaced."""
    given = configured(airflow_home, "core", "fernet_key").replace(",", " ").split()
    keys = [*given, *_remembered_fernet_keys(airflow_home)]
    (file := airflow_home / _FERNET_FILE).touch(mode=0o600)
    file.write_text("\n".join(dict.fromkeys(keys)), encoding="utf-8")


def _remembered_fernet_keys(airflow_home: Path) -> list[str]:
    file = airflow_home / _FERNET_FILE
    return file.read_text(encoding="utf-8").split() if file.exists() else []
