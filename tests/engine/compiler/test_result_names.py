from airflow_maxcompute import connect
from airflow_maxcompute.server import Server
from tests.server.clients import entry


def test_repeated_names_are_told_apart_alike_in_process_and_over_the_wire(db):
    sql = "SELECT 1 AS a, 2 AS a, 3 AS a2"
    assert [column.name for column in db.run(sql).columns] == ["a", "a3", "a2"]
    with Server(db.emulator, timezone=db.emulator.timezone) as server:
        reader = entry(server.address).execute_sql(sql).open_reader(tunnel=True)
        assert [list(record) for record in reader] == [[("a", 1), ("a3", 2), ("a2", 3)]]


def test_a_views_call_is_known_by_the_views_name():
    with connect() as connection:
        cursor, script = connection.cursor(), {"odps.sql.submit.mode": "script"}
        cursor.execute("CREATE VIEW doubled(@n BIGINT) AS SELECT @n * 2 AS n;", hints=script)
        assert cursor.execute("SELECT doubled.n FROM doubled(4)").fetchall() == [(8,)]
