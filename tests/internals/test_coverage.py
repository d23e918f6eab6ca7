"""No use of Airflow's internals without a test here, and no version of Airflow without a lock file."""

import ast
import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "airflow_maxcompute"

# What Airflow and its providers document for authors of DAGs, plugins and providers.
PUBLIC = re.compile(
    r"""airflow\.(
        sdk(\.exceptions|\.log|\.types)?\.\w+
        | configuration\.conf | listeners\.hookimpl | plugins_manager\.AirflowPlugin
        | (timetables\.base|triggers\.base|utils\.state)\.\w+ | utils\.session\.create_session
        | providers\.(common\.sql\.hooks|smtp\.hooks|openlineage\.extractors)\..+
    )""",
    re.VERBOSE,
)


def nodes(file):
    return ast.walk(ast.parse(file.read_text(encoding="utf-8")))


def internal_imports(file):
    for node in nodes(file):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None)
            paths = (f"{module}.{alias.name}" if module else alias.name for alias in node.names)
            yield from (path for path in paths if path.startswith("airflow.") and not PUBLIC.fullmatch(path))


def test_each_internal_name_and_each_module_that_imports_one_has_a_test():
    used = set()
    for file in PACKAGE.rglob("*.py"):
        module = ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removeprefix("scheduling.")
        used.update(word for path in internal_imports(file) for word in (module, path.rpartition(".")[2]))
    covered = {
        word
        for file in Path(__file__).parent.glob("test_*.py")
        for node in nodes(file)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.mark.covers"
        for word in node.args[0].value.split()
    }
    untested, unused = sorted(used - covered), sorted(covered - used)
    assert not untested, f"test {untested} in tests/internals, and name them in the test's `covers` mark"
    assert not unused, f"{unused} no longer need a `covers` mark"


def test_the_allowed_versions_of_airflow_begin_and_end_with_tested_ones():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (airflow,) = [each for each in map(Requirement, dependencies) if each.name == "apache-airflow"]
    bounds = {each.operator: Version(each.version) for each in airflow.specifier}
    locks = "".join(
        file.read_text() for file in (ROOT / "requirements.lock", *ROOT.glob("tests/airflows/*.lock"))
    )
    tested = sorted(map(Version, re.findall(r"^apache-airflow-core==(\S+)", locks, re.MULTILINE)))
    assert (tested[0], tested[-1]) == (bounds[">="], bounds["<="])
    assert all(airflow.specifier.contains(each, prereleases=True) for each in tested)
