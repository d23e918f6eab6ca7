"""Date and string functions over millions of rows, beside the DuckDB that one would write by hand."""

from collections.abc import Iterator
from contextlib import closing

from benchmarks.beside_duckdb import Pair
from benchmarks.figures import Figure

ROWS = 4_000_000
LIMIT = 2

EVENTS = f"""
    SELECT moment, moment::DATE AS d, strftime(moment, '%Y-%m-%d %H:%M:%S') AS written,
        epoch(moment)::BIGINT AS seconds, 'user-' || n || ',Region ' || n % 97 || ',shop' AS line,
        '{{"id": ' || n || ', "kind": "k' || n % 7 || '"}}' AS document,
        '{{"price": ' || n || '.50, "kind": "k' || n % 7 || '"}}' AS priced
    FROM (SELECT range AS n, TIMESTAMP '2020-01-01' + to_seconds(range * 61) AS moment FROM range({ROWS}))
"""
# The project is in Asia/Shanghai, whose offset has not changed since 1991.
CALLS = {
    "dateadd(moment, 3, 'dd')": "moment + INTERVAL 3 DAY",
    "dateadd(moment, 1, 'mm')": "moment + INTERVAL 1 MONTH",
    "datediff(moment, DATETIME '2019-01-01 00:00:00', 'dd')": "date_diff('day', DATE '2019-01-01', moment)",
    "datetrunc(moment, 'mm')": "date_trunc('month', moment)",
    "year(d)": "year(d)",
    "weekofyear(moment)": "weekofyear(moment)",
    "to_char(moment, 'yyyymmdd')": "strftime(moment, '%Y%m%d')",
    "to_date(written, 'yyyy-mm-dd hh:mi:ss')": "strptime(written, '%Y-%m-%d %H:%M:%S')",
    "CAST(written AS DATETIME)": "written::TIMESTAMP",
    "unix_timestamp(moment)": "epoch(timezone('Asia/Shanghai', moment))::BIGINT",
    "from_unixtime(seconds)": "timezone('Asia/Shanghai', to_timestamp(seconds))",
    "substr(line, 6, 8)": "substr(line, 6, 8)",
    "concat(line, '/', written)": "line || '/' || written",
    "upper(line)": "upper(line)",
    "instr(line, 'Region')": "instr(line, 'Region')",
    "replace(line, 'shop', 'store')": "replace(line, 'shop', 'store')",
    "split_part(line, ',', 2)": "split_part(line, ',', 2)",
    "lpad(line, 40, '*')": "lpad(line, 40, '*')",
    "md5(line)": "md5(line)",
    "regexp_extract(line, 'Region ([0-9]+)', 1)": "regexp_extract(line, 'Region ([0-9]+)', 1)",
    "regexp_replace(line, '[0-9]+', '#')": "regexp_replace(line, '[0-9]+', '#', 'g')",
    "get_json_object(document, '$.kind')": "document ->> '$.kind'",
    "get_json_object(priced, '$.kind')": "priced ->> '$.kind'",
}


def figures() -> Iterator[Figure]:
    query = "SELECT max({}) FROM events".format
    with closing(Pair()) as pair:
        pair.load("events", EVENTS)
        for call, by_hand in CALLS.items():
            ours, theirs = pair.seconds(query(call), query(by_hand))
            measured, peer = f"{ours * 1000:.0f} ms ({ours / theirs:.1f}x)", f"DuckDB: {theirs * 1000:.0f} ms"
            yield Figure(call, measured, peer, f"{LIMIT}x", ours <= LIMIT * theirs)
