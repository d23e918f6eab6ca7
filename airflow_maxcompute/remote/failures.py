"""What the service's refusals and failures mean: above all, whether another try is safe and can help."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import ParseError

from odps.errors import NoPermission, RequestQuotaExceeded

from airflow_maxcompute.backend import (
    InstanceNotFoundError,
    NotAllowedError,
    PartialCommitError,
    RejectedError,
    ThrottledError,
    UnreachableError,
)
from airflow_maxcompute.errors import (
    DatabaseError,
    Error,
    InterfaceError,
    OperationalError,
    ProgrammingError,
    ddl_failed,
    error_from_text,
)
from airflow_maxcompute.wire import documents
from airflow_maxcompute.wire.address import Address

_KEY_ADVICE = "check the access id and the secret"
_TOKEN_ADVICE = "renew the STS token if there is one, and check this machine's clock"
_ADVICE = {
    "SignatureNotMatch": _KEY_ADVICE,
    "AuthorizationRequired": _KEY_ADVICE,
    "MissingArgument": f"{_KEY_ADVICE}, and that no proxy drops the Authorization header",
    "Unauthorized": f"{_KEY_ADVICE}, and the STS token if there is one",
    "AuthenticationRequestExpired": _TOKEN_ADVICE,
    "RequestTimeTooSkewed": "check this machine's clock",
}
_CODE = re.compile(r"ODPS-\d{7}:")
_EXPIRED = re.compile(r"ODPS-0410031|(security|sts).?token\b.{0,40}expired|SecurityTokenExpired", re.I)
# The service reportedly forgets an STS key once it has expired, so the two cannot be told apart.
_UNKNOWN_KEY = re.compile(r"AccessKeyIdNotFound|InvalidAccessKeyId|ODPS-0410051")
_ECHOED_KEY = re.compile(r"(?<=not found: )\S+|(?<=AccessKeyId ')[^']+")
_FLOW_CONTROL = re.compile(r"rejected by flow control|too many (running )?instances", re.I)
_NO_PROJECT = re.compile(r"NoSuchProject|ODPS-0420111|project not found", re.I)
_NOT_ALLOWED = re.compile(r"ODPS-(0110011|0130013|0420095)")
# The parser's and the planner's errors of severity 1. The manual advises a retry only for 0140181.
_DOES_NOT_COMPILE = re.compile(r"ODPS-(?!0140181)01[34]\d{3}1")
# DDL fails with one code for every cause. These causes are transient: a clash with another job, or a
# fault of the metadata store. Two writes that both add a partition clash with AlreadyExistsException.
# The message quotes names such as retry_count, so only whole words and Java's class names count.
_TRANSIENT_DDL_FAULT = re.compile(
    r"\b(?i:(Simple)?lock(ed|s)?|conflict(s|ed|ing)?|concurren(t|tly|cy))\b"
    r"|\b(?i:internal error|time[ d]*out|retry|try again)\b|ODPS-0010000|\bOTS|LockKey"
    r"|(Conflict|Concurrent|Timeout)\w*Exception|AlreadyExistsException\(message:Partition"
)
_BAD_REQUEST = ("InvalidParameter", "SchemaParseError")
_ROLLBACK_FAILED = "ODPS-0110999"


class StillSubmittingError(UnreachableError):
    """The service is still working on an earlier submission of this key, and asks to be asked again."""


def of_instance(text: str) -> DatabaseError:
    """Rebuild the error that a failed instance reports, which may come wrapped in XML or after a preamble."""
    with suppress(ParseError):
        document = documents.parse(text.strip().encode())
        text = f"{document.findtext('Code', '')} {document.findtext('Message', text)}"
    code = _CODE.search(text)
    error = error_from_text(text[code.start() :] if code else text)
    # Keep a preamble of more than two words, since it adds facts such as which task failed and in which file.
    if code and len(text[: code.start()].split()) > 2:
        return _class_of(error)(text.strip())
    return _class_of(error)(error.message, code=error.code, location=error.location)


def _class_of(error: DatabaseError) -> type[DatabaseError]:
    if error.code == ddl_failed.code and _TRANSIENT_DDL_FAULT.search(error.message):
        return OperationalError
    # A known code decides, since its message may quote the user's SQL or data.
    if type(error) is not DatabaseError:
        return type(error)
    code = error.code or ""
    if code == _ROLLBACK_FAILED:
        return PartialCommitError
    if _NOT_ALLOWED.match(code) or "Exceed Cost Limit" in error.message:
        return NotAllowedError
    if _FLOW_CONTROL.search(error.message):
        return OperationalError
    return ProgrammingError if _DOES_NOT_COMPILE.match(code) else DatabaseError


def of_reply(reply: Any, address: Address, endpoint: str) -> Error:
    """Translate the error that PyODPS raises for a reply."""
    status, text = reply.status_code, str(reply.args[0]).strip()
    # A gateway can give a 5xx for a request that got through, whatever its text says.
    if status is None or status >= 500 or status in (408, 409):
        is_pending = status == 409 and seconds_to_wait(reply) is not None
        error_class = StillSubmittingError if is_pending else UnreachableError
        return error_class(f"{endpoint} is unavailable: {text[:500]}")
    # Test the code before searching the message, which may quote the user's SQL.
    if reply.code == "ParseError":
        return _rejection(text)
    if status == 429 or isinstance(reply, RequestQuotaExceeded) or _FLOW_CONTROL.search(text):
        return ThrottledError(f"{endpoint} is throttling requests: {text[:500]}")
    if advice := advice_on_keys(reply):
        reason = _ECHOED_KEY.sub("***", text)
        return InterfaceError(f"{endpoint} refused the request's keys ({reason}); {advice}")
    if _NO_PROJECT.search(f"{reply.code} {text}"):
        return InterfaceError(f"{endpoint} has no project {address.project!r}; check the project and region")
    if reply.code in (None, str(status)):
        return InterfaceError(f"{endpoint} answered HTTP {status}, but not as MaxCompute; check the endpoint")
    if status == 404 and "instance" in f"{reply.code} {text}".lower():
        return InstanceNotFoundError(text)
    error = of_instance(text)
    if is_denial(reply):
        return NotAllowedError(error.message, code=error.code)
    return _rejection(text) if reply.code in _BAD_REQUEST else error


def _rejection(text: str) -> RejectedError:
    error = of_instance(text)
    return RejectedError(error.message, code=error.code, location=error.location)


def advice_on_keys(reply: Any) -> str | None:
    """Say what to do if a reply refuses the keys themselves, rather than what they were used for."""
    if not 400 <= (reply.status_code or 0) < 500:
        return None
    text = f"{reply.code} {reply.args[0]}"
    if reply.code == "ParseError" or (reply.code == "MissingArgument" and reply.status_code != 403):
        return None
    if _EXPIRED.search(text):
        return _TOKEN_ADVICE
    if _UNKNOWN_KEY.search(text):
        return "check the access id, and renew the STS token if there is one"
    return _ADVICE.get(reply.code, _KEY_ADVICE if reply.status_code == 401 else None)


def is_denial(reply: Any) -> bool:
    """Tell whether a reply accepts the keys, but denies their account a permission."""
    denies = isinstance(reply, NoPermission) or _NOT_ALLOWED.search(str(reply.args[0]))
    return bool(denies) and not advice_on_keys(reply)


def seconds_to_wait(reply: BaseException | None) -> int | None:
    seconds = (getattr(reply, "response_headers", None) or {}).get("Retry-After", "").strip()
    return int(seconds) if seconds.isdecimal() else None
