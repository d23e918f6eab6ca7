"""Writes a made-up warehouse that can run: hourly logs, a daily flow for each subject, and reports on those.

Each daily table has a row for each customer and date. Its joins are inner, so a missing input leaves a gap.
"""

import random
from pathlib import Path

CUSTOMERS = 20

_LAYERS = ("ods", "dwd", "dws", "ads")
_FILES_OF_A_SUBJECT = 32
_FILES_OF_A_LOG = 3
_ZONE = 'timezone = "Asia/Shanghai"\n'
_HOUR = 'params.day = "$[yyyymmdd-1/24]"\nparams.hour = "$[hh24-1/24]"\n'
_WEEK = 'params.week_start = "${yyyymmdd-6}"\n'
_HEAD = """--odps sql
--********************************************************************--
-- {name}: totals by customer
CREATE TABLE IF NOT EXISTS {name} (id BIGINT COMMENT 'customer', amount DECIMAL(18, 2), city STRING)
PARTITIONED BY ({partitions}) LIFECYCLE 365;
"""
_CUSTOMERS = f"""(SELECT id, CAST(id * 2.5 AS DECIMAL(18, 2)) AS amount, concat('city ', id % 4) AS city
FROM (SELECT explode(sequence(1L, {CUSTOMERS}L)) AS id) ids)"""
_LOG = """
INSERT OVERWRITE TABLE {name} PARTITION (ds = '${{day}}', hh = '${{hour}}', app = '{app}')
SELECT id, amount, trim(city) FROM {source} a {where};
"""
_SAME_HOUR = "WHERE ds = '${day}' AND hh = '${hour}' AND amount > 0"
_COPY = """
INSERT OVERWRITE TABLE {name} PARTITION (ds = '${{bizdate}}')
SELECT id, CAST(avg(amount) AS DECIMAL(18, 2)), max(city) FROM {first} a {where} GROUP BY id;
"""
_JOINED = """SELECT a.id, nvl(a.amount, 0) + nvl(b.amount, 0) AS amount, coalesce(a.city, b.city) AS city
FROM {first} a JOIN {second} b ON a.id = b.id AND b.ds = '${{bizdate}}'
WHERE a.ds {dates}"""
_TOTAL = """
INSERT OVERWRITE TABLE {name} PARTITION (ds = '${{bizdate}}')
SELECT id, CAST(avg(amount) AS DECIMAL(18, 2)), max(city) FROM {source} GROUP BY id;
"""
_STAGED = """
DROP TABLE IF EXISTS {scratch};
CREATE TABLE {scratch} LIFECYCLE 1 AS
{joined};
{total}DROP TABLE {scratch};
"""
_ONE_DATE = "= '${bizdate}'"
_SEVEN_DATES = "BETWEEN '${week_start}' AND '${bizdate}'"
_CHECKS = """
[tasks.{name}]
assert.has_rows = "SELECT n FROM (SELECT count(*) AS n FROM {name} WHERE ds = '${{bizdate}}') c WHERE n = 0"
"""


def write_warehouse(folder: Path, count: int) -> list[str]:
    """Write `count` files, and return the daily tables. Each has the name of its file."""
    draw, logs = random.Random(0), max(1, count // 100)
    for number in range(logs):
        _write_log(folder / f"log{number}", number)
    flows, odd = divmod(count - logs * _FILES_OF_A_LOG, _FILES_OF_A_SUBJECT)
    sizes = [_FILES_OF_A_SUBJECT + odd, *[_FILES_OF_A_SUBJECT] * (flows - 1)]
    tables: list[str] = []
    for number, size in enumerate(sizes):
        tables += _write_subject(folder / f"subject{number}", size, tables, draw)
    return tables


def _write_log(flow: Path, number: int) -> None:
    """The last file of every such flow writes the same table, which the first layer of each subject reads."""
    source, where = _CUSTOMERS, ""
    for layer, table in (("raw", f"raw_{flow.name}"), ("clean", f"clean_{flow.name}"), ("load", "events")):
        head = _HEAD.format(name=table, partitions="ds STRING, hh STRING, app STRING")
        body = _LOG.format(name=table, app=flow.name, source=source, where=where)
        _write(flow / f"{layer}_{flow.name}.sql", head + body)
        source, where = table, _SAME_HOUR
    _write(flow / "flow.toml", f'schedule = "hourly at :{5 + number % 50:02}"\n{_ZONE}{_HOUR}')


def _write_subject(flow: Path, size: int, others: list[str], draw: random.Random) -> list[str]:
    # The times are not in the order of the flows, so some files have to wait for a later tick.
    settings = f'schedule = "daily at {draw.randrange(1, 5):02}:{draw.randrange(60):02}"\n{_ZONE}{_WEEK}'
    written: list[str] = []
    before: list[str] = []
    for index, layer in enumerate(_LAYERS):
        names = [f"{layer}_{flow.name}_{each}" for each in range((size + index) // len(_LAYERS))]
        for name in names:
            body = _later_layer(name, before, others, draw) if before else _first_layer(name, draw)
            _write(flow / layer / f"{name}.sql", _HEAD.format(name=name, partitions="ds STRING") + body)
        written += names
        before = names
    settings += "".join(_CHECKS.format(name=name) for name in before[:3])
    _write(flow / "flow.toml", settings + 'deadline = "08:00"\nbaseline = 7\n')
    return written


def _first_layer(name: str, draw: random.Random) -> str:
    first, where = ("events", f"WHERE ds {_ONE_DATE}") if draw.random() < 0.3 else (_CUSTOMERS, "")
    return _COPY.format(name=name, first=first, where=where)


def _later_layer(name: str, before: list[str], others: list[str], draw: random.Random) -> str:
    first, second = draw.choice(before), draw.choice(others if others and draw.random() < 0.15 else before)
    dates = _SEVEN_DATES if draw.random() < 0.1 else _ONE_DATE
    joined = _JOINED.format(first=first, second=second, dates=dates)
    if draw.random() < 0.75:
        return _TOTAL.format(name=name, source=f"({joined}) joined")
    scratch = f"tmp_{name}_${{bizdate}}"
    return _STAGED.format(scratch=scratch, joined=joined, total=_TOTAL.format(name=name, source=scratch))


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
