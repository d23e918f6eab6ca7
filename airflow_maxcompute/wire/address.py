"""Where a project is and how to sign for it, and the file in which a local server leaves both."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from airflow_maxcompute.errors import InterfaceError

SERVER_FILE = "server.json"

_REQUIRED = ("endpoint", "project", "access_id", "secret")
_CREDENTIAL_TYPES = ("ecs_ram_role", "ram_role_arn", "oidc_role_arn", "credentials_uri", "default")


@dataclass(frozen=True)
class Address:
    endpoint: str
    project: str
    access_id: str = field(repr=False)
    secret: str = field(repr=False)
    sts_token: str | None = field(default=None, repr=False)
    region: str | None = None
    tunnel_endpoint: str | None = None
    quota_name: str | None = None
    schema: str | None = None
    credentials: Mapping[str, object] | None = field(default=None, repr=False, hash=False)
    """Settings for Alibaba's credentials library, which then supplies the keys."""

    def __post_init__(self) -> None:
        has_role = self.credentials is not None
        if has_role and not _names_a_type(self.credentials):
            types = ", ".join(_CREDENTIAL_TYPES)
            raise InterfaceError(f'the credentials must be like {{"type": ...}}, with one of {types}')
        # PyODPS would fill a blank from its globals, the environment or a public default.
        for name in ("endpoint", "project") if has_role else _REQUIRED:
            value = getattr(self, name)
            if not isinstance(value, str) or not value.strip():
                raise InterfaceError(f"the MaxCompute {name} is blank; set it")
            object.__setattr__(self, name, value.strip())
        for name in ("endpoint", "tunnel_endpoint"):
            if (url := getattr(self, name)) and not _is_http_url(url):
                raise InterfaceError(f"the MaxCompute {name} {url!r} is not an http:// or https:// URL")


def _names_a_type(credentials: object) -> bool:
    return isinstance(credentials, Mapping) and credentials.get("type") in _CREDENTIAL_TYPES


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def write_server_file(home: str | os.PathLike[str], address: Address) -> None:
    """Announce that this process serves the project in `home`. Only the owner can read the keys."""
    path = Path(home, SERVER_FILE)
    fields = {name: getattr(address, name) for name in _REQUIRED} | {"pid": os.getpid()}
    try:
        _replace_privately(path, json.dumps(fields))
    except OSError as error:
        raise InterfaceError(f"cannot write {path}: {error.strerror}") from error


def _replace_privately(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def find_server(home: str | os.PathLike[str]) -> Address | None:
    """Return the address of the server that runs on `home`, if one does."""
    path = Path(home, SERVER_FILE)
    try:
        fields = json.loads(path.read_bytes())
        return Address(*(fields[name] for name in _REQUIRED)) if _is_running(fields["pid"]) else None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InterfaceError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InterfaceError(f"{path} is damaged; delete it and start the server again") from error


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
