import pytest

from archivesift.deposit.records.extract_metadata import describe_collection
from tests.builders.title_pages import HASHES, make_accepted_workspace
from tests.builders.workspaces import copy_workspace


@pytest.fixture(scope="session")
def described_once(tmp_path_factory):
    describe_collection(workspace := make_accepted_workspace(tmp_path_factory.mktemp("records")), "c")
    return workspace


@pytest.fixture
def workspace(described_once, tmp_path):
    return copy_workspace(described_once.root, tmp_path / "workspace")


@pytest.fixture
def record(workspace):
    """Return a PDF's row of the view `records`."""
    query = "from records where sha256 = $sha256"
    return lambda name: workspace.query(query, sha256=HASHES[name]).row(0, named=True)
