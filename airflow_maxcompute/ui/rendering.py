"""Templates, and the helpers that they use. Everything is escaped, since a page has Airflow's origin."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from airflow.configuration import conf
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlglot.tokens import Tokenizer

from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.tokens import Kind, Source, tokenize
from airflow_maxcompute.tasks.model.masking import Secrets

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'self'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_KEYWORDS = {word for phrase in Tokenizer.KEYWORDS for word in phrase.split()}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def airflow_url(*parts: str, **query: object) -> str:
    """Return a path in Airflow's UI, below its `base_url`."""
    base = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
    given = {name: value for name, value in query.items() if value}
    return "/".join([base, *(quote(part, safe="") for part in parts)]) + (
        f"?{urlencode(given)}" if given else ""
    )


def url(*parts: str, **query: object) -> str:
    return airflow_url("maxcompute", *(parts or [""]), **query)


def highlight(sql: str) -> Iterator[tuple[str, str]]:
    """Yield the text in pieces, each with its style. Between tokens there are only spaces and comments."""
    try:
        tokens = tokenize(Source(sql))
    except Error:
        tokens = []
    position = 0
    for token in tokens:
        yield "comment", sql[position : token.start]
        yield (
            "keyword" if token.kind is Kind.WORD and token.key in _KEYWORDS else token.kind.value,
            token.text,
        )
        position = token.end
    yield "comment", sql[position:]


def duration(span: float | timedelta | None) -> str:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if seconds is None:
        return ""
    if seconds < 60:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s"
    (unit, size), (smaller, step) = next(pair for pair in pairwise(_UNITS) if seconds >= pair[0][1])
    rest = int(seconds % size // step)
    return f"{int(seconds // size)} {unit}" + (f" {rest} {smaller}" if rest else "")


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(url=url, airflow_url=airflow_url)
_TEMPLATES.filters.update(highlight=highlight, duration=duration, masked=Secrets().hide)


def render(request: Request, template: str, status: int = 200, **context: Any) -> Response:
    page = _TEMPLATES.get_template(template).render(
        visitor=getattr(request.state, "visitor", None), **context
    )
    return HTMLResponse(page, status, _HEADERS)


def redirect(*parts: str) -> Response:
    return RedirectResponse(url(*parts), 303)
