"""Staged changes, dead workers and slow statements on a real scheduler."""

import pytest

from tests.live.rehearsal import Run, eventually

pytestmark = pytest.mark.slow

NEVER = "SCHEDULE='yearly on 02-29'"


class Staging:
    """A root that stages a stream, and a child in its own file that publishes it."""

    def __init__(self, up, dags, name):
        self.up, self.name, self.child = up, name, dags / "tasks" / f"{name}_publish.sql"
        up.sql(f"""
            CREATE TABLE {name}_src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
            CREATE STREAM {name}_s ON TABLE {name}_src STRMPROPERTIES ('read_mode'='append');
            CREATE TABLE {name}_stage (id BIGINT); CREATE TABLE {name}_facts (id BIGINT)""")
        self.publish_to(f"{name}_misspelt")
        (dags / "tasks" / f"{name}.sql").write_text(f"""
            CREATE TASK {name} SCHEDULE='10 seconds' WHEN stream_has_data('{name}_s')
            AS INSERT OVERWRITE TABLE {name}_stage SELECT id FROM {name}_s""")
        eventually(lambda: f"{name}_publish" in up.statuses())

    def publish_to(self, table):
        name = self.name
        self.child.write_text(
            f"CREATE TASK {name}_publish AFTER {name} AS INSERT INTO {table} SELECT id FROM {name}_stage"
        )

    def feed(self, row):
        self.up.sql(f"INSERT INTO {self.name}_src VALUES ({row})")

    def rows(self, table):
        return [row for (row,) in self.up.values(f"SELECT id FROM {self.name}_{table}")]

    def await_description(self, field, words):
        eventually(lambda: words in self.up.describe(self.name)[field])


def test_staged_rows_outlive_a_failing_child_and_a_missing_one(up, dags):
    staging = Staging(up, dags, "staged")
    staging.feed(1)
    staging.await_description("Unfinished", "task staged_publish failed")
    eventually(lambda: len(up.runs("staged", state="failed")) > 1)
    staging.publish_to("staged_facts")
    assert eventually(lambda: staging.rows("facts")) == [1]
    events = up.api("GET", "assets/events", params={"source_dag_id": "staged", "source_task_id": "staged"})
    assert events["total_entries"] == 1

    staging.child.unlink()
    eventually(lambda: "staged_publish" not in up.statuses())
    staging.feed(2)
    staging.await_description("LastError", "task staged_publish is missing")
    assert staging.rows("s") == [2]
    staging.publish_to("staged_facts")
    eventually(lambda: staging.rows("facts") == [1, 2])
    up.sql("ALTER TASK staged SUSPEND")


def test_staged_rows_follow_a_renamed_root(up, dags):
    staging = Staging(up, dags, "moved")
    staging.feed(1)
    staging.await_description("Unfinished", "task moved_publish failed")
    root = dags / "tasks" / "moved.sql"
    mended = staging.child.read_text().replace("AFTER moved", "AFTER renamed").replace("misspelt", "facts")
    root.write_text(root.read_text().replace("TASK moved", "TASK renamed"))
    staging.child.write_text(mended)
    staging.feed(2)
    eventually(lambda: staging.rows("facts") == [1, 2])
    up.sql("ALTER TASK renamed SUSPEND")


def test_a_root_that_is_renamed_while_it_runs_hands_over_once_it_has_stopped(up, dags, proxy):
    up.sql("""
        CREATE TABLE relay_src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM relay_s ON TABLE relay_src STRMPROPERTIES ('read_mode'='append');
        CREATE TABLE relay_stage (id BIGINT); CREATE TABLE relay_facts (id BIGINT);
        INSERT INTO relay_src VALUES (1)""")
    hold, file = proxy.hold("relay_stage SELECT"), dags / "faulty_tasks" / "relay.sql"
    sql = f"""CREATE TASK relay_old {NEVER} AS BEGIN
        INSERT OVERWRITE TABLE relay_stage SELECT id FROM relay_s;
        INSERT INTO relay_facts SELECT id FROM relay_stage; END"""
    file.write_text(sql)
    eventually(lambda: up.dag("relay_old"))
    old = up.trigger("relay_old")
    old.await_state("relay_old", "deferred")
    file.write_text(sql.replace("relay_old", "relay_new"))
    eventually(lambda: up.dag("relay_new"))
    up.sql("INSERT INTO relay_src VALUES (2)")
    assert up.trigger("relay_new").await_end("relay_new")["state"] == "skipped"
    hold.release()
    old.await_state("relay_old", "up_for_reschedule")  # Its worker finds no DAG of that name any more.
    up.trigger("relay_new")
    eventually(lambda: up.values("SELECT id FROM relay_facts ORDER BY id LIMIT 9") == [(1,), (2,)])


def test_a_root_that_is_dropped_and_made_again_keeps_its_staged_rows_and_its_sets(up):
    up.sql("""
        CREATE TABLE remade_src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM remade_s ON TABLE remade_src STRMPROPERTIES ('read_mode'='append');
        CREATE TABLE remade_stage (id BIGINT) PARTITIONED BY (p STRING);
        CREATE TABLE remade_facts (id BIGINT)""")
    task = f"""CREATE TASK remade {NEVER} AS BEGIN
        INSERT OVERWRITE TABLE remade_stage PARTITION (p = 'a') SELECT id FROM remade_s;
        INSERT INTO remade_facts SELECT id FROM remade_stage; END"""
    up.sql(f"INSERT INTO remade_src VALUES (1); {task}")
    assert up.trigger("remade").await_end("remade")["state"] == "failed"
    up.sql(f"DROP TASK remade; INSERT INTO remade_src VALUES (2); SET odps.sql.allow.fullscan=true; {task}")
    up.sql("EXECUTE TASK remade; DROP TASK remade")
    assert sorted(up.values("SELECT id FROM remade_facts")) == [(1,), (2,)]


def test_a_suspended_child_makes_the_run_red_and_marking_it_successful_waives_it(up, dags):
    staging = Staging(up, dags, "waived")
    up.sql("ALTER TASK waived_publish SUSPEND")
    staging.feed(1)
    staging.await_description("Now", "task waived_publish is SUSPENDED")
    up.sql("ALTER TASK waived SUSPEND")
    first = up.runs("waived")[0]
    assert first["state"] == "failed"
    up.api("PATCH", Run(up, "waived", first["dag_run_id"]).path, json={"state": "success"})
    assert up.describe("waived")["Unfinished"] == ""


def test_a_dead_worker_costs_no_try_and_a_slow_statement_no_worker(up, dags, proxy):
    body = "BEGIN INSERT INTO log VALUES ('survivor 1'); INSERT INTO log VALUES ('survivor 2'); END"
    (dags / "faulty_tasks" / "survivor.sql").write_text(f"CREATE TASK survivor {NEVER} AS {body}")
    hold = proxy.hold("survivor 1")

    def kill_the_sender(call):
        proxy._serve(call)
        up.kill(run.await_try("survivor", 1)["pid"])

    eventually(lambda: up.dag("survivor"))
    up.api("PATCH", "dags/survivor", json={"is_paused": True})
    run = up.trigger("survivor")
    proxy.inject("submit", kill_the_sender)
    up.api("PATCH", "dags/survivor", json={"is_paused": False})
    assert run.await_state("survivor", "deferred")["try_number"] == 2
    hold.release()
    assert run.await_end("survivor")["state"] == "success"
    assert [name for (name,) in up.values("SELECT * FROM log") if "survivor" in name] == [
        "survivor 1",
        "survivor 2",
    ]


def test_a_wide_graph_has_a_bounded_number_in_flight_and_the_urgent_first(up, dags, proxy):
    hold = proxy.hold("'wide")
    children = [f"CREATE TASK wide_{index} AFTER wide AS SELECT 'wide {index}';" for index in range(17)]
    urgent = "CREATE TASK wide_z AFTER wide TASKPROPERTIES ('baseline'='8') AS SELECT 'wide urgent';"
    (dags / "faulty_tasks" / "wide.sql").write_text(
        f"CREATE TASK wide {NEVER} AS SELECT 1; {''.join(children)} {urgent}"
    )
    run = up.trigger("wide")

    def count(state):
        return up.api("GET", f"{run.path}/taskInstances", params={"state": state})["total_entries"]

    eventually(lambda: count("deferred") == 16)
    assert (count("scheduled"), run.task("wide_z")["state"]) == (2, "deferred")
    hold.release()
    eventually(lambda: count("success") == 19)
