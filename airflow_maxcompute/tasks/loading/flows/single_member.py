"""Reads one member of a flow with only its own part of flow.toml, which may have thousands of tables."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from airflow_maxcompute.errors import Error
from airflow_maxcompute.tasks.loading.flows.cycles import Cycle
from airflow_maxcompute.tasks.loading.flows.layout import File, as_name, task_name
from airflow_maxcompute.tasks.loading.flows.members import MemberReader
from airflow_maxcompute.tasks.loading.flows.settings import parse_settings
from airflow_maxcompute.tasks.loading.given_parameters import as_properties
from airflow_maxcompute.tasks.loading.sql_files import read_sql_file, without_suffix
from airflow_maxcompute.tasks.model.definition import TaskDefinition

_HEADER = re.compile(r"\n(?=[ \t]*\[)")


def read_single_member(
    name: str,
    file: File,
    settings_file: File,
    graph: str,
    given: Mapping[str, str],
    bound: Collection[str],
    reads_all_settings: bool,
) -> TaskDefinition:
    """Return a task with no parents, and with wrong places in flow.toml.

    An odd layout of that file can mislead this, so the caller must compare the result with a whole reading.
    """
    inner = as_name(without_suffix(os.path.relpath(file.path, settings_file.path.parent)))
    spellings = [name, inner, as_name(without_suffix(file.path.name))]
    text = read_sql_file(*settings_file)
    settings = parse_settings(
        text if reads_all_settings else _with_tables_of(text, spellings), settings_file.shown
    )
    top = replace(settings.top, given=as_properties(given, settings.top.location))
    sections = {task_name(written): section for written, section in settings.tasks.items()}
    section = next((sections[each] for each in spellings if each in sections), None)
    # The graph's name settles the cycle. Another schedule would show only in the next version of the DAG.
    section = section and replace(section, clauses=replace(section.clauses, schedule=None))
    member = MemberReader(top, Cycle(graph, settings.schedule), None, bound).read(name, file, section)
    if isinstance(member.task, Error):
        raise member.task
    return member.task


def _with_tables_of(text: str, names: Collection[str]) -> str:
    """Leave out each `[tasks.NAME]` that holds none of these names."""
    mention = "|".join(re.escape(name).replace("_", r"[\W_]+") for name in set(names))
    wanted = re.compile(rf"\n(?=[ \t]*\[(?!tasks\.(?![^\n]*?(?i:{mention}))))")
    starts = [0, *(match.end() for match in wanted.finditer(text))]
    ends = (following.end() if (following := _HEADER.search(text, start)) else None for start in starts)
    return "".join(text[start:end] for start, end in zip(starts, ends, strict=True))
