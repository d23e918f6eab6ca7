from airflow_maxcompute import connect
from airflow_maxcompute.cli.up.applier import Applier
from airflow_maxcompute.tasks.loading.folder import read_folder


def test_an_edit_applies_its_own_file_and_what_was_amiss(write_files):
    folder = write_files({f"{name}.sql": f"CREATE TABLE {name} (n BIGINT)" for name in "abc"})
    applier = Applier()
    with connect() as project:

        def apply(*edited):
            files = {str(folder / file) for file in edited}
            findings = applier.apply(project, read_folder(folder).declarations, files)
            return {finding.declaration.name[0]: finding.verdict.name for finding in findings}

        project.cursor().execute("CREATE TABLE c (n STRING)")
        assert apply() == {"a": "CREATED", "b": "CREATED", "c": "DIFFERENT"}
        assert apply("a.sql") == {"a": "SAME", "c": "DIFFERENT"}
        project.cursor().execute("DROP TABLE a; DROP TABLE b; DROP TABLE c")
        assert apply("a.sql") == {"a": "CREATED", "c": "CREATED"}
