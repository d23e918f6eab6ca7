"""What the loader makes of steps, and of frozen and dry-run files."""

import json

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import LazyDeserializedDAG

LOADER = """
from datetime import timedelta
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import BranchPythonOperator, ShortCircuitOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Asset, task
from airflow_maxcompute import load_task_dags

def bash(**more):
    return BashOperator(task_id="any", bash_command="echo hunter2", **more)

load_task_dags("flow", steps={"sync": %s}, default_args={"queue": "usual", "owner": "team"})
"""
FILES = {
    "flow.toml": """
schedule = "daily at 02:00"
timezone = "UTC"
[tasks]
sync = { step = "DI", file = "sync.json", writes = ["ods"] }
iced = { frozen = true }
dry = { dry_run = true }
""",
    "sync.json": '{"accessKey": "hunter2"}',
    "report.sql": "INSERT OVERWRITE TABLE report SELECT * FROM ods;",
    "iced.sql": "INSERT OVERWRITE TABLE a SELECT 1;",
    "dry.sql": "INSERT OVERWRITE TABLE b SELECT 1;",
}


@pytest.fixture
def load(write_files):
    def parse(binding):
        write_files(FILES, "dags/flow")
        bag = DagBag(write_files({"loader.py": LOADER % binding}, "dags"))
        assert not bag.import_errors
        return bag.dags

    return parse


def test_a_step_takes_its_operator_s_place_and_airflow_stores_none_of_its_code(load):
    dag = load("bash(queue='big', executor_config={'a': 1}, outlets=[Asset('own')])")["flow"]
    step = dag.get_task("sync")
    assert (step.queue, step.executor_config, step.owner) == ("big", {"a": 1}, "team")
    assert (step.upstream_task_ids, step.downstream_task_ids) == ({"flow"}, {"report"})
    assert {each.task_id: len(each.outlets) for each in dag.tasks} == {
        "flow": 0,
        "sync": 2,
        "report": 1,
        "iced": 0,
        "dry": 0,
    }
    assert "hunter2" not in json.dumps(LazyDeserializedDAG.from_dag(dag).data)


@pytest.mark.parametrize(
    ("binding", "fault"),
    [
        ("BashOperator.partial(task_id='a').expand(bash_command=['ls'])", "is a mapped operator"),
        ("task(lambda: 1)", "a @task"),
        ("bash().output", "a @task"),
        ("BashOperator", "is the class BashOperator"),
        ("BranchPythonOperator(task_id='a', python_callable=print)", "branches"),
        ("ShortCircuitOperator(task_id='a', python_callable=print)", "branches"),
        ("TriggerDagRunOperator(task_id='a', trigger_dag_id='b')", "leaves its work to Airflow"),
        ("bash(dag=DAG('other'))", "belongs to the DAG other"),
        ("bash(retries=2)", "sets retries, which the flow decides"),
        ("bash(execution_timeout=timedelta(hours=1))", "see 'timeout'"),
    ],
)
def test_what_cannot_be_a_step_is_reported_and_holds_up_only_its_descendants(load, binding, fault):
    dags = load(binding)
    assert fault in dags["maxcompute_problems.loader.flow"].get_task("report").report
    assert set(dags["flow"].task_ids) == {"flow", "iced", "dry"}
