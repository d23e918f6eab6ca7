"""JSON in strings, and the JSON type."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from airflow_maxcompute import NotSupportedError


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        ('{"a": 1.50}', "$.a", "1.50"),
        ('{"a": [1e3, -0, 0.25]}', "$.a", "[1e3,-0,0.25]"),
        ('{"a": 123456789012345678901234567890}', "$.a", "123456789012345678901234567890"),
        ('{"a": {"c": null, "b": "杭"}}', "$.a", '{"c":null,"b":"杭"}'),
        ('{"a": -0, "b": 1.50}', "$.a", "-0"),
        ('{"a": "x", "b": 1.50}', "$.a", "x"),
        ('{"a": 7, "b": 1e999}', "$.a", "7"),
        ('{"a": 7, "b": [1.50,]}', "$.a", None),
        ('{"a": 7, "b": 1.50, "c": -Infinity}', "$.a", None),
        ('{"a": "x,]", "b": 1.50}', "$.a", "x,]"),
        ('{"b": 1.50}', "$.a", None),
        ('{"a": null}', "$.a", None),
        ('{"a": true}', "$.a", "true"),
        ('{"a": 1,}', "$.a", None),
        ('{"a": NaN}', "$.a", None),
        (r'{"a": "\\ud800"}', "$.a", None),
        ('{"a b": {"$1": 2}}', "$.a b.$1", "2"),
        ('[{"a": 1}, {"b": 2}, {"a": 3}]', "$[*].a", "[1,3]"),
        ("[1]", "$.0", None),
        ("[1]", "[0]", None),
    ],
)
def test_get_json_object(calc, text, path, expected):
    assert calc.value(f"get_json_object('{text}', '{path}')") == expected
    assert calc.value(f"get_json_object('{text}', concat('{path}'))") == expected


def test_the_legacy_parser_sorts_keys_and_keeps_escapes(calc):
    calc.run("SET odps.sql.udf.getjsonobj.new=false")
    assert calc.value("""get_json_object('{"y":1,"x":2}', '$')""") == '{"x":2,"y":1}'
    assert calc.value(r"""get_json_object('["a\\nb"]', '$[0]')""") == r"a\nb"


@pytest.mark.parametrize(
    ("text", "schema", "expected"),
    [
        ('[1, 1.5, "2", 300, null]', "array<tinyint>", [1, None]),
        ('{"Id": 1, "id": 2, "x": "no"}', "Id int, x boolean", {"id": 1, "x": None}),
        ('{"k": [{"v": 1.10}], "j": 1}', "map<string, array<struct<v:string>>>", {"k": [{"v": "1.10"}]}),
        ('["2024-02-29", "2023-02-29"]', "array<date>", [date(2024, 2, 29)]),
        ('["2024-02-29 01:02:03"]', "array<datetime>", [datetime(2024, 2, 29, 1, 2, 3)]),
        ('{"a": 0.1, "b": "杭"}', "a decimal(4,2), b binary", {"a": Decimal("0.10"), "b": "杭".encode()}),
        ("[1]", "a int", None),
        ("[1", "array<int>", None),
    ],
)
def test_from_json(calc, text, schema, expected):
    assert calc.value(f"from_json('{text}', '{schema}')") == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("to_json(array(array('\"', NULL), NULL))", r'[["\"",null],null]'),
        ("to_json(map(1, named_struct('d', DATE '2024-01-02', 'n', NULL)))", '{"1":{"d":"2024-01-02"}}'),
        ("to_json(named_struct('a', 1.0, 'b', true, 'c', 1.50BD))", '{"a":1.0,"b":true,"c":1.5}'),
        ("to_json(split('', ','))", "[]"),
        ("to_json(CAST(NULL AS ARRAY<INT>))", None),
        ("json_type(CAST(NULL AS JSON))", None),
        ("""json_format(json_parse('{"y": 1.50, "x": [ ]}'))""", '{"y":1.5,"x":[]}'),
        ("json_format(json_object('k', json_array(1, NULL, 'x', true)))", '{"k":[1,null,"x",true]}'),
        ("json_format(json_array())", "[]"),
        ("json_pretty(JSON '[1]')", "[\n    1\n]"),
        ("array(json_type(JSON '1'), json_type(JSON 'null'), json_type(NULL))", ["number", "null", None]),
        ("array(json_valid('1'), json_valid('[1,]'))", [True, False]),
        ("""json_unquote(json_extract(JSON '{"a": ["x"]}', '$.a[0]'))""", "x"),
        ("""array(json_exists(JSON '{"a": null}', '$.a'), json_exists(JSON '{}', '$.a'))""", [True, False]),
        ("array(json_length(JSON '[1, [2]]'), json_length(JSON '[1]', '$[5]'))", [2, None]),
        (
            "array(json_contains(JSON '[1, 2]', JSON '2'), json_contains(JSON '1', JSON 'true'))",
            [True, False],
        ),
        ("json_format(json_set(JSON '[1, [2]]', array('1', '-1'), JSON '3', false))", "[1,[3]]"),
        ("json_format(json_set(JSON '{}', array('a'), JSON '3', true))", '{"a":3}'),
        ("json_format(json_insert(JSON '[1, 2]', array('-2'), JSON '3', true))", "[1,3,2]"),
        ("json_format(json_insert(JSON '[1, 2]', array('-9'), JSON '3', true))", "[3,1,2]"),
        ("""json_format(json_strip_nulls(JSON '[null, {"a": null}, 0]', true, true))""", "[0]"),
        ("json_format(json_strip_nulls(JSON '[[null], null]', true, false, '$[0]'))", "[[],null]"),
        ("CAST(JSON '12' AS INT)", 12),
        ("json_format(CAST('[1]' AS JSON))", '"[1]"'),
        ("""CAST(CAST('{"杭' AS JSON) AS STRING)""", '{"杭'),
        ("""CAST(JSON '"x"' AS STRING)""", "x"),
        ("CAST(CAST(true AS JSON) AS BOOLEAN)", True),
    ],
)
def test_value(calc, expression, expected):
    assert calc.value(expression) == expected


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ("JSON '{'", "0121095"),
        ("json_parse('1e999')", "0121095"),
        ("json_extract(JSON '1', 'a')", "0121095"),
        ("json_object(NULL, 1)", "0121095"),
        ("json_object('a')", "0130221"),
        ("to_json(1)", "0130121"),
        ("CAST(JSON ' []' AS STRING)", "0123091"),
        ("CAST(json_object('k', 1) AS INT)", "0123091"),
        ("from_json('1', 'int')", "0130071"),
        ("JSON '1' = JSON '1'", "0130071"),
    ],
)
def test_error(calc, expression, code):
    assert calc.error(f"SELECT {expression}").code == f"ODPS-{code}"


@pytest.mark.parametrize(
    "expression",
    ["json_extract(JSON '[1]', '$[last]')", "json_valid(repeat('[', 100000))"],
)
def test_refusal(calc, expression):
    assert isinstance(calc.error(f"SELECT {expression}"), NotSupportedError)


def test_json_explode(db):
    db.run("""CREATE TABLE t (j JSON); INSERT INTO t VALUES (JSON '{"a": "x"}'), (JSON '[1]'), (NULL)""")
    sql = "SELECT k, json_format(v) FROM t LATERAL VIEW json_explode(j) e AS k, v"
    assert db.rows(sql) == [(None, "1"), ("a", '"x"')]
