"""Signed requests through PyODPS, with our own retries and our own errors."""

from __future__ import annotations

import ipaddress
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit
from xml.etree.ElementTree import ParseError

import requests
import tenacity
import urllib3
from odps import ODPS, options
from odps.errors import BaseODPSError, ConnectTimeout
from odps.rest import RestClient, default_user_agent

from airflow_maxcompute.backend import NotSentError, ThrottledError, UnreachableError
from airflow_maxcompute.errors import Error, InterfaceError
from airflow_maxcompute.remote import failures
from airflow_maxcompute.remote.failures import StillSubmittingError
from airflow_maxcompute.remote.keys import Keys, account_of
from airflow_maxcompute.wire.address import Address

T = TypeVar("T")

CONNECT_SECONDS = 10
READ_SECONDS = 120

_BACK_OFF = tenacity.wait_random_exponential(multiplier=0.1, max=5)


class _RestClient(RestClient):  # type: ignore[misc]
    @property
    def session(self) -> requests.Session:
        session: requests.Session = super().session
        endpoint = urlsplit(self.endpoint)
        if session.trust_env and _is_loopback(endpoint.hostname or ""):
            # Bypass the environment's proxy, which would connect to its own loopback. PyODPS keeps a session
            # for each endpoint, so do the same for a tunnel on this host.
            tunnel = RestClient(self.account, f"{endpoint.scheme}://{endpoint.netloc}")
            session.trust_env = tunnel.session.trust_env = False
        return session


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def warm_up() -> None:
    """Have PyODPS build its User-Agent, for which it searches the installed packages once in each process."""
    default_user_agent()


def open_entry(address: Address) -> Any:
    """Build PyODPS's entry object, leaving its globals alone. This asks the endpoint for its Logview host."""
    with translated_errors(address):
        return ODPS(
            account=account_of(address),
            project=address.project,
            endpoint=address.endpoint,
            schema=address.schema,
            region_name=address.region,
            tunnel_endpoint=address.tunnel_endpoint,
            quota_name=address.quota_name,
            rest_client_cls=_RestClient,
            overwrite_global=False,
        )


class Transport:
    """Requests to the project's REST endpoint or, given `tunnel`, to that tunnel endpoint."""

    def __init__(self, keys: Keys, patience: float, *, tunnel: str | None = None) -> None:
        self.keys = keys
        self.address = address = keys.address
        self.patience = patience
        endpoint = tunnel or address.endpoint
        proxy = options.data_proxy if tunnel else options.api_proxy
        self._client = _RestClient(
            keys,
            endpoint,
            address.project,
            schema=None if tunnel else address.schema,
            # As in PyODPS, the tunnel is signed without a region.
            region_name=None if tunnel else address.region or ODPS._get_region_from_endpoint(endpoint),
            proxy=None if _is_loopback(urlsplit(endpoint).hostname or "") else proxy,
            retry_enabled=False,
        )

    def send(self, method: str, path: str, *, seconds: float = READ_SECONDS, **request: Any) -> Any:
        """Make one request, and raise what PyODPS raises. Call it within `once` or `persist`."""
        url, timeout = self._client.endpoint + path, (CONNECT_SECONDS, seconds)
        signer = self.keys.address
        try:
            return self._client.request(url, method, timeout=timeout, **request)
        except BaseODPSError as reply:
            if not (failures.advice_on_keys(reply) and self.keys.renew(signer)):
                raise
        # A request whose keys were refused had no effect, so even a submission may go again.
        return self._client.request(url, method, timeout=timeout, **request)

    def once(self, exchange: Callable[[], T]) -> T:
        with translated_errors(self.address, self._client.endpoint):
            return exchange()

    def persist(self, exchange: Callable[[], T], at_most: float = math.inf) -> T:
        """Make a request that is safe to repeat, retrying for `patience` seconds while it gets no answer."""
        return self._retrying(UnreachableError, at_most=at_most)(lambda: self.once(exchange))

    def offer(self, exchange: Callable[[], T]) -> T:
        """Make a request that must not take effect twice, retrying only when the service asks for that."""
        pending: StillSubmittingError | None = None

        def attempt() -> T:
            nonlocal pending
            try:
                return self.once(exchange)
            except StillSubmittingError as error:
                pending = error
                raise

        try:
            return self._retrying(ThrottledError, StillSubmittingError)(attempt)
        except Error as error:
            # The service was working on an earlier submission, so the job may have started whatever this
            # error says.
            if pending:
                raise UnreachableError(error.message) from error
            raise

    def _retrying(self, *errors: type[Error], at_most: float = math.inf) -> tenacity.Retrying:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(errors),
            wait=_pause,
            stop=tenacity.stop_before_delay(min(self.patience, at_most)),
            reraise=True,
        )


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = failures.seconds_to_wait(error.__cause__) if error else None
    return (asked or 0) + _BACK_OFF(state)


@contextmanager
def translated_errors(address: Address, endpoint: str | None = None) -> Iterator[None]:
    endpoint = endpoint or address.endpoint
    try:
        yield
    except ConnectTimeout as error:
        raise NotSentError(f"no answer from {endpoint}: connecting timed out") from error
    except BaseODPSError as error:
        raise failures.of_reply(error, address, endpoint) from error
    except (requests.exceptions.InvalidURL, requests.exceptions.InvalidHeader, UnicodeEncodeError):
        # Not chained: the original quotes the header, which may hold a key.
        raise InterfaceError(f"cannot make a request to {endpoint}; check it and the keys") from None
    except (OSError, urllib3.exceptions.HTTPError) as error:
        causes = list(_causes(error))
        # urllib3 counts a refused connection and an unknown host as kinds of connect timeout.
        unsent = any(isinstance(cause, urllib3.exceptions.ConnectTimeoutError) for cause in causes)
        raise (NotSentError if unsent else UnreachableError)(
            f"no answer from {endpoint}: {causes[-1]}"
        ) from error
    except (ParseError, ValueError, LookupError) as error:
        detail = f"{endpoint} did not answer as MaxCompute does ({error!r}); check the endpoint"
        raise UnreachableError(detail) from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
