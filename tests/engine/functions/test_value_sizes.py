"""Long arrays take reasonable time, and a value that would be huge is refused before it is built."""

import random

import pytest


def _array(items):
    return f"array({', '.join('NULL' if item is None else str(item) for item in items)})"


@pytest.mark.parametrize("length", [1, 2, 3, 7, 8, 9, 33, 100])
def test_sorting_and_sets_agree_with_python(calc, length):
    draw = random.Random(length)
    numbers = [draw.randrange(100) for _ in range(length)]
    by_tens = calc.value(f"array_sort({_array(numbers)}, (a, b) -> a DIV 10 - b DIV 10)")
    assert by_tens == sorted(numbers, key=lambda number: number // 10)

    left, right = ([0, *draw.choices([None, *range(12)], k=size)] for size in (length, 5))
    firsts, both = list(dict.fromkeys(left)), f"{_array(left)}, {_array(right)}"
    assert calc.value(f"array_distinct({_array(left)})") == firsts
    assert calc.value(f"array_except({both})") == [item for item in firsts if item not in right]
    assert calc.value(f"array_intersect({both})") == [item for item in firsts if item in right]


def test_long_arrays(calc):
    calc.run("SET odps.sql.max.sequence.length=100000")
    assert calc.value("size(array_intersect(sequence(1, 100000), sequence(50001, 150000)))") == 50000
    assert calc.value("array_sort(sequence(1, 5000), (a, b) -> b - a)") == list(range(5000, 0, -1))


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("array_repeat(repeat('a', 1000000), 100)", "as large as one"),
        ("array_repeat(array_repeat(1, 10000), 4000)", "as large as one"),
        ("ngrams(array_repeat(1, 8000), 4000)", "as large as one"),
        ("replace(repeat('a', 3000), 'a', repeat('b', 3000))", "cannot exceed 8 MB"),
        ("regexp_replace(repeat('a', 100000), 'a', repeat('b', 100000))", "cannot exceed 8 MB"),
        (f"regexp_replace(repeat('a', 100000), 'a', '{'b' * 100}')", "cannot exceed 8 MB"),
        (r"regexp_replace(repeat('a', 100000), '(a+)', repeat('\\1', 100000))", "cannot exceed 8 MB"),
    ],
)
def test_sizes_that_multiply(calc, expression, words):
    assert words in str(calc.error(f"SELECT {expression}"))


def test_a_long_replacement_that_fits(calc):
    assert calc.value("length(replace(repeat('a', 100000) || 'x', 'x', repeat('b', 100000)))") == 200000
    assert calc.value(f"length(regexp_replace(repeat('a', 100000) || 'x', 'x', '{'b' * 1000}'))") == 101000
    assert calc.value("replace('abc', '', repeat('x', 20))") == "abc"
