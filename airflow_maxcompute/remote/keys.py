"""The keys that sign requests, and their renewal once the service refuses them."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from odps.accounts import CloudAccount, StsAccount

from airflow_maxcompute.errors import Error
from airflow_maxcompute.remote.ram_roles import forget_role_keys, role_account
from airflow_maxcompute.wire.address import Address

log = logging.getLogger(__name__)


class _StsAccount(StsAccount):  # type: ignore[misc]
    def reload(self, force: bool = False) -> None:
        """Keep the keys that were given: PyODPS would take others from the environment, and log them."""


def account_of(address: Address) -> Any:
    if address.credentials:
        return role_account(address)
    if address.sts_token:
        return _StsAccount(address.access_id, address.secret, address.sts_token.strip())
    return CloudAccount(address.access_id, address.secret)


class Keys:
    """Signs requests as a PyODPS account does. A project's REST endpoint and its tunnel share one `Keys`."""

    def __init__(self, address: Address, reread: Callable[[], Address] | None = None) -> None:
        self._reread = reread
        self._current = address, account_of(address)

    @property
    def address(self) -> Address:
        return self._current[0]

    def sign_request(self, *arguments: Any, **options: Any) -> None:
        self._current[1].sign_request(*arguments, **options)

    def renew(self, refused: Address) -> bool:
        """Try to replace the refused keys, and tell whether they were replaced, here or by another thread."""
        if refused.credentials and self.address is refused:
            # The library renews keys before they expire, but cannot know that they were revoked.
            forget_role_keys(refused)
            self._current = replace(refused), account_of(refused)
        elif self._reread and self.address is refused:
            try:
                fresh = self._reread()
            except Error as error:
                log.warning("Could not read the keys again: %s", error)
                return False
            # Keys that are meant for another endpoint must not be shown to this one.
            if fresh != refused and fresh.endpoint == refused.endpoint:
                self._current = fresh, account_of(fresh)
        return self.address is not refused
