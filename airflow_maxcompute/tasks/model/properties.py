"""TASKPROPERTIES: the keys that steer a task, its parameters, and its hints for MaxCompute."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from difflib import get_close_matches
from typing import Any

from airflow_maxcompute.errors import Location, semantic_error
from airflow_maxcompute.sql.assertion_queries import parse_assertion
from airflow_maxcompute.sql.flags import PRIORITY, parse_priority
from airflow_maxcompute.tasks.model.alert_kinds import SUBSCRIBABLE, AlertKind
from airflow_maxcompute.tasks.model.calendars import parse_zone
from airflow_maxcompute.tasks.model.date_expressions import expand
from airflow_maxcompute.tasks.model.priority import BASELINES, DEFAULT_BASELINE

PARAMETER_PREFIX = "param."
ASSERT_PREFIX = "assert."
ASSERTION_PREFIXES = (ASSERT_PREFIX, "warn.")
ROOT_ONLY = ("start_date", "end_date", "catchup", "idle_runs")
NEEDING_LEDGER = ("wait_for", "wait_for_previous", "wait_until", "deadline")
KEPT_WHEN_EMPTY = ("alerts", "wait_for", "wait_for_previous")
"""An empty value of these keys means "none", which is not their default."""
SELF = "self"
MAX_RETRIES = 100
USUAL_QUARANTINE = 10
USUAL_ALERT_AFTER = timedelta(minutes=15)
USUAL_WAIT_TIMEOUT = timedelta(hours=24)

_DURATION = re.compile(r"(\d{1,6})\s*(second|minute|hour|day)s?", re.IGNORECASE)
_TABLE = re.compile(r"(?:\w|\$\{[\w.]+\})+(?:\.(?:\w|\$\{[\w.]+\})+){0,2}")
_ADDRESS = re.compile(r"[\w.+'=-]+@[\w.-]+", re.ASCII)


@dataclass(frozen=True)
class Properties:
    """The parsed values, under their keys' names."""

    schedule_strategy: int = 0
    retry_delay: timedelta | None = None
    timeout: timedelta | None = None
    baseline: int = DEFAULT_BASELINE
    pool: str | None = None
    timezone: str | None = None
    start_date: date | None = None
    end_date: date | None = None
    catchup: bool | None = None
    """True runs every tick since `start_date`, and False drops missed ticks. Unset, dated ticks are owed."""
    idle_runs: bool = False
    frozen: bool = False
    dry_run: bool = False
    output_table: str | None = None
    output_mode: str = "append"
    quarantine: int | None = None
    alerts: frozenset[AlertKind] | None = None
    alert_after: timedelta | None = None
    email: tuple[str, ...] = ()
    wait_for: tuple[str, ...] | None = None
    """Tasks of other graphs. Unset, a flow's file waits for those that write its tables."""
    wait_for_previous: tuple[str, ...] | None = None
    """Tasks, or SELF. Unset, a task that reads its own earlier partition waits for itself."""
    wait_until: str | None = None
    wait_timeout: timedelta | None = None
    deadline: time | None = None
    template: str | None = None
    """The saved query from which the pages made the task. Its parameters came from a browser: untrusted."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    hints: Mapping[str, str] = field(default_factory=dict)
    assertions: Mapping[str, str] = field(default_factory=dict)
    """The queries, by their whole keys: `assert.NAME` or `warn.NAME`."""

    @property
    def is_inert(self) -> bool:
        """Whether the task sends nothing, because it is frozen or a dry run."""
        return self.frozen or self.dry_run

    @property
    def keys_needing_ledger(self) -> list[str]:
        return [key for key in NEEDING_LEDGER if getattr(self, key) not in (None, ())]

    @property
    def wanted_alerts(self) -> frozenset[AlertKind]:
        if self.alerts is not None:
            return self.alerts
        usual = frozenset([AlertKind.FAILED, AlertKind.QUARANTINE, AlertKind.DEADLINE, AlertKind.WARN])
        return usual | {AlertKind.DELAY} if self.alert_after else usual


def _retries(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,3}", text) or int(text) > MAX_RETRIES:
        raise ValueError(f"a number of retries from 0 to {MAX_RETRIES}")
    return int(text)


def parse_duration(text: str) -> timedelta:
    match = _DURATION.fullmatch(text)
    if not match or not int(match[1]):
        raise ValueError("a duration such as '90 seconds', '5 minutes' or '2 hours'")
    return timedelta(**{f"{match[2].lower()}s": int(match[1])})


def spell_duration(duration: timedelta) -> str:
    """Write a duration as `parse_duration` reads it."""
    units = ("day", "hour", "minute", "second")
    unit = next((each for each in units if not duration % timedelta(**{f"{each}s": 1})), "second")
    count = duration // timedelta(**{f"{unit}s": 1})
    return f"{count} {unit}{'s' * (count != 1)}"


def _one_of(choices: Mapping[str, Any]) -> Callable[[str], Any]:
    def choose(text: str) -> Any:
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choices[text.lower()]

    return choose


def _matching(pattern: re.Pattern[str], wanted: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not pattern.fullmatch(text):
            raise ValueError(wanted)
        return text

    return check


def _items(parse: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    return lambda text: tuple(map(parse, re.findall(r"[^,;\s]+", text)))


def _date(text: str) -> date:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = datetime.min
    if not 1970 <= moment.year < 9000:
        raise ValueError("a date such as '2026-03-01', or a time such as '2026-03-01 08:00'")
    return moment if len(text) > len("2026-03-01") else moment.date()


def _quarantine(text: str) -> int | None:
    if text.lower() in ("true", "false"):
        return USUAL_QUARANTINE if text.lower() == "true" else None
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text):
        raise ValueError("true, false, or the number of failed runs in a row that stops the task")
    return int(text)


def _task_names(text: str) -> tuple[str, ...]:
    check = _matching(re.compile(r"\w+(?:\.\w+)?"), "names of tasks, such as 'dwd_orders, dim_city'")
    return () if text.lower() in ("false", "none") else tuple(dict.fromkeys(_items(check)(text.lower())))


def _time_of_day(text: str) -> time:
    # TOML writes a time without quotes with its seconds.
    if not (match := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::00)?", text)):
        raise ValueError("a time of day from '00:00' to '23:59'")
    return time(int(match[1]), int(match[2]))


_switch = _one_of({"true": True, "false": False})
_alert_kinds = _items(_one_of({str(kind): kind for kind in SUBSCRIBABLE}))

_PARSERS: dict[str, Callable[[str], Any]] = {
    "schedule_strategy": _retries,
    "retry_delay": parse_duration,
    "timeout": parse_duration,
    "baseline": _one_of({str(baseline): baseline for baseline in BASELINES}),
    "pool": _matching(re.compile(r"[\w.-]{1,250}"), "the name of an Airflow pool"),
    "timezone": lambda text: parse_zone(text).key,
    "start_date": _date,
    "end_date": _date,
    "catchup": _switch,
    "idle_runs": _switch,
    "frozen": _switch,
    "dry_run": _switch,
    "output_table": _matching(_TABLE, "a table's name, such as 'sales' or 'project.sales'"),
    "output_mode": _one_of({"append": "append", "create": "create"}),
    "quarantine": _quarantine,
    "alerts": lambda text: frozenset(_alert_kinds(text)),
    "alert_after": parse_duration,
    "wait_for": _task_names,
    "wait_for_previous": lambda text: (SELF,) if text.lower() == "true" else _task_names(text),
    "wait_until": str,
    "wait_timeout": parse_duration,
    "deadline": _time_of_day,
    "template": str,
    "email": _items(_matching(_ADDRESS, "addresses such as 'a@example.com, b@example.com'")),
}

KEYS = frozenset(_PARSERS)


def normal_key(key: str) -> str:
    """Our own keys ignore case. The names of parameters and hints stay as written."""
    key = key.strip()
    if key.lower().startswith(PARAMETER_PREFIX):
        return PARAMETER_PREFIX + key[len(PARAMETER_PREFIX) :]
    return key if "." in key and not is_assertion(key.lower()) else key.lower()


def is_assertion(key: str) -> bool:
    return key.startswith(ASSERTION_PREFIXES)


def is_removal(key: str, text: str) -> bool:
    """Tell whether a value takes its key away, as an empty one does for most of our own keys."""
    return not text and (is_assertion(key) or not ("." in key or key in KEPT_WHEN_EMPTY))


def parse_property(key: str, text: str, location: Location | None = None) -> Any:
    if key == PRIORITY:
        parse_priority(text, location)
    if is_assertion(f"{key}."):
        kind, _, name = key.partition(".")
        if not re.fullmatch(r"[\w-]{1,64}", name):
            detail = f"'{key}' needs a name of up to 64 letters, digits, _ and -, as in '{kind}.no_nulls'"
            raise semantic_error(detail, location)
        if text:
            parse_assertion(key, text, location)
    if "." not in key and key not in _PARSERS:
        nearest = ["schedule_strategy"] if key == "retries" else get_close_matches(key, _PARSERS, n=1)
        fix = (
            f"did you mean '{nearest[0]}'?"
            if nearest
            else f"for a parameter, write '{PARAMETER_PREFIX}{key}'"
        )
        raise semantic_error(f"'{key}' is not a task property; {fix}", location)
    try:
        if key.startswith(PARAMETER_PREFIX):
            expand(text, datetime(2000, 1, 1))
        return text if "." in key else _PARSERS[key](text.strip())
    except ValueError as wanted:
        raise semantic_error(f"'{key}' is {text!r}; give {wanted}", location) from None


def parse_properties(texts: Mapping[str, str]) -> Properties:
    dotted = {key: text for key, text in texts.items() if "." in key}
    assertions = {key: text for key, text in dotted.items() if is_assertion(key)}
    others = {key: text for key, text in dotted.items() if key not in assertions}
    hints = {key: text for key, text in others.items() if not key.startswith(PARAMETER_PREFIX)}
    parameters = {key.removeprefix(PARAMETER_PREFIX): others[key] for key in others if key not in hints}
    values = {key: parse_property(key, text) for key, text in texts.items() if key not in dotted}
    return Properties(**values, parameters=parameters, hints=hints, assertions=assertions)
