"""Which lines of a CSV file are rows, and which column each field goes to."""

import codecs
import re

import pytest

from airflow_maxcompute.tunnel import Target
from tests.transfer.prompt import save

TEXT = "(user_id STRING, city STRING)"
ROWS = [("7", "杭州")]


def refusal(sql, table, content, options=""):
    sql.create(table)
    save(content)
    return sql.error(f"tunnel upload a.csv t {options}")


@pytest.mark.parametrize(
    "content",
    [
        "City,User ID\n杭州,7\n",
        "ｃｉｔｙ,\u200buserId\n杭州,7\n",
        "city,user_id,,\n杭州,7,,\n,,,\n",
    ],
)
def test_a_header_names_columns_however_it_spells_them(sql, capsys, content):
    sql.create(TEXT)
    save(content)
    sql("tunnel upload a.csv t -h true")
    assert sql.rows() == ROWS
    assert capsys.readouterr().err.count("position") == 0


def test_names_that_differ_only_in_an_underscore_stay_apart(sql):
    sql.create("(a_b INT, ab INT)")
    save("ab,a_b\n2,1\n")
    sql("tunnel upload a.csv t")
    assert sql.rows() == [(1, 2)]


@pytest.mark.parametrize(
    ("header", "pairs"),
    [
        ("编号,城市", "'编号' into user_id, '城市' into city."),
        ("user_id,City name", "'City name' into city."),
    ],
)
def test_a_header_that_does_not_match_says_where_its_columns_went(sql, capsys, header, pairs):
    sql.create(TEXT)
    save(f"{header}\n7,杭州\n")
    sql("tunnel upload a.csv t -h true")
    assert sql.rows() == ROWS
    assert f"columns went by position: {pairs}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (
            "City name,ID\n杭州,7\n",
            "-h",
            "has City name where the table has user_id, and that seems to mean city",
        ),
        ("city,city\n杭州,7\n", "-h", "line 1, column 1: the header has city"),
        ("用户表,\n编号,城市\n7,杭州\n", "-h", "line 1: this has empty fields and names no column"),
        (",用户表\n编号,城市\n7,杭州\n", "-h", "so it looks like a title"),
        ("2025年用户表,\n编号,城市\n7,杭州\n", "", "line 1: this looks like a title"),
        ("用户表\n编号,城市\n7,杭州\n", "-h", "remove any title or note"),
        ("导出日期,2025-03-14\nUser ID,City\n", "-h", "line 2: this looks like the header"),
        ("编号,城市\n" + "7,杭州\n" * 30 + "编号,城市\n", "-h", "line 32: this repeats the header"),
        ("编号,城市\n7,8\n合计,8\n,\n", "-h", "line 3: this looks like a row of totals"),
        ("sep=,\nuser_id,city,\n", "-fd ';'", "'sep=,' is a line for Excel"),
        ("sep=,\nuser_id,city\n", "-h", "is a line for Excel"),
        ("user_id,city,\n7,杭州,x\n", "-h", "line 2, column 3: found 3 columns"),
        ("user_id,city,\n7,杭州\n", "-h", "remove the ',' at the end of the header"),
        ("7,杭州,\n", "", "remove the ',' at the end of the line"),
        ("7，杭州\n", "", "the full-width comma '，' does not separate columns"),
        ('"7"，"杭州"\n', "", "the full-width comma '，' in place of ','"),
        ('"7";"杭州"\n', "", "give -fd ';'"),
        ("7,杭州\n\u200b\n", "", "line 2: the line looks blank, but it holds an invisible zero width space"),
        ("7\t杭州\n".encode("gbk"), "", r"-c gbk or -c utf-16, and give -fd '\t'"),
        ("\ufeff7,杭州\n", "-c gbk", "this is utf-8 text, not gbk"),
    ],
)
def test_a_doubtful_line_is_refused_with_its_cause(sql, content, options, message):
    assert message in refusal(sql, TEXT, content, options)


@pytest.mark.parametrize(
    ("content", "options", "ending"),
    [
        ("用户表,\n城市,人数\n杭州,7\n", "", "If this line is the header, remove the lines above it"),
        ("city,n\n,万人\n杭州,7\n", "-h", "holds units, leave only one line above the rows"),
        (",用户表\n杭州,7\n", "", "If this line is a title, remove it"),
        ("杭州,7人\n", "", "without a unit, a comma or a space"),
    ],
)
def test_a_bad_value_says_whether_its_line_may_be_no_row(sql, content, options, ending):
    assert refusal(sql, "(city STRING, n INT)", content, options).endswith(ending)


def test_units_are_told_of_and_a_quoted_total_is_a_row(sql, capsys):
    sql.create("(city STRING, n STRING)")
    save('city,n\n,kg\nOslo,7\n"Total",7\n')
    sql("tunnel upload a.csv t -h true")
    assert sql.rows() == [(None, "kg"), ("Oslo", "7"), ("Total", "7")]
    assert "Line 2 may hold units" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("mark", "charset"),
    [
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_the_first_refusal_of_unicode_text_gives_the_whole_fix(sql, mark, charset):
    message = refusal(sql, TEXT, mark + 'city\tuser_id\r\n"杭州"\t7\r\n'.encode(charset))
    fix = re.search("give (.*), with (-h true) if it has a header", message)
    sql(f"tunnel upload a.csv t {fix[1]} {fix[2]}")
    assert sql.rows() == ROWS


COMMENTED = "(city STRING COMMENT '城市', id STRING COMMENT '编号')"
TWICE = "(net STRING COMMENT '金额', gross STRING COMMENT '金额', city STRING COMMENT '城市')"


@pytest.mark.parametrize("header", ["编号,城市", "id,城 市"])
def test_a_header_names_columns_by_their_comments(either, header):
    either.create(COMMENTED)
    save(f"{header}\n7,杭州\n")
    either("tunnel upload a.csv t -h true")
    assert either.rows() == [("杭州", "7")]


def test_a_header_of_comments_is_found_without_an_option(sql):
    sql.create("(city STRING COMMENT '城市', id BIGINT COMMENT '编号')")
    save("编号,城市\n7,杭州\n")
    sql("tunnel upload a.csv t")
    assert sql.rows() == [("杭州", 7)]


def test_names_come_before_comments(sql):
    sql.create("(a INT COMMENT 'b', b INT COMMENT 'a')")
    save("b,a\n2,1\n")
    sql("tunnel upload a.csv t")
    assert sql.rows() == [(1, 2)]


def test_columns_that_share_a_comment_go_by_position_with_a_note(sql, capsys):
    sql.create(TWICE)
    save("金额,金额,城市\n1,2,杭州\n")
    sql("tunnel upload a.csv t -h true")
    assert sql.rows() == [("1", "2", "杭州")]
    assert "by position: '金额' into net, '金额' into gross." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "content", "message"),
    [
        (COMMENTED, "编号,地区\n", "has 编号 where the table has city, and that seems to mean id"),
        (COMMENTED, "用户编号,城市名称\n", "has 用户编号 where the table has city"),
        (TWICE, "城市,金额,金额\n", "give each column its name (net, gross, city)"),
        (COMMENTED, "导出日期,2025-03-14\n编号,城市\n", "line 2: this looks like the header"),
        (COMMENTED, "city,id\n城市,编号\n", "line 2: this looks like a second header"),
    ],
)
def test_comments_in_the_wrong_place_are_refused(sql, table, content, message):
    assert message in refusal(sql, table, content, "-h true")


def test_a_comment_may_change_during_an_upload(sql):
    sql.create(COMMENTED)
    upload = sql.backend.tunnel.open_upload(Target("t"))
    sql("ALTER TABLE t CHANGE COLUMN city COMMENT '地区'")
    assert upload.load([]) == 0
