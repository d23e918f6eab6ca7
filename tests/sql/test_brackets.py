"""Brackets among tokens."""

import pytest

from airflow_maxcompute.sql.brackets import closing_index, outer_keys, outline
from airflow_maxcompute.sql.split import split


def tokens(sql):
    return split(sql)[0].tokens


def test_only_the_outermost_brackets_stay():
    assert outer_keys(tokens("f(a, g(b)), c")) == ["F", "(", ")", ",", "C"]


@pytest.mark.parametrize(("keys", "index"), [("a(b)c)d", 5), (")", 0), ("a(b)", None), ("", None)])
def test_the_bracket_that_closes_an_open_pair(keys, index):
    assert closing_index(keys, 0) == index


def test_an_outline_has_square_brackets_too_and_ends_with_its_own_pair():
    parts = outline(tokens("(a[1, 2], f(b)) c")[1:])
    assert [(token.key, len(inside)) for token, inside in parts] == [
        ("A", 0),
        ("[", 3),
        (",", 0),
        ("F", 0),
        ("(", 1),
    ]
