"""The settings of service conditions: latency, the tunnel's quotas, and connection resets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple


class QuotaKind(Enum):
    """The kinds of tunnel request with a quota. It is per table, but per project for instance downloads."""

    INSTANCE_DOWNLOAD_SESSION = auto()
    TABLE_DOWNLOAD_SESSION = auto()
    UPLOAD_SESSION = auto()
    BLOCK = auto()
    COMMIT = auto()


class Quota(NamedTuple):
    requests: int
    seconds: float


# From "Overview of the data transmission service" in MaxCompute's manual.
TUNNEL_QUOTAS = {
    QuotaKind.INSTANCE_DOWNLOAD_SESSION: Quota(200, 300),
    QuotaKind.TABLE_DOWNLOAD_SESSION: Quota(200, 300),
    QuotaKind.UPLOAD_SESSION: Quota(500, 300),
    QuotaKind.BLOCK: Quota(500, 300),
    QuotaKind.COMMIT: Quota(75, 15),
}


@dataclass(frozen=True, kw_only=True)
class ServiceConditions:
    """The recorded latencies, the quotas, and connection resets."""

    seed: int | None = None
    """With a seed, the same requests in the same order meet the same latencies and resets."""
    latency_scale: float = 1
    reset_rate: float = 0.01
    """The share of requests whose connection is reset. A recording on a bad line had nine times as many."""
    tunnel_quotas: Mapping[QuotaKind, Quota] = field(default_factory=TUNNEL_QUOTAS.copy)
    concurrent_jobs: int = 2500
    """A guess. The service's own limit may differ by region."""
