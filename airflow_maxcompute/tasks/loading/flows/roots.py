"""The empty task that starts each cycle of a flow, and which of flow.toml's top keys go to it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from airflow_maxcompute.errors import Location, semantic_error
from airflow_maxcompute.sql.reader import MAX_NAME_BYTES, Property
from airflow_maxcompute.tasks.loading.flows.cycles import Cycle, zone_of_schedule
from airflow_maxcompute.tasks.loading.flows.settings import Section
from airflow_maxcompute.tasks.model.date_expressions import holds_date
from airflow_maxcompute.tasks.model.definition import Fragment, TaskDefinition, alter
from airflow_maxcompute.tasks.model.graph import TaskGraph, build_graphs
from airflow_maxcompute.tasks.model.properties import KEYS, PARAMETER_PREFIX, ROOT_ONLY

_ROOTS_DUTIES = ("wait_until", "deadline")
_FOR_EVERY_ROOT = (*ROOT_ONLY, "timezone", "pool", "wait_timeout")
_NEVER_FOR_A_ROOT = ("output_", "wait_for", "assert.", "warn.")
_SETTINGS = KEYS | {"comment", "encoding", "ignore", "name", "not_after", "virtual", "when"}


def inherited_by_files(top: Section) -> dict[str, Property]:
    return {key: given for key, given in top.properties.items() if key not in (*ROOT_ONLY, *_ROOTS_DUTIES)}


def root_of(cycle: Cycle, top: Section, place: Location) -> TaskDefinition:
    check_name(cycle.name, place)
    # A root that sends a query or raises alerts needs the parameters, hints, retries and addresses too.
    has_duties = top.clauses.condition or any(key in top.properties for key in _ROOTS_DUTIES)
    properties = {
        key: given
        for key, given in top.properties.items()
        if (has_duties or key in _FOR_EVERY_ROOT) and not key.lower().startswith(_NEVER_FOR_A_ROOT)
    }
    own = top.clauses.schedule
    # A zone at the end of the flow's cron holds for its other cycles, unless they name theirs.
    is_zoneless = cycle.schedule != own and not zone_of_schedule(cycle.schedule.value)
    if own and is_zoneless and (zone := zone_of_schedule(own.value)):
        properties["timezone"] = Property(zone, own.location)
    blank = TaskDefinition(cycle.name, place, Fragment("", place), flow=cycle.name)
    return alter(blank, replace(top.clauses, schedule=cycle.schedule, properties={**properties, **top.given}))


def checked_graph(
    root: TaskDefinition, files: Mapping[str, TaskDefinition], timezone: str | None
) -> TaskGraph:
    """Return a root with the valid files of its cycle, which are not yet in order."""
    graphs, errors = build_graphs([root], timezone)
    if errors:
        raise errors[0]
    for task in () if graphs[0].named_timezone(root.name) else files.values():
        dated = [name for name, expression in task.parameters.items() if holds_date(expression)]
        if dated and not task.properties.timezone:
            detail = (
                f"${{{dated[0]}}} in {task.location.file} depends on the time zone, and none is named; "
                'add timezone = "Asia/Shanghai" or the like'
            )
            raise semantic_error(detail, root.location)
    # A file may have the root's name, which is reported later.
    return TaskGraph({root.name: root, **files} | {root.name: root}, timezone)


def refuse_misplaced_settings(top: Section, tasks: Iterable[TaskDefinition]) -> None:
    used = {name for task in tasks for name in task.parameters}
    for key, (_, place) in top.properties.items():
        name = key.removeprefix(PARAMETER_PREFIX)
        if name != key and name not in used and is_like_a_setting(name):
            detail = f"'{name}' stands below [params], which makes it a parameter; move it to the top"
            raise semantic_error(detail, place)


def is_like_a_setting(parameter: str) -> bool:
    """Tell whether a name under [params] may be a setting that has slipped below the table's header."""
    return parameter.lower() in _SETTINGS or parameter.startswith("odps.")


def check_name(name: str, place: Location) -> None:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise semantic_error(f"the name {name!r} must be 1 to {MAX_NAME_BYTES} bytes long; rename it", place)
