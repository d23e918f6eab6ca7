"""A loader's `keep`. It reaches the scheduler and the workers as a tag, which outlasts a task's file."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta

from airflow_maxcompute.tasks.model.properties import parse_duration, spell_duration

KEEP_TAG_PREFIX = "maxcompute keeps "

_SHORTEST, _LONGEST = timedelta(seconds=1), timedelta(days=36_500)


def parse_keep(keep: object) -> timedelta:
    """Read a text or a timedelta, or raise a ValueError that says what is wanted."""
    try:
        duration = parse_duration(keep) if isinstance(keep, str) else keep
    except ValueError:
        duration = None
    if not (isinstance(duration, timedelta) and _SHORTEST <= duration <= _LONGEST):
        raise ValueError(f"a duration such as '7 days' or '12 hours', from 1 second to {_LONGEST.days} days")
    return duration


def keep_tags(keep: str | timedelta | None) -> list[str]:
    if keep is None:
        return []
    try:
        duration = parse_keep(keep)
    except ValueError as wanted:
        raise ValueError(f"keep is {keep!r}; give {wanted}, or leave it out to keep every run") from None
    # Rounded up, since the number in a duration is whole and has six digits at most.
    unit = timedelta(hours=1) if duration.days > 10 else _SHORTEST
    return [KEEP_TAG_PREFIX + spell_duration(-(-duration // unit) * unit)]


def keep_of(tags: Iterable[str]) -> timedelta | None:
    """Return how long a DAG with these tags keeps its runs, or None for ever."""
    texts = [tag.removeprefix(KEEP_TAG_PREFIX) for tag in tags if tag.startswith(KEEP_TAG_PREFIX)]
    try:
        return max(map(parse_keep, texts), default=None)
    except ValueError:
        return None  # Someone's own tag, which only looks like ours.
