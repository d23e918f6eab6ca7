"""Reads records that are not to be saved, and so need no journal."""

from __future__ import annotations

import threading
from typing import Any, TypeVar

from cachetools import LRUCache

from airflow_maxcompute.tasks.model.stored import from_stored
from airflow_maxcompute.tasks.state.journal import ReadOnlyStore, Store

_KEPT = 4096

T = TypeVar("T")

_decoded: LRUCache[tuple[str, type], tuple[object, Any]] = LRUCache(_KEPT)
_lock = threading.Lock()


def read_record(store: Store, key: str, kind: type[T]) -> T:
    """Return a record that is the caller's own."""
    if isinstance(store, ReadOnlyStore):
        return store.record(key, kind)
    return kind() if (stored := store.get(key)) is None else from_stored(kind, stored)


def shared_record(store: Store, key: str, kind: type[T]) -> T:
    """Return a record that must not be changed. It is read each time, and decoded only if it differs.

    This is for one that is as large as its graph, of which each task needs only a little.
    """
    if isinstance(store, ReadOnlyStore):
        return store.record(key, kind)
    if (stored := store.get(key)) is None:
        return kind()
    with _lock:
        known = _decoded.get((key, kind))
        if known is None or known[0] != stored:
            known = _decoded[key, kind] = stored, from_stored(kind, stored)
    record: T = known[1]
    return record
