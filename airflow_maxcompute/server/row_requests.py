"""What a request for rows asks of either tunnel, and the reply that streams them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from airflow_maxcompute.server.exchange import invalid_argument

_ROW_RANGE = re.compile(r"\(([0-9]{1,18}),\s*([0-9]{1,18})\)")


Batch_contra = TypeVar("Batch_contra", contravariant=True)


class Encoder(Protocol[Batch_contra]):
    def encode(self, batch: Batch_contra, /) -> bytes: ...

    def footer(self) -> bytes: ...


def chosen_rows(request: Request, count: int) -> range:
    match = _ROW_RANGE.fullmatch(request.query_params.get("rowrange", ""))
    if match is None:
        raise invalid_argument("write rowrange as (start,count)")
    start, length = map(int, match.groups())
    return range(count)[start : start + length]


def chosen_columns(request: Request, names: Sequence[str]) -> list[int]:
    chosen = named_columns(request.query_params.get("columns"), names)
    # Arrow clients expect the columns in their own order, whichever order they ask in.
    return sorted(chosen) if "arrow" in request.query_params else chosen


def named_columns(wanted: str | None, names: Sequence[str]) -> list[int]:
    indexes = {name.lower(): index for index, name in enumerate(names)}
    try:
        return [indexes[name] for name in (wanted.lower().split(",") if wanted else indexes)]
    except KeyError as error:
        raise invalid_argument(f"there is no column {error}; the columns are {', '.join(names)}") from error


def rows_reply(encoder: Encoder[Batch_contra], batches: Iterable[Batch_contra]) -> Response:
    """Stream encoded rows. The first chunk is encoded early, so that a fault in it gets an error reply."""

    def encode() -> Iterator[bytes]:
        yield from map(encoder.encode, batches)
        yield encoder.footer()

    chunks = encode()
    return StreamingResponse(itertools.chain([next(chunks)], chunks), media_type="application/octet-stream")
