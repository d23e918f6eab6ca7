"""Table names with parameters in them, in a form in which they can be compared."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime

from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS, expand, holds_date
from airflow_maxcompute.tasks.model.masking import is_secret_name

_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_ANY_TICK = datetime(2000, 1, 1)
_ITS_BIZDATE = expand("$bizdate", _ANY_TICK)


def with_constants(table: str, parameters: Mapping[str, str]) -> str:
    """Fill in the parameters that are the same at every tick, but for those that are called a secret."""
    if "${" not in table:
        return table
    values = {
        name.lower(): text.lower()
        for name, text in parameters.items()
        if not (holds_date(text) or is_secret_name(name))
    }
    return _REFERENCE.sub(lambda match: values.get(match[1].lower(), match[0]), table)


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
