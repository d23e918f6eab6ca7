"""pulled.ddl as `pull` rewrites it: what is not pulled anew stays as it was, with its comments."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from airflow_maxcompute.migration.pull.definitions import Definition
from airflow_maxcompute.sql.flags import USES_SCHEMAS, format_assignment, is_on
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.tokens import printable, quote_name
from airflow_maxcompute.tasks.loading.pulled import DEFAULT_SCHEMA, FullName, Pulled, parse_pulled
from airflow_maxcompute.tasks.loading.sql_files import read_sql_file

_HEADING = """\
-- Written by `airflow maxcompute pull`, so that the emulator can stand in for this project.
-- You may edit it. A later pull replaces what it can read again, and keeps the rest.
"""
_END_OF_STATEMENT = re.compile(r"\s*;[ \t]*(--[^\n]*)?")


class PulledFile:
    """Making one reads the file, so a fault in it stops a pull before anything is lost."""

    def __init__(self, path: Path, project: str, flags: Mapping[str, str]) -> None:
        self.path = path
        text = read_sql_file(path) if path.exists() else ""
        statements = split(text, str(path))
        earlier = parse_pulled(statements)
        self._settings = [f"USE {quote_name(project)};"]
        self._settings += [
            f"SETPROJECT{format_assignment(*pair).removeprefix('SET')}"
            for pair in sorted((earlier.flags | dict(flags)).items())
        ]
        self.naming: Pulled = parse_pulled(split("\n".join(self._settings)))
        """Just the project's name and flags."""
        self._schemas = {(project, *name)[-2:] for name in earlier.schemas}
        self.objects: dict[FullName, str] = {}
        """The text of each table and view, with the comments before it."""
        named = {each.step.location: self.naming.name_of(each) for each in earlier.declarations}
        start = 0
        for statement in statements:
            end = statement.tokens[-1].end
            closing = _END_OF_STATEMENT.match(text, end)
            if name := named.get(statement.location):
                written = text[start:end].lstrip(" \t\r\n;") + (closing[0] if closing else ";")
                self.objects.setdefault(name, written)
            start = closing.end() if closing else end

    def spelling(self, name: FullName) -> str:
        """Return the shortest SQL for a name."""
        parts: tuple[str, ...] = name
        if name == self.naming.full_name([name.table], {}):
            parts = (name.table,)
        elif name.schema == DEFAULT_SCHEMA and not is_on(self.naming.flags, USES_SCHEMAS):
            parts = (name.project, name.table)
        return ".".join(map(quote_name, parts))

    def put(self, name: FullName, definition: Definition) -> None:
        notes = "".join(f"-- {printable(note)}\n" for note in definition.notes)
        self.objects[name] = f"{notes}{definition.sql};"

    def add_schemas(self, schemas: Iterable[tuple[str, ...]]) -> None:
        self._schemas.update(each for each in schemas if each[1] != DEFAULT_SCHEMA)

    @property
    def text(self) -> str:
        names = (".".join(map(quote_name, each)) for each in sorted(self._schemas))
        top = "\n".join([*self._settings, *(f"CREATE SCHEMA IF NOT EXISTS {name};" for name in names)])
        return "\n\n".join([_HEADING + top, *(self.objects[name] for name in sorted(self.objects))]) + "\n"

    def save(self) -> None:
        real = self.path.resolve()
        with tempfile.TemporaryDirectory(prefix=".pull-", dir=real.parent) as folder:
            draft = Path(folder, real.name)
            draft.write_text(self.text, encoding="utf-8", newline="\n")
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
