from datetime import date, datetime
from decimal import Decimal

import pytest
from airflow.providers.common.sql.operators import sql as sql_operators
from airflow.providers_manager import ProvidersManager
from airflow.sdk.exceptions import AirflowException
from airflow.sdk.providers_manager_runtime import ProvidersManagerTaskRuntime

from airflow_maxcompute import InterfaceError, OperationalError
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.wire.address import write_server_file


@pytest.fixture
def people(hook):
    hook.run("CREATE TABLE people (id BIGINT, name STRING); INSERT INTO people VALUES (1, 'Li'), (2, 'Wu')")


def test_the_provider_adds_its_own_type_and_leaves_alibabas_alone():
    manager, hooks = ProvidersManager(), ProvidersManagerTaskRuntime().hooks
    assert hooks["odps"].hook_class_name == "airflow_maxcompute.hooks.MaxComputeHook"
    assert hooks["maxcompute"].package_name == "apache-airflow-providers-alibaba"
    assert "extra__odps__sts_token" in manager.connection_form_widgets
    assert manager.field_behaviours["odps"]["relabeling"]["host"] == "Endpoint"


def test_a_connection_of_the_alibaba_provider_works(add_connection, server):
    address = server.address
    keys = {"access_key_id": address.access_id, "access_key_secret": address.secret}
    add_connection(conn_type="maxcompute", extra={**keys, "project": "local", "endpoint": address.endpoint})
    assert MaxComputeHook().get_first("SELECT 1") == (1,)


def test_an_sts_token_goes_with_every_request(connect_airflow, proxy):
    connect_airflow(sts_token="temporary")
    assert MaxComputeHook().test_connection()[0]
    assert {call.headers.get("authorization-sts-token") for call in proxy.calls} == {"temporary"}


def test_a_bare_host_becomes_an_https_endpoint(add_connection):
    add_connection(host="maxcompute.invalid", schema="p", login="a", password="b")
    assert MaxComputeHook().address.endpoint == "https://maxcompute.invalid/api"


def test_local_finds_the_server_of_the_home_and_never_stands_in(
    add_connection, monkeypatch, server, tmp_path
):
    monkeypatch.setenv("AIRFLOW__MAXCOMPUTE__HOME", str(tmp_path))
    with pytest.raises(
        InterfaceError, match="airflow connections add maxcompute_default --conn-uri odps://local"
    ):
        MaxComputeHook().get_first("SELECT 1")
    add_connection(host="local")
    with pytest.raises(OperationalError, match="airflow-maxcompute serve"):
        MaxComputeHook().get_first("SELECT 1")
    write_server_file(tmp_path, server.address)
    assert MaxComputeHook().get_first("SELECT 1") == (1,)


def test_a_blank_endpoint_is_refused_and_not_defaulted(add_connection):
    add_connection(schema="p", login="a", password="b")
    with pytest.raises(InterfaceError, match=r"connection maxcompute_default: .*endpoint is blank"):
        _ = MaxComputeHook().address


def test_set_wins_over_the_hooks_hints_and_those_over_the_connections(connect_airflow, proxy):
    connect_airflow(timezone="UTC", hints={"a.a": 1, "b.b": 1, "c.c": 1})
    MaxComputeHook(hints={"b.b": True, "c.c": 2}).run("SET c.c=3; SELECT 1")
    assert proxy.submissions[0].hints == {"odps.sql.timezone": "UTC", "a.a": "1", "b.b": "true", "c.c": "3"}


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [("Wu",)]), ({"split_statements": True, "return_last": False}, [[("a;b",)], [("Wu",)]])],
)
def test_the_generic_query_operator(options, expected):
    sql = "SET a.b=1; SELECT 'a;b'; SELECT name FROM people WHERE id = %(id)s"
    operator = sql_operators.SQLExecuteQueryOperator(
        task_id="t", conn_id="maxcompute_default", sql=sql, parameters={"id": 2}, **options
    )
    assert operator.execute({}) == expected


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize(
    ("operator", "options"),
    [
        ("SQLCheckOperator", lambda n: {"sql": f"SELECT count(*) = {n} FROM people"}),
        ("SQLValueCheckOperator", lambda n: {"sql": "SELECT count(*) FROM people", "pass_value": n}),
        (
            "SQLThresholdCheckOperator",
            lambda n: {"sql": "SELECT count(*) FROM people", "min_threshold": n, "max_threshold": n},
        ),
        (
            "SQLColumnCheckOperator",
            lambda n: {
                "table": "people",
                "column_mapping": {
                    "id": {
                        "max": {"equal_to": n},
                        "null_check": {"equal_to": 0},
                        "unique_check": {"equal_to": 0},
                    }
                },
            },
        ),
        (
            "SQLTableCheckOperator",
            lambda n: {
                "table": "people",
                "checks": {
                    "rows": {"check_statement": f"COUNT(*) = {n}"},
                    "ids": {"check_statement": "id > 0"},
                },
            },
        ),
    ],
)
def test_the_check_operators_pass_and_fail(operator, options):
    def check(count):
        getattr(sql_operators, operator)(task_id="t", conn_id="maxcompute_default", **options(count)).execute(
            {}
        )

    check(2)
    with pytest.raises(AirflowException, match=r"(?i)failed"):
        check(3)


def test_insert_rows_batches_typed_values(hook, proxy):
    hook.run("CREATE TABLE t (n BIGINT, s STRING, d DECIMAL(9,2), day DATE, moment DATETIME, spare STRING)")
    rows = [
        (n, f"'); -- {n}\\", Decimal("1.25"), date(2026, 1, 2), datetime(2026, 1, 2, 3)) for n in range(4)
    ]
    rows.append((4, None, None, None, None))
    hook.insert_rows("t", iter(rows), target_fields=["n", "s", "d", "day", "moment"], commit_every=2)
    assert len(proxy.submissions) == 1 + 3
    assert hook.get_records("SELECT n, s, d, day, moment FROM t ORDER BY n LIMIT 9") == rows


@pytest.mark.usefixtures("people")
@pytest.mark.parametrize("df_type", ["pandas", "polars"])
def test_data_frames(hook, df_type):
    sql = "SELECT * FROM people WHERE id >= ? ORDER BY id LIMIT 9"
    frame = hook.get_df(sql, [1], df_type=df_type)
    assert (list(frame["id"]), list(frame["name"])) == ([1, 2], ["Li", "Wu"])
    assert list(hook.get_df(sql, [9], df_type=df_type).columns) == ["id", "name"]
    chunks = hook.get_df_by_chunks(sql, [1], chunksize=1, df_type=df_type)
    assert [list(chunk["name"]) for chunk in chunks] == [["Li"], ["Wu"]]
