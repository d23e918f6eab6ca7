"""Takes, one at a time, the steps that Airflow's components take in their loops."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import structlog
from airflow.dag_processing import processor
from airflow.dag_processing.dagbag import DagBag
from airflow.dag_processing.manager import DagFileInfo, DagFileProcessorManager
from airflow.jobs.dag_processor_job_runner import DagProcessorJobRunner
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import clear_task_instances
from airflow.utils.session import create_session
from airflow.utils.sqlalchemy import prohibit_commit
from sqlalchemy import select

from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.scheduling.metadb.next_runs import set_next_run

DATED = "AS SELECT '${bizdate}'"
# Half a day from either tick, so that none comes due during a test.
LAST_TICK = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(hours=12)
SCHEDULE = f"daily at {LAST_TICK:%H:%M}"
BUNDLE = "dags-folder"
CHILD = "CREATE TASK b AFTER a AS SELECT 2;"
LOADER = "from airflow_maxcompute import load_task_dags\nload_task_dags('tasks', timezone='UTC')\n"


def task(name, schedule=SCHEDULE, rest="AS SELECT 1"):
    return f"CREATE TASK {name} SCHEDULE='{schedule}' {rest};"


def put_next_run(dag_id, tick):
    with create_session() as session:
        set_next_run(dag_id, tick, session)


class IdleAirflow:
    def __init__(self, write_files):
        self._write_files = write_files
        self.folder = write_files({"loader.py": LOADER}, "dags")
        self.loader = DagFileInfo(rel_path=Path("loader.py"), bundle_name=BUNDLE, bundle_path=self.folder)
        self.scheduler = None
        self.processor = DagFileProcessorManager(max_runs=-1)
        self.processor._bundle_versions[BUNDLE] = None

    def start(self):
        self.start_scheduler()
        self.start_dag_processor()
        return self

    def start_scheduler(self):
        self.scheduler = SchedulerJobRunner(Job())
        self.scheduler.job.prepare_for_execution()

    def start_dag_processor(self):
        DagProcessorJobRunner(Job(), self.processor).job.prepare_for_execution()

    def parse(self, text=None):
        if text is not None:
            self._write_files({"tasks.sql": text}, "dags/tasks")
        dags = self.parse_loader()
        assert not dags.import_errors
        return dags.dags

    def parse_loader(self):
        """Parse and store as the DAG processor does, and return the bag of the DAGs that were built."""
        bags = []

        def make_bag(**arguments):
            bags.append(DagBag(**arguments))  # Airflow's own would leave the folder in `sys.path`.
            return bags[0]

        request = processor.DagFileParseRequest(
            file=str(self.loader.absolute_path), bundle_path=self.folder, bundle_name=BUNDLE
        )
        with patch.object(processor, "BundleDagBag", make_bag):
            result = processor._parse_file(request, structlog.get_logger())
        self.processor.handle_parsing_result(
            self.loader,
            SimpleNamespace(had_callbacks=False, parsing_result=result, start_time=time.monotonic()),
        )
        return bags[0]

    def schedule(self):
        """Create the runs that are due, and start those that are queued."""
        with create_session() as session, prohibit_commit(session) as guard:
            self.scheduler._create_dagruns_for_dags(guard, session)
            self.scheduler._start_queued_dagruns(session)
            guard.commit()

    def beat(self):
        self.scheduler.heartbeat_callback()

    def end(self, run_id, **states):
        """Give these tasks their states, and let the scheduler judge the run."""
        with create_session() as session:
            run = session.scalar(select(DagRun).where(DagRun.run_id == run_id))
            run.dag = self.scheduler.scheduler_dag_bag.get_dag_for_run(run, session=session)
            for name, state in states.items():
                run.get_task_instance(name, session=session).set_state(state, session=session)
            run.update_state(session=session, execute_callbacks=False)
            return run.state

    def clear(self, run_id):
        with create_session() as session:
            run = session.scalar(select(DagRun).where(DagRun.run_id == run_id))
            instances = run.get_task_instances(session=session)
            clear_task_instances(instances, session=session, run_on_latest_version=True)
        self.schedule()

    def rows(self, query):
        with create_session() as session:
            return list(session.scalars(query))

    def runs(self, dag_id):
        return self.rows(select(DagRun).where(DagRun.dag_id == dag_id).order_by(DagRun.id))

    def dag(self, dag_id):
        return self.rows(select(DagModel).where(DagModel.dag_id == dag_id))[0]

    def task(self, name):
        return AirflowScheduler().find(name)
