"""Owed, failed and doubled business dates on a real scheduler."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.live.rehearsal import Run, eventually

pytestmark = pytest.mark.slow

DAY = timedelta(days=1)


class Daily:
    """A dated task, saved five minutes after its time of day."""

    def __init__(self, up, name):
        self.up, self.name = up, name
        self.tick = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=5)
        # A test moves the schedule on by a minute, which must not take it to another day.
        if f"{self.tick:%H:%M}" == "23:59":
            self.tick -= timedelta(minutes=1)
        properties = "TASKPROPERTIES ('timezone'='UTC', 'param.prev'='${yyyymmdd-1}')"
        self.head = f"CREATE TASK {name} SCHEDULE='daily at {self.tick:%H:%M}' {properties}"
        up.sql(f"CREATE TABLE {name}_days (task STRING, day STRING, prev STRING)")

    def stamp(self, task, prev=""):
        return f"INSERT INTO {self.name}_days VALUES ('{task}', '${{bizdate}}', '{prev}')"

    def date(self, days_ago):
        return f"{self.tick - (days_ago + 1) * DAY:%Y%m%d}"

    def days(self, task):
        return [row["day"] for row in self.up.sql(f"SELECT day FROM {self.name}_days WHERE task = '{task}'")]

    def states(self, task):
        return [row["State"] for row in self.up.sql(f"SHOW DATES FOR TASK {task}")][::-1]

    def next_tick(self):
        return datetime.fromisoformat(self.up.describe(self.name)["NextTick"])

    def come_back_after(self, days):
        """Leave Airflow as it would be had the task been created and suspended some days ago."""
        self.up.sql(f"ALTER TASK {self.name} SUSPEND")
        due = self.tick - (days - 1) * DAY
        columns = ("", "_create_after", "_data_interval_start", "_data_interval_end")
        changes = ", ".join(f"next_dagrun{column} = :due" for column in columns)
        mine = f"asset_id IN (SELECT id FROM asset WHERE name = 'maxcompute.state.{self.name}')"
        is_roster = f"{mine} AND key LIKE '%.roster'"
        with closing(sqlite3.connect(self.up.home / "airflow/airflow.db", timeout=60)) as database, database:
            database.execute(
                f"UPDATE dag SET {changes} WHERE dag_id = '{self.name}'", {"due": f"{due:%F %T.%f}"}
            )
            database.execute(f"DELETE FROM asset_state_store WHERE {mine} AND key LIKE '%.ledger'")
            roster = json.loads(
                *database.execute(f"SELECT value FROM asset_state_store WHERE {is_roster}").fetchone()
            )
            roster["periods"] = [roster["periods"][-1] | {"after": (due - DAY / 2).isoformat()}]
            roster["members"] = {name: member | {"since": None} for name, member in roster["members"].items()}
            database.execute(
                f"UPDATE asset_state_store SET value = ? WHERE {is_roster}", [json.dumps(roster)]
            )
        assert len(self.states(self.name)) == days
        self.up.sql(f"ALTER TASK {self.name} RESUME")


def test_a_week_is_made_up_and_what_is_older_is_reported_until_it_is_repaired(up, airflow):
    daily = Daily(up, "owing")
    up.sql(f"{daily.head} AS {daily.stamp('owing', '${prev}')}")
    assert (daily.next_tick(), up.runs("owing")) == (daily.tick + DAY, [])
    daily.come_back_after(days=10)
    eventually(lambda: daily.states("owing") == ["MISSING"] * 3 + ["SUCCEEDED"] * 7)
    assert daily.days("owing") == [daily.date(days_ago) for days_ago in range(6, -1, -1)]
    assert daily.next_tick() == daily.tick + DAY

    too_old = up.runs("owing")[0]
    assert too_old["state"] == "failed"
    up.api(
        "PATCH",
        f"{Run(up, 'owing', too_old['dag_run_id']).path}/taskInstances/owing",
        json={"new_state": "success"},
    )
    up.trigger("owing", bizdate=daily.date(8)).await_end("owing")
    assert up.values(f"SELECT prev FROM owing_days WHERE day = '{daily.date(8)}'") == [(daily.date(9),)]
    airflow.run("maxcompute", "clean", "--keep", "1 second")
    assert daily.states("owing") == ["WAIVED", "SUCCEEDED", "MISSING"] + ["SUCCEEDED"] * 7

    up.sql(f"ALTER TASK owing SET SCHEDULE='daily at {daily.tick + timedelta(minutes=1):%H:%M}'")
    assert daily.next_tick() > datetime.now(UTC) + DAY / 2
    up.sql("DROP TASK owing")


def test_a_suspended_child_makes_up_its_dates_and_each_failed_one_has_its_mail(up, mailbox):
    daily = Daily(up, "elder")
    up.sql(f"""
        {daily.head} AS {daily.stamp("elder")};
        CREATE TASK younger AFTER elder AS {daily.stamp("younger")};
        CREATE TASK failing AFTER elder TASKPROPERTIES ('email'='a@example.com') AS SELECT * FROM elder_input;
        ALTER TASK younger SUSPEND""")
    daily.come_back_after(days=2)
    eventually(lambda: len(up.runs("elder", state="failed")) == 2)
    assert (daily.states("younger"), daily.states("failing")) == (["OWED"] * 2, ["FAILED"] * 2)
    assert mailbox.subjects("failing") == ["has failed"] * 2

    up.sql("CREATE TABLE elder_input (a BIGINT); ALTER TASK younger RESUME")
    eventually(lambda: daily.states("younger") == ["SUCCEEDED"] * 2)
    assert daily.days("younger") == daily.days("elder") == [daily.date(1), daily.date(0)]
    for run in up.runs("elder", state="failed"):
        path = Run(up, "elder", run["dag_run_id"]).path
        up.api("POST", f"{path}/clear", json={"dry_run": False, "only_failed": True})
        eventually(lambda path=path: up.api("GET", path)["state"] == "success")
    assert daily.states("failing") == ["SUCCEEDED"] * 2
    assert mailbox.subjects("failing")[2:] == ["has missing dates", "has recovered"]
    up.sql("DROP TASK younger; DROP TASK failing; DROP TASK elder")


@pytest.mark.parametrize("owner", ["file", "sql"])
def test_a_namesake_gets_neither_the_queued_run_nor_the_streak(up, dags, owner):
    name, file = f"heir_{owner}", dags / "tasks" / "heir.sql"

    def define(body):
        sql = f"CREATE TASK {name} SCHEDULE='yearly on 02-29' AS {body}"
        file.write_text(sql) if owner == "file" else up.sql(sql)
        eventually(lambda: name in up.statuses())

    define("SELECT * FROM nope")
    up.trigger(name).await_end(name)
    up.sql(f"ALTER TASK {name} SUSPEND")
    queued = up.trigger(name)
    file.unlink() if owner == "file" else up.sql(f"DROP TASK {name}")
    eventually(lambda: name not in up.statuses())
    define(f"INSERT INTO log VALUES ('{name}')")
    assert up.api("GET", queued.path)["state"] == "failed"
    assert (up.describe(name)["FailuresInARow"], up.sql(f"SHOW HISTORY FOR TASK {name}")) == ("0", [])
    up.sql(f"ALTER TASK {name} RESUME; EXECUTE TASK {name}")
    assert up.values("SELECT * FROM log").count((name,)) == 1


def test_a_renamed_root_keeps_its_dates_and_a_childs_namesake_gets_none(up, dags):
    daily, file = Daily(up, "former"), dags / "tasks" / "renamed.sql"

    def define(root, child_body, gone=""):
        child = f"CREATE TASK below AFTER {root} AS {child_body}" if child_body else ""
        file.write_text(f"{daily.head.replace('former', root)} AS {daily.stamp('root')}; {child}")
        eventually(lambda: (names := up.statuses()) and root in names and gone not in names)
        eventually(lambda: ("below" in up.statuses()) == bool(child_body))

    define("former", "SELECT * FROM nope")
    daily.come_back_after(days=2)
    eventually(lambda: len(up.runs("former", state="failed")) == 2)
    define("latter", "SELECT * FROM nope", gone="former")
    assert (daily.states("latter"), daily.states("below")) == (["SUCCEEDED"] * 2, ["FAILED"] * 2)
    assert datetime.fromisoformat(up.describe("latter")["NextTick"]) == daily.tick + DAY
    assert (up.runs("latter"), len(daily.days("root"))) == ([], 2)

    up.trigger("latter").await_end("below")
    assert up.describe("below")["FailuresInARow"] == "1"
    define("latter", None)
    define("latter", daily.stamp("below"))
    assert (up.describe("below")["FailuresInARow"], daily.states("below")) == ("0", [])
    file.unlink()


def test_a_namesake_catches_up_on_the_dates_that_the_deleted_task_ran(up):
    daily = Daily(up, "again")
    catchup = f"'catchup'='true', 'start_date'='{daily.tick - DAY:%F}', 'timezone'"
    head = daily.head.replace("'timezone'", catchup)
    for life in ("first", "second"):
        up.sql(f"{head} AS {daily.stamp(life)}")
        eventually(lambda: daily.states("again") == ["SUCCEEDED"] * 2)
        assert daily.days(life) == [daily.date(1), daily.date(0)]
        up.sql("DROP TASK again")


def test_a_flows_reader_fails_while_its_writer_is_gone(up, dags):
    flow = dags / "tasks" / "supply"
    flow.mkdir()
    up.sql("CREATE TABLE supplied (n BIGINT); CREATE TABLE supply_totals (n BIGINT)")
    (flow / "flow.toml").write_text('schedule = "yearly on 02-29"')
    (flow / "supplier.sql").write_text("INSERT OVERWRITE TABLE supplied SELECT 1")
    (flow / "consumer.sql").write_text("INSERT INTO supply_totals SELECT count(*) FROM supplied")
    eventually(lambda: {"supplier", "consumer"} <= up.statuses().keys())
    (flow / "supplier.sql").unlink()
    eventually(lambda: "supplier" not in up.statuses())
    assert up.trigger("supply").await_end("consumer")["state"] == "failed"
    assert "task supplier, which wrote it, is missing" in up.describe("consumer")["LastError"]
    up.sql("ALTER TASK consumer WAIVE; EXECUTE TASK supply")
    assert up.values("SELECT n FROM supply_totals") == [(0,)]
