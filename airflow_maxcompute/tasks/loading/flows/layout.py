"""Which files belong to which flow, and what each is called."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.tasks.loading.flows.settings import Settings, read_settings
from airflow_maxcompute.tasks.loading.sql_files import FLOW_FILE


class File(NamedTuple):
    path: Path
    shown: str
    """The path as errors and locations show it."""


@dataclass(frozen=True)
class Flow:
    name: str
    settings_file: File
    settings: Settings | Error
    files: Mapping[str, File]
    """By task name."""

    def without(self, unread: Sequence[Path]) -> Flow:
        """Return the flow, with an error if it has an unreadable folder, whose files may write its tables."""
        if not any(folder.is_relative_to(self.settings_file.path.parent) for folder in unread):
            return self
        detail = "this flow does not run until each of its folders can be read"
        return replace(self, settings=semantic_error(detail, Location(1, 1, self.settings_file.shown)))

    def may_hold(self, graph: str) -> bool:
        """Tell whether a graph of this name may be one of the flow's cycles."""
        sections = () if isinstance(self.settings, Error) else self.settings.tasks.values()
        has_cycles = any(section.clauses.schedule for section in sections)
        return graph == self.name or (has_cycles and graph.startswith(f"{self.name}_"))

    def task_named(self, text: str) -> str | None:
        """Find a task by its name, or by its file's name or path."""
        if (wanted := as_name(re.sub(r"(?i)\.sql$", "", text))) in self.files:
            return wanted
        folder = self.settings_file.path.parent
        found = [
            name
            for name, (path, _) in self.files.items()
            if wanted in (as_name(path.stem), as_name(str(path.relative_to(folder).with_suffix(""))))
        ]
        return found[0] if len(found) == 1 else None


def as_name(text: str) -> str:
    # macOS may store an accented letter as two characters.
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", text)).lower()


def find_flows(
    folder: Path, files: Sequence[str], show: Callable[[str], str]
) -> tuple[list[Flow], list[str]]:
    """Return the flows among the files of `folder`, and the files that are in none."""
    heads = {os.path.dirname(file): file for file in files if file.lower().endswith(FLOW_FILE)}  # noqa: PTH120
    if not heads:
        return [], list(files)
    members: dict[str | None, list[str]] = {None: [], **{head: [] for head in heads.values()}}
    by_folder = {Path(parent): head for parent, head in heads.items()}
    for file in files:
        if file not in members:
            nearest = next((by_folder[parent] for parent in Path(file).parents if parent in by_folder), None)
            members[nearest].append(file)

    def parts(path: Path) -> tuple[str, ...]:
        return (Path(os.path.abspath(folder)).name, *path.relative_to(folder).parts)  # noqa: PTH100

    task_names = _short_names(
        {file: parts(Path(file).with_suffix("")) for head in heads.values() for file in members[head]}
    )
    flow_names = _short_names({head: parts(Path(head).parent) for head in heads.values()})
    flows, taken = [], set(task_names.values())
    for head, name in flow_names.items():
        name = f"{name}_flow" if name in taken else name
        settings: Settings | Error
        try:
            settings = read_settings(Path(head), show(head))
            name = as_name(settings.name or name)
        except Error as error:
            settings = error
        tasks = {task_names[file]: File(Path(file), show(file)) for file in members[head]}
        flows.append(Flow(name, File(Path(head), show(head)), settings, tasks))
    return flows, members[None]


def _short_names(paths: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Name each path by its last part, with as many folders before it as tell it from the others."""
    names = {key: as_name(parts[-1]) for key, parts in paths.items()}
    for length in range(2, max(map(len, paths.values()), default=0) + 1):
        counts = Counter(names.values())
        names |= {key: as_name("_".join(paths[key][-length:])) for key in names if counts[names[key]] > 1}
    # Add underscores to names that still clash, such as those of `a-b.sql` and `a_b.sql`.
    taken, seen = set(names.values()), set()
    for key, name in names.items():
        while names[key] in seen or (names[key] != name and names[key] in taken):
            names[key] += "_"
        seen.add(names[key])
    return names
