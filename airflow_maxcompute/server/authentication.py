"""Checking a request's signature, in MaxCompute's versions 2 and 4, or its bearer token."""

from __future__ import annotations

import base64
import hmac
import re
import time
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from urllib.parse import parse_qsl, unquote

from starlette.requests import Request

from airflow_maxcompute.server.exchange import API_PREFIX, RefusalError

MAX_CLOCK_SKEW = timedelta(minutes=15)
BEARER_HEADER = "x-odps-bearer-token"
WHOLE_PROJECT = "project"
"""The scope of a token that stands in for the keys."""

_AUTHORIZATION = re.compile(
    r"ODPS (?P<access_id>[^/:]+)(?:/(?P<scope>\d{8}/[^/]+/odps/aliyun_v4_request))?:(?P<signature>.+)"
)


def check_signature(request: Request, access_id: str, secret: str) -> None:
    """Refuse a request unless it was signed with these keys, and lately. Any STS token may come with it."""
    if BEARER_HEADER in request.headers:
        if not admits(request.headers[BEARER_HEADER], WHOLE_PROJECT, secret):
            raise RefusalError(403, "Unauthorized", "the bearer token is wrong or has expired; get another")
        return
    claim = _AUTHORIZATION.fullmatch(request.headers.get("authorization", ""))
    if claim is None:
        raise RefusalError(403, "MissingArgument", "the request has no Authorization by an access key")
    if claim["access_id"] != access_id:
        message = f"ODPS-0410051:Invalid credentials - accessKeyId not found: {claim['access_id']}"
        raise RefusalError(403, "AccessKeyIdNotFound", message)
    digest = hmac.digest(_signing_key(secret, claim["scope"]), _text_to_sign(request).encode(), "sha1")
    if not hmac.compare_digest(base64.b64encode(digest), claim["signature"].encode()):
        message = "ODPS-0410042:Invalid signature value - the signature does not match the server's keys"
        raise RefusalError(403, "SignatureNotMatch", message)
    if not _is_recent(request.headers.get("date", "")):
        raise RefusalError(403, "RequestTimeTooSkewed", "the request's Date is more than 15 minutes off")


def make_token(scope: str, expiry: str, secret: str) -> str:
    """Return a token that is good for `scope` alone, until `expiry` in seconds since 1970."""
    claim = f"{scope}\n{expiry}".encode(errors="replace")
    return f"{expiry}.{hmac.digest(secret.encode(), claim, 'sha256').hex()}"


def admits(token: str, scope: str, secret: str) -> bool:
    expiry = token.partition(".")[0]
    genuine = hmac.compare_digest(token.encode(), make_token(scope, expiry, secret).encode())
    return genuine and time.time() < int(expiry)


def _signing_key(secret: str, scope: str | None) -> bytes:
    if scope is None:
        return secret.encode()
    key = f"aliyun_v4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key


def _text_to_sign(request: Request) -> str:
    # Clients unquote the query before they split it, so it is unquoted twice.
    query = dict(parse_qsl(unquote(request.scope["query_string"]), keep_blank_values=True))
    resource = request.scope["path"].removeprefix(API_PREFIX)
    if query:
        resource += "?" + "&".join(f"{key}={value}" if value else key for key, value in sorted(query.items()))
    # Each look-up in the request's headers would search them all. Of a repeated header, the first counts.
    headers = dict(reversed(request.headers.items()))
    fields = headers | query
    return "\n".join(
        [
            request.method,
            *(headers.get(name, "") for name in ("content-md5", "content-type", "date")),
            *(f"{name}:{fields[name]}" for name in sorted(fields) if name.startswith("x-odps-")),
            resource,
        ]
    )


def _is_recent(date: str) -> bool:
    try:
        return abs(datetime.now(UTC) - parsedate_to_datetime(date)) <= MAX_CLOCK_SKEW
    except (ValueError, TypeError, OverflowError):
        return False
