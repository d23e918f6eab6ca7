"""Table names with parameters in them, in a form in which they can be compared."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime

from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS, expand

_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_ANY_TICK = datetime(2000, 1, 1)
_ITS_BIZDATE = expand("$bizdate", _ANY_TICK)


class Resolver:
    """Fills in the parameters of a table's name for one fixed tick, so that names can be compared."""

    def __init__(self, parameters: Mapping[str, str]) -> None:
        self._expressions = BUILT_INS | {name.lower(): text for name, text in parameters.items()}

    def __call__(self, table: str) -> str:
        return _REFERENCE.sub(self._value, table).lower()

    def _value(self, match: re.Match[str]) -> str:
        if match[1] not in self._expressions:
            return match[0]
        value = expand(self._expressions[match[1]], _ANY_TICK)
        # Keep `${bizdate}`, the commonest parameter, readable for the messages that quote the name.
        return "${bizdate}" if value == _ITS_BIZDATE else value
