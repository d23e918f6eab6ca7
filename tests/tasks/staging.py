"""Tasks that stage a stream and publish it, where publishing can be made to fail."""

TABLES = """
    CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
    CREATE STREAM s ON TABLE src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');
    CREATE TABLE stage (id BIGINT); CREATE TABLE facts (id BIGINT); CREATE TABLE copies (id BIGINT);
    CREATE TABLE broken (flag BIGINT);
"""
WATCHED = "SCHEDULE='10 seconds' WHEN stream_has_data('s')"
STAGE = "INSERT OVERWRITE TABLE stage SELECT id FROM s"
COPY = "INSERT INTO copies SELECT id FROM stage"
PUBLISH = """INSERT INTO facts SELECT id FROM stage
    WHERE failif(id > 0 AND (SELECT count(*) FROM broken) > 0, 'it is broken')"""
MENDED = "INSERT INTO facts SELECT id FROM stage"


def one_task(*statements, name="t", clauses=WATCHED):
    return f"CREATE TASK {name} {clauses} AS BEGIN {'; '.join(statements)}; END;"


def child_task(name, *statements, after="t"):
    return one_task(*statements, name=name, clauses=f"AFTER {after}")


ONE_TASK = one_task(STAGE, COPY, PUBLISH)
ROOT = f"CREATE TASK t {WATCHED} AS {STAGE}; CREATE TASK copy AFTER t AS {COPY};"
CHILD = f"CREATE TASK publish AFTER t AS {PUBLISH};"


class Pipeline:
    def __init__(self, maxcompute, write_files):
        self.maxcompute, self._write_files = maxcompute, write_files
        maxcompute.advance(to="2026-03-01 12:00")

    def load(self, tasks, child=None):
        folder = self._write_files({"tables.sql": TABLES, "t.sql": tasks, "child.sql": child or ""})
        self.maxcompute.load(folder, timezone="Asia/Shanghai")

    def feed(self, row, then="30 seconds"):
        self.maxcompute.insert("src", [(row,)])
        self.maxcompute.advance(then, may_fail=True)

    def fail_on_row_1(self, then="30 seconds"):
        self.maxcompute.insert("broken", [(1,)])
        self.feed(1, then)

    def mend(self, then="30 seconds"):
        self.maxcompute.sql("TRUNCATE TABLE broken")
        self.maxcompute.advance(then)

    def rows(self, table):
        return sorted(row for (row,) in self.maxcompute.sql(f"SELECT id FROM {table}"))

    def describe(self, task="t"):
        return self.maxcompute.records(f"DESC EXTENDED TASK {task}")[0]
