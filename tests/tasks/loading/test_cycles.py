import pytest

from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.definition import Writer
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks

DAILY = 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\n'
HOURLY = '[tasks.ods]\nschedule = "hourly"\n[tasks.dwd]\nschedule = "hourly at :00"\n'
FILES = {
    "ods": "INSERT OVERWRITE TABLE ods PARTITION (hh='${cyctime}') SELECT * FROM src",
    "dwd": "INSERT OVERWRITE TABLE dwd PARTITION (hh='${cyctime}') SELECT * FROM ods",
    "dws": "INSERT OVERWRITE TABLE dws PARTITION (ds='${bizdate}') SELECT * FROM dwd",
    "ads": "INSERT OVERWRITE TABLE ads PARTITION (ds='${bizdate}') SELECT * FROM dws",
}


@pytest.fixture
def flow(write_files):
    def write(settings, **changes):
        files = {f"f/{name}.sql": text for name, text in (FILES | changes).items()}
        return write_files({"f/flow.toml": settings, **files})

    return write


def edges(folder):
    return {each.name: {task.name: [*task.after] for task in each.tasks.values()} for each in folder.graphs}


def by_name(folder):
    return {task.name: task for task in (*folder.tasks, *folder.held)}


def test_each_cycle_is_a_graph_for_the_loader_and_for_a_worker(flow):
    folder = read_folder(path := flow(DAILY + HOURLY))
    assert folder.problems == []
    assert edges(folder) == {
        "f": {"f": [], "dws": ["f"], "ads": ["dws"]},
        "f_hourly": {"f_hourly": [], "ods": ["f_hourly"], "dwd": ["ods"]},
    }
    assert by_name(folder)["dws"].lineage.writers == (Writer("dwd", "dwd"),)
    assert all(task.flow == graph.name for graph in folder.graphs for task in graph.tasks.values())
    for name, expected in edges(folder).items():
        assert edges(read_folder(path, only=name)) == {name: expected}


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("f", ["DAILY at 2:00", "every 1 day at 02:00", "USING CRON 0 2 * * * Asia/Shanghai"]),
        ("f_hourly", ["hourly", "hourly at :00", "using cron 00 0-23 * * *"]),
        ("f_hourly_15", ["hourly at :15", "USING CRON 15 */1 * * *"]),
        ("f_daily_0000", ["daily", "weekly on mon,tue,wed,thu,fri,sat,sun"]),
        ("f_5_minutes", ["5 minute", "5minutes"]),
        ("f_weekly_mon_sun_0600", ["weekly on Sunday, mon at 6:00", "USING CRON 0 6 * * 1,7"]),
        ("f_monthly_5_0600", ["monthly on 05 at 06:00", "USING CRON 0 6 5 * *"]),
        ("f_yearly_3_5_0000", ["yearly on 03-05", "yearly on 3-5"]),
        ("f_cron_", ["USING CRON */30 * * * *", "USING CRON 30,0 * * * *"]),
    ],
)
def test_spellings_of_a_schedule_are_one_cycle(flow, name, spellings):
    sections = [
        f'[tasks.{task}]\nschedule = "{text}"\n' for task, text in zip(FILES, spellings, strict=False)
    ]
    folder = read_folder(flow(DAILY + "".join(sections)))
    (found,) = {by_name(folder)[task].flow for task in [*FILES][: len(spellings)]}
    assert folder.problems == []
    assert found == name or (name.endswith("_") and found.startswith(name))


def test_the_flows_settings_hold_for_each_cycle(flow):
    top = 'schedule = "USING CRON 0 2 * * * Asia/Shanghai"\nstart_date = 2026-03-01\ncatchup = true\n'
    daily, hourly = read_folder(flow(top + "when = \"table_exists('src')\"\n" + HOURLY)).graphs
    assert hourly.timing.grid.zone == "Asia/Shanghai"
    assert (hourly.start, hourly.timing.catchup) == (daily.start, True)
    assert hourly.root.condition.text == "table_exists('src')"


def test_after_across_cycles_is_a_wait(flow):
    ads = by_name(read_folder(flow(DAILY + HOURLY + '[tasks.ads]\nafter = ["ods"]')))["ads"]
    assert ([*ads.after], ads.lineage.writers) == (["dws"], (Writer("ods", ""),))


@pytest.mark.parametrize(
    ("settings", "message", "running"),
    [
        ('[tasks.ads]\nschedule = "often"', "is not a schedule", {"f", "ods", "dwd", "dws"}),
        ('[tasks.ads]\nschedule = "every 3 days"', "start_date", {"f", "ods", "dwd", "dws"}),
        (
            '[tasks.ads]\nafter = "ods"\n[tasks.ods]\nschedule = "10 seconds"',
            "cannot wait for ods",
            {"f", "f_10_seconds", "ods", "dwd", "dws"},
        ),
    ],
)
def test_a_fault_in_one_cycle_stops_no_other(flow, settings, message, running):
    folder = read_folder(flow(DAILY + settings))
    (error,) = folder.errors
    assert (error.location.line, message in error.message) == (4, True)
    assert {task.name for task in folder.tasks} == running


def test_a_bad_file_holds_its_own_cycle_and_is_waited_for_by_others(flow):
    folder = read_folder(flow(DAILY + HOURLY, ods=FILES["ods"] + ";\nnot SQL"))
    assert [task.name for task in folder.held] == ["dwd"]
    assert by_name(folder)["dws"].lineage.writers == (Writer("dwd", "dwd"),)


def test_a_secret_of_one_cycle_is_not_shown_by_another(flow):
    settings = DAILY + 'params.p = "hunter2hunter2"\n' + HOURLY
    folder = read_folder(flow(settings, ods="SET my.password=${p}; SELECT 1"))
    assert len(folder.graphs) == 2
    assert "hunter2" not in repr([masked_tasks(graph.tasks) for graph in folder.graphs])


def test_which_keys_go_to_the_roots_and_which_to_the_files(flow):
    top = """
        wait_until = "partition_exists('src', '${day}')"
        wait_timeout = "2 hours"
        deadline = "08:00"
        wait_for = []
        wait_for_previous = ""
        assert.positive = "SELECT 1 WHERE false"
        warn.few = "SELECT 1 WHERE false"
        params.day = "${yyyymmdd}"
    """
    tasks = by_name(read_folder(flow(DAILY + top + HOURLY)))
    common = {"timezone", "wait_timeout", "param.day"}
    for name in ("f", "f_hourly"):
        assert tasks[name].property_texts.keys() == common | {"wait_until", "deadline"}
    for name in FILES:
        own = {"wait_for", "wait_for_previous", "assert.positive", "warn.few"}
        assert tasks[name].property_texts.keys() == common | own
        assert tasks[name].properties.wait_for == tasks[name].properties.wait_for_previous == ()
