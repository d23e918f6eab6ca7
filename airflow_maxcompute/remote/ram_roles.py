"""Keys that Alibaba's credentials library fetches and renews, for a connection that asks for that."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Mapping
from typing import Any

from cachetools import LRUCache, cached
from odps.accounts import CredentialProviderAccount

from airflow_maxcompute.backend import NotSentError
from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.wire.address import Address

# The library quotes whole replies and URLs in its errors.
_SECRET = re.compile(r"((?:Secret|Token|Signature)\W{1,4}|\?)[^\s,\"']+", re.I)
# Shared by the process, so that each new hook does not fetch new keys.
_PROVIDERS: LRUCache[str, _Provider] = LRUCache(64)
_LOCK = threading.Lock()


class _Provider:
    """Gets keys from Alibaba's credentials client, and masks the secrets in its errors.

    PyODPS calls `get_credentials` when `get_credential` fails, so both must raise the real cause.
    """

    def __init__(self, client: Any, kind: str) -> None:
        self._client = client
        self._kind = kind

    def get_credential(self) -> Any:
        try:
            return self._client.get_credential()
        except Exception as error:
            reason = _SECRET.sub(r"\1***", str(error))
            raise NotSentError(f"the {self._kind} credentials gave no keys: {reason}") from None

    get_credentials = get_credential


class _RoleAccount(CredentialProviderAccount):  # type: ignore[misc]
    def reload(self, force: bool = False) -> None:
        """Keep to the role: PyODPS would take other keys from the environment, and log them."""


def role_account(address: Address) -> Any:
    return _RoleAccount(_provider(_settings(address)))


def forget_role_keys(address: Address) -> None:
    with _LOCK:
        _PROVIDERS.pop(_settings(address), None)


def _settings(address: Address) -> str:
    """Return the credentials library's settings as JSON, which is also the key of the cache.

    They include the connection's own keys, with which a role is assumed.
    """
    keys = {
        "access_key_id": address.access_id,
        "access_key_secret": address.secret,
        "security_token": address.sts_token,
    }
    given = {name: value for name, value in keys.items() if value}
    return json.dumps({**given, **(address.credentials or {})}, sort_keys=True)


@cached(_PROVIDERS, key=str, lock=_LOCK)
def _provider(settings: str) -> _Provider:
    try:
        from alibabacloud_credentials.client import Client
        from alibabacloud_credentials.models import Config
    except ImportError as error:
        raise InterfaceError("RAM roles need `pip install 'airflow-maxcompute[ram]'`") from error
    options: Mapping[str, Any] = json.loads(settings)
    try:
        client = Client() if options["type"] == "default" else Client(Config(**options))
    except (TypeError, ValueError) as error:
        raise InterfaceError(f"the {options['type']} credentials are not usable: {error}") from None
    return _Provider(client, options["type"])
