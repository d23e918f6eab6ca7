"""Three daily flows that build on each other, and a thousand files that wait for a task that has failed."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

# A zone in which it is about noon, so that no day ends during a test.
ZONE = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"
LAYERS = ("r_ods", "r_dwd", "r_dws", "r_ads")
FLOWS = [f"{layer}_nightly" for layer in LAYERS[1:]]
WAITING_FLOWS = [f"queue_{number}" for number in range(10)]


def local_now():
    return datetime.now(ZoneInfo(ZONE))


def business_dates():
    """The last fourteen, and then tonight's."""
    return [f"{local_now() - timedelta(days=days):%Y%m%d}" for days in range(15, 0, -1)]


def copy(target, source):
    return f"""INSERT OVERWRITE TABLE {target} PARTITION (ds = '${{bizdate}}')
        SELECT n + 1 FROM {source} WHERE ds = '${{bizdate}}'"""


def layered_flows(night):
    settings = f'schedule = "daily at {night:%H:%M}"\ntimezone = "{ZONE}"'
    files = {f"{flow}/flow.toml": settings for flow in FLOWS}
    for flow, source, target in zip(FLOWS, LAYERS, LAYERS[1:], strict=False):
        files[f"{flow}/{target}.sql"] = copy(target, source)
    return files


def waiting_flows():
    settings = (
        f'schedule = "daily at 01:00"\ntimezone = "{ZONE}"\ncatchup = true\nstart_date = {local_now():%F}'
    )
    files = {"source/flow.toml": settings, "source/never.sql": copy("never", "no_such_table")}
    for flow in WAITING_FLOWS:
        files[f"{flow}/flow.toml"] = settings
        files |= {f"{flow}/{flow}_{number}.sql": copy(f"{flow}_{number}", "never") for number in range(100)}
    return files


def deploy(cluster, name, files):

    dags = cluster.compose.path("scheduler", "/dags")
    for path, text in files.items():
        (dags / name / path).parent.mkdir(parents=True, exist_ok=True)
        (dags / name / path).write_text(text)
    with (dags / "loader.py").open("a") as loader:
        loader.write(f'load_task_dags("{name}")\n')
