from types import SimpleNamespace

from airflow.providers.openlineage.extractors import ExtractorManager
from airflow.utils.state import TaskInstanceState

from airflow_maxcompute.operators import MaxComputeOperator
from airflow_maxcompute.tasks.state.journal import MemoryStore


def test_openlineage_finds_what_a_run_read_and_wrote(hook):
    hook.run("CREATE TABLE source (a INT); CREATE TABLE target (a INT)")
    operator = MaxComputeOperator(task_id="t", sql="INSERT INTO local.target SELECT a FROM source")
    instance = SimpleNamespace(try_number=1, max_tries=0, xcom_push=lambda key, value: None)
    operator.execute({"ti": instance, "task_state_store": MemoryStore()})
    lineage = ExtractorManager().extract_metadata(
        SimpleNamespace(run_id="r"), operator, TaskInstanceState.SUCCESS, instance
    )
    datasets = [(dataset.namespace, dataset.name) for dataset in (*lineage.inputs, *lineage.outputs)]
    assert datasets == [("odps://127.0.0.1", "local.source"), ("odps://127.0.0.1", "local.target")]
