"""Random DML, time travel and stream reads, compared with a model that keeps every version whole."""

import random
from collections import Counter
from datetime import timedelta

import pytest

RETENTION = timedelta(hours=3)
DAYS = "ab"
STREAMS = {"fresh": "append", "changes": "cdc", "lazy": "cdc"}


class Model:
    """A row is (id, v, ds). A state maps each row's identity to the row and the version that wrote it."""

    def __init__(self, keyed, now):
        self.keyed = keyed
        self.states = {1: {}}
        self.times = {1: now}
        self.offsets = dict.fromkeys(STREAMS, 1)

    @property
    def version(self):
        return len(self.states)

    @property
    def rows(self):
        return {identity: row for identity, (row, _) in self.states[self.version].items()}

    def new(self, rows):
        return {(row[0], row[2]) if self.keyed else object(): row for row in rows}

    def commit(self, now, written=(), removed=()):
        version = self.version + 1
        kept = {
            identity: entry for identity, entry in self.states[version - 1].items() if identity not in removed
        }
        self.states[version] = kept | {identity: (row, version) for identity, row in dict(written).items()}
        self.times[version] = now

    def written(self, after, until):
        return [row for row, version in self.states[until].values() if version > after]

    def changes(self, after):
        for version in range(after + 1, self.version + 1):
            old, new = self.states[version - 1], self.states[version]
            for identity in old.keys() | new.keys():
                if old.get(identity) != new.get(identity):
                    is_update = int(identity in old and identity in new)
                    for is_new, state in enumerate((old, new)):
                        if identity in state:
                            yield (*state[identity][0], is_new, is_update)

    def is_retained(self, version, now):
        return version == self.version or self.times[version + 1] > now - RETENTION


def some_rows(rng):
    keys = rng.sample([(key, day) for key in range(5) for day in DAYS], rng.randint(1, 4))
    return [(key, rng.randrange(100), day) for key, day in keys]


def values(rows):
    return "VALUES " + ", ".join(map(repr, rows))


def insert(rng, model):
    rows = some_rows(rng)
    return f"INSERT INTO t PARTITION (ds) {values(rows)}", model.new(rows), ()


def insert_one(rng, model):
    key, _, day = rng.choice([*model.rows.values(), *some_rows(rng)])
    v = rng.randrange(100)
    return f"INSERT INTO t PARTITION (ds='{day}') VALUES ({key}, {v})", model.new([(key, v, day)]), ()


def overwrite(rng, model):
    rows = some_rows(rng)
    removed = [identity for identity, row in model.rows.items() if row[2] in {day for *_, day in rows}]
    return f"INSERT OVERWRITE TABLE t PARTITION (ds) {values(rows)}", model.new(rows), removed


def update(rng, model):
    limit = rng.randrange(100)
    written = {identity: (key, v + 1, day) for identity, (key, v, day) in model.rows.items() if v < limit}
    return f"UPDATE t SET v = v + 1 WHERE v < {limit}", written, ()


def delete(rng, model):
    key = rng.randrange(5)
    return (
        f"DELETE FROM t WHERE id = {key}",
        {},
        [identity for identity, row in model.rows.items() if row[0] == key],
    )


def truncate(rng, model):
    day = rng.choice(DAYS)
    removed = [identity for identity, row in model.rows.items() if row[2] == day]
    return f"TRUNCATE TABLE t PARTITION (ds='{day}')", {}, removed


def merge(rng, model):
    rows = some_rows(rng)
    sql = f"""
        MERGE INTO t USING (SELECT * FROM {values(rows)} x(id, v, ds)) s ON t.id = s.id AND t.ds = s.ds
        WHEN MATCHED AND s.v < 30 THEN DELETE
        WHEN MATCHED THEN UPDATE SET v = s.v
        WHEN NOT MATCHED THEN INSERT *
        WHEN NOT MATCHED BY SOURCE AND v > 80 THEN DELETE
    """
    source = {(key, day): v for key, v, day in rows}
    present = {(key, day) for key, _, day in model.rows.values()}
    written, removed = model.new(row for row in rows if (row[0], row[2]) not in present), []
    for identity, (key, v, day) in model.rows.items():
        if source.get((key, day), 0) >= 30:
            written[identity] = key, source[key, day], day
        elif (key, day) in source or v > 80:
            removed.append(identity)
    return sql, written, removed


def check_past(db, rng, model):
    after, until = sorted(rng.randint(max(1, model.version - 8), model.version) for _ in range(2))
    moment = f"{model.times[after] + timedelta(hours=8):%Y-%m-%d %H:%M:%S.%f}"
    for clause, rows in {
        f"VERSION AS OF {after}": model.written(0, after),
        f"TIMESTAMP AS OF '{moment}'": model.written(0, after),
        f"VERSION BETWEEN {after} AND {until}": model.written(after, until),
    }.items():
        if model.is_retained(after, db.now):
            assert db.rows(f"SELECT * FROM t {clause}") == sorted(rows)
        else:
            assert "has expired" in str(db.error(f"SELECT * FROM t {clause}"))


def check_stream(db, model, name, consume):
    offset, is_cdc = model.offsets[name], STREAMS[name] == "cdc"
    rows = Counter(model.changes(offset) if is_cdc else model.written(offset, model.version))
    columns = "id, v, ds, __meta_op_type, __meta_is_update" if is_cdc else "*"
    assert Counter(db.ordered(f"SELECT {columns} FROM {name}")) == rows
    assert db.value(f"stream_has_data('{name}')") == bool(rows)
    if consume:
        db.run(f"INSERT INTO sink SELECT id FROM {name}")
        model.offsets[name] = model.version


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("keyed", [True, False], ids=["primary key", "append"])
def test_the_emulator_agrees_with_the_model(db, keyed, seed):
    rng, model = random.Random(seed), Model(keyed, db.now)
    kind = "'transactional'='true'" if keyed else "'table.format.version'='2'"
    db.run(f"""
        SET odps.sql.allow.fullscan=true;
        CREATE TABLE t (id BIGINT NOT NULL {"PRIMARY KEY" if keyed else ""}, v BIGINT)
        PARTITIONED BY (ds STRING) TBLPROPERTIES ({kind}, 'acid.data.retain.hours'='3');
        ALTER TABLE t ADD PARTITION (ds='a') PARTITION (ds='b');
        CREATE TABLE sink (id BIGINT);
    """)
    for name, mode in STREAMS.items():
        db.run(f"CREATE STREAM {name} ON TABLE t VERSION AS OF 1 STRMPROPERTIES ('read_mode'='{mode}')")
    for step in range(1, 31):
        db.now += timedelta(minutes=rng.randint(1, 90))
        change = rng.choice([insert, insert, insert_one, overwrite, update, delete, truncate, merge])
        sql, written, removed = change(rng, model)
        db.run(sql)
        model.commit(db.now, written, removed)
        assert db.rows("SELECT * FROM t") == sorted(model.rows.values()), sql
        check_past(db, rng, model)
        check_stream(db, model, rng.choice(["fresh", "changes"]), consume=rng.random() < 0.5)
        # This one falls far behind the table's retention.
        if step % 15 == 0:
            check_stream(db, model, "lazy", consume=True)
