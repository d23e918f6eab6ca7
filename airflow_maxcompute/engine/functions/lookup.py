"""Which function a name means: a stand-in, a built-in function or one of the project's own."""

from __future__ import annotations

import re
from collections.abc import Callable

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.functions.built_in_names import BUILT_IN_NAMES
from airflow_maxcompute.engine.functions.registry import FUNCTIONS, Function, Kind
from airflow_maxcompute.engine.store.catalog import DEFAULT_SCHEMA, Name, UserFunction
from airflow_maxcompute.errors import Error, not_emulated, semantic_error

_SEPARATOR = re.compile(r"[.:]")
_JAVA_METHOD = re.compile(r"(java|String|Integer|Long|Double|Math|System|Arrays)\.")

FINDERS: list[Callable[[Context, str], Function | None]] = []
"""Meanings that come first for a name in lower case. Each returns None for one that is not its own."""


def kind_of(context: Context, name: str) -> Kind:
    """Return a function's kind.

    An unknown name counts as scalar, and is refused when its call is compiled.
    """
    try:
        return find_function(context, name).kind
    except Error:
        return Kind.SCALAR


def filed_name(context: Context, written: str) -> Name:
    """Return where the catalog files a function that is called as `f`, `project:f`, `schema.f` and so on."""
    parts = _SEPARATOR.split(written)
    if len(parts) == 2 and ":" in written:
        parts.insert(1, DEFAULT_SCHEMA)
    return UserFunction.filed_under(context.qualify(parts))


def _built_in(name: str) -> Function:
    """Look up `::name`, which no function of the project hides."""
    if name.upper() in FUNCTIONS:
        return FUNCTIONS[name.upper()]
    if name.upper() in BUILT_IN_NAMES:
        raise not_emulated(f"the function {name.upper()}")
    raise semantic_error(f"function or view '{name.lower()}' cannot be resolved; it is not built in")


def find_function(context: Context, name: str) -> Function:
    """Look a function up. A stand-in hides a built-in function, as a UDF of the project's owner does."""
    if name.startswith("::"):
        return _built_in(name[2:])
    is_java, name, written = _JAVA_METHOD.match(name), name.upper(), name.lower()
    if is_java:
        raise not_emulated("calling a Java method")
    if found := next(filter(None, (find(context, written) for find in FINDERS)), None):
        return found
    stand_in = context.project.stand_ins.get(_SEPARATOR.split(name)[-1])
    if stand_in is None and name in FUNCTIONS:
        return FUNCTIONS[name]
    context.note_unrepeatable()
    match context.catalog.find(filed_name(context, written)):
        case UserFunction(implementation=None):
            if name in FUNCTIONS:
                return FUNCTIONS[name]
            raise semantic_error(f"function or view '{written}' cannot be resolved; it was dropped")
        case UserFunction() as created if stand_in is None:
            return context.project.load_udf(context, created)
    if stand_in:
        return stand_in
    if name in BUILT_IN_NAMES:
        raise not_emulated(f"the function {name}")
    raise semantic_error(
        f"function or view '{written}' cannot be resolved; the name may be misspelt, or be a user-defined "
        f"function: in a test, give it a Python stand-in with maxcompute.udf({written!r}, function)"
    )
