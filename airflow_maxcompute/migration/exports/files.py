"""An export's files, in a folder or a zip. A zip is only read, and never unpacked."""

from __future__ import annotations

import os
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from airflow_maxcompute.errors import Error
from airflow_maxcompute.migration.exports.workspace import refusal

MAX_FILES = 200_000
MAX_FILE_BYTES = 64 << 20
MAX_TOTAL_BYTES = 512 << 20

Name = PurePosixPath
_Opener = Callable[[], IO[bytes]]

_LITTER = frozenset({"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".git"})
_UTF8_NAME_FLAG = 0x800
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for an unknown method.
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class Files:
    """Remembers which files were used, so that the report can name the rest.

    :param given: The one document that the user named. The other files are then just its neighbours.
    """

    def __init__(self, path: Path, openers: Mapping[Name, _Opener], given: Name | None = None) -> None:
        self._path, self._openers, self._given = path, openers, given
        self.title = path.resolve().name.partition(".")[0]
        self.names = [given] if given else sorted(openers)
        self._used: set[Name] = set()
        self._bytes_left = MAX_TOTAL_BYTES
        self._by_folder: dict[Name, list[Name]] = defaultdict(list)
        self._by_start: dict[tuple[Name, str], list[Name]] = defaultdict(list)
        for name in sorted(openers):
            self._by_folder[name.parent].append(name)
            self._by_start[name.parent, name.name.partition(".")[0]].append(name)

    def __contains__(self, name: Name) -> bool:
        return name in self._openers

    def inside(self, folder: Name) -> list[Name]:
        return self._by_folder.get(folder, [])

    def starting_with(self, folder: Name, stem: str) -> list[Name]:
        found = self._by_start.get((folder, stem.partition(".")[0]), [])
        return [name for name in found if name.name.startswith(stem)]

    def shown(self, name: Name) -> str:
        return str((self._path.parent if self._given else self._path) / name)

    def read(self, name: Name) -> bytes:
        try:
            with self._openers[name]() as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except (OSError, *_ZIP_FAULTS) as error:
            cause = getattr(error, "strerror", None) or str(error).rpartition("> ")[2]
            raise refusal(self.shown(name), f"this cannot be read ({cause}); export it again") from None
        self._bytes_left -= len(content)
        if len(content) > MAX_FILE_BYTES or self._bytes_left < 0:
            limits = f"{MAX_FILE_BYTES >> 20} MB a file, or {MAX_TOTAL_BYTES >> 20} MB in all"
            raise refusal(self.shown(name), f"this is past the limit of {limits}; export fewer nodes")
        return content

    def use(self, *names: Name) -> None:
        self._used.update(names)

    def unused(self) -> list[Name]:
        return [name for name in self.names if name not in self._used]


@contextmanager
def open_export(path: Path) -> Iterator[Files]:
    try:
        if path.is_dir():
            yield Files(path, _limited(path, _in_folder(path)))
        elif not path.is_file():
            raise refusal(str(path), "there is no such file or folder")
        elif path.suffix.lower() == ".zip" or zipfile.is_zipfile(path):
            with _opened_zip(path) as archive:
                yield Files(path, _limited(path, _in_zip(path, archive)))
        else:
            beside = [file for file in path.parent.iterdir() if file.is_file() and not file.is_symlink()]
            openers = {_name(file.name): partial(_open, file) for file in (*beside, path)}
            yield Files(path, openers, _name(path.name))
    except OSError as error:
        raise refusal(str(error.filename or path), f"this cannot be read: {error.strerror}") from None


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _name(text: str) -> Name:
    return Name(unicodedata.normalize("NFC", text.replace("\\", "/")))


def _is_litter(name: Name) -> bool:
    return name.name.startswith("._") or not _LITTER.isdisjoint(name.parts)


def _limited(path: Path, found: Iterator[tuple[Name, _Opener]]) -> dict[Name, _Opener]:
    openers: dict[Name, _Opener] = {}
    for name, opener in islice((each for each in found if not _is_litter(each[0])), MAX_FILES + 1):
        if openers.setdefault(name, opener) is not opener:
            raise refusal(str(path), f"this holds two files called {name}; export it again")
    if len(openers) > MAX_FILES:
        raise _too_many(path)
    return openers


def _too_many(path: Path) -> Error:
    return refusal(str(path), f"this holds over {MAX_FILES:,} files; export fewer nodes")


def _in_folder(path: Path) -> Iterator[tuple[Name, _Opener]]:
    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, files in os.walk(path, onerror=fail):
        folders[:] = [folder for folder in folders if folder not in _LITTER]
        for entry in (Path(parent, name) for name in (*folders, *files)):
            if entry.is_symlink():
                raise refusal(str(entry), "this is a link, which could lead anywhere; copy its target here")
            found += [entry] if entry.is_file() else []
        if len(found) > MAX_FILES:
            raise _too_many(path)
    # `unzip` leaves the names as they were in the zip.
    names = _decoded([os.fsencode(entry.relative_to(path)) for entry in found])
    return ((_name(name), partial(_open, entry)) for name, entry in zip(names, found, strict=True))


def _opened_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except _ZIP_FAULTS as error:
        raise refusal(str(path), f"this is not a whole zip ({error}); download it again") from None


def _in_zip(path: Path, archive: zipfile.ZipFile) -> Iterator[tuple[Name, _Opener]]:
    entries = archive.infolist()
    # zipfile inflates the other methods without a limit, however little is asked for.
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise refusal(
            str(path), "this zip is not compressed in the usual way; unpack it, and give the folder"
        )
    unmarked = [entry for entry in entries if not entry.flag_bits & _UTF8_NAME_FLAG]
    decoded = dict(
        zip(unmarked, _decoded([each.orig_filename.encode("cp437") for each in unmarked]), strict=True)
    )
    for entry in entries:
        name = _name(text := decoded.get(entry, entry.filename))
        if name.is_absolute() or ".." in name.parts:
            raise refusal(str(path), f"the entry {name} points outside the zip; export it again")
        if not text.endswith(("/", "\\")):
            yield name, partial(archive.open, entry)


def _decoded(names: list[bytes]) -> list[str]:
    """Decode the names that a zip does not mark: macOS writes them in UTF-8, and Chinese Windows in GBK."""
    try:
        return [name.decode() for name in names]
    except UnicodeDecodeError:
        return [name.decode("gb18030", "backslashreplace") for name in names]
