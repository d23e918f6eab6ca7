import logging
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path

import pytest

from airflow_maxcompute.backend import Job
from airflow_maxcompute.errors import DataError, Error, Location, illegal_cast
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.alert_kinds import AlertKind
from airflow_maxcompute.tasks.model.masking import Secrets, masked_properties, masked_sql
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.alerts import (
    CLEARANCE_LIFE,
    Alert,
    Subscription,
    clearance_journal,
    mail_addresses,
)
from airflow_maxcompute.tasks.state.journal import MemoryStore

PARAMETERS = {"password": "it's", "p": "plain", "token_count": "1"}


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        (
            "BEGIN SET fs.oss.accessKeySecret=a=b; SELECT 1; END",
            "BEGIN SET fs.oss.accessKeySecret=***; SELECT 1; END",
        ),
        ("SET a.b=1; set my.api_key = 'x;y'", "SET a.b=1; set my.api_key =***"),
        ("SET my.secret='token'='x'; SELECT 2", "SET my.secret=***; SELECT 2"),
        ("SELECT 'it\\'s', 'plain'", "SELECT '***', 'plain'"),
        (
            "TBLPROPERTIES ('jdbc.password' = 'x', 'a'='b')",
            "TBLPROPERTIES ('jdbc.password' = '***', 'a'='b')",
        ),
        ("LOCATION 'oss://id:key@host/bucket'", "LOCATION 'oss://***@host/bucket'"),
        ("SELECT 'http://host:80/a@b'", "SELECT 'http://host:80/a@b'"),
        ("SELECT 'oss://id:123/Ab+c/dEf=@host/b'", "SELECT 'oss://***@host/b'"),
        ("SELECT 'http://a.com:80/users/alice@b.com'", "SELECT 'http://a.com:80/users/alice@b.com'"),
        ("SELECT 'http://h:80/go?to=oss://id:key@h'", "SELECT 'http://h:80/go?to=oss://***@h'"),
        (r"SELECT 'x://h?pwd=a*/b;c\\d&ssl=1'", "SELECT 'x://h?pwd=***&ssl=1'"),
        ("SELECT 'x://h:1433;user=a@b;pwd={a;b};ssl=1'", "SELECT 'x://h:1433;user=a@b;pwd=***;ssl=1'"),
        ("SET a.b=x://h?pwd=a*b;SELECT 1", "SET a.b=x://h?pwd=***;SELECT 1"),
        ("UPDATE t SET token = 1", "UPDATE t SET token = 1"),
    ],
)
def test_sql_is_shown_without_secrets(sql, shown):
    assert masked_sql(sql, PARAMETERS) == shown


def test_properties_are_shown_without_secrets():
    texts = {"param.password": "x", "param.p": "plain", "a.source": "oss://id:key@host"}
    assert list(masked_properties(texts).values()) == ["***", "plain", "oss://***@host"]


def test_a_run_sends_a_secret_and_does_not_log_it(maxcompute, write_files, caplog):
    text = """CREATE TABLE copies (text STRING);
              CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.password'='hunter2')
              AS INSERT INTO copies VALUES ('${password}')"""
    maxcompute.load(write_files({"t.sql": text}))
    with caplog.at_level(logging.INFO, "airflow_maxcompute"):
        maxcompute.sql("EXECUTE TASK t")
    assert maxcompute.sql("SELECT * FROM copies") == [("hunter2",)]
    assert "VALUES ('***')" in caplog.text
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(
    ("job", "parameters"),
    [
        (Job("SELECT 1", {"fs.oss.accessKeySecret": "Hunter2"}), {}),
        (Job("SELECT 1", {"a.source": "oss://id:Hunter2@host"}), {}),
        (Job("SET my.password = 'Hunter2'; SELECT 1"), {}),
        (Job("-- SET my.password=Hunter2;\nSELECT 1"), {}),
        (Job("CREATE TABLE t TBLPROPERTIES ('jdbc.pwd'=R'(Hunter2)')"), {}),
        (Job("SELECT 'oss://id:Hunter2@host'"), {}),
        (Job("SELECT 'jdbc:mysql://host:3306/db?user=me&password=Hunter2&ssl=1'"), {}),
        (Job("SELECT 'jdbc:sqlserver://host;password=Hunter2;ssl=1'"), {}),
        (Job("SELECT 1", {"a.source": "jdbc:sqlserver://host; password={Hunter2}"}), {}),
        (Job("SELECT 1"), {"api_token": "Hunter2"}),
    ],
)
def test_a_secret_is_hidden_wherever_a_message_quotes_it(job, parameters):
    secrets = Secrets.of([job], parameters)
    assert secrets.hide("can't cast 'Hunter2' in table hunter2") == "can't cast '***' in table ***"
    assert "Hunter2" not in repr(secrets)


def test_plain_sql_has_no_secrets():
    job = Job(
        "MERGE INTO t USING s ON true WHEN MATCHED THEN UPDATE SET t.token = s.token", {"a.token": "true"}
    )
    secrets = Secrets.of([job], {"day": "20260301"})
    assert (bool(secrets), secrets.hide(job.sql)) == (False, job.sql)


def test_a_hidden_error_keeps_its_kind_and_place_and_prints_no_cause():
    secrets = Secrets.of([], {"password": (password := "hunter2")})

    def fail():
        try:
            raise illegal_cast(f"bad {password}", Location(2, 3)) from ValueError(password)
        except DataError as error:
            raise secrets.hide_error(error)  # noqa: B904 - a caller may forget `from None`

    with pytest.raises(DataError, match=r"ODPS-0123091:\[2,3\] Illegal type cast - bad \*\*\*") as raised:
        fail()
    assert password not in "".join(traceback.format_exception(raised.value))


def test_errors_and_descriptions_show_no_secret(maxcompute, write_files):
    text = """SET a.secret=hunter1;
              CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.password'='hunter2', 'param.k'='hunter3')
              COMMENT 'reads oss://id:hunter4@host' WHEN NOT table_exists('hunter1')
              AS SELECT no_hunter1 FROM (SELECT '${password}', 'oss://id:${k}@host') q"""
    maxcompute.load(write_files({"t.sql": text}))
    with pytest.raises(Error, match=r"no_\*\*\*"):
        maxcompute.sql("EXECUTE TASK t")
    instance_id = maxcompute.sql("SHOW HISTORY FOR TASK t")[0][0]
    waited, described = (
        str(maxcompute.sql(f"WAIT {instance_id}")),
        str(maxcompute.sql("DESC EXTENDED TASK t")),
    )
    assert ("no_***" in waited, "no_***" in described) == (True, True)
    # A name in a task's SQL stays, so that the masked task reads the same tables and columns.
    assert "hunter" not in waited + described.replace("SELECT no_hunter1", "")


@pytest.mark.parametrize(
    "text",
    [
        "SET a.secret hunter2;",
        "CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.password'=hunter2) AS SELECT 1",
        "CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.password'\n'hunter2') AS SELECT 1",
        "CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.password'='hunter2$[nonsense+]') AS SELECT 1",
        "CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.password'='hunter2;')\n\n\n"
        "AS SELECT ${password}",
        "CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.k'='hunter2--')\n\n\n"
        "AS BEGIN SET a.secret=${k}; SELECT 1; END",
        "CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.k'='hunter2;', 'a.token'='x${k}')\n\n\n"
        "AS SELECT ${k}",
        "CREATE TASK t SCHEDULE='oss://id:hunter2@host' AS SELECT 1",
    ],
)
def test_a_problem_quotes_no_secret(write_files, text):
    (problem,) = read_folder(write_files({"t.sql": text}), Path("tasks")).problems
    assert "hunter2" not in str(problem)


def test_an_override_that_cannot_be_used_is_not_quoted(write_files):
    text = "CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.token'='a') AS SELECT * FROM t_${token}"
    (graph,) = read_folder(write_files({"t.sql": text})).graphs
    with pytest.raises(Error, match=r"so '\*\*\*' may hold only"):
        Plan(graph, "t", datetime.now(UTC), {"token": "hunter-2"}).steps()


def test_an_override_that_fills_a_secret_hint_is_not_quoted(write_files):
    text = "CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.k'='a', 'a.pwd'='${k}') AS SELECT t_${k}"
    (graph,) = read_folder(write_files({"t.sql": text})).graphs
    with pytest.raises(Error, match=r"so '\*\*\*' may hold only"):
        Plan(graph, "t", datetime.now(UTC), {"k": "hunter-2"}).steps()


def test_a_parameter_that_is_part_of_a_secret_is_hidden(maxcompute, write_files, caplog):
    text = """CREATE TASK t SCHEDULE='hourly' TASKPROPERTIES('param.k'='hunter2')
              AS BEGIN SET my.password=pre${k}post; SELECT failif(true, 'bad ${k}'); END"""
    maxcompute.load(write_files({"t.sql": text}))
    with caplog.at_level(logging.INFO, "airflow_maxcompute"):
        maxcompute.advance("1 hour", may_fail=True)
    for shown in (maxcompute.alerts[0].text, str(maxcompute.sql("DESC EXTENDED TASK t")), caplog.text):
        assert ("bad ***" in shown, "hunter2" in shown) == (True, False)


@pytest.mark.parametrize("piece", ["://a:", "://a:1/", "://{{", "://{{://}}", ";pwd={", "?pwd", "@a", "a."])
def test_the_search_for_addresses_takes_linear_time(piece):
    started = time.process_time()
    Secrets().hide(f"SELECT 'x://a:{piece * 10_000}'")
    assert time.process_time() - started < 2


def test_a_declaration_that_the_fixture_cannot_create_quotes_no_secret(maxcompute, write_files):
    with pytest.raises(AssertionError, match=r"column \*\*\* cannot be resolved"):
        maxcompute.load(write_files({"t.sql": "SET a.token=hunter2; CREATE VIEW v AS SELECT hunter2"}))


def test_mail_goes_only_to_subscribers_with_a_fresh_clearance():
    now, store = datetime.now(UTC), MemoryStore()
    wishes = {user: Subscription(frozenset([AlertKind.FAILED]), f"{user}@example.com") for user in "abc"}
    with clearance_journal(store, "t") as clearance:
        clearance.checked |= {"a": now, "b": now - CLEARANCE_LIFE}
    assert mail_addresses(Alert(AlertKind.FAILED, "t", now), wishes, store) == ["a@example.com"]
