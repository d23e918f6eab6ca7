"""Finds saved `.sql` and `flow.toml` files, and turns them into text."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from airflow_maxcompute.errors import Location, ProgrammingError
from airflow_maxcompute.sql.tokens import Source

FLOW_FILE = "flow.toml"
MAX_FILE_BYTES = 16 * 1024 * 1024


def read_sql_file(path: Path, name: str | None = None) -> str:
    """Read UTF-8 text, whatever the host's locale. Errors call the file `name`, if that is given."""
    name = name or str(path)
    start = Location(1, 1, name)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ProgrammingError(f"the file is over {MAX_FILE_BYTES >> 20} MB; split it", location=start)
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ProgrammingError(f"the file cannot be read: {error.strerror}", location=start) from error
    except UnicodeDecodeError as error:
        readable = error.object[: error.start].decode()
        message = "this is not UTF-8 text (GBK or UTF-16, perhaps); save the file as UTF-8"
        raise ProgrammingError(message, location=Source(readable, name).locate(len(readable))) from error


def find_task_files(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[str]:
    return find_files(folder, lambda name: name.endswith(".sql") or name == FLOW_FILE, on_error)


def find_files(
    folder: Path, is_wanted: Callable[[str], bool], on_error: Callable[[OSError], None] | None = None
) -> Iterator[str]:
    """Yield the wanted files below a folder, as strings: a thousand Paths would double a worker's cost.

    :param is_wanted: It gets each file's name in lower case.
    """
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = _visible(folders)
        yield from (f"{parent}{os.sep}{file}" for file in _visible(files) if is_wanted(file.lower()))


def flow_file_above(folder: Path) -> str | None:
    """Return the settings of the flow that has `folder` among its subfolders, if one has."""
    inner = Path(os.path.abspath(folder))  # noqa: PTH100 - a flow follows links into its subfolders
    while inner.name and _visible([inner.name]):
        inner = inner.parent
        if os.path.isfile(file := inner / FLOW_FILE):  # noqa: PTH113 - Path's raises if access is denied
            return str(file)
    return None


def _visible(names: Iterable[str]) -> list[str]:
    # Hidden names are editors' lock and backup files, macOS's `._` files, and Kubernetes' `..data`.
    return sorted(name for name in names if not name.startswith((".", "~$")))


class WordSearch:
    """Picks out the files that hold a word, at a small part of the cost of parsing them all."""

    def __init__(self, files: Iterable[str]) -> None:
        self.remaining = {file: salvage_text(file).lower() for file in files}

    def find(self, words: Collection[str]) -> list[str]:
        """Return the files that hold any of these lower-case words."""
        whole = re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b")
        likely = {file for word in words for file, text in self.remaining.items() if word in text}
        return sorted(file for file in likely if whole.search(self.remaining[file]))

    def take(self, words: Collection[str]) -> list[str]:
        """Return what `find` does, and leave it out of later searches."""
        found = self.find(words)
        for file in found:
            del self.remaining[file]
        return found


def salvage_text(file: str) -> str:
    """Return what text can be read from a file, whatever its encoding. Names in ASCII survive."""
    try:
        with io.FileIO(file) as raw:
            return raw.readall().decode(errors="replace").replace("\0", "")
    except OSError:
        return ""
