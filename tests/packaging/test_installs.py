"""The project as a newcomer gets it: cloned and run with make, or installed from a wheel or from git."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests.live.rehearsal import Rehearsal, eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    return subprocess.run(
        [*map(str, command)], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture
def clone(tmp_path):
    call("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


def install_wheel(folder):
    """Install a wheel and its dependencies in a new environment, and return the folder of its programs."""
    call("git", "clone", "--quiet", ROOT, folder / "clone")
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=folder / "clone")
    call(sys.executable, "-m", "venv", folder / "venv")
    call(folder / "venv" / "bin" / "pip", "install", "--quiet", *folder.glob("clone/dist/*.whl"))
    shutil.rmtree(folder / "clone")
    return folder / "venv" / "bin"


@pytest.fixture(scope="module", autouse=True)
def wheel_install(tmp_path_factory):
    """pip uses one core for a minute, so this install goes on beside that of `make run`."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit(install_wheel, tmp_path_factory.mktemp("installed"))


def orders_counted(up):
    return up.values("SELECT sum(orders) FROM revenue")[0][0] or 0


def test_make_run_moves_rows_stops_cleanly_and_keeps_its_data(clone, tmp_path):
    def start():
        return Rehearsal(
            ["make", "run", f"PYTHON={sys.executable}", "ARGS=--port 0"],
            tmp_path / "home",
            cwd=clone,
            patience=900,
        )

    with start() as up:
        counted = eventually(lambda: orders_counted(up))
        eventually(lambda: up.runs("review_large_orders", state="success"), seconds=150)
        up.sql("EXECUTE TASK nightly")
        assert len(up.values("SELECT * FROM dim_city")) == 3
        processes = up.processes()
    assert psutil.wait_procs(processes, timeout=5)[1] == []

    with start() as up:
        assert orders_counted(up) >= counted
        counted = orders_counted(up)
        eventually(lambda: orders_counted(up) > counted)
        up.sql("ALTER TASK place_orders SUSPEND")
        eventually(lambda: up.values("SELECT count(*) FROM orders") == [(orders_counted(up),)])


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_folder_and_dies_without_orphans(clone, tmp_path, wheel_install, source):
    programs = wheel_install.result()
    if source == "git":
        # Only the dependencies stay, which are the same from either source.
        call(programs / "pip", "uninstall", "--quiet", "--yes", "airflow-maxcompute")
        assert not (programs / "airflow-maxcompute").exists()
        call(programs / "pip", "install", "--quiet", f"git+{clone.as_uri()}")
    shutil.copytree(clone / "dags" / "tasks", tmp_path / "my tasks")
    shutil.rmtree(clone)

    command = [programs / "airflow-maxcompute", "up", "my tasks", "--port", 0]
    with Rehearsal(command, tmp_path / "home", cwd=tmp_path) as up:
        assert eventually(lambda: orders_counted(up)) % 3 == 0
        processes = up.processes()
        up.process.kill()
    eventually(lambda: all(not process.is_running() or process.status() == "zombie" for process in processes))
