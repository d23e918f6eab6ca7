"""What a piece of compiling depended on besides its text and flags, and so when its product is still good."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from airflow_maxcompute.engine.store.definitions import Definition, Definitions, Key


@dataclass(slots=True)
class Basis:
    is_repeatable: bool = True
    """False once it has seen what the other fields cannot hold, such as the clock or a query's rows."""
    layouts: dict[Key, object] = field(default_factory=dict)
    """The layout of each name that was looked up, or None if there was no such object."""
    pinned: dict[Key, Definition | None] = field(default_factory=dict)
    """The objects whose progress was read too."""
    answers: list[tuple[Callable[[Any], object], object]] = field(default_factory=list)
    """Questions to put to a later context, each with the answer that it must give."""
    fragments: dict[str, Callable[[Any], str]] = field(default_factory=dict)
    """Pieces of the compiled SQL, each with what writes it anew for a later context."""

    def matches(self, definitions: Definitions) -> bool:
        for name, layout in self.layouts.items():
            found = definitions.get(name)
            if (found and found.layout) is not layout or self.pinned.get(name, found) is not found:
                return False
        return True
