"""Text in the service's layouts. Those of streams, history and DOCUMENTED_EXTENDED are not confirmed."""

from datetime import datetime

import pytest

from airflow_maxcompute.sql.printouts import layout_of, read_printout
from airflow_maxcompute.sql.split import split

RULE = "+" + "-" * 40 + "+"
TABLE = f"""{RULE}
| Owner:                    p4_1234      |
| TableComment: null                     |
{RULE}
| InternalTable: YES      | Size: -1     |
{RULE}
| Native Columns:                        |
{RULE}
| Field           | Type       | Label | Comment     |
{RULE}
| price           | DECIMAL(38,0) | null  |                  |
| point           | struct<x:BIGINT,y:STRING> | null  | this | that   |
| note            | string     |       | two
lines |
{RULE}
| Partition Columns:                     |
{RULE}
| ds              | STRING     | day     |
{RULE}

"""
EXTENDED = f"""{RULE}
| Native Columns:                        |
{RULE}
| Field    | Type   | Label | ExtendedLabel | Nullable | isPrimaryKey | DefaultValue | Comment      |
{RULE}
| id       | BIGINT | null  | null          | false    | true         | null         |              |
| paid     | BOOLEAN | null  | null          | false    | false        | true         | a | b       |
| sign     | STRING | null  | null          | true     | false        | 'null'       |              |
{RULE}

"""
DOCUMENTED_EXTENDED = f"""{RULE}
| Native Columns:                        |
{RULE}
| Field    | Type   | Label | ExtendedLabel | Nullable | DefaultValue | Comment      |
{RULE}
| id       | bigint |       |               | false    | NULL         |              |
| sign     | string |       |               | true     | 'a | b'      | it's         |
{RULE}
| Extended Info:                         |
{RULE}
| Primarykey:               [id]         |
{RULE}
"""
STREAM = """Name                                    fresh
Project                                 shop
Create Time                             2026-01-02 03:04:05
Last Modified Time                      2026-01-02 03:04:05
Offset Version                          1
Reference Table Project                 shop
Reference Table Name                    orders
Reference Table Id                      0a1b
Reference Table Version                 12
Parameters                              {
    "comment": "say \\"hi\\"",
    "read_mode": "cdc"}
"""
HISTORY = (
    "ObjectType\tObjectId  \tObjectName\tVERSION(LSN)    \tTime               \tOperation\n"
    "TABLE     \t0a1b      \torders    \t0000000000000002\t2026-01-02 03:04:05\tAPPEND   \n"
)
THEN = datetime(2026, 1, 2, 3, 4, 5)


def read(sql, text):
    return read_printout(layout_of(split(sql)[0]), text, "UTC")


@pytest.mark.parametrize(
    ("sql", "text", "rows"),
    [
        (
            "describe shop.orders",
            TABLE,
            [
                ("price", "DECIMAL(38,0)", None, None, None, False, ""),
                ("point", "STRUCT<x:BIGINT,y:STRING>", None, None, None, False, "this | that"),
                ("note", "STRING", None, None, None, False, "two\nlines"),
                ("ds", "STRING", None, None, False, True, "day"),
            ],
        ),
        (
            "DESC EXTENDED orders",
            EXTENDED,
            [
                ("id", "BIGINT", False, None, True, False, ""),
                ("paid", "BOOLEAN", False, "true", False, False, "a | b"),
                ("sign", "STRING", True, "'null'", False, False, ""),
            ],
        ),
        (
            "DESC EXTENDED orders",
            DOCUMENTED_EXTENDED,
            [
                ("id", "BIGINT", False, None, True, False, ""),
                ("sign", "STRING", True, "'a | b'", False, False, "it's"),
            ],
        ),
        ("SHOW TABLES", "p4_1234:orders\nRAM$shop@example.com:li:sales\n", [("orders",), ("sales",)]),
        (
            "SHOW PARTITIONS sales",
            "ds=2026/hh=01\nds=2027/hh=a b\n",
            [("ds=2026/hh=01",), ("ds=2027/hh=a b",)],
        ),
        ("SHOW SCHEMAS", "\ndefault\nsales\n", [("default",), ("sales",)]),
        ("SHOW STREAMS", "fresh\np4_1234:stale\n", [("fresh",), ("stale",)]),
        (
            "DESC STREAM fresh",
            STREAM,
            [("fresh", "shop", THEN, THEN, 1, "shop", "orders", "0a1b", 12, "cdc", 'say "hi"')],
        ),
        ("SHOW HISTORY FOR TABLE orders", HISTORY, [("TABLE", "0a1b", "orders", 2, THEN, "APPEND")]),
        ("SHOW TABLES", "", []),
        ("SHOW GRANTS", "\n", []),
    ],
)
def test_rows(sql, text, rows):
    assert read(sql, text).rows == rows


@pytest.mark.parametrize(
    ("sql", "text"),
    [
        ("DESC orders", TABLE.replace("| Label | Comment", "| Comment | Label")),
        ("DESC EXTENDED orders", EXTENDED.replace("isPrimaryKey", "Nullable")),
        ("DESC orders", TABLE[: TABLE.index("| note")]),
        ("DESC orders", TABLE[: TABLE.index("| ds")]),
        ("DESC orders", TABLE.replace("| price ", "price ")),
        ("DESC orders", '{"NativeColumns": []}'),
        ("DESC orders PARTITION (ds='1')", TABLE),
        ("SHOW TABLES", "Name\norders\n"),
        ("SHOW PARTITIONS sales", "No partition found\n"),
        ("DESC STREAM fresh", "Name  fresh\n"),
        ("SHOW HISTORY FOR TABLE orders", HISTORY.replace("0002", "000A")),
        ("SHOW GRANTS", "[roles]\nadmin\n"),
        ("EXPLAIN SELECT 1", "job0 is root job\n"),
    ],
)
def test_other_text_is_one_cell(sql, text):
    printout = read(sql, text)
    assert (list(printout.columns), printout.rows) == ([("_c0", "STRING")], [(text,)])
