"""The statements that were compiled lately, since a task sends the same ones on every tick."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from operator import itemgetter
from typing import Any

from cachetools import LRUCache

MAX_BYTES = 64 * 2**20


class CompiledCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: LRUCache[Hashable, tuple[Any, int]] = LRUCache(MAX_BYTES, itemgetter(1))

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._kept.get(key, (None, 0))[0]

    def put(self, key: Hashable, compiled: object, size: int) -> None:
        """Keep `compiled`, which takes about `size` bytes, unless it would push too much else out."""
        if size <= MAX_BYTES // 8:
            with self._lock:
                self._kept[key] = compiled, size
