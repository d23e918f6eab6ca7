"""Regular expressions, in both of the engines that run them."""

import random

import pytest

from airflow_maxcompute import NotSupportedError
from airflow_maxcompute.engine.semantics import patterns


def quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("\n", "\\n") + "'"


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("a1 b22", r"(?<=b)\d+", "22"),
        ("xyyz", r"(.)\1", "yy"),
        ("xyyz", r"(?<twin>.)\k<twin>", "yy"),
        ("a杭州b", r"[\x{4e00}-\x{9fa5}]+(?=b)", "杭州"),
        ("a杭州b", r"\p{Han}+", "杭州"),
        ("杭a_1", r"\w+(?!x)", "a_1"),
        ("杭a", r"[[:alpha:]](?!x)", "a"),
        ("a.*b", r"\Q.*\E", ".*"),
        ("a{b}", r"{b}", "{b}"),
        ("a\n", "a$", None),
        ("a\n", "(?m)a$", "a"),
        ("xAb", "(?i)aB", "Ab"),
    ],
)
def test_syntax(calc, text, pattern, expected):
    assert calc.value(f"regexp_substr({quoted(text)}, {quoted(pattern)})") == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'ab' NOT RLIKE '^b'", True),
        ("'ab' REGEXP 'b'", True),
        ("regexp_extract('ab', '(x)')", ""),
        ("regexp_extract('a1', '[0-9]', 0)", "1"),
        ("regexp_instr('杭州', '州')", 2),
        ("regexp_instr('a', 'b')", 0),
        ("regexp_replace('ab', '(a)', '$1')", "$1b"),
        (r"regexp_replace('ab', 'a', '\\\\')", "\\b"),
        ("regexp_replace('ab', 'x*', '-')", "-a-b-"),
        ("split(',a,,b,,', ',')", ["", "a", "", "b"]),
        ("split('ab', '')", ["a", "b"]),
        ("split('aBC', '(?=[A-Z])')", ["a", "B", "C"]),
        ("split('a', ',', NULL)", None),
        ("str_to_map('a=1=2,b')", {"a": "1=2", "b": None}),
        ("str_to_map('last_win', 'a:1;a:2', ';', ':')", {"a": "2"}),
    ],
)
def test_value(calc, expression, expected):
    assert calc.value(expression) == expected


@pytest.mark.parametrize("form", ["{}", "concat({})"])
@pytest.mark.parametrize(
    ("pattern", "own", "javas"),
    [(r"\s", "\va", "a"), (r"[^\s]", " \f", "\v \f"), (r"\S", " \f", "\v \f"), (r"[\s-z]", "\va", "a")],
)
def test_the_vertical_tab_is_a_space_only_for_java(calc, form, pattern, own, javas):
    call = rf"regexp_replace('\013 a\014', {form.format(quoted(pattern))}, '')"
    assert calc.value(call) == own
    calc.run("SET odps.sql.hive.compatible=true")
    assert calc.value(call) == javas


@pytest.mark.parametrize("pattern", ["(a)", "(?<!b)(a)"])
def test_hive_compatible_replacements_are_javas(calc, pattern):
    calc.run("SET odps.sql.hive.compatible=true")
    assert calc.value(rf"regexp_replace('ab', '{pattern}', '$10\\1\\$')") == "a01$b"
    assert calc.error(f"SELECT regexp_replace('ab', '{pattern}', '$2')").code == "ODPS-0121095"


@pytest.mark.parametrize(
    "expression",
    [
        "'a' RLIKE '('",
        "'a' RLIKE concat('[', 'a')",
        "'a' RLIKE '*'",
        "regexp_extract('a', 'a')",
        "regexp_instr('a', 'a', 1, 1, 2)",
        "regexp_replace('a', 'a', 'b', -1)",
        "str_to_map('exception', 'a=1,a=2')",
    ],
)
def test_bad_argument(calc, expression):
    assert calc.error(f"SELECT {expression}").code == "ODPS-0121095"


def test_no_pattern_hangs(calc, monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS_FOR_A_VALUE", 0.05)
    text = "concat(repeat('a', 60), 'bc')"
    assert calc.value(f"{text} RLIKE '^(a|aa)+$'") is False
    assert isinstance(calc.error(rf"SELECT {text} RLIKE '^(a|aa)+\\1$'"), NotSupportedError)
    assert isinstance(calc.error("SELECT 'a' RLIKE '((a{9999}){9999}){9999}'"), NotSupportedError)


@pytest.mark.parametrize("seed", range(4))
def test_constant_and_computed_patterns_agree(calc, seed):
    chance = random.Random(seed)
    atoms = ["a", "b", "杭", ".", r"\d", r"\s", r"\W", "[^a]", r"[\Sb]", "[[:alpha:]]", "(?:a|b1)", "(?:b|)"]
    texts = ", ".join(
        f"({quoted(''.join(chance.choices('aab1 杭' + chr(10), k=chance.randrange(7))))})" for _ in range(30)
    )
    calls = [
        "s RLIKE {}",
        "regexp_count(s, {}, 2)",
        "regexp_substr(s, {}, 1, 2)",
        "regexp_extract(s, {})",
        "regexp_extract_all(s, {})",
        r"regexp_replace(s, {}, '<\\1>')",
        "regexp_replace(s, {}, '-', 1)",
        "split(s, {}, false)",
    ]
    for _ in range(10):
        first, second = (chance.choice(atoms) + chance.choice(["", "", "*", "+?", "{1,2}"]) for _ in range(2))
        before, after = chance.choice(["", "", "^", r"\b"]), chance.choice(["", "", "$", "|b"])
        pattern = quoted(f"{before}({first}){second}{after}")
        constant, computed = (
            calc.ordered(
                f"SELECT s, {', '.join(call.format(form) for call in calls)} FROM VALUES {texts} t(s)"
            )
            for form in (pattern, f"concat({pattern})")
        )
        assert constant == computed, pattern
