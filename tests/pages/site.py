"""An Airflow that moves only when a test says so, and its users."""

import json
import re
import threading
from urllib.parse import quote
from uuid import uuid4

from airflow.api_fastapi.app import get_auth_manager
from airflow.jobs.job import Job as AirflowJob
from airflow.jobs.triggerer_job_runner import TriggererJobRunner
from airflow.models.dagbag import DagPriorityParsingRequest
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.sdk.definitions.dag import _run_task
from airflow.utils.session import create_session
from fastapi.testclient import TestClient
from sqlalchemy import delete, select

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.sql.flags import PERIODIC_TASKS
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.admin.routing import SchedulingBackend
from tests.internals.idle_airflow import LOADER


class Site:
    """Its DAG processor answers requests for a parse by itself. It has no triggerer that runs watchers."""

    def __init__(self, api_server, airflow, emulator, write_files):
        self.api_server, self.airflow, self.emulator = api_server, airflow, emulator
        self._write_files = write_files
        self._dags, self._parsing, self._has_ended = {}, threading.Lock(), threading.Event()
        self._processor = threading.Thread(target=self._parse_on_request)

    def __enter__(self):
        self.api_server.restart()
        self.airflow.start()
        TriggererJobRunner(AirflowJob()).job.prepare_for_execution()
        self._write_files({"loader.py": f"{LOADER}load_task_dags()\n"}, "dags")
        self._write_files({}, "dags/tasks")
        self._processor.start()
        return self

    def __exit__(self, *exception):
        self._has_ended.set()
        self._processor.join()

    def load(self, files):
        """Write {path: text} into the folder of tasks, or one text as `tasks.sql`, and parse the folder."""
        self._write_files({"tasks.sql": files} if isinstance(files, str) else files, "dags/tasks")
        self.parse()

    def parse(self):
        with self._parsing:
            self._dags |= self.airflow.parse()  # A parse builds only the DAGs that have changed.

    def sql(self, text):
        """Run statements, on tasks or on the emulator, and return the last one's rows."""
        scheduler = AirflowScheduler("maxcompute_default", "local")
        backend = SchedulingBackend(self.emulator, scheduler)
        results = [run_job(backend, Job(each.text, {PERIODIC_TASKS: "true"})) for each in split(text)]
        return results[-1] and results[-1].rows

    def run(self, only=None):
        """Schedule and run tasks, or just those named, until none can go on."""
        quiet = 0
        while quiet < 3:
            quiet = 0 if self.step(only) else quiet + 1

    def step(self, only=None):
        """Take one turn of the scheduler, run the tasks that it chose, and tell whether anything changed."""
        before = self._states()
        self.schedule()
        for instance in self.airflow.rows(select(TaskInstance).where(TaskInstance.state == "scheduled")):
            if only is None or instance.task_id in only:
                with self.api_server.held(), self._parsing:
                    task = self._dags[instance.dag_id].get_task(instance.task_id)
                    _run_task(ti=instance, task=task, run_triggerer=True)
        return self._states() != before

    def schedule(self):
        self.airflow.beat()
        self.airflow.schedule()
        with create_session() as session:
            for run in session.scalars(select(DagRun).where(DagRun.state == "running")).all():
                self.airflow.scheduler._schedule_dag_run(run, session=session)

    def client(self, user="admin", **cookies):
        return Client(self.api_server, cookies={"_token": token_of(user), **cookies})

    def _states(self):
        return [self.airflow.rows(select(each.state).order_by(each.id)) for each in (DagRun, TaskInstance)]

    def _parse_on_request(self):
        while not self._has_ended.wait(0.1):
            if self.airflow.rows(select(DagPriorityParsingRequest.id)):
                with create_session() as session:
                    session.execute(delete(DagPriorityParsingRequest))
                self.parse()


def token_of(name):
    manager = get_auth_manager()
    return manager.generate_jwt(next(user for user in manager.get_users() if user.get_id() == name))


class Client(TestClient):
    """A user with no browser. Paths are below `/maxcompute`."""

    def __init__(self, app, **options):
        super().__init__(app, base_url="http://127.0.0.1/maxcompute", **options)

    def page(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.text
        return response.text

    def submit(self, path, **fields):
        token = re.search(r'data-csrf="(.+?)"', self.get("/tasks/-").text)[1]
        return self.post(path, data={"csrf_token": token, "submission": str(uuid4()), **fields})


class Window:
    """A user in Chromium, whose pages refresh ten times as often as usual."""

    def __init__(self, browser, site, user, zone="UTC", language="en", width=1400, **options):
        self.url, self.faults = site.api_server.url, []
        stored = [{"name": "timezone", "value": json.dumps(zone)}, {"name": "i18nextLng", "value": language}]
        context = browser.new_context(
            viewport={"width": width, "height": 800},
            storage_state={"origins": [{"origin": self.url, "localStorage": stored}]},
            **options,
        )
        # These two save the first page its reload, which a test could race with.
        cookies = {
            "_token": token_of(user),
            "maxcompute_zone": quote(zone, ""),
            "maxcompute_language": language,
        }
        context.add_cookies(
            [
                {
                    "name": name,
                    "value": value,
                    "domain": "127.0.0.1",
                    "path": "/" if name == "_token" else "/maxcompute/",
                }
                for name, value in cookies.items()
            ]
        )
        context.add_init_script(
            """{
              const set = setTimeout;
              window.setTimeout = (call, ms, ...rest) => set(call, ms === 5000 ? 500 : ms, ...rest);
            }"""
        )
        context.on("request", self._note_request)
        self.page = context.new_page()
        self.page.on("pageerror", self._note_error)
        self.page.on("console", self._note_message)

    def open(self, path):
        """Open a page by itself, which is much quicker than inside Airflow's UI."""
        self.page.goto(f"{self.url}/maxcompute{path}")
        return self.page

    def open_in_airflow(self, path="/plugin/maxcompute"):
        """Open a page of Airflow's that has ours in it, and return the frame."""
        self.page.goto(f"{self.url}{path}")
        return self.page.frame_locator("iframe")

    def _note_request(self, request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            self.faults.append(request.url)

    def _note_error(self, error):
        if "maxcompute" in (error.stack or ""):
            self.faults.append(error)

    def _note_message(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)
