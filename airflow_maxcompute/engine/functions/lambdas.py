"""Functions that take a lambda, such as `x -> x + 1`.

A lambda is compiled only here, once the types of its parameters are known. Its SQL goes into the template,
and not among the arguments, which are evaluated before its variables exist.
"""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from airflow_maxcompute.engine.compiler.scope import Field, allow_only
from airflow_maxcompute.engine.functions import arrays, maps
from airflow_maxcompute.engine.functions.complex import members
from airflow_maxcompute.engine.functions.registry import Call, scalar
from airflow_maxcompute.engine.semantics.conversions import common_type, convert, unify
from airflow_maxcompute.engine.types import BIGINT, BOOLEAN, DataType, array
from airflow_maxcompute.engine.values import Value, fail, render
from airflow_maxcompute.errors import invalid_argument_count, invalid_value, semantic_error


@scalar("transform", "ARRAY, LAMBDA")
def _transform(call: Call) -> Value:
    item = _variable(call, arrays.element_type(call))
    return _each(call.arguments[0], item, _apply(call, 1, item))


@scalar("filter", "ARRAY, LAMBDA -> $0")
def _filter(call: Call) -> str:
    item = _variable(call, arrays.element_type(call))
    return f"list_filter($0, lambda {item.sql}: {_test(call, item).sql})"


@scalar("all_match any_match", "ARRAY, LAMBDA")
def _match(call: Call) -> Value:
    item = _variable(call, arrays.element_type(call))
    decisive = call.name == "ANY_MATCH"
    template = (
        f"CASE WHEN list_contains($0, {decisive}) THEN {decisive} "
        f"WHEN list_count($0) = len($0) THEN {not decisive} END"
    )
    return render(BOOLEAN, template, _each(call.arguments[0], item, _test(call, item)))


@scalar("zip_with", "ARRAY, ARRAY, LAMBDA")
def _zip_with(call: Call) -> Value:
    pairs = arrays.zipped(*call.arguments[:2])
    pair = _variable(call, pairs.type.items[0])
    return _each(pairs, pair, _apply(call, 2, *members(pair)))


@scalar("array_reduce", "ARRAY, ANY, LAMBDA, LAMBDA")
def _reduce(call: Call) -> Value:
    items, initial = call.arguments[:2]
    item = _variable(call, arrays.element_type(call))
    # Widen the state to the lambda's type, or an initial 0 would make a sum of BIGINT or DOUBLE an INT.
    first = _apply(call, 2, _variable(call, initial.type, "state"), item)
    state = _variable(call, common_type([initial.type, first.type]) or initial.type, "state")
    purpose = "the state of ARRAY_REDUCE"
    initial, merged = (
        convert(call.context, value, state.type, purpose) for value in (initial, _apply(call, 2, state, item))
    )
    result = _apply(call, 3, state)
    reduced = f"list_reduce($0, lambda {state.sql}, {item.sql}: {merged.sql}, $1)"
    template = f"CASE WHEN $0 IS NOT NULL THEN invoke(lambda {state.sql}: {result.sql}, {reduced}) END"
    return render(result.type, template, items, initial)


@scalar("array_sort", "ARRAY, LAMBDA -> $0")
def _sort(call: Call) -> str:
    other, item = (_variable(call, arrays.element_type(call), name) for name in ("other", "item"))
    order = convert(call.context, _apply(call, 1, other, item), BIGINT, "the comparison of ARRAY_SORT")
    undecided = fail(invalid_value, "the comparison of ARRAY_SORT returned NULL")
    # DuckDB has no sort with a comparator, so this is a merge sort. A round merges runs of `width` in pairs,
    # and finds an element's place by a binary search of the other run. Ties go to the earlier run.
    run = "((nth - 1) // width)"
    probe = f"xor({run}, 1) * width + passed + step"
    is_ahead = f"invoke(lambda {other.sql}: coalesce({order.sql}, {undecided}), runs[{probe}]) < {run} % 2"
    advance = f"CASE WHEN passed + step > width OR {probe} > len(runs) THEN passed"
    advance += f" WHEN {is_ahead} THEN passed + step ELSE passed END"
    steps = f"list_reverse({_powers_of_two('width')})"
    place = f"nth - {run} % 2 * width + list_reduce({steps}, lambda passed, step: {advance}, 0::BIGINT)"
    merged = f"list_select(runs, list_grade_up(list_transform(runs, lambda {item.sql}, nth: {place})))"
    return f"list_reduce({_powers_of_two('len($0)')}, lambda runs, width: {merged}, $0)"


def _powers_of_two(limit: str) -> str:
    exponents = f"range(floor(log2(greatest({limit}, 1)))::BIGINT + 1)"
    return f"list_transform({exponents}, lambda exponent: 1::BIGINT << exponent)"


@scalar("map_filter", "MAP, LAMBDA -> $0")
def _map_filter(call: Call) -> str:
    entry = _variable(call, maps.entries_of(call.arguments[0]).type.items[0])
    condition = _test(call, *members(entry))
    return f"map_from_entries(list_filter(map_entries($0), lambda {entry.sql}: {condition.sql}))"


@scalar("transform_keys", "STRING, MAP, LAMBDA")
@scalar("transform_keys", "MAP, LAMBDA")
def _transform_keys(call: Call) -> Value:
    entries = maps.entries_of(call.arguments[-2])
    entry = _variable(call, entries.type.items[0])
    key, value = members(entry)
    changed = _each(entries, entry, _entry(_apply(call, -1, key, value), value))
    return maps.deduplicated(call, changed, has_policy=len(call.arguments) > 2)


@scalar("transform_values", "MAP, LAMBDA")
def _transform_values(call: Call) -> Value:
    entries = maps.entries_of(call.arguments[0])
    entry = _variable(call, entries.type.items[0])
    key, value = members(entry)
    changed = _apply(call, 1, key, value)
    result = maps.map_type(key.type, changed.type)
    return render(result, "map_from_entries($0)", _each(entries, entry, _entry(key, changed)))


@scalar("map_zip_with", "MAP, MAP, LAMBDA")
def _map_zip_with(call: Call) -> Value:
    given = call.arguments[:2]
    key = _variable(call, unify(call.context, list(map(maps.keys_of, given)), call.name)[0].type.items[0])
    both = [
        convert(call.context, side, maps.map_type(key.type, side.type.items[1]), call.name) for side in given
    ]
    sides = [_variable(call, side.type, name) for side, name in zip(both, ("first", "second"), strict=True)]
    keys = arrays.without_repeats(arrays.concatenated(call, *map(maps.keys_of, sides)))
    found = [Value(f"map_extract_value({side.sql}, {key.sql})", side.type.items[1]) for side in sides]
    merged = _apply(call, 2, key, *found)
    entries = _each(keys, key, _entry(key, merged))
    template = f"invoke(lambda {sides[0].sql}, {sides[1].sql}: map_from_entries({entries.sql}), $0, $1)"
    return render(maps.map_type(key.type, merged.type), template, *both)


def _entry(key: Value, value: Value) -> Value:
    return Value(f"row({key.sql}, {value.sql})", maps.entries_type(key.type, value.type).items[0])


def _each(items: Value, item: Value, result: Value) -> Value:
    return render(array(result.type), f"list_transform($0, lambda {item.sql}: {result.sql})", items)


def _variable(call: Call, data_type: DataType, name: str = "item") -> Value:
    """Name a variable by its depth: nested lambdas then differ, and equal ones still compile to equal SQL."""
    return Value(f"{name}_{sum(1 for _ in call.scope.outwards())}", data_type)


def _test(call: Call, *parameters: Value) -> Value:
    return convert(call.context, _apply(call, -1, *parameters), BOOLEAN, f"the condition of {call.name}")


def _apply(call: Call, index: int, *parameters: Value) -> Value:
    """Compile the body of the lambda that is argument `index`."""
    node, scope = call.nodes[index], call.scope
    if not isinstance(node, exp.Lambda):
        raise semantic_error(f"{call.name} takes a lambda here, such as x -> x + 1")
    allow_only(node, "this", "expressions")
    names = [name.name.lower() for name in node.expressions]
    if len(names) != len(parameters) or len(set(names)) < len(names):
        raise invalid_argument_count(f"this lambda of {call.name} takes {len(parameters)} different names")
    inner = replace(
        scope,
        parent=scope,
        fields=[Field(name, value, None) for name, value in zip(names, parameters, strict=True)],
        aliases={name: value for name, value in scope.aliases.items() if name not in names},
        grouping=replace(
            scope.grouping, keys=scope.grouping.keys | {value.sql: value for value in parameters}
        ),
        allows_aggregates=False,
        allows_windows=False,
    )
    body = node.copy()
    for name in filter(_is_parameter, list(body.find_all(exp.Identifier))):
        name.replace(exp.Column(this=name.copy()))
    return inner.value(body.this)


def _is_parameter(name: exp.Identifier) -> bool:
    """Spot a use of a lambda's parameter, which sqlglot leaves as a bare name."""
    if isinstance(name.parent, exp.Dot | exp.Lambda):
        return name.arg_key == "this"
    return not isinstance(name.parent, exp.Column | exp.ColumnDef | exp.Table | exp.TableAlias | exp.Alias)
