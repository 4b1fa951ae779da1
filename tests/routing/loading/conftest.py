import pytest

from archivesift.routing.loading.latencies import SCOPE
from archivesift.routing.loading.load import load_dumps
from tests.builders.workspaces import create_workspace


@pytest.fixture(scope="module")
def module_workspace(tmp_path_factory):
    return create_workspace(tmp_path_factory.mktemp("dumps") / "workspace")


@pytest.fixture
def workspace(module_workspace):
    """Empty one workspace between tests, which is quicker than defining the views of a new one."""
    yield module_workspace
    module_workspace.remove({"dataset": "d"})
    module_workspace.remove(SCOPE)


@pytest.fixture
def save(tmp_path):
    """Write a file in the test's directory, and return its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(workspace):
    return lambda *paths, **options: load_dumps(workspace, paths, dataset="d", **options)


@pytest.fixture
def outcomes(workspace):
    """Return the outcomes as {"a": "+ia -pt"}: ia holds http://a.test/ and pt does not."""

    def read():
        outcomes_by_name = {}
        for uri_r, archive_id, is_held in workspace.query(
            "select uri_r, archive_id, is_held from outcomes order by all"
        ).rows():
            name = uri_r.removeprefix("http://").removesuffix(".test/")
            outcomes_by_name[name] = f"{outcomes_by_name.get(name, '')} {'+' if is_held else '-'}{archive_id}".strip()
        return outcomes_by_name

    return read
