"""Writes a made-up flow of any size, whose files are shaped like those of public exports."""

import random
from pathlib import Path

_LAYERS = 10
_FILE = """--odps sql
--********************************************************************--
-- Layer {layer}: totals by customer
CREATE TABLE IF NOT EXISTS {name} (id BIGINT COMMENT 'customer', amount DECIMAL(18, 2), city STRING)
PARTITIONED BY (ds STRING) LIFECYCLE 365;

DROP TABLE IF EXISTS tmp_{name}_${{bizdate}};
CREATE TABLE tmp_{name}_${{bizdate}} LIFECYCLE 1 AS
SELECT a.id, nvl(a.amount, 0) + nvl(b.amount, 0) AS amount, coalesce(a.city, b.city) AS city
FROM {first} a LEFT JOIN {second} b ON a.id = b.id AND b.ds = '${{bizdate}}'
WHERE a.ds = '${{bizdate}}';

INSERT OVERWRITE TABLE {name} PARTITION (ds = '${{bizdate}}')
SELECT id, CAST(sum(amount) AS DECIMAL(18, 2)), max(city) FROM tmp_{name}_${{bizdate}} GROUP BY id;
DROP TABLE tmp_{name}_${{bizdate}};
"""
_SOURCE = """CREATE TABLE IF NOT EXISTS source (id BIGINT, amount DECIMAL(18, 2), city STRING)
PARTITIONED BY (ds STRING);
INSERT OVERWRITE TABLE source PARTITION (ds = '${bizdate}') SELECT 1, 2.5BD, 'Hangzhou';
"""


def write_flow(folder: Path, count: int) -> list[Path]:
    """Write `count` files, in layers that each read two tables of the one before, and return them."""
    draw, files, before = random.Random(0), [], ["source"]
    settings = ['schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\nparams.region = "east"\n']
    for layer in range(_LAYERS):
        names = [f"layer{layer}_{number}" for number in range(count // _LAYERS)]
        (folder / f"layer{layer}").mkdir(parents=True)
        for name in names:
            files.append(file := folder / f"layer{layer}" / f"{name}.sql")
            first, second = draw.choices(before, k=2)
            file.write_text(_FILE.format(name=name, layer=layer, first=first, second=second))
            settings.append(f"[tasks.{name}]\nschedule_strategy = {draw.randrange(3)}\n")
        before = names
    (folder / "source.sql").write_text(_SOURCE)
    (folder / "flow.toml").write_text("\n".join(settings))
    return files
