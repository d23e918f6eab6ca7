import os
import pickle
from pathlib import Path

from airflow_maxcompute.tasks.loading import task_files
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.loading.task_files import ParsedFiles

TASK = "CREATE TASK {} SCHEDULE='5 minutes' AS SELECT '{}';"
OBJECTS = """
CREATE TABLE t (n BIGINT); CREATE VIEW v AS SELECT '${p}' FROM t;
ADD PY f.py; CREATE FUNCTION f AS 'f.F' USING 'f.py';
"""


def test_a_file_is_parsed_again_only_when_what_it_is_read_with_changes(write_files, monkeypatch):
    folder = write_files({"a.sql": TASK.format("a", "${p}"), "b.sql": TASK.format("b", 1), "c.sql": OBJECTS})
    earlier, parsed, split = ParsedFiles(), [], task_files.split
    monkeypatch.setattr(task_files, "split", lambda text, name: parsed.append(name[-5]) or split(text, name))

    def reread(p="1", shown_as="tasks"):
        nonlocal earlier
        fresh = read_folder(folder, Path(shown_as), params={"p": p})
        parsed.clear()
        assert read_folder(folder, Path(shown_as), params={"p": p}, earlier=earlier) == fresh
        earlier = pickle.loads(pickle.dumps(earlier))
        return "".join(parsed)

    assert (reread(), reread(), reread("2"), reread("2", "jobs"), reread()) == ("abc", "", *["abc"] * 3)
    before = (file := folder / "b.sql").stat()
    file.write_text(TASK.format("b", 2))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reread() == "b"
    file.write_text("oops")
    assert (reread(), reread()) == ("b", "b")
    file.unlink()
    assert reread() == ""
    assert b"b.sql" not in pickle.dumps(earlier)
