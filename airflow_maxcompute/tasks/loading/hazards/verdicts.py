"""Remembers, from one `check` to the next, which statements compiled. It holds no SQL and no message."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
from platformdirs import user_cache_path


class Verdict(NamedTuple):
    is_compiled: bool
    columns: str | None = None
    """What a CREATE TABLE … AS made, which stands for it wherever that table is used."""


def digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(errors="backslashreplace"), digest_size=12).hexdigest()


class Verdicts:
    """Those of one folder, by a digest of all that they depend on. A lost or damaged file only costs time."""

    def __init__(self) -> None:
        self._earlier: dict[str, Verdict] = {}
        self._present: dict[str, Verdict] = {}

    @classmethod
    @contextmanager
    def of(cls, folder: Path) -> Iterator[Verdicts]:
        """Read a folder's verdicts from the user's cache, and in the end write those that were used."""
        file = user_cache_path("airflow-maxcompute") / "check" / f"{digest(os.path.realpath(folder))}.json"
        verdicts = cls()
        with suppress(OSError, ValueError):
            engine, earlier = msgspec.json.decode(file.read_bytes(), type=tuple[str, dict[str, Verdict]])
            verdicts._earlier = earlier if engine == _engine_version() else {}
        yield verdicts
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                draft.write(msgspec.json.encode((_engine_version(), verdicts._present)))
            Path(draft.name).replace(file)

    def recall(self, key: str) -> Verdict | None:
        if verdict := self._earlier.get(key):
            self._present[key] = verdict
        return verdict

    def note(self, key: str, verdict: Verdict) -> None:
        self._present[key] = verdict


@cache
def _engine_version() -> str:
    # The times of this package's files, since an editable install changes without a new number.
    sources = sorted(Path(__file__).parents[3].rglob("*.py"))
    return digest(version("duckdb"), version("sqlglot"), [file.stat().st_mtime_ns for file in sources])
