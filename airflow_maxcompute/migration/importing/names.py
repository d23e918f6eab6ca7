"""Names that the loader keeps as they are. Each is also a file's name, so none can lead out of its folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count

from airflow_maxcompute.tasks.loading.flows.layout import as_name

# Of a name's 128 bytes, this leaves room for a number, and a flow's for the label of a cycle too.
TASK_BYTES, FLOW_BYTES = 120, 72
# `wait_for_previous` gives the first four a meaning of their own, and Windows the rest.
RESERVED = ("self", "true", "false", "none", "con", "prn", "aux", "nul")


def plain_name(text: str, limit: int = TASK_BYTES) -> str:
    # Twice, since lowering a letter may give a mark that is no letter.
    return as_name(as_name(text)).encode()[:limit].decode(errors="ignore").strip("_") or "node"


def numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*RESERVED, *taken}

    def claim(self, text: str) -> str:
        name = next(each for each in numbered(plain_name(text)) if each not in self.taken)
        self.taken.add(name)
        return name
