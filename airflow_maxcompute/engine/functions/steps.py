"""An INTERVAL as the step of a SEQUENCE or the reach of a window frame, where DuckDB needs its own kind."""

from __future__ import annotations

from airflow_maxcompute.engine.types import INTERVAL_DAY_TIME, INTERVAL_YEAR_MONTH
from airflow_maxcompute.engine.values import Value, fail, render
from airflow_maxcompute.errors import not_emulated

_TOO_FINE = fail(not_emulated, "a step or a window frame that splits a microsecond")
_TEMPLATES = {
    INTERVAL_YEAR_MONTH: "to_months($0::INT)",
    INTERVAL_DAY_TIME: f"to_microseconds(if($0 % 1000 <> 0, {_TOO_FINE}, $0 // 1000)::BIGINT)",
}


def duckdb_interval(interval: Value) -> Value | None:
    """Convert an INTERVAL to DuckDB's own kind, or return None for a value of any other type.

    The result keeps its MaxCompute type, which its SQL does not match, so use it only inside a template.
    """
    template = _TEMPLATES.get(interval.type)
    return render(interval.type, template, interval) if template else None
