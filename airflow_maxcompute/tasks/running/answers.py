"""Decides when a run may rely on its watcher's answer that WHEN is true, and skip its own check.

A stream that has data keeps it until something reads it. The graph's own statements are recorded, so a run
can tell whether one has run since the answer. Other readers are not all known, so only a graph that would
write nothing from an empty stream relies on an answer.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from airflow_maxcompute.backend import Job
from airflow_maxcompute.sql.analysis.empty_sources import writes_nothing_if_empty
from airflow_maxcompute.sql.flags import without_script_mode
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.sql.tokens import Kind
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.stored import digest_of
from airflow_maxcompute.tasks.running.streams import streams_asked_about
from airflow_maxcompute.tasks.state.journal import TaskState
from airflow_maxcompute.tasks.state.progress import ENDED, IN_FLIGHT, Phase

ANSWER_LIFE = timedelta(minutes=1)

# The words of a WHEN that stays true until a stream is read. AND is left out: with it, a false condition
# would not mean that all its streams are empty.
_STREAM_CONDITION_WORDS = frozenset(["STREAM_HAS_DATA", "OR", "(", ")"])


@dataclass(frozen=True)
class Answer:
    """What a watcher's check gave."""

    holds: bool
    question: str
    """The `question_digest` of the check."""
    asked: datetime
    """When the project took the check, by its own clock."""

    def is_newer_than(self, state: TaskState) -> bool:
        """Tell whether every statement that a task has sent had ended before the check began."""
        if state.progress and state.progress.phase in (*IN_FLIGHT, Phase.UNKNOWN):
            return False
        return state.last_ended is None or state.last_ended < self.asked

    def settles(self, question: str, graph: TaskGraph, states: Iterable[TaskState]) -> bool:
        """Tell whether a run may rely on this answer. `states` are those of all the graph's tasks."""
        is_current = question == self.question and all(map(self.is_newer_than, states))
        return self.holds and is_current and takes_answers(graph)


def question_digest(project: str, check: Job, default_hints: Mapping[str, str]) -> str:
    hints = without_script_mode({**default_hints, **check.hints})
    return digest_of(repr((project, check.sql, sorted(hints.items()))))


def takes_answers(graph: TaskGraph) -> bool:
    condition = graph.root.condition
    if condition is None or not all(map(_stays_true_until_read, split(condition.text))):
        return False
    streams = streams_asked_about(graph.root)
    statements = (statement for task in graph.tasks.values() for statement in task.statements)
    return all(each.starts_with("SET") or writes_nothing_if_empty(each, streams) for each in statements)


class StreamWatchers:
    """Counts the graphs whose WHEN names each stream. If two share one, either may find it consumed."""

    def __init__(self, graphs: Iterable[TaskGraph] = ()) -> None:
        self._counts = Counter(stream for graph in graphs for stream in _watched_streams(graph))

    @contextmanager
    def joined_by(self, graph: TaskGraph) -> Iterator[None]:
        self._counts.update(streams := _watched_streams(graph))
        try:
            yield
        finally:
            self._counts.subtract(streams)

    def is_alone(self, graph: TaskGraph) -> bool:
        return all(self._counts[stream] == 1 for stream in _watched_streams(graph))


def _watched_streams(graph: TaskGraph) -> set[str]:
    """Return the streams in the root's WHEN, without project and schema, so that two spellings are equal."""
    return {name.rpartition(".")[2].strip("`") for name in streams_asked_about(graph.root)}


def is_still_at_work(root: TaskState, fired: datetime, answer: Answer) -> bool:
    """Tell whether the run for tick `fired` may yet consume, or just has, the changes `answer` saw."""
    progress = root.progress
    if progress and progress.failure:
        return False
    ended = [progress.tick, progress.started] if progress and progress.phase in ENDED else []
    has_ended = any(moment >= fired for moment in filter(None, [*ended, root.last_idle]))
    return not (has_ended and answer.is_newer_than(root))


def _stays_true_until_read(condition: Statement) -> bool:
    """Tell whether nothing but the reading of a stream can turn a condition from true to false."""
    return all(
        token.kind is Kind.STRING or token.key in _STREAM_CONDITION_WORDS for token in condition.tokens
    )
