"""A partition as the tunnel and its clients write it: `ds=20250101,region='east'`."""

from __future__ import annotations

import re

from airflow_maxcompute.errors import ProgrammingError


def parse_partition(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for level in re.split("[,/]", text) if text else ():
        key, _, value = (part.strip() for part in level.partition("="))
        if not key or not value or key.lower() in values:
            raise ProgrammingError(f"cannot read the partition {text[:200]!r}; write key=value,key=value")
        values[key.lower()] = value.strip("'\"")
    return values
