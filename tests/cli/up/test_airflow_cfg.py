import pytest

from airflow_maxcompute import InterfaceError
from airflow_maxcompute.cli.up.airflow_cfg import parse_timeouts

IMPORT = "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT"
PROCESSOR = "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT"


@pytest.mark.parametrize(
    ("settings", "timeouts"),
    [
        ("", {IMPORT: "150", PROCESSOR: "170"}),
        ("[core]\ndagbag_import_timeout = 600.0", {IMPORT: "720", PROCESSOR: "170"}),
        (
            "[core]\ndagbag_import_timeout = -1\n[dag_processor]\ndag_file_processor_timeout=900",
            {PROCESSOR: "1020"},
        ),
    ],
)
def test_a_parse_keeps_its_own_time_on_top_of_the_wait_for_up(tmp_path, settings, timeouts):
    (tmp_path / "airflow.cfg").write_text(settings)
    assert parse_timeouts(tmp_path) == timeouts


def test_a_timeout_that_is_no_number_is_named(tmp_path):
    (tmp_path / "airflow.cfg").write_text("[core]\ndagbag_import_timeout = 1 minute")
    with pytest.raises(InterfaceError, match=r"dagbag_import_timeout in .*airflow\.cfg is '1 minute'"):
        parse_timeouts(tmp_path)
