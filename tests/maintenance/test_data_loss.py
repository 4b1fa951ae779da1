"""Whatever needs a lost, damaged or forbidden file stops, until it is restored or its loss is accepted."""

import shutil
import sys
import tarfile
from contextlib import closing

import pytest

from archivesift.aggregator.lookup.state import connect_state_database
from archivesift.errors import WorkspaceError
from archivesift.maintenance.options import CheckOptions
from archivesift.maintenance.verification import verify_workspace
from archivesift.review.service import ReviewService
from archivesift.store import catalog, compaction
from archivesift.store.catalog import ACCEPT_LOSSES
from archivesift.store.registry import Registry
from archivesift.store.workspace import Workspace
from archivesift_flows.cli.renderer import format_command
from tests.builders.workspaces import copy_workspace
from tests.compatibility.released import RELEASE_DIRECTORY
from tests.messages import assert_message, get_error, raises_error
from tests.permissions import deny_access
from tests.store.clients import add_rows, list_positions, open_client
from tests.store.test_older_clients import RELEASES
from tests.store.test_registry import publish_model

pytestmark = pytest.mark.slow

ACCEPT = CheckOptions(accept_losses=True)
CORRUPTIONS = {
    "lost": shutil.rmtree,
    "damaged file": lambda directory: next(directory.glob("*.parquet")).write_text("x"),
    "lost file": lambda directory: next(directory.glob("*.parquet")).unlink(),
    "lost record": lambda directory: (directory / "batch.json").unlink(),
}


@pytest.fixture(scope="module")
def released_root(tmp_path_factory):
    with tarfile.open(RELEASE_DIRECTORY / "release-0.2.0.tar.xz") as archive:
        archive.extractall(directory := tmp_path_factory.mktemp("released"), filter="data")
    return Workspace.open(directory / "workspace").root


@pytest.fixture
def workspace(released_root, tmp_path):
    """A workspace with holds, models and both journals. Its views are not updated for its new path."""
    return copy_workspace(released_root, tmp_path / "workspace")


def get_batch_directory(workspace, table):
    return workspace.read_catalog().list_table_paths(table)[-1].parent


def export_collection(cli, output):
    return cli("documents", "export", "--collection", "reports", "--format", "mods", "--output", output)


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_no_held_pdf_is_exported_while_the_holds_are_incomplete(workspace, cli, tmp_path, corruption):
    CORRUPTIONS[corruption](directory := get_batch_directory(workspace, "holds"))
    catalog.read_manifest.cache_clear()
    error = get_error(export_collection(cli, tmp_path / "out.xml"))
    assert_message(error.message, remedy=ACCEPT_LOSSES)
    assert error.message.parameters["path"].is_relative_to(directory)
    assert not (tmp_path / "out.xml").exists()
    verify_workspace(workspace, ACCEPT)
    assert workspace.query("from holds").is_empty()
    assert (workspace.quarantine / "tables" / directory.name).exists() == (corruption != "lost")


def test_only_the_readers_of_a_lost_batch_stop_and_only_until_it_is_restored(workspace, cli, tmp_path):
    labels = workspace.query("from labels order by all")
    (directory := get_batch_directory(workspace, "labels")).rename(tmp_path / "batch")
    for arguments in ("sql", "from labels"), ("documents", "train", "--collection", "reports"), ("compact",):
        assert_message(get_error(cli(*arguments)).message, path=directory)
    assert cli("routing", "predict", "http://a.test/").exit_code == cli("sql", "from uris").exit_code == 0
    for python in sys.executable, *(release / "bin/python" for release in RELEASES):
        with open_client(workspace, read_only=True, python=python) as execute:
            assert "archivesift check" in execute("select count(*) from labels")
            assert execute("select count(*) > 0 from uris") == [[True]]
    (tmp_path / "batch").rename(directory)
    assert Workspace.open(workspace.root).query("from labels order by all").equals(labels)
    with open_client(workspace) as execute:
        assert execute("select count(*) from labels") == [[len(labels)]]


def test_a_running_review_page_notices_a_lost_batch(workspace):
    with closing(ReviewService(workspace)) as service:
        service.open_collection("reports")
        shutil.rmtree(directory := get_batch_directory(workspace, "holds"))
        with raises_error(WorkspaceError, path=directory):
            service.synchronise()


def test_a_lost_batch_without_rows_stops_the_readers_of_its_scope(workspace):
    scope = {"unticked_for": "reports", "corpus": "synthetic"}
    with workspace.open_batch(scope, key="unticked"):
        pass
    shutil.rmtree(directory := workspace.tables / workspace.read_catalog().list_with_exact_scope(scope)[0].name)
    with raises_error(WorkspaceError, path=directory):
        workspace.list_tag_values("corpus", {"unticked_for": "reports"})
    with raises_error(WorkspaceError, path=directory):
        workspace.list_keys(scope)
    with raises_error(WorkspaceError, path=directory), workspace.open_batch(scope, replace=True):
        pass


def test_a_restored_merge_is_counted_once_after_further_loads(workspace, tmp_path):
    add_rows(workspace, [0])
    add_rows(workspace, [1])
    compaction.compact_batches(workspace)
    (directory := workspace.tables / workspace.read_catalog().list_with_exact_scope({"dataset": "a"})[0].name).rename(
        tmp_path / "b"
    )
    for position in range(2, 10):
        add_rows(workspace, [position])
    (tmp_path / "b").rename(directory)
    assert workspace.query("select count(*) from stored.rejects where source = 'a'").item() == 10


def test_a_modified_file_of_a_large_table_is_noticed(workspace, monkeypatch):
    monkeypatch.setattr(catalog, "MAX_FULL_HASH_BYTES", 0)
    add_rows(workspace, [1])
    path = workspace.read_catalog().list_table_paths("rejects")[-1]
    path.write_bytes(path.read_bytes().replace(b"Polars", b"Polaro"))
    with raises_error(WorkspaceError, path=path):
        list_positions(workspace)


def test_a_moved_workspace_with_a_damaged_file_opens_and_check_names_the_file(workspace, cli):
    (path := workspace.read_catalog().list_table_paths("holds")[-1]).write_text("x")
    workspace.fingerprint_file.unlink()
    assert [issue.path for issue in get_error(cli("check")).issues] == [path]


@pytest.mark.parametrize("corruption", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_lost_journal_is_not_replaced_by_an_empty_one(workspace, cli, tmp_path, corruption):
    journals = [workspace.state / name for name in ("aggregator.sqlite", "review.sqlite")]
    for path in journals:
        corruption(path)
    with raises_error(WorkspaceError, path=journals[0]), connect_state_database(workspace):
        pass
    assert_message(get_error(export_collection(cli, tmp_path / "out.xml")).message, path=journals[1])
    assert [issue.path for issue in get_error(cli("check")).issues] == journals
    assert cli("check", "--accept-losses").exit_code == 0
    with connect_state_database(workspace) as connection:
        assert connection.execute("select count(*) from cache").fetchone() == (0,)


def test_a_lost_model_stops_its_users_and_accepting_the_loss_restores_the_version_before(workspace, cli):
    shutil.rmtree(directory := workspace.models / "router/3")
    error = get_error(cli("routing", "predict", "http://a.test/"))
    assert_message(error.message, path=directory / "manifest.json", remedy=ACCEPT_LOSSES)
    verify_workspace(workspace, ACCEPT)
    assert (Registry(workspace).get_current_version("router"), publish_model(workspace).version) == (2, 4)


@pytest.mark.parametrize(
    ("pattern", "command"),
    [
        (".", "status"),
        ("tables", 'sql from"holds"'),
        ("tables/2*", 'sql from"holds"'),
        ("tables/2*/holds.*", "check"),
        (".inventory", "check"),
        ("models/router", "models show router"),
        ("models/router/3/manifest.json", "check"),
        ("state", "check"),
        ("state/review.sqlite", "check"),
        ("warehouse.duckdb", "check"),
    ],
)
def test_a_forbidden_path_is_reported_as_forbidden(workspace, cli, pattern, command):
    path = workspace.root if pattern == "." else max(workspace.root.glob(pattern))
    catalog.read_manifest.cache_clear()  # A command starts in a new process.
    with deny_access(path):
        error = get_error(cli(*command.split()))
        if command == "check":
            assert isinstance(get_error(cli("check", "--accept-losses")), PermissionError)
    assert isinstance(error, PermissionError)
    assert str(error.filename).startswith(str(path))
    assert not workspace.quarantine.exists()


def test_a_held_corpus_is_removed_only_after_its_hold_is_lifted(workspace, cli):
    shutil.rmtree(workspace.inbox / "documents/repository")
    [remedy] = get_error(cli("remove", "--corpus", "repository")).message.remedies
    assert remedy.options == {"corpus": "repository", "collection": "reports", "release": True}
    assert cli(*format_command(remedy).split()[1:]).exit_code == 0
    assert cli("remove", "--corpus", "repository").exit_code == 0
