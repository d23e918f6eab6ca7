"""Takes out of the service's messages whatever would identify an account, or open it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.tasks.model.masking import MASK, masked_properties

_PRIVATE_SHAPES = (
    r"https?://[^\s'\")]+",  # A Logview link holds a token.
    r"\b(?:ALIYUN|RAM)\$[^\s'\",\]]+",
    r"\b(?:LTAI|STS\.|[vp]4_)\w+",
    r"\b\d{1,3}(?:\.\d{1,3}){3}\b",
)


def private_text(backend: Backend, hints: Mapping[str, str]) -> re.Pattern[str]:
    values: list[str | None] = [backend.project]
    values += [hints[flag] for flag, shown in masked_properties(hints).items() if shown == MASK]
    if isinstance(backend, RemoteBackend):
        address = backend.address
        values += [address.access_id, address.secret, address.sts_token, address.schema, address.quota_name]
        values += [urlsplit(url).hostname for url in (address.endpoint, address.tunnel_endpoint) if url]
    longest_first = sorted(filter(None, values), key=len, reverse=True)
    return re.compile("|".join([*_PRIVATE_SHAPES, *(rf"(?<!\w){re.escape(v)}(?!\w)" for v in longest_first)]))
