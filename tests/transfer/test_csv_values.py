"""How a CSV file's dates are read, and what is said of a value that is refused."""

from datetime import date, datetime

import pyarrow as pa
import pytest

from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.column_types import parse_type
from airflow_maxcompute.transfer.bad_values import BadValueError, converted
from airflow_maxcompute.transfer.date_patterns import DatePattern
from airflow_maxcompute.transfer.reading_values import from_text
from airflow_maxcompute.tunnel import Field
from tests.transfer.prompt import save


def read(column, text, pattern=None):
    dates = pattern and DatePattern(pattern)
    fields = [Field("c", parse_type(column))]
    batch = converted([pa.array([text])], fields, lambda texts, of: from_text(texts, of.type, dates), dates)
    return batch[0][0].as_py()


def cause(*arguments):
    with pytest.raises(BadValueError) as raised:
        read(*arguments)
    return raised.value.cause


@pytest.mark.parametrize(
    ("pattern", "text", "value"),
    [
        (None, "20250314", date(2025, 3, 14)),
        (None, "20250314 9:30", datetime(2025, 3, 14, 9, 30)),
        ("yyyyMMdd", "20251101", date(2025, 11, 1)),
        ("yyyyMMdd", "2025-11-01 09:30:00", datetime(2025, 11, 1, 9, 30)),
        ("yyyyMMddHHmmss", "20251101", date(2025, 11, 1)),
        ("yyyyMMddHHmmssSSS", "20251101010203004", datetime(2025, 11, 1, 1, 2, 3, 4000)),
        ("yyyyddMM", "20250304", date(2025, 4, 3)),
        ("dd/MM/yyyy Hmm", "4/3/2025  130", datetime(2025, 3, 4, 1, 30)),
        ("yyyy年MM月dd日 HH：mm", "2025年3月4日 9：05", datetime(2025, 3, 4, 9, 5)),
    ],
)
def test_a_date_is_read_by_its_pattern(pattern, text, value):
    assert read("DATETIME" if isinstance(value, datetime) else "DATE", text, pattern) == value


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("yyyyMMdd", "202511"),
        ("yyyyMMdd", "2025111"),
        ("ddMMyyyy", "1112025"),
        ("ddMMyyyy", "20250314"),
        ("yyyyddMM", "20250314"),
        ("yyyy-MMdd", "2025-111"),
        ("yyyyMMddHHmmss", "202503140930"),
        ("yyyyMMddHHmmss", "20250314"),
        ("yyyy-MM-dd HHmm", "2025-03-14 130"),
        ("yyyy-MM-dd HHmm", "2025-03-14 12"),
        ("yyyyMMdd'T'HHmmss", "20250314T0930"),
        ("yyyyMMdd'00'", "202531400"),
        ("dd/MM/yyyy HH:mm:ss.SSS", "14/03/2025 09:30:00.5"),
        ("dd/MM/yyyy HH:mm:ss.SSS", "14/03/2025 09:30:00.123456"),
        ("yyyy/dd/MM HH:mm", "2025/03/04"),
    ],
)
def test_a_date_that_fits_its_pattern_only_loosely_is_refused(pattern, text):
    assert f"no date in the form of -dfp {pattern!r}" in cause("DATETIME", text, pattern)


def test_a_pattern_with_two_readings_is_refused():
    with pytest.raises(Error, match="write MM and dd"):
        DatePattern("yyyyMd")


def test_an_upload_shows_the_form_that_a_short_date_lacks(sql):
    sql.create("(day DATE)")
    save("20251101\n202511\n")
    message = sql.error("tunnel upload a.csv t -dfp yyyyMMdd")
    assert "line 2, column 1 (day): '202511' is not a DATE" in message
    assert message.endswith("such as 20250314")


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("DATETIME", "2025-03-14 09：30", "the full-width colon '：' in place of ':'"),
        ("BIGINT", "1，000", "full-width comma '，' in place of ','; also, write a plain number"),
        ("BIGINT", "１２", "full-width digit one"),
        ("DOUBLE", "−1", "minus sign '−' in place of '-'"),
        ("ARRAY<INT>", "[1，2]", "full-width comma"),
        ("JSON", '{"a"：1}', "full-width colon"),
        ("JSON", '{"a":"是，"', "write valid JSON"),
        ("BIGINT", "12\u200b", "an invisible zero width space (U+200B)"),
        ("DATE", "\ufeff2025-03-14", "(U+FEFF)"),
        ("VARCHAR(2)", "ab\u200b", "zero width space"),
        ("VARCHAR(2)", "是，的", "it is too long"),
        ("DECIMAL(5,2)", "1.2390", "3 decimal places, and the column keeps 2"),
        ("DECIMAL(5,2)", "1234.5", "keeps 3 digits before the point"),
        ("BIGINT", "1.5", "it has decimal places"),
        ("BIGINT", "1.23457E+17", "it has an exponent"),
        ("TINYINT", "128", "from -128 to 127"),
        ("DOUBLE", "(4.5)", "with - in front"),
        ("DOUBLE", "n/a", "give its text with -ni"),
        ("DATETIME", "2025-03-14 09:30:00.1234", "4 decimal places, and the column keeps 3"),
        ("TIMESTAMP", "2025-03-14 09:30:00.1234567891", "10 decimal places, and the column keeps 9"),
        ("DATE", "2025-03-14 09:30:00", "it has a time of day"),
        ("DATE", "20250230", "there is no such date"),
        ("DATE", "202511", "give the form with -dfp"),
        ("DATE", "45730", "a spreadsheet's day number"),
    ],
)
def test_a_refusal_names_the_cause(column, text, message):
    assert message in cause(column, text)
