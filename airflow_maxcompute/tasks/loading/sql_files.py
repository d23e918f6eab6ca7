"""Finds saved SQL and `flow.toml` files, and turns them into text."""

from __future__ import annotations

import codecs
import io
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from airflow_maxcompute.errors import Location, ProgrammingError
from airflow_maxcompute.sql.tokens import Source

FLOW_FILE = "flow.toml"
SCRIPT_SUFFIX = ".ms"
MAX_FILE_BYTES = 16 * 1024 * 1024
UTF_8 = "utf-8-sig"

_SQL_SUFFIXES = (".sql", ".osql", ".hql", SCRIPT_SUFFIX, ".sql.txt")
_SUFFIX = re.compile(r"(?:\.sql(?=\.txt$))?\.[^./\\]*$", re.IGNORECASE)
# Windows saves GBK's later characters under the older names too.
_SUPERSETS = {"utf-8": UTF_8, "gb2312": "gb18030", "gbk": "gb18030"}


def is_sql_file(name: str) -> bool:
    return name.lower().endswith(_SQL_SUFFIXES)


def without_suffix(name: str) -> str:
    return _SUFFIX.sub("", name, count=1)


def parse_encoding(name: str) -> str:
    try:
        "a".encode(name)  # Also refuses the codecs that are not for text.
    except (LookupError, ValueError):
        raise ValueError("an encoding such as 'gbk', 'big5' or 'utf-16'") from None
    return _SUPERSETS.get(usual := codecs.lookup(name).name, usual)


def read_sql_file(path: Path, name: str | None = None, encoding: str | None = None) -> str:
    """Read text, whatever the host's locale. Errors call the file `name`, if that is given.

    :param encoding: Given for a flow's files, whose errors then point to the key of that name.
    """
    name = name or str(path)
    start = Location(1, 1, name)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ProgrammingError(f"the file is over {MAX_FILE_BYTES >> 20} MB; split it", location=start)
        return path.read_text(encoding=encoding or UTF_8)
    except OSError as error:
        raise ProgrammingError(f"the file cannot be read: {error.strerror}", location=start) from error
    except UnicodeDecodeError as error:
        readable = error.object[: error.start].decode(encoding or UTF_8, "replace")
        place = Source(readable, name).locate(len(readable))
        raise ProgrammingError(_encoding_fault(encoding), location=place) from error
    except UnicodeError as error:
        raise ProgrammingError(_encoding_fault(encoding), location=start) from error


def _encoding_fault(encoding: str | None) -> str:
    if encoding not in (None, UTF_8):
        return f"this is not text in its flow's encoding; give it its own under [tasks.NAME] in {FLOW_FILE}"
    key = f', or add encoding = "gbk" or the like to {FLOW_FILE}' if encoding else ""
    return f"this is not UTF-8 text (GBK or UTF-16, perhaps); save the file as UTF-8{key}"


def may_be_utf_8(path: Path) -> bool:
    """Tell whether a file has UTF-8 beyond ASCII. That is often valid GBK too, for other characters."""
    try:
        return not path.read_bytes().decode().isascii()
    except (OSError, UnicodeDecodeError):
        return False


def find_task_files(folder: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[str]:
    """Yield every file that may bear on a folder's tasks. In a flow, that can be one of any kind."""
    return find_files(folder, lambda name: not name.endswith((".pyc", ".log")), on_error)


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
