"""The tests' environment has more packages than a user's, so a missing dependency would go unseen."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.docs_helpers import ROOT

PROJECT_PACKAGES = {"archivesift", "archivesift_flows"}
# Python 3.14 has `compression`. The others come with a package that is declared: Dask's extra, and ONNX.
TRANSITIVE_MODULES = {"compression", "dask", "distributed", "google"}


def normalize_requirement(requirement):
    return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


def iter_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def test_the_source_imports_only_what_an_install_brings():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = set(map(normalize_requirement, [*project["dependencies"], *extras["dask"], *extras["s3"]]))
    paths = [*ROOT.glob("pipelines/**/*.py"), *ROOT.glob("flows/**/*.py")]
    modules = (
        {module for path in paths for module in iter_imports(path)}
        - sys.stdlib_module_names
        - PROJECT_PACKAGES
        - TRANSITIVE_MODULES
    )
    distributions = packages_distributions()
    assert "duckdb" in modules
    assert {
        name for name in modules if declared.isdisjoint(map(normalize_requirement, distributions.get(name, [])))
    } == set()
